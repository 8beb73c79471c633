/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_CLOCK_H
#define EVS_CLOCK_H 1

/* The engine's clock, in nanoseconds.  It follows the system's until a replay
 * takes it over.
 *
 * Any thread may read it.  Only the one that runs timers may change it. */

#include "evs-util.h"

#define EVS_MSEC INT64_C(1000000)
#define EVS_SECOND (1000 * EVS_MSEC)
#define EVS_NEVER INT64_MAX

struct evs_time {
    int64_t steady; /* Positive, and never steps.  For durations. */
    int64_t wall;   /* Since the epoch. */

    /* An era lasts from one step of the wall clock to the next. */
    uint32_t era;
    int64_t era_start; /* On the wall clock. */
};

struct evs_time evs_clock_now(void);
void evs_clock_follow_system(void);

void evs_clock_advance(int64_t wall);
void evs_clock_step(int64_t wall, bool origin);
bool evs_clock_is_manual(void);
bool evs_clock_is_at_origin(void);

#endif /* evs-clock.h */
