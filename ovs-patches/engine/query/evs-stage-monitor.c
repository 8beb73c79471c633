/* SPDX-License-Identifier: Apache-2.0 */

/* One switch's side of geometric monitoring.
 *
 * It keeps the latest reading of each of its sites, and says nothing while
 * their mean and spread stay in a zone around those that it last reported.
 * When they leave it, it reports again, and the zone moves along.  So the
 * controller always has bounds on them, and needs to speak only to change the
 * zone's size. */

#include <stdlib.h>
#include "evs-remote.h"

#define MAX_READING 1e100 /* Squares of larger ones could overflow. */
#define MAX_WIDTH 1e150
#define MAX_ALERTS 16

/* A zone that is left on its wide side grows by this factor. */
#define GROWTH 3

/* Reports come at most in bursts of BURST, and then one in each GAP. */
#define BURST 64
#define GAP (20 * EVS_MSEC)
#define IDLE_TICK (250 * EVS_MSEC)

/* The sums are computed afresh before rounding can have changed them by more
 * than about 2**-53 times this. */
#define MAX_CHURN 0x1p16
#define ROUNDING 1e-6 /* Far more than that. */

/* The columns of an alert. */
enum {
    VALUE,
    ABOVE,
    SITES,
    PARTIAL,
    TIME,
    N_COLUMNS
};

/* The edges of a zone. */
enum {
    MEAN_DOWN,
    MEAN_UP,
    SPREAD_DOWN,
    SPREAD_UP,
    N_EDGES
};

/* Of the sites' readings. */
struct moments {
    double n, mean;
    double spread; /* The standard deviation. */
};

/* The readings at one time. */
struct position {
    uint64_t version;
    struct moments moments; /* With the mean's distance from 'centre'. */
    double reach;           /* Towards an edge, if it is one of 'farthest'. */
};

struct monitor_plan {
    const struct evs_program *program;
    const struct evs_expr *reading;
    bool variance;
    double threshold;
    size_t column;
};

struct monitor {
    /* Of the readings' distances from 'centre', the mean last reported. */
    double n, centre, s1, s2;
    double churn;     /* The sum of the values that 's2' has had. */
    uint64_t version; /* Counts changes to the readings. */

    double epoch;           /* Names the controller's last question. */
    double widths[N_EDGES]; /* From 'reported' to the zone's edges. */
    struct position reported;

    /* Since then.  They keep an excursion that has to wait for its turn, or
     * that only a zone which is still on its way will make one. */
    struct position farthest[N_EDGES];
    int64_t paid_until; /* Each report adds a GAP. */

    double alerts[MAX_ALERTS][TIME];
    size_t n_alerts;
    bool above; /* Only if the switch is alone. */
};

struct site {
    double reading;
    bool has_reading;
};

static void
monitor_read(struct evs_statement *s, struct evs_reader *r,
             struct evs_schema *schema)
{
    static const enum evs_value_type types[N_COLUMNS] = {
        EVS_FLOAT, EVS_BOOL, EVS_INT, EVS_BOOL, EVS_FLOAT};
    struct monitor_plan *plan = s->plan = evs_reader_alloc(r, 1, sizeof *plan);

    plan->program = r->program;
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

/* Computes the sums afresh, about 'centre'. */
static void
sum_up(const struct evs_statement *s, double centre)
{
    const struct evs_table *table = &s->up.state->groups.table;
    struct monitor *m = s->up.state->own;

    m->centre = centre;
    m->n = m->s1 = m->s2 = m->churn = 0;
    for (uint32_t i = 0; i < table->top; i++) {
        struct evs_key *entry = evs_table_at(table, i);
        const struct site *site = evs_entry_own(s->grouping, entry);

        if (entry->bytes[23] != EVS_KEY_FREE && site->has_reading) {
            m->s1 += site->reading - centre;
            m->s2 += (site->reading - centre) * (site->reading - centre);
            m->n++;
        }
    }
}

/* Makes the readings' mean the centre. */
static void
recentre(const struct evs_statement *s)
{
    struct monitor *m = s->up.state->own;

    sum_up(s, 0);
    sum_up(s, m->n ? m->s1 / m->n : 0);
}

static struct position
get_position(const struct evs_statement *s)
{
    const struct monitor_plan *plan = s->plan;
    const struct monitor *m = s->up.state->own;
    double shift = m->n ? m->s1 / m->n : 0;
    double variance =
        plan->variance && m->n > 1 ? m->s2 / m->n - shift * shift : 0;

    return (struct position) {
        .version = m->version,
        .moments = {m->n, shift, variance > 0 ? sqrt(variance) : 0},
    };
}

/* Returns how far 'p' is from the last report, towards 'edge'. */
static double
reach(const struct monitor *m, const struct position *p, size_t edge)
{
    const struct moments *from = &m->reported.moments, *to = &p->moments;
    double up =
        edge < SPREAD_DOWN ? to->mean - from->mean : to->spread - from->spread;

    return edge % 2 ? up : -up;
}

/* Returns an edge that 'p' is beyond, or N_EDGES. */
static size_t
find_exit(const struct monitor *m, const struct position *p)
{
    size_t edge = 0;

    while (edge < N_EDGES && reach(m, p, edge) <= m->widths[edge]) {
        edge++;
    }
    return edge;
}

static void
forget_farthest(const struct evs_statement *s)
{
    struct monitor *m = s->up.state->own;

    for (size_t edge = 0; edge < N_EDGES; edge++) {
        m->farthest[edge] = get_position(s);
        m->farthest[edge].reach = reach(m, &m->farthest[edge], edge);
    }
}

static void
send_note(const struct evs_statement *s, struct moments moments, int64_t now)
{
    const struct monitor_plan *plan = s->plan;
    struct monitor *m = s->up.state->own;
    const double *w = m->widths;
    char json[320];

    snprintf(json, sizeof json,
             "{\"epoch\":%.17g,\"n\":%.0f,\"mean\":%.17g,\"spread\":%.17g,"
             "\"widths\":[%.17g,%.17g,%.17g,%.17g]}",
             m->epoch, moments.n, moments.mean, moments.spread, w[0], w[1],
             w[2], w[3]);
    evs_remote_note(plan->program, s, json);

    /* Those that the controller asks for run up no debt beyond a burst. */
    int64_t owed = m->paid_until > now ? m->paid_until - now : 0;
    int64_t most = (BURST + N_EDGES) * GAP;
    m->paid_until = now + (owed < most ? owed : most) + GAP;
}

/* Reports the readings as they are, and moves the zone there. */
static void
report(const struct evs_statement *s, int64_t now)
{
    struct monitor *m = s->up.state->own;

    recentre(s);
    m->reported = get_position(s);
    forget_farthest(s);
    send_note(s,
              (struct moments) {m->n, m->centre, m->reported.moments.spread},
              now);
}

/* Reports, in their order, the farthest points outside the zone that the
 * readings have since moved on from.  Returns true if there were any. */
static bool
report_excursions(const struct evs_statement *s, int64_t now)
{
    const struct monitor *m = s->up.state->own;
    const struct position *last = NULL;

    for (;;) {
        const struct position *next = NULL;

        for (size_t edge = 0; edge < N_EDGES; edge++) {
            const struct position *p = &m->farthest[edge];

            if (p->reach > m->widths[edge]
                && p->version < (next ? next->version : m->version)
                && (!last || p->version > last->version)) {
                next = p;
            }
        }
        if (!next) {
            return last != NULL;
        }

        struct moments then = next->moments;
        then.mean += m->centre;
        send_note(s, then, now);
        last = next;
    }
}

/* Reports if the readings are, or have been, outside the zone. */
static void
catch_up(const struct evs_statement *s, int64_t now)
{
    struct monitor *m = s->up.state->own;
    struct position here = get_position(s);
    size_t edge = find_exit(m, &here);

    if (m->paid_until - now >= BURST * GAP) {
        return;
    } else if (report_excursions(s, now) || m->n != m->reported.moments.n) {
        report(s, now);
    } else if (edge < N_EDGES) {
        /* The wide side faces away from the threshold. */
        double factor = m->widths[edge] > m->widths[edge ^ 1] ? GROWTH : 1;

        for (size_t i = 0; i < N_EDGES; i++) {
            m->widths[i] = fmin(factor * m->widths[i], MAX_WIDTH);
        }
        report(s, now);
    }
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

    if (!m->n) {
        return;
    }

    /* The running sums settle all but a close case. */
    double shift = m->s1 / m->n, square = m->s2 / m->n;
    double value = plan->variance ? square - shift * shift : m->centre + shift;
    double scale = plan->variance ? square : fabs(m->centre) + sqrt(square);
    if ((value - plan->threshold) * (m->above ? 1 : -1) > ROUNDING * scale) {
        return;
    }

    recentre(s);
    value = plan->variance ? m->s2 / m->n : m->centre;
    if ((value > plan->threshold) != m->above) {
        m->above = !m->above;
        send_alert(s, run, row, (double[TIME]) {value, m->above, m->n, false});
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
        return;
    }

    struct position here = get_position(s);
    bool due = m->n != m->reported.moments.n;
    for (size_t edge = 0; edge < N_EDGES; edge++) {
        here.reach = reach(m, &here, edge);
        if (here.reach > m->farthest[edge].reach) {
            m->farthest[edge] = here;
        }
        due |= m->farthest[edge].reach > m->widths[edge];
    }
    if (EVS_UNLIKELY(due)) {
        catch_up(s, run->now.steady);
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
            double from = site->has_reading ? site->reading - m->centre : 0;
            double to = reading - m->centre;

            m->n += !site->has_reading;
            *site = (struct site) {reading, true};
            m->churn += m->s2;
            m->s1 += to - from;
            m->s2 += to * to - from * from;
            if (EVS_UNLIKELY(m->churn > MAX_CHURN * m->s2)) {
                sum_up(s, m->centre);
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
        sum_up(s, m->centre);
        check(s, run, 0);
    }
    if (!__atomic_load_n(&run->program->alone, __ATOMIC_RELAXED)) {
        catch_up(s, now);
    }

    /* A polling thread cannot wake us when it has to hold a report back. */
    int64_t look = now + (m->paid_until > now + GAP ? GAP : IDLE_TICK);
    int64_t due = evs_groups_next_due(&state->groups, s->grouping, now);
    evs_unlock(&state->lock);
    return tick != EVS_TICK_LIVE ? EVS_NEVER : due < look ? due : look;
}

/* 'x' has the epoch, whether the zone is the answer to a report, and the
 * widths.  If it is, it holds from that report on, and otherwise from now. */
static void
set_zone(const struct evs_statement *s, const double x[], int64_t now)
{
    struct monitor *m = s->up.state->own;
    bool held_back = false;

    for (size_t edge = 0; edge < N_EDGES; edge++) {
        held_back |= m->farthest[edge].reach > m->widths[edge];
        m->widths[edge] = fmin(fmax(x[2 + edge], 0), MAX_WIDTH);
    }
    m->epoch = x[0];
    if (!x[1] && !held_back) {
        forget_farthest(s);
    }
    catch_up(s, now);
}

/* Answers "report EPOCH", with a note; "zone EPOCH IN_REPLY WIDTH..."; and
 * "alert VALUE ABOVE SITES PARTIAL". */
static bool
monitor_answer(const struct evs_statement *s, const char *question, FILE *out)
{
    struct evs_state *state = s->up.state;
    struct monitor *m = state->own;
    int64_t now = evs_clock_now().steady;
    double x[2 + N_EDGES];
    bool known = true;

    evs_lock(&state->lock);
    if (evs_remote_parse(question, "report", x, 1)) {
        report_excursions(s, now);
        m->epoch = x[0];
        report(s, now);
    } else if (evs_remote_parse(question, "zone", x, 2 + N_EDGES)) {
        set_zone(s, x, now);
    } else if (m->n_alerts < MAX_ALERTS
               && evs_remote_parse(question, "alert", x, TIME)) {
        memcpy(m->alerts[m->n_alerts++], x, sizeof *m->alerts);
    } else {
        known = false;
    }
    evs_unlock(&state->lock);
    fputs(known ? "{}" : "", out);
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
