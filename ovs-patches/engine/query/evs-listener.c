/* SPDX-License-Identifier: Apache-2.0 */

/* The way of a batch of datagrams through a program: split them into events,
 * run the statements of the sources that cover each, and deliver. */

#include "evs-deliver.h"

#define MAX_SOURCES 100000

/* With more types than this, looking each up beats comparing with all. */
#define FEW_TYPES 3

static const struct evs_state_class listener_class;

void
evs_listener_read(struct evs_listener *l, struct evs_reader *r,
                  struct evs_string name)
{
    evs_state_claim(&r->program->claims, &l->up, &listener_class, name, 0);
    l->ipv6 = evs_read_uint(r, 1);
    evs_read_bytes(r, &l->peer, sizeof l->peer);
    l->is_virtual = evs_read_uint(r, 1);
    l->in_turn = evs_read_uint(r, 1);
    l->format = evs_format_read(r, &l->options);
    if (!l->format->split) {
        evs_reader_fail(r, "a source's format cannot be read");
    }

    l->n_sources = evs_read_count(r, MAX_SOURCES);
    l->sources = evs_reader_alloc(r, l->n_sources, sizeof *l->sources);
    for (size_t i = 0; i < l->n_sources && !r->error; i++) {
        evs_source_read(&l->sources[i], r, l);
    }

    evs_set_read(&l->types, r, EVS_TEXT);
    l->covers = evs_reader_alloc(r, 1 + l->types.n, sizeof *l->covers);
    for (size_t i = 0; i <= l->types.n && !r->error; i++) {
        struct evs_cover *cover = &l->covers[i];

        cover->n = evs_read_count(r, l->n_sources);
        cover->sources = evs_reader_alloc(r, cover->n, sizeof *cover->sources);
        for (size_t j = 0; j < cover->n; j++) {
            cover->sources[j] = evs_read_uint(r, l->n_sources - 1);
        }
        l->overlaps |= cover->n > 1;
    }
}

/* Gives 'rows' to the sources in 'cover', and returns those that got one. */
EVS_INLINE uint64_t
assign(const struct evs_cover *cover, struct evs_run *run, uint64_t rows)
{
    if (!rows || !cover->n) {
        return 0;
    }
    for (size_t i = 0; i < cover->n; i++) {
        uint32_t source = cover->sources[i];

        if (!run->covered[source]) {
            run->sources[run->n_sources++] = source;
        }
        run->covered[source] |= rows;
    }
    return rows;
}

/* Lists the sources of 'rows' in 'run', and returns the rows that have any. */
static uint64_t
find_sources(const struct evs_listener *l, struct evs_run *run, uint64_t rows)
{
    const struct evs_record *records = run->records;
    uint64_t covered = 0, named = 0;

    run->n_sources = 0;
    if (l->types.n <= FEW_TYPES) {
        for (size_t t = 0; t < l->types.n; t++) {
            struct evs_string type = l->types.values[t].text;
            uint64_t same = 0;

            EVS_FOR_EACH_ROW (i, rows) {
                same |=
                    evs_row_if(EVS_LIKELY(records[i].type.data)
                                   && evs_text_equal(records[i].type, type),
                               i);
            }
            covered |= assign(&l->covers[1 + t], run, same);
            named |= same;
        }
        return covered | assign(&l->covers[0], run, rows & ~named);
    }

    EVS_FOR_EACH_ROW (i, rows) {
        union evs_value type = {.text = records[i].type};
        size_t t =
            type.text.data ? evs_set_find(&l->types, type, EVS_TEXT) : 0;

        covered |= assign(&l->covers[t], run, EVS_ROW(i));
    }
    return covered;
}

/* Runs the statements on 'rows', and returns the rows that a source covers. */
static uint64_t
evaluate(const struct evs_listener *l, struct evs_run *run, uint64_t rows)
{
    rows = find_sources(l, run, rows);
    for (size_t i = 0; i < run->n_sources; i++) {
        const struct evs_source *source = &l->sources[run->sources[i]];
        uint64_t *own = &run->covered[run->sources[i]];

        run->hidden = 0;
        if (!l->overlaps || source->drops.n_statements
            || source->drops.n_layers) {
            evs_source_load(source, run, *own);
            evs_phase_run(&source->drops, run, *own);
        }
        *own &= ~run->hidden;
        if (!l->overlaps) {
            evs_phase_run(&source->others, run, *own & ~run->dropped);
            *own = 0;
        }
    }

    /* Every source's DROP comes before any source's INSERT. */
    for (size_t i = 0; l->overlaps && i < run->n_sources; i++) {
        const struct evs_source *source = &l->sources[run->sources[i]];
        uint64_t *own = &run->covered[run->sources[i]];

        evs_source_load(source, run, *own & ~run->dropped);
        evs_phase_run(&source->others, run, *own & ~run->dropped);
        *own = 0;
    }
    return rows;
}

/* Runs the queries of 'l' on the 'n' <= 32 'packets', which are those of
 * 'run''s outlet.  Returns a bitmap of those that go on as they would have. */
uint32_t
evs_listener_run(const struct evs_listener *l, struct evs_run *run,
                 const struct evs_packet packets[], size_t n)
{
    struct evs_fates fates = {.staying = evs_first_rows(n)};
    struct evs_cursor cursor = {0};

    run->packets = packets;
    if (l->is_virtual) {
        for (size_t i = 0; i < n; i++) {
            if (packets[i].proto != IPPROTO_UDP) {
                cursor.n_others -= evs_neighbor_answer(l, run, i);
            }
        }
    }

    while (cursor.packet < n) {
        run->n_rows = 0;
        l->format->split(l, run, n, &cursor);

        uint64_t rows = evs_first_rows(run->n_rows), covered = 0;
        run->dropped = run->consumed = run->delivered = 0;
        if (EVS_LIKELY(!l->in_turn)) {
            covered = evaluate(l, run, rows);
        } else {
            EVS_FOR_EACH_ROW (i, rows) {
                covered |= evaluate(l, run, EVS_ROW(i));
            }
        }

        uint64_t removed = l->is_virtual ? rows : run->dropped | run->consumed;
        evs_deliver_originals(run, removed, &cursor, &fates);

        size_t n_covered = evs_count_rows(covered);
        evs_count(&l->up, run, EVS_EVENTS, n_covered);
        evs_count(&l->up, run, EVS_UNCOVERED, run->n_rows - n_covered);
        evs_count(&l->up, run, EVS_REMOVED, evs_count_rows(removed));
    }
    evs_count(&l->up, run, EVS_NON_EVENTS, cursor.n_others);
    return l->is_virtual ? 0 : fates.staying;
}
