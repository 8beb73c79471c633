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
bool evs_event_parse_slow(struct evs_event *, const uint8_t *, size_t n);
struct evs_number evs_event_pull_attr_slow(struct evs_event *);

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

/* Returns 'end' moved back past line ends and spaces.  A comma must come
 * somewhere before it. */
EVS_INLINE const uint8_t *
evs_event_chomp(const uint8_t *end)
{
    while (EVS_UNLIKELY(end[-1] <= ' ')
           && (end[-1] == '\n' || end[-1] == '\r' || end[-1] == ' ')) {
        end--;
    }
    return end;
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
    /* From the tag's comma on, a short type is laid out as its key is. */
    const uint8_t *key = payload + 4;

    if (EVS_LIKELY(n >= 12 && !memcmp(payload, "EVNT,", 5))) {
        uint64_t word = evs_get_le64(key) & ~UINT64_C(0xff);
        uint64_t *words = event->type.words;

        words[1] = words[2] = words[3] = 0;
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            uint64_t commas = evs_find_byte(word, ',');

            if (EVS_LIKELY(commas)) {
                size_t len = 8 * i + __builtin_ctzll(commas) / 8u - 1;

                if (EVS_UNLIKELY(!len || key[1] == ' ' || key[len] == ' ')) {
                    break;
                }
                words[i] = htole64(word & (commas ^ (commas - 1)) >> 8);
                words[0] |= htole64(len);
                event->next = &key[len + 1];
                event->end = evs_event_chomp(payload + n);
                event->n_attrs = 0;
                return true;
            } else if (i == 3 || n < 20 + 8 * i) {
                break;
            }
            words[i] = htole64(word);
            word = evs_get_le64(&key[8 * i + 8]);
        }
    }
    return evs_event_parse_slow(event, payload, n);
}

/* Parses the next field of 'event' as a number. */
EVS_INLINE struct evs_number
evs_event_pull_attr(struct evs_event *event)
{
    const uint8_t *start = event->next + 1;

    if (EVS_LIKELY(event->end - event->next > 8)) {
        uint64_t word = evs_get_le64(start);
        uint64_t commas = evs_find_byte(word, ',');
        uint64_t negative = (uint8_t) word == '-';
        size_t n = commas ? __builtin_ctzll(commas) / 8u : 0;
        struct evs_number x;

        if (EVS_LIKELY(n > negative
                       && evs_number_from_word(word << (64 - 8 * n),
                                               n - negative, negative, &x))) {
            event->next = start + n;
            return x;
        }
    }
    return evs_event_pull_attr_slow(event);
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
