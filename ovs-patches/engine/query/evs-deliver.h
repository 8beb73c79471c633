/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_DELIVER_H
#define EVS_DELIVER_H 1

/* Sends events to targets, and takes them out of their datagrams.
 *
 * A derived event is sent at once.  Originals wait until all the statements
 * have run, so that a target gets each once and in order, and so that a packet
 * which is not needed elsewhere can be redirected instead of copied. */

#include "evs-program.h"

/* What becomes of the packets of a batch. */
struct evs_fates {
    uint32_t staying; /* Bitmap of those that go on as they would have. */

    /* The datagram that is losing events, if 'cut_at' is nonnull.  What is
     * left of it before 'cut_at' is in the run's 'survivors'. */
    size_t cut_packet;
    const uint8_t *cut_at;
    size_t n_survivors; /* In bytes. */

    /* The latest list that lost its first item, and 'n_survivors' then. */
    const struct evs_list *list;
    size_t n_before_items;
};

void evs_deliver_rows(const struct evs_statement *, const struct evs_route *,
                      struct evs_run *, uint64_t rows);
void evs_deliver_originals(struct evs_run *, uint64_t removed,
                           const struct evs_cursor *, struct evs_fates *);
void evs_deliver_sign(const struct evs_program *, struct evs_origin *);

/* Notes that 'target' is to get the originals of 'rows', which is not 0. */
EVS_INLINE void
evs_deliver_later(struct evs_run *run, uint32_t target, uint64_t rows)
{
    run->touched[run->n_touched] = target;
    run->n_touched += !run->sent[target];
    run->sent[target] |= rows;
    run->delivered |= rows;
    __builtin_prefetch(&run->program->targets[target]);
}

#endif /* evs-deliver.h */
