/* SPDX-License-Identifier: Apache-2.0 */

/* EVS's part in the life of a bridge and in the main loop. */

#include <config.h>
#include "ofproto-evs-private.h"

#include "../engine/evs-object.h"
#include "ofproto/ofproto-dpif.h"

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
}

void
evs_bridge_destruct(struct ofproto_dpif *bridge)
{
    evs_timers_forget_bridge(bridge);
    evs_request_forget_bridge(bridge);
    evs_objects_forget_bridge(bridge);
    evs_scope_unref(bridge->evs_scope);
    bridge->evs_scope = NULL;
}

/* Runs in each round of the main loop, once changes to the flow tables have
 * been handed to the revalidators. */
void
evs_run(void)
{
    evs_objects_run();
    evs_timers_run();
    evs_request_run();
    evs_rule_run();
}

/* Each bridge already wakes the loop after a round of revalidation. */
void
evs_wait(void)
{
    evs_objects_wait();
    evs_timers_wait();
}

/* Runs at a clean stop, while the bridges still have their ports. */
void
evs_exit(void)
{
    evs_objects_exit();
    evs_timers_exit();
}
