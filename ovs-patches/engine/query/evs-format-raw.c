/* SPDX-License-Identifier: Apache-2.0 */

/* Any UDP datagram as one event, with no type and no fields. */

#include "evs-format.h"

static void
raw_split(const struct evs_listener *listener EVS_UNUSED, struct evs_run *run,
          size_t n, struct evs_cursor *cursor)
{
    for (; cursor->packet < n; cursor->packet++) {
        const struct evs_packet *packet = &run->packets[cursor->packet];

        if (evs_is_datagram(packet)) {
            run->records[run->n_rows++] = (struct evs_record) {
                .start = packet->payload,
                .end = packet->payload + packet->payload_len,
                .packet = cursor->packet,
            };
        } else {
            cursor->n_others++;
        }
    }
}

const struct evs_format evs_format_raw = {
    .name = "raw",
    .split = raw_split,
};
