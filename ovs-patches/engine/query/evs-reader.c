/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-reader.h"

#include <stdlib.h>
#include "../evs-clock.h"

/* AddressSanitizer sees no overflow that stays within a block. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define POOL_BLOCK 0
#else
#define POOL_BLOCK 65536
#endif

/* An image cannot make the switch allocate more than this. */
#define MAX_POOL (UINT64_C(512) << 20)

#define MAX_DURATION_MSEC (INT64_C(3660) * 86400 * 1000)

struct evs_pool {
    struct evs_pool *older;
    size_t used, size;
    size_t total; /* With the older ones. */
    _Alignas(64) uint8_t bytes[];
};

void
evs_reader_fail(struct evs_reader *r, const char *error)
{
    r->error = r->error ? r->error : error;
    r->next = r->end;
}

/* Returns 'n' zeroed elements of 'size' bytes. */
void *
evs_reader_alloc(struct evs_reader *r, size_t n, size_t size)
{
    size_t len = (n * size + 15) / 16 * 16;
    struct evs_pool *pool = r->pool;

    if (!pool || len > pool->size - pool->used) {
        size_t block = len > POOL_BLOCK ? len : POOL_BLOCK;

        pool = evs_xzalloc(sizeof *pool + block);
        pool->older = r->pool;
        pool->size = block;
        pool->total = block + (r->pool ? r->pool->total : 0);
        r->pool = pool;
        if (pool->total > MAX_POOL) {
            evs_reader_fail(r, "the program needs too much memory");
        }
    }
    pool->used += len;
    return &pool->bytes[pool->used - len];
}

void
evs_pool_destroy(struct evs_pool *pool)
{
    while (pool) {
        struct evs_pool *older = pool->older;

        free(pool);
        pool = older;
    }
}

void
evs_reader_shape(struct evs_reader *r, const void *data, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        r->shape = evs_hash_words(r->shape, ((const uint8_t *) data)[i]);
    }
}

void
evs_read_bytes(struct evs_reader *r, void *to, size_t n)
{
    if (n > (size_t) (r->end - r->next)) {
        evs_reader_fail(r, "the program is cut short");
        memset(to, 0, n);
    } else {
        memcpy(to, r->next, n);
        r->next += n;
    }
}

/* Reads an unsigned LEB128 number of at most 'max'. */
uint64_t
evs_read_uint(struct evs_reader *r, uint64_t max)
{
    uint8_t byte = 0x80;
    uint64_t x = 0;

    for (int shift = 0; shift < 64 && byte & 0x80; shift += 7) {
        evs_read_bytes(r, &byte, 1);
        x |= (uint64_t) (byte & 0x7f) << shift;
    }
    if (x > max || byte & 0x80) {
        evs_reader_fail(r, "a number in the program is out of range");
    }
    return r->error ? 0 : x;
}

/* Reads the length of a list, each of whose items takes at least a byte. */
size_t
evs_read_count(struct evs_reader *r, size_t max)
{
    size_t left = r->end - r->next;

    return evs_read_uint(r, max < left ? max : left);
}

double
evs_read_double(struct evs_reader *r)
{
    uint64_t bits;
    double x;

    evs_read_bytes(r, &bits, sizeof bits);
    bits = be64toh(bits);
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Reads milliseconds, and returns nanoseconds. */
int64_t
evs_read_duration(struct evs_reader *r)
{
    int64_t duration = evs_read_uint(r, MAX_DURATION_MSEC) * EVS_MSEC;

    evs_reader_shape(r, &duration, sizeof duration);
    return duration;
}

/* Returns a copy, which is followed by a zero byte. */
struct evs_string
evs_read_text(struct evs_reader *r)
{
    size_t n = evs_read_count(r, UINT16_MAX);
    uint8_t *copy = (uint8_t *) evs_reader_alloc(r, 1, 8 + n + 1) + 8;

    evs_read_bytes(r, copy, n);
    return (struct evs_string) {copy, n};
}

enum evs_value_type
evs_read_type(struct evs_reader *r)
{
    return evs_read_uint(r, EVS_N_VALUE_TYPES - 1);
}

/* Reads a value that is not NULL. */
union evs_value
evs_read_value(struct evs_reader *r, enum evs_value_type type)
{
    if (type == EVS_TEXT) {
        return (union evs_value) {.text = evs_read_text(r)};
    }

    uint8_t wire[EVS_NUMBER_WIRE_LEN];
    evs_read_bytes(r, wire, sizeof wire);

    struct evs_number number = evs_number_decode(wire);
    if (evs_number_is_absent(number)) {
        evs_reader_fail(r, "a constant is malformed");
    }
    return (union evs_value) {.number = number};
}

/* Reads a name, and returns the entry that has it in 'table', which ends in
 * NULL and points to structures that start with a name.  If there is none,
 * fails with 'error' and returns the first. */
const void *
evs_read_name(struct evs_reader *r, const void *const table[],
              const char *error)
{
    char name[32] = "";

    evs_read_bytes(r, name, evs_read_count(r, sizeof name - 1));
    evs_reader_shape(r, name, strlen(name) + 1);
    for (size_t i = 0; table[i]; i++) {
        if (!strcmp(*(const char *const *) table[i], name)) {
            return table[i];
        }
    }
    evs_reader_fail(r, error);
    return table[0];
}
