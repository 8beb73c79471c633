/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_EVENT_H
#define EVS_EVENT_H 1

/* The native event:
 *
 *     EVNT,<type>[,<attr1>[,<attr2>[,<anything>]]]
 *
 * Attributes are parsed when first asked for.  Nothing here reads outside the
 * payload.  An event belongs to one thread, and points into its payload. */

#include "evs-number.h"
#include "evs-type.h"

#define EVS_N_ATTRS 2

struct evs_event {
    struct evs_type type; /* Its length is 0 if this is not an event. */
    const uint8_t *next;  /* The comma before the next field, or 'end'. */
    const uint8_t *end;   /* The end of the last field. */
    unsigned int n_attrs; /* How many of 'attrs' have been parsed. */
    struct evs_number attrs[EVS_N_ATTRS];
};

/* Returns false if no event starts with the byte 'first'. */
EVS_INLINE bool
evs_event_may_start_with(uint8_t first)
{
    return first == 'E' || first == ' ';
}

const uint8_t *evs_event_skip_tag(const uint8_t *payload, size_t n);

/* Returns the first comma from 'p' on, or 'end'.  'p' must be before 'end',
 * and the 8 bytes before 'end' readable. */
EVS_INLINE const uint8_t *
evs_event_find_comma(const uint8_t *p, const uint8_t *end)
{
    do {
        const uint8_t *from = p < end - 8 ? p : end - 8;
        uint64_t commas =
            evs_find_byte(evs_get_le64(from) >> 8 * (p - from), ',');

        if (EVS_LIKELY(commas)) {
            return p + __builtin_ctzll(commas) / 8;
        }
        p = from + 8;
    } while (p < end);
    return end;
}

/* Moves '*start' and '*stop' inward past spaces. */
EVS_INLINE void
evs_event_trim(const uint8_t **start, const uint8_t **stop)
{
    while (EVS_UNLIKELY(*start < *stop && **start == ' ')) {
        ++*start;
    }
    while (EVS_UNLIKELY(*start < *stop && (*stop)[-1] == ' ')) {
        --*stop;
    }
}

EVS_INLINE bool
evs_event_is_valid(const struct evs_event *event)
{
    return event->type.words[0] != 0;
}

EVS_INLINE void
evs_event_clear(struct evs_event *event)
{
    event->type.words[0] = 0;
}

/* Initializes 'event' from the 'n'-byte 'payload' of a whole datagram, and
 * returns whether it is an event. */
EVS_INLINE bool
evs_event_parse(struct evs_event *event, const uint8_t *payload, size_t n)
{
    const uint8_t *end = payload + n;
    const uint8_t *start;

    evs_event_clear(event);
    if (EVS_LIKELY(n > 5 && !memcmp(payload, "EVNT,", 5))) {
        start = payload + 5;
    } else {
        start = evs_event_skip_tag(payload, n);
        if (!start) {
            return false;
        }
    }

    /* The tag's comma stops this. */
    while (end[-1] <= ' '
           && (end[-1] == '\n' || end[-1] == '\r' || end[-1] == ' ')) {
        end--;
    }
    if (EVS_UNLIKELY(start == end)) {
        return false;
    }

    const uint8_t *stop = start;
    if (EVS_LIKELY(end - payload >= 8)) {
        stop = evs_event_find_comma(start, end);
    } else {
        while (stop < end && *stop != ',') {
            stop++;
        }
    }
    event->next = stop;
    event->end = end;
    event->n_attrs = 0;

    evs_event_trim(&start, &stop);
    if (EVS_UNLIKELY(start == stop || stop - start > EVS_TYPE_MAX_LEN)) {
        return false;
    }
    evs_type_scan(&event->type, start, stop - start);
    return true;
}

/* Parses the next field of 'event' as a number. */
EVS_INLINE struct evs_number
evs_event_pull_attr(struct evs_event *event)
{
    if (EVS_UNLIKELY(event->end - event->next <= 1)) {
        return EVS_ABSENT;
    }

    /* At least "EVNT,T," comes before 'start'. */
    const uint8_t *start = event->next + 1;
    const uint8_t *stop = evs_event_find_comma(start, event->end);

    event->next = stop;
    evs_event_trim(&start, &stop);
    return EVS_LIKELY(start < stop) ? evs_number_scan(start, stop - start)
                                    : EVS_ABSENT;
}

/* Returns attribute 'i', counting from 0, of 'event', which must be valid. */
EVS_INLINE struct evs_number
evs_event_attr(struct evs_event *event, unsigned int i)
{
    while (event->n_attrs <= i) {
        event->attrs[event->n_attrs] = evs_event_pull_attr(event);
        event->n_attrs++;
    }
    return event->attrs[i];
}

#endif /* evs-event.h */
