/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_EXPR_H
#define EVS_EXPR_H 1

/* Expressions, which give a value for each row, and predicates, which select
 * rows.  Both are immutable, and work on a batch of rows at a time.
 *
 * A predicate selects the rows for which SQL would say TRUE.  It has no NOT:
 * the controller turns that into the opposite comparisons, so that FALSE and
 * NULL need not be told apart here. */

#include "evs-reader.h"
#include "evs-run.h"

/* The columns that an expression may use. */
struct evs_schema {
    size_t first, n; /* From 'first' to 'n' - 1. */
    uint8_t types[EVS_MAX_COLUMNS];
};

size_t evs_schema_add(struct evs_schema *, struct evs_reader *,
                      enum evs_value_type);

struct evs_expr {
    uint8_t op;
    uint8_t type; /* enum evs_value_type. */
    uint16_t column;
    const struct evs_expr *a, *b;
    union {
        union evs_value constant;
        const struct evs_predicate *condition;
    };
};

#define EVS_EXPR_COLUMN 0

const struct evs_expr *evs_expr_read(struct evs_reader *,
                                     const struct evs_schema *);
const struct evs_expr *evs_expr_read_as(struct evs_reader *,
                                        const struct evs_schema *, bool text);
void evs_expr_compute(const struct evs_expr *, struct evs_run *, uint64_t rows,
                      union evs_value out[EVS_ROWS]);

/* Returns the values of 'expr' for 'rows', perhaps by way of 'room'. */
EVS_INLINE const union evs_value *
evs_expr_values(const struct evs_expr *expr, struct evs_run *run,
                uint64_t rows, union evs_value room[EVS_ROWS])
{
    if (EVS_LIKELY(expr->op == EVS_EXPR_COLUMN)) {
        return run->columns[expr->column];
    }
    evs_expr_compute(expr, run, rows, room);
    return room;
}

#define EVS_MAX_DEPTH 100

const struct evs_predicate *evs_predicate_read(struct evs_reader *,
                                               const struct evs_schema *);
uint64_t evs_predicate_select__(const struct evs_predicate *, struct evs_run *,
                                uint64_t rows);

/* Returns those of 'rows' that 'predicate' selects.  NULL selects all. */
EVS_INLINE uint64_t
evs_predicate_select(const struct evs_predicate *predicate,
                     struct evs_run *run, uint64_t rows)
{
    return predicate && rows ? evs_predicate_select__(predicate, run, rows)
                             : rows;
}

#endif /* evs-expr.h */
