/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_SCAN_H
#define EVS_SCAN_H 1

/* What the parsers of text formats share.
 *
 * A parser checks each line's syntax in one pass, and notes where its members
 * are.  A member is converted only if a query uses it.  The parser reads a
 * copy of the datagram, which ends in "\n\0" and is followed by readable
 * bytes, so it seldom needs to test for the end.  All is in the thread's run:
 * nothing is allocated. */

#ifdef __SSE2__
#include <emmintrin.h>
#endif
#include "evs-program.h"

#define EVS_NO_TEXT ((struct evs_string) {NULL, 0})

/* A parser's place in a datagram.  A line may add at most one member for each
 * of its bytes, one record for each two, and as many bytes of text as it has.
 */
struct evs_scan {
    const void *options;
    const uint8_t *start, *end; /* Of the copy. */
    const uint8_t *payload;
    uint32_t packet;

    /* The next that are free. */
    struct evs_record *record;
    struct evs_member *member;
    struct evs_list *list;
    uint8_t *text;

    const uint8_t *stop; /* How far a line that failed was read. */
};

/* Parses the line at 'line', whose first byte after any white space is at 'p'.
 * Returns where the next line starts, or evs_scan_fail(). */
typedef const uint8_t *evs_line_parser(struct evs_scan *, const uint8_t *line,
                                       const uint8_t *p);

EVS_INLINE const uint8_t *
evs_scan_fail(struct evs_scan *s, const uint8_t *stop)
{
    s->stop = stop;
    return NULL;
}

/* Returns a bitmap of the 16 bytes at 'p' that are among the 'n' in 'set', or
 * are less than 'below'. */
EVS_INLINE uint64_t
evs_match_16(const uint8_t *p, const uint8_t *set, size_t n, uint8_t below)
{
#ifdef __SSE2__
    __m128i bytes = _mm_loadu_si128((const void *) p);
    __m128i hits = _mm_setzero_si128();

    if (below) {
        __m128i highest = _mm_set1_epi8(below - 1);

        hits = _mm_cmpeq_epi8(_mm_min_epu8(bytes, highest), bytes);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++) {
        hits |= _mm_cmpeq_epi8(bytes, _mm_set1_epi8(set[i]));
    }
    return _mm_movemask_epi8(hits);
#else
    uint64_t hits = 0;

    for (size_t i = 0; i < 16; i++) {
        hits |= (uint64_t) (p[i] < below || memchr(set, p[i], n)) << i;
    }
    return hits;
#endif
}

/* Visits the bytes that evs_match_16() finds, which must include '\n'. Finding
 * them 64 at a time keeps one search from waiting for the one before. */
struct evs_marks {
    const uint8_t *block;
    uint64_t left;
};

/* Returns marks that start at 'p'. */
EVS_INLINE struct evs_marks
evs_marks_at(const uint8_t *p)
{
    return (struct evs_marks) {p - 64, 0};
}

EVS_INLINE const uint8_t *
evs_marks_next(struct evs_marks *m, const void *set, size_t n, uint8_t below)
{
    while (!m->left) {
        m->block += 64;
        m->left = evs_match_16(m->block, set, n, below)
                  | evs_match_16(m->block + 16, set, n, below) << 16
                  | evs_match_16(m->block + 32, set, n, below) << 32
                  | evs_match_16(m->block + 48, set, n, below) << 48;
    }

    const uint8_t *p = m->block + __builtin_ctzll(m->left);
    m->left &= m->left - 1;
    return p;
}

/* Returns the first of the 'n' bytes in 'set' from 'p' on.  One is '\n'. */
EVS_INLINE const uint8_t *
evs_scan_find(const uint8_t *p, const void *set, size_t n)
{
    uint64_t hits;

    while (!(hits = evs_match_16(p, set, n, 0))) {
        p += 16;
    }
    return p + __builtin_ctzll(hits);
}

EVS_INLINE bool
evs_is_digit(uint8_t c)
{
    return (uint8_t) (c - '0') < 10;
}

EVS_INLINE const uint8_t *
evs_skip_digits(const uint8_t *p)
{
    for (;; p += 8) {
        uint64_t word = evs_get_le64(p) ^ EVS_BYTES('0');
        uint64_t others = (word | (word + EVS_BYTES(0x76))) & EVS_BYTES(0x80);

        if (others) {
            return p + __builtin_ctzll(others) / 8u;
        }
    }
}

/* Returns the end of the exponent at 'p', or 'p' if there is none. */
EVS_INLINE const uint8_t *
evs_skip_exponent(const uint8_t *p)
{
    if (EVS_UNLIKELY((*p | 0x20) == 'e')) {
        const uint8_t *digits = p + 1 + (p[1] == '+' || p[1] == '-');

        return evs_is_digit(*digits) ? evs_skip_digits(digits) : p;
    }
    return p;
}

/* Returns the end of the unsigned decimal number at 'p', or NULL. */
EVS_INLINE const uint8_t *
evs_skip_decimal(const uint8_t *p)
{
    const uint8_t *end = evs_skip_digits(p);
    bool has_point = *end == '.';

    if (has_point) {
        end = evs_skip_digits(end + 1);
    }
    return end - p > has_point ? evs_skip_exponent(end) : NULL;
}

/* Some senders end a datagram with their string's zero byte. */
EVS_INLINE bool
evs_is_blank(uint8_t c)
{
    return EVS_UNLIKELY(c <= ' ')
           && (c == ' ' || c == '\t' || c == '\r' || !c);
}

EVS_INLINE const uint8_t *
evs_skip_blanks(const uint8_t *p)
{
    while (evs_is_blank(*p)) {
        p++;
    }
    return p;
}

/* Returns 'end', moved back past blanks but not past 'start'. */
EVS_INLINE const uint8_t *
evs_trim_blanks(const uint8_t *start, const uint8_t *end)
{
    while (evs_is_blank(end[-1]) && end > start) {
        end--;
    }
    return end;
}

EVS_INLINE struct evs_string
evs_span(const uint8_t *start, const uint8_t *end)
{
    return (struct evs_string) {start, end - start};
}

/* Returns the place in the datagram itself of 'p', which is in the copy or
 * just after its last line. */
EVS_INLINE const uint8_t *
evs_scan_original(const struct evs_scan *s, const uint8_t *p)
{
    return s->payload + ((p < s->end ? p : s->end) - s->start);
}

EVS_INLINE struct evs_member *
evs_scan_add_member(struct evs_scan *s, struct evs_string key,
                    struct evs_string value)
{
    struct evs_member *member = s->member++;

    member->key = key.data;
    member->value = value.data;
    member->key_len = key.len;
    member->value_len = value.len;
    member->n_inside = 0;
    return member;
}

EVS_INLINE struct evs_string
evs_member_key(const struct evs_member *member)
{
    return (struct evs_string) {member->key, member->key_len};
}

EVS_INLINE struct evs_string
evs_member_value(const struct evs_member *member)
{
    return (struct evs_string) {member->value, member->value_len};
}

/* Adds the event from 'start' to 'end', which has the members from 'first' on.
 */
EVS_INLINE struct evs_record *
evs_scan_add_record(struct evs_scan *s, struct evs_string type,
                    const uint8_t *start, const uint8_t *end,
                    const struct evs_member *first)
{
    *s->record = (struct evs_record) {
        .type = type,
        .start = evs_scan_original(s, start),
        .end = evs_scan_original(s, end),
        .fields = (const uint8_t *) first,
        .fields_end = (const uint8_t *) s->member,
        .packet = s->packet,
    };
    return s->record++;
}

void evs_scan_add_list(struct evs_scan *, struct evs_record *first,
                       const uint8_t *start, const uint8_t *end,
                       uint8_t separator);

EVS_INLINE const struct evs_member *
evs_record_members(const struct evs_record *record)
{
    return (const void *) record->fields;
}

EVS_INLINE const struct evs_member *
evs_record_members_end(const struct evs_record *record)
{
    return (const void *) record->fields_end;
}

/* Returns the last member from 'm' to 'end', but for those inside others, that
 * has 'key', or NULL. */
EVS_INLINE const struct evs_member *
evs_members_find(const struct evs_member *m, const struct evs_member *end,
                 struct evs_string key)
{
    const struct evs_member *found = NULL;

    for (; m < end; m++) {
        if (m->key_len == key.len && m->key
            && evs_text_equal(evs_member_key(m), key)) {
            found = m;
        }
        if (EVS_UNLIKELY(m->n_inside)) {
            m += m->n_inside;
        }
    }
    return found;
}

/* Returns 'text' as a column of 'type' has it. */
EVS_INLINE union evs_value
evs_text_as(struct evs_string text, enum evs_value_type type)
{
    union evs_value value = {.text = text};

    if (type == EVS_TEXT) {
        return value;
    } else if (EVS_UNLIKELY(!text.len)) {
        value.number = EVS_ABSENT;
    } else if (type != EVS_BOOL || !evs_parse_boolean(text, &value.number)) {
        value.number =
            evs_number_as(evs_number_scan(text.data, text.len), type);
    }
    return value;
}

EVS_INLINE union evs_value
evs_member_as(const struct evs_member *member, enum evs_value_type type)
{
    return member ? evs_text_as(evs_member_value(member), type)
                  : evs_null(type);
}

/* Copies the 'n' bytes of 'payload' to 's->text', for 's' to read. */
EVS_INLINE void
evs_scan_open(struct evs_scan *s, const uint8_t *payload, size_t n)
{
    s->payload = payload;
    s->start = memcpy(s->text, payload, n);
    s->end = s->start + n;
    memcpy(s->text + n, "\n", 2);
    s->text += n + 2;
}

const uint8_t *evs_scan_next_line(const uint8_t *);
const uint8_t *evs_scan_recover(const struct evs_scan *, const uint8_t *,
                                uint8_t opener);
void evs_scan_resume(struct evs_run *, struct evs_cursor *);

/* Parses the datagram of 's', and returns how many lines are not events. */
EVS_INLINE size_t
evs_scan_lines(struct evs_scan *s, evs_line_parser *parse, uint8_t opener)
{
    const uint8_t *line = s->start;
    const uint8_t *p = line + (EVS_UNLIKELY(evs_has_bom(line, 3)) ? 3 : 0);
    size_t n_others = 0, wasted = 0;

    while (p < s->end) {
        p = evs_skip_blanks(p);
        if (EVS_UNLIKELY(*p == '\n')) {
            line = ++p;
            continue;
        }

        struct evs_record *record = s->record;
        struct evs_member *member = s->member;
        uint8_t *text = s->text;
        const uint8_t *next = parse(s, line, p);

        if (EVS_UNLIKELY(!next)) {
            s->record = record;
            s->member = member;
            s->text = text;
            n_others++;

            /* A bad line may have been read far past its end, as after an open
             * quote.  That must not take quadratic time. */
            wasted += s->stop - p;
            if (wasted > 8 * (size_t) (s->end - s->start)) {
                break;
            }
            next = evs_scan_recover(s, p, opener);
        }
        line = p = next;
    }
    return n_others;
}

/* The 'split' of a format whose lines 'parse' reads.  'opener' is for
 * evs_scan_recover(). */
EVS_INLINE void
evs_scan_split(const struct evs_listener *listener, struct evs_run *run,
               size_t n, struct evs_cursor *cursor, evs_line_parser *parse,
               uint8_t opener)
{
    if (EVS_UNLIKELY(cursor->offset)) {
        evs_scan_resume(run, cursor);
        return;
    }

    struct evs_scan s = {
        .options = listener->options,
        .record = run->records,
        .member = run->members,
        .list = run->lists,
        .text = run->copies + 8,
    };
    size_t n_rows = 0, n_latest = 1, n_bytes = 0, i;

    /* A datagram that is not likely to fit waits for the next round, so that
     * a stream gets its events together. */
    for (i = cursor->packet; i < n && n_rows + n_latest <= EVS_ROWS; i++) {
        const struct evs_packet *packet = &run->packets[i];

        if (EVS_UNLIKELY(!evs_is_datagram(packet))) {
            cursor->n_others++;
            continue;
        }
        n_bytes += packet->payload_len + 2;
        if (EVS_UNLIKELY(n_bytes > EVS_MAX_SCANNED)) {
            break;
        }

        s.packet = i;
        evs_scan_open(&s, packet->payload, packet->payload_len);
        cursor->n_others += evs_scan_lines(&s, parse, opener);
        n_latest = s.record - run->records - n_rows;
        n_rows += n_latest;
    }

    cursor->packet = i;
    if (EVS_UNLIKELY(n_rows > EVS_ROWS)) {
        cursor->packet--;
        cursor->n_records = n_rows;
        cursor->offset = n_rows = EVS_ROWS;
    }
    run->n_rows = n_rows;
}

#endif /* evs-scan.h */
