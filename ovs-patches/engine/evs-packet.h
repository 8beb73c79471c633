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

void evs_packet_init_slow(struct evs_packet *, const uint8_t *l3, size_t n,
                          bool ipv6);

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
    if (EVS_LIKELY(!ipv6 && n >= 28 && l3[0] == 0x45 && l3[9] == IPPROTO_UDP
                   && !(evs_get_be16(&l3[6]) & 0x3fff))) {
        size_t total_len = evs_get_be16(&l3[2]);
        size_t udp_len = evs_get_be16(&l3[24]);

        if (EVS_LIKELY(total_len <= n && udp_len + 20 == total_len
                       && udp_len >= 8)) {
            packet->l3 = l3;
            packet->l4 = l3 + 20;
            packet->payload = l3 + 28;
            packet->payload_len = udp_len - 8;
            packet->proto = IPPROTO_UDP;
            packet->ipv6 = packet->fragment = false;
            evs_event_parse(&packet->event, l3 + 28, udp_len - 8);
            return;
        }
    }
    evs_packet_init_slow(packet, l3, n, ipv6);
}

#endif /* evs-packet.h */
