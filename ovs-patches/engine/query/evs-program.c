/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-program.h"

#include <inttypes.h>
#include <stdlib.h>
#include "../evs-operators.h"
#include "evs-packing.h"
#include "evs-reassembly.h"
#include "evs-remote.h"

#define VERSION 1
#define MAX_TARGETS 100000

/* Timers send about this many events in a round, and then pause, so that a
 * window with many keys does not overrun its consumer. */
#define BURST 64
#define PAUSE EVS_MSEC

/* Calls of a stage's 'tick' in a row, which may all send nothing. */
#define MAX_TICKS 32

/* Reads the name of an object of 'kind' that the program is to use. */
const struct evs_import *
evs_program_import(struct evs_reader *r, const struct evs_kind *kind)
{
    struct evs_import *import = evs_reader_alloc(r, 1, sizeof *import);

    import->kind = kind;
    import->name = (const char *) evs_read_text(r).data;
    import->next = r->program->imports;
    r->program->imports = import;
    if (!evs_object_name_is_valid(import->name)) {
        evs_reader_fail(r, "an object's name is malformed");
    }
    return import;
}

static void
target_read(struct evs_target *target, struct evs_reader *r)
{
    target->name = evs_read_text(r);
    target->ipv6 = evs_read_uint(r, 1);
    evs_read_bytes(r, &target->peer, sizeof target->peer);
    target->resolved = evs_read_uint(r, 1);
    target->seed =
        evs_value_hash((union evs_value) {.text = target->name}, EVS_TEXT, 0);
    evs_state_claim(&r->program->claims, &target->up, &evs_target_class,
                    target->name, 0);
    target->packing = evs_packing_read(r, target);
}

static void
list_statements(struct evs_program *p, struct evs_statement statements[],
                size_t n)
{
    for (size_t i = 0; i < n; i++) {
        p->statements[p->n_statements++] = &statements[i];
        if (statements[i].stage) {
            p->statements[p->n_statements - 1] = p->statements[p->n_staged];
            p->statements[p->n_staged++] = &statements[i];
        }
    }
}

static void
list_phase(struct evs_program *p, const struct evs_phase *phase)
{
    list_statements(p, phase->statements, phase->n_statements);
    for (size_t i = 0; i < phase->n_layers; i++) {
        list_statements(p, phase->layers[i].statements, phase->layers[i].n);
    }
}

static void
program_read(struct evs_program *p, struct evs_reader *r)
{
    char magic[4];

    evs_read_bytes(r, magic, sizeof magic);
    if (memcmp(magic, "EVSQ", 4) || evs_read_uint(r, UINT8_MAX) != VERSION) {
        r->error = "this is not a program of this switch's version";
        return;
    }
    evs_read_bytes(r, p->prefix, sizeof p->prefix);

    p->n_targets = evs_read_count(r, MAX_TARGETS);
    p->targets = evs_reader_alloc(r, p->n_targets, sizeof *p->targets);
    for (size_t i = 0; i < p->n_targets && !r->error; i++) {
        target_read(&p->targets[i], r);
    }

    evs_set_read(&p->listener_names, r, EVS_TEXT);
    size_t n = p->listener_names.n;
    p->listeners = evs_reader_alloc(r, n, sizeof *p->listeners);
    for (size_t i = 0; i < n && !r->error; i++) {
        evs_listener_read(&p->listeners[i], r,
                          p->listener_names.values[i].text);
        p->breadth += p->listeners[i].n_sources;
    }
    evs_reassembly_claim(p);
    if (r->next != r->end) {
        evs_reader_fail(r, "there are bytes after the program");
    } else if (evs_slot_count() + p->claims.n > EVS_MAX_SLOTS / 2) {
        evs_reader_fail(r, "the switch has no room for so many statements");
    }

    p->breadth += p->claims.n;
    p->statements = evs_reader_alloc(r, p->claims.n, sizeof *p->statements);
    for (size_t i = 0; i < n && !r->error; i++) {
        for (size_t j = 0; j < p->listeners[i].n_sources; j++) {
            list_phase(p, &p->listeners[i].sources[j].drops);
            list_phase(p, &p->listeners[i].sources[j].others);
        }
    }
}

static void
program_destroy(void *content)
{
    struct evs_program *p = content;

    for (struct evs_import *i = p->imports; i; i = i->next) {
        evs_object_unref(i->object);
    }
    evs_state_release(&p->claims);
    evs_pool_destroy(p->pool);
    free(p);
}

static void *
program_compile(const uint8_t *data, size_t n, void *old_, FILE *error)
{
    struct evs_program *p = evs_xzalloc(sizeof *p), *old = old_;
    struct evs_reader r = {.next = data, .end = data + n, .program = p};

    program_read(p, &r);
    p->pool = r.pool;
    if (r.error) {
        fputs(r.error, error);
        program_destroy(p);
        return NULL;
    }

    evs_state_settle(&p->claims, old ? &old->claims : NULL, p);
    if (old && __atomic_load_n(&old->watched, __ATOMIC_RELAXED)) {
        p->watched = true;
        p->watched_until = evs_clock_now().steady + EVS_SECOND;
    }
    return p;
}

static void
program_bind(void *content, struct evs_scope *scope)
{
    struct evs_program *p = content;

    p->scope = scope;
    for (struct evs_import *i = p->imports; i; i = i->next) {
        i->object = evs_object_ref(scope, i->kind, i->name);
    }
}

static int64_t
statement_tick(const struct evs_statement *s, struct evs_run *run,
               enum evs_tick tick)
{
    int64_t next = run->now.steady;

    if (tick != EVS_TICK_LIVE && evs_state_has_moved(&s->up, run)) {
        return EVS_NEVER;
    }

    evs_lock(&s->up.state->lock);
    run->origin = s->up.state->origin;
    evs_unlock(&s->up.state->lock);
    for (size_t i = 0;
         i < MAX_TICKS && next <= run->now.steady && run->n_derived < BURST;
         i++) {
        evs_run_clear_text(run);
        next = s->stage->tick(s, run, tick);
    }
    return next;
}

static int64_t
earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t
program_tick(void *content, struct evs_outlet *outlet, enum evs_tick tick)
{
    struct evs_program *p = content;
    struct evs_time now = evs_clock_now();

    if (now.steady >= p->watched_until) {
        __atomic_store_n(&p->watched, false, __ATOMIC_RELAXED);
    }
    if (now.steady < p->next_tick && now.era == p->era && tick == p->tick) {
        return p->next_tick;
    }

    struct evs_run *run = evs_run_start(p, outlet);
    size_t first = p->next_staged;

    p->era = now.era;
    p->tick = tick;
    p->next_tick = EVS_NEVER;
    for (size_t i = 0; i < p->n_staged; i++) {
        size_t turn = (first + i) % p->n_staged;
        int64_t next = statement_tick(p->statements[turn], run, tick);

        p->next_tick = earlier(p->next_tick, next);
        if (run->n_derived >= BURST) {
            p->next_staged = turn + 1;
            p->next_tick = now.steady + (evs_clock_is_manual() ? 0 : PAUSE);
            break;
        }
    }

    /* What is packed waits for the last results, if it is not to wait longer.
     */
    enum evs_tick how = p->next_tick == EVS_NEVER ? tick : EVS_TICK_LIVE;
    for (const struct evs_packing *i = p->packings; i; i = i->next) {
        p->next_tick =
            earlier(p->next_tick, evs_packing_tick(i, run, now.steady, how));
    }
    p->next_tick =
        earlier(p->next_tick, evs_reassembly_tick(run, now.steady, tick));
    return p->next_tick;
}

static void
report_counters(const struct evs_claimant *claimant,
                const char *const labels[EVS_SLOT_COUNTERS], FILE *out)
{
    uint64_t n[EVS_SLOT_COUNTERS];

    evs_slot_read(claimant->slot, n);
    for (size_t i = 0; i < EVS_SLOT_COUNTERS && labels[i]; i++) {
        fprintf(out, ",\"%s\":%" PRIu64, labels[i], n[i]);
    }
}

/* Opens the object for entry 'i' of a list. */
static void
report_name(size_t i, struct evs_string name, FILE *out)
{
    fputs(i ? ",{\"name\":" : "{\"name\":", out);
    evs_json_put_string(out, name.data, name.len);
}

static void
program_report(void *content, size_t limit, FILE *out)
{
    static const char *const listener_labels[EVS_SLOT_COUNTERS] = {
        [EVS_EVENTS] = "events",
        [EVS_UNCOVERED] = "uncovered",
        [EVS_NON_EVENTS] = "non_events",
        [EVS_REMOVED] = "removed",
    };
    static const char *const fragment_labels[EVS_SLOT_COUNTERS] = {
        [EVS_REASSEMBLED] = "reassembled",
        [EVS_UNASSEMBLED] = "unassembled",
    };
    static const char *const target_labels[EVS_SLOT_COUNTERS] = {
        [EVS_SENT] = "sent",
        [EVS_UNRESOLVED] = "unresolved",
        [EVS_UNWRITABLE] = "unwritable",
    };
    const struct evs_program *p = content;

    fputs(",\"listeners\":[", out);
    for (size_t i = 0; i < p->listener_names.n && i < limit; i++) {
        report_name(i, p->listener_names.values[i].text, out);
        report_counters(&p->listeners[i].up, listener_labels, out);
        report_counters(&p->listeners[i].fragments, fragment_labels, out);
        putc('}', out);
    }
    fputs("],\"targets\":[", out);
    for (size_t i = 0; i < p->n_targets && i < limit; i++) {
        report_name(i, p->targets[i].name, out);
        report_counters(&p->targets[i].up, target_labels, out);
        putc('}', out);
    }
    fputs("],\"statements\":[", out);
    for (size_t i = 0; i < p->n_statements && i < limit; i++) {
        fputs(i ? "," : "", out);
        evs_statement_report(p->statements[i], out);
    }
    putc(']', out);
}

static bool
program_answer(void *content, const char *question, FILE *out)
{
    return evs_watch_answer(content, question, out)
           || evs_remote_answer(content, question, out);
}

const struct evs_kind evs_kind_program = {
    .name = "program",
    .compile = program_compile,
    .bind = program_bind,
    .destroy = program_destroy,
    .report = program_report,
    .answer = program_answer,
    .tick = program_tick,
};
