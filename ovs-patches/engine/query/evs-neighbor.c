/* SPDX-License-Identifier: Apache-2.0 */

/* Answers ARP and neighbor discovery for a virtual source's address. */

#include "evs-deliver.h"

enum {
    ARP_LEN = 28,
    ADVERT_LEN = 32, /* With the option that holds the MAC address. */
    SOLICITATION = 135,
    ADVERTISEMENT = 136,
};

/* Sends a frame of 'type' with 'n' more bytes back to the sender of packet
 * 'i', and returns those bytes. */
static uint8_t *
start_reply(struct evs_run *run, size_t i, struct evs_origin asker,
            uint16_t type, size_t n)
{
    uint8_t mac[6];

    memcpy(mac, asker.peer.mac, sizeof mac);
    evs_deliver_sign(run->program, &asker);
    return evs_ethernet_put(
        run->outlet->emit(run->outlet, 14 + asker.tags_len + n, i, asker.port),
        mac, &asker, type);
}

static bool
answer_arp(const struct evs_listener *l, struct evs_run *run, size_t i,
           struct evs_origin asker, const uint8_t *request, size_t n)
{
    static const uint8_t head[] = {0, 1, 8, 0, 6, 4, 0, 1};

    if (n < ARP_LEN || memcmp(request, head, sizeof head)
        || memcmp(&request[24], l->peer.ip, 4)) {
        return false;
    }

    uint8_t *reply = start_reply(run, i, asker, 0x0806, ARP_LEN);
    memcpy(reply, head, sizeof head);
    reply[7] = 2;
    memcpy(&reply[8], l->peer.mac, 6);
    memcpy(&reply[14], l->peer.ip, 4);
    memcpy(&reply[18], &request[8], 10);
    return true;
}

static bool
answer_solicitation(const struct evs_listener *l, struct evs_run *run,
                    size_t i, struct evs_origin asker, const uint8_t *l3,
                    size_t n)
{
    static const uint8_t unspecified[16];

    if (n < 40 + 24 || l3[6] != IPPROTO_ICMPV6 || l3[7] != UINT8_MAX
        || l3[40] != SOLICITATION || memcmp(&l3[48], l->peer.ip, 16)
        || !memcmp(&l3[8], unspecified, 16)) {
        return false;
    }

    uint8_t *reply = start_reply(run, i, asker, 0x86dd, 40 + ADVERT_LEN);
    evs_ipv6_put(reply, l->peer.ip, &l3[8], IPPROTO_ICMPV6, ADVERT_LEN);
    reply[7] = UINT8_MAX;

    uint8_t *advert = memset(&reply[40], 0, ADVERT_LEN);
    advert[0] = ADVERTISEMENT;
    advert[4] = 0x60; /* Solicited, and overrides. */
    memcpy(&advert[8], l->peer.ip, 16);
    advert[24] = 2;
    advert[25] = 1;
    memcpy(&advert[26], l->peer.mac, 6);

    uint64_t sum = htobe16(IPPROTO_ICMPV6) + htobe16(ADVERT_LEN);
    evs_checksum_put(&advert[2],
                     evs_checksum_add(sum, &reply[8], 32 + ADVERT_LEN));
    return true;
}

/* If packet 'i' asks for the address of 'l', answers it and returns true. */
bool
evs_neighbor_answer(const struct evs_listener *l, struct evs_run *run,
                    size_t i)
{
    struct evs_frame frame = run->outlet->get(run->outlet, i);
    struct evs_origin asker;

    if (frame.size < 14) {
        return false;
    }
    evs_origin_init(&asker, &frame, NULL);

    const uint8_t *l3 = frame.data + 14 + asker.tags_len;
    size_t n = frame.data + frame.size - l3;
    return l->ipv6 ? evs_get_be16(l3 - 2) == 0x86dd
                         && answer_solicitation(l, run, i, asker, l3, n)
                   : evs_get_be16(l3 - 2) == 0x0806
                         && answer_arp(l, run, i, asker, l3, n);
}
