/* SPDX-License-Identifier: Apache-2.0 */

/* Runs the engine's timers from the main loop, because a polling thread with
 * nothing to poll does not run at all.  Also replays packets on a clock of
 * their own. */

#include <config.h>
#include "ofproto-evs-private.h"

#include <unistd.h>
#include "../engine/evs-clock.h"
#include "../engine/evs-object.h"
#include "dpif.h"
#include "evs-emit.h"
#include "ofproto/ofproto-dpif-xlate.h"
#include "ofproto/ofproto-dpif.h"
#include "openvswitch/poll-loop.h"
#include "util.h"

/* The main loop wakes at least this often while there is a timer, to notice a
 * step of the clock. */
#define MAX_SLEEP (250 * EVS_MSEC)

/* A replay's data is a list of records.  Each has this head, big-endian: 8
 * bytes of time, 4 of OpenFlow port and 4 of length; and then a frame, or with
 * no frame one of these in place of the port. */
#define RECORD_HEAD_LEN 16
enum {
    REPLAY_ADVANCE,
    REPLAY_STEP,
    REPLAY_START,
    REPLAY_END
};

static struct ofproto_dpif **bridges;
static size_t n_bridges, allocated_bridges;

static int64_t deadline = EVS_NEVER;

static odp_port_t
get_odp_port(const struct ofproto_dpif *bridge, ofp_port_t number)
{
    const struct ofport *port = ofproto_get_port(&bridge->up, number);
    const struct netdev *netdev = port ? port->netdev : NULL;
    odp_port_t odp_port = ODPP_NONE;
    struct dpif_port dpif_port;

    if (netdev
        && !dpif_port_query_by_name(bridge->backer->dpif,
                                    netdev_get_name(netdev), &dpif_port)) {
        odp_port = dpif_port.port_no;
        dpif_port_destroy(&dpif_port);
    }
    return odp_port;
}

/* Puts 'p' through the flow table of 'bridge', and frees it.  It comes in
 * at the local port if the bridge no longer has its own. */
static void
inject(struct ofproto_dpif *bridge, struct dp_packet *p)
{
    ofp_port_t in_port;
    struct flow flow;

    flow_extract(p, &flow);
    if (xlate_lookup_ofproto(bridge->backer, &flow, &in_port, NULL)
        != bridge) {
        p->md.in_port.odp_port = get_odp_port(bridge, OFPP_LOCAL);
        flow.in_port = p->md.in_port;
    }

    struct dpif_execute execute = {
        .actions = &evs_reentry.nla,
        .actions_len = sizeof evs_reentry,
        .packet = p,
        .flow = &flow,
    };
    dpif_execute(bridge->backer->dpif, &execute);
    dp_packet_delete(p);
}

/* Runs one round of the timers of 'bridge', and returns when the next is due.
 */
static int64_t
run_round(struct ofproto_dpif *bridge, enum evs_tick tick)
{
    struct evs_emitter emitter;

    evs_emitter_init(&emitter, NULL);
    int64_t next = evs_scope_tick(bridge->evs_scope, &emitter.up, tick);
    for (size_t i = 0; i < emitter.n; i++) {
        inject(bridge, emitter.packets[i]);
    }
    evs_emitter_destroy(&emitter);
    return next;
}

/* Has the objects of 'bridge' send all that they hold. */
static void
flush(struct ofproto_dpif *bridge, enum evs_tick tick)
{
    for (int64_t next; (next = run_round(bridge, tick)) != EVS_NEVER;) {
        int64_t pause = next - evs_clock_now().steady;

        if (pause > 0) {
            xnanosleep(pause);
        }
    }
}

void
evs_timers_add_bridge(struct ofproto_dpif *bridge)
{
    if (n_bridges == allocated_bridges) {
        bridges = x2nrealloc(bridges, &allocated_bridges, sizeof *bridges);
    }
    bridges[n_bridges++] = bridge;
}

void
evs_timers_forget_bridge(const struct ofproto_dpif *bridge)
{
    for (size_t i = 0; i < n_bridges; i++) {
        if (bridges[i] == bridge) {
            bridges[i] = bridges[--n_bridges];
        }
    }
}

void
evs_timers_run(void)
{
    evs_clock_follow_system();
    deadline = EVS_NEVER;
    for (size_t i = 0; i < n_bridges; i++) {
        int64_t next = run_round(bridges[i], EVS_TICK_LIVE);

        deadline = MIN(deadline, next);
    }
}

void
evs_timers_wait(void)
{
    if (deadline != EVS_NEVER) {
        int64_t left = MIN(deadline - evs_clock_now().steady, MAX_SLEEP);

        poll_timer_wait(DIV_ROUND_UP(left, EVS_MSEC));
    }
}

void
evs_timers_exit(void)
{
    for (size_t i = 0; i < n_bridges; i++) {
        flush(bridges[i], EVS_TICK_CUT);
    }
}

static void
replay_record(struct ofproto_dpif *bridge, int64_t wall, uint32_t port,
              const uint8_t *frame, size_t len)
{
    bool starts = !evs_clock_is_manual() || (!len && port == REPLAY_START);

    if (starts || (!len && port == REPLAY_STEP)) {
        evs_clock_step(wall, starts);
    } else {
        evs_clock_advance(wall);
    }

    int64_t now = evs_clock_now().steady;
    while (run_round(bridge, EVS_TICK_LIVE) <= now) {
        continue;
    }

    if (len) {
        struct dp_packet *p = dp_packet_clone_data(frame, len);

        pkt_metadata_init(&p->md, get_odp_port(bridge, u16_to_ofp(port)));
        inject(bridge, p);
    } else if (port == REPLAY_END) {
        flush(bridge, EVS_TICK_END);
    }
}

char *
evs_command_replay(struct evs_request *request, FILE *out)
{
    const uint8_t *p = request->data, *end = p + request->data_len;

    if (request->ofconn) {
        return xstrdup("only ovs-appctl can replay, since it stops the clock");
    }
    while (p < end) {
        size_t left = end - p;
        uint64_t where = left < RECORD_HEAD_LEN ? 0 : evs_get_be64(p + 8);
        size_t len = (uint32_t) where;

        if (left < RECORD_HEAD_LEN + len) {
            return xstrdup("the last record is cut short");
        } else if (evs_get_be64(p) > INT64_MAX / 2) {
            return xstrdup("a record's time is out of range");
        }
        replay_record(request->bridge, evs_get_be64(p), where >> 32,
                      p + RECORD_HEAD_LEN, len);
        p += RECORD_HEAD_LEN + len;
    }
    fputs("{}", out);
    return NULL;
}
