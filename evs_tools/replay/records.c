/* SPDX-License-Identifier: Apache-2.0 */

/* Turns a capture into data for the switch's "replay" command:
 *
 *     records CAPTURE PORT
 *
 * Each IP packet, but for TCP, becomes a record of an Ethernet frame that
 * comes in at PORT.  The records are written in batches, each after its size
 * as 8 big-endian bytes. */

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include "capture.h"

#define BATCH_SIZE (1 << 20) /* A batch ends once it has this many bytes. */
#define RECORD_HEAD_LEN 16
#define ETH_HEADER_LEN 14
#define MAX_FRAME UINT16_MAX /* That the datapath takes. */

static uint8_t batch[BATCH_SIZE + RECORD_HEAD_LEN + MAX_FRAME];
static size_t batch_size;

static void
write_batch(void)
{
    uint8_t head[8];

    evs_put_be64(head, batch_size);
    if (batch_size
        && (!fwrite(head, sizeof head, 1, stdout)
            || !fwrite(batch, batch_size, 1, stdout) || fflush(stdout))) {
        err(EXIT_FAILURE, "cannot write");
    }
    batch_size = 0;
}

static void
add_record(const struct capture *c, uint64_t port)
{
    static const uint8_t macs[12] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1};
    bool ipv6 = c->ip[0] >> 4 == 6;
    size_t n = c->ip_len;
    uint8_t *record = batch + batch_size, *frame = record + RECORD_HEAD_LEN;

    evs_put_be64(record, c->time_ns);
    evs_put_be64(record + 8, port << 32 | (ETH_HEADER_LEN + n));
    memcpy(frame, macs, sizeof macs);
    frame[12] = ipv6 ? 0x86 : 0x08;
    frame[13] = ipv6 ? 0xdd : 0x00;
    memcpy(frame + ETH_HEADER_LEN, c->ip, n);
    batch_size += RECORD_HEAD_LEN + ETH_HEADER_LEN + n;
}

int
main(int argc, char *argv[])
{
    struct capture c;

    if (argc != 3) {
        errx(EXIT_FAILURE, "usage: records CAPTURE PORT");
    }

    uint64_t port = strtoul(argv[2], NULL, 10);
    capture_open(&c, argv[1]);
    while (capture_next_ip(&c)) {
        if (c.ip[c.ip[0] >> 4 == 6 ? 6 : 9] == IPPROTO_TCP) {
            continue;
        } else if (c.cut) {
            write_batch();
            errx(EXIT_FAILURE,
                 "%s: only the start of packet %" PRIu64 " was captured; "
                 "capture whole packets, as tcpdump -s 0 does",
                 c.name, c.n_packets);
        } else if (ETH_HEADER_LEN + c.ip_len > MAX_FRAME) {
            write_batch();
            errx(EXIT_FAILURE,
                 "%s: packet %" PRIu64 " has over %d bytes, which is more "
                 "than a switch takes",
                 c.name, c.n_packets, MAX_FRAME - ETH_HEADER_LEN);
        }
        add_record(&c, port);
        if (batch_size >= BATCH_SIZE) {
            write_batch();
        }
    }
    write_batch();
    capture_close(&c);
    return c.damaged ? EXIT_FAILURE : EXIT_SUCCESS;
}
