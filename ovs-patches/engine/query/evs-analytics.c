/* SPDX-License-Identifier: Apache-2.0 */

/* Functions that judge a row by the earlier ones of its key. */

#include "evs-function.h"

/* Most of them decide in 'add'.  This starts their state. */
struct verdict {
    double value;
};

static union evs_value
verdict_result(const void *state, const struct evs_call *call EVS_UNUSED,
               struct evs_run *run EVS_UNUSED)
{
    return evs_double(((const struct verdict *) state)->value);
}

/* lag(x): 'x' in the row before. */

struct lag {
    struct evs_cell before, now;
};

static void
lag_add(void *state, const struct evs_call *call, const union evs_value *x,
        const union evs_value *y EVS_UNUSED,
        const struct evs_run *run EVS_UNUSED)
{
    struct lag *lag = state;

    *lag = (struct lag) {.before = lag->now, .now = lag->before};
    evs_cell_set(&lag->now, *x, call->in);
}

static union evs_value
lag_result(const void *state, const struct evs_call *call,
           struct evs_run *run EVS_UNUSED)
{
    return evs_cell_get(&((const struct lag *) state)->before, call->in);
}

static void
lag_destroy(void *state, const struct evs_call *call EVS_UNUSED)
{
    struct lag *lag = state;

    evs_cell_clear(&lag->before);
    evs_cell_clear(&lag->now);
}

const struct evs_function evs_function_lag = {
    .name = "lag",
    .flags =
        EVS_FUNCTION_ANY_TYPE | EVS_FUNCTION_SAME_TYPE | EVS_FUNCTION_NULLS,
    .n_operands = 1,
    .size = sizeof(struct lag),
    .add = lag_add,
    .result = lag_result,
    .destroy = lag_destroy,
};

/* changed(x, band, heartbeat): 'x' is more than 'band' from the last value for
 * which this was true, or that was at least 'heartbeat' ago. */

struct changed {
    struct verdict verdict;
    int64_t when;
    struct evs_cell held;
};

static bool
is_outside(union evs_value x, union evs_value held,
           const struct evs_call *call)
{
    if (call->in == EVS_TEXT) {
        return !evs_text_equal(x.text, held.text);
    }
    return fabs((x.number.hi - held.number.hi)
                + (x.number.lo - held.number.lo))
           > call->params[0];
}

static void
changed_add(void *state, const struct evs_call *call, const union evs_value *x,
            const union evs_value *y EVS_UNUSED, const struct evs_run *run)
{
    double heartbeat = call->params[1];
    struct changed *c = state;

    if (evs_is_null(*x, call->in)) {
        c->verdict.value = NAN;
    } else if (!c->held.present
               || is_outside(*x, evs_cell_get(&c->held, call->in), call)
               || (heartbeat && run->now.steady - c->when >= heartbeat)) {
        c->verdict.value = 1;
        c->when = run->now.steady;
        evs_cell_set(&c->held, *x, call->in);
    } else {
        c->verdict.value = 0;
    }
}

static void
changed_destroy(void *state, const struct evs_call *call EVS_UNUSED)
{
    evs_cell_clear(&((struct changed *) state)->held);
}

const struct evs_function evs_function_changed = {
    .name = "changed",
    .flags = EVS_FUNCTION_ANY_TYPE | EVS_FUNCTION_NULLS,
    .n_operands = 1,
    .n_params = 2,
    .size = sizeof(struct changed),
    .add = changed_add,
    .result = verdict_result,
    .destroy = changed_destroy,
};

/* hysteresis(x, low, high): 'x' has reached 'high', and not 'low' since.
 * crossed(x, low, high): 1 as that becomes true, -1 as it ends, or else 0. */

struct hysteresis {
    struct verdict crossed;
    bool high;
};

static void
hysteresis_add(void *state, const struct evs_call *call,
               const union evs_value *x, const union evs_value *y EVS_UNUSED,
               const struct evs_run *run EVS_UNUSED)
{
    struct hysteresis *h = state;
    double value = x->number.hi;
    bool high =
        (value >= call->params[1]) | (h->high & !(value <= call->params[0]));

    h->crossed.value = isnan(value) ? NAN : (double) (high - h->high);
    h->high = high;
}

static union evs_value
hysteresis_result(const void *state, const struct evs_call *call EVS_UNUSED,
                  struct evs_run *run EVS_UNUSED)
{
    const struct hysteresis *h = state;

    return evs_double(isnan(h->crossed.value) ? NAN : (double) h->high);
}

#define HYSTERESIS(NAME, RESULT)                      \
    const struct evs_function evs_function_##NAME = { \
        .name = #NAME,                                \
        .flags = EVS_FUNCTION_NULLS,                  \
        .n_operands = 1,                              \
        .n_params = 2,                                \
        .size = sizeof(struct hysteresis),            \
        .add = hysteresis_add,                        \
        .result = RESULT,                             \
    }

HYSTERESIS(hysteresis, hysteresis_result);
HYSTERESIS(crossed, verdict_result);

/* duplicate(time): a row that was no duplicate came less than 'time' ago. */

struct duplicate {
    struct verdict verdict;
    int64_t original; /* 0 if there has been none. */
};

static void
duplicate_add(void *state, const struct evs_call *call,
              const union evs_value *x EVS_UNUSED,
              const union evs_value *y EVS_UNUSED, const struct evs_run *run)
{
    struct duplicate *d = state;
    bool again =
        d->original && run->now.steady - d->original < call->params[0];

    d->verdict.value = again;
    d->original = again ? d->original : run->now.steady;
}

const struct evs_function evs_function_duplicate = {
    .name = "duplicate",
    .n_params = 1,
    .size = sizeof(struct duplicate),
    .add = duplicate_add,
    .result = verdict_result,
};

/* rate_limit(n, time): a bucket of 'n' tokens, which fills in 'time', has one
 * for this row.  A token is worth 'time', so that no division rounds. */

struct bucket {
    struct verdict verdict;
    int64_t when;
    double missing;
};

static void
rate_limit_add(void *state, const struct evs_call *call,
               const union evs_value *x EVS_UNUSED,
               const union evs_value *y EVS_UNUSED, const struct evs_run *run)
{
    double n = call->params[0], time = call->params[1];
    struct bucket *b = state;

    if (run->now.steady > b->when) {
        double missing = b->missing - (run->now.steady - b->when) * n;

        b->missing = missing > 0 ? missing : 0;
        b->when = run->now.steady;
    }

    bool allowed = b->missing + time <= n * time;
    b->missing += allowed ? time : 0;
    b->verdict.value = allowed;
}

const struct evs_function evs_function_rate_limit = {
    .name = "rate_limit",
    .n_params = 2,
    .size = sizeof(struct bucket),
    .add = rate_limit_add,
    .result = verdict_result,
};
