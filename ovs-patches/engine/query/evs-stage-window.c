/* SPDX-License-Identifier: Apache-2.0 */

/* Tumbling and hopping windows.
 *
 * Time is cut into panes, each one hop long.  Events go into the state's own
 * groups, which are the open pane.  Closing a pane only moves it to a queue.
 * The thread that runs timers merges panes into windows and sends the results,
 * without the lock. */

#include <stdlib.h>
#include "evs-program.h"
#include "evs-share.h"

#define MAX_PANES 3600

struct window_plan {
    int64_t size, hop;
    bool shared;                   /* Between switches. */
    const struct evs_call *lister; /* The one that lists keys, if any. */
    size_t extras; /* The columns 'missing', 'estimate' and 'margin'. */
    size_t column;
};

struct pane {
    struct pane *next;
    struct evs_groups groups; /* Once it is closed. */
    int64_t start;
    uint32_t era;
    int64_t since; /* Events before this may be missing. */
    bool overflowed;
};

struct window {
    /* Guarded by the state's lock. */
    struct pane open;
    struct pane *closed; /* The newest first. */

    /* For the thread that runs timers. */
    struct pane *panes; /* The oldest first. */
    struct evs_time last_tick;
    int64_t end; /* Of the latest window. */
    uint32_t era;
    struct evs_share share;

    /* The results that are going out, and the items of the entry at hand. */
    struct evs_summary results;
    uint32_t n_sent;
    struct evs_item *items;
    size_t n_items, n_listed;
};

static int64_t
round_down(int64_t time, int64_t unit)
{
    return time - (time % unit + unit) % unit;
}

static void
window_read(struct evs_statement *s, struct evs_reader *r,
            struct evs_schema *schema)
{
    struct window_plan *plan = s->plan = evs_reader_alloc(r, 1, sizeof *plan);

    plan->size = evs_read_duration(r);
    plan->hop = evs_read_duration(r);
    plan->shared = evs_read_uint(r, 1);
    evs_grouping_read(s->grouping, r, schema, 0, true);
    for (size_t i = 0; i < s->grouping->n_calls && !r->error; i++) {
        if (s->grouping->calls[i].function->list) {
            plan->lister = &s->grouping->calls[i];
        }
    }
    plan->extras = evs_schema_add(schema, r, EVS_INT);
    evs_schema_add(schema, r, EVS_FLOAT);
    evs_schema_add(schema, r, EVS_FLOAT);
    plan->column = evs_window_add_columns(schema, r);
    if (!plan->hop || !plan->size || plan->size % plan->hop
        || plan->size / plan->hop > MAX_PANES || s->grouping->idle) {
        evs_reader_fail(r, "a window is malformed");
    }
}

static void
window_start(struct evs_statement *s)
{
    const struct window_plan *plan = s->plan;
    struct window *w = s->up.state->own = evs_xzalloc(sizeof *w);
    struct evs_time now = evs_clock_now();

    w->open.start = round_down(now.wall, plan->hop);
    w->open.since = evs_clock_is_at_origin() ? INT64_MIN : now.wall;
    w->open.era = w->era = now.era;
    w->end = INT64_MIN;
    w->last_tick = now;
    evs_groups_init(&w->results.groups, s->grouping);
}

static void
pop_pane(struct pane **list, const struct evs_grouping *g)
{
    struct pane *pane = *list;

    *list = pane->next;
    evs_groups_destroy(&pane->groups, g);
    free(pane);
}

static void
window_stop(struct evs_statement *s)
{
    struct window *w = s->up.state->own;

    while (w->closed) {
        pop_pane(&w->closed, s->grouping);
    }
    while (w->panes) {
        pop_pane(&w->panes, s->grouping);
    }
    evs_groups_destroy(&w->results.groups, s->grouping);
    evs_share_destroy(&w->share, s->grouping);
    free(w->items);
    free(w);
}

static void
close_pane(const struct evs_statement *s)
{
    struct evs_state *state = s->up.state;
    struct window *w = state->own;

    if (state->groups.table.n || w->open.overflowed) {
        struct pane *pane = evs_xzalloc(sizeof *pane);

        *pane = w->open;
        pane->groups = state->groups;
        pane->next = w->closed;
        w->closed = pane;
        w->open.overflowed = false;
        evs_groups_init(&state->groups, s->grouping);
    }
}

/* Opens the pane of 'now', unless another thread's clock is further on. */
static void
turn_pane(const struct evs_statement *s, const struct evs_time *now)
{
    const struct window_plan *plan = s->plan;
    struct pane *open = &((struct window *) s->up.state->own)->open;

    if (now->era > open->era) {
        close_pane(s);
        open->era = now->era;
        open->since = now->era_start;
        open->start = round_down(now->wall, plan->hop);
    } else if (now->era == open->era && now->wall >= open->start + plan->hop) {
        close_pane(s);
        open->start = round_down(now->wall, plan->hop);
    }
}

static uint64_t
window_feed(const struct evs_statement *s, struct evs_run *run, uint64_t rows)
{
    struct evs_state *state = s->up.state;
    struct window *w = state->own;
    struct evs_key *entries[EVS_ROWS];

    turn_pane(s, &run->now);

    uint64_t found =
        evs_groups_find(&state->groups, s->grouping, run, rows, entries);
    evs_grouping_add(s->grouping, run, found, entries, 0);
    w->open.overflowed |= found != rows;
    return found;
}

/* Moves the panes that have closed to the end of 'panes'. */
static void
collect_panes(const struct evs_statement *s, const struct evs_time *now,
              enum evs_tick tick)
{
    struct evs_state *state = s->up.state;
    struct window *w = state->own;

    evs_lock(&state->lock);
    turn_pane(s, now);
    if (tick != EVS_TICK_LIVE) {
        close_pane(s);
    }
    struct pane *pane = w->closed;
    w->closed = NULL;
    evs_unlock(&state->lock);

    struct pane **tail = &w->panes;
    while (pane && *tail) {
        tail = &(*tail)->next;
    }
    while (pane) {
        struct pane *older = pane->next;

        pane->next = *tail;
        *tail = pane;
        pane = older;
    }
}

static void
age_groups(struct evs_groups *groups, const struct evs_grouping *g)
{
    for (const struct evs_call *c = g->calls; c < &g->calls[g->n_calls]; c++) {
        for (uint32_t i = 0; c->function->age && i < groups->table.top; i++) {
            uint8_t *entry = (uint8_t *) evs_table_at(&groups->table, i);

            c->function->age(entry + c->offset, c);
        }
    }
}

/* Stores the oldest window that has events in 'out', if it is over. */
static bool
take_window(const struct evs_statement *s, const struct evs_time *now,
            enum evs_tick tick, struct evs_summary *out)
{
    const struct window_plan *plan = s->plan;
    struct window *w = s->up.state->own;
    struct pane *first = w->panes;

    if (!first) {
        return false;
    }

    bool stepped = first->era != now->era;
    int64_t end = first->start + plan->hop;
    if (first->era == w->era && end <= w->end) {
        end = w->end + plan->hop;
    }
    if (end > now->wall && !stepped && tick == EVS_TICK_LIVE) {
        return false;
    }

    /* Events after this may be missing. */
    int64_t until = !stepped ? (tick == EVS_TICK_END ? INT64_MAX : now->wall)
                    : first->era == w->last_tick.era ? w->last_tick.wall
                                                     : INT64_MIN;
    w->end = out->end = end;
    w->era = first->era;
    out->partial = end - plan->size < first->since || end > until;
    out->missing = 0;
    evs_groups_init(&out->groups, s->grouping);

    /* A pane is in no later window if it starts this one. */
    bool spent = first->start <= end - plan->size, aged = false;
    for (struct pane *p = first; p && p->era == w->era && p->start < end;
         p = p->next) {
        if (p->start == end - plan->hop) {
            age_groups(&out->groups, s->grouping);
            aged = true;
        }
        if (p == first && spent) {
            out->groups = p->groups;
            evs_groups_init(&p->groups, s->grouping);
        } else {
            out->partial |=
                !evs_groups_merge(&out->groups, &p->groups, s->grouping);
        }
        out->partial |= p->overflowed;
    }
    if (!aged) {
        age_groups(&out->groups, s->grouping);
    }
    if (spent) {
        pop_pane(&w->panes, s->grouping);
    }
    return true;
}

/* Finds a window whose results are to go out, or returns false. */
static bool
next_results(const struct evs_statement *s, struct evs_run *run,
             enum evs_tick tick)
{
    const struct window_plan *plan = s->plan;
    struct window *w = s->up.state->own;
    struct evs_summary part;

    w->n_sent = 0;
    if (!plan->shared || run->program->alone) {
        return take_window(s, &run->now, tick, &w->results);
    }
    while (take_window(s, &run->now, tick, &part)) {
        evs_share_hold(&w->share, &part, run->now.steady);
    }
    w->share.closed = run->now.wall;
    return evs_share_take(&w->share, run->now.steady, tick != EVS_TICK_LIVE,
                          &w->results);
}

static void
send_results(const struct evs_statement *s, struct evs_run *run)
{
    const struct window_plan *plan = s->plan;
    const struct evs_call *lister = plan->lister;
    struct window *w = s->up.state->own;
    const struct evs_summary *results = &w->results;
    const struct evs_table *table = &results->groups.table;
    size_t row = 0;

    while (row < EVS_ROWS && w->n_sent < table->top) {
        struct evs_key *entry = evs_table_at(table, w->n_sent);
        struct evs_item item = {.estimate = NAN, .margin = NAN};

        if (lister && !w->items) {
            w->n_items = lister->function->list(
                (uint8_t *) entry + lister->offset, lister, &w->items);
            w->n_listed = 0;
        }
        if (!lister || w->n_listed < w->n_items) {
            evs_grouping_put_keys(s->grouping, entry, run, row);
            evs_grouping_put_results(s->grouping, entry, run, row);
            if (lister) {
                item = w->items[w->n_listed++];
                run->columns[lister->column][row] = item.key;
            }
            run->columns[plan->extras][row] = evs_double(results->missing);
            run->columns[plan->extras + 1][row] = evs_double(item.estimate);
            run->columns[plan->extras + 2][row] = evs_double(item.margin);
            evs_window_put(run, plan->column, row++, results->end - plan->size,
                           results->end, results->partial);
        }
        if (w->n_listed == w->n_items) {
            free(w->items);
            w->items = NULL;
            w->n_sent++;
        }
    }
    evs_statement_finish(s, run, evs_first_rows(row));
    if (w->n_sent == table->top) {
        evs_groups_destroy(&w->results.groups, s->grouping);
    }
}

static int64_t
window_tick(const struct evs_statement *s, struct evs_run *run,
            enum evs_tick tick)
{
    const struct window_plan *plan = s->plan;
    const struct evs_time *now = &run->now;
    struct window *w = s->up.state->own;

    if (now->era == w->last_tick.era) {
        w->last_tick = *now;
    }
    collect_panes(s, now, tick);
    if (w->results.groups.table.top || next_results(s, run, tick)) {
        send_results(s, run);
        return now->steady;
    }

    w->last_tick = *now;
    if (tick != EVS_TICK_LIVE) {
        return EVS_NEVER;
    }

    int64_t reminder = evs_share_remind(&w->share, s, run);
    int64_t next = now->steady + plan->hop
                   - (now->wall - round_down(now->wall, plan->hop));
    return reminder < next ? reminder : next;
}

static bool
window_answer(const struct evs_statement *s, const char *question, FILE *out)
{
    const struct window_plan *plan = s->plan;
    struct window *w = s->up.state->own;

    evs_lock(&s->up.state->lock);
    w->share.whole_from = w->open.since + plan->size;
    evs_unlock(&s->up.state->lock);
    return plan->shared
           && evs_share_answer(&w->share, s->grouping, question, out);
}

const struct evs_stage evs_stage_window = {
    .name = "window",
    .summarizes = true,
    .read = window_read,
    .start = window_start,
    .stop = window_stop,
    .feed = window_feed,
    .tick = window_tick,
    .answer = window_answer,
};
