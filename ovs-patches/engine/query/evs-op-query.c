/* SPDX-License-Identifier: Apache-2.0 */

/* The actions of queries.  query:NAME runs the listener of that name in the
 * bridge's program, and query_out takes in what the program has sent. */

#include "../evs-operators.h"
#include "evs-reassembly.h"

#define MAX_NAME 63

struct query_gate {
    struct evs_gate up;
    struct evs_object *program;
    struct evs_string name;
    uint8_t bytes[MAX_NAME]; /* Not first: a text needs bytes before it. */
};

static struct query_gate *
query_cast(struct evs_gate *gate)
{
    return EVS_CONTAINER_OF(gate, struct query_gate, up);
}

static const char *
query_parse(const char *text, struct evs_spec *spec)
{
    size_t n = strspn(text, "0123456789abcdef.:[]");

    if (!n || n > MAX_NAME || text[n]) {
        return "it needs the address of a source";
    }
    evs_text_operand_set(spec, text);
    return NULL;
}

static void
query_init(struct evs_gate *up, const struct evs_spec *spec,
           struct evs_scope *scope)
{
    struct query_gate *gate = query_cast(up);
    size_t len = strlen((const char *) spec->args);

    gate->program = evs_object_ref(scope, &evs_kind_program, EVS_PROGRAM_NAME);
    gate->name =
        (struct evs_string) {memcpy(gate->bytes, spec->args, len), len};
}

static void
query_destroy(struct evs_gate *up)
{
    evs_object_unref(query_cast(up)->program);
}

static uint32_t
query_process(struct evs_gate *up, const struct evs_packet packets[], size_t n,
              struct evs_outlet *outlet)
{
    struct query_gate *gate = query_cast(up);
    struct evs_program *p = evs_object_content(gate->program);
    union evs_value name = {.text = gate->name};
    size_t found = p ? evs_set_find(&p->listener_names, name, EVS_TEXT) : 0;

    if (!p) {
        evs_slot_add(evs_worker_self, up->slot, EVS_PASS_OTHER, n);
        return evs_first_rows(n);
    }

    /* Fragments have no port, so their flows name no listener. */
    struct evs_run *run = evs_run_start(p, outlet);
    uint32_t staying =
        found ? evs_listener_run(&p->listeners[found - 1], run, packets, n)
              : evs_reassembly_run(run, packets, n);
    size_t n_staying = evs_count_rows(staying);
    evs_slot_add(evs_worker_self, up->slot, EVS_PASS, n_staying);
    evs_slot_add(evs_worker_self, up->slot, EVS_FAIL, n - n_staying);
    return staying;
}

const struct evs_operator evs_op_query = {
    .name = "query",
    .code = 9,
    .flags = EVS_OP_ORDERED | EVS_OP_HEADERS | EVS_OP_DETOUR,
    .size = sizeof(struct query_gate),
    .parse = query_parse,
    .check = evs_text_operand_check,
    .format = evs_text_operand_format,
    .init = query_init,
    .destroy = query_destroy,
    .process = query_process,
};

static const char *
out_parse(const char *text, struct evs_spec *spec EVS_UNUSED)
{
    return *text ? "it takes no argument" : NULL;
}

static bool
out_check(const struct evs_spec *spec)
{
    return !spec->len;
}

static void
out_format(const struct evs_spec *spec EVS_UNUSED, FILE *out)
{
    fputs("query_out", out);
}

static void
out_init(struct evs_gate *gate EVS_UNUSED,
         const struct evs_spec *spec EVS_UNUSED,
         struct evs_scope *scope EVS_UNUSED)
{
}

static enum evs_verdict
out_judge(struct evs_gate *gate EVS_UNUSED,
          struct evs_packet *packet EVS_UNUSED)
{
    return EVS_PASS_OTHER;
}

const struct evs_operator evs_op_query_out = {
    .name = "query_out",
    .code = 10,
    .flags = EVS_OP_REENTRY,
    .size = sizeof(struct evs_gate),
    .parse = out_parse,
    .check = out_check,
    .format = out_format,
    .init = out_init,
    .judge = out_judge,
};
