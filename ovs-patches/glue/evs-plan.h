/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_PLAN_H
#define EVS_PLAN_H 1

/* A datapath flow's actions, split for speed and order.
 *
 * The head is the gates at the start of the list.  They run on each packet as
 * soon as its flow is known, which is in the order of arrival.  The tail is
 * the rest.  Packets whose flows have equal tails share a batch, so a thousand
 * rules that differ in their gates still rewrite and send whole batches.
 *
 * A plan is immutable, and lives as long as its actions. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct evs_gate;
struct evs_instance;
struct nlattr;

#define EVS_PLAN_GATES 4

struct evs_plan {
    uint64_t tail_id[2]; /* Equal for tails that can share a batch. */
    uint8_t n_gates;

    /* The head has, or the tail can lead to, a gate with EVS_OP_ORDERED.
     * Never both. */
    bool ordered_head;
    bool ordered_tail;

    uint32_t tail_len;
    const struct nlattr *tail;
    struct evs_gate *gates[EVS_PLAN_GATES];

    /* References to all the gates in the actions. */
    struct evs_instance **instances;
    size_t n_instances;
};

void evs_plan_init(struct evs_plan *, const struct nlattr *actions,
                   size_t len);
void evs_plan_destroy(struct evs_plan *);

#endif /* evs-plan.h */
