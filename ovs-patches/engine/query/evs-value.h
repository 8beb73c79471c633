/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_VALUE_H
#define EVS_VALUE_H 1

/* The values of queries.  A value's type is known when a program is compiled,
 * so it carries none. */

#include "../evs-number.h"

/* Queries work on this many events at a time.  A set of rows is a bitmap. */
#define EVS_ROWS 64

#define EVS_FOR_EACH_ROW(ROW, ROWS)                               \
    for (uint64_t ROW, ROW##_left = (ROWS);                       \
         ROW##_left && (ROW = __builtin_ctzll(ROW##_left), true); \
         ROW##_left &= ROW##_left - 1)

#define EVS_ROW(ROW) (UINT64_C(1) << (ROW))

/* Returns the set that has only 'row' if 'condition' holds, or else none. */
EVS_INLINE uint64_t
evs_row_if(bool condition, size_t row)
{
    return (uint64_t) condition << row;
}

/* Returns rows 0 to 'n' - 1. */
EVS_INLINE uint64_t
evs_first_rows(size_t n)
{
    return n < EVS_ROWS ? EVS_ROW(n) - 1 : UINT64_MAX;
}

EVS_INLINE uint64_t
evs_count_rows(uint64_t rows)
{
    /* The builtin would be a call, since the instruction is optional. */
    rows -= rows >> 1 & EVS_BYTES(0x55);
    rows = (rows & EVS_BYTES(0x33)) + (rows >> 2 & EVS_BYTES(0x33));
    return ((rows + (rows >> 4)) & EVS_BYTES(0x0f)) * EVS_BYTES(1) >> 56;
}

/* All but EVS_TEXT are numbers.  They differ in how they are read and
 * written. */
enum evs_value_type {
    EVS_FLOAT,
    EVS_INT,
    EVS_BOOL,
    EVS_TEXT,
    EVS_N_VALUE_TYPES
};

/* NULL if 'data' is.  Otherwise the 8 bytes before 'data' are readable. */
struct evs_string {
    const uint8_t *data;
    size_t len;
};

union evs_value {
    struct evs_number number; /* NULL if absent. */
    struct evs_string text;
};

EVS_INLINE union evs_value
evs_null(enum evs_value_type type)
{
    return type == EVS_TEXT ? (union evs_value) {.text = {NULL, 0}}
                            : (union evs_value) {.number = EVS_ABSENT};
}

EVS_INLINE bool
evs_is_null(union evs_value value, enum evs_value_type type)
{
    return type == EVS_TEXT ? !value.text.data
                            : evs_number_is_absent(value.number);
}

EVS_INLINE union evs_value
evs_double(double x)
{
    return (union evs_value) {.number = {x, 0}};
}

/* Returns 'x', or NULL if it is not finite. */
EVS_INLINE union evs_value
evs_finite(double x)
{
    return evs_double(isfinite(x) ? x : NAN);
}

/* Returns 'x' as a column of 'type' has it: NULL if it is of another type. */
EVS_INLINE struct evs_number
evs_number_as(struct evs_number x, enum evs_value_type type)
{
    int64_t whole;

    if (type == EVS_FLOAT) {
        return x;
    } else if (type == EVS_BOOL) {
        return x.hi == 0 || x.hi == 1 ? x : EVS_ABSENT;
    } else if (fabs(x.hi) < 0x1p53) {
        return (double) (int64_t) x.hi == x.hi ? x : EVS_ABSENT;
    }
    return evs_number_to_int(x, &whole) ? x : EVS_ABSENT;
}

/* Returns the bytes of 'text', which has at most 8, the first lowest. */
EVS_INLINE uint64_t
evs_text_word(struct evs_string text)
{
    size_t half = 32 - 4 * text.len; /* A shift by 64 would be undefined. */

    return evs_get_le64(text.data + text.len - 8) >> half >> half;
}

/* Neither may be NULL. */
EVS_INLINE bool
evs_text_equal(struct evs_string a, struct evs_string b)
{
    if (b.len <= 8) {
        /* No branch depends on 'a', which is the one that varies. */
        struct evs_string end = {a.data + a.len - b.len, b.len};

        return (a.len == b.len) & (evs_text_word(end) == evs_text_word(b));
    }
    return a.len == b.len && !memcmp(a.data, b.data, a.len);
}

/* Compares bytes, as memcmp() does.  Neither may be NULL. */
static inline int
evs_text_compare(struct evs_string a, struct evs_string b)
{
    int order = memcmp(a.data, b.data, a.len < b.len ? a.len : b.len);

    return order ? order : (a.len > b.len) - (a.len < b.len);
}

/* Compares two values of 'type' that are not NULL. */
EVS_INLINE int
evs_value_compare(union evs_value a, union evs_value b,
                  enum evs_value_type type)
{
    return type == EVS_TEXT ? evs_text_compare(a.text, b.text)
                            : evs_number_gt(a.number, b.number)
                                  - evs_number_gt(b.number, a.number);
}

uint64_t evs_value_hash(union evs_value, enum evs_value_type, uint64_t seed);
bool evs_parse_boolean(struct evs_string, struct evs_number *);
size_t evs_utf8_length(const uint8_t *, size_t n);

/* A value that outlives its packet.  All-zeros is NULL. */
struct evs_cell {
    uint32_t len;
    bool present;
    union {
        struct evs_number number;
        uint8_t bytes[16];
        uint8_t *block;
    };
};

void evs_cell_set_text(struct evs_cell *, struct evs_string);
void evs_cell_clear(struct evs_cell *);

/* If the budget for state has no room for a long text, stores NULL. */
EVS_INLINE void
evs_cell_set(struct evs_cell *cell, union evs_value value,
             enum evs_value_type type)
{
    if (type == EVS_TEXT) {
        evs_cell_set_text(cell, value.text);
    } else {
        cell->number = value.number;
        cell->present = !evs_number_is_absent(value.number);
    }
}

/* A text stays valid until 'cell' changes. */
EVS_INLINE union evs_value
evs_cell_get(const struct evs_cell *cell, enum evs_value_type type)
{
    if (!cell->present) {
        return evs_null(type);
    } else if (type != EVS_TEXT) {
        return (union evs_value) {.number = cell->number};
    }
    return (union evs_value) {.text = {cell->len > sizeof cell->bytes
                                           ? cell->block + 8
                                           : cell->bytes,
                                       cell->len}};
}

#endif /* evs-value.h */
