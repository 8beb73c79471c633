/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_SEGMENT_H
#define EVS_SEGMENT_H 1

/* The payload of a UDP datagram or a TCP segment, and the headers about it. */

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct evs_segment {
    const uint8_t *addresses; /* The source, then the destination. */
    const uint8_t *l4;        /* The UDP or TCP header. */
    const uint8_t *data;
    uint16_t len;
    uint8_t address_len; /* 4 or 16. */
    bool tcp;
};

static inline uint16_t
evs_read16(const uint8_t *p)
{
    return p[0] << 8 | p[1];
}

static inline uint32_t
evs_read32(const uint8_t *p)
{
    return (uint32_t) evs_read16(p) << 16 | evs_read16(p + 2);
}

/* Skips the extension headers of the IPv6 packet in the 'size' bytes at 'ip'.
 * Returns the offset of what follows and sets '*protocol' to its kind, which
 * is IPPROTO_FRAGMENT if that is only part of a datagram. */
static inline size_t
evs_skip_ipv6_headers(const uint8_t *ip, size_t size, uint8_t *protocol)
{
    size_t offset = 40;

    for (*protocol = ip[6]; offset + 8 <= size;) {
        const uint8_t *header = ip + offset;

        if (*protocol == IPPROTO_HOPOPTS || *protocol == IPPROTO_ROUTING
            || *protocol == IPPROTO_DSTOPTS) {
            offset += 8 * (header[1] + 1);
        } else if (*protocol == IPPROTO_AH) {
            offset += 4 * (header[1] + 2);
        } else if (*protocol == IPPROTO_FRAGMENT
                   && !(evs_read16(header + 2) & 0xfff9)) {
            offset += 8;
        } else {
            break;
        }
        *protocol = header[0];
    }
    return offset;
}

/* Fills in 's' from the IPv4 or IPv6 packet in the 'size' bytes at 'ip'.
 * Returns false if it is a fragment, malformed, or neither UDP nor TCP.  Of a
 * packet that is cut short, as in a capture, 's' gets what there is. */
static inline bool
evs_segment_parse(struct evs_segment *s, const uint8_t *ip, size_t size)
{
    size_t offset, total;
    uint8_t protocol;

    if (size >= 20 && ip[0] >> 4 == 4 && !(evs_read16(ip + 6) & 0x3fff)) {
        /* A packet that is left for the NIC to segment may have length 0. */
        total = evs_read16(ip + 2) ? evs_read16(ip + 2) : UINT16_MAX;
        size = total < size ? total : size;
        offset = 4 * (ip[0] & 15);
        protocol = ip[9];
        s->addresses = ip + 12;
        s->address_len = 4;
    } else if (size >= 40 && ip[0] >> 4 == 6) {
        total = 40 + (evs_read16(ip + 4) ? evs_read16(ip + 4) : UINT16_MAX);
        size = total < size ? total : size;
        offset = evs_skip_ipv6_headers(ip, size, &protocol);
        s->addresses = ip + 8;
        s->address_len = 16;
    } else {
        return false;
    }

    size_t header;
    if (offset < 20 || offset + 8 > size) {
        return false;
    }
    size -= offset;
    s->l4 = ip + offset;
    s->tcp = protocol == IPPROTO_TCP;
    if (protocol == IPPROTO_UDP) {
        total = evs_read16(s->l4 + 4);
        size = total < size ? total : size;
        header = 8;
    } else if (s->tcp && size >= 20 && s->l4[12] >> 4 >= 5) {
        header = 4 * (s->l4[12] >> 4);
    } else {
        return false;
    }
    if (header > size) {
        return false;
    }
    s->data = s->l4 + header;
    s->len = size - header;
    return true;
}

#endif /* evs-segment.h */
