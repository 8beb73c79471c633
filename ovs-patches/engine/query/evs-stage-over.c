/* SPDX-License-Identifier: Apache-2.0 */

/* Functions with OVER: each event goes on, with what they say of it. */

#include "evs-statement.h"

static void
over_read(struct evs_statement *s, struct evs_reader *r,
          struct evs_schema *schema)
{
    evs_grouping_read(s->grouping, r, schema, 0, false);
}

static uint64_t
over_feed(const struct evs_statement *s, struct evs_run *run, uint64_t rows)
{
    struct evs_key *entries[EVS_ROWS];

    rows =
        evs_groups_find(&s->up.state->groups, s->grouping, run, rows, entries);
    evs_grouping_add(s->grouping, run, rows, entries, rows);
    evs_statement_finish(s, run, rows);
    return rows;
}

const struct evs_stage evs_stage_over = {
    .name = "over",
    .read = over_read,
    .feed = over_feed,
    .tick = evs_stage_expire,
};
