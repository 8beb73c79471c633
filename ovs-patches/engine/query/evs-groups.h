/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_GROUPS_H
#define EVS_GROUPS_H 1

/* State by key: what PARTITION BY and GROUP BY have in common.
 *
 * A grouping is immutable, and says how rows are keyed and what is kept for a
 * key.  The groups are the state itself, which the caller must lock. */

#include "evs-function.h"
#include "evs-table.h"

#define EVS_MAX_KEYS 8
#define EVS_MAX_CALLS 64

struct evs_grouping {
    const struct evs_expr *keys[EVS_MAX_KEYS];
    size_t n_keys;
    struct evs_call *calls;
    size_t n_calls;

    size_t max_keys;
    int64_t idle; /* A key that is not seen for this long is due; or 0. */

    /* An entry has its key, the time it was last seen if 'idle' is set, the
     * stage's own data, and each call's state. */
    size_t own_offset;
    size_t entry_size;

    size_t key_column; /* The first key's, if the stage summarizes. */
};

struct evs_groups {
    struct evs_table table;

    /* A heap with one alarm for each entry, if the grouping has 'idle'.  Rows
     * do not touch it: an alarm that turns out to be early is set again. */
    struct evs_alarm *alarms;
    size_t n_alarms, allocated_alarms;
};

void evs_grouping_read(struct evs_grouping *, struct evs_reader *,
                       struct evs_schema *, size_t own_size, bool summarizes);

void evs_groups_init(struct evs_groups *, const struct evs_grouping *);
void evs_groups_destroy(struct evs_groups *, const struct evs_grouping *);
size_t evs_groups_memory(const struct evs_groups *);

uint64_t evs_groups_find(struct evs_groups *, const struct evs_grouping *,
                         struct evs_run *, uint64_t rows,
                         struct evs_key *entries[EVS_ROWS]);
uint64_t evs_groups_peek(struct evs_groups *, const struct evs_grouping *,
                         struct evs_run *, uint64_t rows,
                         struct evs_key *entries[EVS_ROWS]);
bool evs_groups_expect(struct evs_groups *, const struct evs_grouping *,
                       const union evs_value key[], int64_t now);
bool evs_groups_merge(struct evs_groups *, const struct evs_groups *other,
                      const struct evs_grouping *);
void evs_groups_remove(struct evs_groups *, const struct evs_grouping *,
                       struct evs_key *);

bool evs_groups_take_due(struct evs_groups *, const struct evs_grouping *,
                         int64_t now, struct evs_key **);
int64_t evs_groups_next_due(const struct evs_groups *,
                            const struct evs_grouping *, int64_t now);

void evs_grouping_add(const struct evs_grouping *, struct evs_run *,
                      uint64_t rows, struct evs_key *const entries[EVS_ROWS],
                      uint64_t results);
void evs_grouping_put_keys(const struct evs_grouping *, const struct evs_key *,
                           struct evs_run *, size_t row);
void evs_grouping_put_results(const struct evs_grouping *,
                              const struct evs_key *, struct evs_run *,
                              size_t row);
void evs_grouping_reset(const struct evs_grouping *, struct evs_key *);

/* Returns the stage's own data in 'entry'. */
EVS_INLINE void *
evs_entry_own(const struct evs_grouping *grouping, struct evs_key *entry)
{
    return (uint8_t *) entry + grouping->own_offset;
}

/* Returns when 'entry', of a grouping with 'idle', was last seen. */
EVS_INLINE int64_t *
evs_entry_seen(struct evs_key *entry)
{
    return (int64_t *) (entry + 1);
}

#endif /* evs-groups.h */
