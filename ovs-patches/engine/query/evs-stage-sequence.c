/* SPDX-License-Identifier: Apache-2.0 */

/* One event followed by another with the same key, within a time.
 *
 * A key remembers its latest opening event.  A closing event uses that up, and
 * goes on with its values.  If the two come from different sources, each
 * source has a statement, and the statements share their state.  The values
 * are kept by calls of "last", which only ever see one row. */

#include "evs-statement.h"

struct sequence_plan {
    const struct evs_predicate *opens, *closes;
    const struct evs_predicate *pairs; /* Over the values of both. */
};

/* When the opening event came, on the steady clock; or 0. */
typedef int64_t opening;

static void
sequence_read(struct evs_statement *s, struct evs_reader *r,
              struct evs_schema *schema)
{
    struct sequence_plan *plan = s->plan =
        evs_reader_alloc(r, 1, sizeof *plan);

    plan->opens = evs_predicate_read(r, schema);
    plan->closes = evs_predicate_read(r, schema);
    evs_grouping_read(s->grouping, r, schema, sizeof(opening), false);
    plan->pairs = evs_predicate_read(r, schema);
    if (!s->grouping->idle) {
        evs_reader_fail(r, "a sequence has no time limit");
    }
}

static bool
try_to_close(const struct evs_statement *s, struct evs_run *run, size_t row,
             struct evs_key *entry)
{
    const struct sequence_plan *plan = s->plan;
    const struct evs_grouping *g = s->grouping;
    opening *opened = evs_entry_own(g, entry);

    if (!*opened || run->now.steady - *opened >= g->idle) {
        return false;
    }

    evs_grouping_put_results(g, entry, run, row);
    if (!evs_predicate_select(plan->pairs, run, EVS_ROW(row))) {
        return false;
    }
    for (const struct evs_call *c = g->calls; c < &g->calls[g->n_calls]; c++) {
        union evs_value *value = &run->columns[c->column][row];

        *value = evs_run_copy(run, *value, c->out);
    }
    *opened = 0;
    return true;
}

static uint64_t
sequence_feed(const struct evs_statement *s, struct evs_run *run,
              uint64_t rows)
{
    struct evs_groups *groups = &s->up.state->groups;
    const struct sequence_plan *plan = s->plan;
    const struct evs_grouping *g = s->grouping;
    uint64_t opens = evs_predicate_select(plan->opens, run, rows);
    uint64_t closes = evs_predicate_select(plan->closes, run, rows);
    struct evs_key *entries[EVS_ROWS];
    uint64_t closed = 0;

    /* Only an opening event takes up room. */
    uint64_t found = evs_groups_find(groups, g, run, opens, entries);
    found |= evs_groups_peek(groups, g, run, closes & ~opens, entries);
    EVS_FOR_EACH_ROW (i, found) {
        if (closes & EVS_ROW(i) && try_to_close(s, run, i, entries[i])) {
            closed |= EVS_ROW(i);
        }
        if (opens & EVS_ROW(i)) {
            evs_grouping_reset(g, entries[i]);
            evs_grouping_add(g, run, EVS_ROW(i), entries, 0);
            *(opening *) evs_entry_own(g, entries[i]) = run->now.steady;
        }
    }
    evs_statement_finish(s, run, closed);
    return rows & (found | ~opens);
}

const struct evs_stage evs_stage_sequence = {
    .name = "sequence",
    .read = sequence_read,
    .feed = sequence_feed,
    .tick = evs_stage_expire,
};
