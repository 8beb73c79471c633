/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-emit.h"

#include "coverage.h"
#include "evs-release.h"
#include "hash.h"
#include "netlink-protocol.h"
#include "odp-netlink.h"

COVERAGE_DEFINE(evs_emitted);

/* For a VLAN tag or a tunnel's headers. */
#define HEADROOM 128

#define MAX_POOLED (8 * NETDEV_MAX_BURST)

const struct evs_reentry evs_reentry = {
    .nla = {.nla_len = sizeof evs_reentry, .nla_type = OVS_ACTION_ATTR_RECIRC},
};

static struct evs_emitter *
emitter_cast(struct evs_outlet *outlet)
{
    return CONTAINER_OF(outlet, struct evs_emitter, up);
}

static void
emitter_grow(struct evs_emitter *e)
{
    struct dp_packet **packets = xmalloc(2 * e->n * sizeof *packets);

    memcpy(packets, e->packets, e->n * sizeof *packets);
    evs_emitter_destroy(e);
    e->packets = packets;
    e->allocated = 2 * e->n;
}

static inline void
emitter_add(struct evs_emitter *e, struct dp_packet *p)
{
    if (OVS_UNLIKELY(e->n == e->allocated)) {
        emitter_grow(e);
    }
    p->md.pkt_mark |= EVS_MARK_EMITTED;
    e->packets[e->n++] = p;
}

static struct evs_frame
emitter_get(struct evs_outlet *outlet, size_t i)
{
    const struct dp_packet *p = emitter_cast(outlet)->batch[i];

    return (struct evs_frame) {dp_packet_data(p), dp_packet_size(p),
                               odp_to_u32(p->md.in_port.odp_port)};
}

static void
emitter_shorten(struct evs_outlet *outlet, size_t i, size_t size)
{
    struct dp_packet *p = emitter_cast(outlet)->batch[i];

    dp_packet_set_l2_pad_size(p, 0);
    dp_packet_set_size(p, size);
}

static void
emitter_set_queue(struct evs_outlet *outlet, size_t i, uint32_t queue)
{
    emitter_cast(outlet)->batch[i]->md.skb_priority = queue;
}

static uint8_t *
emitter_divert(struct evs_outlet *outlet, size_t i, uint32_t route)
{
    struct evs_emitter *e = emitter_cast(outlet);
    struct dp_packet *p = e->batch[i];

    /* Or else all routes would compete for two entries of the exact match
     * cache. */
    if (dp_packet_rss_valid(p)) {
        dp_packet_set_rss_hash(p, dp_packet_get_rss_hash(p) + route);
    }
    e->diverted |= UINT32_C(1) << i;
    emitter_add(e, p);
    return dp_packet_data(p);
}

/* Returns an empty packet with room for 'size' bytes.  If packet 'i' is in a
 * DPDK buffer then so is this one, as a rule, which spares the port a copy.  A
 * wide fan-out must not drain the pool that the port receives into. */
static struct dp_packet *
emitter_alloc(const struct evs_emitter *e OVS_UNUSED, size_t size,
              size_t i OVS_UNUSED)
{
#ifdef DPDK_NETDEV
    if (i != EVS_NO_PACKET && e->batch[i]->source == DPBUF_DPDK
        && e->n < MAX_POOLED) {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(e->batch[i]->mbuf.pool);

        if (mbuf && size <= rte_pktmbuf_tailroom(mbuf)) {
            struct dp_packet *p = CONTAINER_OF(mbuf, struct dp_packet, mbuf);

            evs_reset_pooled(p);
            return p;
        }
        rte_pktmbuf_free(mbuf);
    }
#endif
    return dp_packet_new_with_headroom(size, HEADROOM);
}

static uint8_t *
emitter_emit(struct evs_outlet *outlet, size_t size, size_t i, uint32_t port)
{
    struct evs_emitter *e = emitter_cast(outlet);
    struct dp_packet *p = emitter_alloc(e, size, i);

    if (i == EVS_NO_PACKET) {
        pkt_metadata_init(&p->md, u32_to_odp(port));
    } else {
        const struct pkt_metadata *md = &e->batch[i]->md;

        pkt_metadata_init(&p->md, md->in_port.odp_port);
        p->md.pkt_mark = md->pkt_mark;
        p->md.skb_priority = md->skb_priority;
        if (flow_tnl_dst_is_set(&md->tunnel)) {
            flow_tnl_copy__(&p->md.tunnel, &md->tunnel);
        }
    }
    COVERAGE_INC(evs_emitted);
    emitter_add(e, p);
    dp_packet_set_size(p, size);
    return dp_packet_data(p);
}

void
evs_emitter_init(struct evs_emitter *e, struct dp_packet *const batch[])
{
    e->up = (struct evs_outlet) {
        .get = emitter_get,
        .shorten = emitter_shorten,
        .set_queue = emitter_set_queue,
        .divert = emitter_divert,
        .emit = emitter_emit,
    };
    e->batch = batch;
    e->diverted = 0;
    e->packets = e->stub;
    e->n = 0;
    e->allocated = ARRAY_SIZE(e->stub);
}

/* Frees the list of 'e''s packets, but not the packets. */
void
evs_emitter_destroy(struct evs_emitter *e)
{
    if (e->packets != e->stub) {
        free(e->packets);
    }
}
