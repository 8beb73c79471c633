/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-key.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_SHORT_TEXT (EVS_KEY_INLINE - 1)
#define ADDRESS_MASK (UINT64_MAX >> 8)

/* The bytes of a long key. */
struct long_key {
    size_t size;
    uint8_t bytes[];
};

/* A value as it is in a key: a head, and then its text if it has one. */
struct part {
    uint8_t head[17];
    size_t head_len;
    struct evs_string text;
};

static void
put_double(struct part *part, double x)
{
    uint64_t bits;

    x += 0.0;
    memcpy(&bits, &x, sizeof bits);
    bits = htole64(bits);
    memcpy(&part->head[part->head_len], &bits, sizeof bits);
    part->head_len += sizeof bits;
}

static double
pull_double(const uint8_t **p)
{
    uint64_t bits = evs_get_le64(*p);
    double x;

    memcpy(&x, &bits, sizeof x);
    *p += sizeof bits;
    return x;
}

/* Fills in a part for each key, and returns their total size. */
static size_t
get_parts(struct part parts[], const struct evs_grouping *grouping,
          evs_key_columns columns, size_t row)
{
    size_t size = 0;

    for (size_t i = 0; i < grouping->n_keys; i++) {
        enum evs_value_type type = grouping->keys[i]->type;
        union evs_value value = columns[i][row];
        struct part *part = &parts[i];

        part->head_len = 1;
        part->text = (struct evs_string) {part->head, 0};
        if (evs_is_null(value, type)) {
            part->head[0] = EVS_TAG_NULL;
        } else if (type != EVS_TEXT) {
            part->head[0] = value.number.lo ? EVS_TAG_PAIR : EVS_TAG_DOUBLE;
            put_double(part, value.number.hi);
            if (value.number.lo) {
                put_double(part, value.number.lo);
            }
        } else if (value.text.len <= MAX_SHORT_TEXT) {
            part->head[0] = EVS_TAG_TEXT + value.text.len;
            part->text = value.text;
        } else {
            part->head[0] = EVS_TAG_LONG_TEXT;
            put_double(part, value.text.len);
            part->text = value.text;
        }
        size += part->head_len + part->text.len;
    }
    return size;
}

static void
join_parts(uint8_t *to, const struct part parts[], size_t n)
{
    for (size_t i = 0; i < n; i++) {
        memcpy(to, parts[i].head, parts[i].head_len);
        to += parts[i].head_len;
        memcpy(to, parts[i].text.data, parts[i].text.len);
        to += parts[i].text.len;
    }
}

static struct long_key *
get_long(const struct evs_key *key)
{
    uintptr_t address = le64toh(key->words[2]) & ADDRESS_MASK;

    return key->bytes[23] == EVS_KEY_LONG ? (struct long_key *) address : NULL;
}

static struct long_key *
set_long(struct evs_key *key, size_t size)
{
    struct long_key *block = evs_state_alloc(sizeof *block + size);

    if (block) {
        block->size = size;
    }
    key->words[2] = htole64((uintptr_t) block | ~ADDRESS_MASK);
    return block;
}

/* Makes 'key' that of 'row'.  A long one does not have its bytes yet. */
void
evs_key_pack__(struct evs_key *key, const struct evs_grouping *grouping,
               evs_key_columns columns, size_t row)
{
    struct part parts[EVS_MAX_KEYS];

    memset(key, 0, sizeof *key);
    if (get_parts(parts, grouping, columns, row) <= EVS_KEY_INLINE) {
        join_parts(key->bytes, parts, grouping->n_keys);
        return;
    }

    XXH128_hash_t hashes[2 * EVS_MAX_KEYS] = {0};
    uint64_t seed = evs_hash_secret[0];
    for (size_t i = 0; i < grouping->n_keys; i++) {
        const struct part *p = &parts[i];

        hashes[2 * i] = XXH3_128bits_withSeed(p->head, p->head_len, seed);
        hashes[2 * i + 1] =
            XXH3_128bits_withSeed(p->text.data, p->text.len, seed);
    }

    XXH128_hash_t hash =
        XXH3_128bits(hashes, 2 * grouping->n_keys * sizeof hash);
    key->words[0] = hash.low64;
    key->words[1] = hash.high64;
    key->bytes[23] = EVS_KEY_LONG;
}

/* Gives 'key', that of 'row', its bytes if it is long, so that it can be
 * unpacked.  Returns false if the budget has no room for them. */
bool
evs_key_keep(struct evs_key *key, const struct evs_grouping *grouping,
             evs_key_columns columns, size_t row)
{
    if (key->bytes[23] != EVS_KEY_LONG) {
        return true;
    }

    struct part parts[EVS_MAX_KEYS];
    struct long_key *block =
        set_long(key, get_parts(parts, grouping, columns, row));
    if (block) {
        join_parts(block->bytes, parts, grouping->n_keys);
    }
    return block != NULL;
}

/* Returns false if the budget has no room for the copy. */
bool
evs_key_copy(struct evs_key *to, const struct evs_key *from)
{
    const struct long_key *block = get_long(from);

    *to = *from;
    if (block) {
        struct long_key *copy = set_long(to, block->size);

        if (!copy) {
            return false;
        }
        memcpy(copy->bytes, block->bytes, block->size);
    }
    return true;
}

/* Frees the bytes that 'key' has kept, if any. */
void
evs_key_release(struct evs_key *key)
{
    struct long_key *block = get_long(key);

    if (block) {
        evs_state_free(block, sizeof *block + block->size);
    }
}

/* Stores the values of 'key', a table's entry.  Texts point into it. */
void
evs_key_unpack(const struct evs_key *key, const struct evs_grouping *grouping,
               union evs_value values[])
{
    const struct long_key *block = get_long(key);
    const uint8_t *p = block ? block->bytes : key->bytes;

    for (size_t i = 0; i < grouping->n_keys; i++) {
        uint8_t tag = *p++;

        if (tag == EVS_TAG_NULL) {
            values[i] = evs_null(grouping->keys[i]->type);
        } else if (tag <= EVS_TAG_PAIR) {
            values[i].number.hi = pull_double(&p);
            values[i].number.lo = tag == EVS_TAG_PAIR ? pull_double(&p) : 0;
        } else {
            size_t len = tag == EVS_TAG_LONG_TEXT ? pull_double(&p)
                                                  : tag - EVS_TAG_TEXT;

            values[i].text = (struct evs_string) {p, len};
            p += len;
        }
    }
}
