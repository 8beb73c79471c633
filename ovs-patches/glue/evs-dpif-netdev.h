/* SPDX-License-Identifier: Apache-2.0 */

/* The userspace datapath's receive path while there are event rules.  This is
 * a part of dpif-netdev.c, which includes it once.
 *
 * A stock datapath runs the actions of a batch grouped by flow, and those of
 * packets that missed before the rest.  A gate with state would then see
 * events out of order.  So here the lookup only notes each packet's flow, in
 * the order of arrival, and evs_input_dispatch() does the rest. */

#include "evs-cache.h"
#include "evs-instance.h"
#include "evs-release.h"

/* One received batch. */
struct evs_input {
    struct evs_worker *worker;
    unsigned int demand;     /* If 0, the batch takes the stock path. */
    struct evs_cache *cache; /* NULL if it does not apply. */
    bool *wanted;            /* Its flag for the input port. */

    /* By position in the batch. */
    struct evs_cache_batch cached;
    struct evs_packet packets[NETDEV_MAX_BURST];

    /* By position in the flow map: a bitmap of the entries whose 'packets' are
     * initialized, and which those are. */
    uint32_t extracted;
    uint8_t index[NETDEV_MAX_BURST];
};
BUILD_ASSERT_DECL(NETDEV_MAX_BURST <= 32);

static inline void
evs_input_start(struct evs_input *input, struct dp_netdev_pmd_thread *pmd,
                const struct dp_packet_batch *packets, bool md_is_valid,
                odp_port_t port_no)
{
    input->worker = evs_worker_enter();
    input->demand = evs_demand();
    input->cache = NULL;
    input->cached.keyed = input->cached.hits = input->extracted = 0;

    if (input->demand && !md_is_valid && pmd->ctx.emc_insert_min
        && !evs_offload_enabled()) {
        input->cache = evs_cache_get(input->worker, pmd);
        input->wanted =
            &input->cache->wanted[odp_to_u32(port_no)
                                  % ARRAY_SIZE(input->cache->wanted)];
        if (*input->wanted) {
            evs_cache_lookup(input->cache, input->demand, packets, port_no,
                             input->packets, &input->cached);
            *input->wanted = input->cached.keyed;
        }
    }
}

/* If packet 'i', 'p', hit the cache of events, appends it to the flow 'map' of
 * '*n' entries and returns true. */
static inline bool
evs_input_hit(struct evs_input *input, size_t i, struct dp_packet *p,
              struct dp_packet_flow_map map[], size_t *n)
{
    if (OVS_LIKELY(!(input->cached.hits & 1u << i))) {
        return false;
    }

    struct dp_netdev_flow *flow = input->cached.flows[i];
    OVS_PREFETCH(&flow->stats);
    OVS_PREFETCH(&flow->actions);
    input->extracted |= 1u << *n;
    input->index[*n] = i;
    packet_enqueue_to_flow_map(p, flow, 0, map, (*n)++);
    return true;
}

/* Returns whether 'flow''s packets must be left to evs_input_dispatch(). */
static inline bool
evs_flow_is_special(const struct dp_netdev_flow *flow)
{
    const struct evs_plan *plan = &dp_netdev_flow_get_actions(flow)->plan;

    return (plan->n_gates || plan->ordered_tail)
           && evs_demand() & EVS_DEMAND_GATES;
}

static inline bool
evs_flow_has_mask(const struct dp_netdev_flow *flow)
{
    return flowmap_are_set(&flow->cr.mask->mf.map, FLOW_U64_OFFSET(evs),
                           EVS_N_WORDS);
}

static struct dp_netdev_flow *__attribute__((noinline))
evs_input_extract(struct evs_input *input, size_t i, size_t map_index,
                  const struct dp_packet *p, struct netdev_flow_key *key,
                  struct emc_cache *emc, struct dp_netdev_flow *flow)
{
    uint64_t own[EVS_N_WORDS];
    const uint64_t *evs = own;

    if (input->cached.keyed & 1u << i) {
        /* Rules may name more by now, but the flow must fit the cache's key.
         */
        evs = input->cached.keys[i].evs;
    } else {
        evs_extract_packet(p, &input->packets[i]);
        evs_extract_fields(input->demand, &input->packets[i], own);
        evs_count_fragment(&input->packets[i]);
        if (input->cache && evs_event_is_valid(&input->packets[i].event)) {
            *input->wanted = true;
        }
    }
    input->extracted |= 1u << map_index;
    input->index[map_index] = i;

    /* Without the fields in the hash, all the types that one sender uses would
     * compete for two entries of the exact match cache. */
    uint32_t hash = evs_miniflow_append(&key->mf, evs);
    key->hash ^= hash;
    return hash && emc ? emc_lookup(emc, key) : flow;
}

/* Takes 'flow', which is what 'emc', if nonnull, has for 'key' without the
 * event fields of packet 'i', 'p'.  Unless that will do, adds those fields and
 * looks again.  Returns the flow, or NULL.  After that, it clears
 * '*batch_enable', and the packet must go to 'map_index' in the flow map.
 *
 * So a packet of a flow that no event rule bears on is never looked into. */
static inline struct dp_netdev_flow *
evs_input_refine(struct evs_input *input, size_t i, size_t map_index,
                 const struct dp_packet *p, struct netdev_flow_key *key,
                 struct emc_cache *emc, struct dp_netdev_flow *flow,
                 bool *batch_enable)
{
    if (!input->demand
        || OVS_LIKELY(flow && !evs_flow_has_mask(flow)
                      && (flow->batch || !evs_flow_is_special(flow)))
        || !evs_may_be_event(p)) {
        return flow;
    }

    *batch_enable = false;
    return evs_input_extract(input, i, map_index, p, key, emc, flow);
}

/* Lets go of the gates of 'flow', which has been removed.  An entry of the
 * exact match cache can keep the flow itself for a long time. */
static void
evs_flow_release(struct dp_netdev_flow *flow)
{
    evs_plan_destroy(&dp_netdev_flow_get_actions(flow)->plan);
    dp_netdev_flow_unref(flow);
}

static void
evs_flow_removed(struct dp_netdev_flow *flow)
{
    evs_cache_invalidate();
    if (dp_netdev_flow_get_actions(flow)->plan.n_instances
        && dp_netdev_flow_ref(flow)) {
        ovsrcu_postpone(evs_flow_release, flow);
    }
}

/* Makes 'packet', which missed, wait its turn at 'map'.  'flow' and 'actions'
 * are those of its upcall, which has counted it already, so it gets a datapath
 * flow of its own that is in no table. */
static void
evs_input_defer(struct dp_packet_flow_map *map, struct dp_packet *packet,
                const struct flow *flow, const struct ofpbuf *actions)
{
    struct dp_netdev_flow *own = xzalloc(sizeof *own);

    *CONST_CAST(struct flow *, &own->flow) = *flow;
    own->dead = true;
    ovsrcu_init(&own->actions,
                dp_netdev_actions_create(actions->data, actions->size));
    packet_enqueue_to_flow_map(packet, own, 0, map, 0);
    ovsrcu_postpone(dp_netdev_flow_free, own);
}

/* Adds the packets in 'map' that missed the cache of events to it, except for
 * those of evs_input_defer(), whose flows have no mask.  If another thread is
 * removing a flow, the cache is invalidated before the next batch. */
static void
evs_input_remember(struct evs_input *input,
                   const struct dp_packet_flow_map map[])
{
    size_t i;

    ULLONG_FOR_EACH_1 (i, input->extracted) {
        if (input->cached.keyed & ~input->cached.hits & 1u << input->index[i]
            && map[i].flow && map[i].flow->cr.mask) {
            evs_cache_insert(input->cache, &input->cached, input->index[i],
                             map[i].packet, map[i].flow);
        }
    }
}

#include "evs-dpif-dispatch.h"
