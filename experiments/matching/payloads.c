/* SPDX-License-Identifier: Apache-2.0 */

/* payloads OUTPUT CAPTURE...: writes the payloads as records for bench.c. */

#include "capture.h"
#include "records.h"

int
main(int argc, char *argv[])
{
    static uint8_t copy[CAPTURE_MAX_PACKET];
    FILE *output = argc > 1 ? fopen(argv[1], "wb") : NULL;

    if (!output) {
        err(EXIT_FAILURE, "cannot open the output");
    }
    for (int i = 2; i < argc; i++) {
        struct evs_packet p;
        struct capture c;

        capture_open(&c, argv[i]);
        while (capture_next(&c, &p, copy)) {
            if (p.payload_len) {
                write_record(output, p.payload, p.payload_len);
            }
        }
        capture_close(&c);
    }
    return fclose(output) ? EXIT_FAILURE : EXIT_SUCCESS;
}
