/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_EXTRACT_H
#define EVS_EXTRACT_H 1

/* From a dp_packet to the engine's view of it, and to the event fields of its
 * key.  The packet's header offsets must be set, as miniflow_extract() does. */

#include "../engine/evs-names.h"
#include "../engine/evs-packet.h"
#include "dp-packet.h"
#include "evs-demand.h"

void evs_count_fragment(const struct evs_packet *);
uint64_t evs_extract_attrs(unsigned int demand, struct evs_event *,
                           struct miniflow *);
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

/* Appends the 'n' 'words' to 'mf', as those of 'evs' from index 'first' on.
 * 'evs' is last in a flow, so that nothing has to move. */
static inline void ALWAYS_INLINE
evs_miniflow_push(struct miniflow *mf, size_t first, const uint64_t words[],
                  size_t n)
{
    uint64_t *values = miniflow_values(mf) + miniflow_n_values(mf);

    flowmap_set(&mf->map, FLOW_U64_OFFSET(evs) + first, n);
    memcpy(values, words, n * sizeof *words);
}

/* Initializes 'packet' from 'p', for which evs_may_be_event() holds, and adds
 * the values that rules name to 'mf', its key.  Returns a hash of them, or 0.
 * The caller must be a worker in a batch. */
static inline uint32_t ALWAYS_INLINE
evs_extract(unsigned int demand, const struct dp_packet *p,
            struct evs_packet *packet, struct miniflow *mf)
{
    struct evs_event *event = &packet->event;
    uint64_t hash = 0;

    evs_extract_packet(p, packet);
    if (OVS_UNLIKELY(!evs_event_is_valid(event))) {
        evs_count_fragment(packet);
        return 0;
    }

    if (demand & EVS_DEMAND_TYPE) {
        uint64_t name = evs_name_of_type(&event->type);

        if (evs_names_contain(name)) {
            if (OVS_LIKELY(event->type.bytes[0] < 8)) {
                evs_miniflow_push(mf, EVS_TYPE_WORD, event->type.words, 1);
            } else {
                evs_miniflow_push(mf, EVS_TYPE_WORD, event->type.words, 4);
            }
            hash = name;
        }
    }
    if (demand & EVS_DEMAND_ATTRS) {
        hash ^= evs_extract_attrs(demand, event, mf);
    }
    return evs_name_spread(hash);
}

#endif /* evs-extract.h */
