/* SPDX-License-Identifier: Apache-2.0 */

#ifndef FUZZ_FORMAT_H
#define FUZZ_FORMAT_H 1

/* What the targets for text formats share.  Each input is read as a datagram,
 * and is also written as the texts of a derived event, which must then be read
 * as exactly one event. */

#include <assert.h>
#include <stdlib.h>
#include "query/evs-program.h"

#define N_OF(ARRAY) (sizeof(ARRAY) / sizeof *(ARRAY))

/* A text with readable bytes before it. */
#define TEXT(S) {&((const uint8_t *) "        " S)[8], sizeof(S) - 1}

struct subject {
    const char *image; /* The format's name and options, as in a program. */
    size_t image_len;
    struct evs_field *fields;
    size_t n_fields;

    /* Those with no 'expr' get the input. */
    struct evs_output *outputs;
    size_t n_outputs;
};

static const struct evs_expr any_text = {.type = EVS_TEXT};
static const struct evs_expr a_number = {.type = EVS_FLOAT,
                                         .constant.number = {0.5, 0}};

static struct evs_run run;

static void
check_columns(const struct evs_source *source, size_t row)
{
    for (size_t c = 0; c < source->n_fields; c++) {
        struct evs_string text = run.columns[c][row].text;

        assert(source->fields[c].type != EVS_TEXT || !text.data
               || (text.data >= run.copies + 8
                   && text.data + text.len <= run.copies + sizeof run.copies));
    }
}

/* Returns the number of events in the 'n' bytes at 'data'. */
static size_t
read_datagram(const struct evs_source *source, const uint8_t *data, size_t n)
{
    const struct evs_format *format = source->listener->format;
    uint8_t *block = malloc(8 + n), *payload = memcpy(block + 8, data, n);
    const uint8_t *done = payload;
    struct evs_cursor cursor = {0};
    struct evs_series series = {0};
    struct evs_packet packet;
    size_t n_events = 0;

    evs_packet_init_udp(&packet, payload, n);
    run.packets = &packet;
    while (!cursor.packet) {
        run.n_rows = 0;
        format->split(source->listener, &run, 1, &cursor);
        format->load(source, &run, evs_first_rows(run.n_rows));
        for (size_t i = 0; i < run.n_rows; i++) {
            const struct evs_record *r = &run.records[i];
            const struct evs_list *list = r->list;

            assert(done <= r->start && r->start < r->end
                   && r->end <= payload + n);
            assert(!list
                   || (payload <= list->start && list->start < list->items
                       && list->items <= r->start && list->end <= payload + n
                       && list->items_end <= list->end
                       && (r->end == list->items_end
                           || *r->end == list->separator)));
            check_columns(source, i);
            done = r->end;
        }
        n_events += run.n_rows;
    }
    if (n && n <= EVS_MAX_PACKED) {
        format->can_pack(payload, n, &series);
    }
    free(block);
    return n_events;
}

static void
write_event(const struct subject *subject, const struct evs_source *source,
            struct evs_string text)
{
    const struct evs_listener *l = source->listener;
    struct evs_output outputs[EVS_MAX_OUTPUTS];
    union evs_value values[EVS_MAX_OUTPUTS];
    struct evs_projection projection = {l->format, l->options,
                                        subject->n_outputs, outputs};
    struct evs_buffer out = {run.payload, run.payload + EVS_MAX_PAYLOAD,
                             false};

    for (size_t i = 0; i < subject->n_outputs; i++) {
        outputs[i] = subject->outputs[i];
        values[i] = outputs[i].expr ? outputs[i].expr->constant
                                    : (union evs_value) {.text = text};
        outputs[i].expr = outputs[i].expr ? outputs[i].expr : &any_text;
    }
    if (l->format->write(&projection, values, &out) && !out.overflowed) {
        assert(read_datagram(source, run.payload, out.next - run.payload)
               == 1);
    }
}

static int
fuzz_format(const struct subject *subject, const uint8_t *data, size_t n)
{
    const uint8_t *image = (const uint8_t *) subject->image;
    struct evs_reader r = {.next = image, .end = image + subject->image_len};
    struct evs_listener listener = {0};
    struct evs_source source = {.listener = &listener,
                                .fields = subject->fields,
                                .n_fields = subject->n_fields};

    /* One pool for all inputs: a new one for each would take most of the time.
     */
    static struct evs_pool *pool;
    static unsigned int n_uses;
    if (++n_uses % 1024 == 0) {
        evs_pool_destroy(pool);
        pool = NULL;
    }
    r.pool = pool;
    listener.format = evs_format_read(&r, &listener.options);
    if (listener.format->prepare) {
        source.plan = listener.format->prepare(&source, &r);
    }
    pool = r.pool;
    assert(!r.error);

    if (n <= EVS_MAX_PAYLOAD) {
        read_datagram(&source, data, n);
        write_event(subject, &source, (struct evs_string) {data, n});
    }
    return 0;
}

#endif /* format.h */
