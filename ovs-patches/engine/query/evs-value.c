/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-value.h"

#include <strings.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Returns a hash that is the same on every switch for the same 'seed'. */
uint64_t
evs_value_hash(union evs_value value, enum evs_value_type type, uint64_t seed)
{
    if (evs_is_null(value, type)) {
        return XXH3_64bits_withSeed(NULL, 0, ~seed);
    } else if (type == EVS_TEXT) {
        return XXH3_64bits_withSeed(value.text.data, value.text.len, seed);
    }

    /* Adding 0 turns -0 into 0. */
    double parts[2] = {value.number.hi + 0.0, value.number.lo + 0.0};
    uint64_t words[2];

    memcpy(words, parts, sizeof words);
    words[0] = htole64(words[0]);
    words[1] = htole64(words[1]);
    return XXH3_64bits_withSeed(words, sizeof words, seed);
}

/* If 'text' is "true", "false", "t" or "f", in either case, stores 1 or 0 in
 * '*x' and returns true. */
bool
evs_parse_boolean(struct evs_string text, struct evs_number *x)
{
    static const char *const words[] = {"false", "true"};

    for (int i = 0; i < 2; i++) {
        if ((text.len == 1 || text.len == strlen(words[i]))
            && !strncasecmp(words[i], (const char *) text.data, text.len)) {
            *x = (struct evs_number) {i, 0};
            return true;
        }
    }
    return false;
}

/* Returns the length of the character that starts the 'n' > 0 bytes at 's', or
 * 0 if they do not start with valid UTF-8. */
size_t
evs_utf8_length(const uint8_t *s, size_t n)
{
    static const uint32_t lowest[] = {[2] = 0x80, 0x800, 0x10000};

    if (*s < 0x80) {
        return 1;
    }

    size_t len = *s >= 0xf0 ? 4 : *s >= 0xe0 ? 3 : 2;
    if (*s < 0xc0 || *s > 0xf4 || len > n) {
        return 0;
    }

    uint32_t c = *s & 0x7f >> len;
    for (size_t i = 1; i < len; i++) {
        if (s[i] >> 6 != 2) {
            return 0;
        }
        c = c << 6 | (s[i] & 0x3f);
    }
    return c >= lowest[len] && c <= 0x10ffff && c >> 11 != 0x1b ? len : 0;
}

/* Makes 'cell' NULL, and frees what it held. */
void
evs_cell_clear(struct evs_cell *cell)
{
    if (cell->len > sizeof cell->bytes) {
        evs_state_free(cell->block, 8 + cell->len);
    }
    cell->len = 0;
    cell->present = false;
}

/* 'text' must not be in 'cell'. */
void
evs_cell_set_text(struct evs_cell *cell, struct evs_string text)
{
    bool is_long = text.len > sizeof cell->bytes;

    if (!text.data || text.len != cell->len) {
        evs_cell_clear(cell);
        if (!text.data) {
            return;
        } else if (is_long) {
            cell->block = evs_state_alloc(8 + text.len);
            if (!cell->block) {
                return;
            }
        }
    }
    memcpy(is_long ? cell->block + 8 : cell->bytes, text.data, text.len);
    cell->len = text.len;
    cell->present = true;
}
