/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-util.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64
};

uint64_t evs_hash_secret[2];

static size_t state_size;

static void __attribute__((constructor)) evs_hash_init(void)
{
    if (getentropy(evs_hash_secret, sizeof evs_hash_secret)) {
        perror("getentropy");
        abort();
    }
}

void *
evs_xzalloc(size_t size)
{
    void *p;

    if (posix_memalign(&p, CACHE_LINE, size ? size : 1)) {
        fputs("virtual memory exhausted\n", stderr);
        abort();
    }
    return memset(p, 0, size);
}

void
evs_json_put_string(FILE *out, const void *s, size_t n)
{
    const uint8_t *bytes = s;

    putc('"', out);
    for (size_t i = 0; i < n; i++) {
        uint8_t c = bytes[i];

        if (c == '"' || c == '\\') {
            fprintf(out, "\\%c", c);
        } else if (c < ' ' || c > '~') {
            fprintf(out, "\\u%04x", c);
        } else {
            putc(c, out);
        }
    }
    putc('"', out);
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
