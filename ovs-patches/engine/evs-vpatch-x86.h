/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_VPATCH_X86_H
#define EVS_VPATCH_X86_H 1

/* What the AVX2 and AVX-512 variants share.  First define VP_TARGET,
 * VP_WIDTH as the bytes in a vector, and VP_SHIFT as its shift to the right by
 * a count for each word: for ">>", GCC picks a slower instruction. */

#include <immintrin.h>

#undef VP_INLINE
#define VP_INLINE static inline __attribute__((always_inline)) VP_TARGET

#include "evs-vpatch-stages.h"

/* The long filter hashes this many bytes before it probes for any of them. */
#define VP_RUN 1024

VP_INLINE __m256i
load(const void *p)
{
    return _mm256_loadu_si256(p);
}

VP_INLINE void
store(void *p, __m256i v)
{
    _mm256_storeu_si256(p, v);
}

VP_INLINE bool
vp_equal(const uint8_t *text, const uint8_t *literal, size_t n, bool nocase)
{
    const __m256i fold = _mm256_set1_epi8((char) (nocase << 5));

    for (;; text += 32, literal += 32, n -= 32) {
        __m256i bytes = load(text);
        __m256i upper = _mm256_cmpgt_epi8(
            _mm256_set1_epi8(-128 + 26),
            _mm256_add_epi8(bytes, _mm256_set1_epi8(128 - 'A')));
        uint32_t diff = ~_mm256_movemask_epi8(
            _mm256_cmpeq_epi8(bytes | (upper & fold), load(literal)));

        if (n <= 32) {
            return !_bzhi_u32(diff, n);
        } else if (diff) {
            return false;
        }
    }
}

/* Starts to fetch about a run's worth of the texts that are not yet in the
 * buffer, so that copying them will not have to wait for memory. */
VP_INLINE void
prefetch_run(struct evs_vpatch_scratch *s)
{
    for (size_t n = 0; n < VP_RUN && s->ahead < s->end; s->ahead++) {
        size_t len = s->ahead->len < 2 * VP_RUN ? s->ahead->len : 2 * VP_RUN;

        for (size_t i = 0; i < len; i += 64) {
            __builtin_prefetch(s->ahead->data + i);
        }
        n += len;
    }
}

/* Each variant defines these two. */

/* Probes the VP_WIDTH / 4 windows at 'p', 'p + 4', ..., whose words are at
 * 'indexes'.  Returns a bit for each. */
VP_INLINE uint32_t probe(const uint32_t *words, const uint32_t *indexes,
                         const uint8_t *p);

/* vp_filter_long() for a constant 'stride'. */
VP_INLINE size_t filter_long(const struct evs_vpatch *,
                             struct evs_vpatch_scratch *, const uint8_t *block,
                             size_t n, size_t stride);

/* Probes every 'stride'th window of the 'n' bytes at 'block', with the results
 * in the scratch's 'passed'.  Returns how many bytes those take. */
VP_INLINE size_t
probe_block(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
            const uint8_t *block, size_t n, size_t stride)
{
    typedef uint32_t vector __attribute__((vector_size(VP_WIDTH)));
    const vector gram_mask = (vector) {0} + vp->gram_mask;
    const vector shift = (vector) {0} + vp->word_shift;
    const uint32_t *words = vp->words;
    uint8_t *passed = s->passed;

    for (size_t done = 0; done < n; done += VP_RUN) {
        const uint8_t *start = block + done;
        const uint8_t *end = block + (n - done < VP_RUN ? n : done + VP_RUN);
        _Alignas(VP_WIDTH) uint32_t indexes[VP_RUN / 2];
        uint32_t *index = indexes;

        prefetch_run(s);
        for (const uint8_t *p = start; p < end; p += VP_WIDTH) {
            for (size_t phase = 0; phase < 4; phase += stride) {
                vector grams;

                memcpy(&grams, p + phase, sizeof grams);
                *(vector *) (void *) index = (vector) VP_SHIFT(
                    (grams & gram_mask) * VP_HASH_FACTOR, shift);
                index += VP_WIDTH / 4;
            }
        }

        index = indexes;
        for (const uint8_t *p = start; p < end; p += VP_WIDTH) {
#pragma GCC unroll 2
            for (size_t phase = 0; phase < 4; phase += stride) {
                uint32_t bits = probe(words, index, p + phase);

                memcpy(passed, &bits, VP_WIDTH / 32);
                passed += VP_WIDTH / 32;
                index += VP_WIDTH / 4;
            }
        }
    }
    return passed - s->passed;
}

VP_INLINE size_t
vp_filter_long(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
               const uint8_t *block, size_t n)
{
    return vp->stride == 2 ? filter_long(vp, s, block, n, 2)
                           : filter_long(vp, s, block, n, 4);
}

#endif /* evs-vpatch-x86.h */
