/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-gate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include "evs-operators.h"

static const struct evs_operator *const operators[] = {
#define EVS_OPERATOR(NAME) &NAME,
    EVS_OPERATORS
#undef EVS_OPERATOR
        NULL,
};

static bool
name_is(const char *name, const char *s, size_t n)
{
    return name && strlen(name) == n && !strncasecmp(name, s, n);
}

/* Returns the operator with an action whose name is the 'n' bytes at 's', in
 * either case, or NULL. */
const struct evs_operator *
evs_operator_by_name(const char *s, size_t n)
{
    const struct evs_operator *const *op = operators;

    while (*op && !name_is((*op)->name, s, n) && !name_is((*op)->then, s, n)) {
        op++;
    }
    return *op;
}

const struct evs_operator *
evs_operator_by_code(uint16_t code)
{
    const struct evs_operator *const *op = operators;

    while (*op && (*op)->code != code) {
        op++;
    }
    return *op;
}

/* Parses 'text', such as "set_max:100" or "set_win:10,win_max:5".  Returns
 * NULL, or what is wrong with it. */
const char *
evs_spec_parse(struct evs_spec *spec, const char *text)
{
    size_t n = strcspn(text, ":");
    const struct evs_operator *op = evs_operator_by_name(text, n);

    if (!op) {
        return "unknown gate";
    } else if (!name_is(op->name, text, n)) {
        return "it must come straight after set_win";
    }
    *spec = (struct evs_spec) {.code = op->code};
    return op->parse(text[n] ? &text[n + 1] : "", spec);
}

/* Returns whether the functions below may be given 'spec'. */
bool
evs_spec_is_valid(const struct evs_spec *spec)
{
    const struct evs_operator *op = evs_operator_by_code(spec->code);

    return op && spec->len <= EVS_MAX_ARGS && !(spec->len % 8)
           && op->check(spec);
}

bool
evs_spec_equal(const struct evs_spec *a, const struct evs_spec *b)
{
    return a->code == b->code && a->len == b->len
           && !memcmp(a->args, b->args, a->len);
}

/* Writes 'spec' in the form that evs_spec_parse() takes. */
void
evs_spec_format(const struct evs_spec *spec, FILE *out)
{
    evs_operator_by_code(spec->code)->format(spec, out);
}

const char *
evs_operand_parse(const char *text, struct evs_spec *spec)
{
    spec->len = EVS_NUMBER_WIRE_LEN;
    return evs_number_parse_operand(text, strlen(text), spec->args);
}

bool
evs_operand_check(const struct evs_spec *spec)
{
    return spec->len == EVS_NUMBER_WIRE_LEN
           && !evs_number_is_absent(evs_number_decode(spec->args));
}

void
evs_operand_format(const struct evs_spec *spec, FILE *out)
{
    fprintf(out, "%s:", evs_operator_by_code(spec->code)->name);
    evs_number_format(evs_number_decode(spec->args), out);
}

/* 'text' must be shorter than EVS_MAX_ARGS. */
void
evs_text_operand_set(struct evs_spec *spec, const char *text)
{
    size_t n = strlen(text);

    memcpy(spec->args, text, n + 1);
    spec->len = n / 8 * 8 + 8;
}

bool
evs_text_operand_check(const struct evs_spec *spec)
{
    const struct evs_operator *op = evs_operator_by_code(spec->code);
    struct evs_spec parsed = {.code = spec->code};

    return memchr(spec->args, 0, spec->len)
           && !op->parse((const char *) spec->args, &parsed)
           && evs_spec_equal(spec, &parsed);
}

void
evs_text_operand_format(const struct evs_spec *spec, FILE *out)
{
    fprintf(out, "%s:%s", evs_operator_by_code(spec->code)->name,
            (const char *) spec->args);
}

static enum evs_verdict
judge_batch_of_one(struct evs_gate *gate, struct evs_packet *packet)
{
    enum evs_verdict verdict;

    gate->op->judge_batch(gate, packet, 1, &verdict);
    return verdict;
}

/* An operator that needs an outlet has no effect without one. */
static enum evs_verdict
judge_nothing(struct evs_gate *gate EVS_UNUSED,
              struct evs_packet *packet EVS_UNUSED)
{
    return EVS_PASS_OTHER;
}

/* Returns a new gate.  'scope', which may be NULL, has the objects that it can
 * use. */
struct evs_gate *
evs_gate_create(const struct evs_spec *spec, struct evs_scope *scope)
{
    const struct evs_operator *op = evs_operator_by_code(spec->code);
    struct evs_gate *gate = evs_xzalloc(op->size + sizeof *spec);

    gate->op = op;
    gate->judge = op->judge         ? op->judge
                  : op->judge_batch ? judge_batch_of_one
                                    : judge_nothing;
    gate->spec = memcpy((char *) gate + op->size, spec, sizeof *spec);
    gate->slot = evs_slot_alloc();
    op->init(gate, spec, scope);
    return gate;
}

/* Destroys 'gate', which no other thread may still be using. */
void
evs_gate_destroy(struct evs_gate *gate)
{
    if (gate) {
        if (gate->op->destroy) {
            gate->op->destroy(gate);
        }
        evs_slot_free(gate->slot);
        free(gate);
    }
}

/* Same as evs_gate_judge() on each of the 'n' <= EVS_MAX_BATCH 'packets', with
 * the results in 'passed'. */
void
evs_gate_judge_batch(struct evs_gate *gate, struct evs_worker *worker,
                     struct evs_packet packets[], size_t n, bool passed[])
{
    if (gate->op->judge_batch) {
        enum evs_verdict verdicts[EVS_MAX_BATCH];

        gate->op->judge_batch(gate, packets, n, verdicts);
        for (size_t i = 0; i < n; i++) {
            evs_slot_increment(worker, gate->slot, verdicts[i]);
            passed[i] = verdicts[i] & 1;
        }
    } else {
        for (size_t i = 0; i < n; i++) {
            passed[i] = evs_gate_judge(gate, worker, &packets[i]);
        }
    }
}

/* Writes 'gate''s spec, counters and state as the members of a JSON object,
 * with at most 'limit' entries in a list. */
void
evs_gate_report(struct evs_gate *gate, size_t limit, FILE *out)
{
    const struct evs_operator *op = gate->op;
    uint64_t n[EVS_SLOT_COUNTERS];

    fputs("\"gate\":", out);
    FILE *string = evs_json_open_string(out);
    op->format(gate->spec, string);
    fclose(string);

    evs_slot_read(gate->slot, n);
    fprintf(out,
            ",\"passed\":%" PRIu64 ",\"dropped\":%" PRIu64
            ",\"absent\":%" PRIu64 ",\"non_events\":%" PRIu64,
            n[EVS_PASS], n[EVS_FAIL] + n[EVS_FAIL_ABSENT], n[EVS_FAIL_ABSENT],
            n[EVS_PASS_OTHER]);
    if (op->report) {
        op->report(gate, limit, out);
    }
}
