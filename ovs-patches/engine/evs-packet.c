/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-packet.h"

enum {
    IPV6_HEADER_LEN = 40,
    MIN_EXTENSION_LEN = 8
};

/* Fills in the network-layer members of 'packet' from the 'n'-byte IPv6 packet
 * at 'l3'.  If a transport header follows its extension headers, stores where
 * and how long the rest is, and returns true. */
static bool
skip_ipv6(struct evs_packet *packet, const uint8_t *l3, size_t n,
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

/* evs_packet_init() for any packet. */
void
evs_packet_init_slow(struct evs_packet *packet, const uint8_t *l3, size_t n,
                     bool ipv6)
{
    const uint8_t *l4;
    size_t l4_len;

    evs_packet_clear(packet);
    if (ipv6) {
        if (!skip_ipv6(packet, l3, n, &l4, &l4_len)) {
            return;
        }
    } else {
        if (n < 20) {
            return;
        }

        size_t header_len = (size_t) (l3[0] & 15) * 4;
        size_t total_len = evs_get_be16(&l3[2]);
        if (header_len < 20 || header_len > total_len || total_len > n) {
            return;
        }
        packet->l3 = l3;
        packet->proto = l3[9];

        uint16_t fragment = evs_get_be16(&l3[6]) & 0x3fff;
        if (fragment) {
            packet->fragment = true;
            if (fragment & 0x1fff) {
                return;
            }
        }
        l4 = l3 + header_len;
        l4_len = total_len - header_len;
    }

    if (packet->proto == IPPROTO_UDP && l4_len >= 8) {
        size_t udp_len = packet->fragment ? l4_len : evs_get_be16(&l4[4]);

        if (udp_len >= 8 && udp_len <= l4_len) {
            packet->l4 = l4;
            packet->payload = l4 + 8;
            packet->payload_len = udp_len - 8;
            if (!packet->fragment) {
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
