/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_WORKER_H
#define EVS_WORKER_H 1

/* Threads that handle packets.
 *
 * A thread handles each batch between evs_worker_enter() and
 * evs_worker_leave(), which nest.  evs_synchronize() waits for the batches
 * that are under way, so a writer can publish something, synchronize, and know
 * that every packet sees it and none still uses what it replaced.  That takes
 * microseconds, where one of Open vSwitch's RCU grace periods takes
 * milliseconds under load.
 *
 * Each thread also has counters of its own, so that counting needs no atomic
 * instruction and shares no cache line. */

#include "evs-util.h"

/* A slot is a group of counters that has a copy in each worker. */
#define EVS_SLOT_COUNTERS 4
#define EVS_CHUNK_SLOTS 1024
#define EVS_MAX_CHUNKS 4096
#define EVS_MAX_SLOTS (EVS_MAX_CHUNKS * EVS_CHUNK_SLOTS)

struct evs_worker {
    uint64_t phase;          /* Odd during a batch. */
    unsigned int depth;      /* Calls to evs_worker_enter() still open. */
    bool in_use;             /* False once its thread has ended. */
    struct evs_worker *next; /* In the list of all workers. */
    void *host;              /* For the program that runs the engine. */
    uint64_t *chunks[EVS_MAX_CHUNKS];
};

extern _Thread_local struct evs_worker *evs_worker_self;
extern bool evs_has_membarrier;

struct evs_worker *evs_worker_register(void);
uint64_t *evs_worker_add_chunk(struct evs_worker *, uint32_t slot);

/* Starts a batch, and returns the calling thread's worker. */
EVS_INLINE struct evs_worker *
evs_worker_enter(void)
{
    struct evs_worker *worker = evs_worker_self;

    if (EVS_UNLIKELY(!worker)) {
        worker = evs_worker_register();
    }
    if (!worker->depth++) {
        /* Either evs_synchronize() sees this, or this thread sees what was
         * published before that call.  A fence here would wait for the batch
         * to be written, so evs_synchronize() imposes one if it can. */
        __atomic_store_n(&worker->phase, worker->phase + 1, __ATOMIC_RELAXED);
        if (EVS_LIKELY(evs_has_membarrier)) {
            __atomic_signal_fence(__ATOMIC_SEQ_CST);
        } else {
            __atomic_add_fetch(&worker->phase, 0, __ATOMIC_SEQ_CST);
        }
    }
    return worker;
}

EVS_INLINE void
evs_worker_leave(struct evs_worker *worker)
{
    if (!--worker->depth) {
        __atomic_store_n(&worker->phase, worker->phase + 1, __ATOMIC_RELEASE);
    }
}

void evs_synchronize(void);

uint32_t evs_slot_alloc(void);
void evs_slot_free(uint32_t slot);
size_t evs_slot_count(void);
void evs_slot_read(uint32_t slot, uint64_t sums[EVS_SLOT_COUNTERS]);

/* Adds 'n' to 'counter' in 'slot'.  'worker' must be the calling thread's. */
EVS_INLINE void
evs_slot_add(struct evs_worker *worker, uint32_t slot, unsigned int counter,
             uint64_t n)
{
    uint64_t *chunk = worker->chunks[slot / EVS_CHUNK_SLOTS];

    if (EVS_UNLIKELY(!chunk)) {
        chunk = evs_worker_add_chunk(worker, slot);
    }

    uint64_t *p = &chunk[slot % EVS_CHUNK_SLOTS * EVS_SLOT_COUNTERS + counter];
    __atomic_store_n(p, *p + n, __ATOMIC_RELAXED);
}

EVS_INLINE void
evs_slot_increment(struct evs_worker *worker, uint32_t slot,
                   unsigned int counter)
{
    evs_slot_add(worker, slot, counter, 1);
}

#endif /* evs-worker.h */
