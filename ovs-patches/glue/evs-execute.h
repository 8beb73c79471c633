/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_EXECUTE_H
#define EVS_EXECUTE_H 1

/* Runs OVS_ACTION_ATTR_EVS within a list of datapath actions.  Gates at the
 * start of a datapath flow's list take a shorter way: see evs-plan.h. */

#include "odp-execute.h"

struct dp_packet;

bool evs_execute(void *dp, struct dp_packet_batch *, bool steal,
                 const struct nlattr *actions, size_t actions_len,
                 odp_execute_cb);
void evs_drop(struct dp_packet *packets[], size_t n);

#endif /* evs-execute.h */
