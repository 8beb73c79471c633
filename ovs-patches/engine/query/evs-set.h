/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_SET_H
#define EVS_SET_H 1

/* An immutable list of constants that can be searched by value. */

#include "evs-reader.h"

struct evs_set {
    union evs_value *values;
    size_t n;
    uint32_t *buckets; /* 1 + an index in 'values', or 0. */
    uint32_t mask;
};

void evs_set_read(struct evs_set *, struct evs_reader *, enum evs_value_type);

EVS_INLINE uint64_t
evs_set_hash(union evs_value value, enum evs_value_type type)
{
    if (type != EVS_TEXT) {
        double hi = value.number.hi + 0.0;

        return evs_hash_words(evs_get_le64(&hi), (int64_t) value.number.lo);
    }
    return value.text.len <= 8
               ? evs_hash_words(evs_text_word(value.text), value.text.len)
               : evs_value_hash(value, type, evs_hash_secret[0]);
}

/* Returns 1 + the index of 'value', which is not NULL, or else 0. */
EVS_INLINE size_t
evs_set_find(const struct evs_set *set, union evs_value value,
             enum evs_value_type type)
{
    for (uint32_t i = evs_set_hash(value, type);; i++) {
        size_t found = set->buckets[i & set->mask];

        if (!found
            || (type == EVS_TEXT
                    ? evs_text_equal(value.text, set->values[found - 1].text)
                    : evs_number_eq(value.number,
                                    set->values[found - 1].number))) {
            return found;
        }
    }
}

#endif /* evs-set.h */
