/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-remote.h"

#include <inttypes.h>
#include <stdlib.h>
#include "evs-key.h"

#define NOTE_TYPE 0x88b6 /* For local experiments, says IEEE 802. */
#define ETH_HEADER_LEN 14

/* Entries that one answer covers.  Packets wait while it is written. */
#define KEYS_PAGE 1024

/* Sends the controller the name of 's', a space and 'json'.  'row' is the
 * event that caused it, if there are any at hand. */
void
evs_remote_note(const struct evs_statement *s, struct evs_run *run, size_t row,
                const char *json)
{
    static const uint8_t controller[6] = {0x03, 0x0e, 0x57, 0, 0, 1};
    size_t packet = run->n_rows ? run->records[row].packet : EVS_NO_PACKET;
    size_t len = strlen(json) + 1;
    struct evs_origin origin = {.port = EVS_ANY_PORT};

    if (run->n_rows) {
        origin.port = run->outlet->get(run->outlet, packet).port;
    }
    memcpy(origin.peer.mac, run->program->prefix, sizeof run->program->prefix);

    uint8_t *p =
        run->outlet->emit(run->outlet, ETH_HEADER_LEN + s->name.len + 1 + len,
                          packet, origin.port);
    p = evs_ethernet_put(p, controller, &origin, NOTE_TYPE);
    memcpy(p, s->name.data, s->name.len);
    p[s->name.len] = ' ';
    memcpy(&p[s->name.len + 1], json, len);
}

/* Returns true if 'question' is 'verb' and 'n' finite numbers, and stores
 * those. */
bool
evs_remote_parse(const char *question, const char *verb, double numbers[],
                 size_t n)
{
    if (strncmp(question, verb, strlen(verb))) {
        return false;
    }

    const char *next = question + strlen(verb);
    for (size_t i = 0; i < n; i++) {
        char *end;

        numbers[i] = strtod(next, &end);
        if (*next != ' ' || end == next || !isfinite(numbers[i])) {
            return false;
        }
        next = end;
    }
    return !*next;
}

static void
write_value(union evs_value value, enum evs_value_type type, FILE *out)
{
    char text[32];

    if (type == EVS_TEXT ? !value.text.data : !isfinite(value.number.hi)) {
        fputs("null", out);
    } else if (type == EVS_TEXT) {
        evs_json_put_string(out, value.text.data, value.text.len);
    } else {
        fwrite(text, 1, evs_number_print(value.number, text), out);
    }
}

/* Writes a page of the keys that 's' has state for, from entry 'from' on. */
static void
write_keys(const struct evs_statement *s, uint32_t from, FILE *out)
{
    const struct evs_grouping *g = s->grouping;
    struct evs_state *state = s->up.state;
    const struct evs_table *table = &state->groups.table;
    const char *separator = "[";
    uint32_t i = from;

    fputs("{\"keys\":[", out);
    evs_lock(&state->lock);
    for (; i < table->top && i - from < KEYS_PAGE; i++) {
        const struct evs_key *entry = evs_table_at(table, i);
        union evs_value values[EVS_MAX_KEYS];

        if (entry->bytes[23] != EVS_KEY_FREE) {
            evs_key_unpack(entry, g, values);
            fputs(separator, out);
            for (size_t k = 0; k < g->n_keys; k++) {
                fputs(k ? "," : "", out);
                write_value(values[k], g->keys[k]->type, out);
            }
            putc(']', out);
            separator = ",[";
        }
    }
    fprintf(out, "],\"next\":%" PRIu32 "}", i < table->top ? i : 0);
    evs_unlock(&state->lock);
}

/* Answers "alone", which says that there is no controller and no other switch,
 * and "statement NAME ...".  Returns false if 'question' is another. */
bool
evs_remote_answer(struct evs_program *p, const char *question, FILE *out)
{
    if (!strcmp(question, "alone")) {
        __atomic_store_n(&p->alone, true, __ATOMIC_RELAXED);
        fputs("{}", out);
        return true;
    }

    const char *name =
        strncmp(question, "statement ", 10) ? "" : question + 10;
    size_t len = strcspn(name, " ");
    for (size_t i = 0; name[len] && i < p->n_staged; i++) {
        const struct evs_statement *s = p->statements[i];
        const char *rest = &name[len + 1];
        double from;

        if (s->name.len != len || memcmp(s->name.data, name, len)) {
            continue;
        } else if (evs_remote_parse(rest, "keys", &from, 1)) {
            write_keys(s, fmin(fmax(from, 0), EVS_TABLE_MAX), out);
            return true;
        }
        p->next_tick = 0;
        return s->stage->answer && s->stage->answer(s, rest, out);
    }
    return false;
}
