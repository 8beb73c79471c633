/* SPDX-License-Identifier: Apache-2.0 */

/* Keeps the latest datagrams to a target, while someone is asking for them. */

#include <inttypes.h>
#include <stdlib.h>
#include "evs-program.h"

#define RING 1024
#define MAX_KEPT 4096 /* Bytes of a datagram. */

/* How long a question keeps a target watched. */
#define LEASE (5 * EVS_SECOND)

struct ring {
    int64_t until;
    uint64_t n; /* Ever noted. */
    struct sighting {
        int64_t wall;
        struct evs_cell payload;
    } sightings[RING];
};

static void
target_stop(struct evs_claimant *claimant)
{
    struct ring *ring = claimant->state->own;

    for (size_t i = 0; ring && i < RING; i++) {
        evs_cell_clear(&ring->sightings[i].payload);
    }
    free(ring);
}

const struct evs_state_class evs_target_class = {.stop = target_stop};

/* Keeps the 'n' bytes of 'payload' if 'target' is watched. */
void
evs_watch_note(const struct evs_target *target, const uint8_t *payload,
               size_t n)
{
    struct evs_state *state = target->up.state;
    struct ring *ring = __atomic_load_n(&state->own, __ATOMIC_ACQUIRE);

    if (ring) {
        struct evs_time now = evs_clock_now();

        evs_lock(&state->lock);
        if (now.steady < ring->until) {
            struct sighting *s = &ring->sightings[ring->n++ % RING];
            struct evs_string text = {payload, n < MAX_KEPT ? n : MAX_KEPT};

            s->wall = now.wall;
            evs_cell_set_text(&s->payload, text);
        }
        evs_unlock(&state->lock);
    }
}

/* Writes the datagrams of 'ring' from number 'from' on.  The lock is held for
 * one at a time, since packets wait for it. */
static void
write_sightings(struct evs_state *state, uint64_t from, uint64_t to, FILE *out)
{
    struct ring *ring = state->own;
    uint64_t n_written = 0;

    fputs("\"datagrams\":[", out);
    for (uint64_t i = to - from > RING ? to - RING : from; i < to; i++) {
        const struct sighting *s = &ring->sightings[i % RING];
        uint8_t copy[MAX_KEPT];

        evs_lock(&state->lock);
        struct evs_string text = evs_cell_get(&s->payload, EVS_TEXT).text;
        bool kept = ring->n - i <= RING && text.data;
        int64_t wall = s->wall;
        if (kept) {
            memcpy(copy, text.data, text.len);
        }
        evs_unlock(&state->lock);

        if (kept) {
            fprintf(out,
                    "%s{\"time\":%.6f,\"payload\":", n_written++ ? "," : "",
                    (double) wall / EVS_SECOND);
            evs_json_put_string(out, copy, text.len);
            putc('}', out);
        }
    }
    fprintf(out, "],\"missed\":%" PRIu64 ",\"next\":%" PRIu64,
            to - from - n_written, to);
}

/* Answers "watch TARGET NEXT" with the datagrams from number NEXT on, or with
 * none if that is past the end.  Returns false if 'question' is another. */
bool
evs_watch_answer(struct evs_program *p, const char *question, FILE *out)
{
    const char *name = strncmp(question, "watch ", 6) ? "" : question + 6;
    size_t len = strcspn(name, " ");
    const struct evs_target *target = p->targets;

    while (
        target < &p->targets[p->n_targets]
        && (target->name.len != len || memcmp(target->name.data, name, len))) {
        target++;
    }
    if (target == &p->targets[p->n_targets]) {
        return false;
    }

    struct evs_state *state = target->up.state;
    if (!state->own) {
        __atomic_store_n(&state->own, evs_xzalloc(sizeof(struct ring)),
                         __ATOMIC_RELEASE);
    }

    struct ring *ring = state->own;
    p->watched_until = evs_clock_now().steady + LEASE;
    evs_lock(&state->lock);
    ring->until = p->watched_until;
    uint64_t to = ring->n;
    evs_unlock(&state->lock);
    __atomic_store_n(&p->watched, true, __ATOMIC_RELAXED);

    uint64_t from = strtoull(&name[len], NULL, 10);
    putc('{', out);
    write_sightings(state, from < to ? from : to, to, out);
    putc('}', out);
    return true;
}
