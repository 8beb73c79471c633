/* SPDX-License-Identifier: Apache-2.0 */

/* Checks the image of a signature set, and compiles it. */

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "evs-sigset-private.h"

#define MAGIC "EVSP"
#define NOCASE 0x8000

static const char no_memory[] = "out of memory";
static const char cut_short[] = "the pattern set is cut short";

/* One mention of a pattern in the image. */
struct mention {
    struct evs_pattern pattern;
    uint32_t need; /* Index in the set's 'needs'. */
    bool remembered;
};

struct parser {
    const uint8_t *next, *end;
    size_t n_signatures, n_mentions, n_ranges;

    /* Null on the first pass, which only checks and counts. */
    struct evs_sigset *set;
    struct mention *mentions;
};

static const uint8_t *
take(struct parser *p, size_t n)
{
    if (n > (size_t) (p->end - p->next)) {
        return NULL;
    }
    p->next += n;
    return p->next - n;
}

static const char *
parse_range(struct parser *p)
{
    const uint8_t *bytes = take(p, 4);
    if (!bytes) {
        return cut_short;
    }

    struct port_range range = {evs_get_be16(bytes), evs_get_be16(bytes + 2)};
    if (range.low > range.high) {
        return "a range of ports is backward";
    } else if (p->set) {
        p->set->ranges[p->n_ranges] = range;
    }
    p->n_ranges++;
    return NULL;
}

static const char *
parse_pattern(struct parser *p, bool remembered)
{
    const uint8_t *header = take(p, 2);
    if (!header) {
        return cut_short;
    }

    uint16_t len = evs_get_be16(header) & ~NOCASE;
    const uint8_t *bytes = take(p, len);
    if (!len || len > EVS_VPATCH_MAX_LEN) {
        return "a pattern must have 1 to 1024 bytes";
    } else if (!bytes) {
        return cut_short;
    } else if (p->set) {
        p->mentions[p->n_mentions] = (struct mention) {
            {bytes, len, evs_get_be16(header) & NOCASE},
            p->n_mentions,
            remembered,
        };
    }
    p->n_mentions++;
    return NULL;
}

static const char *
parse_signature(struct parser *p)
{
    const uint8_t *header = take(p, 8);
    if (!header) {
        return cut_short;
    }

    struct signature sig = {
        .id = evs_get_be64(header) >> 32,
        .patterns = p->n_mentions,
        .ports = p->n_ranges,
        .flags = header[4],
        .n_ranges = {header[5], header[6]},
        .n_patterns = header[7],
    };
    if (!sig.id) {
        return "a signature's ID is 0";
    } else if (sig.flags & ~(SIG_TCP | SIG_UDP | SIG_EITHER_WAY)
               || !(sig.flags & (SIG_TCP | SIG_UDP))) {
        return "a signature has an unknown flag, or no protocol";
    } else if (!sig.n_patterns) {
        return "a signature has no pattern";
    } else if (p->n_signatures == EVS_SIGSET_MAX_SIGNATURES) {
        return "a set may have at most 100000 signatures";
    } else if (p->set) {
        p->set->signatures[p->n_signatures] = sig;
        p->set->any_tcp |= sig.flags & SIG_TCP;
    }
    p->n_signatures++;

    const char *error = NULL;
    for (int i = 0; !error && i < sig.n_ranges[0] + sig.n_ranges[1]; i++) {
        error = parse_range(p);
    }
    for (int i = 0; !error && i < sig.n_patterns; i++) {
        error = parse_pattern(p, sig_spans_segments(&sig));
    }
    return error;
}

static const char *
parse(struct parser *p)
{
    const uint8_t *header = take(p, 8);
    if (!header || memcmp(header, MAGIC, 4)) {
        return "the data is not a pattern set";
    }

    while (p->n_signatures < (uint32_t) evs_get_be64(header)) {
        const char *error = parse_signature(p);
        if (error) {
            return error;
        }
    }
    return p->next < p->end ? "data follows the last signature" : NULL;
}

static void *
array(struct evs_sigset *set, size_t n, size_t size)
{
    set->memory += n * size;
    return calloc(n + 1, size);
}

static int
compare_patterns(const struct evs_pattern *a, const struct evs_pattern *b)
{
    return a->len != b->len         ? a->len - b->len
           : a->nocase != b->nocase ? a->nocase - b->nocase
                                    : memcmp(a->bytes, b->bytes, a->len);
}

/* Brings equal patterns together, the remembered mentions first. */
static int
compare_mentions(const void *a_, const void *b_)
{
    const struct mention *a = a_;
    const struct mention *b = b_;
    int order = compare_patterns(&a->pattern, &b->pattern);

    return order ? order : b->remembered - a->remembered;
}

/* Numbers the distinct patterns among the 'n' sorted 'mentions' that are
 * 'remembered', or the others, and appends them to 'patterns'. */
static void
number_patterns(struct evs_sigset *set, const struct mention *mentions,
                size_t n, bool remembered, struct evs_pattern patterns[])
{
    const struct mention *first = NULL;

    for (const struct mention *m = mentions; m < mentions + n; m++) {
        if (!first || compare_patterns(&first->pattern, &m->pattern)) {
            first = m;
        }
        if (first->remembered == remembered) {
            if (m == first) {
                patterns[set->n_patterns++] = m->pattern;
            }
            set->needs[m->need] = set->n_patterns - 1;
        }
    }
}

static void
add_single(struct evs_sigset *set, uint32_t number,
           const struct evs_pattern *p)
{
    uint8_t c = p->bytes[0];
    bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';

    set->singles[set->n_singles++] =
        (struct single) {number, {c, p->nocase && letter ? c ^ 0x20 : c}};
}

static const char *
compile_patterns(struct evs_sigset *set, struct mention *mentions, size_t n,
                 enum evs_vpatch_variant variant)
{
    struct evs_pattern *patterns = calloc(n + 1, sizeof *patterns);
    if (!patterns) {
        return no_memory;
    }

    qsort(mentions, n, sizeof *mentions, compare_mentions);
    set->longest = n ? mentions[n - 1].pattern.len : 1;

    size_t n1 = 0;
    while (n1 < n && mentions[n1].pattern.len == 1) {
        n1++;
    }

    /* The remembered patterns come first, and the matcher's are together. */
    number_patterns(set, mentions, n1, true, patterns);
    set->first_in_matcher = set->n_patterns;
    number_patterns(set, mentions + n1, n - n1, true, patterns);
    set->n_remembered = set->n_patterns;
    number_patterns(set, mentions + n1, n - n1, false, patterns);
    number_patterns(set, mentions, n1, false, patterns);
    for (size_t i = 0; i < set->n_patterns; i++) {
        if (patterns[i].len == 1) {
            add_single(set, i, &patterns[i]);
        }
    }

    const char *error = "a set may have at most 100000 distinct patterns";
    if (set->n_patterns <= EVS_VPATCH_MAX_PATTERNS) {
        set->matcher =
            evs_vpatch_compile(patterns + set->first_in_matcher,
                               set->n_patterns - set->n_singles, variant);
        error = set->matcher ? NULL : no_memory;
    }
    free(patterns);
    return error;
}

/* Returns under how many of its patterns 'sig' is listed in an index. */
static size_t
n_listed(const struct signature *sig, bool by_key)
{
    return by_key ? 1 : sig_spans_segments(sig) ? sig->n_patterns : 0;
}

static bool
build_index(struct evs_sigset *set, struct user_index *index, bool by_key)
{
    size_t n = by_key ? set->n_patterns : set->n_remembered;

    index->starts = array(set, n + 1, sizeof *index->starts);
    if (!index->starts) {
        return false;
    }
    for (size_t i = 0; i < set->n_signatures; i++) {
        const struct signature *sig = &set->signatures[i];

        for (size_t j = 0; j < n_listed(sig, by_key); j++) {
            index->starts[set->needs[sig->patterns + j]]++;
        }
    }
    for (size_t i = 0; i < n; i++) {
        index->starts[i + 1] += index->starts[i];
    }

    /* Each start is now an end, and moves back as its list is filled. */
    index->users = array(set, index->starts[n], sizeof *index->users);
    if (!index->users) {
        return false;
    }
    for (size_t i = 0; i < set->n_signatures; i++) {
        const uint32_t *needs = &set->needs[set->signatures[i].patterns];

        for (size_t j = 0; j < n_listed(&set->signatures[i], by_key); j++) {
            index->users[--index->starts[needs[j]]] =
                (struct user) {i, *needs};
        }
    }
    return true;
}

static const char *
compile(struct evs_sigset *set, const struct parser *counted,
        const uint8_t *image, enum evs_vpatch_variant variant)
{
    struct parser p = {
        .next = image,
        .end = counted->end,
        .set = set,
        .mentions = calloc(counted->n_mentions + 1, sizeof *p.mentions),
    };
    const char *error = no_memory;

    set->n_signatures = counted->n_signatures;
    set->signatures = array(set, set->n_signatures, sizeof *set->signatures);
    set->needs = array(set, counted->n_mentions, sizeof *set->needs);
    set->ranges = array(set, counted->n_ranges, sizeof *set->ranges);
    if (p.mentions && set->signatures && set->needs && set->ranges) {
        parse(&p);
        error = compile_patterns(set, p.mentions, p.n_mentions, variant);
    }
    free(p.mentions);
    if (error) {
        return error;
    }

    set->seen_words = (set->n_remembered + 63) / 64;
    set->seen =
        array(set, set->seen_words * EVS_TCP_STREAMS, sizeof *set->seen);
    return set->seen && build_index(set, &set->by_key, true)
                   && build_index(set, &set->by_remembered, false)
               ? NULL
               : no_memory;
}

/* Compiles the 'size' bytes of 'image' into '*setp', which does not refer to
 * them afterward.  Returns NULL, or else a static message with the cause, and
 * then '*setp' is null. */
const char *
evs_sigset_compile(const uint8_t *image, size_t size,
                   enum evs_vpatch_variant variant, struct evs_sigset **setp)
{
    static _Atomic uint64_t n_compiled;
    struct parser counted = {.next = image, .end = image + size};
    const char *error = parse(&counted);

    *setp = NULL;
    if (error) {
        return error;
    }

    struct evs_sigset *set = calloc(1, sizeof *set);
    error = set ? compile(set, &counted, image, variant) : no_memory;
    if (error) {
        evs_sigset_destroy(set);
        return error;
    }
    set->serial = ++n_compiled;
    *setp = set;
    return NULL;
}

void
evs_sigset_destroy(struct evs_sigset *set)
{
    if (set) {
        evs_vpatch_destroy(set->matcher);
        free(set->signatures);
        free(set->needs);
        free(set->ranges);
        free(set->by_key.starts);
        free(set->by_key.users);
        free(set->by_remembered.starts);
        free(set->by_remembered.users);
        free(set->seen);
        free(set);
    }
}

size_t
evs_sigset_n_signatures(const struct evs_sigset *set)
{
    return set->n_signatures;
}

size_t
evs_sigset_n_patterns(const struct evs_sigset *set)
{
    return set->n_patterns;
}

/* Returns the most bytes that 'set' can come to occupy. */
size_t
evs_sigset_memory(const struct evs_sigset *set)
{
    return sizeof *set + set->memory + evs_vpatch_memory(set->matcher);
}

/* Returns the ID that the image gave to the signature at 'index'. */
uint32_t
evs_sigset_id(const struct evs_sigset *set, uint32_t index)
{
    return set->signatures[index].id;
}
