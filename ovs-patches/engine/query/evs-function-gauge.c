/* SPDX-License-Identifier: Apache-2.0 */

/* gauge(value, delta): the last value, with the changes since.  It is NULL
 * until there has been a value. */

#include "evs-function.h"

struct gauge {
    struct evs_number level; /* Without 'is_set', the sum of the changes. */
    bool is_set;
};

static void
gauge_merge(void *state, const void *other,
            const struct evs_call *call EVS_UNUSED)
{
    const struct gauge *later = other;
    struct gauge *gauge = state;

    if (later->is_set) {
        *gauge = *later;
    } else if (later->level.hi != 0) {
        gauge->level = evs_double(gauge->level.hi + later->level.hi).number;
    }
}

static void
gauge_add(void *state, const struct evs_call *call,
          const union evs_value *value, const union evs_value *delta,
          const struct evs_run *run EVS_UNUSED)
{
    bool is_set = !evs_number_is_absent(value->number);
    struct gauge event = {is_set ? value->number : delta->number, is_set};

    if (!evs_number_is_absent(event.level)) {
        gauge_merge(state, &event, call);
    }
}

static union evs_value
gauge_result(const void *state, const struct evs_call *call EVS_UNUSED,
             struct evs_run *run EVS_UNUSED)
{
    const struct gauge *gauge = state;

    return gauge->is_set && isfinite(gauge->level.hi)
               ? (union evs_value) {.number = gauge->level}
               : evs_null(EVS_FLOAT);
}

const struct evs_function evs_function_gauge = {
    .name = "gauge",
    .flags = EVS_FUNCTION_NULLS,
    .n_operands = 2,
    .size = sizeof(struct gauge),
    .add = gauge_add,
    .result = gauge_result,
    .merge = gauge_merge,
};
