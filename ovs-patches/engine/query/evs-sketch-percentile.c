/* SPDX-License-Identifier: Apache-2.0 */

/* Percentiles, from a histogram whose buckets are as wide as a fixed share of
 * their values.  The leading bits of a double are its bucket's number, so an
 * update takes no logarithm.
 *
 * The state is the counts, in the order of their values.  That in the middle
 * is for sizes below 2**LOWEST, and those at the ends for 2**HIGHEST and more.
 */

#include "evs-function.h"

#define LOWEST (-32)
#define HIGHEST 64
#define MAX_BITS 10

#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023

/* In 'plan'. */
enum {
    SHIFT,  /* Drops the bits that a bucket ignores. */
    FIRST,  /* What is then left of 2**LOWEST. */
    MIDDLE, /* The bucket of 0. */
};

static const char *
percentile_prepare(struct evs_call *call)
{
    size_t bits = 0;

    if (call->params[0] < 0 || call->params[0] > 1) {
        return "a percentile is out of range";
    }
    while (!(0.5 / (1 << bits) <= call->params[1])) {
        if (++bits > MAX_BITS) {
            return "a summary's error is too small";
        }
    }
    call->plan[SHIFT] = FRACTION_BITS - bits;
    call->plan[FIRST] = (size_t) (EXPONENT_BIAS + LOWEST) << bits;
    call->plan[MIDDLE] = ((size_t) (HIGHEST - LOWEST) << bits) + 1;
    call->size = (2 * call->plan[MIDDLE] + 1) * sizeof(uint64_t);
    return NULL;
}

static void
percentile_add(void *state, const struct evs_call *call,
               const union evs_value *x, const union evs_value *y EVS_UNUSED,
               const struct evs_run *run EVS_UNUSED)
{
    int64_t middle = call->plan[MIDDLE];
    uint64_t bits;

    memcpy(&bits, &x->number.hi, sizeof bits);

    int64_t sign = -(int64_t) (bits >> 63);
    int64_t steps = (int64_t) ((bits & INT64_MAX) >> call->plan[SHIFT])
                    - (int64_t) call->plan[FIRST] + 1;
    steps = steps < 0 ? 0 : steps;
    steps = steps > middle ? middle : steps;
    ((uint64_t *) state)[middle + ((steps ^ sign) - sign)]++;
}

static void
percentile_merge(void *state, const void *other, const struct evs_call *call)
{
    evs_add_counts(state, other, call->size / sizeof(uint64_t));
}

/* Returns the middle of 'bucket', or NAN if it has none. */
static double
bucket_value(const struct evs_call *call, size_t bucket)
{
    size_t middle = call->plan[MIDDLE];
    uint64_t steps = bucket < middle ? middle - bucket : bucket - middle;
    uint64_t bits = (2 * (steps - 1 + call->plan[FIRST]) + 1)
                    << (call->plan[SHIFT] - 1);
    double x;

    memcpy(&x, &bits, sizeof x);
    return !steps ? 0 : steps == middle ? NAN : bucket < middle ? -x : x;
}

static union evs_value
percentile_result(const void *state, const struct evs_call *call,
                  struct evs_run *run EVS_UNUSED)
{
    size_t n = call->size / sizeof(uint64_t);
    const uint64_t *counts = state;
    uint64_t total = 0, seen = 0;

    for (size_t i = 0; i < n; i++) {
        total += counts[i];
    }

    /* Dividing gives 7 of 100 the very double that 0.07 is. */
    for (size_t i = 0; total && i < n; i++) {
        seen += counts[i];
        if (counts[i] && (double) seen / total >= call->params[0]) {
            return evs_double(bucket_value(call, i));
        }
    }
    return evs_null(EVS_FLOAT);
}

const struct evs_function evs_function_percentile = {
    .name = "percentile",
    .n_operands = 1,
    .n_params = 2,
    .prepare = percentile_prepare,
    .add = percentile_add,
    .result = percentile_result,
    .merge = percentile_merge,
};
