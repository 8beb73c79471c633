/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_VPATCH_PRIVATE_H
#define EVS_VPATCH_PRIVATE_H 1

/* The tables that the V-PATCH compiler builds and the scanners read.
 *
 * As in the published algorithm, filters that fit in the cache reduce the
 * input to two lists of positions, one for short patterns and one for long
 * ones, and only then are the lists verified.  The texts of a batch are first
 * copied end to end into one buffer.  Each later stage is therefore one long
 * loop, free to read past either end of a text, with no branch that depends on
 * the data.
 *
 * The long filter probes every second or fourth position.  A probe looks at a
 * window of seven bytes:
 *
 *          0   1   2   3   4   5   6
 *        +---+---+---+---+---+---+---+
 *        | n |   gram    | n | n | n |
 *        +---+---+---+---+---+---+---+
 *
 * The gram's hash selects a 32-bit word, and each neighbor 'n' selects one bit
 * in its own byte of that word.  The probe passes if all four bits are set.  A
 * pattern is entered once for each alignment that it can have with the probes,
 * at the place where it looks least like ordinary traffic.  Where it ends
 * short of a neighbor, it sets that neighbor's whole byte.  If no long pattern
 * has just four bytes, the gram takes in byte 0 as well.
 *
 * The short filter needs no table in memory, only byte shuffles.  Its patterns
 * are in eight groups.  Each of the four bytes from a position selects the
 * groups that allow it, and the position passes if one group allows all four.
 * It takes the patterns of under four bytes, and longer ones if they are few.
 *
 * A position that passes walks a chain of 'struct vp_node'. */

#include <string.h>

#include "evs-vpatch.h"

#if defined(__x86_64__) && defined(__GNUC__)
#define VP_X86 1
#endif

#define VP_INLINE static inline __attribute__((always_inline))

#define VP_WINDOW 7      /* Bytes that a probe of the long filter sees. */
#define VP_SHORT_WIDTH 4 /* Bytes that the short filter sees. */
#define VP_VECTOR 64     /* Most bytes that are read or written at once. */

/* One step of verification.  It loads the eight bytes at 'offset' from the
 * position.  If they equal 'value' under 'mask', then 'pattern' probably
 * starts 'anchor' bytes before the position (surely, if it has at most eight
 * bytes).  Either way the walk follows the link 'next', unless that is 0.
 *
 * A node with a nonzero 'fan' matches nothing.  It skips as many nodes as a
 * few bits of what it loaded say, which turns a long chain into a shallow
 * tree. */
struct vp_node {
    uint64_t value;
    uint64_t mask;
    uint32_t next;
    uint32_t pattern;
    int16_t offset;
    int16_t anchor;
    uint16_t len;
    uint8_t shift;
    uint8_t fan;
};

/* A link names a node by its offset in 8-byte words, which addressing modes
 * scale for free. */
#define VP_LINK_STEP (sizeof(struct vp_node) / 8)

VP_INLINE const struct vp_node *
vp_node_at(const struct vp_node *nodes, size_t link)
{
    return (const void *) ((const uint64_t *) nodes + link);
}

/* Returns the link from 'node', given the 'word' that it loaded. */
VP_INLINE uint32_t
vp_next(const struct vp_node *node, uint64_t word)
{
    return node->next
           + VP_LINK_STEP * ((uint8_t) (word >> node->shift) & node->fan);
}

/* Where a pattern is in 'bytes'.  If 'nocase', it is there in lower case. */
struct vp_literal {
    uint32_t start : 31;
    uint32_t nocase : 1;
};

struct evs_vpatch {
    enum evs_vpatch_variant variant;

    /* The long filter, unless 'words' is null. */
    uint32_t *words;
    uint32_t *long_heads; /* First node, by the gram's hash. */
    uint32_t gram_mask;
    unsigned int word_shift;
    unsigned int head_shift;
    unsigned int stride;

    /* The short filter, unless 'short_heads' is null. */
    uint32_t *short_heads; /* First node, by the first two bytes. */
    uint8_t groups[VP_SHORT_WIDTH][256];     /* By byte, for S-PATCH. */
    uint8_t septets[VP_SHORT_WIDTH][128];    /* By 7 bits, for AVX-512. */
    uint8_t low_nibbles[VP_SHORT_WIDTH][16]; /* By nibble, for AVX2. */
    uint8_t high_nibbles[VP_SHORT_WIDTH][16];
    size_t longest_short;

    struct vp_node *nodes;
    struct vp_literal *literals;
    uint8_t *bytes;
    size_t memory;
};

#define VP_BLOCK 8192 /* Most bytes that go through the stages together. */
#define VP_FILL 4096  /* The buffer is scanned once it holds this many. */
#define VP_GRANULE 8  /* Texts start at multiples of this in the buffer. */
#define VP_MARGIN (EVS_VPATCH_MAX_LEN + 4 * VP_VECTOR)
#define VP_CAPACITY (VP_FILL + EVS_VPATCH_MAX_LEN + EVS_VPATCH_MAX_TEXT + 1)

/* Where a text is in the buffer. */
struct vp_span {
    int32_t first; /* Start of its 'before'. */
    int32_t data;  /* Start of its 'data'. */
    uint32_t len;
    uint32_t text;
};

/* A position in the buffer, and the node that its walk has reached. */
struct vp_step {
    uint32_t link;
    uint32_t pos;
};

struct evs_vpatch_scratch {
    _Alignas(64) uint8_t buffer[VP_MARGIN + VP_CAPACITY + VP_MARGIN];
    uint16_t owners[VP_CAPACITY / VP_GRANULE + VP_MARGIN]; /* In 'spans'. */
    struct vp_span spans[VP_FILL / VP_GRANULE + 1];
    uint8_t passed[VP_BLOCK / 8 + 2 * VP_VECTOR]; /* A bit for each probe. */
    uint16_t positions[VP_BLOCK + 2 * VP_VECTOR];
    struct vp_step steps[VP_BLOCK + 1];
    struct vp_step likely[2 * VP_BLOCK + 1];
    struct evs_match matches[2 * VP_BLOCK + 1];
    const struct evs_text *ahead, *end; /* Texts that are yet to be fetched. */
    uint8_t set_bits[256][8]; /* The indexes of each byte's 1-bits. */
};

/* These load in little-endian order, whatever the processor's. */
VP_INLINE uint32_t
vp_load16(const uint8_t *p)
{
    return p[0] | (uint32_t) p[1] << 8;
}

VP_INLINE uint32_t
vp_load32(const uint8_t *p)
{
    return vp_load16(p) | vp_load16(p + 2) << 16;
}

VP_INLINE uint64_t
vp_load64(const uint8_t *p)
{
    return vp_load32(p) | (uint64_t) vp_load32(p + 4) << 32;
}

#define VP_HASH_FACTOR 0x9e3779b1U

VP_INLINE uint32_t
vp_hash(const struct evs_vpatch *vp, const uint8_t *window)
{
    return (vp_load32(window) & vp->gram_mask) * VP_HASH_FACTOR;
}

/* These two are the filters, for the one position 'p'. */
VP_INLINE bool
vp_passes_long(const struct evs_vpatch *vp, const uint8_t *p)
{
    uint32_t word = vp->words[vp_hash(vp, p) >> vp->word_shift];

    return 1 & word >> (p[0] & 7) & word >> 8 >> (p[4] & 7)
           & word >> 16 >> (p[5] & 7) & word >> 24 >> (p[6] & 7);
}

VP_INLINE bool
vp_passes_short(const struct evs_vpatch *vp, const uint8_t *p)
{
    return vp->groups[0][p[0]] & vp->groups[1][p[1]] & vp->groups[2][p[2]]
           & vp->groups[3][p[3]];
}

VP_INLINE uint8_t
vp_lower(uint8_t c)
{
    return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
}

typedef void vp_scan_func(const struct evs_vpatch *,
                          struct evs_vpatch_scratch *, const struct evs_text *,
                          size_t n_texts, evs_match_cb *, void *aux);
vp_scan_func evs_vpatch_scan_avx2;
vp_scan_func evs_vpatch_scan_avx512;

#endif /* evs-vpatch-private.h */
