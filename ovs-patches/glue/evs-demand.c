/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-demand.h"

#include "../engine/evs-names.h"
#include "../engine/evs-worker.h"
#include "ovs-thread.h"

atomic_uint evs_demand__;

static struct ovs_mutex mutex = OVS_MUTEX_INITIALIZER;
static size_t n_claims[EVS_N_DEMANDS] OVS_GUARDED_BY(mutex);

/* Adds 'delta' to the count of each bit in 'demand'.  Returns whether the
 * total demand changed. */
static bool
evs_demand_count(unsigned int demand, int delta)
{
    unsigned int total = 0;

    ovs_mutex_lock(&mutex);
    for (size_t i = 0; i < EVS_N_DEMANDS; i++) {
        n_claims[i] += demand & 1u << i ? delta : 0;
        total |= (n_claims[i] != 0) << i;
    }
    bool changed = total != evs_demand();
    atomic_store_explicit(&evs_demand__, total, memory_order_release);
    ovs_mutex_unlock(&mutex);
    return changed;
}

/* Makes the datapath meet 'claim', for every packet that it has yet to look
 * up.  Otherwise an event whose key lacks a value could meet the new rules as
 * if no rule named it, which is neither the old behavior nor the new.
 *
 * This waits for other threads unless the existing claims cover 'claim'. */
void
evs_claim_add(const struct evs_claim *claim)
{
    bool grew = false;

    for (size_t i = 0; i < EVS_N_FIELDS; i++) {
        if (claim->demand & 1u << i) {
            grew |= evs_names_add(claim->names[i]);
        }
    }
    grew |= evs_demand_count(claim->demand, 1);
    if (grew) {
        evs_synchronize();
    }
}

/* Undoes evs_claim_add().  No datapath flow that was made under the claim's
 * rule may remain, for the same reason. */
void
evs_claim_remove(const struct evs_claim *claim)
{
    evs_demand_count(claim->demand, -1);
    for (size_t i = 0; i < EVS_N_FIELDS; i++) {
        if (claim->demand & 1u << i) {
            evs_names_remove(claim->names[i]);
        }
    }
}
