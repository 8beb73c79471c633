/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_PATTERNS_H
#define EVS_PATTERNS_H 1

/* A pattern set as the switch keeps it under a name: its signatures, how many
 * packets each has hit, and the latest hits.  All functions are thread-safe.
 */

#include "evs-sigset.h"

struct evs_patterns;

void evs_patterns_match(struct evs_patterns *, uint32_t owner,
                        const struct evs_packet[], size_t n, uint32_t ids[],
                        uint64_t tcp_events[]);

#endif /* evs-patterns.h */
