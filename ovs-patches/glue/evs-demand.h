/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_DEMAND_H
#define EVS_DEMAND_H 1

/* What the rules ask of the datapath, which does no more than that.  With no
 * event rule it runs as a stock one does.  Thread-safe. */

#include "evs-field.h"
#include "ovs-atomic.h"

enum evs_demand {
    /* Some rule names a value of the field.  In the order of the fields. */
    EVS_DEMAND_TYPE = 1 << 0,
    EVS_DEMAND_ATTR1 = 1 << 1,
    EVS_DEMAND_ATTR2 = 1 << 2,

    EVS_DEMAND_GATES = 1 << 3, /* Some rule has a gate. */
    EVS_DEMAND_ORDER = 1 << 4, /* ...with EVS_OP_ORDERED. */
};

#define EVS_N_DEMANDS 5
#define EVS_DEMAND_ATTRS (EVS_DEMAND_ATTR1 | EVS_DEMAND_ATTR2)
#define EVS_DEMAND_FIELDS (EVS_DEMAND_TYPE | EVS_DEMAND_ATTRS)

/* One rule's part in the demand. */
struct evs_claim {
    unsigned int demand;
    uint64_t names[EVS_N_FIELDS]; /* Fingerprints, for the fields demanded. */
};

extern atomic_uint evs_demand__;

static inline unsigned int
evs_demand(void)
{
    unsigned int demand;

    atomic_read_explicit(&evs_demand__, &demand, memory_order_acquire);
    return demand;
}

void evs_claim_add(const struct evs_claim *);
void evs_claim_remove(const struct evs_claim *);

#endif /* evs-demand.h */
