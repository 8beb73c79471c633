/* SPDX-License-Identifier: Apache-2.0 */

/* payloads OUTPUT CAPTURE...: writes the payloads as records for bench.c. */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "capture.h"

int
main(int argc, char *argv[])
{
    static uint8_t copy[CAPTURE_MAX_PACKET];
    FILE *output = argc > 1 ? fopen(argv[1], "wb") : NULL;

    if (!output) {
        err(EXIT_FAILURE, "cannot open the output");
    }
    for (int i = 2; i < argc; i++) {
        struct evs_segment s;
        struct capture c;

        capture_open(&c, argv[i]);
        while (capture_next(&c, &s, copy)) {
            if (s.len) {
                fwrite((uint8_t[]){s.len >> 8, s.len, 0}, 1, 3, output);
                fwrite(s.data, 1, s.len, output);
            }
        }
        capture_close(&c);
    }
    return fclose(output) ? EXIT_FAILURE : EXIT_SUCCESS;
}
