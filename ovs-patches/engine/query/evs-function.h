/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_FUNCTION_H
#define EVS_FUNCTION_H 1

/* Functions with state: aggregates, and those that are used with OVER.
 *
 * To add one, define a "struct evs_function" and name it below and
 * in ryu_app/queries/functions.py.  Calls on one state never overlap. */

#include "evs-expr.h"

#define EVS_MAX_OPERANDS 2
#define EVS_MAX_PARAMS 4

/* A function at one place in a statement. */
struct evs_call {
    const struct evs_function *function;
    const struct evs_expr *operands[EVS_MAX_OPERANDS];
    size_t n_operands;
    double params[EVS_MAX_PARAMS]; /* Constants; durations in nanoseconds. */
    size_t n_params;

    enum evs_value_type in;  /* The type of the first operand, if any. */
    enum evs_value_type out; /* The type of the result. */
    size_t size;             /* Of its state. */
    size_t offset;           /* Of its state in a key's entry. */
    size_t column;           /* Of its result. */
    size_t plan[6];          /* What 'prepare' makes of the parameters. */
};

/* One of the keys that a function lists. */
struct evs_item {
    union evs_value key;
    double estimate, margin;
    uint64_t order; /* Among equals. */
};

enum evs_function_flags {
    EVS_FUNCTION_ANY_TYPE = 1 << 0,  /* The first operand may be a text. */
    EVS_FUNCTION_SAME_TYPE = 1 << 1, /* The result has its type. */
    EVS_FUNCTION_GIVES_TEXT = 1 << 2,
    EVS_FUNCTION_NULLS = 1 << 3, /* It also takes rows where that is NULL. */
    EVS_FUNCTION_ALIKE = 1 << 4, /* The second is a text if the first is. */
};

struct evs_function {
    const char *name;
    unsigned int flags;
    uint8_t n_operands, n_params;
    size_t size; /* Of a state, which starts out as zeros. */

    /* Optional.  Checks the parameters, and may change the call's 'size'.
     * Returns NULL, or what is wrong. */
    const char *(*prepare)(struct evs_call *);

    /* Takes in one row's operands.  Those that it does not have are junk. */
    void (*add)(void *state, const struct evs_call *, const union evs_value *,
                const union evs_value *, const struct evs_run *);

    /* A text may point into 'state', or come from evs_run_alloc_text(). */
    union evs_value (*result)(const void *state, const struct evs_call *,
                              struct evs_run *);

    /* Aggregates only.  Takes in 'other', whose rows came later. */
    void (*merge)(void *state, const void *other, const struct evs_call *);

    /* Optional.  Frees what 'state' points to.  The state of an aggregate that
     * has this is a "struct evs_cell"; that of any other goes to other
     * switches as it is, so 'merge' must be safe whatever 'other' holds. */
    void (*destroy)(void *state, const struct evs_call *);

    /* Optional.  Makes a time window give a row for each item, with its key as
     * the result.  Returns how many there are.  The caller frees '*items'. */
    size_t (*list)(const void *state, const struct evs_call *,
                   struct evs_item **items);

    /* Optional.  Says that all of a window but its last hop has been merged.
     */
    void (*age)(void *state, const struct evs_call *);
};

EVS_INLINE void
evs_add_counts(uint64_t *restrict to, const uint64_t *restrict from, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        to[i] += from[i];
    }
}

void evs_call_read(struct evs_call *, struct evs_reader *,
                   const struct evs_schema *);

#define EVS_FUNCTIONS            \
    EVS_FUNCTION(count)          \
    EVS_FUNCTION(sum)            \
    EVS_FUNCTION(avg)            \
    EVS_FUNCTION(weighted_count) \
    EVS_FUNCTION(weighted_avg)   \
    EVS_FUNCTION(min)            \
    EVS_FUNCTION(max)            \
    EVS_FUNCTION(var_samp)       \
    EVS_FUNCTION(var_pop)        \
    EVS_FUNCTION(first)          \
    EVS_FUNCTION(last)           \
    EVS_FUNCTION(gauge)          \
    EVS_FUNCTION(distinct)       \
    EVS_FUNCTION(percentile)     \
    EVS_FUNCTION(frequency)      \
    EVS_FUNCTION(top_k)          \
    EVS_FUNCTION(top_changes)    \
    EVS_FUNCTION(row_number)     \
    EVS_FUNCTION(lag)            \
    EVS_FUNCTION(changed)        \
    EVS_FUNCTION(hysteresis)     \
    EVS_FUNCTION(crossed)        \
    EVS_FUNCTION(duplicate)      \
    EVS_FUNCTION(rate_limit)

#define EVS_FUNCTION(NAME) \
    extern const struct evs_function evs_function_##NAME;
EVS_FUNCTIONS
#undef EVS_FUNCTION

#endif /* evs-function.h */
