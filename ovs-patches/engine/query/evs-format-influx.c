/* SPDX-License-Identifier: Apache-2.0 */

/* InfluxDB's line protocol:
 *
 *     measurement[,tag=value...] field=value[,field=value...] [timestamp]
 *
 * Where the specification leaves room, this reads as InfluxDB 1 does, since
 * only that version listens on UDP.  Outside a string, a byte is escaped if
 * the one before it is a backslash, even if that follows another; but see
 * cut_tag_value().
 *
 * An event's members are its tags, its fields, and its timestamp as "time". */

#include "evs-scan.h"

#define MAX_PACKED_TAGS 64

static const uint8_t time_bytes[] = "\0\0\0\0\0\0\0\0time";
static const struct evs_string time_key = {time_bytes + 8, 4};

/* What packing needs to know of a line. */
struct influx_line {
    size_t n_tags;
    bool has_time;
    bool has_unsigned;
};

EVS_INLINE const uint8_t *
next_mark(struct evs_marks *marks)
{
    return evs_marks_next(marks, ", =\\\n", 5, 0);
}

/* Returns the text from 'p' to 'end', without any backslash that comes before
 * one of 'escapes'. */
static struct evs_string
unescape(struct evs_scan *s, const uint8_t *p, const uint8_t *end,
         const char *escapes)
{
    uint8_t *start = s->text;

    while (p < end) {
        p += *p == '\\' && p + 1 < end && p[1] && strchr(escapes, p[1]);
        *s->text++ = *p++;
    }
    return evs_span(start, s->text);
}

/* Reads the name at 'p', and returns the separator after it.  'marks' must
 * have passed all before 'p'. */
EVS_INLINE const uint8_t *
pull_name(struct evs_scan *s, struct evs_marks *marks, const uint8_t *p,
          bool is_measurement, struct evs_string *name)
{
    const uint8_t *end = next_mark(marks);

    if (EVS_UNLIKELY(*end == '\\' || (is_measurement && *end == '='))) {
        while (*end != '\n'
               && (*end == '\\' || end[-1] == '\\'
                   || (is_measurement && *end == '='))) {
            end = next_mark(marks);
        }
        *name = unescape(s, p, end, ", =");
    } else {
        *name = evs_span(p, end);
    }
    return end;
}

/* The specification lets a backslash escape another, and clients end a tag's
 * value with such a pair.  InfluxDB then reads on to the next '=', at 'end',
 * and refuses the line.  Ends the 'value' at 'start' after the first pair that
 * has a separator behind it, and returns that separator, or else 'end'. */
static const uint8_t *
cut_tag_value(struct evs_scan *s, const uint8_t *start, const uint8_t *end,
              struct evs_string *value)
{
    for (const uint8_t *p = start; p + 2 < end; p += 1 + (*p == '\\')) {
        if (p[0] == '\\' && p[1] == '\\' && (p[2] == ',' || p[2] == ' ')) {
            s->text -= value->len;
            *value = unescape(s, start, p + 2, ", =");
            return p + 2;
        }
    }
    return end;
}

/* Reads the string whose opening quote is at 'p'.  Returns its end, or NULL.
 */
static const uint8_t *
pull_string(struct evs_scan *s, const uint8_t *p, struct evs_string *value)
{
    const uint8_t *end = ++p;
    bool has_escapes = false;

    while (*(end = evs_scan_find(end, "\"\\\n", 3)) != '"') {
        has_escapes |= *end == '\\';
        end += 1 + (*end == '\\');
        if (end >= s->end) {
            return evs_scan_fail(s, s->end);
        }
    }
    *value = has_escapes ? unescape(s, p, end, "\"\\") : evs_span(p, end);
    return end + 1;
}

/* Returns true if the digits from 'p' to 'end' make at most 'max'. */
static bool
is_at_most_slow(const uint8_t *p, const uint8_t *end, uint64_t max)
{
    uint64_t x = 0;

    for (; p < end; p++) {
        if (__builtin_mul_overflow(x, 10, &x)
            || __builtin_add_overflow(x, *p - '0', &x)) {
            return false;
        }
    }
    return x <= max;
}

/* The same, where 'max' is at least 9e18. */
EVS_INLINE bool
is_at_most(const uint8_t *p, const uint8_t *end, uint64_t max)
{
    return EVS_LIKELY(end - p < 19 + (*p < '9'))
           || is_at_most_slow(p, end, max);
}

static const uint8_t *
skip_boolean(const uint8_t *p)
{
    static const uint8_t words[][6] = {"true",  "True",  "TRUE",
                                       "false", "False", "FALSE"};

    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        size_t n = i < 3 ? 4 : 5;

        if (!memcmp(p, words[i], 4) && (n == 4 || p[4] == words[i][4])) {
            return p + n;
        }
    }
    return (*p | 0x20) == 't' || (*p | 0x20) == 'f' ? p + 1 : NULL;
}

/* Reads the value at 'p', which is not a string.  Returns its end, or NULL. */
EVS_INLINE const uint8_t *
pull_scalar(const uint8_t *p, struct evs_string *value,
            struct influx_line *facts)
{
    bool negative = *p == '-';
    const uint8_t *digits = p + negative, *end = evs_skip_digits(digits);

    *value = evs_span(p, end);
    if (*end == 'i' && end > digits) {
        return is_at_most(digits, end, (uint64_t) INT64_MAX + negative)
                   ? end + 1
                   : NULL;
    } else if (EVS_UNLIKELY(*end == 'u') && end > digits) {
        facts->has_unsigned = true;
        return !negative && is_at_most(digits, end, UINT64_MAX) ? end + 1
                                                                : NULL;
    }

    bool has_point = *end == '.';
    if (has_point) {
        end = evs_skip_digits(end + 1);
    }
    if (EVS_UNLIKELY(end - digits == has_point)) {
        end = skip_boolean(p);
    } else if (EVS_UNLIKELY((*end | 0x20) == 'e' || end - p > 300)) {
        end = evs_skip_exponent(end);
        end = isinf(evs_number_parse(p, end - p).hi) ? NULL : end;
    }
    value->len = end ? end - p : 0;
    return end;
}

EVS_INLINE const uint8_t *
parse_line(struct evs_scan *s, const uint8_t *line, const uint8_t *p,
           struct influx_line *facts)
{
    const struct evs_member *first = s->member;
    struct evs_marks marks = evs_marks_at(p);
    struct evs_string type, key, value;

    if (EVS_UNLIKELY(*p == '#')) {
        return evs_scan_next_line(p);
    }

    p = pull_name(s, &marks, p, true, &type);
    while (*p == ',') {
        p = pull_name(s, &marks, p + 1, false, &key);
        if (EVS_UNLIKELY(*p != '=' || !key.len)) {
            return evs_scan_fail(s, p);
        }

        const uint8_t *start = p + 1;
        p = pull_name(s, &marks, start, false, &value);
        if (EVS_UNLIKELY(!value.len)) {
            return evs_scan_fail(s, p);
        } else if (EVS_UNLIKELY(*p == '=')) {
            p = cut_tag_value(s, start, p, &value);
            marks = evs_marks_at(p + 1);
        }
        evs_scan_add_member(s, key, value);
    }
    if (EVS_UNLIKELY(*p != ' ' || !type.len)) {
        return evs_scan_fail(s, p);
    }
    facts->n_tags = s->member - first;

    if (evs_is_blank(p[1])) {
        p = evs_skip_blanks(p) - 1;
        marks = evs_marks_at(p + 1);
    }
    do {
        p = pull_name(s, &marks, p + 1, false, &key);
        if (EVS_UNLIKELY(*p != '=' || !key.len)) {
            return evs_scan_fail(s, p);
        }

        s->stop = ++p;
        if (*p == '"') {
            p = pull_string(s, p, &value);
            marks = p ? evs_marks_at(p) : marks;
        } else {
            p = pull_scalar(p, &value, facts);
        }
        if (EVS_UNLIKELY(!p)) {
            return NULL;
        }
        evs_scan_add_member(s, key, value);
        if (*p == ',') {
            next_mark(&marks);
        }
    } while (*p == ',');

    if (*p == ' ') {
        p = evs_skip_blanks(p + 1);

        const uint8_t *digits = p + (*p == '-');
        const uint8_t *end = evs_skip_digits(digits);
        if (end > digits && is_at_most(digits, end, INT64_MAX - 1)) {
            evs_scan_add_member(s, time_key, evs_span(p, end));
            facts->has_time = true;
            p = end;
        }
    }
    p = evs_skip_blanks(p);
    if (EVS_UNLIKELY(*p != '\n')) {
        return evs_scan_fail(s, p);
    }
    evs_scan_add_record(s, type, line, p + 1, first);
    return p + 1;
}

EVS_INLINE const uint8_t *
influx_parse(struct evs_scan *s, const uint8_t *line, const uint8_t *p)
{
    struct influx_line facts;

    return parse_line(s, line, p, &facts);
}

static void
influx_split(const struct evs_listener *listener, struct evs_run *run,
             size_t n, struct evs_cursor *cursor)
{
    evs_scan_split(listener, run, n, cursor, influx_parse, 0);
}

static void
influx_load(const struct evs_source *source, struct evs_run *run,
            uint64_t rows)
{
    for (size_t c = 0; c < source->n_fields; c++) {
        const struct evs_field field = source->fields[c];

        EVS_FOR_EACH_ROW (i, rows) {
            const struct evs_record *record = &run->records[i];

            run->columns[c][i] = evs_member_as(
                evs_members_find(evs_record_members(record),
                                 evs_record_members_end(record), field.name),
                field.type);
        }
    }
}

/* InfluxDB finds the end of a line by other rules than it reads one with, and
 * these bytes in a name can make them disagree. */
static bool
is_plain(struct evs_string name)
{
    for (size_t i = 0; i < name.len; i++) {
        if (name.data[i] < ' ' || name.data[i] == '"'
            || name.data[i] == '\\') {
            return false;
        }
    }
    return true;
}

/* Returns true if InfluxDB is sure to take the line that was parsed to
 * 'record' and 'facts'.  If it has no timestamp, adds its series to 'series'.
 */
static bool
check_line(const struct evs_record *record, const struct influx_line *facts,
           struct evs_series *series)
{
    const struct evs_member *first = evs_record_members(record);
    uint64_t hash =
        evs_value_hash((union evs_value) {.text = record->type}, EVS_TEXT, 0);

    if (facts->has_unsigned || facts->n_tags > MAX_PACKED_TAGS
        || !is_plain(record->type)) {
        return false;
    }

    for (const struct evs_member *m = first;
         m < evs_record_members_end(record); m++) {
        union evs_value key = {.text = evs_member_key(m)};
        union evs_value value = {.text = evs_member_value(m)};

        if (!is_plain(key.text)) {
            return false;
        } else if ((size_t) (m - first) < facts->n_tags) {
            if (!is_plain(value.text)
                || evs_members_find(first, m, key.text)) {
                return false;
            }

            /* The order of tags makes no difference. */
            hash += evs_value_hash(value, EVS_TEXT,
                                   evs_value_hash(key, EVS_TEXT, 0));
        }
    }
    if (!facts->has_time) {
        evs_series_add(series, hash);
    }
    return true;
}

/* InfluxDB discards a datagram for one line that it cannot read, and gives all
 * the points in a datagram that lack a timestamp the same one. */
static bool
influx_can_pack(const uint8_t *payload, size_t n, struct evs_series *series)
{
    /* The run's scratch space is in use. */
    static _Thread_local struct {
        uint8_t text[8 + 2 * (EVS_MAX_PACKED + 2) + EVS_SCAN_PADDING];
        struct evs_member members[EVS_MAX_PACKED / 4 + 1];
    } room;
    struct evs_scan s = {.text = room.text + 8};

    if (!evs_can_pack_lines(payload, n, series) || memchr(payload, '\r', n)
        || memchr(payload, '\t', n)) {
        return false;
    }
    evs_scan_open(&s, payload, n);
    for (const uint8_t *p = s.start; p < s.end;) {
        struct influx_line facts = {0};
        struct evs_record record;

        s.record = &record;
        s.member = room.members;
        p = parse_line(&s, p, p, &facts);
        if (!p || s.record == &record
            || !check_line(&record, &facts, series)) {
            return false;
        }
    }
    return true;
}

/* A name cannot hold a line feed, which is written as "\n", or end in a
 * backslash, which gets a space after it. */
static void
put_name(struct evs_buffer *out, struct evs_string name, const char *escapes)
{
    for (size_t i = 0; i < name.len; i++) {
        uint8_t c = name.data[i];

        if (c == '\n') {
            evs_buffer_put_string(out, "\\n");
        } else if (c < ' ') {
            evs_buffer_put_byte(out, '_');
        } else {
            evs_buffer_put(out, "\\", strchr(escapes, c) != NULL);
            evs_buffer_put_byte(out, c);
        }
    }
    if (name.len && name.data[name.len - 1] == '\\') {
        evs_buffer_put_string(out, "\\ ");
    }
}

static void
put_string(struct evs_buffer *out, struct evs_string text)
{
    evs_buffer_put_byte(out, '"');
    for (size_t i = 0; i < text.len; i++) {
        evs_buffer_put(out, "\\", text.data[i] == '"' || text.data[i] == '\\');
        evs_buffer_put_byte(out, text.data[i]);
    }
    evs_buffer_put_byte(out, '"');
}

/* Writes the outputs after the first two that are tags, or those that are not.
 * Returns how many. */
static size_t
put_pairs(const struct evs_projection *projection,
          const union evs_value values[], bool tags, struct evs_buffer *out)
{
    size_t n = 0;

    for (size_t i = 2; i < projection->n; i++) {
        const struct evs_output *output = &projection->outputs[i];
        enum evs_value_type type = output->expr->type;
        int64_t whole;

        if ((output->role == EVS_ROLE_KEY) != tags || !output->name.len
            || (type == EVS_TEXT
                    ? !values[i].text.data || (tags && !values[i].text.len)
                : type == EVS_INT
                    ? !evs_number_to_int(values[i].number, &whole)
                    : !isfinite(values[i].number.hi))) {
            continue;
        }

        evs_buffer_put_byte(out, tags || n ? ',' : ' ');
        put_name(out, output->name, ", =");
        evs_buffer_put_byte(out, '=');
        if (type != EVS_TEXT) {
            evs_buffer_put_scalar(out, values[i], type);
            evs_buffer_put(out, "i", type == EVS_INT && !tags);
        } else if (tags) {
            put_name(out, values[i].text, ", =");
        } else {
            put_string(out, values[i].text);
        }
        n++;
    }
    return n;
}

/* The first output is the measurement.  The second is the timestamp: as it is
 * to be written if it is an integer, and otherwise in seconds. */
static bool
influx_write(const struct evs_projection *projection,
             const union evs_value values[], struct evs_buffer *out)
{
    if (projection->n < 2 || projection->outputs[0].expr->type != EVS_TEXT
        || projection->outputs[1].expr->type == EVS_TEXT || !values[0].text.len
        || *values[0].text.data == '#'
        || evs_has_bom(values[0].text.data, values[0].text.len)) {
        return false;
    }
    put_name(out, values[0].text, ", ");
    put_pairs(projection, values, true, out);
    if (!put_pairs(projection, values, false, out)) {
        return false;
    }

    struct evs_number time = values[1].number;
    if (evs_number_is_absent(time)) {
        return true;
    } else if (projection->outputs[1].expr->type == EVS_FLOAT) {
        if (!(fabs(time.hi) < 9.2e9)) {
            return false;
        }
        time = evs_number_from_int(llround(time.hi * 1e6) * 1000);
    }
    evs_buffer_put_byte(out, ' ');
    evs_buffer_put_number(out, time);
    return fabs(time.hi) < 0x1p63;
}

const struct evs_format evs_format_influx = {
    .name = "influx",
    .split = influx_split,
    .load = influx_load,
    .write = influx_write,
    .can_pack = influx_can_pack,
};
