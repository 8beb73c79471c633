/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-type.h"

#include <ctype.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Where the parts of a long name's key are. */
enum {
    PREFIX_LEN = 15,
    HASH_OFS = 1 + PREFIX_LEN,
    HASH_LEN = 16
};

/* Makes the key of the 'n'-byte 'name', where 1 <= n <= EVS_TYPE_MAX_LEN. */
void
evs_type_init(struct evs_type *type, const uint8_t *name, size_t n)
{
    memset(type, 0, sizeof *type);
    type->bytes[0] = n;
    if (n <= EVS_TYPE_INLINE_LEN) {
        memcpy(&type->bytes[1], name, n);
    } else {
        XXH128_hash_t hash = XXH3_128bits(name, n);

        memcpy(&type->bytes[1], name, PREFIX_LEN);
        evs_put_be64(&type->bytes[HASH_OFS], hash.high64);
        evs_put_be64(&type->bytes[HASH_OFS + 8], hash.low64);
    }
}

/* Returns whether some event could have 'type'. */
bool
evs_type_is_valid(const struct evs_type *type)
{
    const uint8_t *name = &type->bytes[1];
    size_t n = type->bytes[0];

    if (!n || name[0] == ' ') {
        return false;
    } else if (n > EVS_TYPE_INLINE_LEN) {
        return !memchr(name, ',', PREFIX_LEN);
    }

    struct evs_type padded;
    evs_type_init(&padded, name, n);
    return evs_type_equal(type, &padded) && name[n - 1] != ' '
           && !memchr(name, ',', n);
}

/* Parses 'n' bytes, two hexadecimal digits each, from 's' into 'bytes'. */
static bool
parse_hex(const char *s, uint8_t *bytes, size_t n)
{
    for (size_t i = 0; i < n; i++, s += 2) {
        const char digits[] = {s[0], s[1], '\0'};

        if (!isxdigit((uint8_t) s[0]) || !isxdigit((uint8_t) s[1])) {
            return false;
        }
        bytes[i] = strtoul(digits, NULL, 16);
    }
    return true;
}

/* Parses the 'n' bytes at 's': a name, in which \xNN stands for a byte, or
 * the form that evs_type_format() gives a long name.  Returns NULL, or what is
 * wrong with them. */
const char *
evs_type_parse(struct evs_type *type, const char *s, size_t n)
{
    static const char *const bad_name =
        "a type cannot hold a comma, or start or end with a space";
    const char *end = s + n;
    uint8_t name[EVS_TYPE_MAX_LEN];
    size_t len = 0;

    while (s < end) {
        if (len == sizeof name) {
            return "a type has at most 255 bytes";
        } else if (*s != '\\') {
            name[len++] = *s++;
        } else if (end - s >= 4 && s[1] == 'x'
                   && parse_hex(s + 2, &name[len], 1)) {
            len++;
            s += 4;
        } else if (len == PREFIX_LEN && end - s == 4 + 2 * HASH_LEN
                   && s[1] == 'h' && parse_hex(s + 2, type->bytes, 1)
                   && type->bytes[0] > EVS_TYPE_INLINE_LEN
                   && parse_hex(s + 4, &type->bytes[HASH_OFS], HASH_LEN)) {
            memcpy(&type->bytes[1], name, PREFIX_LEN);
            return evs_type_is_valid(type) ? NULL : bad_name;
        } else {
            return "a backslash must start an escape such as \\x5c";
        }
    }

    if (!len) {
        return "a type cannot be empty";
    } else if (memchr(name, ',', len) || name[0] == ' '
               || name[len - 1] == ' ') {
        return bad_name;
    }
    evs_type_init(type, name, len);
    return NULL;
}

/* Writes 'type' so that it survives as a value in a flow or a file of flows.
 * A long name becomes its start, "\h", and its length and hash in hex. */
void
evs_type_format(const struct evs_type *type, FILE *out)
{
    size_t n = type->bytes[0];
    bool hashed = n > EVS_TYPE_INLINE_LEN;

    for (size_t i = 1; i <= (hashed ? PREFIX_LEN : n); i++) {
        uint8_t c = type->bytes[i];

        if (c <= ' ' || c > '~' || strchr("\"#'()*,=>\\", c)) {
            fprintf(out, "\\x%02x", c);
        } else {
            putc(c, out);
        }
    }
    if (hashed) {
        fprintf(out, "\\h%02zx", n);
        for (size_t i = 0; i < HASH_LEN; i++) {
            fprintf(out, "%02x", type->bytes[HASH_OFS + i]);
        }
    }
}

/* Writes what evs_type_format() does, as a JSON string. */
void
evs_type_put_json(const struct evs_type *type, FILE *out)
{
    FILE *string = evs_json_open_string(out);

    evs_type_format(type, string);
    fclose(string);
}
