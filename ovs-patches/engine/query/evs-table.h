/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_TABLE_H
#define EVS_TABLE_H 1

/* A hash table of bounded size, for state that is kept by key.
 *
 * Entries lie side by side in the order of their arrival, and never move.  A
 * separate index finds them, so that growing moves 8 bytes a key.  The memory
 * comes from the budget for state.  Not thread-safe. */

#include "../evs-util.h"

#define EVS_TABLE_MAX (UINT32_C(1) << 26)

/* A key of up to 23 bytes is kept whole.  A longer one is known by a 128-bit
 * hash, and may have the address of its bytes in the last word. */
struct evs_key {
    union {
        uint64_t words[3]; /* Little-endian. */
        uint8_t bytes[24];
    };
};

#define EVS_KEY_INLINE 23
#define EVS_KEY_LONG 0xff /* In the last byte. */
#define EVS_KEY_FREE 0xfe

#define EVS_TABLE_FIRST_CHUNK 4
#define EVS_TABLE_CHUNKS 25

struct evs_table {
    uint64_t *index; /* A hash, above 1 + an entry's number; or 0. */
    uint32_t mask;
    uint32_t n;    /* Entries in use. */
    uint32_t top;  /* Entries that have ever been. */
    uint32_t free; /* 1 + the number of a free entry below 'top', or 0. */
    uint32_t max;
    uint32_t entry_size;               /* An entry starts with its key. */
    uint8_t *chunks[EVS_TABLE_CHUNKS]; /* Each twice the one before. */
};

void evs_table_init(struct evs_table *, size_t entry_size, size_t max);
void evs_table_destroy(struct evs_table *);
size_t evs_table_memory(const struct evs_table *);
struct evs_key *evs_table_insert(struct evs_table *, const struct evs_key *,
                                 uint32_t hash);
void evs_table_remove(struct evs_table *, struct evs_key *);

EVS_INLINE uint32_t
evs_key_hash(const struct evs_key *key)
{
    uint64_t last = key->bytes[23] == EVS_KEY_LONG ? 0 : key->words[2];

    return evs_hash_words(evs_hash_words(key->words[0], key->words[1]), last);
}

EVS_INLINE bool
evs_key_equal(const struct evs_key *a, const struct evs_key *b)
{
    return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]))
           && (a->words[2] == b->words[2]
               || (a->bytes[23] & b->bytes[23]) == EVS_KEY_LONG);
}

/* Returns entry number 'i', which is below 'top'.  It may be free. */
EVS_INLINE struct evs_key *
evs_table_at(const struct evs_table *table, uint32_t i)
{
    uint32_t shifted = i + EVS_TABLE_FIRST_CHUNK;
    int bit = 31 - __builtin_clz(shifted);
    uint8_t *chunk = table->chunks[bit - __builtin_ctz(EVS_TABLE_FIRST_CHUNK)];

    return (void *) (chunk
                     + (size_t) (shifted ^ 1u << bit) * table->entry_size);
}

/* Returns the first entry with 'hash' from index position '*at' on, or NULL.
 * Moves '*at' past it. */
EVS_INLINE struct evs_key *
evs_table_probe(const struct evs_table *table, uint32_t hash, uint32_t *at)
{
    for (;;) {
        uint64_t slot = table->index[(*at)++ & table->mask];

        if (EVS_LIKELY(slot >> 32 == hash && slot)) {
            return evs_table_at(table, (uint32_t) slot - 1);
        } else if (!slot) {
            return NULL;
        }
    }
}

EVS_INLINE struct evs_key *
evs_table_find(const struct evs_table *table, const struct evs_key *key,
               uint32_t hash)
{
    struct evs_key *entry;
    uint32_t at = hash;

    do {
        entry = evs_table_probe(table, hash, &at);
    } while (entry && !evs_key_equal(entry, key));
    return entry;
}

#endif /* evs-table.h */
