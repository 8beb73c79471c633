/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_READER_H
#define EVS_READER_H 1

/* Reads a program's image, which comes from the network, and allocates what it
 * is compiled to.  docs/programs.md has the layout.
 *
 * The first error sticks.  From then on every read gives zeros, so that
 * callers need only check before they follow a pointer that they looked up. */

#include "evs-value.h"

struct evs_pool; /* Memory that is freed all at once. */

struct evs_reader {
    const uint8_t *next, *end;
    const char *error;
    unsigned int depth; /* Of the expression under way. */
    struct evs_pool *pool;
    struct evs_program *program;

    /* A hash of all that the layout of a statement's state depends on. */
    uint64_t shape;
};

void evs_reader_fail(struct evs_reader *, const char *error);
void *evs_reader_alloc(struct evs_reader *, size_t n, size_t size);
void evs_reader_shape(struct evs_reader *, const void *, size_t n);
void evs_pool_destroy(struct evs_pool *);

uint64_t evs_read_uint(struct evs_reader *, uint64_t max);
size_t evs_read_count(struct evs_reader *, size_t max);
void evs_read_bytes(struct evs_reader *, void *to, size_t n);
double evs_read_double(struct evs_reader *);
int64_t evs_read_duration(struct evs_reader *);
struct evs_string evs_read_text(struct evs_reader *);
enum evs_value_type evs_read_type(struct evs_reader *);
union evs_value evs_read_value(struct evs_reader *, enum evs_value_type);
const void *evs_read_name(struct evs_reader *, const void *const table[],
                          const char *error);

#endif /* evs-reader.h */
