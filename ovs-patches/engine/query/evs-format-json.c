/* SPDX-License-Identifier: Apache-2.0 */

/* JSON objects, as in RFC 8259: one after another, or in an array.
 *
 * An event's members are all the values in it, each followed by those inside
 * it. Those in an array have no key.  null, objects and arrays have no value.
 */

#include <stdlib.h>
#include "evs-scan.h"

#define MAX_DEPTH 64

/* The way to a value, from the outside in. */
struct json_path {
    size_t n;
    struct json_step {
        struct evs_string key;
        size_t index; /* In an array.  SIZE_MAX unless 'key' is a number. */
    } *steps;
};

/* In 'text', a zero byte ends each step. */
static void
path_init(struct json_path *path, struct evs_string text, struct evs_reader *r)
{
    path->n = 1;
    for (size_t i = 0; i < text.len; i++) {
        path->n += !text.data[i];
    }
    path->steps = evs_reader_alloc(r, path->n, sizeof *path->steps);

    const char *key = (const char *) text.data;
    for (size_t i = 0; i < path->n; i++) {
        size_t len = strlen(key);
        bool is_number = len && strspn(key, "0123456789") == len;

        path->steps[i] = (struct json_step) {
            {(const uint8_t *) key, len},
            is_number ? strtoull(key, NULL, 10) : SIZE_MAX};
        key += len + 1;
    }
}

/* The options are the path of an event's type. */
static const void *
json_read_options(struct evs_reader *r)
{
    struct json_path *path = evs_reader_alloc(r, 1, sizeof *path);

    path_init(path, evs_read_text(r), r);
    return path;
}

static const void *
json_prepare(const struct evs_source *source, struct evs_reader *r)
{
    struct json_path *paths =
        evs_reader_alloc(r, source->n_fields, sizeof *paths);

    for (size_t i = 0; i < source->n_fields; i++) {
        path_init(&paths[i], source->fields[i].name, r);
    }
    return paths;
}

static const struct evs_member *
find_element(const struct evs_member *m, const struct evs_member *end,
             size_t index)
{
    for (; m < end && index; index--) {
        m += 1 + m->n_inside;
    }
    return m < end ? m : NULL;
}

/* Returns the member at 'path' in the object with those from 'first' to 'end',
 * or NULL. */
EVS_INLINE const struct evs_member *
path_find(const struct json_path *path, const struct evs_member *first,
          const struct evs_member *end)
{
    const struct evs_member *m =
        evs_members_find(first, end, path->steps->key);

    for (size_t i = 1; m && i < path->n; i++) {
        first = m + 1;
        end = first + m->n_inside;
        m = first == end || first->key
                ? evs_members_find(first, end, path->steps[i].key)
                : find_element(first, end, path->steps[i].index);
    }
    return m;
}

/* The zero byte after the datagram stops this. */
EVS_INLINE const uint8_t *
skip_space(const uint8_t *p)
{
    while (*p <= ' '
           && (*p == ' ' || *p == '\n' || *p == '\r' || *p == '\t')) {
        p++;
    }
    return p;
}

/* Returns the code unit of the "\uXXXX" at 'p', or -1. */
static int32_t
get_code_unit(const uint8_t *p)
{
    int32_t unit = p[0] == '\\' && p[1] == 'u' ? 0 : -1;

    for (size_t i = 2; i < 6 && unit >= 0; i++) {
        uint8_t letter = (p[i] | 0x20) - 'a';

        unit = evs_is_digit(p[i]) ? unit * 16 + p[i] - '0'
               : letter < 6       ? unit * 16 + letter + 10
                                  : -1;
    }
    return unit;
}

static uint8_t *
put_utf8(uint8_t *to, uint32_t c)
{
    size_t n_more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);

    *to++ = n_more ? 0xff80 >> n_more | c >> 6 * n_more : c;
    while (n_more--) {
        *to++ = 0x80 | (c >> 6 * n_more & 0x3f);
    }
    return to;
}

/* pull_string() for any string.  Half a surrogate pair becomes U+FFFD. */
static const uint8_t *
pull_string_slow(struct evs_scan *s, const uint8_t *p, struct evs_string *text)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    uint8_t *to = s->text;

    for (p++; *p != '"';) {
        const char *letter;
        int32_t c;

        if (*p >= ' ' && *p != '\\') {
            *to++ = *p++;
        } else if (*p == '\\' && p[1] && (letter = strchr(letters, p[1]))) {
            *to++ = meanings[letter - letters];
            p += 2;
        } else if ((c = get_code_unit(p)) >= 0) {
            p += 6;
            if (c >> 10 == 0x36 && get_code_unit(p) >> 10 == 0x37) {
                c = 0x10000 + ((c & 0x3ff) << 10 | (get_code_unit(p) & 0x3ff));
                p += 6;
            }
            to = put_utf8(to, c >> 11 == 0x1b ? 0xfffd : c);
        } else {
            return evs_scan_fail(s, p);
        }
    }
    *text = evs_span(s->text, to);
    s->text = to;
    return p + 1;
}

/* Reads the string whose opening quote is at 'p'.  Returns its end, or NULL.
 */
EVS_INLINE const uint8_t *
pull_string(struct evs_scan *s, struct evs_marks *marks, const uint8_t *p,
            struct evs_string *text)
{
    while (EVS_UNLIKELY(evs_marks_next(marks, "\"\\", 2, ' ') != p)) {
        continue;
    }

    const uint8_t *end = evs_marks_next(marks, "\"\\", 2, ' ');
    if (EVS_UNLIKELY(*end != '"')) {
        struct evs_string unescaped = EVS_NO_TEXT;

        end = pull_string_slow(s, p, &unescaped);
        *text = unescaped;
        return end;
    }
    *text = evs_span(p + 1, end);
    return end + 1;
}

/* Reads the number or word at 'p'.  Returns its end, or NULL. */
EVS_INLINE const uint8_t *
pull_scalar(struct evs_scan *s, const uint8_t *p, struct evs_string *text)
{
    const uint8_t *digits = p + (*p == '-'), *end = evs_skip_digits(digits);

    if (end > digits) {
        if (EVS_UNLIKELY((*digits == '0') & (end > digits + 1))) {
            return evs_scan_fail(s, p);
        } else if (*end == '.' && evs_is_digit(end[1])) {
            end = evs_skip_digits(end + 1);
        }
        end = evs_skip_exponent(end);
    } else if (!memcmp(p, "true", 4)) {
        end = p + 4;
    } else if (!memcmp(p, "false", 5)) {
        end = p + 5;
    } else {
        *text = EVS_NO_TEXT;
        return memcmp(p, "null", 4) ? evs_scan_fail(s, p) : p + 4;
    }
    *text = evs_span(p, end);
    return end;
}

/* Adds the members of the object at 'p'.  Returns its end, or NULL. */
EVS_INLINE const uint8_t *
pull_object(struct evs_scan *s, struct evs_marks *marks, const uint8_t *p)
{
    struct evs_member *open[MAX_DEPTH]; /* The containers inside it. */
    uint8_t closers[MAX_DEPTH];         /* Those of the ones around them. */
    uint8_t closer = '}';
    size_t depth = 0;

    for (p = skip_space(p + 1); *p != closer;) {
        struct evs_string key = EVS_NO_TEXT, value = EVS_NO_TEXT;

        if (EVS_LIKELY(closer == '}')) {
            p = *p == '"' ? pull_string(s, marks, p, &key)
                          : evs_scan_fail(s, p);
            if (EVS_UNLIKELY(!p || *(p = skip_space(p)) != ':')) {
                return p ? evs_scan_fail(s, p) : NULL;
            }
            p = skip_space(p + 1);
        }

        if (*p == '"') {
            p = pull_string(s, marks, p, &value);
            evs_scan_add_member(s, key, value);
        } else if ((*p | 0x20) != '{') {
            p = pull_scalar(s, p, &value);
            evs_scan_add_member(s, key, value);
        } else if (depth < MAX_DEPTH - 1) {
            open[depth] = evs_scan_add_member(s, key, value);
            closers[depth++] = closer;
            closer = *p + 2;
            p = skip_space(p + 1);
            if (*p != closer) {
                continue;
            }
        } else {
            return evs_scan_fail(s, p);
        }
        if (EVS_UNLIKELY(!p)) {
            return NULL;
        }

        while (*(p = skip_space(p)) != ',') {
            if (EVS_UNLIKELY(*p != closer)) {
                return evs_scan_fail(s, p);
            } else if (!depth) {
                return p + 1;
            }
            closer = closers[--depth];
            open[depth]->n_inside = s->member - open[depth] - 1;
            p++;
        }
        p = skip_space(p + 1);
        if (EVS_UNLIKELY(*p == closer)) {
            return evs_scan_fail(s, p);
        }
    }
    return p + 1;
}

/* Returns the end of a line whose value ends at 'p', or NULL if anything but
 * another value follows that. */
EVS_INLINE const uint8_t *
finish_line(struct evs_scan *s, const uint8_t *p)
{
    p = evs_skip_blanks(p);
    return *p == '\n' ? p + 1 : (*p | 0x20) == '{' ? p : evs_scan_fail(s, p);
}

EVS_INLINE const uint8_t *
json_parse(struct evs_scan *s, const uint8_t *line, const uint8_t *p)
{
    struct evs_record *first = s->record;
    struct evs_marks marks = evs_marks_at(p);
    bool is_array = *p == '[';

    do {
        const uint8_t *start = is_array ? p + 1 : line;
        const struct evs_member *members = s->member;

        p = is_array ? skip_space(start) : p;
        p = *p == '{' ? pull_object(s, &marks, p) : evs_scan_fail(s, p);
        p = !p ? NULL : is_array ? skip_space(p) : finish_line(s, p);
        if (EVS_UNLIKELY(!p)) {
            return NULL;
        }

        const struct evs_member *type =
            path_find(s->options, members, s->member);
        evs_scan_add_record(s, type ? evs_member_value(type) : EVS_NO_TEXT,
                            start, p, members);
    } while (is_array && *p == ',');

    if (is_array) {
        p = *p == ']' ? finish_line(s, p + 1) : evs_scan_fail(s, p);
        if (p) {
            evs_scan_add_list(s, first, line, p, ',');
        }
    }
    return p;
}

static void
json_split(const struct evs_listener *listener, struct evs_run *run, size_t n,
           struct evs_cursor *cursor)
{
    /* The objects inside an indented one are not events of their own. */
    evs_scan_split(listener, run, n, cursor, json_parse, '{');
}

static void
json_load(const struct evs_source *source, struct evs_run *run, uint64_t rows)
{
    const struct json_path *paths = source->plan;

    for (size_t c = 0; c < source->n_fields; c++) {
        enum evs_value_type type = source->fields[c].type;

        EVS_FOR_EACH_ROW (i, rows) {
            const struct evs_record *record = &run->records[i];

            run->columns[c][i] =
                evs_member_as(path_find(&paths[c], evs_record_members(record),
                                        evs_record_members_end(record)),
                              type);
        }
    }
}

/* A packed datagram has one object to a line. */
static bool
json_can_pack(const uint8_t *payload, size_t n, struct evs_series *series)
{
    for (const uint8_t *p = payload, *end = p + n; p < end;) {
        const uint8_t *stop = memchr(p, '\n', end - p);

        stop = stop ? stop : end;
        if (*p != '{' || evs_trim_blanks(p, stop)[-1] != '}') {
            return false;
        }
        p = stop + 1;
    }
    return evs_can_pack_lines(payload, n, series);
}

/* Bytes that are not UTF-8 become U+FFFD. */
static void
put_string(struct evs_buffer *out, struct evs_string text)
{
    evs_buffer_put_byte(out, '"');
    for (size_t i = 0; i < text.len;) {
        size_t len = evs_utf8_length(&text.data[i], text.len - i);
        uint8_t c = text.data[i];
        char escape[8];

        if (c == '"' || c == '\\') {
            evs_buffer_put_byte(out, '\\');
            evs_buffer_put_byte(out, c);
        } else if (c < ' ' || !len) {
            snprintf(escape, sizeof escape, "\\u%04x", len ? c : 0xfffd);
            evs_buffer_put_string(out, escape);
        } else if (len == 1) {
            evs_buffer_put_byte(out, c);
        } else {
            evs_buffer_put(out, &text.data[i], len);
        }
        i += len ? len : 1;
    }
    evs_buffer_put_byte(out, '"');
}

static bool
json_write(const struct evs_projection *projection,
           const union evs_value values[], struct evs_buffer *out)
{
    evs_buffer_put_byte(out, '{');
    for (size_t i = 0; i < projection->n; i++) {
        enum evs_value_type type = projection->outputs[i].expr->type;
        union evs_value value = values[i];

        if (i) {
            evs_buffer_put_byte(out, ',');
        }
        put_string(out, projection->outputs[i].name);
        evs_buffer_put_byte(out, ':');
        if (type == EVS_TEXT ? !value.text.data : !isfinite(value.number.hi)) {
            evs_buffer_put_string(out, "null");
        } else if (type == EVS_TEXT) {
            put_string(out, value.text);
        } else {
            evs_buffer_put_scalar(out, value, type);
        }
    }
    evs_buffer_put_byte(out, '}');
    return true;
}

const struct evs_format evs_format_json = {
    .name = "json",
    .read_options = json_read_options,
    .prepare = json_prepare,
    .split = json_split,
    .load = json_load,
    .write = json_write,
    .can_pack = json_can_pack,
};
