/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-expr.h"

#include "../evs-gate.h"
#include "../evs-operators.h"
#include "../evs-patterns.h"
#include "../evs-tcp.h"
#include "evs-program.h"
#include "evs-set.h"

enum op {
    ALL, /* With no terms it is TRUE. */
    ANY, /* With no terms it is FALSE. */
    RANGE,
    COMPARE,

    /* These can be negated. */
    IS_NULL,
    EQUALS,
    IN,
    LIKE,
    MATCHES,
};

/* In a pattern for LIKE, which otherwise holds bytes. */
enum {
    ANY_RUN = 256,
    ANY_CHARACTER
};

struct evs_predicate {
    uint8_t op;
    bool negated;
    uint8_t outcomes; /* COMPARE: 1 for less, 2 for equal, 4 for greater. */
    const struct evs_expr *a;
    union {
        struct {
            double low, high; /* RANGE: both are included. */
        };
        struct {
            size_t n;
            union {
                const struct evs_predicate **terms; /* ALL and ANY. */
                uint16_t *pattern;                  /* LIKE. */
            };
        };
        const struct evs_expr *b;            /* COMPARE. */
        struct evs_string text;              /* EQUALS. */
        struct evs_set *set;                 /* IN. */
        const struct evs_import *signatures; /* MATCHES. */
    };
};

static void
read_test(struct evs_predicate *p, struct evs_reader *r,
          const struct evs_schema *schema)
{
    p->negated = evs_read_uint(r, 1);
    p->a = p->op == IS_NULL || p->op == IN ? evs_expr_read(r, schema)
                                           : evs_expr_read_as(r, schema, true);
    if (p->op == EQUALS) {
        p->text = evs_read_text(r);
    } else if (p->op == IN) {
        p->set = evs_reader_alloc(r, 1, sizeof *p->set);
        evs_set_read(p->set, r, p->a->type);
    } else if (p->op == LIKE) {
        p->n = evs_read_count(r, 1024);
        p->pattern = evs_reader_alloc(r, p->n, sizeof *p->pattern);
        for (size_t i = 0; i < p->n; i++) {
            p->pattern[i] = evs_read_uint(r, ANY_CHARACTER);
        }
    } else if (p->op == MATCHES) {
        p->signatures = evs_program_import(r, &evs_kind_patterns);
    }
}

/* Returns NULL for a predicate that selects every row. */
const struct evs_predicate *
evs_predicate_read(struct evs_reader *r, const struct evs_schema *schema)
{
    struct evs_predicate p = {0};

    if (++r->depth > EVS_MAX_DEPTH) {
        evs_reader_fail(r, "an expression is too deep");
    }
    p.op = evs_read_uint(r, MATCHES);
    if (p.op == ALL || p.op == ANY) {
        p.n = evs_read_count(r, SIZE_MAX);
        p.terms = evs_reader_alloc(r, p.n, sizeof *p.terms);
        for (size_t i = 0; i < p.n && !r->error; i++) {
            p.terms[i] = evs_predicate_read(r, schema);
        }
    } else if (p.op == RANGE) {
        p.a = evs_expr_read_as(r, schema, false);
        p.low = evs_read_double(r);
        p.high = evs_read_double(r);
    } else if (p.op == COMPARE) {
        p.outcomes = evs_read_uint(r, 7);
        p.a = evs_expr_read(r, schema);
        p.b = evs_expr_read_as(r, schema, p.a->type == EVS_TEXT);
    } else {
        read_test(&p, r, schema);
    }
    r->depth--;
    return p.op == ALL && !p.n
               ? NULL
               : memcpy(evs_reader_alloc(r, 1, sizeof p), &p, sizeof p);
}

static bool
is_like(struct evs_string text, const uint16_t pattern[], size_t n)
{
    size_t i = 0, j = 0;
    size_t run = 0, run_end = 0; /* After the last ANY_RUN: where to retry. */

    while (i < text.len) {
        if (j < n && pattern[j] == ANY_RUN) {
            run = ++j;
            run_end = i;
            if (j == n) {
                return true;
            }
        } else if (j < n && pattern[j] == ANY_CHARACTER) {
            size_t len = evs_utf8_length(&text.data[i], text.len - i);

            i += len ? len : 1;
            j++;
        } else if (j < n && pattern[j] == text.data[i]) {
            i++;
            j++;
        } else if (run) {
            size_t len =
                evs_utf8_length(&text.data[run_end], text.len - run_end);

            i = run_end += len ? len : 1;
            j = run;
        } else {
            return false;
        }
    }
    while (j < n && pattern[j] == ANY_RUN) {
        j++;
    }
    return j == n;
}

/* Returns those of 'rows' in whose 'texts' a signature of 'set' hits. */
static uint64_t
select_hits(struct evs_patterns *set, const struct evs_run *run,
            const union evs_value texts[], uint64_t rows)
{
    uint64_t hits = 0;

    while (rows) {
        uint64_t tcp_events[EVS_TCP_N_EVENTS] = {0};
        struct evs_packet packets[EVS_MAX_BATCH];
        uint32_t ids[EVS_MAX_BATCH];
        uint8_t row_of[EVS_MAX_BATCH];
        size_t n = 0;

        for (; rows && n < EVS_MAX_BATCH; rows &= rows - 1, n++) {
            size_t i = row_of[n] = __builtin_ctzll(rows);

            packets[n] = run->packets[run->records[i].packet];
            packets[n].payload = texts[i].text.data;
            packets[n].payload_len = texts[i].text.len;
        }
        evs_patterns_match(set, 0, packets, n, ids, tcp_events);
        for (size_t i = 0; i < n; i++) {
            hits |= evs_row_if(ids[i] != 0, row_of[i]);
        }
    }
    return hits;
}

static uint64_t
select_compared(const struct evs_predicate *p, struct evs_run *run,
                const union evs_value a[], uint64_t rows)
{
    union evs_value room[EVS_ROWS];
    const union evs_value *b = evs_expr_values(p->b, run, rows, room);
    uint64_t selected = 0;

    EVS_FOR_EACH_ROW (i, rows) {
        unsigned int outcome = 0;

        if (p->a->type != EVS_TEXT) {
            outcome = evs_number_gt(b[i].number, a[i].number)
                      | evs_number_eq(a[i].number, b[i].number) << 1
                      | evs_number_gt(a[i].number, b[i].number) << 2;
        } else if (a[i].text.data && b[i].text.data) {
            int order = evs_text_compare(a[i].text, b[i].text);

            outcome = order < 0 ? 1 : order ? 4 : 2;
        }
        selected |= evs_row_if((outcome & p->outcomes) != 0, i);
    }
    return selected;
}

static uint64_t
select_tested(const struct evs_predicate *p, struct evs_run *run,
              const union evs_value a[], uint64_t rows)
{
    enum evs_value_type type = p->a->type;
    uint64_t nulls = 0, hits = 0;

    if (p->op == EQUALS) {
        struct evs_string text = p->text;

        EVS_FOR_EACH_ROW (i, rows) {
            if (EVS_LIKELY(a[i].text.data)) {
                hits |= evs_row_if(evs_text_equal(a[i].text, text), i);
            } else {
                nulls |= EVS_ROW(i);
            }
        }
        return p->negated ? rows & ~nulls & ~hits : hits;
    }

    EVS_FOR_EACH_ROW (i, rows) {
        nulls |= evs_row_if(evs_is_null(a[i], type), i);
    }
    rows &= ~nulls;
    if (p->op == IS_NULL) {
        return p->negated ? rows : nulls;
    } else if (p->op == IN) {
        EVS_FOR_EACH_ROW (i, rows) {
            hits |= evs_row_if(evs_set_find(p->set, a[i], type) != 0, i);
        }
    } else if (p->op == LIKE) {
        EVS_FOR_EACH_ROW (i, rows) {
            hits |= evs_row_if(is_like(a[i].text, p->pattern, p->n), i);
        }
    } else {
        struct evs_patterns *set = evs_object_content(p->signatures->object);

        if (!set || !run->n_rows) {
            return 0;
        }
        hits = select_hits(set, run, a, rows);
    }
    return p->negated ? rows & ~hits : hits;
}

uint64_t
evs_predicate_select__(const struct evs_predicate *p, struct evs_run *run,
                       uint64_t rows)
{
    uint64_t selected = 0;

    if (p->op == ALL) {
        for (size_t i = 0; i < p->n && rows; i++) {
            rows = evs_predicate_select(p->terms[i], run, rows);
        }
        return rows;
    } else if (p->op == ANY) {
        for (size_t i = 0; i < p->n && selected != rows; i++) {
            selected |=
                evs_predicate_select(p->terms[i], run, rows & ~selected);
        }
        return selected;
    }

    union evs_value room[EVS_ROWS];
    const union evs_value *a = evs_expr_values(p->a, run, rows, room);
    if (p->op == RANGE) {
        double low = p->low, high = p->high;

        EVS_FOR_EACH_ROW (i, rows) {
            double x = a[i].number.hi;

            selected |= evs_row_if((x >= low) & (x <= high), i);
        }
        return selected;
    }
    return p->op == COMPARE ? select_compared(p, run, a, rows)
                            : select_tested(p, run, a, rows);
}
