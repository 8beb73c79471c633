/* SPDX-License-Identifier: Apache-2.0 */

/* The gates that match payloads with a pattern set: vpatch passes a hit,
 * vpatch_miss passes a miss, and vpatch_mark passes both, with the signature's
 * ID or 0 as the packet's mark.  Their argument is the set's name, followed by
 * 1 to 8 zeros. */

#include <inttypes.h>
#include "evs-operators.h"
#include "evs-patterns.h"

enum {
    VPATCH = 6,
    VPATCH_MISS,
    VPATCH_MARK
};

_Static_assert(EVS_MAX_BATCH <= EVS_SIGSET_BATCH, "a batch must fit");

struct vpatch_gate {
    struct evs_gate up;
    struct evs_object *set;
    uint32_t owner; /* Each gate has its own view of a TCP stream. */
    uint64_t tcp_events[EVS_TCP_N_EVENTS];
};

static struct vpatch_gate *
vpatch_cast(struct evs_gate *gate)
{
    return EVS_CONTAINER_OF(gate, struct vpatch_gate, up);
}

static const char *
set_name(const struct evs_spec *spec)
{
    return (const char *) spec->args;
}

static const char *
vpatch_parse(const char *text, struct evs_spec *spec)
{
    if (!evs_object_name_is_valid(text)) {
        return "a pattern set's name has 1 to 63 letters, digits, '_', '-' "
               "or '.'";
    }
    evs_text_operand_set(spec, text);
    return NULL;
}

static const char *
vpatch_admit(const struct evs_spec *spec, struct evs_scope *scope)
{
    return evs_object_exists(scope, &evs_kind_patterns, set_name(spec))
               ? NULL
               : "the bridge has no such pattern set";
}

static void
vpatch_init(struct evs_gate *up, const struct evs_spec *spec,
            struct evs_scope *scope)
{
    static uint32_t n_gates;
    struct vpatch_gate *gate = vpatch_cast(up);

    gate->set = evs_object_ref(scope, &evs_kind_patterns, set_name(spec));
    gate->owner = __atomic_add_fetch(&n_gates, 1, __ATOMIC_RELAXED);
}

static void
vpatch_destroy(struct evs_gate *up)
{
    evs_object_unref(vpatch_cast(up)->set);
}

static void
vpatch_judge(struct evs_gate *up, struct evs_packet packets[], size_t n,
             enum evs_verdict verdicts[])
{
    struct vpatch_gate *gate = vpatch_cast(up);
    struct evs_patterns *set = evs_object_content(gate->set);
    uint32_t ids[EVS_MAX_BATCH] = {0};
    uint16_t code = up->spec->code;

    if (set) {
        evs_patterns_match(set, gate->owner, packets, n, ids,
                           gate->tcp_events);
    }
    for (size_t i = 0; i < n; i++) {
        bool pass = code == VPATCH_MARK || (code == VPATCH) == (ids[i] != 0);

        verdicts[i] = !set || !evs_packet_is_whole(&packets[i])
                          ? EVS_PASS_OTHER
                      : pass ? EVS_PASS
                             : EVS_FAIL;
        if (code == VPATCH_MARK) {
            packets[i].mark = ids[i];
        }
    }
}

static void
vpatch_report(struct evs_gate *up, size_t limit EVS_UNUSED, FILE *out)
{
    static const char *const names[] = {
        [EVS_TCP_GAP] = "tcp_gaps",
        [EVS_TCP_REORDERED] = "tcp_reordered",
        [EVS_TCP_EVICTED] = "tcp_evicted",
    };
    const uint64_t *events = vpatch_cast(up)->tcp_events;

    for (int i = EVS_TCP_IN_ORDER + 1; i < EVS_TCP_N_EVENTS; i++) {
        fprintf(out, ",\"%s\":%" PRIu64, names[i],
                __atomic_load_n(&events[i], __ATOMIC_RELAXED));
    }
}

#define VPATCH_OPERATOR(NAME, CODE, FLAGS)                  \
    const struct evs_operator evs_op_##NAME = {             \
        .name = #NAME,                                      \
        .code = CODE,                                       \
        .flags = EVS_OP_ORDERED | EVS_OP_HEADERS | (FLAGS), \
        .size = sizeof(struct vpatch_gate),                 \
        .parse = vpatch_parse,                              \
        .check = evs_text_operand_check,                    \
        .format = evs_text_operand_format,                  \
        .admit = vpatch_admit,                              \
        .init = vpatch_init,                                \
        .destroy = vpatch_destroy,                          \
        .judge_batch = vpatch_judge,                        \
        .report = vpatch_report,                            \
    }

VPATCH_OPERATOR(vpatch, VPATCH, 0);
VPATCH_OPERATOR(vpatch_miss, VPATCH_MISS, 0);
VPATCH_OPERATOR(vpatch_mark, VPATCH_MARK, EVS_OP_MARKS);
