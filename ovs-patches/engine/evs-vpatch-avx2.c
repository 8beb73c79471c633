/* SPDX-License-Identifier: Apache-2.0 */

/* V-PATCH for processors with AVX2 and BMI2. */

#include "evs-vpatch-private.h"

#ifdef VP_X86
#define VP_TARGET __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define VP_WIDTH 32
#define VP_SHIFT(X, N) _mm256_srlv_epi32((__m256i) (X), (__m256i) (N))
#include "evs-vpatch-x86.h"

VP_INLINE void
vp_copy(uint8_t *dst, const uint8_t *src, size_t n)
{
    if (n >= 32 && n <= 128) {
        size_t last = n - 32;
        size_t second = last < 32 ? last : 32;
        size_t third = last < 64 ? last : 64;

        store(dst, load(src));
        store(dst + second, load(src + second));
        store(dst + third, load(src + third));
        store(dst + last, load(src + last));
    } else {
        memcpy(dst, src, n);
    }
}

/* Returns words[indexes[i]] in element i.  Separate loads are about twice as
 * fast as the gather instruction. */
VP_INLINE __m256i
gather(const uint32_t *words, const uint32_t *indexes)
{
#define WORD(I) _mm256_set1_epi32((int) words[indexes[I]])
#define PAIR(I) _mm256_blend_epi32(WORD(I), WORD((I) + 1), 0xaa)
#define QUAD(I) _mm256_blend_epi32(PAIR(I), PAIR((I) + 2), 0xcc)
    return _mm256_blend_epi32(QUAD(0), QUAD(4), 0xf0);
}

/* Appends to 'list' the value 'base + (i << shift)' for each 1-bit i in the
 * byte 'bits', and returns the list's new end. */
VP_INLINE uint16_t *
append(const struct evs_vpatch_scratch *s, uint16_t *list, uint32_t bits,
       __m128i base, int shift)
{
    __m128i indexes = _mm_cvtepu8_epi16(_mm_loadu_si64(s->set_bits[bits]));

    _mm_storeu_si128((void *) list,
                     _mm_add_epi16(base, _mm_slli_epi16(indexes, shift)));
    return list + _mm_popcnt_u32(bits);
}

/* Turns the first 'n' bytes of the scratch's 'passed' into its 'positions',
 * and returns how many there are.  Each byte is for eight probes, '1 << shift'
 * apart.  If 'paired', each odd byte's probes are midway between those of the
 * byte before.
 *
 * Most bytes are zero, so this first lists the others. */
VP_INLINE size_t
list_passed(struct evs_vpatch_scratch *s, size_t n, int shift, bool paired)
{
    uint16_t busy[VP_BLOCK / 8 + VP_VECTOR];
    __m128i base = _mm_setzero_si128();
    uint16_t *list = s->positions;
    uint16_t *end = busy;

    store(s->passed + n, _mm256_setzero_si256());
    for (size_t i = 0; i < n; i += 32) {
        uint32_t bits = ~_mm256_movemask_epi8(
            _mm256_cmpeq_epi8(load(s->passed + i), _mm256_setzero_si256()));

#pragma GCC unroll 4
        for (int j = 0; j < 32; j += 8) {
            end = append(s, end, bits >> j & 0xff, base, 0);
            base = _mm_add_epi16(base, _mm_set1_epi16(8));
        }
    }

    for (const uint16_t *i = busy; i < end; i++) {
        size_t first = paired ? *i / 2 * 32 + *i % 2 * 2 : *i * 8 << shift;

        list = append(s, list, s->passed[*i], _mm_set1_epi16((short) first),
                      shift);
    }
    return list - s->positions;
}

VP_INLINE uint32_t
probe(const uint32_t *words, const uint32_t *indexes, const uint8_t *p)
{
    const __m256i bit = _mm256_set1_epi64x((long long) 0x8040201008040201);
    __m256i neighbors = (load(p) & _mm256_set1_epi32(0x00000007))
                        | (load(p + 3) & _mm256_set1_epi32(0x07070700));
    __m256i missing = _mm256_andnot_si256(gather(words, indexes),
                                          _mm256_shuffle_epi8(bit, neighbors));

    return _mm256_movemask_ps(_mm256_castsi256_ps(
        _mm256_cmpeq_epi32(missing, _mm256_setzero_si256())));
}

VP_INLINE size_t
filter_long(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
            const uint8_t *block, size_t n, size_t stride)
{
    return list_passed(s, probe_block(vp, s, block, n, stride), 2,
                       stride == 2);
}

/* Returns the groups that allow each of the 32 bytes at 'p'. */
VP_INLINE __m256i
allowed(const __m256i nibbles[2], const uint8_t *p)
{
    const __m256i low = _mm256_set1_epi8(0x0f);
    __m256i bytes = load(p);

    return _mm256_shuffle_epi8(nibbles[0], bytes & low)
           & _mm256_shuffle_epi8(nibbles[1],
                                 _mm256_srli_epi16(bytes, 4) & low);
}

VP_INLINE size_t
filter_short(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
             const uint8_t *block, size_t n, int width)
{
    __m256i nibbles[VP_SHORT_WIDTH][2];
    uint8_t *passed = s->passed;

    for (int i = 0; i < VP_SHORT_WIDTH; i++) {
        nibbles[i][0] = _mm256_broadcastsi128_si256(
            _mm_loadu_si128((const void *) vp->low_nibbles[i]));
        nibbles[i][1] = _mm256_broadcastsi128_si256(
            _mm_loadu_si128((const void *) vp->high_nibbles[i]));
    }

    for (const uint8_t *p = block; p < block + n; p += 32) {
        __m256i groups = allowed(nibbles[0], p) & allowed(nibbles[1], p + 1)
                         & allowed(nibbles[2], p + 2);

        if (width == 4) {
            groups &= allowed(nibbles[3], p + 3);
        }

        uint32_t bits = ~_mm256_movemask_epi8(
            _mm256_cmpeq_epi8(groups, _mm256_setzero_si256()));

        memcpy(passed, &bits, sizeof bits);
        passed += sizeof bits;
    }
    return list_passed(s, n / 8, 0, false);
}

VP_INLINE size_t
vp_filter_short(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
                const uint8_t *block, size_t n)
{
    return vp->longest_short < 4 ? filter_short(vp, s, block, n, 3)
                                 : filter_short(vp, s, block, n, 4);
}

VP_TARGET void
evs_vpatch_scan_avx2(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
                     const struct evs_text *texts, size_t n_texts,
                     evs_match_cb *cb, void *aux)
{
    vp_scan_texts(&(struct vp_scan) {vp, s, cb, aux}, texts, n_texts);
}
#endif /* VP_X86 */
