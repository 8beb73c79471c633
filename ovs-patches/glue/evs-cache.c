/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-cache.h"

#include "../engine/evs-worker.h"
#include "bitmap.h"
#include "evs-release.h"
#include "random.h"

BUILD_ASSERT_DECL(sizeof(struct evs_cache_entry) == CACHE_LINE_SIZE);

/* In the last word of a key's 'headers', above the ports, TOS and TTL. */
#define WIDE (UINT64_C(1) << 48)
#define IPV6 (UINT64_C(1) << 49)
#define EPOCH_SHIFT 50
#define MAX_EPOCH (UINT64_MAX >> EPOCH_SHIFT)

static atomic_uint64_t generation;

/* Call after making a datapath flow unreachable, and before giving it up. */
void
evs_cache_invalidate(void)
{
    uint64_t old;

    atomic_add(&generation, 1, &old);
}

/* Returns 'worker''s cache, ready for one batch of 'owner''s. */
struct evs_cache *
evs_cache_get(struct evs_worker *worker, const void *owner)
{
    struct evs_cache *cache = worker->host;
    uint64_t now;

    if (OVS_UNLIKELY(!cache)) {
        cache = worker->host = xzalloc_cacheline(sizeof *cache);
    }

    atomic_read_explicit(&generation, &now, memory_order_acquire);
    if (OVS_UNLIKELY(cache->generation != now || cache->owner != owner)) {
        if (cache->epoch == MAX_EPOCH) {
            memset(cache, 0, sizeof *cache);
        }
        cache->epoch++;
        cache->generation = now;
        cache->owner = owner;
    }
    return cache;
}

static inline const uint64_t *
key_words(const struct evs_cache_key *key)
{
    return (const uint64_t *) (const void *) key;
}

/* If 'p' is an event over IP with no options or extension headers and at most
 * one VLAN tag, initializes 'packet', the headers of 'key' and the offsets in
 * 'p' as miniflow_extract() would, and returns true. */
static inline bool ALWAYS_INLINE
key_init(struct evs_cache_key *key, uint64_t epoch, struct dp_packet *p,
         struct evs_packet *packet)
{
    const uint8_t *frame = dp_packet_data(p);
    size_t size = dp_packet_size(p);
    size_t l3_ofs = ETH_HEADER_LEN;
    size_t header_len, ip_len;
    uint32_t ports;

    if (OVS_UNLIKELY(size - ETH_HEADER_LEN - VLAN_HEADER_LEN > UINT16_MAX
                     || !dp_packet_is_eth(p))) {
        return false;
    }

    uint16_t type = evs_get_be16(&frame[l3_ofs - 2]);
    if (type == ETH_TYPE_VLAN) {
        l3_ofs += VLAN_HEADER_LEN;
        type = evs_get_be16(&frame[l3_ofs - 2]);
    }

    const uint8_t *l3 = frame + l3_ofs;
    if (OVS_LIKELY(type == ETH_TYPE_IP)) {
        header_len = IP_HEADER_LEN;
        evs_packet_init(packet, l3, size - l3_ofs, false);
        if (!evs_event_is_valid(&packet->event)
            || packet->l4 != l3 + header_len) {
            return false;
        }
        ip_len = evs_get_be16(&l3[2]);
        memcpy(&ports, &l3[header_len], sizeof ports);
        key->headers[2] = evs_get_le64(&l3[12]);
        key->headers[3] =
            ports | (uint64_t) l3[1] << 32 | (uint64_t) l3[8] << 40 | epoch;
    } else if (type == ETH_TYPE_IPV6) {
        header_len = IPV6_HEADER_LEN;
        evs_packet_init(packet, l3, size - l3_ofs, true);
        if (!evs_event_is_valid(&packet->event)
            || packet->l4 != l3 + header_len) {
            return false;
        }
        ip_len = header_len + evs_get_be16(&l3[4]);
        memcpy(&ports, &l3[header_len], sizeof ports);
        memcpy(key->ipv6, &l3[8], sizeof key->ipv6);

        /* All but the length. */
        key->headers[2] = evs_get_le64(l3) & UINT64_C(0xffff0000ffffffff);
        key->headers[3] = ports | IPV6 | epoch;
    } else {
        return false;
    }
    key->headers[0] = evs_get_le64(frame);
    key->headers[1] = evs_get_le64(frame + 8);

    dp_packet_reset_offsets(p);
    evs_note_udp(p, type == ETH_TYPE_IPV6);
    p->l2_pad_size = size - l3_ofs - ip_len;
    p->l3_ofs = l3_ofs;
    p->l4_ofs = l3_ofs + header_len;
    return true;
}

/* Fills in the event fields of 'key' as evs_extract_fields() would, and
 * returns its hash.  'type' is the fingerprint of 'packet''s type. */
static inline uint32_t ALWAYS_INLINE
key_finish(struct evs_cache_key *key, unsigned int demand,
           struct evs_packet *packet, uint64_t type)
{
    const uint64_t *words = packet->event.type.words;
    uint64_t named =
        demand & EVS_DEMAND_TYPE && evs_names_contain(type) ? UINT64_MAX : 0;
    uint64_t hash = type & named;

    key->evs[0] = words[0] & named;
    key->evs[1] = words[1] & named;
    memset(&key->evs[2], 0, (EVS_N_WORDS - 2) * sizeof *key->evs);
    if (OVS_UNLIKELY(packet->event.type.bytes[0] >= 16 || packet->ipv6
                     || demand & EVS_DEMAND_ATTRS)) {
        const uint64_t *wide = key_words(key) + EVS_CACHE_NARROW_WORDS;

        key->evs[2] = words[2] & named;
        key->evs[3] = words[3] & named;
        evs_extract_attrs(demand, &packet->event, key->evs);
        if (!packet->ipv6) {
            memset(key->ipv6, 0, sizeof key->ipv6);
        }
        key->headers[3] |= WIDE;
        for (size_t i = 0; i < EVS_CACHE_WIDE_WORDS; i += 2) {
            hash += evs_hash_words(wide[i] + i, wide[i + 1]);
        }
    }

    /* Without the epoch, so that an entry comes back where it was. */
    hash ^= key->headers[0] + key->headers[1];
    return evs_name_spread(
        evs_hash_words(hash ^ (uint32_t) key->headers[3], key->headers[2]));
}

/* Returns the index of the entry where a key with 'hash' is, as its 'choice'th
 * choice of two. */
static inline size_t
entry_index(uint32_t hash, unsigned int choice)
{
    return (choice ? hash >> EVS_CACHE_SHIFT : hash) % EVS_CACHE_ENTRIES;
}

static inline bool ALWAYS_INLINE
entry_matches(const struct evs_cache *cache, size_t i,
              const struct evs_cache_key *key, odp_port_t in_port)
{
    const struct evs_cache_entry *entry = &cache->entries[i];
    const uint64_t *words = key_words(key);
    uint64_t diff = entry->in_port != in_port;

#pragma GCC unroll 6
    for (size_t j = 0; j < EVS_CACHE_NARROW_WORDS; j++) {
        diff |= entry->key[j] ^ words[j];
    }
    return !diff
           && (OVS_LIKELY(!(key->headers[3] & WIDE))
               || !memcmp(cache->wide[i], words + EVS_CACHE_NARROW_WORDS,
                          sizeof cache->wide[i]));
}

/* Looks up the 'received' packets from 'in_port', and fills in 'batch'.  Also
 * initializes the 'packets' that it has keyed.
 *
 * With many rules each step misses the processor's caches.  So each is taken
 * for the whole batch, and prefetches what the next one needs. */
void
evs_cache_lookup(const struct evs_cache *cache, unsigned int demand,
                 const struct dp_packet_batch *received, odp_port_t in_port,
                 struct evs_packet packets[], struct evs_cache_batch *batch)
{
    uint64_t epoch = (uint64_t) cache->epoch << EPOCH_SHIFT;
    uint64_t types[NETDEV_MAX_BURST];
    uint32_t keyed = 0, hits = 0;
    size_t n = received->count;
    size_t i;

    for (i = 0; i < n; i++) {
        OVS_PREFETCH(dp_packet_data(received->packets[i]));
    }

    for (i = 0; i < n; i++) {
        if (key_init(&batch->keys[i], epoch, received->packets[i],
                     &packets[i])) {
            keyed |= 1u << i;
            types[i] = evs_name_of_type(&packets[i].event.type);
            if (demand & EVS_DEMAND_TYPE) {
                evs_names_prefetch(types[i]);
            }
        }
    }

    ULLONG_FOR_EACH_1 (i, keyed) {
        uint32_t hash =
            key_finish(&batch->keys[i], demand, &packets[i], types[i]);

        batch->hashes[i] = hash;
        OVS_PREFETCH(&cache->entries[entry_index(hash, 0)]);
    }

    ULLONG_FOR_EACH_1 (i, keyed) {
        size_t index = entry_index(batch->hashes[i], 0);

        if (OVS_UNLIKELY(
                !entry_matches(cache, index, &batch->keys[i], in_port))) {
            index = entry_index(batch->hashes[i], 1);
            if (!entry_matches(cache, index, &batch->keys[i], in_port)) {
                continue;
            }
        }

        hits |= 1u << i;
        batch->flows[i] = cache->entries[index].flow;
        if (!dp_packet_rss_valid(received->packets[i])) {
            dp_packet_set_rss_hash(received->packets[i],
                                   cache->entries[index].rss_hash);
        }
    }

    batch->keyed = keyed;
    batch->hits = hits;
}

/* Notes that 'p', which is keyed packet 'i' of 'batch', has 'flow'.  That must
 * have been looked up by the event fields of its key. */
void
evs_cache_insert(struct evs_cache *cache, const struct evs_cache_batch *batch,
                 size_t i, const struct dp_packet *p,
                 struct dp_netdev_flow *flow)
{
    const uint64_t *words = key_words(&batch->keys[i]);
    odp_port_t in_port = p->md.in_port.odp_port;
    size_t index = 0;

    for (unsigned int choice = 0; choice < 2; choice++) {
        index = entry_index(batch->hashes[i], choice);
        if (cache->entries[index].key[3] >> EPOCH_SHIFT != cache->epoch
            || entry_matches(cache, index, &batch->keys[i], in_port)) {
            break;
        } else if (choice) {
            index = entry_index(batch->hashes[i], random_uint32() & 1);
        }
    }

    struct evs_cache_entry *entry = &cache->entries[index];
    memcpy(entry->key, words, sizeof entry->key);
    entry->flow = flow;
    entry->in_port = in_port;
    entry->rss_hash = dp_packet_get_rss_hash(p);
    if (batch->keys[i].headers[3] & WIDE) {
        memcpy(cache->wide[index], words + EVS_CACHE_NARROW_WORDS,
               sizeof cache->wide[index]);
    }
}
