/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-run.h"

#include <pthread.h>
#include <stdlib.h>
#include "evs-program.h"

static pthread_key_t key;
static _Thread_local struct evs_run *own;

static void
free_arrays(struct evs_run *run)
{
    free(run->touched);
    free(run->sent);
    free(run->sources);
    free(run->covered);
    free(run->strays);
}

static void
run_destroy(void *run)
{
    free_arrays(run);
    free(run);
}

static void __attribute__((constructor))
evs_run_init(void)
{
    pthread_key_create(&key, run_destroy);
}

/* Returns the calling thread's run, made ready for 'program'.  The thread must
 * be a worker in a batch. */
struct evs_run *
evs_run_start(struct evs_program *program, struct evs_outlet *outlet)
{
    struct evs_run *run = own;

    if (EVS_UNLIKELY(!run)) {
        run = own = evs_xzalloc(sizeof *run);
        pthread_setspecific(key, run);
    }
    if (EVS_UNLIKELY(run->n_allocated < program->breadth)) {
        size_t n = run->n_allocated = program->breadth;

        free_arrays(run);
        run->touched = evs_xzalloc((n + 1) * sizeof *run->touched);
        run->sent = evs_xzalloc(n * sizeof *run->sent);
        run->sources = evs_xzalloc(n * sizeof *run->sources);
        run->covered = evs_xzalloc(n * sizeof *run->covered);
        run->strays = evs_xzalloc(n * sizeof *run->strays);
    }

    run->program = program;
    run->outlet = outlet;
    run->worker = evs_worker_self;
    run->n_rows = run->n_derived = 0;
    if (program->needs_clock) {
        run->now = evs_clock_now();
    }
    return run;
}

/* Stores where the event in 'row' came from. */
void
evs_run_get_origin(const struct evs_run *run, size_t row,
                   struct evs_origin *origin)
{
    size_t i = run->records[row].packet;
    struct evs_frame frame = run->outlet->get(run->outlet, i);

    evs_origin_init(origin, &frame, &run->packets[i]);
}

/* Notes that 'statement' had no room for 'rows'. */
void
evs_run_add_stray(struct evs_run *run, const struct evs_statement *statement,
                  uint64_t rows)
{
    size_t i = 0;

    while (i < run->n_strays && run->strays[i].statement != statement) {
        i++;
    }
    if (i == run->n_strays) {
        run->strays[run->n_strays++] = (struct evs_stray) {statement, 0};
    }
    run->strays[i].rows |= rows;
}
