/* SPDX-License-Identifier: Apache-2.0 */

/* Times literal matchers on the same payloads:
 *
 *     bench ENGINE,... ROUNDS COLD_MB PATTERNS TRAFFIC...
 *
 * The files are as in records.h.  Each result is a line of JSON.
 *
 * Each traffic is scanned warm, straight after another scan of it, and cold,
 * from a copy that COLD_MB of other copies have pushed out of the caches. */

#define _GNU_SOURCE 1

#include <dlfcn.h>
#include <err.h>
#include <hs/hs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "records.h"

#define BATCH 32 /* As in the switch. */
#define MAX_ENGINES 8

/* Every engine's matches go through count(). */
struct tally {
    uint64_t text;
    uint64_t n;
    uint64_t checksum;
};

struct engine {
    const char *name;
    void (*scan)(const struct engine *, const struct evs_text *, size_t n,
                 struct tally *);
    void *compiled, *scratch;
    size_t memory;
    void (*ac_scan)(void *, const uint8_t *, size_t, match_event_handler,
                    void *);
};

static struct records patterns;

static double
now(void)
{
    struct timespec t;

    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static inline void
count(struct tally *t, uint64_t text, uint64_t pattern, uint64_t end)
{
    uint64_t x = (text << 34 | pattern << 17 | end) * 0x9e3779b97f4a7c15;

    t->checksum += x ^ x >> 32;
    t->n++;
}

static int
count_one(unsigned int id, unsigned long long from, unsigned long long to,
          unsigned int flags, void *tally)
{
    (void) from;
    (void) flags;
    count(tally, ((struct tally *) tally)->text, id, to);
    return 0;
}

static void
count_many(const struct evs_match *matches, size_t n, void *tally)
{
    struct tally t = *(struct tally *) tally;

    for (const struct evs_match *m = matches; m < matches + n; m++) {
        count(&t, t.text + m->text, m->pattern, m->end);
    }
    *(struct tally *) tally = t;
}

static void
scan_vpatch(const struct engine *e, const struct evs_text *texts, size_t n,
            struct tally *t)
{
    for (; t->text < n; t->text += BATCH) {
        evs_vpatch_scan(e->compiled, e->scratch, texts + t->text,
                        n - t->text < BATCH ? n - t->text : BATCH, count_many,
                        t);
    }
}

static void
scan_hyperscan(const struct engine *e, const struct evs_text *texts, size_t n,
               struct tally *t)
{
    for (; t->text < n; t->text++) {
        hs_scan(e->compiled, (const char *) texts[t->text].data,
                texts[t->text].len, 0, e->scratch, count_one, t);
    }
}

static void
scan_aho_corasick(const struct engine *e, const struct evs_text *texts,
                  size_t n, struct tally *t)
{
    for (; t->text < n; t->text++) {
        e->ac_scan(e->compiled, texts[t->text].data, texts[t->text].len,
                   count_one, t);
    }
}

static uint8_t
lower(uint8_t c)
{
    return c >= 'A' && c <= 'Z' ? c + 32 : c;
}

/* Searches for one pattern after another. */
static void
scan_naive(const struct engine *e, const struct evs_text *texts, size_t n,
           struct tally *t)
{
    static uint8_t folded[UINT16_MAX], needle[EVS_VPATCH_MAX_LEN];

    (void) e;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < texts[i].len; j++) {
            folded[j] = lower(texts[i].data[j]);
        }
        for (size_t id = 0; id < patterns.n; id++) {
            const struct evs_pattern *p = &patterns.items[id];
            const uint8_t *text = p->nocase ? folded : texts[i].data;
            const uint8_t *end = text + texts[i].len;

            for (size_t j = 0; j < p->len; j++) {
                needle[j] = p->nocase ? lower(p->bytes[j]) : p->bytes[j];
            }
            for (const uint8_t *at = text;
                 (at = memmem(at, end - at, needle, p->len)); at++) {
                count(t, i, id, at - text + p->len);
            }
        }
    }
}

/* Returns 'pattern' as a regular expression, which the caller must free. */
static char *
escaped(const struct evs_pattern *pattern)
{
    char *regex = array(pattern->len + 1, 4);

    for (size_t i = 0; i < pattern->len; i++) {
        sprintf(&regex[4 * i], "\\x%02x", pattern->bytes[i]);
    }
    return regex;
}

/* Compiles for this very processor, with the interface for pure literals.
 * Hyperscan 5.4.2 takes a literal that starts with a zero byte for an empty
 * one, so there a set with such a pattern goes in as regular expressions. */
static void
compile_hyperscan(struct engine *e)
{
    size_t n = patterns.n;
    const char **literals = array(n, sizeof *literals);
    unsigned int *flags = array(n, sizeof *flags);
    unsigned int *ids = array(n, sizeof *ids);
    size_t *lens = array(n, sizeof *lens);
    hs_scratch_t *scratch = NULL;
    hs_compile_error_t *error;
    bool as_regex = false;
    hs_database_t *db;

    for (size_t i = 0; i < n; i++) {
        literals[i] = (const char *) patterns.items[i].bytes;
        flags[i] = patterns.items[i].nocase ? HS_FLAG_CASELESS : 0;
        ids[i] = i;
        lens[i] = patterns.items[i].len;
        as_regex |= HS_PATCH >= 2 && !literals[i][0];
    }
    for (size_t i = 0; as_regex && i < n; i++) {
        literals[i] = escaped(&patterns.items[i]);
    }
    if (as_regex ? hs_compile_multi(literals, flags, ids, n, HS_MODE_BLOCK,
                                    NULL, &db, &error)
                 : hs_compile_lit_multi(literals, flags, ids, lens, n,
                                        HS_MODE_BLOCK, NULL, &db, &error)) {
        errx(EXIT_FAILURE, "Hyperscan: %s", error->message);
    }
    hs_alloc_scratch(db, &scratch);
    hs_database_size(db, &e->memory);
    e->compiled = db;
    e->scratch = must(scratch, "Hyperscan");
    e->scan = scan_hyperscan;
    for (size_t i = 0; as_regex && i < n; i++) {
        free((char *) literals[i]);
    }
    free(literals);
    free(flags);
    free(ids);
    free(lens);
}

/* Loads aho_corasick.rs, built as the library that $AHO_CORASICK names. */
static void
compile_aho_corasick(struct engine *e)
{
    void *library = must(dlopen(getenv("AHO_CORASICK"), RTLD_NOW), e->name);
    void *(*compile)(void *, size_t) = dlsym(library, "ac_compile");
    size_t (*memory)(void *) = dlsym(library, "ac_memory");

    e->ac_scan = must(dlsym(library, "ac_scan"), e->name);
    e->compiled = compile(patterns.items, patterns.n);
    e->memory = memory(e->compiled);
    e->scan = scan_aho_corasick;
}

/* Returns false if this processor cannot run the engine. */
static bool
compile_engine(struct engine *e)
{
    if (!strcmp(e->name, "hyperscan")) {
        compile_hyperscan(e);
    } else if (!strcmp(e->name, "aho-corasick")) {
        compile_aho_corasick(e);
    } else if (!strcmp(e->name, "naive")) {
        e->scan = scan_naive;
    }
    for (int v = 0; v < EVS_VPATCH_N_VARIANTS; v++) {
        if (!strcmp(e->name, evs_vpatch_variant_name(v))
            && evs_vpatch_variant_available(v)) {
            e->compiled = must(
                evs_vpatch_compile(patterns.items, patterns.n, v), e->name);
            e->scratch = must(evs_vpatch_scratch_create(), e->name);
            e->memory = evs_vpatch_memory(e->compiled);
            e->scan = scan_vpatch;
        }
    }
    return e->scan;
}

/* Scans the payloads of 'traffic' as they lie in 'copy', a copy of its file,
 * and returns the seconds that took. */
static double
time_scan(const struct engine *e, const struct records *traffic,
          const uint8_t *copy, struct evs_text texts[], struct tally *tally)
{
    for (size_t i = 0; i < traffic->n; i++) {
        texts[i] = (struct evs_text) {
            .data = copy + (traffic->items[i].bytes - traffic->file),
            .len = traffic->items[i].len,
        };
    }
    *tally = (struct tally) {0};

    double start = now();
    e->scan(e, texts, traffic->n, tally);
    return now() - start;
}

static void
measure(const struct engine engines[], size_t n_engines, size_t rounds,
        size_t cold_bytes, int index, const struct records *traffic)
{
    static uint8_t *copies;
    static size_t allocated;

    /* The copies are written in order, and the first ones are used. */
    size_t n_copies =
        cold_bytes ? cold_bytes / traffic->size + n_engines * rounds : 0;
    if (!copies || n_copies * traffic->size > allocated) {
        free(copies);
        allocated = n_copies * traffic->size;
        copies = array(allocated, 1);
    }
    for (size_t i = 0; i < n_copies; i++) {
        memcpy(copies + i * traffic->size, traffic->file, traffic->size);
    }

    struct evs_text *texts = array(traffic->n, sizeof *texts);
    for (size_t i = 0; i < rounds * n_engines; i++) {
        size_t round = i / n_engines;
        const struct engine *e = &engines[(i + round) % n_engines];

        /* The first scan warms the engine's tables, and is not a figure. */
        for (int pass = 0; pass < (n_copies ? 3 : 1); pass++) {
            struct tally t;
            double seconds = time_scan(e, traffic,
                                       pass == 2 ? copies + i * traffic->size
                                                 : traffic->file,
                                       texts, &t);

            printf("{\"engine\": \"%s\", \"traffic\": %d, \"round\": %zu, "
                   "\"pass\": %d, \"seconds\": %.9f, \"matches\": %" PRIu64
                   ", \"checksum\": %" PRIu64 "}\n",
                   e->name, index, round, pass, seconds, t.n, t.checksum);
        }
    }
    free(texts);
}

int
main(int argc, char *argv[])
{
    static struct engine engines[MAX_ENGINES];
    size_t n = 0;

    if (argc < 5) {
        errx(EXIT_FAILURE,
             "usage: bench ENGINE,... ROUNDS COLD_MB PATTERNS TRAFFIC...");
    }
    read_records(argv[4], &patterns);
    while (n < MAX_ENGINES && (engines[n].name = strsep(&argv[1], ","))) {
        double start = now();

        if (compile_engine(&engines[n])) {
            printf("{\"engine\": \"%s\", \"compile_seconds\": %.6f, "
                   "\"memory\": %zu}\n",
                   engines[n].name, now() - start, engines[n].memory);
            n++;
        }
    }

    for (int i = 5; i < argc; i++) {
        struct records traffic;

        read_records(argv[i], &traffic);
        measure(engines, n, strtoul(argv[2], NULL, 10),
                strtoul(argv[3], NULL, 10) << 20, i - 5, &traffic);
        free(traffic.file);
        free(traffic.items);
    }
    return EXIT_SUCCESS;
}
