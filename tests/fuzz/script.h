/* SPDX-License-Identifier: Apache-2.0 */

#ifndef FUZZ_SCRIPT_H
#define FUZZ_SCRIPT_H 1

/* For targets that keep state.  An input is a script: steps with SEPARATOR
 * between them, which survives mutation better than lengths would.  A step's
 * first byte says what it does.  script.py writes them. */

#include <assert.h>
#include <stdlib.h>
#include "evs-util.h"

#define SEPARATOR "\n%%"

struct bytes {
    const uint8_t *data;
    size_t len;
};

/* Moves the first step of 'script' to 'step', if there is one. */
static inline bool
next_step(struct bytes *script, struct bytes *step)
{
    const uint8_t *end =
        memmem(script->data, script->len, SEPARATOR, strlen(SEPARATOR));
    size_t len = end ? end - script->data : script->len;
    size_t used = end ? len + strlen(SEPARATOR) : len;

    *step = (struct bytes) {script->data, len};
    *script = (struct bytes) {script->data + used, script->len - used};
    return used > 0;
}

/* Takes a big-endian number of 'n' bytes off 'step', padded with zeros. */
static inline uint32_t
pull(struct bytes *step, size_t n)
{
    uint32_t x = 0;

    while (n--) {
        x <<= 8;
        if (step->len) {
            x |= *step->data++;
            step->len--;
        }
    }
    return x;
}

/* Returns a copy with no room to spare, so that reading past it is noticed. */
static inline uint8_t *
copy_of(struct bytes bytes)
{
    return memcpy(malloc(bytes.len), bytes.data, bytes.len);
}

/* Makes hash tables behave the same in every run. */
static inline void
fix_hashes(void)
{
    evs_hash_secret[0] = UINT64_C(0x9e3779b97f4a7c15);
    evs_hash_secret[1] = UINT64_C(0xc2b2ae3d27d4eb4f);
}

#endif /* script.h */
