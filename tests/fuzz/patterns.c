/* SPDX-License-Identifier: Apache-2.0 */

/* Pattern sets: their images, and the packets that they scan.  Each verdict is
 * compared with that of a naive matcher, which reads the image for itself and
 * follows docs/patterns.md. */

#define _GNU_SOURCE 1
#include <ctype.h>
#include "batch.h"
#include "evs-operators.h"
#include "evs-sigset.h"

#define N_STREAMS 4
#define MAX_BYTES 20000 /* In all the packets of an input. */

struct stream {
    uint8_t bytes[MAX_BYTES];
    size_t len;
    uint32_t next_seq;
    bool is_open;
    bool is_irregular; /* So only each segment by itself can be foretold. */
};

/* What the naive matcher knows of a packet. */
struct text {
    struct stream *stream; /* NULL for a datagram. */
    const uint8_t *bytes;  /* The payload is from 'start' to 'end'. */
    size_t start, end;
    uint16_t ports[2];
    bool is_irregular;
};

/* A set runs behind a gate, or by itself in a variant of the matcher. */
static struct evs_scope *scope;
static struct evs_gate *gate;
static struct evs_sigset *set;
static struct bytes image;

static struct evs_sigset_scratch *scratch;
static struct evs_tcp_table *table;
static uint32_t owner;
static FILE *junk;

static struct stream streams[N_STREAMS];
static uint8_t datagrams[MAX_BYTES];
static size_t n_bytes;

static struct batch batch = EMPTY_BATCH;
static struct text texts[EVS_MAX_BATCH];

/* Returns true if 'pattern' ends in 'bytes' after 'start' and by 'end'. */
static bool __attribute__((no_sanitize("address", "undefined", "coverage")))
occurs(struct bytes pattern, bool nocase, const uint8_t *bytes, size_t start,
       size_t end)
{
    for (size_t at = start < pattern.len ? 0 : start + 1 - pattern.len;
         at + pattern.len <= end; at++) {
        size_t i = 0;

        while (i < pattern.len
               && (nocase ? tolower(bytes[at + i]) == tolower(pattern.data[i])
                          : bytes[at + i] == pattern.data[i])) {
            i++;
        }
        if (i == pattern.len) {
            return true;
        }
    }
    return false;
}

/* Takes 'n' ranges off 'rest'.  Returns a bit for each port that they allow.
 */
static unsigned int
allowed_ports(struct bytes *rest, size_t n, const uint16_t ports[2])
{
    unsigned int bits = n ? 0 : 3;

    while (n--) {
        uint32_t low = pull(rest, 2), high = pull(rest, 2);

        for (int i = 0; i < 2; i++) {
            bits |= (low <= ports[i] && ports[i] <= high) << i;
        }
    }
    return bits;
}

/* Takes a signature off 'rest', and returns its ID if it hits 't', or 0. */
static uint32_t
judge(struct bytes *rest, const struct text *t)
{
    uint32_t id = pull(rest, 4), flags = pull(rest, 1);
    size_t n_sources = pull(rest, 1), n_destinations = pull(rest, 1);
    size_t n_patterns = pull(rest, 1);
    unsigned int sources = allowed_ports(rest, n_sources, t->ports);
    unsigned int destinations = allowed_ports(rest, n_destinations, t->ports);
    bool all = flags & (t->stream ? 1 : 2)
               && ((sources & 1 && destinations & 2)
                   || (flags & 4 && sources & 2 && destinations & 1));
    bool is_news = false;

    for (size_t i = 0; i < n_patterns; i++) {
        uint32_t head = pull(rest, 2);
        struct bytes pattern = {rest->data, head & 0x7fff};
        bool now =
            all && occurs(pattern, head >> 15, t->bytes, t->start, t->end);
        bool before =
            all && occurs(pattern, head >> 15, t->bytes, 0, t->start);

        *rest =
            (struct bytes) {rest->data + pattern.len, rest->len - pattern.len};
        all = now || before;
        is_news |= now && (!i || !before);
    }
    return all && is_news ? id : 0;
}

static void
check_gate(struct evs_packet packets[])
{
    struct evs_worker *worker = evs_worker_enter();
    bool passed[EVS_MAX_BATCH];

    evs_gate_judge_batch(gate, worker, packets, batch.n, passed);
    evs_worker_leave(worker);
    for (size_t i = 0; i < batch.n; i++) {
        struct bytes rest = {image.data + 8, image.len - 8};
        uint32_t id = 0;

        while (rest.len && !id) {
            id = judge(&rest, &texts[i]);
        }
        assert(texts[i].is_irregular ? packets[i].mark || !id
                                     : packets[i].mark == id);
    }
}

static void
check_set(struct evs_packet packets[])
{
    uint32_t *hit = calloc(evs_sigset_n_signatures(set) + 1, sizeof *hit);
    struct evs_sigset_result r;

    evs_sigset_match(set, scratch, table, owner, packets, batch.n, &r);
    for (size_t i = 0; i < r.n_hits; i++) {
        hit[r.hits[i].signature] = r.hits[i].packets;
    }
    for (size_t i = 0; i < batch.n; i++) {
        struct bytes rest = {image.data + 8, image.len - 8};

        for (size_t s = 0; rest.len; s++) {
            bool expected = judge(&rest, &texts[i]), found = hit[s] >> i & 1;

            assert(found == expected || (found && texts[i].is_irregular));
        }
    }
    free(hit);
}

static void
scan_batch(void)
{
    struct evs_packet packets[EVS_MAX_BATCH];

    for (size_t i = 0; i < batch.n; i++) {
        read_frame(&batch.frames[i], &packets[i]);
    }
    if (set) {
        check_set(packets);
    } else if (image.len) {
        check_gate(packets);
    }
    batch_clear(&batch);
}

static void
put(struct bytes step)
{
    enum evs_vpatch_variant variant = pull(&step, 1) % 4;
    uint8_t *copy = copy_of(step);

    scan_batch();
    evs_sigset_destroy(set);
    set = NULL;
    bool ok = evs_vpatch_variant_available(variant)
                  ? !evs_sigset_compile(copy, step.len, variant, &set)
                  : evs_object_put(scope, &evs_kind_patterns, "set", copy,
                                   step.len, junk);
    image = ok ? step : (struct bytes) {0};
    free(copy);

    for (size_t i = 0; i < N_STREAMS; i++) {
        streams[i].is_irregular |= streams[i].is_open;
    }
}

/* Returns the sequence number of a segment, which moves by 'jump'. */
static uint32_t
follow_stream(struct text *t, int32_t jump, uint8_t flags, size_t len)
{
    struct stream *s = t->stream;
    uint32_t seq = s->next_seq + jump;

    s->is_irregular |= (s->is_open && jump) || flags & 7;
    s->is_open = true;
    s->next_seq = seq + len;
    t->is_irregular = s->is_irregular;
    t->start = s->is_irregular ? 0 : s->len;
    t->bytes = &s->bytes[s->len - t->start];
    s->len += len;
    return seq;
}

/* Adds a packet whose payload is some copies of the rest of 'step'. */
static void
add_packet(struct bytes step, bool tcp)
{
    static const uint16_t ports[N_STREAMS][2] = {
        {1000, 80}, {80, 1000}, {0, 65535}, {1000, 80}};
    size_t which = pull(&step, 1) % N_STREAMS, n_copies = pull(&step, 1) + 1;
    int32_t jump = tcp ? (int32_t) pull(&step, 4) : 0;
    uint8_t flags = tcp ? pull(&step, 1) : 0;
    size_t len = n_copies * step.len, head = tcp ? 20 : 8;
    struct text *t = &texts[batch.n];

    if (n_bytes + len > MAX_BYTES) {
        return;
    }

    struct evs_origin from = {.ipv6 = which == N_STREAMS - 1};
    size_t l4_at = from.ipv6 ? 54 : 34;
    uint8_t *frame =
        batch_emit(&batch.up, l4_at + head + len, EVS_NO_PACKET, 1);
    uint8_t *l4 =
        evs_datagram_put_headers(frame, &from, &from.peer, head + len);
    uint64_t word =
        (uint64_t) ports[which][0] << 48 | (uint64_t) ports[which][1] << 32;

    memset(l4, 0, head);
    *t = (struct text) {.stream = tcp ? &streams[which] : NULL,
                        .bytes = &datagrams[n_bytes],
                        .ports = {ports[which][0], ports[which][1]}};
    if (tcp) {
        frame[from.ipv6 ? 20 : 23] = IPPROTO_TCP;
        evs_put_be64(l4, word | follow_stream(t, jump, flags, len));
        l4[12] = 5 << 4;
        l4[13] = flags;
    } else {
        evs_put_be64(l4, word | (head + len) << 16);
    }
    for (size_t i = 0; i < n_copies; i++) {
        memcpy(&l4[head + i * step.len], step.data, step.len);
    }
    memcpy((uint8_t *) &t->bytes[t->start], &l4[head], len);
    t->end = t->start + len;
    n_bytes += len;
    if (batch.n == EVS_MAX_BATCH) {
        scan_batch();
    }
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t n)
{
    struct bytes script = {data, n}, step;
    struct evs_spec spec;

    if (!junk) {
        junk = fopen("/dev/null", "w");
        scratch = evs_sigset_scratch_create();
        table = evs_tcp_table_create();
        fix_hashes();
    }
    scope = evs_scope_create();
    evs_spec_parse(&spec, "vpatch_mark:set");
    gate = evs_gate_create(&spec, scope);
    owner++;
    n_bytes = image.len = 0;
    for (struct stream *s = streams; s < &streams[N_STREAMS]; s++) {
        s->len = s->next_seq = s->is_open = s->is_irregular = 0;
    }

    while (next_step(&script, &step)) {
        int letter = pull(&step, 1);

        if (letter == 'P') {
            put(step);
        } else if (letter == 'U' || letter == 'T') {
            add_packet(step, letter == 'T');
        } else {
            scan_batch();
        }
    }
    scan_batch();
    evs_gate_report(gate, 10, junk);
    evs_object_report(scope, &evs_kind_patterns, "set", 10, junk);

    evs_sigset_destroy(set);
    set = NULL;
    evs_gate_destroy(gate);
    evs_scope_clear(scope);
    evs_scope_unref(scope);
    return 0;
}
