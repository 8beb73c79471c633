/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-vpatch-chains.h"

#include <stdlib.h>

#define MAX_CHAIN 3 /* More entries than this are split, if they can be. */
#define MAX_DEPTH 64
#define NEAR 8 /* A split is first sought this near to the position. */

/* Appends 'n' nodes that match nothing, and returns a link to the first. */
static uint32_t
reserve(struct vp_chains *c, size_t n)
{
    if (c->n + n > c->allocated) {
        size_t allocated = 2 * c->allocated + 64;
        struct vp_node *nodes = realloc(c->nodes, allocated * sizeof *nodes);

        if (!nodes) {
            c->failed = true;
            return 0;
        }
        c->nodes = nodes;
        c->allocated = allocated;
    }
    for (size_t i = 0; i < n; i++) {
        c->nodes[c->n++] = (struct vp_node) {.value = 1};
    }
    return (c->n - n) * VP_LINK_STEP;
}

static uint32_t
put(struct vp_chains *c, struct vp_node node)
{
    uint32_t link = reserve(c, 1);

    if (link) {
        c->nodes[link / VP_LINK_STEP] = node;
    }
    return link;
}

/* Returns the node that checks for 'e'.  Of a long pattern, it checks the end
 * farther from the window, which the filter knows least about. */
static struct vp_node
leaf(const struct vp_entry *e, uint32_t next)
{
    const struct evs_pattern *p = e->pattern;
    int first =
        p->len > 8 && 2 * e->anchor + VP_WINDOW < p->len ? p->len - 8 : 0;
    struct vp_node node = {
        .next = next,
        .pattern = e->id,
        .offset = (int16_t) (first - e->anchor),
        .anchor = (int16_t) e->anchor,
        .len = p->len,
    };

    for (int i = 0; i < 8 && i < p->len; i++) {
        uint64_t care = vp_care(p, first + i);

        node.mask |= care << 8 * i;
        node.value |= (p->bytes[first + i] & care) << 8 * i;
    }
    return node;
}

/* Returns the branch of 'split' that 'e' belongs in, or one more than the last
 * branch if a text could match 'e' and yet take any of them. */
static unsigned int
branch(const struct vp_node *split, const struct vp_entry *e)
{
    int i = e->anchor + split->offset;

    return (vp_care(e->pattern, i) >> split->shift & split->fan) == split->fan
               ? e->pattern->bytes[i] >> split->shift & split->fan
               : split->fan + 1U;
}

/* Looks between offsets 'from' and 'to' for the split of 'entries' that leaves
 * the fewest to check in the worst case, and returns that number. */
static size_t
find_split(const struct vp_entry *entries, size_t n, int from, int to,
           struct vp_node *best)
{
    int bits = n > 10 ? 4 : 2;
    size_t least = n;

    for (int offset = from; offset < to; offset++) {
        for (int shift = 0; shift < 8; shift += bits) {
            struct vp_node split = {
                .value = 1,
                .offset = (int16_t) offset,
                .shift = shift,
                .fan = (1 << bits) - 1,
            };
            size_t counts[17] = {0};
            size_t most = 0;

            for (size_t i = 0; i < n; i++) {
                counts[branch(&split, &entries[i])]++;
            }
            for (size_t i = 0; i <= split.fan; i++) {
                most = counts[i] > most ? counts[i] : most;
            }
            if (most + counts[split.fan + 1] < least) {
                least = most + counts[split.fan + 1];
                *best = split;
            }
        }
    }
    return least;
}

/* Returns true, having set 'split', if 'entries' are worth splitting. */
static bool
choose_split(const struct vp_entry *entries, size_t n, struct vp_node *split)
{
    if (n <= MAX_CHAIN) {
        return false;
    }

    size_t left = find_split(entries, n, -NEAR, 2 * NEAR, split);
    if (left > n - n / 4) {
        int from = 0;
        int to = 0;

        for (size_t i = 0; i < n; i++) {
            int start = -entries[i].anchor;
            int end = start + entries[i].pattern->len;

            from = start < from ? start : from;
            to = end > to ? end : to;
        }
        left = find_split(entries, n, from, to, split);
    }
    return left + 1 < n;
}

/* Moves the entries in 'split''s branch 'b' to the front; returns how many. */
static size_t
partition(struct vp_entry *entries, size_t n, const struct vp_node *split,
          unsigned int b)
{
    size_t n_front = 0;

    for (size_t i = 0; i < n; i++) {
        if (branch(split, &entries[i]) == b) {
            struct vp_entry e = entries[i];

            entries[i] = entries[n_front];
            entries[n_front++] = e;
        }
    }
    return n_front;
}

/* Returns the first node, not yet stored, of a walk that checks for all of
 * 'entries' and then follows the link 'tail'. */
static struct vp_node /* NOLINTNEXTLINE(misc-no-recursion) */
build(struct vp_chains *c, struct vp_entry *entries, size_t n, uint32_t tail,
      int depth)
{
    struct vp_node split = {0};

    if (!n) {
        return *vp_node_at(c->nodes, tail);
    } else if (depth == MAX_DEPTH || !choose_split(entries, n, &split)) {
        while (--n) {
            tail = put(c, leaf(&entries[n], tail));
        }
        return leaf(&entries[0], tail);
    }

    size_t done = partition(entries, n, &split, split.fan + 1);
    if (done) {
        tail = put(c, build(c, entries, done, tail, depth + 1));
    }

    split.next = reserve(c, split.fan + 1);
    for (unsigned int b = 0; b <= split.fan && !c->failed; b++) {
        size_t count = partition(entries + done, n - done, &split, b);
        struct vp_node node = build(c, entries + done, count, tail, depth + 1);

        c->nodes[split.next / VP_LINK_STEP + b] = node;
        done += count;
    }
    return split;
}

static int
compare_heads(const void *a_, const void *b_)
{
    const struct vp_entry *a = a_;
    const struct vp_entry *b = b_;

    return (a->head > b->head) - (a->head < b->head);
}

void
evs_vpatch_chains_init(struct vp_chains *c)
{
    *c = (struct vp_chains) {0};
    reserve(c, 1); /* Node 0 ends a walk. */
}

/* Makes the walk from each entry's element of 'heads' check for that entry,
 * ahead of whatever it checked for already.  Reorders 'entries'. */
void
evs_vpatch_chains_add(struct vp_chains *c, struct vp_entry *entries, size_t n,
                      uint32_t heads[])
{
    qsort(entries, n, sizeof *entries, compare_heads);
    for (size_t i = 0, end = 0; i < n && !c->failed; i = end) {
        uint32_t head = entries[i].head;

        while (end < n && entries[end].head == head) {
            end++;
        }
        heads[head] = put(c, build(c, &entries[i], end - i, heads[head], 0));
    }
}
