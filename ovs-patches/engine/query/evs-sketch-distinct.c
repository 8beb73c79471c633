/* SPDX-License-Identifier: Apache-2.0 */

/* Distinct counts, by HyperLogLog with Ertl's estimator, which needs no table
 * of corrections for small counts.  The state is a byte for each register. */

#include "evs-function.h"

#define MIN_BITS 6
#define MAX_BITS 20

enum {
    BITS /* In 'plan': those of a hash that choose its register. */
};

static const char *
distinct_prepare(struct evs_call *call)
{
    size_t bits = MIN_BITS;

    while (!(1.04 / sqrt(1 << bits) <= call->params[0])) {
        if (++bits > MAX_BITS) {
            return "a summary's error is too small";
        }
    }
    call->plan[BITS] = bits;
    call->size = (size_t) 1 << bits;
    return NULL;
}

static void
distinct_add(void *state, const struct evs_call *call,
             const union evs_value *x, const union evs_value *y EVS_UNUSED,
             const struct evs_run *run EVS_UNUSED)
{
    uint64_t hash = evs_value_hash(*x, call->in, 0);
    size_t bits = call->plan[BITS];
    uint8_t *reg = (uint8_t *) state + (hash >> (64 - bits));
    uint8_t rank = 1 + __builtin_clzll(hash << bits | 1 << (bits - 1));

    *reg = rank > *reg ? rank : *reg;
}

static void
distinct_merge(void *state, const void *other, const struct evs_call *call)
{
    const uint8_t *from = other;
    uint8_t *to = state;

    for (size_t i = 0; i < call->size; i++) {
        to[i] = from[i] > to[i] ? from[i] : to[i];
    }
}

/* Returns the weight of the empty registers, which are the share 'x' < 1. */
static double
sigma(double x)
{
    double sum = x, before, factor = 1;

    do {
        before = sum;
        x *= x;
        sum += x * factor;
        factor *= 2;
    } while (sum != before);
    return sum;
}

static union evs_value
distinct_result(const void *state, const struct evs_call *call,
                struct evs_run *run EVS_UNUSED)
{
    const uint8_t *registers = state;
    uint32_t ranks[UINT8_MAX + 1] = {0};
    double m = call->size, sum = 0;

    for (size_t i = 0; i < call->size; i++) {
        ranks[registers[i]]++;
    }
    if (ranks[0] == call->size) {
        return evs_double(0);
    }
    for (size_t rank = UINT8_MAX; rank; rank--) {
        sum = (sum + ranks[rank]) / 2;
    }
    sum += m * sigma(ranks[0] / m);
    return evs_double(round(m * m / (2 * M_LN2 * sum)));
}

const struct evs_function evs_function_distinct = {
    .name = "distinct",
    .flags = EVS_FUNCTION_ANY_TYPE,
    .n_operands = 1,
    .n_params = 1,
    .prepare = distinct_prepare,
    .add = distinct_add,
    .result = distinct_result,
    .merge = distinct_merge,
};
