/* SPDX-License-Identifier: Apache-2.0 */

/* Turns the pattern matches in a batch of packets into signature hits.
 *
 * A batch has at most 32 packets, so "the packets that hold this pattern" is
 * one word, and a signature is judged on all of them at once. */

#include <stdlib.h>
#include <string.h>

#include "evs-sigset-private.h"

#define FOR_EACH_USER(USER, INDEX, PATTERN)                         \
    for (const struct user *                                        \
             USER = &(INDEX).users[(INDEX).starts[PATTERN]],        \
            *end__ = &(INDEX).users[(INDEX).starts[(PATTERN) + 1]]; \
         USER < end__; USER++)

struct evs_sigset_scratch {
    struct evs_vpatch_scratch *matcher;

    /* These two are all zeros between batches. */
    uint32_t holders[EVS_VPATCH_MAX_PATTERNS];     /* By pattern. */
    uint32_t hit_index[EVS_SIGSET_MAX_SIGNATURES]; /* 1 + index in 'hits'. */

    uint32_t found[EVS_VPATCH_MAX_PATTERNS + 1]; /* Those with holders. */
    size_t n_found;
    uint32_t in_packet[EVS_VPATCH_MAX_PATTERNS + 1];
    struct evs_hit hits[EVS_SIGSET_MAX_SIGNATURES];
    uint8_t before[EVS_SIGSET_BATCH][EVS_VPATCH_MAX_LEN];
};

struct batch {
    const struct evs_sigset *set;
    struct evs_sigset_scratch *scratch;
    const struct evs_packet *packets;
    uint32_t tcp; /* A bit for each TCP segment. */
    struct evs_sigset_result *result;
};

/* Returns working space that serves any set, for one thread at a time, or NULL
 * if memory is short. */
struct evs_sigset_scratch *
evs_sigset_scratch_create(void)
{
    struct evs_sigset_scratch *s = calloc(1, sizeof *s);

    if (s) {
        s->matcher = evs_vpatch_scratch_create();
        if (!s->matcher) {
            free(s);
            return NULL;
        }
    }
    return s;
}

void
evs_sigset_scratch_destroy(struct evs_sigset_scratch *s)
{
    if (s) {
        evs_vpatch_scratch_destroy(s->matcher);
        free(s);
    }
}

/* Notes that 'packets', which may be none, hold 'pattern'.  Takes and returns
 * the number of patterns found. */
static inline size_t
note_holders(struct evs_sigset_scratch *s, size_t n_found, uint32_t pattern,
             uint32_t packets)
{
    uint32_t holders = s->holders[pattern];

    s->holders[pattern] = holders | packets;
    s->found[n_found] = pattern;
    return n_found + (!holders & (packets != 0));
}

static void
note_matches(const struct evs_match *matches, size_t n, void *batch)
{
    const struct batch *b = batch;
    struct evs_sigset_scratch *s = b->scratch;
    uint32_t first = b->set->first_in_matcher;
    size_t n_found = s->n_found;

    for (const struct evs_match *m = matches; m < matches + n; m++) {
        n_found = note_holders(s, n_found, first + m->pattern, 1U << m->text);
    }
    s->n_found = n_found;
}

static void
find_singles(const struct batch *b, const struct evs_text texts[], size_t n)
{
    uint32_t holders[256] = {0};

    for (size_t i = 0; i < n; i++) {
        const uint8_t *data = texts[i].data;
        uint8_t present[256] = {0};

#pragma GCC unroll 8
        for (size_t j = 0, len = texts[i].len; j < len; j++) {
            present[data[j]] = 1;
        }
        for (size_t c = 0; c < 256; c++) {
            holders[c] |= (uint32_t) present[c] << i;
        }
    }
    for (size_t i = 0; i < b->set->n_singles; i++) {
        const struct single *single = &b->set->singles[i];

        b->scratch->n_found = note_holders(
            b->scratch, b->scratch->n_found, single->pattern,
            holders[single->cases[0]] | holders[single->cases[1]]);
    }
}

static bool
in_ranges(const struct port_range *ranges, size_t n, uint16_t port)
{
    for (size_t i = 0; i < n; i++) {
        if (port >= ranges[i].low && port <= ranges[i].high) {
            return true;
        }
    }
    return !n;
}

static bool
ports_fit(const struct evs_sigset *set, const struct signature *sig,
          uint16_t src, uint16_t dst)
{
    const struct port_range *ranges = &set->ranges[sig->ports];

    return in_ranges(ranges, sig->n_ranges[0], src)
           && in_ranges(ranges + sig->n_ranges[0], sig->n_ranges[1], dst);
}

/* Returns those of 'packets' that have the protocol and ports of 'sig'. */
static uint32_t
with_headers(const struct batch *b, const struct signature *sig,
             uint32_t packets)
{
    packets &= (sig->flags & SIG_TCP ? b->tcp : 0)
               | (sig->flags & SIG_UDP ? ~b->tcp : 0);
    if (sig->n_ranges[0] || sig->n_ranges[1]) {
        for (uint32_t left = packets; left; left &= left - 1) {
            const uint8_t *l4 = b->packets[__builtin_ctz(left)].l4;
            uint16_t src = evs_get_be16(l4);
            uint16_t dst = evs_get_be16(l4 + 2);

            if (!ports_fit(b->set, sig, src, dst)
                && !(sig->flags & SIG_EITHER_WAY
                     && ports_fit(b->set, sig, dst, src))) {
                packets ^= left & -left;
            }
        }
    }
    return packets;
}

static void
add_hit(const struct batch *b, uint32_t signature, uint32_t packets)
{
    struct evs_sigset_scratch *s = b->scratch;
    struct evs_sigset_result *r = b->result;

    if (!packets) {
        return;
    }
    if (!s->hit_index[signature]) {
        s->hits[r->n_hits++] = (struct evs_hit) {signature, 0};
        s->hit_index[signature] = r->n_hits;
    }
    s->hits[s->hit_index[signature] - 1].packets |= packets;

    r->packets |= packets;
    for (; packets; packets &= packets - 1) {
        uint32_t *first = &r->first[__builtin_ctz(packets)];

        *first = signature < *first ? signature : *first;
    }
}

/* Finds the signatures whose patterns all end in one packet. */
static void
judge_packets(const struct batch *b)
{
    const struct evs_sigset_scratch *s = b->scratch;
    const struct evs_sigset *set = b->set;

    for (size_t i = 0; i < s->n_found; i++) {
        FOR_EACH_USER(user, set->by_key, s->found[i])
        {
            const struct signature *sig = &set->signatures[user->signature];
            uint32_t packets = s->holders[user->key];

            for (size_t j = 1; packets && j < sig->n_patterns; j++) {
                packets &= s->holders[set->needs[sig->patterns + j]];
            }
            add_hit(b, user->signature, with_headers(b, sig, packets));
        }
    }
}

static bool
was_seen(const uint64_t seen[], uint32_t pattern)
{
    return seen[pattern / 64] >> pattern % 64 & 1;
}

/* Adds a hit on segment 'i' if its stream has 'seen' all that 'user' needs. */
static inline void
judge_user(const struct batch *b, const struct user *user,
           const uint64_t seen[], int i)
{
    if (was_seen(seen, user->key)) {
        const struct signature *sig = &b->set->signatures[user->signature];
        bool all = sig_spans_segments(sig);

        for (size_t j = 1; all && j < sig->n_patterns; j++) {
            all = was_seen(seen, b->set->needs[sig->patterns + j]);
        }
        if (all) {
            add_hit(b, user->signature, with_headers(b, sig, 1U << i));
        }
    }
}

/* Finds the signatures that hit segment 'i' with the help of patterns that its
 * stream has 'seen' earlier, and adds the segment's own to those.  The first
 * 'n_found' of the patterns found in the batch are the remembered ones. */
static void
judge_stream(const struct batch *b, int i, size_t n_found,
             struct evs_tcp_notes *notes, uint64_t seen[])
{
    const uint32_t fresh = 1U << 31;
    struct evs_sigset_scratch *s = b->scratch;
    size_t n = 0;

    for (size_t j = 0; j < n_found; j++) {
        s->in_packet[n] = s->found[j];
        n += s->holders[s->found[j]] >> i & 1;
    }
    if (n && !notes->seen_any) {
        memset(seen, 0, b->set->seen_words * sizeof *seen);
    }
    for (size_t j = 0; j < n; j++) {
        uint32_t pattern = s->in_packet[j];

        s->in_packet[j] |= was_seen(seen, pattern) ? 0 : fresh;
        seen[pattern / 64] |= UINT64_C(1) << pattern % 64;
    }

    for (size_t j = 0; notes->seen_any && j < n; j++) {
        uint32_t pattern = s->in_packet[j] & ~fresh;
        const struct user_index *index =
            s->in_packet[j] & fresh ? &b->set->by_remembered : &b->set->by_key;

        FOR_EACH_USER(user, *index, pattern)
        {
            judge_user(b, user, seen, i);
        }
    }
    notes->seen_any |= n > 0;
}

/* A segment that is dropped for a hit is sent again, when the bytes that led
 * up to it are gone.  This makes it hit again. */
static void
repeat_hits(const struct batch *b, int i, struct evs_tcp_notes *notes)
{
    uint32_t seq = evs_tcp_seq(&b->packets[i]);
    uint32_t len = b->packets[i].payload_len;

    for (int j = 0; j < 2; j++) {
        const struct evs_tcp_hit *hit = &notes->hits[j];

        if (hit->len && hit->len <= len && hit->seq - seq <= len - hit->len) {
            add_hit(b, hit->signature, 1U << i);
        }
    }
}

/* Moves the remembered patterns to the front of 'found'; returns how many. */
static size_t
partition_found(const struct batch *b)
{
    uint32_t *found = b->scratch->found;
    size_t n = 0;

    for (size_t i = 0; i < b->scratch->n_found; i++) {
        uint32_t pattern = found[i];

        found[i] = found[n];
        found[n] = pattern;
        n += pattern < b->set->n_remembered;
    }
    return n;
}

/* Brings the streams of the 'tracked' packets to bear on them.  Those in
 * 'late' are not the newest of their streams. */
static void
judge_streams(const struct batch *b, struct evs_tcp_table *table,
              const struct evs_tcp_handle handles[], uint32_t tracked,
              uint32_t late)
{
    const struct evs_sigset *set = b->set;
    size_t n_found = partition_found(b);

    if (!n_found) {
        tracked &= late | b->result->packets;
    }
    for (; tracked; tracked &= tracked - 1) {
        int i = __builtin_ctz(tracked);
        struct evs_tcp_notes *notes = evs_tcp_lock(table, handles[i]);

        if (!notes) {
            continue;
        } else if (notes->set != set->serial) {
            *notes = (struct evs_tcp_notes) {.set = set->serial};
        }

        judge_stream(b, i, n_found, notes,
                     &set->seen[handles[i].index * set->seen_words]);
        if (b->result->packets >> i & 1) {
            notes->hits[notes->hits[0].len != 0] = (struct evs_tcp_hit) {
                evs_tcp_seq(&b->packets[i]),
                b->packets[i].payload_len,
                b->result->first[i],
            };
        } else if (late >> i & 1) {
            repeat_hits(b, i, notes);
        }
        evs_tcp_unlock(table, handles[i]);
    }
}

/* Finds the hits in the first 'n' 'texts'.  The other arguments are those of
 * judge_streams(). */
static void
judge_texts(struct batch *b, struct evs_tcp_table *table,
            const struct evs_text texts[], size_t n,
            const struct evs_tcp_handle handles[], uint32_t tracked,
            uint32_t late)
{
    struct evs_sigset_scratch *s = b->scratch;

    s->n_found = 0;
    evs_vpatch_scan(b->set->matcher, s->matcher, texts, n, note_matches, b);
    if (b->set->n_singles) {
        find_singles(b, texts, n);
    }
    judge_packets(b);
    if (tracked) {
        judge_streams(b, table, handles, tracked, late);
    }
    for (size_t i = 0; i < s->n_found; i++) {
        s->holders[s->found[i]] = 0;
    }
}

/* Returns true if 'segment' may start afresh the stream of one of the
 * 'tracked' 'packets', whose notes would then be gone. */
static bool
may_restart(const struct evs_packet *segment,
            const struct evs_packet packets[], uint32_t tracked)
{
    if (EVS_UNLIKELY(segment->l4[13] & EVS_TCP_SYN)) {
        for (; tracked; tracked &= tracked - 1) {
            if (!memcmp(packets[__builtin_ctz(tracked)].l4, segment->l4, 4)) {
                return true;
            }
        }
    }
    return false;
}

/* Finds the signatures of 'set' that hit each of the 'n' 'packets', at most
 * EVS_SIGSET_BATCH, which are in order of arrival.
 *
 * TCP segments continue the streams that 'owner' has in 'table'.  A set must
 * always be used with the same table.  A packet that is not
 * whole has no hit. */
void
evs_sigset_match(const struct evs_sigset *set, struct evs_sigset_scratch *s,
                 struct evs_tcp_table *table, uint32_t owner,
                 const struct evs_packet *packets, size_t n,
                 struct evs_sigset_result *result)
{
    struct batch b = {set, s, packets, 0, result};
    struct evs_tcp_handle handles[EVS_SIGSET_BATCH];
    struct evs_text texts[EVS_SIGSET_BATCH];
    uint32_t tracked = 0;
    uint32_t late = 0;

    *result = (struct evs_sigset_result) {.hits = s->hits};
    memset(result->first, 0xff, sizeof result->first);
    if (!n) {
        return;
    }

    for (size_t i = 0; i < n; i++) {
        const struct evs_packet *packet = &packets[i];
        bool whole = evs_packet_is_whole(packet);
        bool tcp = whole && packet->proto == IPPROTO_TCP;

        texts[i] = (struct evs_text) {.data = packet->payload,
                                      .before = s->before[i],
                                      .len = whole ? packet->payload_len : 0};
        b.tcp |= (uint32_t) tcp << i;
        if (!tcp || !set->any_tcp) {
            continue;
        } else if (may_restart(packet, packets, tracked)) {
            judge_texts(&b, table, texts, i, handles, tracked, late);
            tracked = late = 0;
            for (size_t j = 0; j < i; j++) {
                texts[j].len = 0;
            }
        }
        if (!packet->payload_len) {
            evs_tcp_control(table, owner, packet);
            continue;
        }

        enum evs_tcp_event event =
            evs_tcp_advance(table, owner, packet, set->longest - 1,
                            s->before[i], &texts[i].before_len, &handles[i]);
        result->tcp_events[event]++;
        tracked |= 1U << i;
        late |= (uint32_t) (event == EVS_TCP_REORDERED) << i;
    }

    judge_texts(&b, table, texts, n, handles, tracked, late);
    for (size_t i = 0; i < result->n_hits; i++) {
        s->hit_index[s->hits[i].signature] = 0;
    }
}
