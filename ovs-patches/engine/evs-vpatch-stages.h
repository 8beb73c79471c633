/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_VPATCH_STAGES_H
#define EVS_VPATCH_STAGES_H 1

/* The stages of a scan that every variant shares.  They are inlined into each
 * variant, and so compiled for its instruction set.
 *
 * Lists grow without branches: an item is always written, and the count is
 * raised only if the item is wanted. */

#include "evs-vpatch-private.h"

/* Each variant defines these four. */

/* Copies 'n' bytes, reading no more than that, but perhaps writing more. */
VP_INLINE void vp_copy(uint8_t *dst, const uint8_t *src, size_t n);

/* Compares 'n' bytes of 'text', in lower case if 'nocase', with 'literal'.
 * Both may be read past their ends. */
VP_INLINE bool vp_equal(const uint8_t *text, const uint8_t *literal, size_t n,
                        bool nocase);

/* These put in the scratch's 'positions' those of the 'n' at 'block' that pass
 * a filter, and return how many.  'n' is a multiple of VP_VECTOR. */
VP_INLINE size_t vp_filter_long(const struct evs_vpatch *,
                                struct evs_vpatch_scratch *,
                                const uint8_t *block, size_t n);
VP_INLINE size_t vp_filter_short(const struct evs_vpatch *,
                                 struct evs_vpatch_scratch *,
                                 const uint8_t *block, size_t n);

struct vp_scan {
    const struct evs_vpatch *vp;
    struct evs_vpatch_scratch *scratch;
    evs_match_cb *cb;
    void *aux;
};

/* 'volatile' keeps the compiler from joining the halves in a vector register,
 * which is slower than two stores. */
VP_INLINE void
vp_set_step(volatile struct vp_step *step, uint32_t link, uint32_t pos)
{
    step->link = link;
    step->pos = pos;
}

/* Reports those of the 'n' likely matches that lie within one text and, unless
 * they are known to be 'exact', equal their whole pattern. */
VP_INLINE void
vp_report(const struct vp_scan *scan, size_t n, bool exact)
{
    struct evs_vpatch_scratch *s = scan->scratch;
    const struct vp_literal *literals = scan->vp->literals;
    const struct vp_node *nodes = scan->vp->nodes;
    const uint8_t *buffer = s->buffer + VP_MARGIN;
    const uint8_t *bytes = scan->vp->bytes;
    struct evs_match *match = s->matches;

    for (size_t i = 0; i < n; i++) {
        const struct vp_node *node = vp_node_at(nodes, s->likely[i].link);
        int32_t start = (int32_t) s->likely[i].pos - node->anchor;

        if (!exact && node->len > 8) {
            struct vp_literal literal = literals[node->pattern];

            if (!vp_equal(buffer + start, bytes + literal.start, node->len,
                          literal.nocase)) {
                continue;
            }
        }

        uint32_t last = start + node->len - 1;
        const struct vp_span *span = &s->spans[s->owners[last / VP_GRANULE]];
        uint32_t offset = last - span->data;

        match->pattern = node->pattern;
        match->text = span->text;
        match->end = offset + 1;
        match += (start >= span->first) & (offset < span->len);
    }
    if (match != s->matches) {
        scan->cb(s->matches, match - s->matches, scan->aux);
    }
}

/* Walks the chains of the first 'n' steps, all together, a node at a time. */
VP_INLINE void
vp_verify(const struct vp_scan *scan, size_t n, bool exact)
{
    struct evs_vpatch_scratch *s = scan->scratch;
    const struct vp_node *nodes = scan->vp->nodes;
    const uint8_t *buffer = s->buffer + VP_MARGIN;
    size_t n_likely = 0;

    while (n) {
        size_t n_left = 0;

#pragma GCC unroll 2
        for (const struct vp_step *step = s->steps; step < s->steps + n;
             step++) {
            size_t pos = step->pos;
            const struct vp_node *node = vp_node_at(nodes, step->link);
            uint64_t word = vp_load64(buffer + pos + node->offset);
            uint64_t wrong = (word & node->mask) ^ node->value;
            uint32_t next = vp_next(node, word);

            s->likely[n_likely] = *step;
            n_likely += !wrong;
            vp_set_step(&s->steps[n_left], next, pos);
            n_left += next != 0;
        }
        n = n_left;

        if (!n || n_likely > VP_BLOCK) {
            vp_report(scan, n_likely, exact);
            n_likely = 0;
        }
    }
}

/* Finds the matches whose filter window is in the 'n' bytes at 'base'. */
VP_INLINE void
vp_scan_block(const struct vp_scan *scan, uint32_t base, size_t n)
{
    struct evs_vpatch_scratch *s = scan->scratch;
    const uint8_t *block = s->buffer + VP_MARGIN + base;
    const struct evs_vpatch *vp = scan->vp;

    if (vp->words) {
        size_t n_passed = vp_filter_long(vp, s, block, n);
        size_t n_steps = 0;

        for (size_t i = 0; i < n_passed; i++) {
            uint32_t pos = s->positions[i];
            uint32_t hash = vp_hash(vp, block + pos);
            uint32_t node = vp->long_heads[hash >> vp->head_shift];

            vp_set_step(&s->steps[n_steps], node, base + pos);
            n_steps += node != 0;
        }
        vp_verify(scan, n_steps, false);
    }

    if (vp->short_heads) {
        size_t n_passed = vp_filter_short(vp, s, block, n);
        size_t n_steps = 0;

        for (size_t i = 0; i < n_passed; i++) {
            uint32_t pos = s->positions[i];
            uint32_t node = vp->short_heads[vp_load16(block + pos)];

            vp_set_step(&s->steps[n_steps], node, base + pos);
            n_steps += node != 0;
        }
        if (vp->longest_short <= 8) {
            vp_verify(scan, n_steps, true);
        } else {
            vp_verify(scan, n_steps, false);
        }
    }
}

VP_INLINE size_t
vp_round_up(size_t n, size_t unit)
{
    return (n + unit - 1) / unit * unit;
}

/* Gives the buffer's bytes from 'start' to 'end', and some more, to 'span'. */
VP_INLINE void
vp_own(struct evs_vpatch_scratch *s, size_t start, size_t end, uint16_t span)
{
    typedef uint16_t run __attribute__((vector_size(32)));
    run owners = (run) {0} + span;

    for (; start < end; start += VP_GRANULE * sizeof owners / sizeof span) {
        memcpy(&s->owners[start / VP_GRANULE], &owners, sizeof owners);
    }
}

VP_INLINE void
vp_scan_texts(const struct vp_scan *scan, const struct evs_text *texts,
              size_t n_texts)
{
    struct evs_vpatch_scratch *s = scan->scratch;
    uint8_t *buffer = s->buffer + VP_MARGIN;

    s->ahead = texts;
    s->end = texts + n_texts;
    for (size_t i = 0; i < n_texts;) {
        /* Byte 0 stays free: a window may start a byte before its pattern. */
        size_t used = VP_GRANULE;
        size_t n_spans = 0;

        for (; i < n_texts && used < VP_FILL; i++) {
            const struct evs_text *text = &texts[i];
            size_t data = used + text->before_len;
            size_t end = data + text->len;

            if (!text->len) {
                continue;
            }
            if (text->before_len) {
                vp_copy(buffer + used, text->before, text->before_len);
            }
            vp_copy(buffer + data, text->data, text->len);
            vp_own(s, used, end, n_spans);
            s->spans[n_spans++] = (struct vp_span) {used, data, text->len, i};
            used = vp_round_up(end, VP_GRANULE);
        }

        /* What lies beyond is left from earlier scans, and is in no text. */
        s->spans[n_spans] = (struct vp_span) {0};
        vp_own(s, used, used + VP_VECTOR + EVS_VPATCH_MAX_LEN, n_spans);

        s->ahead = s->ahead > &texts[i] ? s->ahead : &texts[i];
        used = vp_round_up(used, VP_VECTOR);
        for (size_t base = 0; base < used; base += VP_BLOCK) {
            vp_scan_block(scan, base,
                          used - base < VP_BLOCK ? used - base : VP_BLOCK);
        }
    }
}

#endif /* evs-vpatch-stages.h */
