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
    *c = (struct capture){name, .pcap = pcap_fopen_offline(file, error)};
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

    uint16_t type = evs_read16(frame + link->ether_type);
    while ((type == 0x8100 || type == 0x88a8) && offset + 4 <= size) {
        type = evs_read16(frame + offset + 2);
        offset += 4;
    }
    return type == 0x0800 || type == 0x86dd ? offset : size;
}

/* Reads on to the next UDP or TCP packet, which becomes the 'n_packets'th,
 * copies it into 'copy' and points 's' there.  Returns false at the end of the
 * file, or at damage in it, which it reports. */
bool
capture_next(struct capture *c, struct evs_segment *s, uint8_t copy[])
{
    struct pcap_pkthdr *header;
    const uint8_t *frame;
    int status;

    while ((status = pcap_next_ex(c->pcap, &header, &frame)) == 1) {
        size_t offset = find_ip(c->link, frame, header->caplen);
        size_t size = header->caplen - offset;

        c->n_packets++;
        c->n_cut += header->caplen < header->len || size > CAPTURE_MAX_PACKET;
        size = size < CAPTURE_MAX_PACKET ? size : CAPTURE_MAX_PACKET;
        if (evs_segment_parse(s, memcpy(copy, frame + offset, size), size)) {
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

void
capture_close(struct capture *c)
{
    pcap_close(c->pcap);
}
