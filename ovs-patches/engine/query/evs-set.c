/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-set.h"

#define MAX_VALUES 1000000

void
evs_set_read(struct evs_set *set, struct evs_reader *r,
             enum evs_value_type type)
{
    set->n = evs_read_count(r, MAX_VALUES);
    set->mask = 7;
    while (set->mask < 3 * set->n) {
        set->mask = 2 * set->mask + 1;
    }
    set->values = evs_reader_alloc(r, set->n, sizeof *set->values);
    set->buckets = evs_reader_alloc(r, set->mask + 1, sizeof *set->buckets);

    for (size_t i = 0; i < set->n; i++) {
        union evs_value value = set->values[i] = evs_read_value(r, type);

        if (!r->error && !evs_set_find(set, value, type)) {
            uint32_t bucket = evs_set_hash(value, type);

            while (set->buckets[bucket & set->mask]) {
                bucket++;
            }
            set->buckets[bucket & set->mask] = i + 1;
        }
    }
}
