/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-format.h"

#define FORMATS  \
    FORMAT(evnt) \
    FORMAT(json) \
    FORMAT(raw)

#define FORMAT(NAME) extern const struct evs_format evs_format_##NAME;
FORMATS
#undef FORMAT

static const void *const formats[] = {
#define FORMAT(NAME) &evs_format_##NAME,
    FORMATS NULL,
#undef FORMAT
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
