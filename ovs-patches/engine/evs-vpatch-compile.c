/* SPDX-License-Identifier: Apache-2.0 */

/* The V-PATCH compiler: places each pattern and fills the filters. */

#include <stdlib.h>

#include "evs-vpatch-chains.h"

/* The short filter stays selective with this many patterns. */
#define FEW 64

#define COUNT_BITS 18
#define N_GROUPS 8
#define LAST_RESORT 1000 /* Outweighs any rarity. */

struct compiler {
    struct evs_vpatch *vp;
    const struct evs_pattern *patterns;
    size_t n;
    size_t short_limit; /* Longest pattern in the short filter. */

    struct vp_chains chains;
    struct vp_entry *entries; /* Room for four to a pattern. */
    uint32_t *counts;         /* How often the set has each trigram. */
};

/* Returns zeroed memory for one of 'vp''s tables, or NULL. */
static void *
table(struct evs_vpatch *vp, size_t n, size_t size)
{
    size_t bytes = (n * size / 64 + 1) * 64;
    void *p = aligned_alloc(64, bytes);

    vp->memory += bytes;
    return p ? memset(p, 0, bytes) : NULL;
}

static int
log2_floor(uint32_t x)
{
    return 31 - __builtin_clz(x);
}

/* Returns roughly how many of 1,024 bytes of traffic are 'c', taking traffic
 * to be part English text and markup, part padding and part random. */
static unsigned int
frequency(uint8_t c)
{
    if (!c || c == ' ') {
        return 48;
    } else if (strchr("etaoinsr", c)) {
        return 32;
    } else if (strchr("hldcumpf./\r\n01", c)) {
        return 14;
    } else if (strchr("gwybv23456789-,:=\"<>\xff", c)) {
        return 7;
    } else {
        return c >= ' ' && c <= '~' ? 3 : 1;
    }
}

static uint32_t *
trigram_count(const struct compiler *c, const uint8_t *p)
{
    uint32_t gram = (vp_load16(p) | (uint32_t) p[2] << 16) & 0xdfdfdf;

    return &c->counts[gram * VP_HASH_FACTOR >> (32 - COUNT_BITS)];
}

/* Sets rarity[i] to a measure of how unlikely traffic is to hold the first 'i'
 * bytes of 'p', in quarters of a bit.  Patterns are written to match traffic,
 * so what many of them share is taken to be common there too. */
static void
measure(const struct compiler *c, const struct evs_pattern *p,
        const uint8_t byte_rarity[256], int rarity[])
{
    rarity[0] = 0;
    for (int i = 0; i < p->len; i++) {
        int first = i == 0 ? 0 : i == p->len - 1 ? i - 2 : i - 1;
        uint32_t count = p->len < 3 ? 1 : *trigram_count(c, p->bytes + first);
        int r =
            24 + byte_rarity[vp_lower(p->bytes[i])] - 5 * log2_floor(count);

        rarity[i + 1] = rarity[i] + (r > 4 ? r : 4);
    }
}

/* Returns the bits that 'p' needs in a word of the long filter, and sets
 * '*hash', for the window that starts at byte 'anchor'. */
static uint32_t
window_bits(const struct evs_vpatch *vp, const struct evs_pattern *p,
            int anchor, uint32_t *hash)
{
    static const int neighbors[4] = {0, 4, 5, 6};
    uint8_t gram[4] = {anchor < 0 ? 0 : p->bytes[anchor]};
    uint32_t bits = 0;

    memcpy(gram + 1, p->bytes + anchor + 1, 3);
    *hash = vp_hash(vp, gram);

    for (int j = 0; j < 4; j++) {
        int i = anchor + neighbors[j];

        bits |= (i < 0 || i >= p->len ? 0xffU : 1U << (p->bytes[i] & 7))
                << 8 * j;
    }
    return bits;
}

/* Returns true if the 'n' bytes at 'p' repeat with 'period', in either case. A
 * text can then bring up their window again every 'period' bytes, so such a
 * window is a last resort. */
static bool
repeats(const uint8_t *p, int n, int period)
{
    for (int i = period; i < n; i++) {
        if ((p[i] ^ p[i - period]) & 0xdf) {
            return false;
        }
    }
    return true;
}

/* Returns the best anchor for 'p' among 'first', 'first + stride', ...: rare,
 * and in a word of the filter that is still nearly empty. */
static int
choose_long_anchor(const struct evs_vpatch *vp, const struct evs_pattern *p,
                   const int rarity[], int first)
{
    int best_score = INT32_MIN;
    int best = first;

    for (int a = first; a + 4 <= p->len; a += (int) vp->stride) {
        int end = a + VP_WINDOW < p->len ? a + VP_WINDOW : p->len;
        int start = a < 0 ? 0 : a;
        int score =
            rarity[end] - rarity[start] + (rarity[a + 4] - rarity[a + 1]) / 2;

        score -= repeats(p->bytes + a + 1, 3, 2) ? LAST_RESORT : 0;
        if (score > best_score) {
            uint32_t hash;
            uint32_t bits = window_bits(vp, p, a, &hash);

            bits |= vp->words[hash >> vp->word_shift];
            score -= 8 * __builtin_popcount(bits);
            score -=
                16 * log2_floor(vp->long_heads[hash >> vp->head_shift] + 1);
            if (score > best_score) {
                best_score = score;
                best = a;
            }
        }
    }
    return best;
}

static unsigned int
clamp(unsigned int x, unsigned int low, unsigned int high)
{
    return x < low ? low : x > high ? high : x;
}

static bool
compile_long(struct compiler *c, const uint8_t byte_rarity[256])
{
    size_t shortest = EVS_VPATCH_MAX_LEN;
    struct evs_vpatch *vp = c->vp;
    size_t n = 0;

    for (size_t i = 0; i < c->n; i++) {
        size_t len = c->patterns[i].len;

        if (len > c->short_limit) {
            shortest = len < shortest ? len : shortest;
            n++;
        }
    }
    if (!n) {
        return true;
    }

    /* A gram must fit in the shortest pattern at each alignment. */
    bool wide = shortest >= 5 && shortest != 6;
    vp->stride = shortest >= 6 ? 4 : 2;
    vp->gram_mask = wide ? 0xdfdfdfdf : 0xdfdfdf00;

    unsigned int bits = log2_floor(n * vp->stride) + 1;
    unsigned int word_bits = clamp(bits - 1, 12, 17);
    unsigned int head_bits = clamp(bits + 1, 12, 19);
    vp->word_shift = 32 - word_bits;
    vp->head_shift = 32 - head_bits;
    vp->words = table(vp, 1U << word_bits, sizeof *vp->words);
    vp->long_heads = table(vp, 1U << head_bits, sizeof *vp->long_heads);
    if (!vp->words || !vp->long_heads) {
        return false;
    }

    /* Until the chains are built, 'long_heads' counts their entries. */
    n = 0;
    for (size_t id = 0; id < c->n; id++) {
        const struct evs_pattern *p = &c->patterns[id];
        int rarity[EVS_VPATCH_MAX_LEN + 1];

        if (p->len <= c->short_limit) {
            continue;
        }
        measure(c, p, byte_rarity, rarity);
        for (int phase = 0; phase < (int) vp->stride; phase++) {
            int anchor = choose_long_anchor(vp, p, rarity, phase - !wide);
            uint32_t hash;
            uint32_t needed = window_bits(vp, p, anchor, &hash);
            uint32_t head = hash >> vp->head_shift;

            vp->words[hash >> vp->word_shift] |= needed;
            vp->long_heads[head]++;
            c->entries[n++] = (struct vp_entry) {p, id, head, anchor};
        }
    }
    memset(vp->long_heads, 0, sizeof *vp->long_heads << head_bits);
    evs_vpatch_chains_add(&c->chains, c->entries, n, vp->long_heads);
    return true;
}

/* The nibbles that a group of the short filter allows, as bitmaps. */
struct group {
    uint16_t low[VP_SHORT_WIDTH];
    uint16_t high[VP_SHORT_WIDTH];
};

static bool
allows(const struct vp_entry *e, int i, uint8_t byte)
{
    uint8_t care = vp_care(e->pattern, e->anchor + i);

    return !care || !((e->pattern->bytes[e->anchor + i] ^ byte) & care);
}

static struct group
group_with(struct group g, const struct vp_entry *e)
{
    for (int i = 0; i < VP_SHORT_WIDTH; i++) {
        uint8_t care = vp_care(e->pattern, e->anchor + i);

        if (care) {
            uint8_t byte = e->pattern->bytes[e->anchor + i];

            g.low[i] |= 1 << (byte & 15);
            g.high[i] |= 1 << (byte >> 4) | 1 << ((byte ^ (0xff - care)) >> 4);
        } else {
            g.low[i] = g.high[i] = UINT16_MAX;
        }
    }
    return g;
}

/* Returns a number in proportion to the share of positions that pass 'g'. */
static uint64_t
group_cost(const struct group *g, const uint8_t frequencies[256])
{
    uint64_t cost = 1;

    for (int i = 0; i < VP_SHORT_WIDTH; i++) {
        unsigned int sum = 0;

        for (uint32_t h = g->high[i]; h; h &= h - 1) {
            for (uint32_t l = g->low[i]; l; l &= l - 1) {
                sum += frequencies[__builtin_ctz(h) << 4 | __builtin_ctz(l)];
            }
        }
        cost *= sum;
    }
    return cost;
}

/* Adds 'e' to the group where it lets the least more traffic pass. */
static void
add_to_short_filter(struct evs_vpatch *vp, struct group groups[N_GROUPS],
                    const struct vp_entry *e, const uint8_t frequencies[256],
                    int n_choices)
{
    uint64_t least = UINT64_MAX;
    int best = 0;

    for (int i = 0; i < n_choices; i++) {
        struct group g = group_with(groups[i], e);
        uint64_t more =
            group_cost(&g, frequencies) - group_cost(&groups[i], frequencies);

        if (more < least) {
            least = more;
            best = i;
        }
    }
    groups[best] = group_with(groups[best], e);

    for (int i = 0; i < VP_SHORT_WIDTH; i++) {
        for (int byte = 0; byte < 256; byte++) {
            if (allows(e, i, byte)) {
                vp->groups[i][byte] |= 1 << best;
                vp->septets[i][byte & 127] |= 1 << best;
                vp->low_nibbles[i][byte & 15] |= 1 << best;
                vp->high_nibbles[i][byte >> 4] |= 1 << best;
            }
        }
    }
}

static int
choose_short_anchor(const struct evs_pattern *p, const int rarity[])
{
    int best_score = INT32_MIN;
    int best = 0;

    for (int a = 0; a + VP_SHORT_WIDTH <= p->len; a++) {
        int score = rarity[a + VP_SHORT_WIDTH] - rarity[a];

        for (int period = 1; period < VP_SHORT_WIDTH; period++) {
            score -=
                repeats(p->bytes + a, VP_SHORT_WIDTH, period) * LAST_RESORT;
        }
        if (score > best_score) {
            best_score = score;
            best = a;
        }
    }
    return best;
}

/* Appends to 'entries' a copy of 'e' for each way that a text can spell its
 * first 'width' bytes, 1 or 2, and returns how many. */
static size_t
spell(struct vp_entry e, int width, struct vp_entry *entries)
{
    uint32_t bytes = 0;
    uint32_t loose = 0;
    size_t n = 0;

    for (int i = 0; i < width; i++) {
        bytes |= (uint32_t) e.pattern->bytes[e.anchor + i] << 8 * i;
        loose |= (0xffU - vp_care(e.pattern, e.anchor + i)) << 8 * i;
    }
    for (uint32_t flip = loose;; flip = (flip - 1) & loose) {
        e.head = bytes ^ flip;
        entries[n++] = e;
        if (!flip) {
            return n;
        }
    }
}

static bool
compile_short(struct compiler *c, const uint8_t byte_rarity[256],
              const uint8_t frequencies[256])
{
    struct group groups[N_GROUPS] = {0};
    struct evs_vpatch *vp = c->vp;
    size_t longest = 0;

    for (size_t i = 0; i < c->n; i++) {
        size_t len = c->patterns[i].len;

        longest = len > longest && len <= c->short_limit ? len : longest;
    }
    if (!longest) {
        return true;
    }
    vp->longest_short = longest;
    vp->short_heads = table(vp, 1U << 16, sizeof *vp->short_heads);
    if (!vp->short_heads) {
        return false;
    }

    /* Single bytes go first, to be the common tail of 256 chains each. */
    for (int width = 1; width <= 2; width++) {
        size_t n = 0;

        for (size_t id = 0; id < c->n; id++) {
            const struct evs_pattern *p = &c->patterns[id];
            int rarity[EVS_VPATCH_MAX_LEN + 1];

            if (p->len <= c->short_limit && (p->len == 1) == (width == 1)) {
                measure(c, p, byte_rarity, rarity);

                struct vp_entry e = {p, id, 0, choose_short_anchor(p, rarity)};
                add_to_short_filter(vp, groups, &e, frequencies,
                                    width == 1 ? 2 : N_GROUPS);
                n += spell(e, width, &c->entries[n]);
            }
        }
        evs_vpatch_chains_add(&c->chains, c->entries, n, vp->short_heads);

        for (size_t i = 256; width == 1 && i < 1U << 16; i++) {
            vp->short_heads[i] = vp->short_heads[i & 0xff];
        }
    }
    return true;
}

static bool
copy_literals(struct compiler *c)
{
    struct evs_vpatch *vp = c->vp;
    size_t size = 0;

    for (size_t i = 0; i < c->n; i++) {
        size += c->patterns[i].len;
    }
    vp->literals = table(vp, c->n, sizeof *vp->literals);
    vp->bytes = table(vp, size + VP_VECTOR, 1);
    if (!vp->literals || !vp->bytes) {
        return false;
    }

    size = 0;
    for (size_t i = 0; i < c->n; i++) {
        const struct evs_pattern *p = &c->patterns[i];

        vp->literals[i] = (struct vp_literal) {size, p->nocase};
        for (size_t j = 0; j < p->len; j++) {
            vp->bytes[size++] =
                p->nocase ? vp_lower(p->bytes[j]) : p->bytes[j];
        }
    }
    return true;
}

static bool
compile(struct compiler *c)
{
    uint8_t frequencies[256];
    uint8_t byte_rarity[256];

    for (int i = 0; i < 256; i++) {
        frequencies[i] = frequency(i);
        byte_rarity[i] = 2 * (20 - log2_floor(frequency(i) * frequency(i)));
    }
    for (size_t i = 0; i < c->n; i++) {
        for (size_t j = 0; j + 3 <= c->patterns[i].len; j++) {
            ++*trigram_count(c, c->patterns[i].bytes + j);
        }
    }

    if (!copy_literals(c) || !compile_long(c, byte_rarity)
        || !compile_short(c, byte_rarity, frequencies) || c->chains.failed) {
        return false;
    }

    struct vp_node *nodes = table(c->vp, c->chains.n, sizeof *nodes);
    c->vp->nodes = nodes;
    return nodes
           && memcpy(nodes, c->chains.nodes, c->chains.n * sizeof *nodes);
}

/* Returns the length of the longest pattern for the short filter.  While that
 * filter has room, it can spare the long one every other probe, or them all.
 */
static size_t
choose_short_limit(const struct evs_pattern *patterns, size_t n,
                   enum evs_vpatch_variant variant)
{
    bool cheap = variant == EVS_VPATCH_AVX512;
    size_t n_under_6 = 0;

    for (size_t i = 0; i < n; i++) {
        n_under_6 += patterns[i].len < 6;
        cheap |= patterns[i].len < 4; /* It has to run anyway. */
    }
    if (n <= (n_under_6 ? FEW : FEW / 2) && variant != EVS_VPATCH_SCALAR) {
        return EVS_VPATCH_MAX_LEN;
    }
    return cheap && n_under_6 <= FEW ? 5 : 3;
}

/* Returns a matcher for the 'n' 'patterns', or NULL if memory is short.  The
 * patterns must be within the limits in evs-vpatch.h, and 'variant' must be
 * available.  The matcher does not refer to 'patterns' afterward. */
struct evs_vpatch *
evs_vpatch_compile(const struct evs_pattern *patterns, size_t n,
                   enum evs_vpatch_variant variant)
{
    struct compiler c = {
        .vp = calloc(1, sizeof *c.vp),
        .patterns = patterns,
        .n = n,
        .short_limit = choose_short_limit(patterns, n, variant),
        .entries = calloc(4 * n + 1, sizeof *c.entries),
        .counts = calloc(1U << COUNT_BITS, sizeof *c.counts),
    };

    evs_vpatch_chains_init(&c.chains);
    if (c.vp && c.entries && c.counts && compile(&c)) {
        c.vp->variant = variant;
        c.vp->memory += sizeof *c.vp;
    } else {
        evs_vpatch_destroy(c.vp);
        c.vp = NULL;
    }
    free(c.chains.nodes);
    free(c.entries);
    free(c.counts);
    return c.vp;
}

void
evs_vpatch_destroy(struct evs_vpatch *vp)
{
    if (vp) {
        free(vp->words);
        free(vp->long_heads);
        free(vp->short_heads);
        free(vp->nodes);
        free(vp->literals);
        free(vp->bytes);
        free(vp);
    }
}

/* Returns the bytes that 'vp' occupies. */
size_t
evs_vpatch_memory(const struct evs_vpatch *vp)
{
    return vp->memory;
}
