/* SPDX-License-Identifier: Apache-2.0 */

/* The native format: one event to a datagram, with fields by position. */

#include "evs-program.h"

static const void *
evnt_prepare(const struct evs_source *source, struct evs_reader *r)
{
    for (size_t i = 1; i < source->n_fields; i++) {
        if (source->fields[i].position < source->fields[i - 1].position) {
            evs_reader_fail(r, "fields are out of order");
        }
    }
    return NULL;
}

static void
evnt_split(const struct evs_listener *listener EVS_UNUSED, struct evs_run *run,
           size_t n, struct evs_cursor *cursor)
{
    struct evs_record *record = run->records;

    for (size_t i = 0; i < n; i++) {
        const struct evs_packet *packet = &run->packets[i];
        const struct evs_event *event = &packet->event;

        if (EVS_LIKELY(evs_event_is_valid(event))) {
            /* The type ends where the spaces before the next field begin. */
            const uint8_t *type_end = event->next;
            size_t type_len = event->type.bytes[0];

            while (EVS_UNLIKELY(type_end[-1] == ' ')) {
                type_end--;
            }
            *record++ = (struct evs_record) {
                .type = {type_end - type_len, type_len},
                .start = packet->payload,
                .end = packet->payload + packet->payload_len,
                .fields = event->next,
                .fields_end = event->end,
                .packet = i,
            };
        }
    }
    run->n_rows = record - run->records;
    cursor->n_others += n - run->n_rows;
    cursor->packet = n;
}

/* Returns the field after the comma at 'comma', and stores the next comma in
 * '*next'. */
EVS_INLINE struct evs_string
pull_field(const uint8_t *comma, const uint8_t *end, const uint8_t **next)
{
    if (EVS_UNLIKELY(end - comma <= 1)) {
        *next = end;
        return (struct evs_string) {NULL, 0};
    }

    const uint8_t *start = comma + 1;
    const uint8_t *stop = *next = evs_event_find_comma(start, end);
    evs_event_trim(&start, &stop);
    return (struct evs_string) {EVS_LIKELY(start < stop) ? start : NULL,
                                stop - start};
}

EVS_INLINE void
load_column(enum evs_value_type type, const struct evs_record records[],
            const uint8_t *const commas[], const uint8_t *next[],
            uint64_t rows, union evs_value out[])
{
    EVS_FOR_EACH_ROW (i, rows) {
        struct evs_string text =
            pull_field(commas[i], records[i].fields_end, &next[i]);

        if (type == EVS_TEXT) {
            out[i].text = text;
        } else if (EVS_UNLIKELY(!text.data)) {
            out[i].number = EVS_ABSENT;
        } else if (type != EVS_BOOL
                   || !evs_parse_boolean(text, &out[i].number)) {
            out[i].number =
                evs_number_as(evs_number_scan(text.data, text.len), type);
        }
    }
}

/* Goes a column at a time, so that the processor works on several events at
 * once. */
static void
evnt_load(const struct evs_source *source, struct evs_run *run, uint64_t rows)
{
    const uint8_t *room[2][EVS_ROWS];
    const uint8_t **commas = room[0], **next = room[1];
    size_t position = 0;

    EVS_FOR_EACH_ROW (i, rows) {
        commas[i] = run->records[i].fields;
    }
    for (size_t c = 0; c < source->n_fields; c++) {
        const struct evs_field *field = &source->fields[c];
        union evs_value *out = run->columns[c];

        for (; position < field->position; position++) {
            if (c && position == field[-1].position) {
                const uint8_t **old = commas;

                commas = next;
                next = old;
            } else {
                EVS_FOR_EACH_ROW (i, rows) {
                    pull_field(commas[i], run->records[i].fields_end,
                               &commas[i]);
                }
            }
        }

        if (field->type == EVS_TEXT) {
            load_column(EVS_TEXT, run->records, commas, next, rows, out);
        } else if (field->type == EVS_FLOAT) {
            load_column(EVS_FLOAT, run->records, commas, next, rows, out);
        } else {
            load_column(field->type, run->records, commas, next, rows, out);
        }
    }
}

/* The format has no escapes, so what would end or trim a field is written as
 * in a URL. */
static void
put_text(struct evs_buffer *out, struct evs_string text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];

        if (c == ',' || c == '%' || c < ' '
            || (c == ' ' && (!i || i == text.len - 1))) {
            char escape[4];

            snprintf(escape, sizeof escape, "%%%02X", c);
            evs_buffer_put_string(out, escape);
        } else {
            evs_buffer_put_byte(out, c);
        }
    }
}

/* The first output is the type. */
static bool
evnt_write(const struct evs_projection *projection,
           const union evs_value values[], struct evs_buffer *out)
{
    evs_buffer_put_string(out, "EVNT");
    for (size_t i = 0; i < projection->n; i++) {
        const uint8_t *start = out->next + 1;

        evs_buffer_put_byte(out, ',');
        if (projection->outputs[i].expr->type == EVS_TEXT) {
            put_text(out, values[i].text);
        } else if (isfinite(values[i].number.hi)) {
            evs_buffer_put_number(out, values[i].number);
        }
        if (!i
            && (out->next <= start || out->next - start > EVS_TYPE_MAX_LEN)) {
            return false;
        }
    }
    return true;
}

const struct evs_format evs_format_evnt = {
    .name = "evnt",
    .prepare = evnt_prepare,
    .split = evnt_split,
    .load = evnt_load,
    .write = evnt_write,
};
