/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_STATEMENT_H
#define EVS_STATEMENT_H 1

/* A statement takes rows through four steps: WHERE selects them; a stage, if
 * it has one, adds what it remembers or turns them into results; HAVING or
 * QUALIFY selects again; and an action drops, sends or marks them.
 *
 * To add a stage, define a "struct evs_stage" and name it in
 * EVS_STAGES. */

#include "../evs-object.h"
#include "evs-format.h"
#include "evs-state.h"

enum evs_statement_counter {
    EVS_SELECTED,   /* Events that WHERE selected. */
    EVS_RESULTS,    /* Rows that reached the action, if there is a stage. */
    EVS_OVERFLOWED, /* Events that a full table kept out. */
    EVS_EXPIRED,    /* Keys that were forgotten. */
};

enum evs_action {
    EVS_DROP,
    EVS_INSERT,
    EVS_UPDATE,
};

/* Where an INSERT sends rows: to one of a stream's consumers. */
struct evs_route {
    struct evs_projection *projection; /* NULL for the senders' bytes. */
    uint32_t *targets;
    size_t n_targets;
    const struct evs_expr *keys[EVS_MAX_KEYS]; /* They choose the target. */
    size_t n_keys;
};

#define EVS_UNSET UINT32_MAX

/* What most events need comes first, and fits one cache line. */
struct evs_statement {
    struct evs_claimant up;
    const struct evs_predicate *where;
    const struct evs_stage *stage;
    uint32_t only_target; /* If all it does is send originals there. */
    uint8_t action;       /* enum evs_action. */
    bool consumes;
    bool observes; /* It counts, but has no effect. */

    const struct evs_listener *listener;
    struct evs_string name;
    struct evs_grouping *grouping; /* With a stage. */
    void *plan;                    /* The stage's. */
    const struct evs_predicate *filter;
    struct evs_route *routes;
    size_t n_routes;
    uint32_t queue, dscp; /* For an UPDATE. */
};

/* All but 'read' and 'tick' run with the statement's state locked, or before
 * or after any other thread can reach it. */
struct evs_stage {
    const char *name;

    /* Its rows are results rather than events, so they have no bytes. */
    bool summarizes;

    /* Reads the statement's 'grouping' and 'plan', and adds to 'schema' the
     * columns that it will fill. */
    void (*read)(struct evs_statement *, struct evs_reader *,
                 struct evs_schema *);

    /* Both are optional, and for what a state has besides its 'groups'. */
    void (*start)(struct evs_statement *);
    void (*stop)(struct evs_statement *);

    /* Takes in 'rows', and calls evs_statement_finish() on any that go on.
     * Returns those that it had room for. */
    uint64_t (*feed)(const struct evs_statement *, struct evs_run *,
                     uint64_t rows);

    /* Does a batch of what is due, in the thread that runs timers.  Returns
     * when, on the steady clock, to call it next: now if there may be more,
     * and EVS_NEVER if it has been told to end and is done. */
    int64_t (*tick)(const struct evs_statement *, struct evs_run *,
                    enum evs_tick);

    /* Optional, and without the lock.  Writes a JSON object and returns true,
     * if it can answer the controller's 'question'. */
    bool (*answer)(const struct evs_statement *, const char *question, FILE *);
};

void evs_statement_read(struct evs_statement *, struct evs_reader *,
                        const struct evs_listener *, struct evs_schema);
void evs_statement_run__(const struct evs_statement *, struct evs_run *,
                         uint64_t rows);
void evs_statement_finish(const struct evs_statement *, struct evs_run *,
                          uint64_t rows);
void evs_statement_report(const struct evs_statement *, FILE *);

/* For stages. */
size_t evs_window_add_columns(struct evs_schema *, struct evs_reader *);
void evs_window_put(struct evs_run *, size_t column, size_t row, int64_t start,
                    int64_t end, bool partial);
int64_t evs_stage_expire(const struct evs_statement *, struct evs_run *,
                         enum evs_tick);

#define EVS_STAGES     \
    EVS_STAGE(over)    \
    EVS_STAGE(window)  \
    EVS_STAGE(count)   \
    EVS_STAGE(silence) \
    EVS_STAGE(monitor) \
    EVS_STAGE(sequence)

#define EVS_STAGE(NAME) extern const struct evs_stage evs_stage_##NAME;
EVS_STAGES
#undef EVS_STAGE

#endif /* evs-statement.h */
