/* SPDX-License-Identifier: Apache-2.0 */

/* Runs the gates and the other actions of a batch that has been looked up.
 * This is a part of dpif-netdev.c, through evs-dpif-netdev.h. */

#include "evs-execute.h"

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
