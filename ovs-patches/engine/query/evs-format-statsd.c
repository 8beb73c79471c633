/* SPDX-License-Identifier: Apache-2.0 */

/* StatsD, with Etsy's and DogStatsD's extensions:
 *
 *     name:value|kind[|@rate][|#tag:value,...][|other]
 *     name:value|kind[|@rate]:value|kind...
 *     name:value:value|kind...
 *
 * Each value is an event.  It has two members, each of which holds two texts:
 * the kind and the value, and the rate and the tags. */

#include "evs-scan.h"

/* The positions of the fields that are not tags. */
enum statsd_field {
    STATSD_VALUE = 128,
    STATSD_KIND,
    STATSD_RATE,
    STATSD_DELTA,
    STATSD_MEMBER,
    STATSD_TAGS,
    STATSD_SCALED, /* The value, for all the events that it stands for. */
};

struct statsd_options {
    bool absolute_gauges; /* A sign does not make a gauge a change. */
};

static const void *
statsd_read_options(struct evs_reader *r)
{
    struct statsd_options *options = evs_reader_alloc(r, 1, sizeof *options);

    options->absolute_gauges = evs_read_uint(r, 1);
    return options;
}

static const void *
statsd_prepare(const struct evs_source *source, struct evs_reader *r)
{
    for (size_t i = 0; i < source->n_fields; i++) {
        const struct evs_field *f = &source->fields[i];
        bool is_text = f->position == STATSD_KIND
                       || f->position == STATSD_MEMBER
                       || f->position == STATSD_TAGS;

        if (f->position >= STATSD_VALUE && is_text != (f->type == EVS_TEXT)) {
            evs_reader_fail(r, "a field has the wrong type");
        }
    }
    return NULL;
}

/* Returns the end of the kind at 'p', or NULL. */
EVS_INLINE const uint8_t *
skip_kind(const uint8_t *p)
{
    if (*p == 'c' || *p == 'g' || *p == 'h' || *p == 'd' || *p == 's') {
        return p + 1;
    }
    return p[0] == 'm' && p[1] == 's' ? p + 2 : NULL;
}

/* Returns the end of the number at 'p' and of the blanks after it, or NULL. */
EVS_INLINE const uint8_t *
pull_number(const uint8_t *p, struct evs_string *number)
{
    p = evs_skip_blanks(p);

    const uint8_t *end = evs_skip_decimal(p + ((*p == '-') | (*p == '+')));
    if (!end) {
        return NULL;
    }
    *number = evs_span(p, end);
    return evs_skip_blanks(end);
}

EVS_INLINE bool
is_rate(struct evs_string text)
{
    double rate = evs_number_scan(text.data, text.len).hi;

    return rate > 0 && rate <= 1;
}

/* Parses what follows a kind.  Returns the ':' or '\n' that ends it, or NULL.
 */
EVS_INLINE const uint8_t *
pull_extras(const uint8_t *p, struct evs_string *rate, struct evs_string *tags)
{
    *rate = *tags = EVS_NO_TEXT;
    for (p = evs_skip_blanks(p); *p == '|';) {
        const uint8_t *start = p + 2;

        if (p[1] == '@') {
            p = pull_number(start, rate);
            if (!p || !is_rate(*rate)) {
                return NULL;
            }
        } else if (p[1] <= ' ' || p[1] == '|') {
            return NULL;
        } else {
            p = evs_scan_find(start, "|\n", 2);
            if (start[-1] == '#') {
                *tags = evs_span(start, evs_trim_blanks(start, p));
            }
        }
    }
    return *p == '\n' || *p == ':' ? p : NULL;
}

EVS_INLINE const uint8_t *
statsd_parse(struct evs_scan *s, const uint8_t *line, const uint8_t *p)
{
    const uint8_t *colon = evs_scan_find(p, ":|\n", 3);
    struct evs_string name = evs_span(p, colon);
    struct evs_record *first = s->record;

    if (*colon != ':' || !name.len || !memcmp(p, "_e{", 3)) {
        return evs_scan_fail(s, colon);
    }

    for (p = colon; *p == ':';) {
        const uint8_t *start = p + 1, *bar = evs_scan_find(start, "|\n", 2);
        const uint8_t *kind_end = *bar == '|' ? skip_kind(bar + 1) : NULL;
        struct evs_string value, rate, tags;

        p = kind_end ? pull_extras(kind_end, &rate, &tags) : NULL;
        if (!p) {
            return evs_scan_fail(s, bar);
        }

        for (const uint8_t *item = start, *end;; item = end + 1) {
            if (EVS_UNLIKELY(bar[1] == 's')) {
                const uint8_t *member = evs_skip_blanks(item);

                value = evs_span(member, evs_trim_blanks(member, bar));
                end = value.len ? bar : NULL;
            } else {
                end = pull_number(item, &value);
            }

            /* The two ways to have several values do not mix. */
            if (!end
                || (end != bar
                    && (*end != ':' || *p == ':' || start != colon + 1))) {
                return evs_scan_fail(s, bar);
            }

            const struct evs_member *members = s->member;
            evs_scan_add_member(s, evs_span(bar + 1, kind_end), value);
            evs_scan_add_member(s, rate, tags);
            if (EVS_LIKELY(item == colon + 1 && end == bar && *p == '\n')) {
                evs_scan_add_record(s, name, line, p + 1, members);
                return p + 1;
            }

            /* An item with a kind of its own goes on to the next item, or to
             * the line's end, which belongs to none. */
            const uint8_t *stop = item != start || end != bar ? end
                                  : *p == ':'                 ? p
                                              : evs_trim_blanks(item, p);
            evs_scan_add_record(s, name, item, stop, members);
            if (end == bar) {
                break;
            }
        }
    }
    evs_scan_add_list(s, first, line, p + 1, ':');
    return p + 1;
}

static void
statsd_split(const struct evs_listener *listener, struct evs_run *run,
             size_t n, struct evs_cursor *cursor)
{
    evs_scan_split(listener, run, n, cursor, statsd_parse, 0);
}

/* Returns the value of the last tag that has 'name'.  It is empty if the tag
 * is only a name. */
EVS_INLINE struct evs_string
find_tag(struct evs_string tags, struct evs_string name)
{
    struct evs_string found = EVS_NO_TEXT;

    for (size_t at = 0; at + name.len <= tags.len && tags.data;) {
        const uint8_t *tag = evs_skip_blanks(tags.data + at);
        const uint8_t *next = evs_scan_find(tag, ",|\n", 3);
        const uint8_t *end = evs_trim_blanks(tag, next);

        if (name.len <= (size_t) (end - tag)) {
            const uint8_t *after = tag + name.len;

            if ((*after == ':' || after == end)
                && evs_text_equal(evs_span(tag, after), name)) {
                found = evs_span(after + (after < end), end);
            }
        }
        at = next + 1 - tags.data;
    }
    return found;
}

EVS_INLINE union evs_value
get_rate(const struct evs_member members[2])
{
    return members[1].key ? evs_text_as(evs_member_key(&members[1]), EVS_FLOAT)
                          : evs_double(1);
}

EVS_INLINE union evs_value
get_field(const struct statsd_options *options, const struct evs_field *field,
          const struct evs_member members[2])
{
    struct evs_string value = evs_member_value(members);
    uint8_t kind = *members->key;

    if (field->position < STATSD_VALUE) {
        return evs_text_as(
            find_tag(evs_member_value(&members[1]), field->name), field->type);
    } else if (field->position == STATSD_KIND) {
        return (union evs_value) {.text = evs_member_key(members)};
    } else if (field->position == STATSD_RATE) {
        return get_rate(members);
    } else if (field->position == STATSD_MEMBER) {
        return (union evs_value) {.text = kind == 's' ? value : EVS_NO_TEXT};
    } else if (field->position == STATSD_TAGS) {
        return (union evs_value) {.text = evs_member_value(&members[1])};
    }

    bool is_change = kind == 'g' && !options->absolute_gauges
                     && (*value.data == '+' || *value.data == '-');
    if (is_change != (field->position == STATSD_DELTA)) {
        return evs_null(EVS_FLOAT);
    }

    union evs_value x = evs_text_as(value, EVS_FLOAT);
    return field->position == STATSD_SCALED && members[1].key && kind != 'g'
                   && kind != 's'
               ? evs_finite(x.number.hi / get_rate(members).number.hi)
               : x;
}

static void
statsd_load(const struct evs_source *source, struct evs_run *run,
            uint64_t rows)
{
    for (size_t c = 0; c < source->n_fields; c++) {
        const struct evs_field field = source->fields[c];

        EVS_FOR_EACH_ROW (i, rows) {
            run->columns[c][i] =
                get_field(source->listener->options, &field,
                          evs_record_members(&run->records[i]));
        }
    }
}

/* The format has no escapes, so each of 'reserved' becomes an underscore, as
 * does a control character, and a space that a reader would trim. */
static void
put_text(struct evs_buffer *out, struct evs_string text, const char *reserved)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        bool is_outer = !i || i == text.len - 1;

        evs_buffer_put_byte(
            out, c < ' ' + is_outer || strchr(reserved, c) ? '_' : c);
    }
}

/* The first outputs of a projection.  Then come tags, whose role is that of a
 * key, and values. */
enum {
    OUT_NAME,
    OUT_KIND,
    OUT_RATE,
    OUT_TAGS,
    OUT_DELTA,
    N_FIXED
};

struct statsd_event {
    const struct evs_projection *projection;
    const union evs_value *values;
    struct evs_buffer *out;
    const uint8_t *start;
};

static bool
is_writable(const struct statsd_event *e, size_t i)
{
    return e->projection->outputs[i].expr->type == EVS_TEXT
               ? e->values[i].text.data != NULL
               : isfinite(e->values[i].number.hi);
}

static void
put_tags(const struct statsd_event *e)
{
    const char *separator = "|#";

    if (e->values[OUT_TAGS].text.len) {
        evs_buffer_put_string(e->out, separator);
        put_text(e->out, e->values[OUT_TAGS].text, "|");
        separator = ",";
    }
    for (size_t i = N_FIXED; i < e->projection->n; i++) {
        const struct evs_output *output = &e->projection->outputs[i];

        if (output->role != EVS_ROLE_KEY || !is_writable(e, i)) {
            continue;
        }
        evs_buffer_put_string(e->out, separator);
        separator = ",";
        put_text(e->out, output->name, ":,|");
        if (output->expr->type != EVS_TEXT) {
            evs_buffer_put_byte(e->out, ':');
            evs_buffer_put_scalar(e->out, e->values[i], output->expr->type);
        } else if (e->values[i].text.len) {
            evs_buffer_put_byte(e->out, ':');
            put_text(e->out, e->values[i].text, ",|");
        }
    }
}

/* Writes a line up to its value. */
static void
open_line(const struct statsd_event *e, struct evs_string suffix)
{
    struct evs_string name = e->values[OUT_NAME].text;

    if (e->out->next != e->start) {
        evs_buffer_put_byte(e->out, '\n');
    }
    put_text(e->out, name, ":|");
    if (suffix.len) {
        evs_buffer_put_byte(e->out, '.');
        put_text(e->out, suffix, ":|");
    }
    evs_buffer_put_byte(e->out, ':');
}

static void
close_line(const struct statsd_event *e)
{
    struct evs_string kind = e->values[OUT_KIND].text;
    struct evs_number rate = e->values[OUT_RATE].number;

    evs_buffer_put_byte(e->out, '|');
    evs_buffer_put(e->out, kind.data, kind.len);
    if (rate.hi > 0 && rate.hi < 1) {
        evs_buffer_put_string(e->out, "|@");
        evs_buffer_put_number(e->out, rate);
    }
    put_tags(e);
}

static void
put_number_line(const struct statsd_event *e, struct evs_string suffix,
                bool plus, struct evs_number x)
{
    open_line(e, suffix);
    evs_buffer_put_string(e->out, plus ? "+" : "");
    evs_buffer_put_number(e->out, x);
    close_line(e);
}

static bool
has_fixed_outputs(const struct evs_projection *p)
{
    for (size_t i = 0; i < N_FIXED; i++) {
        if (i >= p->n
            || (p->outputs[i].expr->type == EVS_TEXT)
                   == (i == OUT_RATE || i == OUT_DELTA)) {
            return false;
        }
    }
    return true;
}

static bool
statsd_write(const struct evs_projection *projection,
             const union evs_value values[], struct evs_buffer *out)
{
    const struct statsd_options *options = projection->options;
    const struct statsd_event e = {projection, values, out, out->next};
    uint8_t kind[3] = {0};

    if (!has_fixed_outputs(projection) || !values[OUT_NAME].text.len
        || !values[OUT_KIND].text.len || values[OUT_KIND].text.len > 2) {
        return false;
    }
    memcpy(kind, values[OUT_KIND].text.data, values[OUT_KIND].text.len);
    if (skip_kind(kind) != kind + values[OUT_KIND].text.len) {
        return false;
    }

    bool has_changes = *kind == 'g' && !options->absolute_gauges;
    bool has_level = false;
    for (size_t i = N_FIXED; i < projection->n; i++) {
        const struct evs_output *output = &projection->outputs[i];

        if (output->role != EVS_ROLE_VALUE || !is_writable(&e, i)) {
            continue;
        } else if (output->expr->type != EVS_TEXT) {
            /* Alone, a negative value would be taken for a change. */
            if (has_changes && values[i].number.hi < 0) {
                put_number_line(&e, output->name, false, evs_double(0).number);
            }
            put_number_line(&e, output->name, false, values[i].number);
            has_level |= !output->name.len;
        } else if (*kind == 's' && values[i].text.len) {
            open_line(&e, output->name);
            put_text(out, values[i].text, "|");
            close_line(&e);
        }
    }
    if (has_changes && !has_level && is_writable(&e, OUT_DELTA)) {
        struct evs_number delta = values[OUT_DELTA].number;

        put_number_line(&e, EVS_NO_TEXT, delta.hi >= 0, delta);
    }

    /* The name must not make it a DogStatsD event. */
    size_t n = out->next - e.start;
    return n >= 3 && !evs_has_bom(e.start, n)
           && memcmp(e.start, "_e{", 3) != 0;
}

const struct evs_format evs_format_statsd = {
    .name = "statsd",
    .read_options = statsd_read_options,
    .prepare = statsd_prepare,
    .split = statsd_split,
    .load = statsd_load,
    .write = statsd_write,
    .can_pack = evs_can_pack_lines,
};
