/* SPDX-License-Identifier: Apache-2.0 */

/* The gates with a threshold that rises: mov_max, and set_win with win_max. */

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include "evs-operators.h"

/* The most event types for which one gate keeps a threshold. */
#define MAX_TYPES 262144

#define NO_WINDOW UINT64_MAX
#define WINDOW_OFS EVS_NUMBER_WIRE_LEN

struct type_state {
    struct evs_type type; /* All-zeros in an unused entry. */
    struct evs_number threshold;
    uint64_t n_seen; /* Stops at the window's length. */
};

/* Most rules match one type, so the first has its state in the gate itself. */
struct maximum_gate {
    struct evs_gate up;

    /* The first type's threshold, as long as events that do not exceed it
     * change nothing, and so need no lock.  Otherwise NaN, as it is beyond
     * 2**53.  Once it has been a number, 'first.type' is fixed. */
    double floor;

    struct type_state first;
    struct evs_lock lock;
    uint64_t window;
    struct evs_number initial;

    /* The other types, by open addressing. */
    struct type_state *table;
    size_t size; /* Zero or a power of 2. */
    size_t n_types;
    uint64_t n_untracked; /* Events of types for which there was no room. */
};

static struct maximum_gate *
maximum_cast(struct evs_gate *gate)
{
    return EVS_CONTAINER_OF(gate, struct maximum_gate, up);
}

static void
maximum_init(struct evs_gate *up, const struct evs_spec *spec,
             struct evs_scope *scope EVS_UNUSED)
{
    struct maximum_gate *gate = maximum_cast(up);

    gate->floor = NAN;
    gate->initial = evs_number_decode(spec->args);
    gate->window = spec->len > WINDOW_OFS
                       ? evs_get_be64(&spec->args[WINDOW_OFS])
                       : NO_WINDOW;
}

static void
maximum_destroy(struct evs_gate *up)
{
    struct maximum_gate *gate = maximum_cast(up);

    evs_state_free(gate->table, gate->size * sizeof *gate->table);
}

static bool
is_used(const struct type_state *state)
{
    return state->type.words[0] != 0;
}

/* Returns the entry of 'table' that has 'type', or the one where it belongs.
 */
static struct type_state *
table_probe(struct type_state *table, size_t size, const struct evs_type *type)
{
    for (size_t i = evs_hash_words(evs_type_hash(type), 0);; i++) {
        struct type_state *state = &table[i & (size - 1)];

        if (!is_used(state) || evs_type_equal(&state->type, type)) {
            return state;
        }
    }
}

/* Makes room in 'gate''s table for one more type, if it can. */
static bool
table_reserve(struct maximum_gate *gate)
{
    if (gate->n_types >= MAX_TYPES) {
        return false;
    } else if (gate->n_types * 2 <= gate->size) {
        return true;
    }

    size_t size = gate->size ? gate->size * 2 : 8;
    struct type_state *table = evs_state_alloc(size * sizeof *table);
    if (!table) {
        return false;
    }
    for (size_t i = 0; i < gate->size; i++) {
        if (is_used(&gate->table[i])) {
            *table_probe(table, size, &gate->table[i].type) = gate->table[i];
        }
    }
    maximum_destroy(&gate->up);
    gate->table = table;
    gate->size = size;
    return true;
}

/* Returns the state for 'type', or NULL if it has none. */
static struct type_state *
state_find(struct maximum_gate *gate, const struct evs_type *type)
{
    if (evs_type_equal(&gate->first.type, type)) {
        return &gate->first;
    } else if (gate->size) {
        struct type_state *state = table_probe(gate->table, gate->size, type);

        return is_used(state) ? state : NULL;
    }
    return NULL;
}

/* Returns new state for 'type', or NULL if there is no room. */
static struct type_state *
state_add(struct maximum_gate *gate, const struct evs_type *type)
{
    struct type_state *state = &gate->first;

    if (gate->n_types) {
        if (!table_reserve(gate)) {
            gate->n_untracked++;
            return NULL;
        }
        state = table_probe(gate->table, gate->size, type);
    }
    *state = (struct type_state) {.type = *type, .threshold = gate->initial};
    gate->n_types++;
    return state;
}

static __attribute__((noinline)) enum evs_verdict
maximum_update(struct maximum_gate *gate, const struct evs_type *type,
               struct evs_number value)
{
    bool windowed = gate->window != NO_WINDOW;

    evs_lock(&gate->lock);
    struct type_state *state = state_find(gate, type);

    /* A type without state has the lowest threshold that it could have, so a
     * full table never suppresses an event that should pass. */
    bool pass = evs_number_ge(value, state ? state->threshold : gate->initial);
    if (!state && gate->window && (pass || windowed || !gate->n_types)) {
        state = state_add(gate, type);
    }
    if (state && state->n_seen < gate->window) {
        state->n_seen++;
        if (pass) {
            state->threshold = value;
        }
        if (state == &gate->first
            && (!windowed || state->n_seen == gate->window)) {
            double floor =
                fabs(state->threshold.hi) < 0x1p53 ? state->threshold.hi : NAN;

            __atomic_store(&gate->floor, &floor, __ATOMIC_RELEASE);
        }
    }
    evs_unlock(&gate->lock);

    return evs_number_is_absent(value) ? EVS_FAIL_ABSENT : pass * EVS_PASS;
}

static enum evs_verdict
maximum_judge(struct evs_gate *up, struct evs_packet *packet)
{
    struct maximum_gate *gate = maximum_cast(up);
    struct evs_event *event = &packet->event;
    double floor;

    if (EVS_UNLIKELY(!evs_event_is_valid(event))) {
        return EVS_PASS_OTHER;
    }

    struct evs_number value = evs_event_attr(event, 0);
    __atomic_load(&gate->floor, &floor, __ATOMIC_ACQUIRE);
    if (value.hi <= floor && evs_type_equal(&gate->first.type, &event->type)) {
        return value.hi >= floor ? EVS_PASS : EVS_FAIL;
    }
    return maximum_update(gate, &event->type, value);
}

static void
maximum_report(struct evs_gate *up, size_t limit, FILE *out)
{
    struct maximum_gate *gate = maximum_cast(up);
    size_t n = 0;

    /* Copy first, to hold up packets as briefly as possible. */
    limit = limit < MAX_TYPES ? limit : MAX_TYPES;
    struct type_state *states = malloc((limit + 1) * sizeof *states);
    evs_lock(&gate->lock);
    uint64_t n_untracked = gate->n_untracked;
    size_t n_types = gate->n_types;
    if (states && limit && n_types) {
        states[n++] = gate->first;
        for (size_t i = 0; i < gate->size && n < limit; i++) {
            if (is_used(&gate->table[i])) {
                states[n++] = gate->table[i];
            }
        }
    }
    evs_unlock(&gate->lock);

    fprintf(out, ",\"untracked\":%" PRIu64 ",\"n_types\":%zu,\"state\":[",
            n_untracked, n_types);
    for (size_t i = 0; i < n; i++) {
        fputs(i ? ",{\"type\":" : "{\"type\":", out);
        evs_type_put_json(&states[i].type, out);
        fputs(",\"threshold\":\"", out);
        evs_number_format(states[i].threshold, out);
        putc('"', out);
        if (gate->window != NO_WINDOW) {
            fprintf(out, ",\"seen\":%" PRIu64, states[i].n_seen);
        }
        putc('}', out);
    }
    putc(']', out);
    free(states);
}

const struct evs_operator evs_op_mov_max = {
    .name = "mov_max",
    .code = 4,
    .flags = EVS_OP_ORDERED,
    .size = sizeof(struct maximum_gate),
    .parse = evs_operand_parse,
    .check = evs_operand_check,
    .format = evs_operand_format,
    .init = maximum_init,
    .destroy = maximum_destroy,
    .judge = maximum_judge,
    .report = maximum_report,
};

/* Parses "N,win_max:V". */
static const char *
window_parse(const char *text, struct evs_spec *spec)
{
    static const char then[] = ",win_max:";
    size_t n = strcspn(text, ",");
    int64_t window;

    if (!evs_number_to_int(evs_number_parse((const uint8_t *) text, n),
                           &window)
        || window < 0) {
        return "the window must be a whole number of events, 0 or more";
    } else if (strncasecmp(&text[n], then, strlen(then))) {
        return "win_max must come straight after it";
    }
    text += n + strlen(then);
    spec->len = WINDOW_OFS + 8;
    evs_put_be64(&spec->args[WINDOW_OFS], window);
    return evs_number_parse_operand(text, strlen(text), spec->args);
}

static bool
window_check(const struct evs_spec *spec)
{
    return spec->len == WINDOW_OFS + 8
           && !evs_number_is_absent(evs_number_decode(spec->args))
           && evs_get_be64(&spec->args[WINDOW_OFS]) <= INT64_MAX;
}

static void
window_format(const struct evs_spec *spec, FILE *out)
{
    fprintf(out, "set_win:%" PRIu64 ",win_max:",
            evs_get_be64(&spec->args[WINDOW_OFS]));
    evs_number_format(evs_number_decode(spec->args), out);
}

const struct evs_operator evs_op_win_max = {
    .name = "set_win",
    .then = "win_max",
    .code = 5,
    .flags = EVS_OP_ORDERED,
    .size = sizeof(struct maximum_gate),
    .parse = window_parse,
    .check = window_check,
    .format = window_format,
    .init = maximum_init,
    .destroy = maximum_destroy,
    .judge = maximum_judge,
    .report = maximum_report,
};
