/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-text.h"

#include "openvswitch/dynamic-string.h"
#include "util.h"

static ssize_t
evs_text_write(void *ds, const char *data, size_t n)
{
    ds_put_buffer(ds, data, n);
    return n;
}

FILE *
evs_text_open(struct ds *ds)
{
    cookie_io_functions_t io = {.write = evs_text_write};
    FILE *stream = fopencookie(ds, "w", io);

    if (!stream) {
        out_of_memory();
    }
    return stream;
}
