/* SPDX-License-Identifier: Apache-2.0 */

#ifndef RECORDS_H
#define RECORDS_H 1

/* Files of patterns or payloads.  A record is a 16-bit length, a "nocase" byte
 * and that many bytes. */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "evs-util.h"
#include "evs-vpatch.h"

struct records {
    uint8_t *file;
    size_t size;
    struct evs_pattern *items;
    size_t n;
};

static inline void *
must(void *p, const char *what)
{
    if (!p) {
        err(EXIT_FAILURE, "%s", what);
    }
    return p;
}

static inline void *
array(size_t n, size_t size)
{
    return must(calloc(n + 1, size), "calloc");
}

static inline void
read_records(const char *name, struct records *r)
{
    FILE *file = must(fopen(name, "rb"), name);

    fseek(file, 0, SEEK_END);
    r->size = ftell(file);
    r->file = array(r->size, 1);
    rewind(file);
    if (fread(r->file, 1, r->size, file) != r->size) {
        err(EXIT_FAILURE, "%s", name);
    }
    fclose(file);

    r->items = array(r->size / 4, sizeof *r->items);
    r->n = 0;
    for (uint8_t *p = r->file; p < r->file + r->size;
         p += 3 + evs_get_be16(p)) {
        r->items[r->n++] = (struct evs_pattern) {p + 3, evs_get_be16(p), p[2]};
    }
}

static inline void
write_record(FILE *file, const uint8_t *bytes, uint16_t len)
{
    fwrite((uint8_t[]) {len >> 8, len, 0}, 1, 3, file);
    fwrite(bytes, 1, len, file);
}

#endif /* records.h */
