/* SPDX-License-Identifier: Apache-2.0 */

/* Translation of gates.  This is a part of ofproto-dpif-xlate.c, which
 * includes it once.
 *
 * Translation never judges an event: its result is cached, and would be
 * applied to other events.  It emits a datapath action, and goes on as if the
 * packet had passed. */

#include "evs-action.h"
#include "evs-demand.h"
#include "evs-instance.h"

/* Looks the packet up again in the current table, with EVS_REG_AGAIN set so
 * that the current rule does not match.  Returns the offset in the datapath
 * actions of the first new one that is not a gate or a meter, or SIZE_MAX if
 * the packet is dropped. */
static size_t
evs_xlate_again(struct xlate_ctx *ctx, ofp_port_t in_port)
{
    struct ofpbuf *actions = ctx->odp_actions;
    size_t offset = actions->size;

    ctx->xin->flow.regs[EVS_REG] |= EVS_REG_AGAIN;
    xlate_table_action(ctx, in_port, ctx->table_id, true, true, false, false,
                       do_xlate_actions);

    while (offset < actions->size) {
        const struct nlattr *a = ofpbuf_at(actions, offset, NLA_HDRLEN);

        if (nl_attr_type(a) != OVS_ACTION_ATTR_EVS
            && nl_attr_type(a) != OVS_ACTION_ATTR_METER) {
            return offset;
        }
        offset += NLA_ALIGN(a->nla_len);
    }
    return ctx->freezing || ctx->xout->slow ? offset : SIZE_MAX;
}

/* Returns true if MAC learning has the packet's destination at its input
 * port. */
static bool
evs_xlate_is_hairpin(struct xlate_ctx *ctx)
{
    const struct flow *flow = &ctx->xin->flow;
    struct mac_learning *ml = ctx->xbridge->ml;
    struct xvlan in_xvlan, xvlan;

    struct xbundle *in =
        lookup_input_bundle__(ctx->xbridge, flow->in_port.ofp_port, NULL);
    if (!in || !in->ofbundle) {
        return false;
    }
    WC_MASK_FIELD(ctx->wc, dl_dst);
    ctx->wc->masks.vlans[0].tci |= htons(VLAN_VID_MASK | VLAN_CFI);
    xvlan_extract(flow, &in_xvlan);
    xvlan_input_translate(in, &in_xvlan, &xvlan);

    ovs_rwlock_rdlock(&ml->rwlock);
    struct mac_entry *mac =
        mac_learning_lookup(ml, flow->dl_dst, xvlan.v[0].vid);
    bool hairpin = mac && mac_entry_get_port(ml, mac) == in->ofbundle;
    ovs_rwlock_unlock(&ml->rwlock);
    return hairpin;
}

/* Translates a packet that the engine sent.  NORMAL drops one whose host is
 * behind its input port.  It goes there all the same, unless the flow table
 * would drop it from any port. */
static void
evs_xlate_reentry(struct xlate_ctx *ctx)
{
    struct flow *flow = &ctx->xin->flow;
    ofp_port_t in_port = flow->in_port.ofp_port;
    size_t start = ctx->odp_actions->size;

    if (evs_xlate_again(ctx, in_port) == SIZE_MAX && !ctx->exit
        && evs_xlate_is_hairpin(ctx)) {
        struct flow old_flow = *flow, old_base = ctx->base_flow;

        flow->in_port.ofp_port = OFPP_NONE;
        bool passes = evs_xlate_again(ctx, OFPP_NONE) != SIZE_MAX;
        ctx_cancel_freeze(ctx);
        ctx->odp_actions->size = start;
        ctx->base_flow = old_base;
        *flow = old_flow;
        if (passes) {
            compose_output_action(ctx, in_port, NULL, false, false);
        }
    }
}

/* Emits the gate 'evs'.  Returns true if translation must freeze after it. */
static bool
xlate_evs_action(struct xlate_ctx *ctx, const struct ofpact_evs *evs)
{
    unsigned int flags = evs_operator_by_code(evs->code)->flags;
    const struct evs_instance *instance = evs_instance_find(evs->id);
    struct evs_spec spec;

    if (flags & EVS_OP_REENTRY) {
        evs_xlate_reentry(ctx);
        return false;
    }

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
    if (flags & EVS_OP_DETOUR) {
        size_t offset = evs_xlate_again(ctx, ctx->xin->flow.in_port.ofp_port);
        uint64_t stub[256 / 8];
        struct ofpbuf gate = OFPBUF_STUB_INITIALIZER(stub);

        if (offset == SIZE_MAX) {
            return false;
        }
        evs_odp_put(&gate, real ? evs->id : 0, &spec);
        ofpbuf_insert(ctx->odp_actions, offset, gate.data, gate.size);
        ofpbuf_uninit(&gate);
    } else {
        evs_odp_put(ctx->odp_actions, real ? evs->id : 0, &spec);
    }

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

/* If a gate was emitted in 'scope', wraps what was in a datapath clone, so
 * that a packet that fails is stopped only there. */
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
