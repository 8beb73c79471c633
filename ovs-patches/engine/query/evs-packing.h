/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_PACKING_H
#define EVS_PACKING_H 1

/* Coalescing: packs each sender's events for a target into fewer datagrams.
 *
 * It never loses an event for want of room: it sends what it holds early, or
 * leaves the event to its caller.  Any thread may add events. */

#include "evs-program.h"

struct evs_packing {
    struct evs_claimant up;
    const struct evs_target *target;
    const struct evs_format *format;
    size_t size;   /* Of a payload, at most. */
    int64_t delay; /* Of an event, at most. */
    struct evs_packing *next;
};

struct evs_packing *evs_packing_read(struct evs_reader *,
                                     const struct evs_target *);
bool evs_packing_add(const struct evs_target *, struct evs_run *,
                     size_t packet, const struct evs_origin *,
                     const uint8_t *payload, size_t n);
int64_t evs_packing_tick(const struct evs_packing *, struct evs_run *,
                         int64_t now, enum evs_tick);

#endif /* evs-packing.h */
