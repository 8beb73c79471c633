/* SPDX-License-Identifier: Apache-2.0 */

/* Tumbling and hopping windows.
 *
 * Time is cut into panes, each one hop long.  Events go into the state's own
 * groups, which are the open pane.  Closing a pane only moves it to a queue.
 * The thread that runs timers merges panes into windows and sends the results,
 * without the lock. */

#include <stdlib.h>
#include "evs-statement.h"

#define MAX_PANES 3600

struct window_plan {
    int64_t size, hop;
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

    /* The latest window, whose results may still be going out. */
    struct evs_groups results;
    uint32_t n_sent;
    int64_t end;
    uint32_t era;
    bool partial;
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
    evs_grouping_read(s->grouping, r, schema, 0, true);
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
    evs_groups_init(&w->results, s->grouping);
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
    evs_groups_destroy(&w->results, s->grouping);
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

/* Makes the oldest window that has events the latest, if it is over. */
static bool
take_window(const struct evs_statement *s, const struct evs_time *now,
            enum evs_tick tick)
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
    w->end = end;
    w->era = first->era;
    w->partial = end - plan->size < first->since || end > until;
    w->n_sent = 0;

    /* A pane is in no later window if it starts this one. */
    bool spent = first->start <= end - plan->size;
    for (struct pane *p = first; p && p->era == w->era && p->start < end;
         p = p->next) {
        if (p == first && spent) {
            w->results = p->groups;
            evs_groups_init(&p->groups, s->grouping);
        } else {
            w->partial |=
                !evs_groups_merge(&w->results, &p->groups, s->grouping);
        }
        w->partial |= p->overflowed;
    }
    if (spent) {
        pop_pane(&w->panes, s->grouping);
    }
    return true;
}

static void
send_results(const struct evs_statement *s, struct evs_run *run)
{
    const struct window_plan *plan = s->plan;
    struct window *w = s->up.state->own;
    size_t row = 0;

    for (; row < EVS_ROWS && w->n_sent < w->results.table.top; row++) {
        struct evs_key *entry = evs_table_at(&w->results.table, w->n_sent++);

        evs_grouping_put_keys(s->grouping, entry, run, row);
        evs_grouping_put_results(s->grouping, entry, run, row);
        evs_window_put(run, plan->column, row, w->end - plan->size, w->end,
                       w->partial);
    }
    evs_statement_finish(s, run, evs_first_rows(row));
    if (w->n_sent == w->results.table.top) {
        evs_groups_destroy(&w->results, s->grouping);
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
    if (w->results.table.top || take_window(s, now, tick)) {
        send_results(s, run);
        return now->steady;
    }

    w->last_tick = *now;
    return tick != EVS_TICK_LIVE
               ? EVS_NEVER
               : now->steady + plan->hop
                     - (now->wall - round_down(now->wall, plan->hop));
}

const struct evs_stage evs_stage_window = {
    .name = "window",
    .summarizes = true,
    .read = window_read,
    .start = window_start,
    .stop = window_stop,
    .feed = window_feed,
    .tick = window_tick,
};
