/* SPDX-License-Identifier: Apache-2.0 */

/* adversary PATTERNS OUTPUT COUNT SIZE hit|miss: writes the costliest payloads
 * that it can find for a set, knowing the matcher's tables.  The files are as
 * in records.h.  With "miss", it shuns real matches.
 *
 * It climbs hills: it pastes in a piece of a pattern, repeats a piece of the
 * payload or flips a bit, and keeps the change unless the matcher then has
 * less to do. */

#include "evs-vpatch-private.h"
#include "records.h"

#define TRIES_PER_BYTE 40
#define MAX_PIECE 16

static const struct evs_vpatch *vp;
static int match_worth;

static bool
matches(const struct vp_node *node, const uint8_t *text)
{
    struct vp_literal literal = vp->literals[node->pattern];

    for (size_t i = 0; i < node->len; i++) {
        if ((literal.nocase ? vp_lower(text[i]) : text[i])
            != vp->bytes[literal.start + i]) {
            return false;
        }
    }
    return true;
}

/* These return work in rough units of a cycle. */
static int
walk(uint32_t next, const uint8_t *p)
{
    int work = 3;

    while (next) {
        const struct vp_node *node = vp_node_at(vp->nodes, next);
        uint64_t word = vp_load64(p + node->offset);

        work += 7;
        if ((word & node->mask) == node->value) {
            work += matches(node, p - node->anchor) ? match_worth : 12;
        }
        next = vp_next(node, word);
    }
    return work;
}

static int
work_near(const uint8_t *payload, int from, int to)
{
    int work = 0;

    for (int i = from - VP_WINDOW; i < to + VP_WINDOW; i++) {
        const uint8_t *p = payload + i;

        if (vp->words && i % (int) vp->stride == 0 && vp_passes_long(vp, p)) {
            work += walk(vp->long_heads[vp_hash(vp, p) >> vp->head_shift], p);
        }
        if (vp->short_heads && vp_passes_short(vp, p)) {
            work += walk(vp->short_heads[vp_load16(p)], p);
        }
    }
    return work;
}

static void
try_change(uint8_t *payload, int size, const struct records *patterns)
{
    const struct evs_pattern *p = &patterns->items[random() % patterns->n];
    int at = random() % size;
    int len = 1 + random() % MAX_PIECE;
    uint8_t old[MAX_PIECE];

    len = len < size - at ? len : size - at;
    memcpy(old, payload + at, len);

    int before = work_near(payload, at, at + len);
    if (random() % 4 == 0) {
        payload[at] ^= 1 << random() % 8;
    } else if (random() % 2) {
        int start = random() % 2 ? 0 : random() % p->len;

        memcpy(payload + at, p->bytes + start,
               len < p->len - start ? len : p->len - start);
    } else {
        const uint8_t *from =
            payload + (random() % 2 ? random() % size : at - 1 - random() % 4);

        for (int i = 0; i < len; i++) {
            payload[at + i] = from[i];
        }
    }
    if (work_near(payload, at, at + len) < before) {
        memcpy(payload + at, old, len);
    }
}

int
main(int argc, char *argv[])
{
    static uint8_t buffer[VP_MARGIN + UINT16_MAX + VP_MARGIN];
    uint8_t *payload = buffer + VP_MARGIN;
    static struct records patterns;

    if (argc != 6) {
        errx(EXIT_FAILURE,
             "usage: adversary PATTERNS OUTPUT COUNT SIZE hit|miss");
    }
    match_worth = strcmp(argv[5], "hit") ? -10000 : 15;
    read_records(argv[1], &patterns);
    if (!patterns.n) {
        errx(EXIT_FAILURE, "%s: no patterns", argv[1]);
    }
    vp = must(evs_vpatch_compile(patterns.items, patterns.n,
                                 evs_vpatch_best_variant()),
              "compile");

    FILE *output = must(fopen(argv[2], "wb"), argv[2]);
    uint16_t size = strtoul(argv[4], NULL, 10);
    for (long count = strtol(argv[3], NULL, 10); count > 0; count--) {
        memset(payload, 0, size);
        for (int i = 0; i < TRIES_PER_BYTE * size; i++) {
            try_change(payload, size, &patterns);
        }
        write_record(output, payload, size);
    }
    return fclose(output) ? EXIT_FAILURE : EXIT_SUCCESS;
}
