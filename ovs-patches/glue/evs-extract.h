/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_EXTRACT_H
#define EVS_EXTRACT_H 1

/* From a dp_packet to the engine's view of it, and to the event fields of its
 * key.  The packet's header offsets must be set, as miniflow_extract() does.
 */

#include "../engine/evs-names.h"
#include "../engine/evs-packet.h"
#include "dp-packet.h"
#include "evs-demand.h"

void evs_extract_attrs(unsigned int demand, struct evs_event *,
                       uint64_t evs[]);
void evs_extract_fields(unsigned int demand, struct evs_packet *,
                        uint64_t evs[]);
void evs_count_fragment(const struct evs_packet *);
uint32_t evs_miniflow_append(struct miniflow *, const uint64_t evs[]);
void evs_miniflow_extract(const struct dp_packet *, struct miniflow *);

static inline void ALWAYS_INLINE
evs_extract_packet(const struct dp_packet *p, struct evs_packet *packet)
{
    size_t size = dp_packet_size(p);

    if (OVS_LIKELY(p->l4_ofs != UINT16_MAX && p->l2_5_ofs == UINT16_MAX
                   && p->l3_ofs < size)) {
        const uint8_t *l3 = (const uint8_t *) dp_packet_data(p) + p->l3_ofs;
        uint16_t type = p->l3_ofs >= ETH_HEADER_LEN ? evs_get_be16(l3 - 2)
                                                    : ntohl(p->packet_type);

        evs_packet_init(packet, l3, size - p->l3_ofs, type == ETH_TYPE_IPV6);
    } else {
        evs_packet_clear(packet);
    }
}

/* A quick test that rules out most packets. */
static inline bool
evs_may_be_event(const struct dp_packet *p)
{
    size_t ofs = p->l4_ofs + UDP_HEADER_LEN;

    return ofs < dp_packet_size(p)
           && evs_event_may_start_with(
               ((const uint8_t *) dp_packet_data(p))[ofs]);
}

#endif /* evs-extract.h */
