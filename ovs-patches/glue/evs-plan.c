/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-plan.h"

#include "evs-action.h"
#include "evs-instance.h"
#include "netlink.h"
#include "odp-netlink.h"
#include "util.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* What a list of actions holds, at any depth. */
enum traits {
    HAS_ORDER = 1 << 0,     /* An ordered gate, or a way back to a lookup. */
    HAS_CONNTRACK = 1 << 1, /* It reads the key of the flow that runs it. */
};

static bool
is_ordered(const struct evs_instance *instance)
{
    return instance->gate->op->flags & EVS_OP_ORDERED;
}

/* Returns the traits of the 'len' bytes of 'actions'.  If 'plan' is nonnull,
 * gives it a reference to each of their gates. */
static unsigned int
scan(const struct nlattr *actions, size_t len, struct evs_plan *plan)
{
    unsigned int traits = 0;
    const struct nlattr *a, *b;
    size_t left, b_left;

    NL_ATTR_FOR_EACH_UNSAFE (a, left, actions, len) {
        int type = nl_attr_type(a);

        if (type == OVS_ACTION_ATTR_EVS) {
            uint32_t id = evs_odp_get_id(a);
            struct evs_instance *instance =
                plan ? evs_instance_ref(id) : evs_instance_find(id);

            traits |= instance && is_ordered(instance) ? HAS_ORDER : 0;
            if (instance && plan) {
                plan->instances =
                    xrealloc(plan->instances,
                             (plan->n_instances + 1) * sizeof instance);
                plan->instances[plan->n_instances++] = instance;
            }
        } else if (type == OVS_ACTION_ATTR_RECIRC
                   || type == OVS_ACTION_ATTR_TUNNEL_POP
                   || type == OVS_ACTION_ATTR_USERSPACE) {
            traits |= HAS_ORDER;
        } else if (type == OVS_ACTION_ATTR_CT) {
            traits |= HAS_CONNTRACK;
        } else if (type == OVS_ACTION_ATTR_CLONE) {
            traits |= scan(nl_attr_get(a), nl_attr_get_size(a), plan);
        } else if (type == OVS_ACTION_ATTR_SAMPLE
                   || type == OVS_ACTION_ATTR_CHECK_PKT_LEN) {
            int number = type == OVS_ACTION_ATTR_SAMPLE
                             ? OVS_SAMPLE_ATTR_PROBABILITY
                             : OVS_CHECK_PKT_LEN_ATTR_PKT_LEN;

            NL_NESTED_FOR_EACH_UNSAFE (b, b_left, a) {
                if (nl_attr_type(b) != number) {
                    traits |= scan(nl_attr_get(b), nl_attr_get_size(b), plan);
                }
            }
        }
    }
    return traits;
}

/* Moves up to 'max' gates from the start of 'plan''s tail to its head. */
static void
split(struct evs_plan *plan, size_t max)
{
    while (plan->tail_len && plan->n_gates < max) {
        struct evs_instance *instance = plan->instances[plan->n_gates];
        const struct nlattr *a = plan->tail;
        size_t rest = plan->tail_len - NLA_ALIGN(a->nla_len);

        if (nl_attr_type(a) == OVS_ACTION_ATTR_CLONE && !rest) {
            /* With nothing after it, a clone has nothing to protect. */
            plan->tail = nl_attr_get(a);
            plan->tail_len = nl_attr_get_size(a);
        } else if (nl_attr_type(a) == OVS_ACTION_ATTR_EVS
                   && evs_odp_get_id(a) == instance->id
                   && instance->gate->op->judge) {
            plan->gates[plan->n_gates++] = instance->gate;
            plan->ordered_head |= is_ordered(instance);
            plan->tail = nl_attr_next(a);
            plan->tail_len = rest;
        } else {
            break;
        }
    }
}

/* Initializes 'plan' for the 'len' bytes of 'actions', which must outlive
 * it. */
void
evs_plan_init(struct evs_plan *plan, const struct nlattr *actions, size_t len)
{
    *plan = (struct evs_plan) {.tail = actions, .tail_len = len};
    unsigned int traits = scan(actions, len, plan);

    struct evs_plan whole = *plan;
    split(plan, MIN(plan->n_instances, EVS_PLAN_GATES));
    plan->ordered_tail = traits & HAS_ORDER
                         && scan(plan->tail, plan->tail_len, NULL) & HAS_ORDER;
    if (plan->ordered_head && plan->ordered_tail) {
        /* Each packet would have to wait for the tail of the one before. */
        *plan = whole;
        plan->ordered_tail = true;
    }

    uint64_t seed = traits & HAS_CONNTRACK ? (uintptr_t) plan : 0;
    XXH128_hash_t id = XXH3_128bits_withSeed(plan->tail, plan->tail_len,
                                             evs_hash_secret[0] ^ seed);
    plan->tail_id[0] = id.low64;
    plan->tail_id[1] = id.high64;
}

void
evs_plan_destroy(struct evs_plan *plan)
{
    for (size_t i = 0; i < plan->n_instances; i++) {
        evs_instance_unref(plan->instances[i]);
    }
    free(plan->instances);
    plan->instances = NULL;
    plan->n_instances = 0;
}
