/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_INSTANCE_H
#define EVS_INSTANCE_H 1

/* The gates that exist, by the ID that actions carry.
 *
 * A rule has a reference to each of its gates.  So has each datapath flow that
 * runs one, because such a flow outlives its rule until it is revalidated.
 *
 * Thread-safe.  Instances are protected by RCU. */

#include "../engine/evs-gate.h"
#include "cmap.h"
#include "ovs-atomic.h"

struct evs_instance {
    struct cmap_node node;
    uint32_t id; /* Never 0. */
    struct ovs_refcount ref_cnt;
    struct evs_gate *gate;
    const struct evs_scope *scope; /* Only to tell bridges apart. */
};

struct evs_instance *evs_instance_create(const struct evs_spec *,
                                         struct evs_scope *);
struct evs_instance *evs_instance_find(uint32_t id);
struct evs_instance *evs_instance_ref(uint32_t id);
void evs_instance_unref(struct evs_instance *);

#endif /* evs-instance.h */
