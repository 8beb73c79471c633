/* SPDX-License-Identifier: Apache-2.0 */

/* One switch's side of geometric monitoring.
 *
 * It keeps the latest reading of each of its sites.  The controller gives it a
 * zone, such that the network's mean or variance cannot cross the threshold
 * while every switch is in its own.  It says nothing until it leaves that. */

#include <inttypes.h>
#include <stdlib.h>
#include "evs-remote.h"

#define MAX_READING 1e100 /* Squares of larger ones could overflow. */
#define MAX_ALERTS 16
#define REPORT_SIZE 192

/* The sums are computed afresh before rounding can have changed them by more
 * than about 2**-53 times this. */
#define MAX_CHURN 0x1p16

/* The columns of an alert. */
enum {
    VALUE,
    ABOVE,
    SITES,
    PARTIAL,
    TIME,
    N_COLUMNS
};

/* With S1 and S2 the sums of the readings' distances from 'centre' and of
 * their squares, a switch is in its zone while it has 'n' sites and
 *
 *     a * S1 + b * S2 + c * (S1 - r)**2 <= bound. */
struct zone {
    double epoch; /* Names it. */
    double n, centre, a, b, c, r, bound;
};

struct monitor_plan {
    const struct evs_expr *reading;
    bool variance;
    double threshold;
    size_t column;
};

struct monitor {
    struct zone zone;
    double s1, s2;
    double churn;     /* The sum of the values that 's2' has had. */
    uint64_t version; /* Counts changes to the readings. */

    char report[REPORT_SIZE]; /* On leaving the zone; until then empty. */
    int64_t next_note;

    double alerts[MAX_ALERTS][TIME];
    size_t n_alerts;
    bool above; /* Only if the switch is alone. */
};

struct site {
    double reading;
    bool has_reading;
};

/* Of the sites' readings. */
struct moments {
    double n, mean, squares;
};

static void
monitor_read(struct evs_statement *s, struct evs_reader *r,
             struct evs_schema *schema)
{
    static const enum evs_value_type types[N_COLUMNS] = {
        EVS_FLOAT, EVS_BOOL, EVS_INT, EVS_BOOL, EVS_FLOAT};
    struct monitor_plan *plan = s->plan = evs_reader_alloc(r, 1, sizeof *plan);

    plan->variance = evs_read_uint(r, 1);
    plan->threshold = evs_read_double(r);
    plan->reading = evs_expr_read_as(r, schema, false);
    evs_grouping_read(s->grouping, r, schema, sizeof(struct site), true);
    plan->column = schema->n;
    for (size_t i = 0; i < N_COLUMNS; i++) {
        evs_schema_add(schema, r, types[i]);
    }
    schema->first = plan->column;
}

static void
monitor_start(struct evs_statement *s)
{
    s->up.state->own = evs_xzalloc(sizeof(struct monitor));
}

static void
monitor_stop(struct evs_statement *s)
{
    free(s->up.state->own);
}

/* Returns the number of sites, and stores the sums about 'centre'. */
static size_t
sum_up(const struct evs_statement *s, double centre, double *s1, double *s2)
{
    const struct evs_table *table = &s->up.state->groups.table;
    size_t n = 0;

    *s1 = *s2 = 0;
    for (uint32_t i = 0; i < table->top; i++) {
        struct evs_key *entry = evs_table_at(table, i);
        const struct site *site = evs_entry_own(s->grouping, entry);

        if (entry->bytes[23] != EVS_KEY_FREE && site->has_reading) {
            *s1 += site->reading - centre;
            *s2 += (site->reading - centre) * (site->reading - centre);
            n++;
        }
    }
    return n;
}

static struct moments
get_moments(const struct evs_statement *s)
{
    double s1, s2, n = sum_up(s, 0, &s1, &s2);
    double mean = n ? s1 / n : 0;

    sum_up(s, mean, &s1, &s2);
    return (struct moments){n, mean, s2};
}

static void
refresh_sums(const struct evs_statement *s)
{
    struct monitor *m = s->up.state->own;

    sum_up(s, m->zone.centre, &m->s1, &m->s2);
    m->churn = 0;
}

static bool
is_in_zone(const struct evs_statement *s)
{
    const struct monitor *m = s->up.state->own;
    const struct zone *z = &m->zone;
    double drift = m->s1 - z->r;

    return z->n == s->up.state->groups.table.n
           && z->a * m->s1 + z->b * m->s2 + z->c * drift * drift <= z->bound;
}

static void
write_report(const struct evs_statement *s, char report[REPORT_SIZE])
{
    const struct monitor *m = s->up.state->own;
    struct moments now = get_moments(s);

    snprintf(report, REPORT_SIZE,
             "{\"epoch\":%.17g,\"version\":%" PRIu64
             ",\"n\":%.0f,\"mean\":%.17g,\"squares\":%.17g}",
             m->zone.epoch, m->version, now.n, now.mean, now.squares);
}

static void
send_note(const struct evs_statement *s, struct evs_run *run, size_t row)
{
    struct monitor *m = s->up.state->own;

    evs_remote_note(s, run, row, m->report);
    m->next_note = run->now.steady + EVS_NOTE_INTERVAL;
}

static void
send_alert(const struct evs_statement *s, struct evs_run *run, size_t row,
           const double values[TIME])
{
    const struct monitor_plan *plan = s->plan;

    for (size_t i = 0; i < TIME; i++) {
        run->columns[plan->column + i][row] = evs_double(values[i]);
    }
    run->columns[plan->column + TIME][row] = evs_seconds(run->now.wall);
    evs_statement_finish(s, run, EVS_ROW(row));
}

/* With no other switch, the readings here are all there are. */
static void
decide_alone(const struct evs_statement *s, struct evs_run *run, size_t row)
{
    const struct monitor_plan *plan = s->plan;
    struct monitor *m = s->up.state->own;
    struct moments now = get_moments(s);
    double value = plan->variance ? now.squares / now.n : now.mean;

    if (now.n && (value > plan->threshold) != m->above) {
        m->above = !m->above;
        send_alert(s, run, row, (double[TIME]){value, m->above, now.n, false});
    }
}

/* Call after each change to the readings. */
static void
check(const struct evs_statement *s, struct evs_run *run, size_t row)
{
    struct monitor *m = s->up.state->own;

    m->version++;
    if (__atomic_load_n(&run->program->alone, __ATOMIC_RELAXED)) {
        decide_alone(s, run, row);
    } else if (!*m->report && !is_in_zone(s)) {
        write_report(s, m->report);
        send_note(s, run, row);
    }
}

static uint64_t
monitor_feed(const struct evs_statement *s, struct evs_run *run, uint64_t rows)
{
    const struct monitor_plan *plan = s->plan;
    struct monitor *m = s->up.state->own;
    struct evs_key *entries[EVS_ROWS];
    union evs_value room[EVS_ROWS];
    const union evs_value *readings =
        evs_expr_values(plan->reading, run, rows, room);
    uint64_t ignored = 0;

    EVS_FOR_EACH_ROW (i, rows) {
        ignored |= evs_row_if(!(fabs(readings[i].number.hi) < MAX_READING), i);
    }
    rows = evs_groups_find(&s->up.state->groups, s->grouping, run,
                           rows & ~ignored, entries);
    EVS_FOR_EACH_ROW (i, rows) {
        struct site *site = evs_entry_own(s->grouping, entries[i]);
        double reading = readings[i].number.hi;

        if (!site->has_reading || site->reading != reading) {
            double old =
                site->has_reading ? site->reading - m->zone.centre : 0;
            double new = reading - m->zone.centre;

            *site = (struct site){reading, true};
            m->churn += m->s2;
            m->s1 += new - old;
            m->s2 += new *new - old *old;
            if (EVS_UNLIKELY(m->churn > MAX_CHURN * m->s2)) {
                refresh_sums(s);
            }
            check(s, run, i);
        }
    }
    return rows | ignored;
}

static int64_t
monitor_tick(const struct evs_statement *s, struct evs_run *run,
             enum evs_tick tick)
{
    struct evs_state *state = s->up.state;
    struct monitor *m = state->own;
    int64_t now = run->now.steady;
    struct evs_key *entry;
    size_t n_expired = 0;

    evs_lock(&state->lock);
    for (size_t i = 0; i < m->n_alerts; i++) {
        send_alert(s, run, 0, m->alerts[i]);
    }
    m->n_alerts = 0;

    while (tick == EVS_TICK_LIVE
           && evs_groups_take_due(&state->groups, s->grouping, now, &entry)) {
        if (entry) {
            evs_groups_remove(&state->groups, s->grouping, entry);
            n_expired++;
        }
    }
    if (n_expired) {
        evs_count(&s->up, run, EVS_EXPIRED, n_expired);
        refresh_sums(s);
        check(s, run, 0);
    }
    if (tick == EVS_TICK_LIVE && *m->report && now >= m->next_note) {
        send_note(s, run, 0);
    }

    /* A polling thread cannot wake us when it sends the first note. */
    int64_t note = *m->report ? m->next_note : now + EVS_NOTE_INTERVAL;
    int64_t due = evs_groups_next_due(&state->groups, s->grouping, now);
    evs_unlock(&state->lock);
    return tick != EVS_TICK_LIVE ? EVS_NEVER : due < note ? due : note;
}

/* Sets the zone, which the controller made from the readings of 'version', and
 * writes a report if the switch has left it since. */
static void
enter_zone(const struct evs_statement *s, struct zone zone, double version,
           FILE *out)
{
    struct monitor *m = s->up.state->own;

    m->zone = zone;
    *m->report = '\0';
    refresh_sums(s);
    if (version != m->version && !is_in_zone(s)) {
        write_report(s, m->report);
        m->next_note = evs_clock_now().steady + EVS_NOTE_INTERVAL;
    }
    fputs(*m->report ? m->report : "{}", out);
}

/* Answers "report", "zone EPOCH N CENTRE A B C R BOUND VERSION" and "alert
 * VALUE ABOVE SITES PARTIAL". */
static bool
monitor_answer(const struct evs_statement *s, const char *question, FILE *out)
{
    struct evs_state *state = s->up.state;
    struct monitor *m = state->own;
    char report[REPORT_SIZE];
    bool known = true;
    double x[9];

    evs_lock(&state->lock);
    if (!strcmp(question, "report")) {
        write_report(s, report);
        fputs(report, out);
    } else if (evs_remote_parse(question, "zone", x, 9)) {
        struct zone zone = {x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]};

        enter_zone(s, zone, x[8], out);
    } else if (m->n_alerts < MAX_ALERTS
               && evs_remote_parse(question, "alert", x, TIME)) {
        memcpy(m->alerts[m->n_alerts++], x, sizeof *m->alerts);
        fputs("{}", out);
    } else {
        known = false;
    }
    evs_unlock(&state->lock);
    return known;
}

const struct evs_stage evs_stage_monitor = {
    .name = "monitor",
    .summarizes = true,
    .read = monitor_read,
    .start = monitor_start,
    .stop = monitor_stop,
    .feed = monitor_feed,
    .tick = monitor_tick,
    .answer = monitor_answer,
};
