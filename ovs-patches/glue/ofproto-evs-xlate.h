/* SPDX-License-Identifier: Apache-2.0 */

/* Translation of gates.  This is a part of ofproto-dpif-xlate.c, which
 * includes it once.
 *
 * Translation never judges an event: its result is cached, and would be applied
 * to other events.  It emits a datapath action, and goes on as if the packet
 * had passed. */

#include "evs-action.h"
#include "evs-demand.h"
#include "evs-instance.h"

/* Emits the gate 'evs'.  Returns true if translation must freeze after it. */
static bool
xlate_evs_action(struct xlate_ctx *ctx, const struct ofpact_evs *evs)
{
    unsigned int flags = evs_operator_by_code(evs->code)->flags;
    const struct evs_instance *instance = evs_instance_find(evs->id);
    struct evs_spec spec;

    /* Otherwise rewrites can wait, which leaves the gate at the start of the
     * actions and spares them for packets that fail. */
    if (flags & (EVS_OP_HEADERS | EVS_OP_MARKS) || ctx->pending_encap
        || ctx->pending_decap
        || ctx->xin->flow.dl_type != ctx->base_flow.dl_type) {
        xlate_commit_actions(ctx);
    }

    /* A trace executes its actions, and must leave counts and state alone.  A
     * continuation brings its ID from the controller. */
    evs_action_get_spec(evs, &spec);
    bool real = !ctx->xin->trace && instance
                && evs_spec_equal(instance->gate->spec, &spec);
    evs_odp_put(ctx->odp_actions, real ? evs->id : 0, &spec);

    xlate_report(ctx, OFT_DETAIL,
                 "Gate %" PRIu32 " judges each packet in the "
                 "datapath.  The rest applies to those that pass.",
                 evs->id);
    return flags & EVS_OP_MARKS;
}

/* Actions that work on a copy of the packet as OpenFlow sees it, but that
 * translation does not put in a datapath clone: a clone() that looks
 * reversible, a patch port, or a group bucket. */
struct evs_xlate_scope {
    size_t start; /* In 'odp_actions', or SIZE_MAX if there are no gates. */
    struct flow base_flow;
};

static void
evs_xlate_scope_begin(struct xlate_ctx *ctx, struct evs_xlate_scope *scope)
{
    scope->start = SIZE_MAX;
    if (ctx->xbridge->support.odp.evs && evs_demand() & EVS_DEMAND_GATES) {
        if (ctx->pending_encap || ctx->pending_decap) {
            /* These could not be committed a second time. */
            xlate_commit_actions(ctx);
        }
        scope->start = ctx->odp_actions->size;
        scope->base_flow = ctx->base_flow;
    }
}

/* If a gate was emitted in 'scope', wraps what was in a datapath clone, so that
 * a packet that fails is stopped only there. */
static void
evs_xlate_scope_end(struct xlate_ctx *ctx, const struct evs_xlate_scope *scope)
{
    struct ofpbuf *actions = ctx->odp_actions;

    if (scope->start >= actions->size) {
        return;
    }

    size_t len = actions->size - scope->start;
    if (!nl_attr_find__(ofpbuf_at_assert(actions, scope->start, len), len,
                        OVS_ACTION_ATTR_EVS)) {
        return;
    } else if (nl_attr_oversized(len)) {
        xlate_report_error(ctx,
                           "over 64 kB of actions with a gate in a clone");
        actions->size = scope->start;
        ctx->error = XLATE_TOO_MANY_RESUBMITS;
    } else {
        struct nlattr clone = {.nla_len = NLA_HDRLEN + len,
                               .nla_type = OVS_ACTION_ATTR_CLONE};

        ofpbuf_insert(actions, scope->start, &clone, NLA_HDRLEN);
    }
    ctx->base_flow = scope->base_flow;
}
