/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_NAMES_H
#define EVS_NAMES_H 1

/* The types and values that rules name.
 *
 * Only those go into a packet's flow key, and all others read as zeros there.
 * So the datapath's flows and caches grow with the rules, never with the data.
 *
 * The set holds 64-bit fingerprints.  A false positive would put a value that
 * no rule names into one key, which costs a datapath flow and changes no
 * verdict.
 *
 * Any thread may add and remove.  Lookups take no lock, and must be made
 * between evs_worker_enter() and evs_worker_leave(). */

#include "evs-util.h"
#include "evs-number.h"
#include "evs-type.h"

/* Fingerprints are odd, and these are not. */
enum {
    EVS_NAME_EMPTY = 0,
    EVS_NAME_REMOVED = 2
};

/* Open addressing, so sparse that few lookups take a second step. */
struct evs_name_table {
    size_t mask;
    uint64_t *names;
    uint32_t *refs;
};

extern struct evs_name_table *evs_name_table;

bool evs_names_add(uint64_t name);
void evs_names_remove(uint64_t name);

EVS_INLINE uint64_t
evs_name_of_type(const struct evs_type *type)
{
    return evs_type_hash(type) | 1;
}

/* Returns the fingerprint of 'value' in attribute 'i'. */
EVS_INLINE uint64_t
evs_name_of_attr(unsigned int i, struct evs_number value)
{
    uint64_t hi, lo;

    memcpy(&hi, &value.hi, sizeof hi);
    memcpy(&lo, &value.lo, sizeof lo);
    return evs_hash_words(hi, lo + i + 1) | 1;
}

/* Returns a hash of 'name' that is even in all its bits, however alike the
 * names are. */
EVS_INLINE uint32_t
evs_name_spread(uint64_t name)
{
    return name * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

/* Returns the index that holds 'name', or else the empty one after those
 * that might have. */
EVS_INLINE size_t
evs_name_table_probe(const struct evs_name_table *table, uint64_t name,
                     bool *found)
{
    for (size_t i = evs_name_spread(name);; i++) {
        uint64_t entry =
            __atomic_load_n(&table->names[i & table->mask], __ATOMIC_RELAXED);

        if (EVS_LIKELY(entry == name || entry == EVS_NAME_EMPTY)) {
            *found = entry == name;
            return i & table->mask;
        }
    }
}

EVS_INLINE void
evs_names_prefetch(uint64_t name)
{
    const struct evs_name_table *table =
        __atomic_load_n(&evs_name_table, __ATOMIC_ACQUIRE);

    __builtin_prefetch(&table->names[evs_name_spread(name) & table->mask]);
}

/* Returns whether 'name' is in the set, to which something must have been
 * added before. */
EVS_INLINE bool
evs_names_contain(uint64_t name)
{
    bool found;

    evs_name_table_probe(__atomic_load_n(&evs_name_table, __ATOMIC_ACQUIRE),
                         name, &found);
    return found;
}

#endif /* evs-names.h */
