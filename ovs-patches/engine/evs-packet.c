/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-packet.h"

enum {
    IPV6_HEADER_LEN = 40,
    MIN_EXTENSION_LEN = 8
};

/* Fills in the network-layer members of 'packet' from the 'n'-byte IPv6 packet
 * at 'l3'.  If a transport header follows its extension headers, stores where
 * and how long the rest is, and returns true. */
bool
evs_packet_skip_ipv6(struct evs_packet *packet, const uint8_t *l3, size_t n,
                     const uint8_t **l4, size_t *l4_len)
{
    if (n < IPV6_HEADER_LEN || evs_get_be16(&l3[4]) > n - IPV6_HEADER_LEN) {
        return false;
    }

    const uint8_t *p = l3 + IPV6_HEADER_LEN;
    size_t left = evs_get_be16(&l3[4]);

    packet->l3 = l3;
    packet->ipv6 = true;
    packet->proto = l3[6];
    while (left >= MIN_EXTENSION_LEN) {
        size_t len;

        if (packet->proto == IPPROTO_HOPOPTS
            || packet->proto == IPPROTO_ROUTING
            || packet->proto == IPPROTO_DSTOPTS) {
            len = ((size_t) p[1] + 1) * 8;
        } else if (packet->proto == IPPROTO_AH) {
            len = ((size_t) p[1] + 2) * 4;
        } else if (packet->proto == IPPROTO_FRAGMENT) {
            uint16_t fragment = evs_get_be16(&p[2]);

            packet->fragment |= fragment != 0;
            if (fragment & 0xfff8) {
                packet->proto = p[0];
                return false;
            }
            len = 8;
        } else {
            *l4 = p;
            *l4_len = left;
            return true;
        }

        if (len > left) {
            break;
        }
        packet->proto = p[0];
        p += len;
        left -= len;
    }
    return false;
}
