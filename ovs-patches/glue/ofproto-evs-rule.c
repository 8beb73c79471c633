/* SPDX-License-Identifier: Apache-2.0 */

/* Ties gates and named values to the life of the rule that has them. */

#include <config.h>
#include "ofproto-evs-private.h"

#include "../engine/evs-names.h"
#include "evs-action.h"
#include "evs-demand.h"
#include "evs-instance.h"
#include "guarded-list.h"
#include "ofproto/ofproto-dpif.h"
#include "openvswitch/ofp-actions.h"
#include "openvswitch/shash.h"
#include "openvswitch/vlog.h"

VLOG_DEFINE_THIS_MODULE(ofproto_evs);

static struct vlog_rate_limit rl = VLOG_RATE_LIMIT_INIT(5, 20);

/* The limit leaves room for the gates of a bundle that is yet to commit. */
#define MAX_GATES (EVS_MAX_SLOTS / 2)

/* Only rules with an event field or a gate have one. */
struct evs_rule {
    struct ovs_list node; /* In 'retired' or 'draining'. */
    struct evs_claim claim;
    struct evs_instance **instances; /* In the order of the actions. */
    size_t n_instances;
};

/* Claims of rules that are gone.  Those in 'draining' were so at
 * 'draining_since'. */
static struct guarded_list retired = GUARDED_OVS_LIST_INITIALIZER(&retired);
static struct ovs_list draining = OVS_LIST_INITIALIZER(&draining);
static uint64_t draining_since;

#define FOR_EACH_GATE(EVS_, RULE)                                        \
    OFPACT_FOR_EACH_TYPE_FLATTENED (EVS_, EVS, (RULE)->actions->ofpacts, \
                                    (RULE)->actions->ofpacts_len)

static void
claim_init(struct evs_claim *claim, const struct rule *rule)
{
    const struct miniflow *flow = rule->cr.match.flow;
    const struct ofpact_evs *evs;
    uint64_t words[EVS_N_WORDS];

    memset(claim, 0, sizeof *claim);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        words[i] = miniflow_get(flow, FLOW_U64_OFFSET(evs) + i);
    }

    /* The first word of a field is nonzero in every value that it can match.
     */
    if (words[EVS_TYPE_WORD]) {
        struct evs_type type;

        memcpy(&type, &words[EVS_TYPE_WORD], sizeof type);
        claim->demand |= EVS_DEMAND_TYPE;
        claim->names[0] = evs_name_of_type(&type);
    }
    for (unsigned int i = 0; i < EVS_N_ATTRS; i++) {
        const uint64_t *wire = &words[EVS_ATTR_WORD(i)];

        if (*wire) {
            claim->demand |= EVS_DEMAND_ATTR1 << i;
            claim->names[1 + i] =
                evs_name_of_attr(i, evs_number_decode((const uint8_t *) wire));
        }
    }

    FOR_EACH_GATE (evs, rule) {
        claim->demand |= EVS_DEMAND_GATES;
        if (evs_operator_by_code(evs->code)->flags & EVS_OP_ORDERED) {
            claim->demand |= EVS_DEMAND_ORDER;
        }
    }
}

/* Makes 'claim' that of 'rule', which no packet has met. */
static void
rule_set_claim(struct rule *rule, const struct evs_claim *claim)
{
    if (claim->demand) {
        if (!rule->evs) {
            rule->evs = xzalloc(sizeof *rule->evs);
        }
        evs_claim_add(claim);
        evs_claim_remove(&rule->evs->claim);
        rule->evs->claim = *claim;
    }
}

static enum ofperr
rule_admit(const struct rule *rule, const struct evs_claim *claim)
{
    struct ofproto_dpif *bridge = evs_bridge_cast(rule->ofproto);
    const struct ofpact_evs *evs;

    if (!bridge->backer->rt_support.odp.evs) {
        VLOG_WARN_RL(&rl, "%s: event rules need datapath_type=netdev",
                     bridge->up.name);
        return claim->demand & EVS_DEMAND_FIELDS ? OFPERR_OFPBMC_BAD_FIELD
                                                 : OFPERR_OFPBAC_BAD_TYPE;
    }

    FOR_EACH_GATE (evs, rule) {
        const struct evs_operator *op = evs_operator_by_code(evs->code);
        struct evs_spec spec;

        evs_action_get_spec(evs, &spec);
        const char *why =
            op->admit ? op->admit(&spec, bridge->evs_scope) : NULL;
        if (why) {
            VLOG_WARN_RL(&rl, "%s: %s: %s", bridge->up.name, op->name, why);
            return OFPERR_OFPBAC_BAD_ARGUMENT;
        } else if (evs_slot_count() >= MAX_GATES) {
            return OFPERR_OFPFMFC_TABLE_FULL;
        }
    }
    return 0;
}

/* Checks a new 'rule', and prepares the datapath for it.
 *
 * That can wait for the datapath's threads, which can wait for ofproto_mutex.
 * The rules that are made under it are safe: "learn" cannot use events, and
 * the copies that a modify makes claim only what their template and the rules
 * that they replace do already. */
enum ofperr
evs_rule_construct(struct rule *rule)
{
    struct evs_claim claim;

    rule->evs = NULL;
    claim_init(&claim, rule);

    enum ofperr error = claim.demand ? rule_admit(rule, &claim) : 0;
    if (!error) {
        rule_set_claim(rule, &claim);
    }
    return error;
}

/* Returns a reference to a gate of 'old' that has 'spec' and that 'new' has
 * not taken yet, or NULL. */
static struct evs_instance *
inherit(const struct evs_rule *old, const struct evs_rule *new,
        const struct evs_spec *spec)
{
    size_t n_taken = 0;

    for (size_t i = 0; i < new->n_instances; i++) {
        n_taken += evs_spec_equal(new->instances[i]->gate->spec, spec);
    }
    for (size_t i = 0; i < old->n_instances; i++) {
        if (evs_spec_equal(old->instances[i]->gate->spec, spec)
            && !n_taken--) {
            return evs_instance_ref(old->instances[i]->id);
        }
    }
    return NULL;
}

/* Gives 'rule', which has its final match and is about to become visible, its
 * gates.  Those that it shares with 'replaced', if nonnull, keep their state.
 */
void
evs_rule_start(struct rule *rule, const struct rule *replaced)
{
    const struct evs_rule *old = replaced ? replaced->evs : NULL;
    const struct ofpact_evs *evs;
    size_t allocated = 0;

    if (old) {
        /* A modify constructs its first rule with the request's match. */
        struct evs_claim claim;

        claim_init(&claim, rule);
        rule_set_claim(rule, &claim);
    }

    FOR_EACH_GATE (evs, rule) {
        struct evs_rule *new = rule->evs;
        struct evs_spec spec;

        evs_action_get_spec(evs, &spec);
        struct evs_instance *instance = old ? inherit(old, new, &spec) : NULL;
        if (!instance) {
            instance = evs_instance_create(
                &spec, evs_bridge_cast(rule->ofproto)->evs_scope);
        }
        if (new->n_instances == allocated) {
            new->instances =
                x2nrealloc(new->instances, &allocated, sizeof instance);
        }
        new->instances[new->n_instances++] = instance;
        CONST_CAST(struct ofpact_evs *, evs)->id = instance->id;
    }
}

void
evs_rule_destruct(struct rule *rule)
{
    if (rule->evs) {
        for (size_t i = 0; i < rule->evs->n_instances; i++) {
            evs_instance_unref(rule->evs->instances[i]);
        }
        free(rule->evs->instances);
        guarded_list_push_back(&retired, &rule->evs->node, SIZE_MAX);
    }
}

/* Gives up the claims of rules whose datapath flows are all gone. */
void
evs_rule_run(void)
{
    struct shash_node *node;
    struct evs_rule *rule;

    do {
        SHASH_FOR_EACH (node, &all_dpif_backers) {
            if (!ovs_list_is_empty(&draining)
                && !evs_backer_is_current(node->data, draining_since)) {
                return;
            }
        }
        LIST_FOR_EACH_POP (rule, node, &draining) {
            evs_claim_remove(&rule->claim);
            free(rule);
        }
        if (guarded_list_pop_all(&retired, &draining)) {
            draining_since = evs_moment();
        }
    } while (!ovs_list_is_empty(&draining));
}

/* Stores 'rule''s gates in '*instances', and returns how many there are. */
size_t
evs_rule_get_instances(const struct rule *rule,
                       struct evs_instance ***instances)
{
    *instances = rule->evs ? rule->evs->instances : NULL;
    return rule->evs ? rule->evs->n_instances : 0;
}

/* Refuses a gate among actions that belong to no rule, which could keep its
 * counts and state. */
enum ofperr
evs_check_ruleless(const struct ofpact *ofpacts, size_t len)
{
    if (ofpact_find_type_flattened(ofpacts, OFPACT_EVS,
                                   ofpact_end(ofpacts, len))) {
        VLOG_WARN_RL(&rl, "a gate works only in a flow: resubmit to one");
        return OFPERR_OFPBAC_UNSUPPORTED_ORDER;
    }
    return 0;
}

enum ofperr
evs_check_group(const struct ofgroup *group)
{
    const struct ofputil_bucket *bucket;

    for (int id = MFF_E_TYPE; id <= MFF_E_ATTR2; id++) {
        if (bitmap_is_set(group->props.fields.used.bm, id)) {
            VLOG_WARN_RL(&rl, "a group cannot hash an event field");
            return OFPERR_OFPBMC_BAD_FIELD;
        }
    }
    LIST_FOR_EACH (bucket, list_node, &group->buckets) {
        enum ofperr error =
            evs_check_ruleless(bucket->ofpacts, bucket->ofpacts_len);

        if (error) {
            return error;
        }
    }
    return 0;
}
