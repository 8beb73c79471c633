/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_KEY_H
#define EVS_KEY_H 1

/* Turns the values of a row into a table's key, and back. */

#include "evs-groups.h"

/* For each of a grouping's keys, its values by row. */
typedef const union evs_value *const evs_key_columns[];

/* Each value starts with one of these bytes.  Texts that are short enough add
 * their length to theirs. */
enum evs_key_tag {
    EVS_TAG_NULL,
    EVS_TAG_DOUBLE,
    EVS_TAG_PAIR,
    EVS_TAG_LONG_TEXT,
    EVS_TAG_TEXT,
};

void evs_key_pack__(struct evs_key *, const struct evs_grouping *,
                    evs_key_columns, size_t row);
bool evs_key_keep(struct evs_key *, const struct evs_grouping *,
                  evs_key_columns, size_t row);
bool evs_key_copy(struct evs_key *, const struct evs_key *);
void evs_key_release(struct evs_key *);
void evs_key_unpack(const struct evs_key *, const struct evs_grouping *,
                    union evs_value values[]);

/* Same as evs_key_pack__(), but quicker on one short value. */
EVS_INLINE void
evs_key_pack(struct evs_key *key, const struct evs_grouping *grouping,
             evs_key_columns columns, size_t row, enum evs_value_type first)
{
    if (EVS_LIKELY(grouping->n_keys == 1)) {
        const union evs_value *value = &columns[0][row];
        struct evs_string text = value->text;

        if (first != EVS_TEXT) {
            double x = value->number.hi + 0.0;
            uint64_t bits;

            memcpy(&bits, &x, sizeof bits);
            if (EVS_LIKELY(fabs(x) < 0x1p53)) {
                key->words[0] = htole64(bits << 8 | EVS_TAG_DOUBLE);
                key->words[1] = htole64(bits >> 56);
                key->words[2] = 0;
                return;
            }
        } else if (EVS_LIKELY(text.data && text.len < 16)) {
            size_t n = text.len < 7 ? text.len : 7;
            uint64_t head = evs_text_word((struct evs_string) {text.data, n});
            struct evs_string tail = {text.data + n, text.len - n};

            key->words[0] = htole64(head << 8 | (EVS_TAG_TEXT + text.len));
            key->words[1] = htole64(evs_text_word(tail));
            key->words[2] = 0;
            return;
        }
    }
    evs_key_pack__(key, grouping, columns, row);
}

#endif /* evs-key.h */
