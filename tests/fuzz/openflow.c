/* SPDX-License-Identifier: Apache-2.0 */

/* The OpenFlow extensions, through Open vSwitch's own decoders and parsers.
 *
 * Fields and gates that are accepted in one form must come back the same from
 * each of the others.  Control messages go to a bridge with no datapath, and
 * each must get one reply in JSON.  openflow.py links this. */

#include <config.h>
#include "glue/ofproto-evs-private.h"

#include "evs-object.h"
#include "evs/release.h"
#include "glue/evs-action.h"
#include "glue/evs-field.h"
#include "glue/evs-instance.h"
#include "glue/evs-text.h"
#include "netlink.h"
#include "nx-match.h"
#include "odp-util.h"
#include "ofproto/ofproto-dpif.h"
#include "openflow/nicira-ext.h"
#include "openvswitch/json.h"
#include "openvswitch/ofp-actions.h"
#include "openvswitch/ofp-flow.h"
#include "openvswitch/ofp-msgs.h"
#include "openvswitch/ofp-print.h"
#include "openvswitch/poll-loop.h"
#include "openvswitch/shash.h"
#include "openvswitch/vlog.h"
#include "script.h"

#define MAX_GATES 16

/* Our part of a rule. */
struct rule_part {
    struct match match;
    struct evs_spec specs[MAX_GATES];
    size_t n_specs;
};

static struct dpif_backer backer = {.type = "netdev"};
static struct oftable no_tables;
static struct ofproto_dpif bridge = {.up.tables = &no_tables,
                                     .backer = &backer};

static struct evs_instance *instances[MAX_GATES];
static size_t n_instances;

/* The one connection. */
static enum ofp12_controller_role role;
static struct ds reply;
static bool has_replied;
static ovs_be32 awaited; /* The latest request's transaction ID. */
static bool was_quiet;   /* So a request may still be under way. */

/* The linker puts these in place of the functions that they are named for. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
struct ofproto *
__wrap_ofconn_get_ofproto(const struct ofconn *ofconn OVS_UNUSED)
{
    return &bridge.up;
}

enum ofp12_controller_role
__wrap_ofconn_get_role(const struct ofconn *ofconn OVS_UNUSED)
{
    return role;
}

void
__wrap_ofconn_send_reply(const struct ofconn *ofconn OVS_UNUSED,
                         struct ofpbuf *msg)
{
    if (((const struct ofp_header *) msg->data)->xid == awaited) {
        ovs_assert(!has_replied);
        ofpmsg_update_length(msg);
        has_replied = ofpraw_pull_assert(msg) == OFPRAW_EVSM_REPLY;
        ds_put_buffer(&reply, msg->data, msg->size);
    }
    ofpbuf_delete(msg);
}

void
__wrap_udpif_hurry(struct udpif *udpif OVS_UNUSED)
{
}

void
__wrap_udpif_get_reval_progress(struct udpif *udpif OVS_UNUSED, uint64_t *done,
                                uint64_t *wanted)
{
    *done = *wanted = 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool
is_quiet(const void *body, size_t n)
{
    char *text = xmemdup0(body, n);
    struct json *json = json_from_string(text);
    const struct json *quiet =
        json->type == JSON_OBJECT ? shash_find_data(json_object(json), "quiet")
                                  : NULL;
    bool result = quiet && quiet->type == JSON_TRUE;

    json_destroy(json);
    free(text);
    return result;
}

static void
control(enum ofp_version version, const void *body, size_t n)
{
    struct ofpbuf *msg = ofpraw_alloc(OFPRAW_EVSM_REQUEST, version, n);

    ofpbuf_put(msg, body, n);
    ofpmsg_update_length(msg);

    struct ofp_header *oh = xmemdup(msg->data, msg->size);
    free(ofp_to_string(oh, msg->size, NULL, NULL, 1));
    ofpbuf_delete(msg);

    ds_clear(&reply);
    has_replied = false;
    awaited = oh->xid;
    ovs_assert(!evs_handle_request((struct ofconn *) &role, oh));
    free(oh);
    if (is_quiet(body, n)) {
        was_quiet = true;
        return;
    }
    while (!has_replied) {
        evs_objects_wait();
        poll_block();
        evs_objects_run();
        evs_request_run();
    }

    /* Open vSwitch's parser takes no zero byte in a string. */
    struct json *json = json_from_string(ds_cstr(&reply));
    ovs_assert(json->type == JSON_OBJECT || strstr(reply.string, "\\u0000"));
    json_destroy(json);
}

/* Takes our part out of 'fm', and frees its match. */
static void
take_part(struct ofputil_flow_mod *fm, struct rule_part *part)
{
    const struct ofpact *a;

    minimatch_expand(&fm->match, &part->match);
    minimatch_destroy(&fm->match);
    part->n_specs = 0;
    OFPACT_FOR_EACH (a, fm->ofpacts, fm->ofpacts_len) {
        if (a->type == OFPACT_EVS && part->n_specs < MAX_GATES) {
            evs_action_get_spec(ofpact_get_EVS(a),
                                &part->specs[part->n_specs++]);
        }
    }
}

static void
check_same(const struct rule_part *a, const struct rule_part *b)
{
    size_t size = sizeof a->match.flow.evs;

    ovs_assert(!memcmp(a->match.flow.evs, b->match.flow.evs, size));
    ovs_assert(!memcmp(a->match.wc.masks.evs, b->match.wc.masks.evs, size));
    ovs_assert(a->n_specs == b->n_specs);
    for (size_t i = 0; i < a->n_specs; i++) {
        ovs_assert(evs_spec_equal(&a->specs[i], &b->specs[i]));
    }
}

/* Frees 'msg', and returns true if it was a valid flow mod. */
static bool
decode(struct ofpbuf *msg, enum ofputil_protocol protocol,
       struct rule_part *part)
{
    struct ofputil_flow_mod fm;
    struct ofpbuf ofpacts;
    enum ofpraw raw;

    ofpmsg_update_length(msg);
    struct ofp_header *oh = xmemdup(msg->data, msg->size);
    free(ofp_to_string(oh, msg->size, NULL, NULL, 1));

    ofpbuf_init(&ofpacts, 0);
    bool ok = !ofpraw_decode(&raw, oh)
              && !ofputil_decode_flow_mod(&fm, oh, protocol, NULL, NULL,
                                          &ofpacts, OFPP_MAX, 255);
    if (ok) {
        take_part(&fm, part);
    }
    ofpbuf_uninit(&ofpacts);
    ofpbuf_delete(msg);
    free(oh);
    return ok;
}

/* Returns true if 'text' is a valid flow.  If so, and 'msg' is nonnull, also
 * encodes it. */
static bool
parse(const char *text, struct rule_part *part, enum ofputil_protocol protocol,
      struct ofpbuf **msg)
{
    enum ofputil_protocol usable;
    struct ofputil_flow_mod fm;
    char *error =
        parse_ofp_flow_mod_str(&fm, text, NULL, NULL, OFPFC_ADD, &usable);

    if (error) {
        free(error);
        return false;
    } else if (msg) {
        ovs_assert(usable & protocol);
        *msg = ofputil_encode_flow_mod(&fm, protocol);
    }
    take_part(&fm, part);
    free(fm.ofpacts);
    return true;
}

static void
check_datapath_forms(const struct rule_part *part)
{
    struct ds text = DS_EMPTY_INITIALIZER;
    struct ofpbuf before[2], after[2];

    for (int i = 0; i < 2; i++) {
        const struct flow *flow =
            i ? &part->match.wc.masks : &part->match.flow;

        ofpbuf_init(&before[i], 0);
        ofpbuf_init(&after[i], 0);
        nl_msg_put_unspec(&before[i], OVS_KEY_ATTR_EVS, flow->evs,
                          sizeof flow->evs);
    }
#if EVS_OVS_RELEASE < 305
    odp_flow_format(before[0].data, before[0].size, before[1].data,
                    before[1].size, NULL, &text, true);
#else
    odp_flow_format(before[0].data, before[0].size, before[1].data,
                    before[1].size, NULL, &text, true, false);
#endif
    ovs_assert(!odp_flow_from_string(ds_cstr(&text), NULL, &after[0],
                                     &after[1], NULL));

    for (size_t i = 0; i < part->n_specs; i++) {
        size_t start = before[0].size;

        evs_odp_put(&before[0], i, &part->specs[i]);
        ds_clear(&text);
        format_odp_actions(&text, ofpbuf_at(&before[0], start, 0),
                           before[0].size - start, NULL);
        ovs_assert(!odp_actions_from_string(ds_cstr(&text), NULL, &after[0]));
    }
    for (int i = 0; i < 2; i++) {
        ovs_assert(ofpbuf_equal(&before[i], &after[i]));
        ofpbuf_uninit(&before[i]);
        ofpbuf_uninit(&after[i]);
    }
    ds_destroy(&text);
}

/* Takes 'part' through all its forms, and makes its gates. */
static void
add_rule(const struct rule_part *part, enum ofputil_protocol protocol)
{
    struct ds text = DS_EMPTY_INITIALIZER;
    struct rule_part again;
    struct ofpbuf *msg;

    ds_put_cstr(&text, "udp,");
    evs_match_format(&part->match, &text);
    ds_put_cstr(&text, "actions=");
    for (size_t i = 0; i < part->n_specs; i++) {
        FILE *out = evs_text_open(&text);

        evs_spec_format(&part->specs[i], out);
        putc(',', out);
        fclose(out);
        if (n_instances < MAX_GATES) {
            instances[n_instances++] =
                evs_instance_create(&part->specs[i], bridge.evs_scope);
        }
    }
    ovs_assert(parse(ds_cstr(&text), &again, protocol, &msg));
    check_same(part, &again);
    ovs_assert(decode(msg, protocol, &again));
    check_same(part, &again);
    check_datapath_forms(part);
    ds_destroy(&text);
}

/* Returns a flow mod with the fields, and then the actions, in 'step'. */
static struct ofpbuf *
make_flow_mod(struct bytes step, enum ofputil_protocol protocol)
{
    enum ofp_version version = ofputil_protocol_to_ofp_version(protocol);
    size_t n = pull(&step, 1);
    struct ofpbuf *msg;

    n = MIN(n, step.len);
    size_t n_actions = step.len - n;
    if (version == OFP10_VERSION) {
        msg = ofpraw_alloc(OFPRAW_NXT_FLOW_MOD, version, 0);

        struct nx_flow_mod *head = ofpbuf_put_zeros(msg, sizeof *head);
        head->match_len = htons(n);
        ofpbuf_put(msg, step.data, n);
        ofpbuf_put_zeros(msg, PAD_SIZE(n, 8));
    } else {
        ovs_be16 match[] = {htons(OFPMT_OXM), htons(4 + n)};
        ovs_be16 apply[4] = {htons(OFPIT11_APPLY_ACTIONS),
                             htons(8 + n_actions)};

        msg = ofpraw_alloc(OFPRAW_OFPT11_FLOW_MOD, version, 0);
        ofpbuf_put_zeros(msg, sizeof(struct ofp11_flow_mod));
        ofpbuf_put(msg, match, sizeof match);
        ofpbuf_put(msg, step.data, n);
        ofpbuf_put_zeros(msg, PAD_SIZE(4 + n, 8));
        ofpbuf_put(msg, apply, sizeof apply);
    }
    ofpbuf_put(msg, step.data + n, n_actions);
    return msg;
}

static void
parse_datapath_text(const char *text)
{
    char *ours = xasprintf("evs(%.*s)", (int) strcspn(text, ")"), text);
    struct ofpbuf a, b;

    ofpbuf_init(&a, 0);
    ofpbuf_init(&b, 0);
    odp_flow_from_string(ours, NULL, &a, &b, NULL);
    odp_actions_from_string(ours, NULL, &a);
    ofpbuf_uninit(&a);
    ofpbuf_uninit(&b);
    free(ours);
}

static void
judge(struct bytes step)
{
    struct evs_worker *worker = evs_worker_enter();
    uint8_t *payload = copy_of(step);
    struct evs_packet packet;

    for (size_t i = 0; i < n_instances; i++) {
        evs_packet_init_udp(&packet, payload, step.len);
        if (!(instances[i]->gate->op->flags & EVS_OP_HEADERS)) {
            evs_gate_judge(instances[i]->gate, worker, &packet);
        }
    }
    evs_worker_leave(worker);
    free(payload);
}

static void
run_step(struct bytes step)
{
    static const enum ofputil_protocol protocols[] = {
        OFPUTIL_P_OF13_OXM, OFPUTIL_P_OF14_OXM, OFPUTIL_P_OF15_OXM,
        OFPUTIL_P_OF10_NXM};
    unsigned int letter = pull(&step, 1), how = pull(&step, 1);
    enum ofputil_protocol protocol = protocols[how % ARRAY_SIZE(protocols)];
    char *text = xmemdup0((const char *) step.data, step.len);
    struct rule_part part;

    if (letter == 'W' ? decode(make_flow_mod(step, protocol), protocol, &part)
                      : letter == 'T' && parse(text, &part, 0, NULL)) {
        add_rule(&part, protocol);
    } else if (letter == 'D') {
        parse_datapath_text(text);
    } else if (letter == 'E') {
        judge(step);
    } else if (letter == 'C') {
        role = how & 4 ? OFPCR12_ROLE_SECONDARY : OFPCR12_ROLE_EQUAL;
        control(ofputil_protocol_to_ofp_version(protocol), step.data,
                step.len);
    }
    free(text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t n)
{
    struct bytes script = {data, MIN(n, 60000)}, step;

    if (!bridge.evs_scope) {
        vlog_set_levels(NULL, VLF_ANY_DESTINATION, VLL_OFF);
        fix_hashes();
        bridge.evs_scope = evs_scope_create();
    }
    while (next_step(&script, &step)) {
        run_step(step);
    }

    /* A script cannot know its gates' IDs. */
    while (n_instances) {
        struct evs_instance *instance = instances[--n_instances];
        char *request = xasprintf(
            "{\"command\":\"gates\",\"ids\":[%" PRIu32 "]}", instance->id);

        control(OFP13_VERSION, request, strlen(request));
        free(request);
        evs_instance_unref(instance);
    }
    if (was_quiet) {
        static const char last_job[] = "{\"command\":\"object/delete\","
                                       "\"kind\":\"program\",\"name\":\"x\"}";

        control(OFP13_VERSION, last_job, strlen(last_job));
        was_quiet = false;
    }
    evs_ofconn_destroy((struct ofconn *) &role);
    evs_scope_clear(bridge.evs_scope);
    ovsrcu_quiesce();
    return 0;
}
