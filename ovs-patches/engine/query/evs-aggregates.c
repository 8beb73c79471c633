/* SPDX-License-Identifier: Apache-2.0 */

/* SQL's aggregates.  All of them skip NULLs. */

#include "evs-function.h"

/* count. */

static void
count_add(void *state, const struct evs_call *call EVS_UNUSED,
          const union evs_value *x EVS_UNUSED,
          const union evs_value *y EVS_UNUSED,
          const struct evs_run *run EVS_UNUSED)
{
    ++*(uint64_t *) state;
}

static union evs_value
count_result(const void *state, const struct evs_call *call EVS_UNUSED,
             struct evs_run *run EVS_UNUSED)
{
    return evs_double(*(const uint64_t *) state);
}

static void
count_merge(void *state, const void *other,
            const struct evs_call *call EVS_UNUSED)
{
    *(uint64_t *) state += *(const uint64_t *) other;
}

#define COUNT(NAME, N_OPERANDS)                       \
    const struct evs_function evs_function_##NAME = { \
        .name = #NAME,                                \
        .flags = EVS_FUNCTION_ANY_TYPE,               \
        .n_operands = N_OPERANDS,                     \
        .size = sizeof(uint64_t),                     \
        .add = count_add,                             \
        .result = count_result,                       \
        .merge = count_merge,                         \
    }

COUNT(count, 1);
COUNT(row_number, 0); /* Also count(*). */

/* sum and avg.  'error' is what rounding took from 'total', so that whole
 * numbers add up exactly and small terms are not lost. */

struct sum {
    double total, error;
    uint64_t n;
};

EVS_INLINE void
sum_take(struct sum *sum, double x, double error, uint64_t n)
{
    double total = sum->total + x;
    double taken = total - sum->total;

    sum->error += (sum->total - (total - taken)) + (x - taken) + error;
    sum->total = total;
    sum->n += n;
}

static void
sum_add(void *state, const struct evs_call *call EVS_UNUSED,
        const union evs_value *x, const union evs_value *y EVS_UNUSED,
        const struct evs_run *run EVS_UNUSED)
{
    sum_take(state, x->number.hi, x->number.lo, 1);
}

static void
sum_merge(void *state, const void *other_,
          const struct evs_call *call EVS_UNUSED)
{
    const struct sum *other = other_;

    sum_take(state, other->total, other->error, other->n);
}

static union evs_value
sum_result(const void *state, const struct evs_call *call EVS_UNUSED,
           struct evs_run *run EVS_UNUSED)
{
    const struct sum *sum = state;
    double total = sum->n ? sum->total + sum->error : NAN;

    if (fabs(total) >= 0x1p53 && fabs(total) <= 0x1p63
        && fabs(sum->total) < 0x1p100) {
        __int128_t exact = (__int128_t) sum->total + (__int128_t) sum->error;

        if (exact == (int64_t) exact) {
            return (union evs_value) {.number = evs_number_from_int(exact)};
        }
    }
    return evs_finite(total);
}

static union evs_value
avg_result(const void *state, const struct evs_call *call EVS_UNUSED,
           struct evs_run *run EVS_UNUSED)
{
    const struct sum *sum = state;

    return evs_finite((sum->total + sum->error) / sum->n);
}

#define SUM(NAME)                                     \
    const struct evs_function evs_function_##NAME = { \
        .name = #NAME,                                \
        .n_operands = 1,                              \
        .size = sizeof(struct sum),                   \
        .add = sum_add,                               \
        .result = NAME##_result,                      \
        .merge = sum_merge,                           \
    }

SUM(sum);
SUM(avg);

/* weighted_count(x, weight) and weighted_avg(x, weight), where a row stands
 * for 'weight' of them. */

struct weighted {
    struct sum products, weights;
};

static void
weighted_add(void *state, const struct evs_call *call EVS_UNUSED,
             const union evs_value *x, const union evs_value *weight,
             const struct evs_run *run EVS_UNUSED)
{
    struct weighted *w = state;

    if (!evs_number_is_absent(weight->number)) {
        sum_take(&w->products, x->number.hi * weight->number.hi, 0, 1);
        sum_take(&w->weights, weight->number.hi, 0, 1);
    }
}

static void
weighted_merge(void *state, const void *other_, const struct evs_call *call)
{
    const struct weighted *other = other_;
    struct weighted *w = state;

    sum_merge(&w->products, &other->products, call);
    sum_merge(&w->weights, &other->weights, call);
}

static union evs_value
weighted_count_result(const void *state,
                      const struct evs_call *call EVS_UNUSED,
                      struct evs_run *run EVS_UNUSED)
{
    const struct weighted *w = state;

    return evs_finite(w->weights.total + w->weights.error);
}

static union evs_value
weighted_avg_result(const void *state, const struct evs_call *call EVS_UNUSED,
                    struct evs_run *run EVS_UNUSED)
{
    const struct weighted *w = state;

    return evs_finite((w->products.total + w->products.error)
                      / (w->weights.total + w->weights.error));
}

#define WEIGHTED(NAME)                                \
    const struct evs_function evs_function_##NAME = { \
        .name = #NAME,                                \
        .n_operands = 2,                              \
        .size = sizeof(struct weighted),              \
        .add = weighted_add,                          \
        .result = NAME##_result,                      \
        .merge = weighted_merge,                      \
    }

WEIGHTED(weighted_count);
WEIGHTED(weighted_avg);

/* Variances, by Welford's method. */

struct moments {
    double n, mean;
    double squares; /* Of the distances from the mean. */
};

static void
moments_merge(void *state, const void *other,
              const struct evs_call *call EVS_UNUSED)
{
    const struct moments *b = other;
    struct moments *a = state;

    if (!a->n) {
        *a = *b;
    } else if (b->n) {
        double gap = b->mean - a->mean;
        double share = b->n / (a->n + b->n);

        a->squares += b->squares + gap * gap * a->n * share;
        a->mean += gap * share;
        a->n += b->n;
    }
}

static void
moments_add(void *state, const struct evs_call *call, const union evs_value *x,
            const union evs_value *y EVS_UNUSED,
            const struct evs_run *run EVS_UNUSED)
{
    moments_merge(state, &(struct moments) {1, x->number.hi, 0}, call);
}

static union evs_value
variance(const struct moments *m, double n)
{
    return evs_finite(n > 0 && isfinite(m->mean) ? m->squares / n : NAN);
}

static union evs_value
var_samp_result(const void *state, const struct evs_call *call EVS_UNUSED,
                struct evs_run *run EVS_UNUSED)
{
    return variance(state, ((const struct moments *) state)->n - 1);
}

static union evs_value
var_pop_result(const void *state, const struct evs_call *call EVS_UNUSED,
               struct evs_run *run EVS_UNUSED)
{
    return variance(state, ((const struct moments *) state)->n);
}

#define VARIANCE(NAME)                                \
    const struct evs_function evs_function_##NAME = { \
        .name = #NAME,                                \
        .n_operands = 1,                              \
        .size = sizeof(struct moments),               \
        .add = moments_add,                           \
        .result = NAME##_result,                      \
        .merge = moments_merge,                       \
    }

VARIANCE(var_samp);
VARIANCE(var_pop);

/* Those that keep one of their operands. */

static union evs_value
kept_result(const void *state, const struct evs_call *call,
            struct evs_run *run EVS_UNUSED)
{
    return evs_cell_get(state, call->in);
}

static void
kept_destroy(void *state, const struct evs_call *call EVS_UNUSED)
{
    evs_cell_clear(state);
}

static void
kept_merge(void *state, const void *other, const struct evs_call *call)
{
    union evs_value x = evs_cell_get(other, call->in);

    if (!evs_is_null(x, call->in)) {
        call->function->add(state, call, &x, NULL, NULL);
    }
}

#define ORDER evs_value_compare(*x, evs_cell_get(cell, call->in), call->in)

#define KEEP(NAME, REPLACES)                                         \
    static void NAME##_add(void *state, const struct evs_call *call, \
                           const union evs_value *x,                 \
                           const union evs_value *y EVS_UNUSED,      \
                           const struct evs_run *run EVS_UNUSED)     \
    {                                                                \
        struct evs_cell *cell = state;                               \
                                                                     \
        if (!cell->present || (REPLACES)) {                          \
            evs_cell_set(cell, *x, call->in);                        \
        }                                                            \
    }                                                                \
                                                                     \
    const struct evs_function evs_function_##NAME = {                \
        .name = #NAME,                                               \
        .flags = EVS_FUNCTION_ANY_TYPE | EVS_FUNCTION_SAME_TYPE,     \
        .n_operands = 1,                                             \
        .size = sizeof(struct evs_cell),                             \
        .add = NAME##_add,                                           \
        .result = kept_result,                                       \
        .merge = kept_merge,                                         \
        .destroy = kept_destroy,                                     \
    }

KEEP(min, ORDER < 0);
KEEP(max, ORDER > 0);
KEEP(first, false);
KEEP(last, true);
