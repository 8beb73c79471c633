/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_VPATCH_H
#define EVS_VPATCH_H 1

/* V-PATCH: finds every occurrence of many literal patterns in a batch of
 * texts.  evs-vpatch-private.h explains how.
 *
 * Thread-safety
 * =============
 *
 * A compiled matcher is immutable, so any number of threads may scan with it,
 * each with its own scratch space.  Scanning allocates nothing. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EVS_VPATCH_MAX_PATTERNS 100000
#define EVS_VPATCH_MAX_LEN 1024
#define EVS_VPATCH_MAX_TEXT 65535

struct evs_pattern {
    const uint8_t *bytes;
    uint16_t len; /* 1...EVS_VPATCH_MAX_LEN. */
    bool nocase;  /* ASCII letters match in either case. */
};

/* A match ends in 'data', but may begin in 'before', which holds the bytes
 * that came just ahead of it in a stream. */
struct evs_text {
    const uint8_t *data;
    const uint8_t *before;
    uint16_t len;
    uint16_t before_len; /* Less than EVS_VPATCH_MAX_LEN. */
};

struct evs_match {
    uint32_t pattern; /* Index into the patterns that were compiled. */
    uint16_t text;    /* Index into the texts being scanned. */
    uint16_t end;     /* Offset in the text's 'data' just past the match. */
};

enum evs_vpatch_variant {
    EVS_VPATCH_SCALAR, /* S-PATCH. */
    EVS_VPATCH_AVX2,
    EVS_VPATCH_AVX512,
    EVS_VPATCH_N_VARIANTS
};

const char *evs_vpatch_variant_name(enum evs_vpatch_variant);
bool evs_vpatch_variant_available(enum evs_vpatch_variant);
enum evs_vpatch_variant evs_vpatch_best_variant(void);

struct evs_vpatch *evs_vpatch_compile(const struct evs_pattern *, size_t n,
                                      enum evs_vpatch_variant);
void evs_vpatch_destroy(struct evs_vpatch *);
size_t evs_vpatch_memory(const struct evs_vpatch *);

struct evs_vpatch_scratch *evs_vpatch_scratch_create(void);
void evs_vpatch_scratch_destroy(struct evs_vpatch_scratch *);

typedef void evs_match_cb(const struct evs_match *, size_t n, void *aux);
void evs_vpatch_scan(const struct evs_vpatch *, struct evs_vpatch_scratch *,
                     const struct evs_text *, uint16_t n_texts, evs_match_cb *,
                     void *aux);

#endif /* evs-vpatch.h */
