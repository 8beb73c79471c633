/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_VPATCH_X86_H
#define EVS_VPATCH_X86_H 1

/* What the AVX2 and AVX-512 variants share.  Define VP_TARGET first. */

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

#endif /* evs-vpatch-x86.h */
