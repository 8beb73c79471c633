/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-expect.h"

#include <stdlib.h>
#include "evs-remote.h"

#define MAX_EXPECTED 1000000

/* Keys that one question covers.  Packets wait while it is answered. */
#define PAGE 4096

struct roll {
    int64_t started;
    bool shared; /* Other switches run the statement. */
    bool owed;   /* Keys have been held since the last roll call. */
    int64_t next_note;
    bool held[]; /* By key: it fell due unheard, and is not reported. */
};

void
evs_expect_read(struct evs_expected *expected, const struct evs_grouping *g,
                struct evs_reader *r)
{
    expected->n = evs_read_uint(r, MAX_EXPECTED);
    evs_reader_shape(r, &expected->n, sizeof expected->n);
    if (!g->idle || expected->n > g->max_keys) {
        evs_reader_fail(r, "a window is malformed");
        return;
    }

    size_t n = expected->n * g->n_keys;
    expected->values = evs_reader_alloc(r, n, sizeof *expected->values);
    for (size_t i = 0; i < n && !r->error; i++) {
        expected->values[i] = evs_read_value(r, g->keys[i % g->n_keys]->type);
    }
}

/* Returns the spell of key 'i', or NULL if it has no entry. */
static struct evs_spell *
find_spell(const struct evs_statement *s, const struct evs_expected *expected,
           size_t i)
{
    const struct evs_grouping *g = s->grouping;
    struct evs_key *entry = evs_remote_find(&s->up.state->groups, g,
                                            &expected->values[i * g->n_keys]);

    return entry ? evs_entry_own(g, entry) : NULL;
}

/* Gives key 'i' an entry if it has none, and returns its spell, or NULL if
 * there is no room. */
static struct evs_spell *
add_spell(const struct evs_statement *s, const struct evs_expected *expected,
          size_t i)
{
    const struct evs_grouping *g = s->grouping;
    const struct roll *roll = s->up.state->own;

    if (!evs_groups_expect(&s->up.state->groups, g,
                           &expected->values[i * g->n_keys], roll->started)) {
        evs_slot_add(evs_worker_enter(), s->up.slot, EVS_OVERFLOWED, 1);
        evs_worker_leave(evs_worker_self);
    }
    return find_spell(s, expected, i);
}

void
evs_expect_start(const struct evs_statement *s,
                 const struct evs_expected *expected)
{
    struct roll *roll = evs_xzalloc(sizeof *roll + expected->n * sizeof(bool));

    roll->started = evs_clock_now().steady;
    s->up.state->own = roll;
    for (size_t i = 0; i < expected->n; i++) {
        struct evs_spell *spell = add_spell(s, expected, i);

        if (spell) {
            spell->number = i;
        }
    }
}

void
evs_expect_stop(const struct evs_statement *s)
{
    free(s->up.state->own);
}

/* Returns true if 'spell', which is over and has no events, is left to a roll
 * call instead of being reported. */
bool
evs_expect_hold(const struct evs_statement *s, const struct evs_spell *spell)
{
    struct roll *roll = s->up.state->own;

    if (!roll->shared || spell->released) {
        return false;
    }
    roll->held[spell->number] = roll->owed = true;
    return true;
}

/* Asks for a roll call if one is owed, and returns when to do so again. */
int64_t
evs_expect_remind(const struct evs_statement *s, struct evs_run *run)
{
    struct roll *roll = s->up.state->own;

    if (roll->owed && run->now.steady >= roll->next_note) {
        evs_remote_note(run->program, s, "{}");
        roll->next_note = run->now.steady + EVS_NOTE_INTERVAL;
    }
    return roll->owed ? roll->next_note : EVS_NEVER;
}

/* Returns true if key 'i' has been neither heard nor reported here. */
static bool
is_unheard(const struct evs_statement *s, const struct evs_expected *expected,
           size_t i)
{
    const struct evs_spell *spell = find_spell(s, expected, i);
    const struct roll *roll = s->up.state->own;

    return spell ? !spell->n && !spell->released : roll->held[i];
}

static void
write_unheard(const struct evs_statement *s,
              const struct evs_expected *expected, size_t from, FILE *out)
{
    size_t i = from;

    fputs("{\"unheard\":\"", out);
    for (; i < expected->n && i - from < PAGE; i++) {
        putc(is_unheard(s, expected, i) ? '1' : '0', out);
    }
    fprintf(out, "\",\"next\":%zu}", i < expected->n ? i : 0);
}

/* Has the keys reported that 'flags' has a '1' for, from key 'from' on. */
static void
release(const struct evs_statement *s, const struct evs_expected *expected,
        size_t from, const char *flags, bool partial)
{
    struct roll *roll = s->up.state->own;

    for (size_t i = from; i < expected->n && flags[i - from]; i++) {
        if (flags[i - from] == '1' && is_unheard(s, expected, i)) {
            struct evs_spell *spell = add_spell(s, expected, i);

            if (spell) {
                spell->released = true;
                spell->partial = partial;
                roll->held[i] = false;
            }
        }
    }
}

static size_t
to_index(double x)
{
    return fmin(fmax(x, 0), MAX_EXPECTED);
}

/* Answers "shared BOOL", and for a roll call "unheard FROM", "release FROM
 * PARTIAL:FLAGS" and last "called". */
bool
evs_expect_answer(const struct evs_statement *s,
                  const struct evs_expected *expected, const char *question,
                  FILE *out)
{
    struct roll *roll = s->up.state->own;
    size_t len = strcspn(question, ":");
    const char *reply = "{}";
    char head[64];
    double x[2];

    snprintf(head, sizeof head, "%.*s", (int) len, question);
    evs_lock(&s->up.state->lock);
    if (evs_remote_parse(question, "shared", x, 1)) {
        roll->shared = x[0];
    } else if (evs_remote_parse(question, "unheard", x, 1)) {
        write_unheard(s, expected, to_index(x[0]), out);
        reply = "";
    } else if (question[len] && evs_remote_parse(head, "release", x, 2)) {
        release(s, expected, to_index(x[0]), &question[len + 1], x[1]);
    } else if (!strcmp(question, "called")) {
        roll->owed = false;
    } else {
        reply = NULL;
    }
    evs_unlock(&s->up.state->lock);
    fputs(reply ? reply : "", out);
    return reply != NULL;
}
