/* SPDX-License-Identifier: Apache-2.0 */

/* V-PATCH for processors with AVX-512 VBMI and VBMI2. */

#include "evs-vpatch-private.h"

#ifdef VP_X86
#define VP_TARGET \
    __attribute__((target("avx512bw,avx512vbmi,avx512vbmi2,bmi,bmi2,popcnt")))
#define VP_WIDTH 64
#define VP_SHIFT(X, N) _mm512_srlv_epi32((__m512i) (X), (__m512i) (N))
#include "evs-vpatch-x86.h"

VP_INLINE __m512i
load64(const void *p)
{
    return _mm512_loadu_si512(p);
}

VP_INLINE void
vp_copy(uint8_t *dst, const uint8_t *src, size_t n)
{
    for (; n > 64; dst += 64, src += 64, n -= 64) {
        _mm512_storeu_si512(dst, load64(src));
    }
    _mm512_storeu_si512(
        dst, _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, n), src));
}

/* Returns words[indexes[i]] in element i.  Separate loads are about twice as
 * fast as the gather instruction. */
VP_INLINE __m512i
gather(const uint32_t *words, const uint32_t *indexes)
{
#define WORD(I) _mm512_set1_epi32((int) words[indexes[I]])
#define PAIR(I) \
    _mm512_mask_set1_epi32(WORD(I), 0xaaaa, (int) words[indexes[(I) + 1]])
#define QUAD(I) _mm512_mask_blend_epi32(0xcccc, PAIR(I), PAIR((I) + 2))
#define OCTET(I) _mm512_mask_blend_epi32(0xf0f0, QUAD(I), QUAD((I) + 4))
    return _mm512_mask_blend_epi32(0xff00, OCTET(0), OCTET(8));
}

/* Turns the first 'n' 32-bit words of the scratch's 'passed' into its
 * 'positions', and returns how many there are.  Each word is for 'step' bytes,
 * and its bit i for the position at element i of 'offsets' among them.
 *
 * Most words are zero, so this first lists the others. */
VP_INLINE size_t
list_passed(struct evs_vpatch_scratch *s, size_t n, __m512i offsets, int step)
{
    __m512i indexes =
        _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    uint32_t busy[VP_BLOCK / 32 + 16];
    uint16_t *list = s->positions;
    uint32_t *end = busy;

    _mm512_storeu_si512(s->passed + 4 * n, _mm512_setzero_si512());
    for (size_t i = 0; i < n; i += 16) {
        __m512i words = load64(s->passed + 4 * i);
        __mmask16 bits = _mm512_test_epi32_mask(words, words);

        _mm512_storeu_si512(end, _mm512_maskz_compress_epi32(bits, indexes));
        end += _mm_popcnt_u32(bits);
        indexes = _mm512_add_epi32(indexes, _mm512_set1_epi32(16));
    }

    for (const uint32_t *i = busy; i < end; i++) {
        uint32_t bits = vp_load32(s->passed + 4 * (size_t) *i);
        __m512i positions =
            _mm512_add_epi16(offsets, _mm512_set1_epi16((short) (*i * step)));

        _mm512_storeu_si512(
            list, _mm512_mask_compress_epi16(positions, bits, positions));
        list += _mm_popcnt_u32(bits);
    }
    return list - s->positions;
}

VP_INLINE __m512i
count_to_31(void)
{
    return _mm512_set_epi16(31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19,
                            18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5,
                            4, 3, 2, 1, 0);
}

VP_INLINE uint32_t
probe(const uint32_t *words, const uint32_t *indexes, const uint8_t *p)
{
    const __m512i bit = _mm512_set1_epi64((long long) 0x8040201008040201);
    __m512i neighbors =
        _mm512_mask_blend_epi8(0x1111111111111111, load64(p + 3), load64(p));
    __m512i missing = _mm512_andnot_si512(
        gather(words, indexes), _mm512_permutexvar_epi8(neighbors, bit));

    return _mm512_testn_epi32_mask(missing, missing);
}

VP_INLINE size_t
filter_long(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
            const uint8_t *block, size_t n, size_t stride)
{
    size_t n_bytes = probe_block(vp, s, block, n, stride);

    memset(s->passed + n_bytes, 0, 2); /* Perhaps half a word. */

    __m512i offsets = _mm512_slli_epi16(count_to_31(), 2);
    if (stride == 2) {
        offsets = _mm512_mask_sub_epi16(offsets, 0xffff0000, offsets,
                                        _mm512_set1_epi16(62));
    }
    return list_passed(s, (n_bytes + 2) / 4, offsets, 32 * (int) stride);
}

VP_INLINE size_t
vp_filter_short(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
                const uint8_t *block, size_t n)
{
    __m512i tables[VP_SHORT_WIDTH][2];

    for (int i = 0; i < VP_SHORT_WIDTH; i++) {
        tables[i][0] = load64(vp->septets[i]);
        tables[i][1] = load64(vp->septets[i] + 64);
    }

#define ALLOWED(I)                                                    \
    _mm512_permutex2var_epi8(tables[I][0], load64(block + pos + (I)), \
                             tables[I][1])
    for (size_t pos = 0; pos < n; pos += 64) {
        uint64_t bits = _mm512_test_epi8_mask(
            ALLOWED(0) & ALLOWED(1) & ALLOWED(2), ALLOWED(3));

        memcpy(s->passed + pos / 8, &bits, sizeof bits);
    }
    return list_passed(s, n / 32, count_to_31(), 32);
}

VP_TARGET void
evs_vpatch_scan_avx512(const struct evs_vpatch *vp,
                       struct evs_vpatch_scratch *s,
                       const struct evs_text *texts, size_t n_texts,
                       evs_match_cb *cb, void *aux)
{
    vp_scan_texts(&(struct vp_scan) {vp, s, cb, aux}, texts, n_texts);
}
#endif /* VP_X86 */
