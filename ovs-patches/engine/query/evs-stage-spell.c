/* SPDX-License-Identifier: Apache-2.0 */

/* Windows that each key has to itself, here called spells.  That of "count"
 * ends with a number of events, and that of "silence" when they stop. */

#include "evs-expect.h"

struct spell_plan {
    uint64_t length; /* In events, or 0 for silence. */
    size_t column;
    struct evs_expected expected;
};

static struct spell_plan *
spell_read(struct evs_statement *s, struct evs_reader *r,
           struct evs_schema *schema)
{
    struct spell_plan *plan = s->plan = evs_reader_alloc(r, 1, sizeof *plan);

    evs_grouping_read(s->grouping, r, schema, sizeof(struct evs_spell), true);
    plan->column = evs_window_add_columns(schema, r);
    return plan;
}

static void
count_read(struct evs_statement *s, struct evs_reader *r,
           struct evs_schema *schema)
{
    uint64_t length = evs_read_uint(r, INT64_MAX);

    spell_read(s, r, schema)->length = length;
    if (!length) {
        evs_reader_fail(r, "a window is malformed");
    }
}

static void
silence_read(struct evs_statement *s, struct evs_reader *r,
             struct evs_schema *schema)
{
    evs_expect_read(&spell_read(s, r, schema)->expected, s->grouping, r);
}

static void
silence_start(struct evs_statement *s)
{
    const struct spell_plan *plan = s->plan;

    evs_expect_start(s, &plan->expected);
}

static void
silence_stop(struct evs_statement *s)
{
    evs_expect_stop(s);
}

static bool
silence_answer(const struct evs_statement *s, const char *question, FILE *out)
{
    const struct spell_plan *plan = s->plan;

    return evs_expect_answer(s, &plan->expected, question, out);
}

/* Notes that 'entry' has one more event, and returns its spell. */
static struct evs_spell *
spell_extend(const struct evs_statement *s, struct evs_key *entry,
             const struct evs_run *run)
{
    struct evs_spell *spell = evs_entry_own(s->grouping, entry);

    spell->first = spell->n++ ? spell->first : run->now.wall;
    spell->last = run->now.wall;
    return spell;
}

static uint64_t
silence_feed(const struct evs_statement *s, struct evs_run *run, uint64_t rows)
{
    struct evs_key *entries[EVS_ROWS];

    rows =
        evs_groups_find(&s->up.state->groups, s->grouping, run, rows, entries);
    EVS_FOR_EACH_ROW (i, rows) {
        spell_extend(s, entries[i], run);
    }
    evs_grouping_add(s->grouping, run, rows, entries, 0);
    return rows;
}

static uint64_t
count_feed(const struct evs_statement *s, struct evs_run *run, uint64_t rows)
{
    struct evs_groups *groups = &s->up.state->groups;
    const struct evs_grouping *g = s->grouping;
    const struct spell_plan *plan = s->plan;
    struct evs_key *entries[EVS_ROWS];
    uint64_t added = 0, ended = 0;

    rows = evs_groups_find(groups, g, run, rows, entries);
    EVS_FOR_EACH_ROW (i, rows) {
        struct evs_spell *spell = spell_extend(s, entries[i], run);

        if (spell->n >= plan->length) {
            uint64_t so_far = rows & evs_first_rows(i + 1);

            evs_grouping_add(g, run, so_far & ~added, entries, EVS_ROW(i));
            evs_grouping_put_keys(g, entries[i], run, i);
            evs_window_put(run, plan->column, i, spell->first, spell->last,
                           false);
            evs_grouping_reset(g, entries[i]);
            added = so_far;
            ended |= EVS_ROW(i);
        }
    }
    evs_grouping_add(g, run, rows & ~added, entries, 0);
    evs_statement_finish(s, run, ended);

    /* A key with an alarm stays until that goes off. */
    EVS_FOR_EACH_ROW (i, g->idle ? 0 : ended) {
        if (entries[i]->bytes[23] != EVS_KEY_FREE
            && !((struct evs_spell *) evs_entry_own(g, entries[i]))->n) {
            evs_groups_remove(groups, g, entries[i]);
        }
    }
    return rows;
}

/* Sends the results of the 'n' 'entries', and removes them. */
static void
end_spells(const struct evs_statement *s, struct evs_run *run,
           struct evs_key *entries[], size_t n)
{
    const struct evs_grouping *g = s->grouping;
    const struct spell_plan *plan = s->plan;
    uint64_t rows = 0;

    for (size_t i = 0; i < n; i++) {
        struct evs_spell spell =
            *(struct evs_spell *) evs_entry_own(g, entries[i]);
        bool partial = plan->length || (!spell.n && spell.partial);

        if (!spell.n && (plan->length || evs_expect_hold(s, &spell))) {
            continue;
        } else if (!plan->length) {
            int64_t ago = run->now.steady - *evs_entry_seen(entries[i]);

            spell.first = spell.n ? spell.first : run->now.wall - ago;
            spell.last = run->now.wall - ago + g->idle;
        }
        evs_grouping_put_keys(g, entries[i], run, i);
        evs_grouping_put_results(g, entries[i], run, i);
        evs_window_put(run, plan->column, i, spell.first, spell.last, partial);
        rows |= EVS_ROW(i);
    }
    evs_statement_finish(s, run, rows);
    for (size_t i = 0; i < n; i++) {
        evs_groups_remove(&s->up.state->groups, g, entries[i]);
    }
}

static int64_t
spell_tick(const struct evs_statement *s, struct evs_run *run,
           enum evs_tick tick)
{
    const struct evs_grouping *g = s->grouping;
    const struct spell_plan *plan = s->plan;
    struct evs_state *state = s->up.state;
    struct evs_table *table = &state->groups.table;
    struct evs_key *entries[EVS_ROWS], *entry;
    int64_t now = run->now.steady;
    size_t n = 0;

    /* At the end, the events of a count go out.  A key has not fallen silent
     * just because no one is listening any more. */
    bool flushes = tick != EVS_TICK_LIVE && plan->length;
    int64_t horizon = flushes ? EVS_NEVER : now;

    evs_lock(&state->lock);
    for (size_t i = 0;
         i < 16 * EVS_ROWS && n < EVS_ROWS
         && evs_groups_take_due(&state->groups, g, horizon, &entry);
         i++) {
        entries[n] = entry;
        n += entry != NULL;
    }

    /* Without alarms to go by, 'own' is how far the flush has got. */
    uintptr_t next_entry = 0;
    if (flushes && !g->idle) {
        next_entry = (uintptr_t) state->own;
        while (n < EVS_ROWS && next_entry < table->top) {
            entries[n] = evs_table_at(table, next_entry++);
            n += entries[n]->bytes[23] != EVS_KEY_FREE;
        }
        state->own = (void *) next_entry;
    }

    end_spells(s, run, entries, n);

    int64_t next = evs_groups_next_due(&state->groups, g, now);
    if (flushes) {
        next =
            (g->idle ? table->n : next_entry < table->top) ? now : EVS_NEVER;
    } else if (tick != EVS_TICK_LIVE && next > now) {
        next = EVS_NEVER;
    } else if (!plan->length && next > now) {
        int64_t note = evs_expect_remind(s, run);

        next = note < next ? note : next;
    }
    evs_unlock(&state->lock);
    return next;
}

const struct evs_stage evs_stage_count = {
    .name = "count",
    .summarizes = true,
    .read = count_read,
    .feed = count_feed,
    .tick = spell_tick,
};

const struct evs_stage evs_stage_silence = {
    .name = "silence",
    .summarizes = true,
    .read = silence_read,
    .start = silence_start,
    .stop = silence_stop,
    .feed = silence_feed,
    .tick = spell_tick,
    .answer = silence_answer,
};
