/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-event.h"

/* If the first field of the 'n'-byte 'payload' is the tag, with any spaces
 * around it, returns the start of the second field.  Otherwise NULL. */
const uint8_t *
evs_event_skip_tag(const uint8_t *payload, size_t n)
{
    const uint8_t *end = payload + n;
    const uint8_t *p = payload;

    while (p < end && *p == ' ') {
        p++;
    }
    if (end - p < 4 || memcmp(p, "EVNT", 4)) {
        return NULL;
    }
    p += 4;
    while (p < end && *p == ' ') {
        p++;
    }
    return p < end && *p == ',' ? p + 1 : NULL;
}
