/* SPDX-License-Identifier: Apache-2.0 */

/* Tells when the datapath has caught up with the flow tables.  An OpenFlow
 * barrier does not wait for that. */

#include <config.h>
#include "ofproto-evs-private.h"

#include "ofproto/ofproto-dpif-upcall.h"
#include "ofproto/ofproto-dpif.h"
#include "seq.h"

/* Returns a value that stands for now.  All "struct seq"s draw on one counter,
 * so it compares with their values. */
uint64_t
evs_moment(void)
{
    static struct seq *seq;

    if (!seq) {
        seq = seq_create();
    }
    seq_change(seq);
    return seq_read(seq);
}

/* Returns whether 'backer''s flows reflect every change before 'moment'. */
bool
evs_backer_is_current(const struct dpif_backer *backer, uint64_t moment)
{
    uint64_t done, wanted;

    udpif_get_reval_progress(backer->udpif, &done, &wanted);
    return done > moment || (done == wanted && !backer->need_revalidate);
}

static bool
sync_poll(struct evs_request *request)
{
    if (!request->bridge) {
        evs_request_fail(request, "the bridge was deleted");
        return true;
    }
    return evs_backer_is_current(request->bridge->backer, request->moment);
}

char *
evs_command_sync(struct evs_request *request, FILE *out)
{
    request->moment = evs_moment();
    request->poll = sync_poll;
    udpif_hurry(request->bridge->backer->udpif);
    fputs("{}", out);
    return NULL;
}
