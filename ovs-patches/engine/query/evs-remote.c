/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-remote.h"

#include <inttypes.h>
#include <stdlib.h>
#include "evs-key.h"

/* Entries that one answer covers.  Packets wait while it is written. */
#define KEYS_PAGE 1024

static evs_post_func *post_note; /* Atomic. */

/* Has 'post' take all notes from now on.  Until then they go nowhere. */
void
evs_remote_set_post(evs_post_func *post)
{
    __atomic_store_n(&post_note, post, __ATOMIC_RELEASE);
}

/* Sends the controller the object 'json' from 's', a statement of 'p'. */
void
evs_remote_note(const struct evs_program *p, const struct evs_statement *s,
                const char *json)
{
    evs_post_func *post = __atomic_load_n(&post_note, __ATOMIC_ACQUIRE);

    if (post) {
        post(p->scope, s->name, json);
    }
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

/* Returns the entry for the values 'key', or NULL. */
struct evs_key *
evs_remote_find(const struct evs_groups *groups, const struct evs_grouping *g,
                const union evs_value key[])
{
    const union evs_value *columns[EVS_MAX_KEYS];
    struct evs_key packed;

    for (size_t k = 0; k < g->n_keys; k++) {
        columns[k] = &key[k];
    }
    evs_key_pack__(&packed, g, columns, 0);
    return evs_table_find(&groups->table, &packed, evs_key_hash(&packed));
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
