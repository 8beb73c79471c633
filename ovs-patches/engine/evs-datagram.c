/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-datagram.h"

enum {
    ETH_LEN = 14,
    IPV4_LEN = 20,
    IPV6_LEN = 40,
    FRAGMENT_LEN = 8,
    UDP_LEN = 8,
    HOP_LIMIT = 64,
};

/* Packets point to constant bytes, but those of an outlet may be written. */
#define WRITABLE(P) ((uint8_t *) (uintptr_t) (P))

static void
put_be16(uint8_t *p, unsigned int x)
{
    p[0] = x >> 8;
    p[1] = x;
}

/* Adds the 'n' bytes at 'p' to 'sum', an Internet checksum in the making.  Its
 * words are in the processor's byte order, which makes no difference. */
uint64_t
evs_checksum_add(uint64_t sum, const uint8_t *p, size_t n)
{
    uint32_t word;

    for (; n >= 4; n -= 4, p += 4) {
        memcpy(&word, p, 4);
        sum += word;
    }
    if (n) {
        uint8_t rest[4] = {p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0};

        memcpy(&word, rest, 4);
        sum += word;
    }
    return sum;
}

static uint16_t
fold(uint64_t sum)
{
    sum = (sum & UINT32_MAX) + (sum >> 32);
    sum = (sum & UINT16_MAX) + (sum >> 16);
    sum = (sum & UINT16_MAX) + (sum >> 16);
    return sum + (sum >> 16);
}

/* Stores the checksum of 'sum'.  It is never 0, which in UDP means none. */
void
evs_checksum_put(uint8_t *to, uint64_t sum)
{
    uint16_t checksum = ~fold(sum);

    checksum = checksum ? checksum : UINT16_MAX;
    memcpy(to, &checksum, 2);
}

/* Corrects the checksum at 'p' for a change that added 'delta' to its sum. */
static void
adjust_checksum(uint8_t *p, uint64_t delta)
{
    uint16_t old;

    memcpy(&old, p, 2);
    evs_checksum_put(p, delta + (uint16_t) ~old);
}

/* Copies 'n' bytes, a multiple of 2, and returns what that adds to a sum. */
EVS_INLINE uint64_t
replace(uint8_t *to, const uint8_t *from, size_t n)
{
    uint64_t delta = 0;

    for (size_t i = 0; i < n; i += 4) {
        size_t width = n - i < 4 ? 2 : 4;
        uint32_t old = 0, new = 0;

        memcpy(&old, to + i, width);
        memcpy(&new, from + i, width);
        memcpy(to + i, &new, width);
        delta += (uint64_t) ~old + new;
    }
    return delta;
}

static void
replace_in_ipv4(uint8_t *l3, size_t offset, unsigned int value)
{
    uint8_t bytes[2];

    put_be16(bytes, value);
    adjust_checksum(&l3[10], replace(&l3[offset], bytes, 2));
}

/* Initializes 'origin' as the sender of 'frame'.  'packet' is its IP packet,
 * or NULL if it has none. */
void
evs_origin_init(struct evs_origin *origin, const struct evs_frame *frame,
                const struct evs_packet *packet)
{
    *origin = (struct evs_origin) {.port = frame->port, .mtu = EVS_MTU};
    memcpy(origin->peer.mac, frame->data + 6, 6);

    const uint8_t *tag = frame->data + 12;
    while (origin->tags_len < EVS_MAX_TAGS_LEN
           && tag + 6 <= frame->data + frame->size
           && (evs_get_be16(tag) == 0x8100 || evs_get_be16(tag) == 0x88a8)) {
        memcpy(&origin->tags[origin->tags_len], tag, 4);
        origin->tags_len += 4;
        tag += 4;
    }

    if (packet) {
        const uint8_t *l3 = packet->l3;

        origin->ipv6 = packet->ipv6;
        if (packet->ipv6) {
            memcpy(origin->peer.ip, &l3[8], 16);
            origin->tos = evs_get_be16(l3) >> 4;
        } else {
            memcpy(origin->peer.ip, &l3[12], 4);
            origin->tos = l3[1];
        }
        if (packet->payload) {
            size_t len = packet->payload + packet->payload_len - l3;

            memcpy(origin->peer.port, packet->l4, 2);
            if (len > EVS_MTU && len <= frame->size) {
                origin->mtu = len < UINT16_MAX ? len : UINT16_MAX;
            }
        }
    }
}

/* Writes an Ethernet header, with tags, and returns its end. */
uint8_t *
evs_ethernet_put(uint8_t *frame, const uint8_t dst[6],
                 const struct evs_origin *origin, uint16_t type)
{
    memcpy(frame, dst, 6);
    memcpy(frame + 6, origin->peer.mac, 6);
    if (origin->tags_len) {
        memcpy(frame + 12, origin->tags, origin->tags_len);
    }
    put_be16(frame + 12 + origin->tags_len, type);
    return frame + ETH_LEN + origin->tags_len;
}

/* Writes an IPv6 header for 'len' bytes of 'proto'. */
void
evs_ipv6_put(uint8_t *l3, const uint8_t src[16], const uint8_t dst[16],
             uint8_t proto, size_t len)
{
    memset(l3, 0, 4);
    l3[0] = 0x60;
    put_be16(&l3[4], len);
    l3[6] = proto;
    l3[7] = HOP_LIMIT;
    memcpy(&l3[8], src, 16);
    memcpy(&l3[24], dst, 16);
}

static void
set_ipv6_class(uint8_t *l3, uint8_t tos)
{
    put_be16(l3, (evs_get_be16(l3) & 0xf00f) | tos << 4);
}

/* Completes the header at 'udp', which has its ports, for 'payload'. */
static void
finish_udp(uint8_t *udp, const uint8_t *src, const uint8_t *dst, bool ipv6,
           const uint8_t *payload, size_t n)
{
    size_t address_len = ipv6 ? 16 : 4;
    uint64_t sum = htobe16(IPPROTO_UDP) + htobe16(UDP_LEN + n);

    put_be16(&udp[4], UDP_LEN + n);
    sum = evs_checksum_add(sum, src, address_len);
    sum = evs_checksum_add(sum, dst, address_len);
    sum = evs_checksum_add(sum, udp, 6);
    evs_checksum_put(&udp[6], evs_checksum_add(sum, payload, n));
}

/* One IP packet's share of a datagram. */
struct piece {
    size_t offset, len;
    bool more;
    uint32_t id; /* 0 if the datagram is whole. */
};

/* Writes the IP header of 'piece' at 'l3', and returns its end. */
static uint8_t *
put_ip(uint8_t *l3, const struct evs_origin *from, const struct evs_peer *to,
       const struct piece *piece)
{
    if (!from->ipv6) {
        l3[0] = 0x45;
        l3[1] = from->tos;
        put_be16(&l3[2], IPV4_LEN + piece->len);
        put_be16(&l3[4], piece->id);
        put_be16(&l3[6], piece->more << 13 | piece->offset / 8);
        l3[8] = HOP_LIMIT;
        l3[9] = IPPROTO_UDP;
        put_be16(&l3[10], 0);
        memcpy(&l3[12], from->peer.ip, 4);
        memcpy(&l3[16], to->ip, 4);
        evs_checksum_put(&l3[10], evs_checksum_add(0, l3, IPV4_LEN));
        return l3 + IPV4_LEN;
    }

    size_t extension = piece->id ? FRAGMENT_LEN : 0;
    evs_ipv6_put(l3, from->peer.ip, to->ip,
                 extension ? IPPROTO_FRAGMENT : IPPROTO_UDP,
                 extension + piece->len);
    set_ipv6_class(l3, from->tos);
    if (extension) {
        put_be16(&l3[IPV6_LEN], IPPROTO_UDP << 8);
        put_be16(&l3[IPV6_LEN + 2], piece->offset | piece->more);
        memcpy(&l3[IPV6_LEN + 4], &piece->id, 4);
    }
    return l3 + IPV6_LEN + extension;
}

/* Sends the 'n' <= EVS_MAX_PAYLOAD bytes of 'payload', in fragments if they do
 * not fit the MTU.  'i' is the packet that gave rise to it, or
 * EVS_NO_PACKET. */
void
evs_datagram_send(struct evs_outlet *outlet, size_t i,
                  const struct evs_origin *from, const struct evs_peer *to,
                  const uint8_t *payload, size_t n)
{
    static uint32_t n_fragmented;
    size_t ip_len = from->ipv6 ? IPV6_LEN : IPV4_LEN;
    size_t total = UDP_LEN + n, room = total;
    struct piece piece = {0};
    uint8_t udp[UDP_LEN];

    memcpy(&udp[0], from->peer.port, 2);
    memcpy(&udp[2], to->port, 2);
    finish_udp(udp, from->peer.ip, to->ip, from->ipv6, payload, n);
    if (ip_len + total > from->mtu) {
        ip_len += from->ipv6 ? FRAGMENT_LEN : 0;
        room = (from->mtu - ip_len) / 8 * 8;
        piece.id = __atomic_add_fetch(&n_fragmented, 1, __ATOMIC_RELAXED)
                   | UINT32_C(1) << 31;
    }

    for (; piece.offset < total; piece.offset += room) {
        piece.more = total - piece.offset > room;
        piece.len = piece.more ? room : total - piece.offset;

        size_t size = ETH_LEN + from->tags_len + ip_len + piece.len;
        uint8_t *p = outlet->emit(outlet, size, i, from->port);
        p = evs_ethernet_put(p, to->mac, from, from->ipv6 ? 0x86dd : 0x0800);
        p = put_ip(p, from, to, &piece);
        if (piece.offset) {
            memcpy(p, payload + piece.offset - UDP_LEN, piece.len);
        } else {
            memcpy(p, udp, UDP_LEN);
            memcpy(p + UDP_LEN, payload, piece.len - UDP_LEN);
        }
    }
}

/* Writes the headers of an IP packet with 'len' bytes of UDP, and returns
 * their end. */
uint8_t *
evs_datagram_put_headers(uint8_t *frame, const struct evs_origin *from,
                         const struct evs_peer *to, size_t len)
{
    frame =
        evs_ethernet_put(frame, to->mac, from, from->ipv6 ? 0x86dd : 0x0800);
    return put_ip(frame, from, to, &(struct piece) {.len = len});
}

/* Returns false if the datagram 'packet' has a checksum, and that is wrong. */
bool
evs_datagram_is_intact(const struct evs_packet *packet)
{
    const uint8_t *l3 = packet->l3;
    uint8_t udp[UDP_LEN];

    memcpy(udp, packet->l4, sizeof udp);
    finish_udp(udp, &l3[packet->ipv6 ? 8 : 12], &l3[packet->ipv6 ? 24 : 16],
               packet->ipv6, packet->payload, packet->payload_len);
    return !evs_get_be16(&packet->l4[6]) || !memcmp(udp, packet->l4, UDP_LEN);
}

/* Addresses the datagram 'packet', which is in 'frame', to 'to'. */
void
evs_datagram_redirect(uint8_t *frame, const struct evs_packet *packet,
                      const struct evs_peer *to)
{
    uint8_t *l3 = WRITABLE(packet->l3), *udp = WRITABLE(packet->l4);
    uint64_t delta;

    memcpy(frame, to->mac, 6);
    if (packet->ipv6) {
        delta = replace(&l3[24], to->ip, 16);
    } else {
        delta = replace(&l3[16], to->ip, 4);
        adjust_checksum(&l3[10], delta);
    }
    delta += replace(&udp[2], to->port, 2);
    if (udp[6] | udp[7]) {
        adjust_checksum(&udp[6], delta);
    }
}

/* Gives 'packet', the 'i'th of 'outlet', the shorter 'payload'. */
void
evs_datagram_shorten(struct evs_outlet *outlet, size_t i,
                     const struct evs_packet *packet, const uint8_t *payload,
                     size_t n)
{
    uint8_t *l3 = WRITABLE(packet->l3), *udp = WRITABLE(packet->l4);
    const uint8_t *end = packet->payload + n;

    memmove(udp + UDP_LEN, payload, n);
    if (packet->ipv6) {
        put_be16(&l3[4], end - l3 - IPV6_LEN);
        finish_udp(udp, &l3[8], &l3[24], true, packet->payload, n);
    } else {
        replace_in_ipv4(l3, 2, end - l3);
        finish_udp(udp, &l3[12], &l3[16], false, packet->payload, n);
    }
    outlet->shorten(outlet, i, end - outlet->get(outlet, i).data);
}

void
evs_datagram_set_dscp(const struct evs_packet *packet, uint8_t dscp)
{
    uint8_t *l3 = WRITABLE(packet->l3);

    if (packet->ipv6) {
        set_ipv6_class(l3, dscp << 2 | (l3[1] >> 4 & 3));
    } else {
        replace_in_ipv4(l3, 0, l3[0] << 8 | dscp << 2 | (l3[1] & 3));
    }
}
