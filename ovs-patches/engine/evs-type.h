/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_TYPE_H
#define EVS_TYPE_H 1

/* Event types, as keys of a fixed size.  All functions are thread-safe. */

#include "evs-util.h"

#define EVS_TYPE_MAX_LEN 255   /* The longest name. */
#define EVS_TYPE_INLINE_LEN 31 /* The longest that a key holds whole. */

/* The OpenFlow form of a type: the name's length, then the name padded with
 * zeros or, if it does not fit, its start and its hash. */
struct evs_type {
    union {
        uint8_t bytes[32];
        uint64_t words[4];
    };
};

void evs_type_init(struct evs_type *, const uint8_t *name, size_t n);
bool evs_type_is_valid(const struct evs_type *);

const char *evs_type_parse(struct evs_type *, const char *s, size_t n);
void evs_type_format(const struct evs_type *, FILE *);
void evs_type_put_json(const struct evs_type *, FILE *);

/* Same as evs_type_init(), but quicker on short names.  The 5 bytes before
 * 'name' must be readable. */
EVS_INLINE void
evs_type_scan(struct evs_type *type, const uint8_t *name, size_t n)
{
    if (EVS_LIKELY(n < 8)) {
        uint64_t word = EVS_LIKELY(n >= 3)
                            ? evs_get_le64(name + n - 8) >> (64 - 8 * n)
                            : (uint64_t) name[n - 1] << (8 * n - 8) | name[0];

        *type = (struct evs_type){.words = {htole64(word << 8 | n)}};
    } else if (n <= EVS_TYPE_INLINE_LEN) {
        /* Whole words, which later loads can take straight from the stores. */
        size_t last = n / 8;

        *type =
            (struct evs_type){.words = {htole64(evs_get_le64(name) << 8 | n)}};
        for (size_t i = 1; i < last; i++) {
            memcpy(&type->words[i], name + 8 * i - 1, 8);
        }
        type->words[last] =
            htole64(evs_get_le64(name + n - 8) >> (56 - 8 * (n % 8)));
    } else {
        evs_type_init(type, name, n);
    }
}

EVS_INLINE bool
evs_type_equal(const struct evs_type *a, const struct evs_type *b)
{
    return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1])
             | (a->words[2] ^ b->words[2]) | (a->words[3] ^ b->words[3]));
}

EVS_INLINE uint64_t
evs_type_hash(const struct evs_type *type)
{
    uint64_t hash = evs_hash_words(type->words[0], type->words[1]);

    if (EVS_UNLIKELY(type->words[2] | type->words[3])) {
        hash = evs_hash_words(hash ^ type->words[2], type->words[3]);
    }
    return hash;
}

#endif /* evs-type.h */
