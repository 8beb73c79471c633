/* SPDX-License-Identifier: Apache-2.0 */

/* check_matcher CHECK VARIANT: compares a variant with a naive search, and
 * prints how many matches agreed, or "unavailable".
 *
 * Each text has an allocation of its own for ASan to watch.  ASan does not see
 * masked loads, so the "guard" check uses inaccessible pages instead. */

#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "evs-sigset.h"

#define MAX_MATCHES (1 << 23)

static enum evs_vpatch_variant variant;
static struct evs_vpatch_scratch *scratch;
static struct evs_pattern patterns[4096];
static size_t n_patterns;
static struct evs_vpatch *matcher;

static uint64_t found[MAX_MATCHES];
static size_t n_found, n_agreed;

static size_t
pick(size_t low, size_t high)
{
    return low + random() % (high - low + 1);
}

/* Small alphabets make near misses.  This one has the neighbors of letters. */
static void
fill(uint8_t *p, size_t n, size_t alphabet)
{
    static const uint8_t symbols[] = "aAb\0Zz@`[{ \xc1\xe1\xffqQ";

    for (size_t i = 0; i < n; i++) {
        p[i] = alphabet > 16 ? pick(0, 255) : symbols[pick(0, alphabet - 1)];
    }
}

static void
make_set(size_t n, size_t shortest, size_t longest, size_t alphabet)
{
    while (n_patterns) {
        free((void *) patterns[--n_patterns].bytes);
    }
    for (; n_patterns < n; n_patterns++) {
        size_t len = n_patterns ? pick(shortest, longest) : shortest;
        uint8_t *bytes = malloc(len);

        fill(bytes, len, alphabet);
        if (n_patterns && !pick(0, 3)) { /* All but a byte of another. */
            const struct evs_pattern *p = &patterns[pick(0, n_patterns - 1)];

            memcpy(bytes, p->bytes, len < p->len ? len : p->len);
            fill(bytes + pick(0, len - 1), 1, alphabet);
        }
        patterns[n_patterns] = (struct evs_pattern) {bytes, len, pick(0, 1)};
    }
    evs_vpatch_destroy(matcher);
    matcher = evs_vpatch_compile(patterns, n, variant);
}

static void
plant(uint8_t *at, const struct evs_pattern *p)
{
    for (size_t i = 0; i < p->len; i++) {
        at[i] = p->nocase && pick(0, 1) ? toupper(p->bytes[i]) : p->bytes[i];
    }
}

static uint64_t
key(uint64_t text, uint64_t pattern, uint64_t end)
{
    return text << 40 | pattern << 20 | end;
}

static void
collect(const struct evs_match *m, size_t n, void *aux)
{
    (void) aux;
    for (; n--; m++) {
        if (n_found == MAX_MATCHES) {
            errx(EXIT_FAILURE, "too many matches");
        }
        found[n_found++] = key(m->text, m->pattern, m->end);
    }
}

static int
compare(const void *a, const void *b)
{
    return (*(uint64_t *) a > *(uint64_t *) b)
           - (*(uint64_t *) a < *(uint64_t *) b);
}

static bool
ends_at(const struct evs_text *t, const struct evs_pattern *p, int end)
{
    int i = end - p->len;

    for (int j = 0; j < p->len && i >= -t->before_len; i++, j++) {
        uint8_t c = i < 0 ? t->before[t->before_len + i] : t->data[i];

        if (p->nocase ? tolower(c) != tolower(p->bytes[j])
                      : c != p->bytes[j]) {
            return false;
        }
    }
    return i == end;
}

static void
check(const struct evs_text *texts, size_t n_texts)
{
    size_t n = 0;

    n_found = 0;
    evs_vpatch_scan(matcher, scratch, texts, n_texts, collect, NULL);
    qsort(found, n_found, sizeof *found, compare);
    for (size_t t = 0; t < n_texts; t++) {
        for (size_t p = 0; p < n_patterns; p++) {
            for (int end = 1; end <= texts[t].len; end++) {
                if (ends_at(&texts[t], &patterns[p], end)
                    && (n == n_found || found[n++] != key(t, p, end))) {
                    errx(EXIT_FAILURE, "text %zu, pattern %zu of %zu, end %d",
                         t, p, n_patterns, end);
                }
            }
        }
    }
    if (n != n_found) {
        errx(EXIT_FAILURE, "%zu false matches", n_found - n);
    }
    n_agreed += n;
}

/* Slides a pattern of each length over every offset, at every alignment, and
 * then over every cut between 'before' and 'data'. */
static void
check_slide(void)
{
    static const size_t lengths[] = {1, 2,  3,  4,  5,  6,  7,   8,
                                     9, 16, 31, 32, 33, 65, 1024};

    for (size_t i = 0; i < 2 * sizeof lengths / sizeof *lengths; i++) {
        size_t len = lengths[i / 2];

        /* The larger set is too many for the short filter alone. */
        make_set(i % 2 ? 70 : 1, len, len, 256);
        for (size_t align = 0; align < 64; align++) {
            for (size_t offset = 0; offset < 70; offset++) {
                size_t size = offset + len + (offset + align) % 3;
                uint8_t *block = malloc(align + size);

                fill(block, align + size, 256);
                plant(block + align + offset, &patterns[0]);
                if (len < 100 || offset == align) {
                    check(&(struct evs_text) {block + align, .len = size}, 1);
                }
                free(block);
            }
        }
        for (size_t cut = 0; cut < len; cut++) {
            uint8_t *block = malloc(len);

            plant(block, &patterns[0]);
            check(&(struct evs_text) {block + cut, block, len - cut, cut}, 1);
            check((struct evs_text[]) {{block, .len = cut},
                                       {block + cut, .len = len - cut}},
                  2);
            free(block);
        }
    }
}

static void
check_batch(size_t n, size_t longest, size_t alphabet)
{
    static struct evs_text texts[1000];

    for (size_t i = 0; i < n; i++) {
        size_t before = pick(0, 3) ? 0 : pick(0, longest < 99 ? 9 : 1023);
        size_t size = before + (i ? pick(0, longest) : longest);
        uint8_t *block = malloc(size + !size);

        fill(block, size, alphabet);
        for (size_t j = 0; j <= size / 40; j++) {
            const struct evs_pattern *p = &patterns[pick(0, n_patterns - 1)];

            if (p->len <= size) {
                plant(block + pick(0, size - p->len), p);
            }
        }
        texts[i] =
            (struct evs_text) {block + before, block, size - before, before};
    }
    check(texts, n);
    for (size_t i = 0; i < n; i++) {
        free((void *) texts[i].before);
    }
}

static void
check_random(void)
{
    for (int i = 0; i < 150; i++) {
        size_t alphabet = (size_t[]) {2, 4, 16, 256}[pick(0, 3)];
        size_t shortest = pick(1, 9);
        size_t n = (size_t[]) {3, 30, 64, 65, 200}[pick(0, 4)];

        make_set(n, shortest, pick(0, 4) ? shortest + 12 : 1024, alphabet);
        check_batch(pick(1, 8), 1500, alphabet);
        check_batch(32, pick(1, 90), alphabet);
    }
    make_set(4096, 4, 12, 4);
    check_batch(4, 1500, 4);
    for (size_t alphabet = 1; alphabet <= 256; alphabet *= 16) {
        make_set(alphabet == 1 ? 8 : 100, 1, 40, alphabet);
        check_batch(2, EVS_VPATCH_MAX_TEXT, alphabet);
        check_batch(1000, 3, alphabet);
    }
}

static void
check_guard(void)
{
    const size_t page = 65536;
    uint8_t *map =
        mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *start = map + page;

    if (mprotect(start, page, PROT_READ | PROT_WRITE)) {
        err(EXIT_FAILURE, "mprotect");
    }
    make_set(100, 1, 12, 4);
    fill(start, page, 4);
    for (size_t n = 0; n < 300; n++) {
        uint8_t *last = start + page - n;

        check((struct evs_text[]) {{start, last, n, n}, {last, start, n, n}},
              2);
    }
}

/* Feeds damaged images and packets to the layers above the matcher, which must
 * stay within them.  Counts the hits. */
static void
check_damage(void)
{
    static const uint8_t image[] = "EVSP\0\0\0\2"
                                   "\0\0\0\1\3\0\1\2\0\1\xff\xff\0\1a\x80\1z"
                                   "\0\0\0\2\1\0\0\1\0\2ab";
    struct evs_sigset_scratch *s = evs_sigset_scratch_create();
    struct evs_tcp_table *table = evs_tcp_table_create();

    for (int i = 0; i < 600; i++) {
        size_t size = i < sizeof image ? i : sizeof image - 1;
        uint8_t *copy = memcpy(malloc(size + !size), image, size);
        struct evs_sigset *set;

        fill(copy + pick(0, size - !!size), i >= sizeof image,
             i % 2 ? 4 : 256);
        bool refused = evs_sigset_compile(copy, size, variant, &set);
        free(copy);
        if (i < sizeof image && refused != (i < sizeof image - 1)) {
            errx(EXIT_FAILURE, "wrong verdict on %d bytes of the image", i);
        }

        for (int j = 0; set && j < 300; j++) {
            size_t len = pick(1, 120);
            uint8_t *ip = malloc(len);
            uint8_t header[41] = {j % 2 ? 0x45 : 0x60};
            struct evs_sigset_result result;
            struct evs_packet packet;

            header[j % 2 ? 9 : 6] = (uint8_t[]) {6, 17, 0, 44, 51}[pick(0, 4)];
            header[40] = 6;
            header[j % 2 ? 3 : 5] = j % 2 ? len : len - 40;
            fill(ip, len, 16);
            memcpy(ip, header, len < 20 ? len : j % 2 || len < 41 ? 20 : 41);
            fill(ip + pick(0, len - 1), 1, 256);
            evs_packet_init(&packet, ip, len, !(j % 2));
            evs_sigset_match(set, s, table, 0, &packet, 1, &result);
            n_agreed += result.n_hits;
            free(ip);
        }
        evs_sigset_destroy(set);
    }
    evs_sigset_scratch_destroy(s);
    evs_tcp_table_destroy(table);
}

int
main(int argc, char *argv[])
{
    while (argc == 3 && strcmp(evs_vpatch_variant_name(variant), argv[2])) {
        variant++;
    }
    if (!evs_vpatch_variant_available(variant)) {
        puts("unavailable");
        return EXIT_SUCCESS;
    }

    scratch = evs_vpatch_scratch_create();
    if (!strcmp(argv[1], "slide")) {
        check_slide();
    } else if (!strcmp(argv[1], "random")) {
        check_random();
    } else if (!strcmp(argv[1], "guard")) {
        check_guard();
    } else if (!strcmp(argv[1], "damage")) {
        check_damage();
    }
    printf("%zu\n", n_agreed);
    return EXIT_SUCCESS;
}
