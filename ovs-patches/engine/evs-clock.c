/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-clock.h"

#include <stdlib.h>
#include <time.h>

/* A smaller change of the wall clock is not a step. */
#define MIN_STEP (20 * EVS_MSEC)

/* Readers use the newest, so a step never writes the one that they read. */
#define N_ERAS 4
static struct era {
    int64_t offset; /* From the steady clock to the wall clock. */
    int64_t start;
} eras[N_ERAS];
static uint32_t era;

static int64_t manual; /* The steady clock, or 0 if that is the system's. */
static bool at_origin;

static int64_t
read_clock(clockid_t id)
{
    struct timespec t;

    clock_gettime(id, &t);
    return t.tv_sec * EVS_SECOND + t.tv_nsec;
}

static void
start_era(int64_t steady, int64_t wall)
{
    eras[(era + 1) % N_ERAS] = (struct era) {wall - steady, wall};
    __atomic_store_n(&era, era + 1, __ATOMIC_RELEASE);
}

static void __attribute__((constructor))
evs_clock_init(void)
{
    start_era(read_clock(CLOCK_MONOTONIC), read_clock(CLOCK_REALTIME));
}

struct evs_time
evs_clock_now(void)
{
    uint32_t current = __atomic_load_n(&era, __ATOMIC_ACQUIRE);
    int64_t steady = __atomic_load_n(&manual, __ATOMIC_RELAXED);
    const struct era *e = &eras[current % N_ERAS];

    steady = steady ? steady : read_clock(CLOCK_MONOTONIC);
    return (struct evs_time) {steady, steady + e->offset, current, e->start};
}

/* Takes note of any step of the system's wall clock.  To be called at least
 * once a second. */
void
evs_clock_follow_system(void)
{
    if (!manual) {
        int64_t before = read_clock(CLOCK_MONOTONIC);
        int64_t wall = read_clock(CLOCK_REALTIME);
        int64_t after = read_clock(CLOCK_MONOTONIC);

        if (after - before < EVS_MSEC
            && llabs(wall - after - eras[era % N_ERAS].offset) >= MIN_STEP) {
            start_era(after, wall);
        }
    }
}

/* Sets the wall clock to 'wall' with no time passing.  'origin' says that a
 * replay starts here.  From then on, only this function and
 * evs_clock_advance() move the clock. */
void
evs_clock_step(int64_t wall, bool origin)
{
    int64_t steady = evs_clock_now().steady;

    __atomic_store_n(&at_origin, origin, __ATOMIC_RELAXED);
    __atomic_store_n(&manual, steady, __ATOMIC_RELAXED);
    start_era(steady, wall);
}

/* Lets time pass on a manual clock until 'wall', if that is still to come. */
void
evs_clock_advance(int64_t wall)
{
    int64_t ahead = wall - evs_clock_now().wall;

    __atomic_store_n(&at_origin, false, __ATOMIC_RELAXED);
    if (manual && ahead > 0) {
        __atomic_store_n(&manual, manual + ahead, __ATOMIC_RELAXED);
    }
}

bool
evs_clock_is_manual(void)
{
    return __atomic_load_n(&manual, __ATOMIC_RELAXED) != 0;
}

/* Returns true at the start of a replay, before which nothing happened. */
bool
evs_clock_is_at_origin(void)
{
    return __atomic_load_n(&at_origin, __ATOMIC_RELAXED);
}
