/* SPDX-License-Identifier: Apache-2.0 */

/* JSON objects. */

#include "evs-format.h"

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
        } else if (type == EVS_BOOL) {
            evs_buffer_put_string(out, value.number.hi ? "true" : "false");
        } else {
            evs_buffer_put_number(out, value.number);
        }
    }
    evs_buffer_put_byte(out, '}');
    return true;
}

const struct evs_format evs_format_json = {
    .name = "json",
    .write = json_write,
};
