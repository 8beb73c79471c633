/* SPDX-License-Identifier: Apache-2.0 */

/* The userspace datapath's receive path while there are event rules.  This is
 * a part of dpif-netdev.c, which includes it once.
 *
 * A stock datapath runs the actions of a batch grouped by flow, and those of
 * packets that missed before the rest.  A gate with state would then see events
 * out of order.  So here the lookup only notes each packet's flow, in the order
 * of arrival, and evs_input_dispatch() does the rest. */

#include "evs-execute.h"
#include "evs-extract.h"
#include "evs-instance.h"

/* One received batch. */
struct evs_input {
    struct evs_worker *worker;
    unsigned int demand; /* If 0, the batch takes the stock path. */
    uint32_t extracted;  /* Bitmap of the 'packets' that are initialized. */
    struct evs_packet packets[NETDEV_MAX_BURST];
};
BUILD_ASSERT_DECL(NETDEV_MAX_BURST <= 32);

static inline void
evs_input_start(struct evs_input *input)
{
    input->worker = evs_worker_enter();
    input->demand = evs_demand();
    input->extracted = 0;
}

/* Adds the event fields to 'key', that of 'packet', the 'i'th in the batch. */
static inline void ALWAYS_INLINE
evs_input_extract(struct evs_input *input, size_t i,
                  const struct dp_packet *packet, struct netdev_flow_key *key)
{
    if (input->demand & EVS_DEMAND_FIELDS && evs_may_be_event(packet)) {
        /* Without them in the hash, all the types that one sender uses would
         * compete for two entries of the exact match cache. */
        key->hash ^=
            evs_extract(input->demand, packet, &input->packets[i], &key->mf);
        input->extracted |= 1u << i;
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

/* Runs the head of 'plan' on 'p', the 'i'th packet in the batch, and returns
 * whether it passes. */
static inline bool ALWAYS_INLINE
evs_input_judge(struct evs_input *input, size_t i, struct dp_packet *p,
                const struct evs_plan *plan)
{
    struct evs_packet *packet = &input->packets[i];
    size_t n = 0;
    bool pass;

    if (!(input->extracted & 1u << i)) {
        evs_extract_packet(p, packet);
    }
    packet->mark = p->md.pkt_mark;
    do {
        pass = evs_gate_judge(plan->gates[n], input->worker, packet);
    } while (++n < plan->n_gates && pass);
    p->md.pkt_mark = packet->mark;
    return pass;
}

/* Runs the actions of the 'n' packets in 'map'. */
static void __attribute__((noinline))
evs_input_dispatch(struct evs_input *input, struct dp_netdev_pmd_thread *pmd,
                   const struct dp_packet_flow_map map[], size_t n)
{
    struct dp_packet *failed[NETDEV_MAX_BURST];
    long long int now = pmd->ctx.now / 1000;
    struct evs_batches batches;
    size_t n_failed = 0;

    evs_batches_init(&batches);
    for (size_t i = 0; i < n;) {
        struct dp_netdev_flow *flow = map[i].flow;

        if (OVS_UNLIKELY(!flow)) {
            i++;
            continue;
        }

        const struct evs_plan *plan = &dp_netdev_flow_get_actions(flow)->plan;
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
                /* No branch on the verdict, which no processor can foresee. */
                bool pass = evs_input_judge(input, i, p, plan);

                failed[n_failed] = p;
                n_failed += !pass;
                count += pass;
            } else {
                count++;
            }
        } while (++i < n && map[i].flow == flow);

        batch->count = count;
        dp_netdev_flow_used(flow, i - first, n_bytes, tcp_flags, now);
    }

    evs_batches_execute(&batches, pmd);
    if (n_failed) {
        evs_drop(failed, n_failed);
    }
}
