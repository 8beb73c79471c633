/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-table.h"

#include <sys/mman.h>

/* Before each block, since a text in a key needs readable bytes before it. */
#define MARGIN 16

#define HUGE_PAGE ((uintptr_t) 2 << 20)

static uint64_t no_index[1];

static void *
block_alloc(size_t size)
{
    uint8_t *block = evs_state_alloc(MARGIN + size);

    if (block && size >= 2 * HUGE_PAGE) {
        /* Otherwise each lookup would also miss in the TLB. */
        size_t skip = -(uintptr_t) block % HUGE_PAGE;

        madvise(block + skip, (size - skip) & -HUGE_PAGE, MADV_HUGEPAGE);
    }
    return block ? block + MARGIN : NULL;
}

static void
block_free(void *block, size_t size)
{
    if (block && block != no_index) {
        evs_state_free((uint8_t *) block - MARGIN, MARGIN + size);
    }
}

static size_t
index_size(const struct evs_table *table)
{
    return (table->mask + (size_t) 1) * sizeof *table->index;
}

static size_t
chunk_size(const struct evs_table *table, size_t i)
{
    size_t n = (size_t) EVS_TABLE_FIRST_CHUNK << i;
    size_t left = table->max - (n - EVS_TABLE_FIRST_CHUNK);

    return (n < left ? n : left) * table->entry_size;
}

/* Initializes 'table' for up to 'max' <= EVS_TABLE_MAX entries, whose size is
 * a multiple of 8.  It takes no memory yet. */
void
evs_table_init(struct evs_table *table, size_t entry_size, size_t max)
{
    *table = (struct evs_table) {
        .index = no_index, .max = max, .entry_size = entry_size};
}

/* Frees 'table''s memory, and leaves it empty. */
void
evs_table_destroy(struct evs_table *table)
{
    block_free(table->index, index_size(table));
    for (size_t i = 0; i < EVS_TABLE_CHUNKS && table->chunks[i]; i++) {
        block_free(table->chunks[i], chunk_size(table, i));
    }
    evs_table_init(table, table->entry_size, table->max);
}

/* Returns the bytes that 'table' has allocated. */
size_t
evs_table_memory(const struct evs_table *table)
{
    size_t size = table->mask ? index_size(table) : 0;

    for (size_t i = 0; i < EVS_TABLE_CHUNKS && table->chunks[i]; i++) {
        size += chunk_size(table, i);
    }
    return size;
}

static void
index_put(uint64_t index[], uint32_t mask, uint64_t slot)
{
    uint32_t at = slot >> 32;

    while (index[at & mask]) {
        at++;
    }
    index[at & mask] = slot;
}

/* A small index stays sparse, since a second probe costs a mispredicted
 * branch.  In a large one, memory matters more. */
static bool
index_has_room(const struct evs_table *table)
{
    return table->n < (table->mask + 1) / (table->mask < 1u << 17 ? 8 : 2);
}

static bool
index_grow(struct evs_table *table)
{
    uint32_t mask = table->mask ? 2 * table->mask + 1 : 15;
    uint64_t *index = block_alloc((mask + (size_t) 1) * sizeof *index);

    if (!index) {
        return false;
    }
    for (size_t i = 0; i <= table->mask; i++) {
        if (table->index[i]) {
            index_put(index, mask, table->index[i]);
        }
    }
    block_free(table->index, index_size(table));
    table->index = index;
    table->mask = mask;
    return true;
}

/* Adds an entry for 'key', which must not have one, with zeros after the key.
 * Returns NULL if the table is full or the budget is spent. */
struct evs_key *
evs_table_insert(struct evs_table *table, const struct evs_key *key,
                 uint32_t hash)
{
    if (table->n == table->max
        || (!index_has_room(table) && !index_grow(table))) {
        return NULL;
    }

    uint32_t number = table->free ? table->free - 1 : table->top;
    size_t chunk = 31 - __builtin_clz(number / EVS_TABLE_FIRST_CHUNK + 1);
    if (!table->chunks[chunk]) {
        table->chunks[chunk] = block_alloc(chunk_size(table, chunk));
        if (!table->chunks[chunk]) {
            return NULL;
        }
    }

    struct evs_key *entry = evs_table_at(table, number);
    if (table->free) {
        table->free = entry->words[0];
        memset(entry, 0, table->entry_size);
    } else {
        table->top++;
    }
    *entry = *key;
    table->n++;
    index_put(table->index, table->mask, (uint64_t) hash << 32 | (number + 1));
    return entry;
}

void
evs_table_remove(struct evs_table *table, struct evs_key *entry)
{
    uint32_t hash = evs_key_hash(entry), mask = table->mask, at = hash;
    uint64_t *index = table->index;

    while (evs_table_probe(table, hash, &at) != entry) {
        continue;
    }

    uint32_t gap = at - 1;
    entry->words[0] = table->free;
    entry->bytes[23] = EVS_KEY_FREE;
    table->free = (uint32_t) index[gap & mask];
    table->n--;

    /* Move up the slots that would no longer be found past the gap. */
    for (; index[at & mask]; at++) {
        uint32_t home = index[at & mask] >> 32;

        if (((at - home) & mask) >= ((at - gap) & mask)) {
            index[gap & mask] = index[at & mask];
            gap = at;
        }
    }
    index[gap & mask] = 0;
}
