/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_ENDPOINTS_H
#define EVS_ENDPOINTS_H 1

/* The addresses and ports of a UDP or TCP packet. */

#include <arpa/inet.h>
#include "evs-packet.h"

/* It has no padding, so it may be hashed and compared as bytes. */
struct evs_endpoints {
    uint8_t addresses[32]; /* The source, then at once the destination. */
    uint8_t ports[4];
    uint16_t proto;
    uint16_t ipv6;
};

/* Returns true if 'packet' is UDP or TCP, and has all of its payload. */
static inline bool
evs_packet_is_whole(const struct evs_packet *packet)
{
    return packet->payload && !packet->fragment;
}

static inline void
evs_endpoints_init(struct evs_endpoints *e, const struct evs_packet *packet)
{
    *e = (struct evs_endpoints) {.proto = packet->proto, .ipv6 = packet->ipv6};
    if (packet->ipv6) {
        memcpy(e->addresses, packet->l3 + 8, 32);
    } else {
        memcpy(e->addresses, packet->l3 + 12, 8);
    }
    memcpy(e->ports, packet->l4, sizeof e->ports);
}

/* Writes the source if 'side' is 0, or the destination if it is 1. */
static inline void
evs_endpoints_format(const struct evs_endpoints *e, int side, FILE *out)
{
    char text[INET6_ADDRSTRLEN];

    inet_ntop(e->ipv6 ? AF_INET6 : AF_INET,
              &e->addresses[side * (e->ipv6 ? 16 : 4)], text, sizeof text);
    fprintf(out, e->ipv6 ? "[%s]:%d" : "%s:%d", text,
            evs_get_be16(&e->ports[2 * side]));
}

#endif /* evs-endpoints.h */
