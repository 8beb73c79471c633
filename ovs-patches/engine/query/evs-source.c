/* SPDX-License-Identifier: Apache-2.0 */

/* A source's columns, and the statements on it. */

#include <arpa/inet.h>
#include "evs-deliver.h"

#define MAX_FIELDS 72 /* 60 that are declared, and the format's own. */
#define MAX_STATEMENTS 200000

static struct evs_statement *
statements_read(struct evs_reader *r, const struct evs_listener *listener,
                const struct evs_schema *schema, size_t *n)
{
    *n = evs_read_count(r, MAX_STATEMENTS);

    struct evs_statement *statements =
        evs_reader_alloc(r, *n, sizeof *statements);
    for (size_t i = 0; i < *n && !r->error; i++) {
        evs_statement_read(&statements[i], r, listener, *schema);
    }
    return statements;
}

static void
layer_read(struct evs_layer *layer, struct evs_reader *r,
           const struct evs_listener *listener,
           const struct evs_schema *schema)
{
    layer->expr = evs_expr_read_as(r, schema, false);
    layer->statements = statements_read(r, listener, schema, &layer->n);
    layer->lows = evs_reader_alloc(r, layer->n, sizeof *layer->lows);
    layer->highs = evs_reader_alloc(r, layer->n, sizeof *layer->highs);
    for (size_t i = 0; i < layer->n; i++) {
        layer->lows[i] = evs_read_double(r);
        layer->highs[i] = evs_read_double(r);
        if (!(layer->lows[i] <= layer->highs[i])
            || (i && layer->lows[i] <= layer->highs[i - 1])) {
            evs_reader_fail(r, "ranges are out of order");
        }
    }
    if (!layer->n) {
        evs_reader_fail(r, "a layer is empty");
    }
}

static void
phase_read(struct evs_phase *phase, struct evs_reader *r,
           const struct evs_listener *listener,
           const struct evs_schema *schema)
{
    phase->statements =
        statements_read(r, listener, schema, &phase->n_statements);
    phase->n_layers = evs_read_count(r, MAX_STATEMENTS);
    phase->layers =
        evs_reader_alloc(r, phase->n_layers, sizeof *phase->layers);
    for (size_t i = 0; i < phase->n_layers && !r->error; i++) {
        layer_read(&phase->layers[i], r, listener, schema);
    }
}

void
evs_source_read(struct evs_source *source, struct evs_reader *r,
                const struct evs_listener *listener)
{
    const struct evs_format *format = listener->format;
    struct evs_schema schema = {0};

    source->listener = listener;
    source->n_fields = evs_read_count(r, format->load ? MAX_FIELDS : 0);
    source->fields =
        evs_reader_alloc(r, source->n_fields, sizeof *source->fields);
    for (size_t i = 0; i < source->n_fields; i++) {
        struct evs_field *field = &source->fields[i];

        field->type = evs_read_type(r);
        field->position = evs_read_uint(r, UINT8_MAX);
        field->name = evs_read_text(r);
        evs_schema_add(&schema, r, field->type);
    }
    source->plan = format->prepare ? format->prepare(source, r) : NULL;

    source->n_builtins = evs_read_count(r, EVS_N_BUILTINS);
    for (size_t i = 0; i < source->n_builtins; i++) {
        uint8_t builtin = evs_read_uint(r, EVS_N_BUILTINS - 1);

        source->builtins[i] = builtin;
        evs_schema_add(&schema, r,
                       builtin == EVS_BUILTIN_SENDER_PORT ? EVS_INT
                                                          : EVS_TEXT);
    }

    phase_read(&source->drops, r, listener, &schema);
    phase_read(&source->others, r, listener, &schema);
}

static struct evs_string
format_sender(struct evs_run *run, const struct evs_packet *packet)
{
    uint8_t *text = evs_run_alloc_text(run, INET6_ADDRSTRLEN), *p = text;

    if (!text) {
        return (struct evs_string) {NULL, 0};
    } else if (packet->ipv6) {
        inet_ntop(AF_INET6, &packet->l3[8], (char *) text, INET6_ADDRSTRLEN);
        return (struct evs_string) {text, strlen((char *) text)};
    }

    /* inet_ntop() would call sprintf(). */
    for (size_t i = 12; i < 16; i++) {
        unsigned int byte = packet->l3[i];

        *p = '0' + byte / 100;
        p += byte >= 100;
        *p = '0' + byte / 10 % 10;
        p += byte >= 10;
        *p++ = '0' + byte % 10;
        *p++ = '.';
    }
    return (struct evs_string) {text, p - 1 - text};
}

/* Fills the columns of 'source' for 'rows'. */
void
evs_source_load(const struct evs_source *source, struct evs_run *run,
                uint64_t rows)
{
    evs_run_clear_text(run);
    if (source->n_fields) {
        source->listener->format->load(source, run, rows);
    }
    for (size_t c = 0; c < source->n_builtins; c++) {
        union evs_value *out = run->columns[source->n_fields + c];
        enum evs_builtin builtin = source->builtins[c];

        EVS_FOR_EACH_ROW (i, rows) {
            const struct evs_record *record = &run->records[i];
            const struct evs_packet *packet = &run->packets[record->packet];

            if (builtin == EVS_BUILTIN_TYPE) {
                out[i].text = record->type;
            } else if (builtin == EVS_BUILTIN_PAYLOAD) {
                size_t len = record->end - record->start;

                /* The same line ends differently as a datagram's last. */
                while (len && record->fields
                       && (record->start[len - 1] == '\n'
                           || record->start[len - 1] == '\r')) {
                    len--;
                }
                out[i].text = (struct evs_string) {record->start, len};
            } else if (builtin == EVS_BUILTIN_SENDER) {
                out[i].text = format_sender(run, packet);
            } else {
                out[i] = evs_double(evs_get_be16(packet->l4));
            }
        }
    }
}

/* 'n' is how many 'rows' there are, or 0 if that is not known. */
EVS_INLINE void
statement_run(const struct evs_statement *s, struct evs_run *run,
              uint64_t rows, size_t n)
{
    rows = evs_predicate_select(s->where, run, rows);
    if (rows) {
        evs_count(&s->up, run, EVS_SELECTED, n ? n : evs_count_rows(rows));
        run->consumed |= s->consumes ? rows : 0;
        if (s->only_target != EVS_UNSET) {
            evs_deliver_later(run, s->only_target, rows);
        } else {
            evs_statement_run__(s, run, rows);
        }
    }
}

static void
layer_run(const struct evs_layer *layer, struct evs_run *run, uint64_t rows)
{
    union evs_value room[EVS_ROWS];
    const union evs_value *values =
        evs_expr_values(layer->expr, run, rows, room);
    uint32_t at[EVS_ROWS + 3];
    double x[EVS_ROWS + 3];
    size_t n = 0;

    EVS_FOR_EACH_ROW (i, rows) {
        x[n++] = values[i].number.hi;
    }

    /* Binary searches without branches, four at a time so that their loads
     * overlap. */
    x[n] = x[n + 1] = x[n + 2] = 0;
    for (size_t i = 0; i < n; i += 4) {
        const double *lows = layer->lows;
        size_t a = 0, b = 0, c = 0, d = 0;

        for (size_t left = layer->n; left > 1; left -= left / 2) {
            size_t half = left / 2;

            a = x[i] >= lows[a + half] ? a + half : a;
            b = x[i + 1] >= lows[b + half] ? b + half : b;
            c = x[i + 2] >= lows[c + half] ? c + half : c;
            d = x[i + 3] >= lows[d + half] ? d + half : d;
        }
        at[i] = a;
        at[i + 1] = b;
        at[i + 2] = c;
        at[i + 3] = d;
    }

    uint64_t hits = 0;
    uint32_t found[EVS_ROWS];
    n = 0;
    EVS_FOR_EACH_ROW (i, rows) {
        size_t j = found[i] = at[n];

        __builtin_prefetch(&layer->statements[j]);
        hits |= evs_row_if(
            (x[n] >= layer->lows[j]) & (x[n] <= layer->highs[j]), i);
        n++;
    }
    EVS_FOR_EACH_ROW (i, hits) {
        statement_run(&layer->statements[found[i]], run, EVS_ROW(i), 1);
    }
}

/* Runs the statements of 'phase' on 'rows', whose columns are loaded. */
void
evs_phase_run(const struct evs_phase *phase, struct evs_run *run,
              uint64_t rows)
{
    for (size_t i = 0; rows && i < phase->n_statements; i++) {
        size_t text_used = run->text_used;

        statement_run(&phase->statements[i], run, rows, 0);
        run->text_used = text_used;
    }
    for (size_t i = 0; rows && i < phase->n_layers; i++) {
        size_t text_used = run->text_used;

        layer_run(&phase->layers[i], run, rows);
        run->text_used = text_used;
    }
}
