/* SPDX-License-Identifier: Apache-2.0 */

/* Delimited text: RFC 4180 with any delimiter, and with blanks around a cell
 * ignored.  An event's members are its cells.  An empty cell has no value,
 * unless it is quoted. */

#include "evs-scan.h"

struct csv_options {
    uint8_t marks[3]; /* The delimiter, a quote and a line feed. */
    bool is_typed;    /* The first cell is the type. */
};

static const void *
csv_read_options(struct evs_reader *r)
{
    struct csv_options *options = evs_reader_alloc(r, 1, sizeof *options);
    uint8_t delimiter = evs_read_uint(r, '~');

    if ((delimiter < ' ' && delimiter != '\t') || delimiter == '"') {
        evs_reader_fail(r, "the delimiter is not allowed");
    }
    *options =
        (struct csv_options) {{delimiter, '"', '\n'}, evs_read_uint(r, 1)};
    return options;
}

EVS_INLINE const uint8_t *
skip_padding(const uint8_t *p, uint8_t delimiter)
{
    while (evs_is_blank(*p) && *p != delimiter) {
        p++;
    }
    return p;
}

/* Reads the cell whose opening quote is at 'p'.  Returns its end, or NULL. */
static const uint8_t *
pull_quoted(struct evs_scan *s, const uint8_t *p, struct evs_string *cell)
{
    uint8_t *to = s->text;

    for (p++; *p != '"' || p[1] == '"'; p += 1 + (*p == '"')) {
        if (p >= s->end) {
            return evs_scan_fail(s, s->end);
        }
        *to++ = *p;
    }
    *cell = evs_span(s->text, to);
    s->text = to;
    return p + 1;
}

EVS_INLINE const uint8_t *
csv_parse(struct evs_scan *s, const uint8_t *line, const uint8_t *p)
{
    const struct csv_options options =
        *(const struct csv_options *) s->options;
    const struct evs_member *first = s->member;
    uint8_t delimiter = options.marks[0];

    /* The blanks that were skipped may be delimiters. */
    while (EVS_UNLIKELY(p > line) && evs_is_blank(p[-1])) {
        p--;
    }

    struct evs_marks marks = evs_marks_at(p);
    do {
        const uint8_t *end = evs_marks_next(&marks, options.marks, 3, 0);
        struct evs_string cell;

        p = skip_padding(p, delimiter);
        if (EVS_UNLIKELY(*p == '"')) {
            struct evs_string quoted = EVS_NO_TEXT;

            end = pull_quoted(s, p, &quoted);
            if (!end) {
                return NULL;
            }
            end = skip_padding(end, delimiter);
            if (*end != delimiter && *end != '\n') {
                return evs_scan_fail(s, end);
            }
            cell = quoted;
            marks = evs_marks_at(end + 1);
        } else {
            while (EVS_UNLIKELY(*end == '"')) {
                end = evs_marks_next(&marks, options.marks, 3, 0);
            }
            cell =
                p < end ? evs_span(p, evs_trim_blanks(p, end)) : EVS_NO_TEXT;
        }
        evs_scan_add_member(s, EVS_NO_TEXT, cell);
        p = end + 1;
    } while (p[-1] != '\n');

    evs_scan_add_record(
        s, options.is_typed ? evs_member_value(first) : EVS_NO_TEXT, line, p,
        first + options.is_typed);
    return p;
}

static void
csv_split(const struct evs_listener *listener, struct evs_run *run, size_t n,
          struct evs_cursor *cursor)
{
    evs_scan_split(listener, run, n, cursor, csv_parse, 0);
}

static void
csv_load(const struct evs_source *source, struct evs_run *run, uint64_t rows)
{
    for (size_t c = 0; c < source->n_fields; c++) {
        const struct evs_field field = source->fields[c];

        EVS_FOR_EACH_ROW (i, rows) {
            const struct evs_member *cells =
                evs_record_members(&run->records[i]);
            size_t n = evs_record_members_end(&run->records[i]) - cells;

            run->columns[c][i] = evs_member_as(
                field.position < n ? &cells[field.position] : NULL,
                field.type);
        }
    }
}

static void
put_cell(struct evs_buffer *out, struct evs_string text, uint8_t delimiter)
{
    bool is_quoted = !text.len || evs_has_bom(text.data, text.len);

    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        bool is_outer = !i || i == text.len - 1;

        is_quoted |= c < ' ' + is_outer || c == '"' || c == delimiter;
    }

    evs_buffer_put(out, "\"", is_quoted);
    for (size_t i = 0; i < text.len; i++) {
        evs_buffer_put(out, "\"", text.data[i] == '"');
        evs_buffer_put_byte(out, text.data[i]);
    }
    evs_buffer_put(out, "\"", is_quoted);
}

static bool
csv_write(const struct evs_projection *projection,
          const union evs_value values[], struct evs_buffer *out)
{
    const struct csv_options *options = projection->options;
    bool has_value = false;

    for (size_t i = 0; i < projection->n; i++) {
        enum evs_value_type type = projection->outputs[i].expr->type;

        evs_buffer_put(out, options->marks, i > 0);
        if (type == EVS_TEXT && values[i].text.data) {
            put_cell(out, values[i].text, options->marks[0]);
            has_value = true;
        } else if (type != EVS_TEXT && isfinite(values[i].number.hi)) {
            evs_buffer_put_scalar(out, values[i], type);
            has_value = true;
        }
    }
    evs_buffer_put_byte(out, '\n');

    /* A blank line is no event. */
    return has_value || (projection->n > 1 && options->marks[0] > ' ');
}

const struct evs_format evs_format_csv = {
    .name = "csv",
    .read_options = csv_read_options,
    .split = csv_split,
    .load = csv_load,
    .write = csv_write,
    .can_pack = evs_can_pack_lines,
};
