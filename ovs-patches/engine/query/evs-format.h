/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_FORMAT_H
#define EVS_FORMAT_H 1

/* The formats of events.
 *
 * To add one, define a "struct evs_format" and name it below and in
 * ryu_app/queries/formats.py.  Any number of threads may use a format at once.
 * It must not read outside a payload, but for the 8 bytes before it. */

#include "evs-expr.h"

struct evs_listener;
struct evs_source;

/* A column that a format reads from events. */
struct evs_field {
    enum evs_value_type type;
    size_t position; /* Among those that its source declares. */
    struct evs_string name;
};

enum evs_role {
    EVS_ROLE_VALUE,
    EVS_ROLE_KEY, /* In GROUP BY or PARTITION BY. */
    EVS_ROLE_WINDOW_START,
    EVS_ROLE_WINDOW_END,
    EVS_ROLE_PARTIAL,
    EVS_N_ROLES
};

#define EVS_MAX_OUTPUTS 72 /* 60 that are selected, and those added. */

/* What a derived event holds. */
struct evs_projection {
    const struct evs_format *format;
    const void *options;
    size_t n;
    struct evs_output {
        const struct evs_expr *expr;
        struct evs_string name;
        enum evs_role role;
    } *outputs;
};

/* A payload in the making. */
struct evs_buffer {
    uint8_t *next, *end;
    bool overflowed;
};

/* How far a format has got in a batch of datagrams. */
struct evs_cursor {
    size_t packet;    /* The first that is not done with. */
    size_t offset;    /* How many of its records are done with... */
    size_t n_records; /* ...and how many it has, if 'offset' is not 0. */
    size_t n_others;  /* Datagrams and lines that are not events. */
};

/* The most bytes that events are packed into. */
#define EVS_MAX_PACKED 8192

/* A set of hashes, which may seem to hold others too. */
struct evs_series {
    bool is_used; /* Otherwise 'bits' is junk. */
    uint64_t bits[64];
};

void evs_series_add(struct evs_series *, uint64_t hash);
bool evs_series_overlap(const struct evs_series *, const struct evs_series *);
void evs_series_merge(struct evs_series *, const struct evs_series *);

struct evs_format {
    const char *name;

    /* Optional.  Reads the settings that follow the format's name, for a
     * listener's or a projection's 'options'. */
    const void *(*read_options)(struct evs_reader *);

    /* Optional.  Checks a source's fields, and returns its 'plan'. */
    const void *(*prepare)(const struct evs_source *, struct evs_reader *);

    /* Appends records to 'run', which has none, for the events of its 'n'
     * packets from 'cursor' on, until it has EVS_ROWS or there are no more.
     * Bytes that are in no record stay in their datagram. */
    void (*split)(const struct evs_listener *, struct evs_run *, size_t n,
                  struct evs_cursor *);

    /* Optional.  For each of 'rows', stores the fields of 'source' in the
     * first columns of 'run'. */
    void (*load)(const struct evs_source *, struct evs_run *, uint64_t rows);

    /* Optional.  Writes the event with one of 'values' for each output.
     * Returns false if the format has no way to say that. */
    bool (*write)(const struct evs_projection *,
                  const union evs_value values[], struct evs_buffer *);

    /* Optional.  Returns true if the events in the 'n' bytes of 'payload',
     * where 0 < 'n' <= EVS_MAX_PACKED, can share a datagram with others.  Adds
     * to the series what no other payload there may have too. */
    bool (*can_pack)(const uint8_t *payload, size_t n, struct evs_series *);
};

/* Returns true if the 'n' bytes at 'p' start with a byte order mark. */
EVS_INLINE bool
evs_has_bom(const uint8_t *p, size_t n)
{
    return n >= 3 && !memcmp(p, "\xef\xbb\xbf", 3);
}

bool evs_can_pack_lines(const uint8_t *, size_t n, struct evs_series *);

const struct evs_format *evs_format_read(struct evs_reader *,
                                         const void **options);

/* Returns true if 'packet' is a whole UDP datagram. */
EVS_INLINE bool
evs_is_datagram(const struct evs_packet *packet)
{
    return packet->payload && packet->proto == IPPROTO_UDP
           && !packet->fragment;
}

EVS_INLINE void
evs_buffer_put(struct evs_buffer *buffer, const void *data, size_t n)
{
    if (EVS_LIKELY(n <= (size_t) (buffer->end - buffer->next))) {
        memcpy(buffer->next, data, n);
        buffer->next += n;
    } else {
        buffer->overflowed = true;
    }
}

EVS_INLINE void
evs_buffer_put_byte(struct evs_buffer *buffer, uint8_t byte)
{
    evs_buffer_put(buffer, &byte, 1);
}

EVS_INLINE void
evs_buffer_put_string(struct evs_buffer *buffer, const char *s)
{
    evs_buffer_put(buffer, s, strlen(s));
}

void evs_buffer_put_number(struct evs_buffer *, struct evs_number);
void evs_buffer_put_scalar(struct evs_buffer *, union evs_value,
                           enum evs_value_type);

#define EVS_FORMATS    \
    EVS_FORMAT(csv)    \
    EVS_FORMAT(evnt)   \
    EVS_FORMAT(influx) \
    EVS_FORMAT(json)   \
    EVS_FORMAT(raw)    \
    EVS_FORMAT(statsd)

#define EVS_FORMAT(NAME) extern const struct evs_format evs_format_##NAME;
EVS_FORMATS
#undef EVS_FORMAT

#endif /* evs-format.h */
