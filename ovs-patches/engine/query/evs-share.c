/* SPDX-License-Identifier: Apache-2.0 */

/* A part is its entries, one after the other, in hexadecimal.  An entry is the
 * values of its key, and then the state of each call.  A value is whether it
 * is present, and then a text or two words.  A state that is a value is
 * written as one.  Any other is its words in LEB128, where a 0 is followed by
 * the number of further zeros. */

#include "evs-share.h"

#include <inttypes.h>
#include <stdlib.h>
#include "evs-key.h"
#include "evs-remote.h"

#define PATIENCE (30 * EVS_SECOND)
#define MAX_HELD 256

static const char digits[] = "0123456789abcdef";

struct evs_held {
    struct evs_held *next;
    struct evs_summary summary;
    int64_t since;
};

static void
push(struct evs_summaries *list, struct evs_held *held)
{
    *(list->n++ ? &list->last->next : &list->first) = held;
    list->last = held;
}

static struct evs_held *
pop(struct evs_summaries *list)
{
    struct evs_held *held = list->first;

    list->first = held->next;
    list->n--;
    held->next = NULL;
    return held;
}

static void
held_destroy(struct evs_held *held, const struct evs_grouping *g)
{
    if (held) {
        evs_groups_destroy(&held->summary.groups, g);
        free(held);
    }
}

static void
clear_bytes(struct evs_share *share)
{
    evs_state_free(share->bytes, share->allocated);
    share->bytes = NULL;
    share->n_bytes = share->allocated = 0;
}

void
evs_share_destroy(struct evs_share *share, const struct evs_grouping *g)
{
    while (share->parts.n) {
        held_destroy(pop(&share->parts), g);
    }
    while (share->merged.n) {
        held_destroy(pop(&share->merged), g);
    }
    held_destroy(share->sum, g);
    clear_bytes(share);
}

/* Takes over the groups of 'part', this switch's own. */
void
evs_share_hold(struct evs_share *share, const struct evs_summary *part,
               int64_t now)
{
    struct evs_held *held = evs_xzalloc(sizeof *held);

    held->summary = *part;
    held->since = now;
    push(&share->parts, held);
    share->next_note = now;
}

/* Moves a window that is to be sent into 'summary', and returns true, if there
 * is one.  With 'all', no part waits for the controller any longer. */
bool
evs_share_take(struct evs_share *share, int64_t now, bool all,
               struct evs_summary *summary)
{
    struct evs_summaries *parts = &share->parts;
    struct evs_held *held;

    if (share->merged.n) {
        held = pop(&share->merged);
    } else if (parts->n
               && (all || parts->n > MAX_HELD
                   || now - parts->first->since >= PATIENCE)) {
        held = pop(parts);
        held->summary.partial = true;
        held->summary.missing = NAN;
        share->released = held->summary.end;
    } else {
        return false;
    }
    *summary = held->summary;
    free(held);
    return true;
}

/* Tells the controller of the oldest part, and returns when to do so again. */
int64_t
evs_share_remind(struct evs_share *share, const struct evs_statement *s,
                 struct evs_run *run)
{
    if (!share->parts.n) {
        return EVS_NEVER;
    } else if (run->now.steady >= share->next_note) {
        char json[40];

        snprintf(json, sizeof json, "{\"end\":%" PRId64 "}",
                 share->parts.first->summary.end / EVS_MSEC);
        evs_remote_note(run->program, s, json);
        share->next_note = run->now.steady + EVS_NOTE_INTERVAL;
    }
    return share->next_note;
}

/* Writing a part. */

static void
put_byte(uint8_t byte, FILE *out)
{
    putc_unlocked(digits[byte >> 4], out);
    putc_unlocked(digits[byte & 15], out);
}

static void
put_uint(uint64_t x, FILE *out)
{
    for (; x > 0x7f; x >>= 7) {
        put_byte(x | 0x80, out);
    }
    put_byte(x, out);
}

static uint64_t
get_word(const void *words, size_t i)
{
    uint64_t word;

    memcpy(&word, (const uint8_t *) words + i * sizeof word, sizeof word);
    return word;
}

static void
put_words(const void *words, size_t size, FILE *out)
{
    for (size_t i = 0, n = (size + 7) / 8; i < n;) {
        uint64_t word = get_word(words, i++);
        size_t start = i;

        put_uint(word, out);
        if (!word) {
            while (i < n && !get_word(words, i)) {
                i++;
            }
            put_uint(i - start, out);
        }
    }
}

static void
put_value(union evs_value value, enum evs_value_type type, FILE *out)
{
    bool present = !evs_is_null(value, type);

    put_uint(present, out);
    if (present && type == EVS_TEXT) {
        put_uint(value.text.len, out);
        for (size_t i = 0; i < value.text.len; i++) {
            put_byte(value.text.data[i], out);
        }
    } else if (present) {
        put_words(&value.number, sizeof value.number, out);
    }
}

static void
put_entry(const struct evs_key *entry, const struct evs_grouping *g, FILE *out)
{
    union evs_value values[EVS_MAX_KEYS];

    put_uint(0, out); /* So that no entry is empty. */
    evs_key_unpack(entry, g, values);
    for (size_t k = 0; k < g->n_keys; k++) {
        put_value(values[k], g->keys[k]->type, out);
    }
    for (const struct evs_call *c = g->calls; c < &g->calls[g->n_calls]; c++) {
        const void *state = (const uint8_t *) entry + c->offset;

        if (c->function->destroy) {
            put_value(evs_cell_get(state, c->in), c->in, out);
        } else {
            put_words(state, c->size, out);
        }
    }
}

static void
write_part(const struct evs_share *share, const struct evs_grouping *g,
           int64_t end, FILE *out)
{
    bool found = false, partial = end < share->whole_from;

    /* If the clock was set back, the window has come twice. */
    fputs("{\"data\":\"", out);
    for (struct evs_held *h = share->parts.first; h; h = h->next) {
        const struct evs_table *table = &h->summary.groups.table;

        if (h->summary.end == end) {
            found = true;
            partial |= h->summary.partial;
            for (uint32_t i = 0; i < table->top; i++) {
                put_entry(evs_table_at(table, i), g, out);
            }
        }
    }
    fprintf(out, "\",\"partial\":%s,\"state\":\"%s\"}",
            partial ? "true" : "false",
            found                    ? "held"
            : end > share->closed    ? "open"
            : end <= share->released ? "gone"
                                     : "empty");
}

static void
release(struct evs_share *share, const struct evs_grouping *g, int64_t end)
{
    for (size_t n = share->parts.n; n; n--) {
        struct evs_held *held = pop(&share->parts);

        if (held->summary.end == end) {
            held_destroy(held, g);
        } else {
            push(&share->parts, held);
        }
    }
    share->released = end > share->released ? end : share->released;
    share->next_note = 0;
}

/* Merging parts, which come from the network. */

static void
read_words(struct evs_reader *r, void *words, size_t size)
{
    size_t n = (size + 7) / 8;

    memset(words, 0, n * sizeof(uint64_t));
    for (size_t i = 0; i < n && !r->error; i++) {
        uint64_t word = evs_read_uint(r, UINT64_MAX);

        memcpy((uint8_t *) words + i * sizeof word, &word, sizeof word);
        i += word ? 0 : evs_read_uint(r, n - i - 1);
    }
}

static union evs_value
read_value(struct evs_reader *r, enum evs_value_type type)
{
    union evs_value value = evs_null(type);

    if (!evs_read_uint(r, 1)) {
        return value;
    } else if (type == EVS_TEXT) {
        value.text = evs_read_text(r);
    } else {
        read_words(r, &value.number, sizeof value.number);
    }
    return value;
}

/* 'scratch' has room for an entry.  Returns false if 'groups' has none. */
static bool
merge_entry(struct evs_reader *r, struct evs_groups *groups,
            const struct evs_grouping *g, void *scratch)
{
    union evs_value values[EVS_MAX_KEYS];
    struct evs_key *entry = NULL;

    evs_read_uint(r, 0);
    for (size_t k = 0; k < g->n_keys; k++) {
        values[k] = read_value(r, g->keys[k]->type);
    }
    if (!r->error && evs_groups_expect(groups, g, values, 0)) {
        entry = evs_remote_find(groups, g, values);
    }

    for (const struct evs_call *c = g->calls; c < &g->calls[g->n_calls]; c++) {
        void *state = entry ? (uint8_t *) entry + c->offset : NULL;

        if (c->function->destroy) {
            union evs_value x = read_value(r, c->in);

            if (state && !r->error && !evs_is_null(x, c->in)) {
                c->function->add(state, c, &x, NULL, NULL);
            }
        } else {
            read_words(r, scratch, c->size);
            if (state && !r->error) {
                c->function->merge(state, scratch, c);
            }
        }
    }
    return entry != NULL;
}

static void
merge_part(struct evs_share *share, const struct evs_grouping *g)
{
    struct evs_summary *sum = &share->sum->summary;

    if (share->n_bytes) {
        struct evs_reader r = {.next = share->bytes,
                               .end = share->bytes + share->n_bytes};
        void *scratch = evs_xzalloc(g->entry_size);

        while (r.next < r.end && !r.error) {
            sum->partial |= !merge_entry(&r, &sum->groups, g, scratch);
        }
        sum->partial |= r.error != NULL;
        evs_pool_destroy(r.pool);
        free(scratch);
    }
    clear_bytes(share);
}

static bool
add_bytes(struct evs_share *share, const char *hex)
{
    size_t len = strspn(hex, digits), n = share->n_bytes;

    if (hex[len] || len % 2) {
        return false;
    } else if (n + len / 2 > share->allocated) {
        size_t size = 2 * n + len / 2;
        uint8_t *bytes = evs_state_alloc(size);

        if (!bytes) {
            return false;
        } else if (n) {
            memcpy(bytes, share->bytes, n);
        }
        clear_bytes(share);
        share->bytes = bytes;
        share->allocated = size;
    }
    for (; *hex; hex += 2) {
        share->bytes[n++] = ((hex[0] & 15) + 9 * (hex[0] >> 6)) << 4
                            | ((hex[1] & 15) + 9 * (hex[1] >> 6));
    }
    share->n_bytes = n;
    return true;
}

static int64_t
from_milliseconds(double time)
{
    int64_t whole = fmin(fmax(time, 0), 0x1p42);

    return whole * EVS_MSEC;
}

/* Answers "part END" and "release END", and for a merge "begin", then for each
 * part "add HEX"... and "merge", and last "send END PARTIAL MISSING".  Times
 * are in milliseconds.  Returns false if 'question' is none of these. */
bool
evs_share_answer(struct evs_share *share, const struct evs_grouping *g,
                 const char *question, FILE *out)
{
    struct evs_held *sum = share->sum;
    double x[3];

    if (evs_remote_parse(question, "part", x, 1)) {
        write_part(share, g, from_milliseconds(x[0]), out);
        return true;
    } else if (evs_remote_parse(question, "release", x, 1)) {
        release(share, g, from_milliseconds(x[0]));
    } else if (!strcmp(question, "begin")) {
        held_destroy(sum, g);
        clear_bytes(share);
        share->sum = evs_xzalloc(sizeof *sum);
        evs_groups_init(&share->sum->summary.groups, g);
    } else if (sum && !strncmp(question, "add ", 4)) {
        sum->summary.partial |= !add_bytes(share, question + 4);
    } else if (sum && !strcmp(question, "merge")) {
        merge_part(share, g);
    } else if (sum && share->merged.n < MAX_HELD
               && evs_remote_parse(question, "send", x, 3)) {
        sum->summary.end = from_milliseconds(x[0]);
        sum->summary.partial |= x[1] || x[2];
        sum->summary.missing = x[2];
        push(&share->merged, sum);
        share->sum = NULL;
    } else {
        return false;
    }
    fputs("{}", out);
    return true;
}
