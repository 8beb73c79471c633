/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_UTIL_H
#define EVS_UTIL_H 1

/* The little plumbing that the engine needs.  The engine also runs outside
 * the switch, so it cannot use Open vSwitch's. */

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define EVS_LIKELY(X) __builtin_expect(!!(X), 1)
#define EVS_UNLIKELY(X) __builtin_expect(!!(X), 0)
#define EVS_UNUSED __attribute__((__unused__))
#define EVS_INLINE static inline __attribute__((__always_inline__))

#define EVS_CONTAINER_OF(POINTER, STRUCT, MEMBER) \
    ((STRUCT *) (void *) ((char *) (POINTER) - offsetof(STRUCT, MEMBER)))

/* Returns 'size' zeroed bytes that start a cache line, or aborts. */
void *evs_xzalloc(size_t size);

/* Writes the 'n' bytes at 's' as a JSON string.  A byte outside ASCII is
 * written as the code point of the same value. */
void evs_json_put_string(FILE *, const void *s, size_t n);

/* The same, for what is written to the new stream until fclose(). */
FILE *evs_json_open_string(FILE *);

EVS_INLINE uint64_t
evs_get_le64(const void *p)
{
    uint64_t x;

    memcpy(&x, p, sizeof x);
    return le64toh(x);
}

EVS_INLINE uint64_t
evs_get_be64(const void *p)
{
    return __builtin_bswap64(evs_get_le64(p));
}

EVS_INLINE uint16_t
evs_get_be16(const uint8_t *p)
{
    return p[0] << 8 | p[1];
}

static inline void
evs_put_be64(void *p, uint64_t x)
{
    x = htobe64(x);
    memcpy(p, &x, sizeof x);
}

/* A word with 'BYTE' in each of its bytes. */
#define EVS_BYTES(BYTE) (UINT64_C(0x0101010101010101) * (BYTE))

/* Returns a word whose lowest set bit is the top bit of the lowest byte of
 * 'word' that equals 'byte', or 0 if there is none. */
EVS_INLINE uint64_t
evs_find_byte(uint64_t word, uint8_t byte)
{
    word ^= EVS_BYTES(byte);
    return (word - EVS_BYTES(1)) & ~word & EVS_BYTES(0x80);
}

/* Random for each process, so that senders cannot aim at a hash bucket. */
extern uint64_t evs_hash_secret[2];

/* Hashes two words. */
EVS_INLINE uint64_t
evs_hash_words(uint64_t a, uint64_t b)
{
    __uint128_t product =
        (__uint128_t) (a ^ evs_hash_secret[0]) * (b ^ evs_hash_secret[1]);

    return (uint64_t) product ^ (uint64_t) (product >> 64);
}

/* A lock for sections that take nanoseconds.  All-zeros is unlocked. */
struct evs_lock {
    bool held;
};

void evs_lock_slow(struct evs_lock *);

EVS_INLINE void
evs_lock(struct evs_lock *lock)
{
    if (EVS_UNLIKELY(__atomic_test_and_set(&lock->held, __ATOMIC_ACQUIRE))) {
        evs_lock_slow(lock);
    }
}

EVS_INLINE void
evs_unlock(struct evs_lock *lock)
{
    __atomic_clear(&lock->held, __ATOMIC_RELEASE);
}

/* Call in each round of a loop that waits for another thread, with the number
 * of rounds so far.  Spins at first, then sleeps, since the other thread may
 * need this core. */
void evs_back_off(unsigned int rounds);

/* All state that grows with traffic shares one budget. */
#define EVS_STATE_BUDGET (UINT64_C(1) << 30)

/* Returns 'size' zeroed bytes, or NULL if the budget or memory is spent. */
void *evs_state_alloc(size_t size);
void evs_state_free(void *, size_t size);
size_t evs_state_size(void);

#endif /* evs-util.h */
