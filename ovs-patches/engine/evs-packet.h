/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_PACKET_H
#define EVS_PACKET_H 1

/* What a gate sees of a packet.  It belongs to one thread, and points into
 * the packet's bytes. */

#include <netinet/in.h>
#include "evs-event.h"

struct evs_packet {
    struct evs_event event; /* Valid only in a whole UDP datagram. */

    /* Each is NULL if the packet lacks it or is malformed.  'payload' is that
     * of UDP or TCP, without padding; of a first fragment, the part there. */
    const uint8_t *l3;
    const uint8_t *l4;
    const uint8_t *payload;
    uint32_t payload_len;

    uint8_t proto; /* IPPROTO_*, if 'l3' is set. */
    bool ipv6;
    bool fragment;

    uint32_t mark; /* 'pkt_mark', for operators with EVS_OP_MARKS. */
};

bool evs_packet_skip_ipv6(struct evs_packet *, const uint8_t *l3, size_t n,
                          const uint8_t **l4, size_t *l4_len);

/* Initializes 'packet' as one that is not IP. */
EVS_INLINE void
evs_packet_clear(struct evs_packet *packet)
{
    evs_event_clear(&packet->event);
    packet->l3 = packet->l4 = packet->payload = NULL;
    packet->payload_len = 0;
    packet->proto = 0;
    packet->ipv6 = packet->fragment = false;
}

/* Initializes 'packet' from the 'n'-byte 'payload' of a UDP datagram whose
 * headers are gone, as after recv(). */
static inline void
evs_packet_init_udp(struct evs_packet *packet, const uint8_t *payload,
                    size_t n)
{
    evs_packet_clear(packet);
    packet->proto = IPPROTO_UDP;
    packet->payload = payload;
    packet->payload_len = n;
    evs_event_parse(&packet->event, payload, n);
}

/* Initializes 'packet' from the 'n' bytes at 'l3', an IPv4 or IPv6 packet
 * followed by any padding. */
EVS_INLINE void
evs_packet_init(struct evs_packet *packet, const uint8_t *l3, size_t n,
                bool ipv6)
{
    const uint8_t *l4;
    size_t l4_len;

    evs_packet_clear(packet);
    if (EVS_UNLIKELY(ipv6)) {
        const uint8_t *next;
        size_t next_len;

        if (!evs_packet_skip_ipv6(packet, l3, n, &next, &next_len)) {
            return;
        }
        l4 = next;
        l4_len = next_len;
    } else {
        if (EVS_UNLIKELY(n < 20)) {
            return;
        }

        size_t header_len = (size_t) (l3[0] & 15) * 4;
        size_t total_len = evs_get_be16(&l3[2]);
        if (EVS_UNLIKELY(header_len < 20 || header_len > total_len
                         || total_len > n)) {
            return;
        }
        packet->l3 = l3;
        packet->proto = l3[9];

        uint16_t fragment = evs_get_be16(&l3[6]) & 0x3fff;
        if (EVS_UNLIKELY(fragment)) {
            packet->fragment = true;
            if (fragment & 0x1fff) {
                return;
            }
        }
        l4 = l3 + header_len;
        l4_len = total_len - header_len;
    }

    if (EVS_LIKELY(packet->proto == IPPROTO_UDP && l4_len >= 8)) {
        size_t udp_len = packet->fragment ? l4_len : evs_get_be16(&l4[4]);

        if (EVS_LIKELY(udp_len >= 8 && udp_len <= l4_len)) {
            packet->l4 = l4;
            packet->payload = l4 + 8;
            packet->payload_len = udp_len - 8;
            if (EVS_LIKELY(!packet->fragment)) {
                evs_event_parse(&packet->event, l4 + 8, udp_len - 8);
            }
        }
    } else if (packet->proto == IPPROTO_TCP && l4_len >= 20) {
        size_t header_len = (size_t) (l4[12] >> 4) * 4;

        if (header_len >= 20 && header_len <= l4_len) {
            packet->l4 = l4;
            packet->payload = l4 + header_len;
            packet->payload_len = l4_len - header_len;
        }
    }
}

#endif /* evs-packet.h */
