/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_OUTLET_H
#define EVS_OUTLET_H 1

/* How the engine changes packets and sends its own.
 *
 * The switch provides an outlet for one batch, or for one round of timers.  It
 * holds back what is sent until the engine returns, and then puts it through
 * the flow table, in order, with EVS_MARK_EMITTED.  An outlet belongs to one
 * thread. */

#include "evs-util.h"

/* In pkt_mark: the engine sent this packet. */
#define EVS_MARK_EMITTED UINT32_C(0x80000000)

/* Stands for a datapath port where any of the bridge's will do. */
#define EVS_ANY_PORT UINT32_MAX

/* Stands for the index of a packet where there is none. */
#define EVS_NO_PACKET SIZE_MAX

/* A packet of the batch, which the engine may write to. */
struct evs_frame {
    uint8_t *data; /* Its Ethernet header. */
    uint32_t size;
    uint32_t port; /* The datapath port where it came in. */
};

struct evs_outlet {
    struct evs_frame (*get)(struct evs_outlet *, size_t i);

    /* Cuts packet 'i' down to 'size' bytes. */
    void (*shorten)(struct evs_outlet *, size_t i, size_t size);

    void (*set_queue)(struct evs_outlet *, size_t i, uint32_t queue);

    /* Sends packet 'i', instead of letting it go on, and returns its frame.
     * 'route' tells apart the ways that packets of one flow can take. */
    uint8_t *(*divert)(struct evs_outlet *, size_t i, uint32_t route);

    /* Sends a new frame, and returns its 'size' bytes for the caller to fill.
     * It comes from where packet 'i' did, or from 'port' if 'i' is
     * EVS_NO_PACKET. */
    uint8_t *(*emit)(struct evs_outlet *, size_t size, size_t i,
                     uint32_t port);
};

#endif /* evs-outlet.h */
