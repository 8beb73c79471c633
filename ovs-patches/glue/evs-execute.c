/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-execute.h"

#include "coverage.h"
#include "evs-action.h"
#include "evs-emit.h"
#include "evs-extract.h"
#include "evs-instance.h"
#include "evs-release.h"
#include "netlink.h"

COVERAGE_DEFINE(datapath_drop_evs_gate);

BUILD_ASSERT_DECL(NETDEV_MAX_BURST <= EVS_MAX_BATCH);

/* Frees the 'n' 'packets', which a gate has stopped. */
void
evs_drop(struct dp_packet *packets[], size_t n)
{
    COVERAGE_ADD(datapath_drop_evs_gate, n);
    for (size_t i = 0; i < n; i++) {
        dp_packet_delete(packets[i]);
    }
}

/* Puts the packets of 'emitter' through the flow table, in batches of up to
 * 'max' whose buffers are of one kind. */
static void
evs_reenter(void *dp, const struct evs_emitter *emitter, size_t max,
            odp_execute_cb dp_execute_action)
{
    for (size_t i = 0; i < emitter->n;) {
        enum dp_packet_source source = emitter->packets[i]->source;
        struct dp_packet_batch batch;

        dp_packet_batch_init(&batch);
        do {
            batch.packets[batch.count++] = emitter->packets[i++];
        } while (i < emitter->n && batch.count < max
                 && emitter->packets[i]->source == source);
        dp_execute_action(dp, &batch, &evs_reentry.nla, true);
        dp_packet_batch_destroy(&batch);
    }
}

/* Runs 'gate', whose operator has a 'process', on 'batch', which the caller
 * must own.  Leaves the packets that go on. */
static void
evs_process_batch(void *dp, struct evs_gate *gate,
                  struct dp_packet_batch *batch,
                  odp_execute_cb dp_execute_action)
{
    struct evs_worker *worker = evs_worker_enter();
    struct evs_packet packets[NETDEV_MAX_BURST];
    struct dp_packet *failed[NETDEV_MAX_BURST];
    size_t n = batch->count, n_failed = 0, n_passed = 0;
    struct evs_emitter emitter;

    for (size_t i = 0; i < n; i++) {
        evs_extract_packet(batch->packets[i], &packets[i]);
    }
    evs_emitter_init(&emitter, batch->packets);
    uint32_t passed = gate->op->process(gate, packets, n, &emitter.up);
    uint32_t gone = ~(passed | emitter.diverted);
    evs_worker_leave(worker);

    for (size_t i = 0; i < n; i++) {
        batch->packets[n_passed] = failed[n_failed] = batch->packets[i];
        n_passed += passed >> i & 1;
        n_failed += gone >> i & 1;
    }
    batch->count = n_passed;

    /* The slow path runs one packet at a time, and can take no more. */
    evs_reenter(dp, &emitter, n > 1 ? NETDEV_MAX_BURST : 1, dp_execute_action);
    evs_emitter_destroy(&emitter);
    if (n_failed) {
        evs_drop(failed, n_failed);
    }
}

/* Judges each packet in 'batch' by the datapath action 'a', whose gate is
 * 'instance' if it has one, and adds it to 'passed' or 'failed'. */
static void
evs_judge_batch(const struct nlattr *a, struct evs_instance *instance,
                const struct dp_packet_batch *batch,
                struct dp_packet_batch *passed, struct dp_packet_batch *failed)
{
    struct evs_worker *worker = evs_worker_enter();
    struct evs_packet packets[NETDEV_MAX_BURST];
    bool pass[NETDEV_MAX_BURST];
    struct evs_gate *gate;
    struct dp_packet *p;

    if (OVS_LIKELY(instance)) {
        gate = instance->gate;
    } else {
        /* The packet is being traced, or was paused and its rule is gone. */
        struct evs_spec spec;

        ovs_assert(evs_odp_get_spec(a, &spec));
        gate = evs_gate_create(&spec, NULL);
    }

    DP_PACKET_BATCH_FOR_EACH (i, p, batch) {
        evs_extract_packet(p, &packets[i]);
        packets[i].mark = p->md.pkt_mark;
    }
    evs_gate_judge_batch(gate, worker, packets, batch->count, pass);
    DP_PACKET_BATCH_FOR_EACH (i, p, batch) {
        p->md.pkt_mark = packets[i].mark;
        passed->packets[passed->count] = failed->packets[failed->count] = p;
        passed->count += pass[i];
        failed->count += !pass[i];
    }

    if (!instance) {
        evs_gate_destroy(gate);
    }
    evs_worker_leave(worker);
}

/* Runs 'actions' on 'batch', which reassembly or segmentation has grown, in
 * parts of the usual size. */
static void
evs_execute_in_parts(void *dp, struct dp_packet_batch *batch, bool steal,
                     const struct nlattr *actions, size_t actions_len,
                     odp_execute_cb dp_execute_action)
{
    for (size_t i = 0; i < batch->count;) {
        struct dp_packet_batch part;

        dp_packet_batch_init(&part);
        part.trunc = batch->trunc;
        while (i < batch->count && part.count < NETDEV_MAX_BURST) {
            part.packets[part.count++] = batch->packets[i++];
        }
        odp_execute_actions(dp, &part, steal, actions, actions_len,
                            dp_execute_action);
        dp_packet_batch_destroy(&part);
    }
}

/* Runs the gate that is first in 'actions', with the arguments of
 * odp_execute_actions().  Returns true if the caller is to go on with the next
 * action and what is left of 'batch', or false if all has been done. */
bool
evs_execute(void *dp, struct dp_packet_batch *batch, bool steal,
            const struct nlattr *actions, size_t actions_len,
            odp_execute_cb dp_execute_action)
{
    struct evs_instance *instance = evs_instance_find(evs_odp_get_id(actions));
    struct dp_packet_batch passed, failed;

    if (EVS_BATCHES_GROW && OVS_UNLIKELY(batch->count > NETDEV_MAX_BURST)) {
        evs_execute_in_parts(dp, batch, steal, actions, actions_len,
                             dp_execute_action);
        return false;
    }

    if (instance && instance->gate->op->process) {
        if (steal) {
            evs_process_batch(dp, instance->gate, batch, dp_execute_action);
            return batch->count > 0;
        }

        /* The caller keeps its packets, which the gate may change. */
        dp_packet_batch_clone(&passed, batch);
        odp_execute_actions(dp, &passed, true, actions, actions_len,
                            dp_execute_action);
        dp_packet_batch_destroy(&passed);
        return false;
    }

    dp_packet_batch_init(&passed);
    dp_packet_batch_init(&failed);
    evs_judge_batch(actions, instance, batch, &passed, &failed);
    if (!failed.count) {
        return true;
    }

    if (steal) {
        evs_drop(failed.packets, failed.count);
        memcpy(batch->packets, passed.packets,
               passed.count * sizeof *passed.packets);
        batch->count = passed.count;
        return passed.count > 0;
    }

    /* The caller keeps its packets, so only copies can part ways. */
    COVERAGE_ADD(datapath_drop_evs_gate, failed.count);
    if (passed.count) {
        struct dp_packet_batch copies;

        passed.trunc = batch->trunc;
        dp_packet_batch_clone(&copies, &passed);
        odp_execute_actions(dp, &copies, true, nl_attr_next(actions),
                            actions_len - NLA_ALIGN(actions->nla_len),
                            dp_execute_action);
        dp_packet_batch_destroy(&copies);
    }
    return false;
}
