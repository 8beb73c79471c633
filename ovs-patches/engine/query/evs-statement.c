/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-statement.h"

#include <inttypes.h>
#include "evs-deliver.h"

static const void *const stages[] = {
#define EVS_STAGE(NAME) &evs_stage_##NAME,
    EVS_STAGES NULL,
#undef EVS_STAGE
};

#define MAX_ROUTES 1024
#define MAX_CONSUMERS 256

/* Alarms that one round of timers deals with, where they send nothing. */
#define EXPIRY_SLICE 1024

static struct evs_statement *
statement_cast(struct evs_claimant *claimant)
{
    return EVS_CONTAINER_OF(claimant, struct evs_statement, up);
}

static void
statement_start(struct evs_claimant *claimant)
{
    struct evs_statement *s = statement_cast(claimant);

    if (s->stage) {
        claimant->state->origin.port = EVS_ANY_PORT;
        evs_groups_init(&claimant->state->groups, s->grouping);
        if (s->stage->start) {
            s->stage->start(s);
        }
    }
}

static void
statement_stop(struct evs_claimant *claimant)
{
    struct evs_statement *s = statement_cast(claimant);

    if (s->stage) {
        if (s->stage->stop) {
            s->stage->stop(s);
        }
        evs_groups_destroy(&claimant->state->groups, s->grouping);
    }
}

static const struct evs_state_class statement_class = {statement_start,
                                                       statement_stop};

static struct evs_projection *
projection_read(struct evs_reader *r, const struct evs_schema *schema)
{
    struct evs_projection *p = evs_reader_alloc(r, 1, sizeof *p);

    p->format = evs_format_read(r, &p->options);
    if (!p->format->write) {
        evs_reader_fail(r, "a stream's format cannot be written");
    }
    p->n = evs_read_count(r, EVS_MAX_OUTPUTS);
    p->outputs = evs_reader_alloc(r, p->n, sizeof *p->outputs);
    for (size_t i = 0; i < p->n; i++) {
        p->outputs[i].name = evs_read_text(r);
        p->outputs[i].role = evs_read_uint(r, EVS_N_ROLES - 1);
        p->outputs[i].expr = evs_expr_read(r, schema);
    }
    return p;
}

static void
route_read(struct evs_route *route, struct evs_reader *r,
           const struct evs_statement *s, const struct evs_schema *schema)
{
    const struct evs_program *program = r->program;

    route->projection =
        evs_read_uint(r, 1) ? projection_read(r, schema) : NULL;
    route->n_targets = evs_read_count(r, MAX_CONSUMERS);
    route->targets =
        evs_reader_alloc(r, route->n_targets, sizeof *route->targets);
    for (size_t i = 0; i < route->n_targets; i++) {
        route->targets[i] = evs_read_uint(r, UINT32_MAX);
        if (route->targets[i] >= program->n_targets) {
            evs_reader_fail(r, "there is no such target");
        }
    }
    route->n_keys = evs_read_count(r, EVS_MAX_KEYS);
    for (size_t i = 0; i < route->n_keys; i++) {
        route->keys[i] = evs_expr_read(r, schema);
    }

    if (!route->n_targets) {
        evs_reader_fail(r, "a stream has no consumer");
    } else if (!route->projection && s->stage && s->stage->summarizes) {
        evs_reader_fail(r, "a window's results have no format");
    }
}

/* Reads 's', a statement on a source of 'listener' with the columns 'schema'.
 */
void
evs_statement_read(struct evs_statement *s, struct evs_reader *r,
                   const struct evs_listener *listener,
                   struct evs_schema schema)
{
    s->listener = listener;
    s->name = evs_read_text(r);
    s->action = evs_read_uint(r, EVS_UPDATE);
    s->observes = evs_read_uint(r, 1);
    s->consumes = evs_read_uint(r, 1) && !s->observes;
    s->where = evs_predicate_read(r, &schema);

    r->shape = 0;
    if (evs_read_uint(r, 1)) {
        s->stage = evs_read_name(r, stages, "the switch lacks an operator");
        s->grouping = evs_reader_alloc(r, 1, sizeof *s->grouping);
        s->stage->read(s, r, &schema);
        r->program->needs_clock = true;
        if (s->stage->summarizes && s->action != EVS_INSERT) {
            evs_reader_fail(r, "only INSERT can have a window");
        }
    }
    evs_state_claim(&r->program->claims, &s->up, &statement_class, s->name,
                    r->shape);
    s->filter = s->stage ? evs_predicate_read(r, &schema) : NULL;

    s->only_target = EVS_UNSET;
    if (s->action == EVS_UPDATE) {
        s->queue = evs_read_uint(r, EVS_UNSET);
        s->dscp = evs_read_uint(r, EVS_UNSET);
    } else if (s->action == EVS_INSERT) {
        s->n_routes = evs_read_count(r, MAX_ROUTES);
        s->routes = evs_reader_alloc(r, s->n_routes, sizeof *s->routes);
        for (size_t i = 0; i < s->n_routes; i++) {
            route_read(&s->routes[i], r, s, &schema);
        }
        if (!s->stage && !s->observes && s->n_routes == 1
            && !s->routes->projection && s->routes->n_targets == 1) {
            s->only_target = s->routes->targets[0];
        }
    }
}

static void
update(const struct evs_statement *s, struct evs_run *run, uint64_t rows)
{
    EVS_FOR_EACH_ROW (i, rows) {
        size_t packet = run->records[i].packet;

        if (s->queue != EVS_UNSET) {
            run->outlet->set_queue(run->outlet, packet, s->queue);
        }
        if (s->dscp != EVS_UNSET) {
            evs_datagram_set_dscp(&run->packets[packet], s->dscp);
        }
    }
}

static void
act(const struct evs_statement *s, struct evs_run *run, uint64_t rows)
{
    if (s->action == EVS_DROP) {
        *(s->observes ? &run->hidden : &run->dropped) |= rows;
    } else if (s->observes) {
        return;
    } else if (s->action == EVS_UPDATE) {
        update(s, run, rows);
    } else {
        for (size_t i = 0; i < s->n_routes; i++) {
            evs_deliver_rows(s, &s->routes[i], run, rows);
        }
    }
}

/* Takes 'rows', which have the columns of the stage of 's', through its last
 * two steps. */
void
evs_statement_finish(const struct evs_statement *s, struct evs_run *run,
                     uint64_t rows)
{
    rows = evs_predicate_select(s->filter, run, rows);
    if (rows) {
        evs_count(&s->up, run, EVS_RESULTS, evs_count_rows(rows));
        act(s, run, rows);
    }
}

/* Takes 'rows', which the WHERE of 's' has selected, through the rest. */
void
evs_statement_run__(const struct evs_statement *s, struct evs_run *run,
                    uint64_t rows)
{
    if (!s->stage) {
        act(s, run, rows);
        return;
    }

    struct evs_state *state = s->up.state;
    evs_lock(&state->lock);
    if (s->stage->summarizes) {
        evs_run_get_origin(run, 63 - __builtin_clzll(rows), &state->origin);
    }
    rows &= ~s->stage->feed(s, run, rows);
    evs_unlock(&state->lock);

    if (EVS_UNLIKELY(rows)) {
        evs_count(&s->up, run, EVS_OVERFLOWED, evs_count_rows(rows));
        if (s->action == EVS_INSERT && !s->observes) {
            evs_run_add_stray(run, s, rows);
        }
    }
}

/* Writes the counters of 's' as a JSON object. */
void
evs_statement_report(const struct evs_statement *s, FILE *out)
{
    struct evs_state *state = s->up.state;
    uint64_t n[EVS_SLOT_COUNTERS];

    evs_slot_read(s->up.slot, n);
    fputs("{\"name\":", out);
    evs_json_put_string(out, s->name.data, s->name.len);
    fprintf(out, ",\"selected\":%" PRIu64 ",\"results\":%" PRIu64,
            n[EVS_SELECTED], n[s->stage ? EVS_RESULTS : EVS_SELECTED]);
    if (s->stage) {
        evs_lock(&state->lock);
        size_t n_keys = state->groups.table.n;
        size_t memory = evs_groups_memory(&state->groups);
        evs_unlock(&state->lock);

        fprintf(out,
                ",\"overflowed\":%" PRIu64 ",\"expired\":%" PRIu64
                ",\"keys\":%zu,\"memory\":%zu",
                n[EVS_OVERFLOWED], n[EVS_EXPIRED], n_keys, memory);
    }
    putc('}', out);
}

/* Adds a window's start, its end and whether it is partial to 'schema', and
 * returns the first of those columns. */
size_t
evs_window_add_columns(struct evs_schema *schema, struct evs_reader *r)
{
    size_t first = evs_schema_add(schema, r, EVS_FLOAT);

    evs_schema_add(schema, r, EVS_FLOAT);
    evs_schema_add(schema, r, EVS_BOOL);
    return first;
}

void
evs_window_put(struct evs_run *run, size_t column, size_t row, int64_t start,
               int64_t end, bool partial)
{
    run->columns[column][row] = evs_seconds(start);
    run->columns[column + 1][row] = evs_seconds(end);
    run->columns[column + 2][row] = evs_double(partial);
}

/* The 'tick' of a stage that does nothing but forget its idle keys. */
int64_t
evs_stage_expire(const struct evs_statement *s, struct evs_run *run,
                 enum evs_tick tick)
{
    struct evs_state *state = s->up.state;
    int64_t now = run->now.steady;
    struct evs_key *entry;

    if (tick != EVS_TICK_LIVE) {
        return EVS_NEVER;
    }

    evs_lock(&state->lock);
    for (size_t i = 0;
         i < EXPIRY_SLICE
         && evs_groups_take_due(&state->groups, s->grouping, now, &entry);
         i++) {
        if (entry) {
            evs_groups_remove(&state->groups, s->grouping, entry);
            evs_count(&s->up, run, EVS_EXPIRED, 1);
        }
    }
    int64_t next = evs_groups_next_due(&state->groups, s->grouping, now);
    evs_unlock(&state->lock);
    return next;
}
