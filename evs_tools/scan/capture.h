/* SPDX-License-Identifier: Apache-2.0 */

#ifndef CAPTURE_H
#define CAPTURE_H 1

/* Reads the IP packets of a pcap or pcapng file. */

#include "evs-endpoints.h"

struct capture {
    const char *name;
    struct pcap *pcap;
    const struct link *link;

    /* The packet last read.  'ip' is valid until the next is. */
    int64_t time_ns;
    const uint8_t *ip;
    size_t ip_len; /* With any padding. */
    bool cut;

    /* So far. */
    uint64_t n_packets;
    uint64_t n_cut; /* Packets of which the file holds only the start. */
    bool damaged;
};

void capture_open(struct capture *, const char *name);
bool capture_next_ip(struct capture *);
bool capture_next(struct capture *, struct evs_packet *, uint8_t copy[]);
void capture_close(struct capture *);

/* Room that capture_next() needs for the largest IP packet. */
#define CAPTURE_MAX_PACKET (40 + 65535)

#endif /* capture.h */
