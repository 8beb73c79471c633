/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_CACHE_H
#define EVS_CACHE_H 1

/* An exact match cache for events, in front of the datapath's own.
 *
 * For an event in a plain frame that came straight from a port, the flow key
 * follows from a few words of its headers and from the values that rules name.
 * Those words are this cache's key, so a hit needs no miniflow_extract(), and
 * that pays for reading the event.
 *
 * An entry holds no reference to its flow.  Instead, removing any datapath
 * flow invalidates all entries, which later packets soon bring back.
 *
 * Each thread has a cache of its own. */

#include "evs-extract.h"

struct dp_netdev_flow;
struct evs_worker;

struct evs_cache_key {
    /* Ethernet, VLAN, IP, UDP and the cache's epoch. */
    uint64_t headers[4];

    /* Few keys need more than the first two words of the event fields. */
    uint64_t evs[EVS_N_WORDS];
    uint64_t ipv6[4];
};

#define EVS_CACHE_NARROW_WORDS 6
#define EVS_CACHE_WIDE_WORDS \
    (sizeof(struct evs_cache_key) / 8 - EVS_CACHE_NARROW_WORDS)
#define EVS_CACHE_SHIFT 13
#define EVS_CACHE_ENTRIES (1u << EVS_CACHE_SHIFT)

struct evs_cache_entry {
    uint64_t key[EVS_CACHE_NARROW_WORDS];
    struct dp_netdev_flow *flow;
    odp_port_t in_port;
    uint32_t rss_hash;
};

struct evs_cache {
    struct evs_cache_entry entries[EVS_CACHE_ENTRIES];
    uint64_t wide[EVS_CACHE_ENTRIES][EVS_CACHE_WIDE_WORDS];

    uint64_t generation; /* When 'epoch' began. */
    const void *owner;   /* Whose flows these are. */
    uint16_t epoch;      /* Entries of other epochs are invalid. */

    /* By input port, modulo the size: whether its last batch had events. */
    bool wanted[64];
};

/* A batch's way through the cache.  Arrays and bitmaps go by packet. */
struct evs_cache_batch {
    uint32_t keyed; /* Events in plain frames.  The arrays hold only those. */
    uint32_t hits;
    struct dp_netdev_flow *flows[NETDEV_MAX_BURST];
    uint32_t hashes[NETDEV_MAX_BURST];
    struct evs_cache_key keys[NETDEV_MAX_BURST];
};

void evs_cache_invalidate(void);
struct evs_cache *evs_cache_get(struct evs_worker *, const void *owner);
void evs_cache_lookup(const struct evs_cache *, unsigned int demand,
                      const struct dp_packet_batch *, odp_port_t in_port,
                      struct evs_packet[], struct evs_cache_batch *);
void evs_cache_insert(struct evs_cache *, const struct evs_cache_batch *,
                      size_t i, const struct dp_packet *,
                      struct dp_netdev_flow *);

#endif /* evs-cache.h */
