/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_VPATCH_CHAINS_H
#define EVS_VPATCH_CHAINS_H 1

/* The part of the V-PATCH compiler that builds the verification nodes. */

#include "evs-vpatch-private.h"

/* A pattern, placed so that a filter's window starts at its byte 'anchor'. */
struct vp_entry {
    const struct evs_pattern *pattern;
    uint32_t id;
    uint32_t head; /* Index in the filter's table of first nodes. */
    int anchor;    /* -1 or more. */
};

struct vp_chains {
    struct vp_node *nodes;
    size_t n, allocated;
    bool failed; /* Out of memory. */
};

void evs_vpatch_chains_init(struct vp_chains *);
void evs_vpatch_chains_add(struct vp_chains *, struct vp_entry *, size_t n,
                           uint32_t heads[]);

/* Returns the bits of byte 'i' of 'p' that a text must match. */
static inline uint8_t
vp_care(const struct evs_pattern *p, int i)
{
    if (i < 0 || i >= p->len) {
        return 0;
    }

    uint8_t c = vp_lower(p->bytes[i]);
    return p->nocase && c >= 'a' && c <= 'z' ? 0xdf : 0xff;
}

#endif /* evs-vpatch-chains.h */
