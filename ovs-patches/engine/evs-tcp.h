/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_TCP_H
#define EVS_TCP_H 1

/* A table of fixed size that keeps the last bytes of TCP streams, so that a
 * pattern can be found across segments.  It holds no packet back and
 * reassembles nothing.  Each direction of a connection is a stream of its own.
 *
 * Thread-safety
 * =============
 *
 * Any thread may use the table.  Each bucket of streams has a spinlock. */

#include "evs-endpoints.h"
#include "evs-vpatch.h"

#define EVS_TCP_STREAMS 32768

/* What happened to a segment's stream. */
enum evs_tcp_event {
    EVS_TCP_IN_ORDER,
    EVS_TCP_GAP,       /* Bytes are missing ahead of the segment. */
    EVS_TCP_REORDERED, /* The segment is late, or sent again. */
    EVS_TCP_EVICTED,   /* A new stream took the place of an open one. */
    EVS_TCP_N_EVENTS
};

/* A segment on which a signature hit. */
struct evs_tcp_hit {
    uint32_t seq;
    uint32_t len; /* 0 if there is none. */
    uint32_t signature;
};

/* What a pattern set notes about a stream.  All zeros in a new stream. */
struct evs_tcp_notes {
    uint64_t set;               /* Serial number of the set that wrote this. */
    struct evs_tcp_hit hits[2]; /* The first and the latest. */
    bool seen_any;
};

/* Names a stream for as long as it is in the table. */
struct evs_tcp_handle {
    uint32_t index; /* Less than EVS_TCP_STREAMS. */
    uint32_t serial;
};

struct evs_tcp_table *evs_tcp_table_create(void);
void evs_tcp_table_destroy(struct evs_tcp_table *);

void evs_tcp_control(struct evs_tcp_table *, uint32_t owner,
                     const struct evs_packet *);
enum evs_tcp_event evs_tcp_advance(struct evs_tcp_table *, uint32_t owner,
                                   const struct evs_packet *, size_t keep,
                                   uint8_t before[], uint16_t *before_len,
                                   struct evs_tcp_handle *);

struct evs_tcp_notes *evs_tcp_lock(struct evs_tcp_table *,
                                   struct evs_tcp_handle);
void evs_tcp_unlock(struct evs_tcp_table *, struct evs_tcp_handle);

#define EVS_TCP_FIN 0x01
#define EVS_TCP_SYN 0x02
#define EVS_TCP_RST 0x04

/* Returns the sequence number of the first byte of 's''s payload. */
static inline uint32_t
evs_tcp_seq(const struct evs_packet *s)
{
    return (uint32_t) evs_get_be64(s->l4) + !!(s->l4[13] & EVS_TCP_SYN);
}

#endif /* evs-tcp.h */
