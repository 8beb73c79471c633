/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-worker.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

_Thread_local struct evs_worker *evs_worker_self;
bool evs_has_membarrier;

/* Only grows: a worker outlives its thread, to keep its counts, and goes to
 * the next new thread. */
static struct evs_worker *workers;

static pthread_key_t exit_key;

/* Slots below 'n_slots' are in use or on the stack 'free_slots'. */
static pthread_mutex_t slots_mutex = PTHREAD_MUTEX_INITIALIZER;
static uint32_t n_slots;
static uint32_t *free_slots;
static size_t n_free_slots;

#define FOR_EACH_WORKER(WORKER)                           \
    for (struct evs_worker *WORKER =                      \
             __atomic_load_n(&workers, __ATOMIC_SEQ_CST); \
         WORKER; WORKER = WORKER->next)

static void
evs_worker_release(void *worker_)
{
    struct evs_worker *worker = worker_;

    evs_worker_self = NULL;
    __atomic_clear(&worker->in_use, __ATOMIC_RELEASE);
}

static void __attribute__((constructor))
evs_worker_init(void)
{
    if (pthread_key_create(&exit_key, evs_worker_release)) {
        abort();
    }

    /* This survives fork(). */
    evs_has_membarrier = !syscall(
        SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

static struct evs_worker *
evs_worker_claim(void)
{
    FOR_EACH_WORKER (idle) {
        if (!__atomic_test_and_set(&idle->in_use, __ATOMIC_ACQUIRE)) {
            return idle;
        }
    }

    struct evs_worker *worker = evs_xzalloc(sizeof *worker);
    worker->in_use = true;
    while (!__atomic_compare_exchange_n(&workers, &worker->next, worker, true,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
        continue;
    }
    return worker;
}

/* Gives the calling thread a worker, until the thread ends. */
struct evs_worker *
evs_worker_register(void)
{
    evs_worker_self = evs_worker_claim();
    pthread_setspecific(exit_key, evs_worker_self);
    return evs_worker_self;
}

/* Waits until every batch that other threads have started has ended.  The
 * caller must hold no lock that such a thread could be waiting for. */
void
evs_synchronize(void)
{
    static unsigned int fence;

    __atomic_add_fetch(&fence, 1, __ATOMIC_SEQ_CST);
    if (evs_has_membarrier
        && syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0)) {
        abort();
    }
    FOR_EACH_WORKER (worker) {
        uint64_t phase = __atomic_load_n(&worker->phase, __ATOMIC_SEQ_CST);

        if (phase & 1 && worker != evs_worker_self) {
            for (unsigned int rounds = 0;
                 __atomic_load_n(&worker->phase, __ATOMIC_ACQUIRE) == phase;
                 rounds++) {
                evs_back_off(rounds);
            }
        }
    }
}

uint64_t *
evs_worker_add_chunk(struct evs_worker *worker, uint32_t slot)
{
    uint64_t *chunk =
        evs_xzalloc(sizeof *chunk * EVS_CHUNK_SLOTS * EVS_SLOT_COUNTERS);

    __atomic_store_n(&worker->chunks[slot / EVS_CHUNK_SLOTS], chunk,
                     __ATOMIC_RELEASE);
    return chunk;
}

/* Returns 'worker''s counters for 'slot', or NULL if it has none yet. */
static uint64_t *
evs_slot_find(struct evs_worker *worker, size_t slot)
{
    uint64_t *chunk = __atomic_load_n(&worker->chunks[slot / EVS_CHUNK_SLOTS],
                                      __ATOMIC_ACQUIRE);

    return chunk ? &chunk[slot % EVS_CHUNK_SLOTS * EVS_SLOT_COUNTERS] : NULL;
}

/* Returns a slot whose counters are zero.  Fewer than EVS_MAX_SLOTS must be in
 * use. */
uint32_t
evs_slot_alloc(void)
{
    pthread_mutex_lock(&slots_mutex);
    uint32_t slot = n_free_slots ? free_slots[--n_free_slots] : n_slots++;
    if (slot + 1 == n_slots && !(slot % EVS_CHUNK_SLOTS)) {
        free_slots = reallocarray(free_slots, slot + EVS_CHUNK_SLOTS,
                                  sizeof *free_slots);
    }
    if (!free_slots || slot >= EVS_MAX_SLOTS) {
        abort();
    }
    pthread_mutex_unlock(&slots_mutex);
    return slot;
}

/* Frees 'slot', in which no thread may still be counting. */
void
evs_slot_free(uint32_t slot)
{
    FOR_EACH_WORKER (worker) {
        uint64_t *counters = evs_slot_find(worker, slot);

        if (counters) {
            memset(counters, 0, EVS_SLOT_COUNTERS * sizeof *counters);
        }
    }

    pthread_mutex_lock(&slots_mutex);
    free_slots[n_free_slots++] = slot;
    pthread_mutex_unlock(&slots_mutex);
}

/* Returns the number of slots in use. */
size_t
evs_slot_count(void)
{
    pthread_mutex_lock(&slots_mutex);
    size_t n = n_slots - n_free_slots;
    pthread_mutex_unlock(&slots_mutex);
    return n;
}

/* Adds up 'slot''s counters over all workers. */
void
evs_slot_read(uint32_t slot, uint64_t sums[EVS_SLOT_COUNTERS])
{
    memset(sums, 0, EVS_SLOT_COUNTERS * sizeof *sums);
    FOR_EACH_WORKER (worker) {
        uint64_t *counters = evs_slot_find(worker, slot);

        for (size_t i = 0; counters && i < EVS_SLOT_COUNTERS; i++) {
            sums[i] += __atomic_load_n(&counters[i], __ATOMIC_RELAXED);
        }
    }
}
