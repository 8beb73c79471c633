/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-tcp.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define WAYS 8
#define N_BUCKETS (EVS_TCP_STREAMS / WAYS)

/* A segment this far behind is taken to start the stream afresh. */
#define MAX_LATENESS (1 << 24)

struct key {
    struct evs_endpoints endpoints;
    uint32_t owner;
};

struct stream {
    struct key key;
    uint32_t serial;
    uint32_t next_seq;
    uint16_t tail_len;
    struct evs_tcp_notes notes;
    uint8_t tail[EVS_VPATCH_MAX_LEN - 1]; /* The bytes before 'next_seq'. */
};

struct bucket {
    struct evs_lock lock;
    uint8_t open; /* A bit for each stream that has had no FIN or RST. */
    uint32_t clock;
    uint16_t tags[WAYS]; /* Part of the key's hash, or 0 if unused. */
    uint32_t used[WAYS]; /* 'clock' at the latest segment. */
    uint8_t pad[8];
};

struct evs_tcp_table {
    struct bucket buckets[N_BUCKETS];
    struct stream streams[EVS_TCP_STREAMS];
};

/* Where a stream is, or would be.  The bucket is locked. */
struct place {
    struct key key;
    struct bucket *bucket;
    struct stream *streams; /* The bucket's. */
    uint16_t tag;
    int way; /* -1 if the stream is not there. */
};

/* Returns a new table, or NULL if memory is short.  Its pages are touched only
 * as streams come to use them. */
struct evs_tcp_table *
evs_tcp_table_create(void)
{
    return calloc(1, sizeof(struct evs_tcp_table));
}

void
evs_tcp_table_destroy(struct evs_tcp_table *t)
{
    free(t);
}

static void
find(struct evs_tcp_table *t, uint32_t owner, const struct evs_packet *s,
     struct place *p)
{
    evs_endpoints_init(&p->key.endpoints, s);
    p->key.owner = owner;

    uint64_t hash =
        XXH3_64bits_withSeed(&p->key, sizeof p->key, evs_hash_secret[0]);
    p->bucket = &t->buckets[hash % N_BUCKETS];
    p->streams = &t->streams[hash % N_BUCKETS * WAYS];
    p->tag = hash >> 48 | 1;

    evs_lock(&p->bucket->lock);
    for (p->way = WAYS - 1; p->way >= 0; p->way--) {
        if (p->bucket->tags[p->way] == p->tag
            && !memcmp(&p->streams[p->way].key, &p->key, sizeof p->key)) {
            break;
        }
    }
}

/* Returns the way to give to a new stream: an unused one, or else the longest
 * idle, among the closed if there are any. */
static int
choose_victim(const struct bucket *b)
{
    uint64_t most = 0;
    int victim = 0;

    for (int way = 0; way < WAYS; way++) {
        uint64_t merit = (uint64_t) !b->tags[way] << 33
                         | (uint64_t) !(b->open >> way & 1) << 32
                         | (b->clock - b->used[way]);

        if (merit > most) {
            most = merit;
            victim = way;
        }
    }
    return victim;
}

/* Takes note of 's', a segment with no payload, as seen by 'owner'.  Such a
 * segment never adds a stream, so a flood of SYNs evicts nothing. */
void
evs_tcp_control(struct evs_tcp_table *t, uint32_t owner,
                const struct evs_packet *s)
{
    uint8_t flags = s->l4[13];

    if (flags & (EVS_TCP_SYN | EVS_TCP_FIN | EVS_TCP_RST)) {
        struct place p;

        find(t, owner, s, &p);
        if (p.way >= 0) {
            p.bucket->open &= ~(1 << p.way);
            if (flags & EVS_TCP_SYN) {
                p.bucket->tags[p.way] = 0;
            }
        }
        evs_unlock(&p.bucket->lock);
    }
}

/* Makes the last 'keep' bytes of 'before' and 's' the tail of 'stream'. */
static void
set_tail(struct stream *stream, const uint8_t *before, size_t before_len,
         const struct evs_packet *s, size_t keep)
{
    size_t n_new = s->payload_len < keep ? s->payload_len : keep;
    size_t n_old = before_len < keep - n_new ? before_len : keep - n_new;

    memcpy(stream->tail, before + before_len - n_old, n_old);
    memcpy(stream->tail + n_old, s->payload + s->payload_len - n_new, n_new);
    stream->tail_len = n_old + n_new;
    stream->next_seq = evs_tcp_seq(s) + s->payload_len;
}

/* Adds 's', a segment with a payload, to its stream as seen by 'owner', and
 * sets '*handle' to that stream.  Copies into 'before' the bytes that lead up
 * to 's', as far as they are known and at most 'keep', which must be less than
 * EVS_VPATCH_MAX_LEN. */
enum evs_tcp_event
evs_tcp_advance(struct evs_tcp_table *t, uint32_t owner,
                const struct evs_packet *s, size_t keep, uint8_t before[],
                uint16_t *before_len, struct evs_tcp_handle *handle)
{
    enum evs_tcp_event event = EVS_TCP_IN_ORDER;
    uint32_t seq = evs_tcp_seq(s);
    uint8_t flags = s->l4[13];
    struct place p;

    find(t, owner, s, &p);

    struct bucket *b = p.bucket;
    int way = p.way >= 0 ? p.way : choose_victim(b);
    struct stream *stream = &p.streams[way];

    b->used[way] = ++b->clock;
    if (p.way < 0 || flags & EVS_TCP_SYN) {
        if (p.way < 0 && b->open >> way & 1) {
            event = EVS_TCP_EVICTED;
        }
        b->tags[way] = p.tag;
        b->open |= 1 << way;
        stream->key = p.key;
        stream->serial = b->clock;
        stream->next_seq = seq;
        stream->tail_len = 0;
        stream->notes = (struct evs_tcp_notes) {0};
    }
    if (flags & (EVS_TCP_FIN | EVS_TCP_RST)) {
        b->open &= ~(1 << way);
    }

    uint32_t lateness = stream->next_seq - seq;
    size_t known =
        lateness < stream->tail_len ? stream->tail_len - lateness : 0;

    *before_len = known < keep ? known : keep;
    memcpy(before, stream->tail + known - *before_len, *before_len);
    if (lateness) {
        event = lateness > INT32_MAX ? EVS_TCP_GAP : EVS_TCP_REORDERED;
    }
    if (lateness < s->payload_len || lateness > MAX_LATENESS) {
        set_tail(stream, before, *before_len, s, keep);
    }

    *handle = (struct evs_tcp_handle) {stream - t->streams, stream->serial};
    evs_unlock(&b->lock);
    return event;
}

/* Locks the stream that 'handle' names and returns its notes.  If the stream
 * has left the table, returns NULL and locks nothing. */
struct evs_tcp_notes *
evs_tcp_lock(struct evs_tcp_table *t, struct evs_tcp_handle handle)
{
    struct stream *stream = &t->streams[handle.index];

    evs_lock(&t->buckets[handle.index / WAYS].lock);
    if (stream->serial != handle.serial) {
        evs_tcp_unlock(t, handle);
        return NULL;
    }
    return &stream->notes;
}

void
evs_tcp_unlock(struct evs_tcp_table *t, struct evs_tcp_handle handle)
{
    evs_unlock(&t->buckets[handle.index / WAYS].lock);
}
