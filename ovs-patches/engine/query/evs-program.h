/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_PROGRAM_H
#define EVS_PROGRAM_H 1

/* All the queries of a bridge, as one object of the kind "program".
 *
 * A program has a listener for each address that sources are declared at, and
 * a target for each address that streams go to.  Apart from its states it is
 * immutable, so any number of threads may run it. */

#include "evs-set.h"
#include "evs-statement.h"

/* The one that gates use. */
#define EVS_PROGRAM_NAME "queries"

enum evs_target_counter {
    EVS_SENT,
    EVS_UNRESOLVED, /* Events lost for want of the target's MAC address. */
    EVS_UNWRITABLE, /* Derived events that fit no datagram of their format. */
};

struct evs_target {
    struct evs_claimant up;
    bool resolved;
    bool ipv6;
    struct evs_peer peer;
    uint64_t seed; /* For choosing among a stream's consumers. */
    struct evs_string name;
    struct evs_packing *packing; /* NULL unless its events are coalesced. */
};

/* Statements whose WHERE needs 'expr' to be in ranges that do not overlap. */
struct evs_layer {
    const struct evs_expr *expr;
    size_t n;
    double *lows, *highs; /* Rising, and both included. */
    struct evs_statement *statements;
};

/* Statements that are independent of each other. */
struct evs_phase {
    struct evs_statement *statements;
    size_t n_statements;
    struct evs_layer *layers;
    size_t n_layers;
};

/* Columns that events have in any format. */
enum evs_builtin {
    EVS_BUILTIN_TYPE,
    EVS_BUILTIN_PAYLOAD,
    EVS_BUILTIN_SENDER,
    EVS_BUILTIN_SENDER_PORT,
    EVS_N_BUILTINS
};

/* Its columns are its fields and then its builtins: only those in use. */
struct evs_source {
    const struct evs_listener *listener;
    struct evs_field *fields;
    size_t n_fields;
    const void *plan; /* The format's. */
    uint8_t builtins[EVS_N_BUILTINS];
    size_t n_builtins;

    struct evs_phase drops, others;
};

/* The sources that cover some types. */
struct evs_cover {
    uint32_t *sources;
    size_t n;
};

enum evs_listener_counter {
    EVS_EVENTS,    /* That a source covers. */
    EVS_UNCOVERED, /* Events of other types. */
    EVS_NON_EVENTS,
    EVS_REMOVED, /* Events that did not go on to the listener's address. */
};

struct evs_listener {
    struct evs_claimant up;
    const struct evs_format *format;
    const void *options; /* The format's. */

    bool is_virtual; /* The switch answers for 'peer', and nothing goes on. */
    bool in_turn;    /* Sources share state, so rows go one at a time. */
    bool overlaps;   /* Some type has several sources. */
    bool ipv6;
    struct evs_peer peer;

    struct evs_source *sources;
    size_t n_sources;
    struct evs_set types;
    struct evs_cover
        *covers; /* For any other type, then for each in 'types'. */

    struct evs_claimant fragments; /* Has evs-reassembly.h's counters. */
};

/* Another object that the program uses. */
struct evs_import {
    struct evs_object *object;
    const struct evs_kind *kind;
    const char *name;
    struct evs_import *next;
};

struct evs_program {
    struct evs_set listener_names;
    struct evs_listener *listeners;
    struct evs_target *targets;
    size_t n_targets;
    struct evs_packing *packings; /* A list. */
    struct evs_claimant reassembly;

    bool needs_clock;
    bool alone;        /* No controller merges its results.  Atomic. */
    bool watched;      /* Some target is.  Atomic. */
    size_t breadth;    /* At least its targets, sources or statements. */
    uint8_t prefix[4]; /* Of the MAC addresses that it sends from. */

    /* Its statements, those with a stage first. */
    struct evs_statement **statements;
    size_t n_statements, n_staged;

    /* For the thread that runs timers. */
    int64_t next_tick;
    uint32_t era;
    enum evs_tick tick;
    size_t next_staged; /* Whose turn it is to send. */
    int64_t watched_until;

    const struct evs_scope *scope; /* Once it is bound. */
    struct evs_import *imports;
    struct evs_state_claims claims;
    struct evs_pool *pool;
};

const struct evs_import *evs_program_import(struct evs_reader *,
                                            const struct evs_kind *);

/* evs-listener.c */
void evs_listener_read(struct evs_listener *, struct evs_reader *,
                       struct evs_string name);
uint32_t evs_listener_run(const struct evs_listener *, struct evs_run *,
                          const struct evs_packet[], size_t n);

/* evs-source.c */
void evs_source_read(struct evs_source *, struct evs_reader *,
                     const struct evs_listener *);
void evs_source_load(const struct evs_source *, struct evs_run *,
                     uint64_t rows);
void evs_phase_run(const struct evs_phase *, struct evs_run *, uint64_t rows);

/* evs-neighbor.c */
bool evs_neighbor_answer(const struct evs_listener *, struct evs_run *,
                         size_t i);

/* evs-watch.c */
extern const struct evs_state_class evs_target_class;
void evs_watch_note(const struct evs_target *, const uint8_t *payload,
                    size_t n);
bool evs_watch_answer(struct evs_program *, const char *question, FILE *);

#endif /* evs-program.h */
