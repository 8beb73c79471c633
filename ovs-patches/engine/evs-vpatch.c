/* SPDX-License-Identifier: Apache-2.0 */

/* The choice of variant, and S-PATCH, the variant for any processor. */

#include "evs-vpatch.h"

#include <stdlib.h>

#include "evs-vpatch-stages.h"

VP_INLINE void
vp_copy(uint8_t *dst, const uint8_t *src, size_t n)
{
    memcpy(dst, src, n);
}

VP_INLINE bool
vp_equal(const uint8_t *text, const uint8_t *literal, size_t n, bool nocase)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    const uint64_t fold = nocase ? 0x20 * ones : 0;

    for (;; text += 8, literal += 8, n -= 8) {
        uint64_t word = vp_load64(text);
        uint64_t low = word & 0x7f * ones;
        uint64_t upper =
            (low + (0x80 - 'A') * ones) & ~(low + (0x7f - 'Z') * ones) & ~word;
        uint64_t diff = (word | (upper >> 2 & fold)) ^ vp_load64(literal);

        if (n <= 8) {
            return !(diff << (64 - 8 * n));
        } else if (diff) {
            return false;
        }
    }
}

VP_INLINE size_t
vp_filter_long(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
               const uint8_t *block, size_t n)
{
    size_t n_passed = 0;

    for (size_t pos = 0; pos < n; pos += vp->stride) {
        s->positions[n_passed] = pos;
        n_passed += vp_passes_long(vp, block + pos);
    }
    return n_passed;
}

VP_INLINE size_t
vp_filter_short(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
                const uint8_t *block, size_t n)
{
    size_t n_passed = 0;

    for (size_t pos = 0; pos < n; pos++) {
        s->positions[n_passed] = pos;
        n_passed += vp_passes_short(vp, block + pos);
    }
    return n_passed;
}

const char *
evs_vpatch_variant_name(enum evs_vpatch_variant variant)
{
    static const char *const names[] = {"scalar", "avx2", "avx512"};

    return names[variant];
}

/* Returns true if this processor can run 'variant'. */
bool
evs_vpatch_variant_available(enum evs_vpatch_variant variant)
{
#ifdef VP_X86
    if (variant == EVS_VPATCH_AVX2) {
        return __builtin_cpu_supports("avx2")
               && __builtin_cpu_supports("bmi2");
    } else if (variant == EVS_VPATCH_AVX512) {
        return __builtin_cpu_supports("avx512bw")
               && __builtin_cpu_supports("avx512vbmi")
               && __builtin_cpu_supports("avx512vbmi2");
    }
#endif
    return variant == EVS_VPATCH_SCALAR;
}

enum evs_vpatch_variant
evs_vpatch_best_variant(void)
{
    enum evs_vpatch_variant variant = EVS_VPATCH_N_VARIANTS - 1;

    while (!evs_vpatch_variant_available(variant)) {
        variant--;
    }
    return variant;
}

/* Returns working space that serves any matcher, for one thread at a time, or
 * NULL if memory is short. */
struct evs_vpatch_scratch *
evs_vpatch_scratch_create(void)
{
    struct evs_vpatch_scratch *s = aligned_alloc(64, sizeof *s);

    if (s) {
        memset(s, 0, sizeof *s);
        for (int byte = 0; byte < 256; byte++) {
            for (int bit = 0, n = 0; bit < 8; bit++) {
                if (byte & 1 << bit) {
                    s->set_bits[byte][n++] = bit;
                }
            }
        }
    }
    return s;
}

void
evs_vpatch_scratch_destroy(struct evs_vpatch_scratch *s)
{
    free(s);
}

/* Passes every match of 'vp' in 'texts' to 'cb' exactly once, some at a time
 * and in no particular order.  Reads nothing outside the texts. */
void
evs_vpatch_scan(const struct evs_vpatch *vp, struct evs_vpatch_scratch *s,
                const struct evs_text *texts, uint16_t n_texts,
                evs_match_cb *cb, void *aux)
{
#ifdef VP_X86
    if (vp->variant == EVS_VPATCH_AVX512) {
        evs_vpatch_scan_avx512(vp, s, texts, n_texts, cb, aux);
        return;
    } else if (vp->variant == EVS_VPATCH_AVX2) {
        evs_vpatch_scan_avx2(vp, s, texts, n_texts, cb, aux);
        return;
    }
#endif
    vp_scan_texts(&(struct vp_scan) {vp, s, cb, aux}, texts, n_texts);
}
