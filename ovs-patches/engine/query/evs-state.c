/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-state.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct evs_state_claim {
    XXH128_hash_t id; /* First, for compare_claims(). */
    struct evs_claimant *claimant;
    const struct evs_state_class *class;
};

/* Notes that 'claimant' wants the state of its 'class' with 'name' and
 * 'shape'. The shape keeps a forged name from giving it one of another layout.
 */
void
evs_state_claim(struct evs_state_claims *claims, struct evs_claimant *claimant,
                const struct evs_state_class *class, struct evs_string name,
                uint64_t shape)
{
    uint64_t seed = evs_hash_words(shape, (uintptr_t) class);

    if (claims->n == claims->allocated) {
        struct evs_state_claim *old = claims->claims;

        claims->allocated = 2 * claims->allocated + 16;
        claims->claims = evs_xzalloc(claims->allocated * sizeof *old);
        if (old) {
            memcpy(claims->claims, old, claims->n * sizeof *old);
        }
        free(old);
    }
    claims->claims[claims->n++] = (struct evs_state_claim) {
        XXH3_128bits_withSeed(name.data, name.len, seed), claimant, class};
}

/* XXH128_cmp() has attributes, which for Clang make it another type. */
static int
compare_claims(const void *a, const void *b)
{
    return XXH128_cmp(a, b);
}

/* Gives each claimant in 'program' its state.  'old' may be NULL. */
void
evs_state_settle(struct evs_state_claims *claims,
                 const struct evs_state_claims *old,
                 const struct evs_program *program)
{
    if (claims->n) {
        qsort(claims->claims, claims->n, sizeof *claims->claims,
              compare_claims);
    }
    for (size_t i = 0; i < claims->n; i++) {
        const struct evs_state_claim *claim = &claims->claims[i];
        const struct evs_state_claim *same =
            i && !compare_claims(claim, claim - 1) ? claim - 1
            : old && old->n ? bsearch(claim, old->claims, old->n,
                                      sizeof *claim, compare_claims)
                            : NULL;
        struct evs_claimant *claimant = claim->claimant;

        if (same) {
            *claimant = *same->claimant;
        } else {
            claimant->state = evs_xzalloc(sizeof *claimant->state);
            claimant->slot = claimant->state->slot = evs_slot_alloc();
            if (claim->class->start) {
                claim->class->start(claimant);
            }
        }
        __atomic_add_fetch(&claimant->state->n_refs, 1, __ATOMIC_RELAXED);
        __atomic_store_n(&claimant->state->heir, program, __ATOMIC_RELAXED);
    }
}

/* Gives up 'claims', whether or not they have been settled. */
void
evs_state_release(struct evs_state_claims *claims)
{
    for (size_t i = 0; i < claims->n; i++) {
        const struct evs_state_claim *claim = &claims->claims[i];
        struct evs_state *state = claim->claimant->state;

        if (state
            && !__atomic_sub_fetch(&state->n_refs, 1, __ATOMIC_ACQ_REL)) {
            if (claim->class->stop) {
                claim->class->stop(claim->claimant);
            }
            evs_slot_free(state->slot);
            free(state);
        }
    }
    free(claims->claims);
}
