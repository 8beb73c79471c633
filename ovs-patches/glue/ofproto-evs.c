/* SPDX-License-Identifier: Apache-2.0 */

/* EVS's part in the life of a bridge and in the main loop. */

#include <config.h>
#include "ofproto-evs-private.h"

#include <errno.h>
#include <signal.h>
#include "../engine/evs-object.h"
#include "latch.h"
#include "ofproto/ofproto-dpif.h"

/* Open vSwitch dies of SIGTERM in whichever thread notices it first, which
 * would lose the events that windows and coalescing hold.  So while there are
 * bridges, the first SIGTERM takes a detour through the main loop. */
static size_t n_bridges;
static struct latch sigterm_latch;
static struct sigaction usual_sigterm;

static void
sigterm_handler(int signal_number OVS_UNUSED)
{
    int saved_errno = errno;

    sigaction(SIGTERM, &usual_sigterm, NULL);
    latch_set(&sigterm_latch);
    errno = saved_errno;
}

static void
sigterm_run(void)
{
    if (n_bridges && latch_poll(&sigterm_latch)) {
        evs_exit();
        raise(SIGTERM);
    }
}

struct ofproto_dpif *
evs_bridge_cast(const struct ofproto *ofproto)
{
    return CONTAINER_OF(ofproto, struct ofproto_dpif, up);
}

void
evs_bridge_construct(struct ofproto_dpif *bridge)
{
    evs_request_init_unixctl();
    evs_show_init_unixctl();
    bridge->evs_scope = evs_scope_create();
    evs_timers_add_bridge(bridge);

    if (!n_bridges++) {
        struct sigaction detour = {.sa_handler = sigterm_handler,
                                   .sa_flags = SA_RESTART};

        latch_init(&sigterm_latch);
        sigaction(SIGTERM, NULL, &usual_sigterm);
        sigaction(SIGTERM, &detour, NULL);
    }
}

void
evs_bridge_destruct(struct ofproto_dpif *bridge)
{
    evs_timers_forget_bridge(bridge);
    evs_request_forget_bridge(bridge);
    evs_objects_forget_bridge(bridge);
    evs_scope_unref(bridge->evs_scope);
    bridge->evs_scope = NULL;

    if (n_bridges == 1) {
        sigaction(SIGTERM, &usual_sigterm, NULL);
        sigterm_run();
        latch_destroy(&sigterm_latch);
    }
    n_bridges--;
}

/* Runs in each round of the main loop, once changes to the flow tables have
 * been handed to the revalidators. */
void
evs_run(void)
{
    evs_objects_run();
    evs_timers_run();
    evs_notes_run();
    evs_request_run();
    evs_rule_run();
    sigterm_run();
}

/* Each bridge already wakes the loop after a round of revalidation. */
void
evs_wait(void)
{
    evs_objects_wait();
    evs_timers_wait();
    evs_notes_wait();
    if (n_bridges) {
        latch_wait(&sigterm_latch);
    }
}

/* Runs at a clean stop, while the bridges still have their ports. */
void
evs_exit(void)
{
    evs_objects_exit();
    evs_timers_exit();
}
