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
