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

/* evs_event_parse() for any payload. */
bool
evs_event_parse_slow(struct evs_event *event, const uint8_t *payload, size_t n)
{
    const uint8_t *start = evs_event_skip_tag(payload, n);

    evs_event_clear(event);
    if (!start) {
        return false;
    }

    const uint8_t *end = evs_event_chomp(payload + n);
    const uint8_t *comma = memchr(start, ',', end - start);
    const uint8_t *stop = comma ? comma : end;
    event->next = stop;
    event->end = end;
    event->n_attrs = 0;

    evs_event_trim(&start, &stop);
    if (start == stop || stop - start > EVS_TYPE_MAX_LEN) {
        return false;
    }
    evs_type_init(&event->type, start, stop - start);
    return true;
}

/* evs_event_pull_attr() for any field. */
struct evs_number
evs_event_pull_attr_slow(struct evs_event *event)
{
    if (event->end - event->next <= 1) {
        return EVS_ABSENT;
    }

    /* At least "EVNT,T," comes before 'start'. */
    const uint8_t *start = event->next + 1;
    const uint8_t *stop = evs_event_find_comma(start, event->end);

    event->next = stop;
    evs_event_trim(&start, &stop);
    return start < stop ? evs_number_scan(start, stop - start) : EVS_ABSENT;
}
