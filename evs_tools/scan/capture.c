/* SPDX-License-Identifier: Apache-2.0 */

#include "capture.h"

#include <err.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

/* Where the EtherType is, if there is one, and where the header ends. */
static const struct link {
    int type;
    int ether_type;
    size_t header;
} links[] = {
    {DLT_EN10MB, 12, 14}, {DLT_LINUX_SLL, 14, 16}, {DLT_LINUX_SLL2, 0, 20},
    {DLT_NULL, -1, 4},    {DLT_LOOP, -1, 4},       {DLT_RAW, -1, 0},
    {DLT_IPV4, -1, 0},    {DLT_IPV6, -1, 0},
};

/* Opens the file 'name', or standard input for "-".  Exits on failure. */
void
capture_open(struct capture *c, const char *name)
{
    FILE *file = strcmp(name, "-") ? fopen(name, "rb") : stdin;
    char error[PCAP_ERRBUF_SIZE];

    if (!file) {
        err(EXIT_FAILURE, "%s", name);
    }
    *c = (struct capture) {.name = name};
    c->pcap = pcap_fopen_offline_with_tstamp_precision(
        file, PCAP_TSTAMP_PRECISION_NANO, error);
    if (!c->pcap) {
        errx(EXIT_FAILURE, "%s: not a pcap or pcapng file (%s)", name, error);
    }

    int type = pcap_datalink(c->pcap);
    for (size_t i = 0; i < sizeof links / sizeof *links; i++) {
        if (links[i].type == type) {
            c->link = &links[i];
            return;
        }
    }
    errx(EXIT_FAILURE, "%s: cannot read the link type %s", name,
         pcap_datalink_val_to_description_or_dlt(type));
}

/* Returns the offset of the IP header in 'frame', or 'size' if it has none. */
static size_t
find_ip(const struct link *link, const uint8_t *frame, size_t size)
{
    size_t offset = link->header;

    if (offset >= size) {
        return size;
    } else if (link->ether_type < 0) {
        return offset;
    }

    uint16_t type = evs_get_be16(frame + link->ether_type);
    while ((type == 0x8100 || type == 0x88a8) && offset + 4 <= size) {
        type = evs_get_be16(frame + offset + 2);
        offset += 4;
    }
    return type == 0x0800 || type == 0x86dd ? offset : size;
}

/* Parses a 'copy' of the 'size' bytes at 'ip' as the switch would, and returns
 * true if they are whole UDP or TCP.  If they were 'cut' short, so is the
 * payload. */
static bool
parse(struct evs_packet *packet, uint8_t copy[], const uint8_t *ip,
      size_t size, bool cut)
{
    bool ipv6 = ip[0] >> 4 == 6;
    size_t uncounted = ipv6 ? 40 : 0;
    uint8_t *length = copy + (ipv6 ? 4 : 2);

    size = size < uncounted + UINT16_MAX ? size : uncounted + UINT16_MAX;
    memcpy(copy, ip, size);
    if (!evs_get_be16(length) && size > uncounted) {
        /* It was captured before the NIC segmented it. */
        length[0] = (size - uncounted) >> 8;
        length[1] = size - uncounted;
    }

    size_t total = uncounted + evs_get_be16(length);
    if (cut && total > size) {
        memset(copy + size, 0, total - size);
    }
    evs_packet_init(packet, copy, cut && total > size ? total : size, ipv6);
    if (!evs_packet_is_whole(packet) || packet->payload > copy + size) {
        return false;
    } else if (packet->payload + packet->payload_len > copy + size) {
        packet->payload_len = copy + size - packet->payload;
    }
    return true;
}

/* Reads on to the next IP packet, which becomes the 'n_packets'th.  Returns
 * false at the end of the file, or at damage in it, which it reports. */
bool
capture_next_ip(struct capture *c)
{
    struct pcap_pkthdr *header;
    const uint8_t *frame;
    int status;

    while ((status = pcap_next_ex(c->pcap, &header, &frame)) == 1) {
        size_t offset = find_ip(c->link, frame, header->caplen);

        c->time_ns =
            header->ts.tv_sec * UINT64_C(1000000000) + header->ts.tv_usec;
        c->ip = frame + offset;
        c->ip_len = header->caplen - offset;
        c->cut = header->caplen < header->len;
        c->n_packets++;
        c->n_cut += c->cut;
        if (c->ip_len >= 20 && (c->ip[0] >> 4 == 4 || c->ip[0] >> 4 == 6)) {
            return true;
        }
    }
    if (status != PCAP_ERROR_BREAK) {
        warnx("%s: after packet %" PRIu64 ": %s", c->name, c->n_packets,
              pcap_geterr(c->pcap));
        c->damaged = true;
    }
    return false;
}

/* Reads on to the next whole UDP or TCP packet, copies it into 'copy' and
 * points 'packet' there. */
bool
capture_next(struct capture *c, struct evs_packet *packet, uint8_t copy[])
{
    while (capture_next_ip(c)) {
        if (parse(packet, copy, c->ip, c->ip_len, c->cut)) {
            return true;
        }
    }
    return false;
}

void
capture_close(struct capture *c)
{
    pcap_close(c->pcap);
}
