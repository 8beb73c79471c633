/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_EMIT_H
#define EVS_EMIT_H 1

/* The switch's side of an outlet (see evs-outlet.h): collects the packets that
 * the engine sends, for the caller to put through the flow table. */

#include "../engine/evs-outlet.h"
#include "dp-packet.h"

struct evs_emitter {
    struct evs_outlet up;
    struct dp_packet *const *batch; /* NULL in a round of timers. */
    uint32_t diverted;              /* Bitmap of those among 'packets'. */

    struct dp_packet **packets; /* The caller comes to own them. */
    size_t n, allocated;
    struct dp_packet *stub[2 * NETDEV_MAX_BURST];
};

/* The datapath action that sends packets through the flow table. */
struct evs_reentry {
    struct nlattr nla;
    uint32_t recirc_id;
};
extern const struct evs_reentry evs_reentry;

void evs_emitter_init(struct evs_emitter *, struct dp_packet *const batch[]);
void evs_emitter_destroy(struct evs_emitter *);

#endif /* evs-emit.h */
