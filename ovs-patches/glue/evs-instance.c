/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-instance.h"

#include "hash.h"
#include "ovs-rcu.h"
#include "ovs-thread.h"
#include "util.h"

static struct ovs_mutex mutex = OVS_MUTEX_INITIALIZER;
static struct cmap instances = CMAP_INITIALIZER;
static uint32_t last_id OVS_GUARDED_BY(mutex);

/* Returns a new instance with one reference. */
struct evs_instance *
evs_instance_create(const struct evs_spec *spec, struct evs_scope *scope)
{
    struct evs_instance *instance = xzalloc(sizeof *instance);

    ovs_refcount_init(&instance->ref_cnt);
    instance->gate = evs_gate_create(spec, scope);
    instance->scope = scope;

    ovs_mutex_lock(&mutex);
    do {
        instance->id = ++last_id;
    } while (!instance->id || evs_instance_find(instance->id));
    cmap_insert(&instances, &instance->node, hash_int(instance->id, 0));
    ovs_mutex_unlock(&mutex);
    return instance;
}

/* Returns the instance with 'id', valid until the thread quiesces, or NULL. */
struct evs_instance *
evs_instance_find(uint32_t id)
{
    struct evs_instance *instance;

    CMAP_FOR_EACH_WITH_HASH (instance, node, hash_int(id, 0), &instances) {
        if (instance->id == id) {
            return instance;
        }
    }
    return NULL;
}

/* Returns a reference to the instance with 'id', or NULL. */
struct evs_instance *
evs_instance_ref(uint32_t id)
{
    struct evs_instance *instance = evs_instance_find(id);

    return instance && ovs_refcount_try_ref_rcu(&instance->ref_cnt) ? instance
                                                                    : NULL;
}

static void
evs_instance_free(struct evs_instance *instance)
{
    evs_gate_destroy(instance->gate);
    free(instance);
}

void
evs_instance_unref(struct evs_instance *instance)
{
    if (instance && ovs_refcount_unref(&instance->ref_cnt) == 1) {
        ovs_mutex_lock(&mutex);
        cmap_remove(&instances, &instance->node, hash_int(instance->id, 0));
        ovs_mutex_unlock(&mutex);
        ovsrcu_postpone(evs_instance_free, instance);
    }
}
