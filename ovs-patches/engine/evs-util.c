/* SPDX-License-Identifier: Apache-2.0 */

#define _GNU_SOURCE 1
#include "evs-util.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64
};

uint64_t evs_hash_secret[2];

static size_t state_size;

static void __attribute__((constructor))
evs_hash_init(void)
{
    if (getentropy(evs_hash_secret, sizeof evs_hash_secret)) {
        perror("getentropy");
        abort();
    }
}

static _Noreturn void
out_of_memory(void)
{
    fputs("virtual memory exhausted\n", stderr);
    abort();
}

void *
evs_xzalloc(size_t size)
{
    void *p;

    if (posix_memalign(&p, CACHE_LINE, size ? size : 1)) {
        out_of_memory();
    }
    return memset(p, 0, size);
}

static ssize_t
put_escaped(void *out, const char *s, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        uint8_t c = s[i];

        if (c == '"' || c == '\\') {
            fprintf(out, "\\%c", c);
        } else if (c < ' ' || c > '~') {
            fprintf(out, "\\u%04x", c);
        } else {
            putc(c, out);
        }
    }
    return n;
}

static int
put_quote(void *out)
{
    return putc('"', out) == EOF ? EOF : 0;
}

void
evs_json_put_string(FILE *out, const void *s, size_t n)
{
    put_quote(out);
    put_escaped(out, s, n);
    put_quote(out);
}

FILE *
evs_json_open_string(FILE *out)
{
    cookie_io_functions_t io = {.write = put_escaped, .close = put_quote};
    FILE *string = fopencookie(out, "w", io);

    if (!string) {
        out_of_memory();
    }
    put_quote(out);
    return string;
}

void
evs_back_off(unsigned int rounds)
{
    if (rounds < 1000) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#endif
    } else {
        const struct timespec pause = {.tv_nsec = 10000};

        nanosleep(&pause, NULL);
    }
}

void
evs_lock_slow(struct evs_lock *lock)
{
    for (unsigned int rounds = 0;
         __atomic_load_n(&lock->held, __ATOMIC_RELAXED)
         || __atomic_test_and_set(&lock->held, __ATOMIC_ACQUIRE);
         rounds++) {
        evs_back_off(rounds);
    }
}

void *
evs_state_alloc(size_t size)
{
    void *p = NULL;

    if (__atomic_add_fetch(&state_size, size, __ATOMIC_RELAXED)
        <= EVS_STATE_BUDGET) {
        p = calloc(1, size);
    }
    if (!p) {
        __atomic_sub_fetch(&state_size, size, __ATOMIC_RELAXED);
    }
    return p;
}

/* Frees 'p', which must be NULL or come from evs_state_alloc('size'). */
void
evs_state_free(void *p, size_t size)
{
    if (p) {
        free(p);
        __atomic_sub_fetch(&state_size, size, __ATOMIC_RELAXED);
    }
}

/* Returns the bytes of the budget that are in use. */
size_t
evs_state_size(void)
{
    return __atomic_load_n(&state_size, __ATOMIC_RELAXED);
}
