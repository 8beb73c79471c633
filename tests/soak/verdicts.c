#include "verdicts.h"

struct state {
    int64_t epoch;
    int64_t count; /* Of the key's events that had an effect. */
    int64_t value;
};

static struct state states[MAX_SUBJECTS][N_VERSIONS][N_KEYS];

static struct fate
passes_if(bool condition, const struct version *v)
{
    return (struct fate) {.copies = condition, .stamp = condition * v->stamp};
}

/* Judges 'e' by the threshold in 's', which it may 'raise'. */
static bool
reaches(const struct version *v, const struct event *e, struct state *s,
        bool raise)
{
    if (!s->count++) {
        s->value = v->operand;
    }

    bool pass = e->x >= s->value;
    if (pass && raise) {
        s->value = e->x;
    }
    return pass;
}

static struct fate
judge(const struct version *v, const struct event *e, struct state *s)
{
    bool present = e->x != ABSENT;

    switch ((enum kind) v->kind) {
    case PASS:
        return passes_if(true, v);
    case AT_LEAST:
        return passes_if(present && e->x >= v->operand, v);
    case AT_MOST:
        return passes_if(present && e->x <= v->operand, v);
    case COMPARE: {
        bool holds[] = {e->x == e->y, e->x > e->y, e->x < e->y};

        return passes_if(present && holds[v->operand], v);
    }
    case MARK_TYPE:
        return (struct fate) {1, .stamp = e->key == v->operand ? v->stamp : 0};
    case DROP_VALUE:
        return (struct fate) {.copies = e->x != v->operand};
    case MOVING_MAX:
        return passes_if(reaches(v, e, s, true), v);
    case WINDOW: /* Its rule sends one copy before the gate. */
        return (struct fate) {1 + reaches(v, e, s, s->count < v->length),
                              .stamp = v->stamp};
    case HIT:
        return passes_if(v->operand >> e->word & 1, v);
    case MISS:
        return passes_if(!(v->operand >> e->word & 1), v);
    case CHANGED:
        if (s->count && e->x <= s->value + v->operand
            && e->x >= s->value - v->operand) {
            return (struct fate) {0};
        }
        s->count++;
        s->value = e->x;
        return passes_if(true, v);
    case RUNNING_SUM:
        s->value += e->x;
        return (struct fate) {.derived = 1,
                              .value = s->value * 1000 + v->operand};
    case CONSUME:
        break;
    }
    return (struct fate) {0};
}

/* Returns whether one of 'subject''s versions from 'oldest' to 'newest' gives
 * 'e' the fate 'seen', and moves that version's state on.  A key's events must
 * come in the order in which they were sent.
 *
 * It does not matter which is taken if both do.  Stamps tell versions apart,
 * except by an event that is filtered, and that changes no threshold. */
bool
verdict_is_right(const struct subject *subject, int64_t oldest, int64_t newest,
                 const struct event *e, const struct fate *seen)
{
    for (int64_t i = oldest; i <= newest; i++) {
        const struct version *v = &subject->versions[i % N_VERSIONS];
        struct state *kept =
            &states[e->subject][v->epoch % N_VERSIONS][e->key];
        struct state s = kept->epoch == v->epoch
                             ? *kept
                             : (struct state) {.epoch = v->epoch};
        struct fate due = judge(v, e, &s);

        if (due.copies == seen->copies && due.derived == seen->derived
            && due.stamp == seen->stamp && due.value == seen->value) {
            *kept = s;
            return true;
        }
    }
    return false;
}
