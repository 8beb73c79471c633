/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_EXPECT_H
#define EVS_EXPECT_H 1

/* The keys of SILENCE ... EXPECT.
 *
 * Each starts with an entry, as if it had just been seen.  A switch that runs
 * the statement with others does not report one that it has never heard, since
 * that may enter elsewhere.  It tells the controller, which calls the roll and
 * has one switch report the keys that none has heard.
 *
 * The functions are called as the stage's of the same names are. */

#include "evs-statement.h"

struct evs_expected {
    union evs_value *values; /* For each key, a value for each part. */
    size_t n;
};

/* A stage's own data in an entry. */
struct evs_spell {
    uint64_t n; /* Of its events. */
    union {
        struct {
            int64_t first, last; /* With events; on the wall clock. */
        };
        struct {
            size_t number; /* Without; its place in the list. */
            bool released; /* The controller wants it reported. */
            bool partial;  /* Some switch did not answer the roll. */
        };
    };
};

void evs_expect_read(struct evs_expected *, const struct evs_grouping *,
                     struct evs_reader *);
void evs_expect_start(const struct evs_statement *,
                      const struct evs_expected *);
void evs_expect_stop(const struct evs_statement *);
bool evs_expect_answer(const struct evs_statement *,
                       const struct evs_expected *, const char *question,
                       FILE *);

/* With the state locked. */
bool evs_expect_hold(const struct evs_statement *, const struct evs_spell *);
int64_t evs_expect_remind(const struct evs_statement *, struct evs_run *);

#endif /* evs-expect.h */
