/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_SIGSET_H
#define EVS_SIGSET_H 1

/* A set of signatures.  A signature needs a protocol, ports and one or more
 * patterns, of which the first is its key.  docs/patterns.md gives the rules
 * for a hit, and the layout of the image that a set is compiled from.
 *
 * Thread-safety
 * =============
 *
 * Any number of threads may match with a set, each with its own scratch
 * space.  Matching allocates nothing. */

#include "evs-tcp.h"

#define EVS_SIGSET_MAX_SIGNATURES 100000
#define EVS_SIGSET_BATCH 32

struct evs_sigset;
const char *evs_sigset_compile(const uint8_t *image, size_t size,
                               enum evs_vpatch_variant, struct evs_sigset **);
void evs_sigset_destroy(struct evs_sigset *);

size_t evs_sigset_n_signatures(const struct evs_sigset *);
size_t evs_sigset_n_patterns(const struct evs_sigset *);
size_t evs_sigset_memory(const struct evs_sigset *);
uint32_t evs_sigset_id(const struct evs_sigset *, uint32_t signature);

struct evs_sigset_scratch *evs_sigset_scratch_create(void);
void evs_sigset_scratch_destroy(struct evs_sigset_scratch *);

struct evs_hit {
    uint32_t signature; /* Index in the set. */
    uint32_t packets;   /* A bit for each one that it hit. */
};

struct evs_sigset_result {
    const struct evs_hit *hits; /* Valid until the scratch is used again. */
    size_t n_hits;
    uint32_t packets;                 /* A bit for each one with a hit. */
    uint32_t first[EVS_SIGSET_BATCH]; /* For those, the lowest 'signature'. */
    unsigned int tcp_events[EVS_TCP_N_EVENTS];
};

void evs_sigset_match(const struct evs_sigset *, struct evs_sigset_scratch *,
                      struct evs_tcp_table *, uint32_t owner,
                      const struct evs_packet *, size_t n,
                      struct evs_sigset_result *);

#endif /* evs-sigset.h */
