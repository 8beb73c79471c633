/* SPDX-License-Identifier: Apache-2.0 */

/* The userspace datapath's receive path while there are event rules.  This is
 * a part of dpif-netdev.c, which includes it once.
 *
 * A stock datapath runs the actions of a batch grouped by flow, and those of
 * packets that missed before the rest.  A gate with state would then see
 * events out of order.  So here the lookup only notes each packet's flow, in
 * the order of arrival, and evs_input_dispatch() does the rest. */

#include "evs-cache.h"
#include "evs-execute.h"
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

/* Packets that wait for the same tail. */
struct evs_batch {
    const struct evs_plan *plan; /* That of the first. */
    const struct flow *flow;
    struct dp_packet_batch packets;
};

#define EVS_BATCH_BUCKETS 64

struct evs_batches {
    size_t n;
    const struct evs_plan *ordered;   /* A plan here with 'ordered_tail'. */
    uint8_t index[EVS_BATCH_BUCKETS]; /* By tail: 1 + the newest in 'array'. */
    struct evs_batch array[NETDEV_MAX_BURST];
};

static inline bool
evs_same_tail(const struct evs_plan *a, const struct evs_plan *b)
{
    return !((a->tail_id[0] ^ b->tail_id[0])
             | (a->tail_id[1] ^ b->tail_id[1]));
}

static inline void
evs_batches_init(struct evs_batches *batches)
{
    batches->n = 0;
    batches->ordered = NULL;
    memset(batches->index, 0, sizeof batches->index);
}

static void
evs_batches_execute(struct evs_batches *batches,
                    struct dp_netdev_pmd_thread *pmd)
{
    for (size_t i = 0; i < batches->n; i++) {
        struct evs_batch *batch = &batches->array[i];

        if (!dp_packet_batch_is_empty(&batch->packets)) {
            dp_netdev_execute_actions(pmd, &batch->packets, true, batch->flow,
                                      batch->plan->tail,
                                      batch->plan->tail_len);
            dp_packet_batch_destroy(&batch->packets);
        }
    }
}

/* Returns the batch that the next packet, with 'flow' and 'plan', is to join
 * if it passes the head. */
static inline struct dp_packet_batch *
evs_batches_get(struct evs_batches *batches, struct dp_netdev_pmd_thread *pmd,
                unsigned int demand, const struct dp_netdev_flow *flow,
                const struct evs_plan *plan)
{
    /* Earlier packets that are on their way to an ordered gate must get there
     * before this one can. */
    if (OVS_UNLIKELY(batches->ordered)
        && (plan->ordered_head
            || (plan->ordered_tail
                && !evs_same_tail(plan, batches->ordered)))) {
        evs_batches_execute(batches, pmd);
        evs_batches_init(batches);
    }

    uint8_t *index = &batches->index[plan->tail_id[0] % EVS_BATCH_BUCKETS];
    if (!*index || !evs_same_tail(plan, batches->array[*index - 1].plan)) {
        struct evs_batch *batch = &batches->array[batches->n++];

        *index = batches->n;
        batch->plan = plan;
        batch->flow = &flow->flow;
        dp_packet_batch_init(&batch->packets);
        if (plan->ordered_tail && demand & EVS_DEMAND_ORDER) {
            batches->ordered = plan;
        }
    }
    return &batches->array[*index - 1].packets;
}

/* Runs the head of 'plan' on 'p' and its view 'packet', and returns whether it
 * passes. */
static inline bool ALWAYS_INLINE
evs_input_judge(struct evs_worker *worker, struct dp_packet *p,
                struct evs_packet *packet, const struct evs_plan *plan)
{
    size_t n = 0;
    bool pass;

    packet->mark = p->md.pkt_mark;
    do {
        pass = evs_gate_judge(plan->gates[n], worker, packet);
    } while (OVS_UNLIKELY(++n < plan->n_gates) && pass);
    p->md.pkt_mark = packet->mark;
    return pass;
}

/* Adds the packets in 'map' that missed the cache of events to it. */
static void
evs_input_remember(struct evs_input *input,
                   const struct dp_packet_flow_map map[])
{
    size_t i;

    ULLONG_FOR_EACH_1 (i, input->extracted) {
        if (input->cached.keyed & ~input->cached.hits & 1u << input->index[i]
            && map[i].flow && !map[i].flow->dead) {
            evs_cache_insert(input->cache, &input->cached, input->index[i],
                             map[i].packet, map[i].flow);
        }
    }
}

/* Runs the actions of the 'n' packets in 'map'. */
static void __attribute__((noinline))
evs_input_dispatch(struct evs_input *input, struct dp_netdev_pmd_thread *pmd,
                   const struct dp_packet_flow_map map[], size_t n)
{
    const struct evs_plan *plans[NETDEV_MAX_BURST];
    struct dp_packet *failed[NETDEV_MAX_BURST];
    long long int now = pmd->ctx.now / 1000;
    struct evs_worker *worker = input->worker;
    uint32_t extracted = input->extracted;
    struct evs_batches batches;
    size_t n_failed = 0;

    if (input->cached.keyed != input->cached.hits) {
        evs_input_remember(input, map);
    }

    for (size_t i = 0; i < n; i++) {
        plans[i] = map[i].flow ? &dp_netdev_flow_get_actions(map[i].flow)->plan
                               : NULL;
        OVS_PREFETCH(plans[i]);
    }

    /* Parsing a number is a long chain of steps.  In a loop of its own, those
     * of several packets overlap. */
    for (size_t i = 0; i < n; i++) {
        if (plans[i] && plans[i]->n_gates && extracted & 1u << i) {
            struct evs_event *event = &input->packets[input->index[i]].event;

            ovs_prefetch_range(plans[i]->gates[0], 2 * CACHE_LINE_SIZE);
            if (OVS_LIKELY(evs_event_is_valid(event))) {
                evs_event_attr(event, 0);
            }
        }
    }

    evs_batches_init(&batches);
    for (size_t i = 0; i < n;) {
        struct dp_netdev_flow *flow = map[i].flow;
        const struct evs_plan *plan = plans[i];

        if (OVS_UNLIKELY(!plan)) {
            i++;
            continue;
        }

        struct dp_packet_batch *batch =
            evs_batches_get(&batches, pmd, input->demand, flow, plan);
        size_t count = batch->count;
        uint16_t tcp_flags = 0;
        size_t first = i;
        int n_bytes = 0;

        do {
            struct dp_packet *p = map[i].packet;

            n_bytes += dp_packet_size(p);
            tcp_flags |= map[i].tcp_flags;
            batch->packets[count] = p;
            if (plan->n_gates) {
                struct evs_packet own, *packet = &own;

                if (OVS_LIKELY(extracted & 1u << i)) {
                    packet = &input->packets[input->index[i]];
                } else {
                    evs_extract_packet(p, packet);
                }

                /* No branch on the verdict, which no processor can foresee. */
                bool pass = evs_input_judge(worker, p, packet, plan);
                failed[n_failed] = p;
                n_failed += !pass;
                count += pass;
            } else {
                count++;
            }
        } while (++i < n && plans[i] == plan);

        batch->count = count;
        dp_netdev_flow_used(flow, i - first, n_bytes, tcp_flags, now);
    }

    evs_batches_execute(&batches, pmd);
    if (n_failed) {
        evs_drop(failed, n_failed);
    }
}
