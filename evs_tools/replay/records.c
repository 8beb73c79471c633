/* SPDX-License-Identifier: Apache-2.0 */

/* Writes each IP packet of the capture named by its argument, but for TCP, as
 * 8 bytes of time, 8 of length and the packet.  Numbers are big-endian. */

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include "capture.h"

int
main(int argc, char *argv[])
{
    struct capture c;

    if (argc != 2) {
        errx(EXIT_FAILURE, "usage: records CAPTURE");
    }
    capture_open(&c, argv[1]);
    while (capture_next_ip(&c)) {
        uint8_t head[16];

        if (c.ip[c.ip[0] >> 4 == 6 ? 6 : 9] == IPPROTO_TCP) {
            continue;
        } else if (c.cut) {
            errx(EXIT_FAILURE,
                 "%s: only the start of packet %" PRIu64 " was captured; "
                 "capture whole packets, as tcpdump -s 0 does",
                 c.name, c.n_packets);
        }
        evs_put_be64(head, c.time_ns);
        evs_put_be64(head + 8, c.ip_len);
        fwrite(head, sizeof head, 1, stdout);
        fwrite(c.ip, c.ip_len, 1, stdout);
    }
    capture_close(&c);
    return c.damaged || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
