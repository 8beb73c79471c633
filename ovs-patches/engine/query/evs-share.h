/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_SHARE_H
#define EVS_SHARE_H 1

/* Windows that span switches.
 *
 * Each switch holds its part of a window until the controller has fetched it.
 * The controller gives all the parts to one switch, which merges them and
 * sends the results as it would its own.  A part that nobody fetches goes out
 * as it is, marked as partial.
 *
 * Only for the thread that runs timers. */

#include "evs-statement.h"

/* A window that is over. */
struct evs_summary {
    struct evs_groups groups;
    int64_t end;
    bool partial;
    double missing; /* The switches that it lacks, or NAN if not known. */
};

struct evs_summaries {
    struct evs_held *first, *last;
    size_t n;
};

/* All-zeros is empty. */
struct evs_share {
    struct evs_summaries parts, merged;
    int64_t next_note;

    /* On the wall clock. */
    int64_t closed;     /* No window that ends by then is still open. */
    int64_t released;   /* Parts that end by then may have gone. */
    int64_t whole_from; /* Windows that end before then began unseen. */

    /* What is being merged, and the bytes of the next part. */
    struct evs_held *sum;
    uint8_t *bytes;
    size_t n_bytes, allocated;
};

void evs_share_destroy(struct evs_share *, const struct evs_grouping *);
void evs_share_hold(struct evs_share *, const struct evs_summary *,
                    int64_t now);
bool evs_share_take(struct evs_share *, int64_t now, bool all,
                    struct evs_summary *);
int64_t evs_share_remind(struct evs_share *, const struct evs_statement *,
                         struct evs_run *);
bool evs_share_answer(struct evs_share *, const struct evs_grouping *,
                      const char *question, FILE *);

#endif /* evs-share.h */
