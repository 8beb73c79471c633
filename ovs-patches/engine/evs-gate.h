/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_GATE_H
#define EVS_GATE_H 1

/* Gates: actions that judge each packet.
 *
 * An operator is a kind of gate, such as set_max.  A spec is an operator with
 * its arguments, as OpenFlow carries them.  A gate is a spec at one place in
 * one rule, with its counters and state.
 *
 * To add an operator, write a file that defines a "struct evs_operator" and
 * name it in evs-operators.h.
 *
 * Any number of threads may call evs_gate_judge() and evs_gate_report() on one
 * gate at once. */

#include "evs-packet.h"
#include "evs-worker.h"

struct evs_gate;
struct evs_outlet;
struct evs_scope;

/* Also the index of a gate's counter.  Odd verdicts let the packet go on. */
enum evs_verdict {
    EVS_FAIL,
    EVS_PASS,
    EVS_FAIL_ABSENT, /* It lacks a value that the gate needs. */
    EVS_PASS_OTHER,  /* It is not something that the gate judges. */
};

#define EVS_MAX_ARGS 96
#define EVS_MAX_BATCH 32

struct evs_spec {
    uint16_t code; /* The operator's. */
    uint16_t len;  /* Bytes of 'args' in use, a multiple of 8. */
    uint8_t args[EVS_MAX_ARGS];
};

/* The top bit of reg15. */
#define EVS_REG 15
#define EVS_REG_AGAIN UINT32_C(0x80000000)

enum evs_operator_flags {
    /* Verdicts depend on earlier packets, so they must come in order. */
    EVS_OP_ORDERED = 1 << 0,

    /* Reads addresses or ports, so earlier rewrites must have been applied. */
    EVS_OP_HEADERS = 1 << 1,

    /* Sets the packet's 'mark', which later tables can match as pkt_mark. */
    EVS_OP_MARKS = 1 << 2,

    /* Looks the packet up again in the same table, with EVS_REG_AGAIN set.
     * The gate runs after any gates that this finds first and before the other
     * actions, or not at all if there are none. */
    EVS_OP_DETOUR = 1 << 3,

    /* No gate: only that second lookup, for a packet that the engine sent.  It
     * may leave by the port where it came in. */
    EVS_OP_REENTRY = 1 << 4,
};

struct evs_operator {
    const char *name;   /* In ovs-ofctl. */
    const char *then;   /* The action that must follow and completes it. */
    uint16_t code;      /* In OpenFlow. */
    unsigned int flags; /* EVS_OP_*. */
    size_t size;        /* Of a structure that starts with its gate. */

    /* Parses 'text', which is what follows the name and a colon, into the
     * arguments of 'spec', which start out as zeros.  Returns NULL, or what is
     * wrong with 'text'. */
    const char *(*parse)(const char *text, struct evs_spec *spec);

    /* Returns whether arguments that came from the network are well formed.
     * The functions below get only those that are. */
    bool (*check)(const struct evs_spec *);

    /* Writes the gate as ovs-ofctl shows it, name included. */
    void (*format)(const struct evs_spec *, FILE *);

    /* Optional.  Returns NULL if a rule in 'scope' may have this gate now, or
     * else why not. */
    const char *(*admit)(const struct evs_spec *, struct evs_scope *scope);

    /* Sets up a zeroed gate.  'scope' has the objects that it may use; it is
     * NULL for a gate that judges one packet and must leave no trace. */
    void (*init)(struct evs_gate *, const struct evs_spec *,
                 struct evs_scope *scope);

    /* Optional. */
    void (*destroy)(struct evs_gate *);

    /* Runs between evs_worker_enter() and evs_worker_leave(). */
    enum evs_verdict (*judge)(struct evs_gate *, struct evs_packet *);

    /* In place of 'judge', for an operator that is quicker on many packets at
     * once.  Judges the 'n' <= EVS_MAX_BATCH 'packets' in order. */
    void (*judge_batch)(struct evs_gate *, struct evs_packet packets[],
                        size_t n, enum evs_verdict verdicts[]);

    /* In place of both, for an operator that changes or sends packets. Returns
     * a bitmap of those that go on, and does its own counting. */
    uint32_t (*process)(struct evs_gate *, const struct evs_packet packets[],
                        size_t n, struct evs_outlet *);

    /* Optional.  Writes the gate's state as members of a JSON object, each
     * after a comma, with at most 'limit' entries in a list. */
    void (*report)(struct evs_gate *, size_t limit, FILE *);
};

struct evs_gate {
    enum evs_verdict (*judge)(struct evs_gate *, struct evs_packet *);
    const struct evs_operator *op;
    struct evs_spec *spec;
    uint32_t slot; /* Its counters. */
};

const struct evs_operator *evs_operator_by_name(const char *, size_t n);
const struct evs_operator *evs_operator_by_code(uint16_t);

const char *evs_spec_parse(struct evs_spec *, const char *text);
bool evs_spec_is_valid(const struct evs_spec *);
bool evs_spec_equal(const struct evs_spec *, const struct evs_spec *);
void evs_spec_format(const struct evs_spec *, FILE *);

struct evs_gate *evs_gate_create(const struct evs_spec *, struct evs_scope *);
void evs_gate_destroy(struct evs_gate *);
void evs_gate_report(struct evs_gate *, size_t limit, FILE *);
void evs_gate_judge_batch(struct evs_gate *, struct evs_worker *,
                          struct evs_packet[], size_t n, bool passed[]);

/* Judges and counts 'packet', and returns whether it goes on.  'worker' comes
 * from evs_worker_enter(). */
EVS_INLINE bool
evs_gate_judge(struct evs_gate *gate, struct evs_worker *worker,
               struct evs_packet *packet)
{
    enum evs_verdict verdict = gate->judge(gate, packet);

    evs_slot_increment(worker, gate->slot, verdict);
    return verdict & 1;
}

#endif /* evs-gate.h */
