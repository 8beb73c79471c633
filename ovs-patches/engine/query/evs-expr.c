/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-expr.h"

#include "evs-program.h"

enum op {
    COLUMN = EVS_EXPR_COLUMN,
    CONSTANT,
    NOTHING,
    NOW,
    RANDOM,

    /* Of a number. */
    ABS,
    FLOOR,
    CEIL,
    ROUND,
    SQRT,
    LN,

    /* Of a text. */
    LENGTH,
    HASH,

    /* Of two numbers. */
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MODULO,

    /* Of two values of one kind. */
    COALESCE,
    CASE,
};

/* Adds a column to 'schema' and returns its index. */
size_t
evs_schema_add(struct evs_schema *schema, struct evs_reader *r,
               enum evs_value_type type)
{
    if (schema->n == EVS_MAX_COLUMNS) {
        evs_reader_fail(r, "a statement has too many columns");
        return 0;
    }
    schema->types[schema->n] = type;
    return schema->n++;
}

/* Reads an expression that must be a text if 'text', or else a number. */
const struct evs_expr *
evs_expr_read_as(struct evs_reader *r, const struct evs_schema *schema,
                 bool text)
{
    const struct evs_expr *expr = evs_expr_read(r, schema);

    if ((expr->type == EVS_TEXT) != text) {
        evs_reader_fail(r, "an operand has the wrong type");
    }
    return expr;
}

const struct evs_expr *
evs_expr_read(struct evs_reader *r, const struct evs_schema *schema)
{
    struct evs_expr *e = evs_reader_alloc(r, 1, sizeof *e);

    if (++r->depth > EVS_MAX_DEPTH) {
        evs_reader_fail(r, "an expression is too deep");
    }
    e->op = evs_read_uint(r, CASE);
    e->type = evs_read_type(r);

    bool text = e->type == EVS_TEXT;
    if (e->op == COLUMN) {
        e->column = evs_read_uint(r, EVS_MAX_COLUMNS - 1);
        if (e->column < schema->first || e->column >= schema->n
            || schema->types[e->column] != e->type) {
            evs_reader_fail(r, "there is no such column");
        }
    } else if (e->op == CONSTANT) {
        e->constant = evs_read_value(r, e->type);
    } else if (e->op == NOTHING) {
        e->constant = evs_null(e->type);
    } else if (e->op >= COALESCE) {
        e->condition = e->op == CASE ? evs_predicate_read(r, schema) : NULL;
        e->a = evs_expr_read_as(r, schema, text);
        e->b = evs_expr_read_as(r, schema, text);
    } else if (text) {
        evs_reader_fail(r, "an operator has the wrong type");
    } else if (e->op >= ABS) {
        e->a = evs_expr_read_as(r, schema, e->op == LENGTH || e->op == HASH);
        e->b = e->op >= ADD ? evs_expr_read_as(r, schema, false) : NULL;
    } else if (e->op == NOW) {
        r->program->needs_clock = true;
    }
    r->depth--;
    return e;
}

/* Returns 'a' 'op' 'b' where a double may not be exact.  'estimate' is the
 * result in doubles. */
static union evs_value
compute_large(enum op op, struct evs_number a, struct evs_number b,
              double estimate)
{
    int64_t x, y, z = 0;

    if (op == DIVIDE || !evs_number_to_int(a, &x) || !evs_number_to_int(b, &y)
        || (op == ADD        ? __builtin_add_overflow(x, y, &z)
            : op == SUBTRACT ? __builtin_sub_overflow(x, y, &z)
            : op == MULTIPLY ? __builtin_mul_overflow(x, y, &z)
                             : !y)) {
        return evs_finite(estimate);
    } else if (op == MODULO) {
        z = y == -1 ? 0 : x % y;
    }
    return (union evs_value) {.number = evs_number_from_int(z)};
}

EVS_INLINE void
compute_rows(enum op op, const union evs_value a[], const union evs_value b[],
             uint64_t rows, union evs_value out[])
{
    EVS_FOR_EACH_ROW (i, rows) {
        double x = a[i].number.hi, y = b[i].number.hi;
        double z = op == ADD        ? x + y
                   : op == SUBTRACT ? x - y
                   : op == MULTIPLY ? x * y
                   : op == DIVIDE   ? x / y
                                    : fmod(x, y);

        out[i] = EVS_LIKELY(fabs(x) + fabs(y) + fabs(z) < 0x1p53)
                     ? evs_double(z + 0.0)
                     : compute_large(op, a[i].number, b[i].number, z);
    }
}

static void
compute_arithmetic(const struct evs_expr *e, struct evs_run *run,
                   uint64_t rows, union evs_value out[])
{
    union evs_value room[EVS_ROWS];
    const union evs_value *a = evs_expr_values(e->a, run, rows, out);
    const union evs_value *b = evs_expr_values(e->b, run, rows, room);

    if (e->op == ADD) {
        compute_rows(ADD, a, b, rows, out);
    } else if (e->op == SUBTRACT) {
        compute_rows(SUBTRACT, a, b, rows, out);
    } else if (e->op == MULTIPLY) {
        compute_rows(MULTIPLY, a, b, rows, out);
    } else if (e->op == DIVIDE) {
        compute_rows(DIVIDE, a, b, rows, out);
    } else {
        compute_rows(MODULO, a, b, rows, out);
    }
}

static union evs_value
compute_of_number(enum op op, struct evs_number x)
{
    if (op == SQRT || op == LN) {
        return evs_finite(op == SQRT ? sqrt(x.hi) : log(x.hi));
    } else if (op == ABS) {
        x = x.hi < 0 ? (struct evs_number) {-x.hi, 0 - x.lo} : x;
    } else {
        x.hi = (op == FLOOR  ? floor(x.hi)
                : op == CEIL ? ceil(x.hi)
                             : round(x.hi))
               + 0.0;
    }
    return (union evs_value) {.number = isfinite(x.hi) ? x : EVS_ABSENT};
}

static union evs_value
compute_of_text(enum op op, union evs_value value)
{
    size_t n = 0;

    if (!value.text.data) {
        return evs_null(EVS_INT);
    } else if (op == HASH) {
        return evs_double(evs_value_hash(value, EVS_TEXT, 0) >> 12);
    }
    for (size_t i = 0; i < value.text.len; i++) {
        n += value.text.data[i] >> 6 != 2;
    }
    return evs_double(n);
}

static double
next_random(void)
{
    static _Thread_local uint64_t counter;
    uint64_t mixed = evs_hash_words(++counter, (uintptr_t) &counter);

    return (evs_hash_words(mixed, counter) >> 11) * 0x1p-53;
}

/* Stores the value of 'e' for each of 'rows' in 'out'. */
void
evs_expr_compute(const struct evs_expr *e, struct evs_run *run, uint64_t rows,
                 union evs_value out[EVS_ROWS])
{
    if (e->op <= RANDOM) {
        EVS_FOR_EACH_ROW (i, rows) {
            out[i] = e->op == COLUMN   ? run->columns[e->column][i]
                     : e->op == NOW    ? evs_seconds(run->now.wall)
                     : e->op == RANDOM ? evs_double(next_random())
                                       : e->constant;
        }
    } else if (e->op <= HASH) {
        const union evs_value *a = evs_expr_values(e->a, run, rows, out);

        EVS_FOR_EACH_ROW (i, rows) {
            out[i] = e->op >= LENGTH ? compute_of_text(e->op, a[i])
                                     : compute_of_number(e->op, a[i].number);
        }
    } else if (e->op <= MODULO) {
        compute_arithmetic(e, run, rows, out);
    } else {
        uint64_t first = evs_predicate_select(e->condition, run, rows);
        uint64_t second = rows & ~first;
        union evs_value room[EVS_ROWS];

        evs_expr_compute(e->a, run, first, out);
        EVS_FOR_EACH_ROW (i, e->op == COALESCE ? rows : 0) {
            second |= evs_row_if(evs_is_null(out[i], e->type), i);
        }

        const union evs_value *b = evs_expr_values(e->b, run, second, room);
        EVS_FOR_EACH_ROW (i, second) {
            out[i] = b[i];
        }
    }
}
