/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_DATAGRAM_H
#define EVS_DATAGRAM_H 1

/* Builds and rewrites UDP datagrams, with their lengths and checksums. */

#include "evs-outlet.h"
#include "evs-packet.h"

#define EVS_MTU 1500
#define EVS_MAX_PAYLOAD 65507
#define EVS_MAX_TAGS_LEN 8

/* One end of a datagram.  All in network byte order. */
struct evs_peer {
    uint8_t ip[16]; /* IPv4 takes the first 4 bytes. */
    uint8_t mac[6];
    uint8_t port[2];
};

/* Where a datagram comes from. */
struct evs_origin {
    struct evs_peer peer;
    uint32_t port; /* In the datapath, or EVS_ANY_PORT. */
    uint16_t mtu;
    bool ipv6;
    uint8_t tos;
    uint8_t tags_len;
    uint8_t tags[EVS_MAX_TAGS_LEN]; /* VLAN tags. */
};

void evs_origin_init(struct evs_origin *, const struct evs_frame *,
                     const struct evs_packet *);

uint8_t *evs_ethernet_put(uint8_t *frame, const uint8_t dst[6],
                          const struct evs_origin *, uint16_t type);
void evs_ipv6_put(uint8_t *l3, const uint8_t src[16], const uint8_t dst[16],
                  uint8_t proto, size_t len);
uint64_t evs_checksum_add(uint64_t sum, const uint8_t *, size_t n);
void evs_checksum_put(uint8_t *to, uint64_t sum);

void evs_datagram_send(struct evs_outlet *, size_t i,
                       const struct evs_origin *, const struct evs_peer *to,
                       const uint8_t *payload, size_t n);
uint8_t *evs_datagram_put_headers(uint8_t *frame, const struct evs_origin *,
                                  const struct evs_peer *to, size_t len);
bool evs_datagram_is_intact(const struct evs_packet *);
void evs_datagram_redirect(uint8_t *frame, const struct evs_packet *,
                           const struct evs_peer *to);
void evs_datagram_shorten(struct evs_outlet *, size_t i,
                          const struct evs_packet *, const uint8_t *payload,
                          size_t n);
void evs_datagram_set_dscp(const struct evs_packet *, uint8_t dscp);

#endif /* evs-datagram.h */
