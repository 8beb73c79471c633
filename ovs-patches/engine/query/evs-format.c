/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-format.h"

static const void *const formats[] = {
#define EVS_FORMAT(NAME) &evs_format_##NAME,
    EVS_FORMATS NULL,
#undef EVS_FORMAT
};

const struct evs_format *
evs_format_read(struct evs_reader *r, const void **options)
{
    const struct evs_format *format =
        evs_read_name(r, formats, "the switch lacks a format");

    *options = format->read_options ? format->read_options(r) : NULL;
    return format;
}

/* Appends the finite number 'x', in a short form that parses back to it. */
void
evs_buffer_put_number(struct evs_buffer *buffer, struct evs_number x)
{
    char text[32];

    evs_buffer_put(buffer, text, evs_number_print(x, text));
}

/* Appends 'value', a finite number or a boolean. */
void
evs_buffer_put_scalar(struct evs_buffer *buffer, union evs_value value,
                      enum evs_value_type type)
{
    if (type == EVS_BOOL) {
        evs_buffer_put_string(buffer, value.number.hi ? "true" : "false");
    } else {
        evs_buffer_put_number(buffer, value.number);
    }
}

/* The 'can_pack' of a format with an event to a line.  Collectors know a byte
 * order mark only at the start, and may take a zero byte for the end. */
bool
evs_can_pack_lines(const uint8_t *payload, size_t n,
                   struct evs_series *series EVS_UNUSED)
{
    return !evs_has_bom(payload, n) && !memchr(payload, 0, n);
}

#define N_WORDS (sizeof((struct evs_series *) 0)->bits / sizeof(uint64_t))

static void
series_use(struct evs_series *series)
{
    if (!series->is_used) {
        memset(series->bits, 0, sizeof series->bits);
        series->is_used = true;
    }
}

void
evs_series_add(struct evs_series *series, uint64_t hash)
{
    series_use(series);
    series->bits[hash / 64 % N_WORDS] |= UINT64_C(1) << hash % 64;
}

bool
evs_series_overlap(const struct evs_series *a, const struct evs_series *b)
{
    uint64_t common = 0;

    for (size_t i = 0; a->is_used && b->is_used && i < N_WORDS; i++) {
        common |= a->bits[i] & b->bits[i];
    }
    return common;
}

/* Adds all of 'other' to 'series'. */
void
evs_series_merge(struct evs_series *series, const struct evs_series *other)
{
    if (other->is_used) {
        series_use(series);
        for (size_t i = 0; i < N_WORDS; i++) {
            series->bits[i] |= other->bits[i];
        }
    }
}
