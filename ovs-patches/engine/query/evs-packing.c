/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-packing.h"

#include <stdlib.h>

#define MAX_SENDERS 4096
#define N_BUCKETS 1024

/* Timers send at most this many datagrams to a target, and then pause. */
#define BURST 64

/* One sender's events.  It lasts for one delay, and is emptied when full. */
struct parcel {
    struct parcel *next_in_bucket, *younger;
    struct evs_origin from;
    int64_t due;
    size_t n;
    struct evs_series series;
    uint8_t payload[];
};

struct parcels {
    struct parcel *oldest, *youngest;
    size_t n;
    struct parcel *buckets[N_BUCKETS];
};

static struct parcel **
find_bucket(struct parcels *all, const struct evs_origin *from)
{
    const struct evs_peer *peer = &from->peer;
    uint64_t hash = evs_hash_words(
        evs_hash_words(evs_get_le64(peer->ip), evs_get_le64(peer->ip + 8)),
        evs_get_be16(peer->port));

    return &all->buckets[hash % N_BUCKETS];
}

static bool
is_same_origin(const struct evs_origin *a, const struct evs_origin *b)
{
    return !memcmp(&a->peer, &b->peer, sizeof a->peer) && a->port == b->port
           && a->tos == b->tos && !memcmp(a->tags, b->tags, sizeof a->tags);
}

static void
free_oldest(const struct evs_packing *packing)
{
    struct parcels *all = packing->up.state->own;
    struct parcel *parcel = all->oldest;
    struct parcel **link = find_bucket(all, &parcel->from);

    while (*link != parcel) {
        link = &(*link)->next_in_bucket;
    }
    *link = parcel->next_in_bucket;
    all->oldest = parcel->younger;
    all->n--;
    evs_state_free(parcel, sizeof *parcel + packing->size);
}

static void
packing_start(struct evs_claimant *claimant)
{
    claimant->state->own = evs_xzalloc(sizeof(struct parcels));
}

static void
packing_stop(struct evs_claimant *claimant)
{
    struct parcels *all = claimant->state->own;

    while (all->oldest) {
        free_oldest(EVS_CONTAINER_OF(claimant, struct evs_packing, up));
    }
    free(all);
}

static const struct evs_state_class packing_class = {packing_start,
                                                     packing_stop};

/* Returns how the events of 'target' are packed, or NULL if they are not. What
 * is held outlasts the program, unless the next one packs in another way. */
struct evs_packing *
evs_packing_read(struct evs_reader *r, const struct evs_target *target)
{
    r->shape = target->resolved;

    int64_t delay = evs_read_duration(r);
    if (!delay) {
        return NULL;
    }

    struct evs_packing *packing = evs_reader_alloc(r, 1, sizeof *packing);
    const void *options;

    packing->target = target;
    packing->delay = delay;
    packing->size = evs_read_uint(r, EVS_MAX_PACKED);
    packing->format = evs_format_read(r, &options);
    if (!packing->format->can_pack) {
        evs_reader_fail(r, "a stream's format cannot be coalesced");
    }
    evs_reader_shape(r, &packing->size, sizeof packing->size);
    evs_state_claim(&r->program->claims, &packing->up, &packing_class,
                    target->name, r->shape);

    packing->next = r->program->packings;
    r->program->packings = packing;
    r->program->needs_clock = true;
    return packing;
}

static void
send_parcel(const struct evs_packing *packing, struct evs_run *run,
            size_t packet, struct parcel *parcel)
{
    if (parcel->n) {
        evs_datagram_send(run->outlet, packet, &parcel->from,
                          &packing->target->peer, parcel->payload, parcel->n);
        parcel->n = 0;
        parcel->series.is_used = false;
    }
}

static void
send_oldest(const struct evs_packing *packing, struct evs_run *run)
{
    struct parcels *all = packing->up.state->own;

    send_parcel(packing, run, EVS_NO_PACKET, all->oldest);
    free_oldest(packing);
}

/* Returns NULL if there is no memory for it. */
static struct parcel *
open_parcel(const struct evs_packing *packing, struct evs_run *run,
            const struct evs_origin *from)
{
    struct parcels *all = packing->up.state->own;

    if (all->n == MAX_SENDERS) {
        send_oldest(packing, run);
    }

    struct parcel *parcel = evs_state_alloc(sizeof *parcel + packing->size);
    if (parcel) {
        struct parcel **bucket = find_bucket(all, from);

        parcel->from = *from;
        parcel->due = run->now.steady + packing->delay;
        parcel->next_in_bucket = *bucket;
        *bucket = parcel;
        *(all->oldest ? &all->youngest->younger : &all->oldest) = parcel;
        all->youngest = parcel;
        all->n++;
    }
    return parcel;
}

/* Takes the events in the 'n' bytes of 'payload', which 'packet' of 'run' gave
 * rise to.  Returns false if the caller is to send them now, by themselves;
 * then the sender's earlier events have been sent. */
bool
evs_packing_add(const struct evs_target *target, struct evs_run *run,
                size_t packet, const struct evs_origin *from,
                const uint8_t *payload, size_t n)
{
    const struct evs_packing *packing = target->packing;
    struct evs_state *state = packing->up.state;
    struct evs_series series;

    series.is_used = false;
    bool fits = n && n <= packing->size
                && packing->format->can_pack(payload, n, &series);

    evs_lock(&state->lock);
    struct parcel *parcel = *find_bucket(state->own, from);
    while (parcel && !is_same_origin(&parcel->from, from)) {
        parcel = parcel->next_in_bucket;
    }

    if (!parcel) {
        parcel = fits ? open_parcel(packing, run, from) : NULL;
    } else if (parcel->n) {
        bool lacks_end = parcel->payload[parcel->n - 1] != '\n';

        if (!fits || parcel->n + lacks_end + n > packing->size
            || evs_series_overlap(&parcel->series, &series)) {
            send_parcel(packing, run, packet, parcel);
        } else if (lacks_end) {
            parcel->payload[parcel->n++] = '\n';
        }
    }

    if (parcel && fits) {
        memcpy(&parcel->payload[parcel->n], payload, n);
        parcel->n += n;
        evs_series_merge(&parcel->series, &series);
    }
    evs_unlock(&state->lock);
    return parcel && fits;
}

/* Sends what is due at 'now', and returns when to call this next.  That is
 * within one delay, because a thread that adds an event cannot wake the
 * caller. */
int64_t
evs_packing_tick(const struct evs_packing *packing, struct evs_run *run,
                 int64_t now, enum evs_tick tick)
{
    struct evs_state *state = packing->up.state;
    struct parcels *all = state->own;
    bool is_live = tick == EVS_TICK_LIVE;
    int64_t next = is_live ? now + packing->delay : EVS_NEVER;

    if (!is_live && evs_state_has_moved(&packing->up, run)) {
        return EVS_NEVER;
    }

    evs_lock(&state->lock);
    for (size_t i = 0; all->oldest; i++) {
        if (is_live && all->oldest->due > now) {
            next = all->oldest->due;
            break;
        } else if (i == BURST) {
            next = now + (evs_clock_is_manual() ? 0 : EVS_MSEC);
            break;
        }
        send_oldest(packing, run);
    }
    evs_unlock(&state->lock);
    return next;
}
