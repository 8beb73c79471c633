/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_STATE_H
#define EVS_STATE_H 1

/* What lasts from one program to the next: the counters of a listener, a
 * target or a statement, and whatever else that remembers.
 *
 * A part of a program claims a state by an identity.  It gets the state that
 * has that identity in the program before, or else a new one. */

#include "evs-groups.h"

struct evs_state {
    struct evs_lock lock;     /* Guards 'origin', 'groups' and 'own'. */
    struct evs_origin origin; /* That of the latest event. */
    struct evs_groups groups;
    void *own; /* The claimant's. */

    uint32_t slot;
    uint32_t n_refs;
    const struct evs_program *heir; /* The newest program that has it. */
};

/* The start of any structure that has a state. */
struct evs_claimant {
    struct evs_state *state;
    uint32_t slot; /* The state's, closer at hand. */
};

struct evs_state_class {
    /* Both are optional.  'start' sets up a new state, and 'stop' frees what
     * one that is no longer claimed points to. */
    void (*start)(struct evs_claimant *);
    void (*stop)(struct evs_claimant *);
};

struct evs_state_claims {
    struct evs_state_claim *claims; /* Once settled, sorted by identity. */
    size_t n, allocated;
};

void evs_state_claim(struct evs_state_claims *, struct evs_claimant *,
                     const struct evs_state_class *, struct evs_string name,
                     uint64_t shape);
void evs_state_settle(struct evs_state_claims *,
                      const struct evs_state_claims *old,
                      const struct evs_program *);
void evs_state_release(struct evs_state_claims *);

/* Returns true if a program newer than that of 'run' has taken over the state
 * of 'claimant'. */
static inline bool
evs_state_has_moved(const struct evs_claimant *claimant,
                    const struct evs_run *run)
{
    return __atomic_load_n(&claimant->state->heir, __ATOMIC_RELAXED)
           != run->program;
}

EVS_INLINE void
evs_count(const struct evs_claimant *claimant, const struct evs_run *run,
          unsigned int counter, uint64_t n)
{
    evs_slot_add(run->worker, claimant->slot, counter, n);
}

#endif /* evs-state.h */
