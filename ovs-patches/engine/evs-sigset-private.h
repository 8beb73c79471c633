/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_SIGSET_PRIVATE_H
#define EVS_SIGSET_PRIVATE_H 1

#include "evs-sigset.h"

#define SIG_TCP 0x01
#define SIG_UDP 0x02
#define SIG_EITHER_WAY 0x04 /* The ports may also be the other way round. */

struct port_range {
    uint16_t low, high;
};

struct signature {
    uint32_t id;
    uint32_t patterns; /* Index in the set's 'needs'. */
    uint32_t ports;    /* Index in 'ranges': sources, then destinations. */
    uint8_t n_patterns;
    uint8_t n_ranges[2]; /* 0 for any port. */
    uint8_t flags;       /* SIG_*. */
};

/* A signature that needs some pattern. */
struct user {
    uint32_t signature;
    uint32_t key;
};

/* The users of pattern i are from starts[i] up to starts[i + 1]. */
struct user_index {
    uint32_t *starts;
    struct user *users;
};

/* A pattern of one byte. */
struct single {
    uint32_t pattern;
    uint8_t cases[2];
};

struct evs_sigset {
    uint64_t serial; /* Unique in this process, and not 0. */
    size_t n_patterns;
    size_t longest;

    /* Single bytes would be most of the matches, and only their presence
     * counts, so the matcher has just the other patterns. */
    struct evs_vpatch *matcher;
    uint32_t first_in_matcher;
    struct single singles[2 * 256];
    size_t n_singles;

    struct signature *signatures;
    size_t n_signatures;
    uint32_t *needs;
    struct port_range *ranges;
    struct user_index by_key;
    bool any_tcp;

    /* A TCP signature may find its patterns in different segments, so streams
     * remember those.  They are numbered first. */
    size_t n_remembered;
    struct user_index by_remembered;
    size_t seen_words;
    uint64_t *seen; /* A bitmap of 'seen_words' for each stream. */

    size_t memory;
};

/* Returns true if streams remember the patterns of 'sig'. */
static inline bool
sig_spans_segments(const struct signature *sig)
{
    return sig->n_patterns > 1 && sig->flags & SIG_TCP;
}

#endif /* evs-sigset-private.h */
