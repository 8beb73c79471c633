/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-reassembly.h"

#include <stdlib.h>

#define MAX_DATAGRAMS 256
#define MAX_FRAGMENTS 128 /* Of a datagram. */
#define TIMEOUT EVS_SECOND

#define MAX_HEADERS (14 + EVS_MAX_TAGS_LEN + 40)

/* What the fragments of a datagram have in common.  It has no padding. */
struct datagram_id {
    uint8_t src[16], dst[16];
    uint8_t number[4];
    uint8_t tags[EVS_MAX_TAGS_LEN];
    uint8_t ipv6;
};

struct fragment {
    struct fragment *next; /* In the order of arrival. */
    uint32_t port;
    uint32_t size;    /* Of 'frame'. */
    uint32_t ip_len;  /* Of the IP packet in it. */
    uint32_t data_at; /* Where its share of the datagram is in 'frame'... */
    uint32_t offset, len; /* ...and in the datagram. */
    bool is_last;
    uint8_t frame[];
};

struct datagram {
    struct datagram *next; /* In the order of arrival. */
    struct datagram_id id;
    struct evs_origin from;
    int64_t due;

    uint8_t port[2];
    bool has_port;
    bool is_passing; /* None of its fragments is held, or will be. */

    struct fragment *fragments;
    size_t n_fragments;
    size_t n_bytes, len; /* 'len' is 0 until the last fragment has come. */
};

/* A whole datagram, as a batch of one for a listener. */
struct whole {
    struct evs_outlet up;
    struct evs_outlet *outlet;
    size_t packet; /* The fragment that completed it, in 'outlet'. */
    struct evs_frame frame;
    bool is_diverted;
    bool has_changed;
};

static void
free_fragments(struct datagram *d)
{
    while (d->fragments) {
        struct fragment *f = d->fragments;

        d->fragments = f->next;
        evs_state_free(f, sizeof *f + f->size);
    }
}

static void
datagram_destroy(struct datagram *d)
{
    free_fragments(d);
    evs_state_free(d, sizeof *d);
}

static void
reassembly_stop(struct evs_claimant *claimant)
{
    for (struct datagram *d = claimant->state->own, *next; d; d = next) {
        next = d->next;
        datagram_destroy(d);
    }
}

static const struct evs_state_class reassembly_class = {.stop =
                                                            reassembly_stop};
static const struct evs_state_class counters_class;

/* Call once 'p' has its listeners. */
void
evs_reassembly_claim(struct evs_program *p)
{
    evs_state_claim(&p->claims, &p->reassembly, &reassembly_class,
                    (struct evs_string) {(const uint8_t *) "", 0},
                    !p->listener_names.n);
    for (size_t i = 0; i < p->listener_names.n; i++) {
        evs_state_claim(&p->claims, &p->listeners[i].fragments,
                        &counters_class, p->listener_names.values[i].text, 0);
    }
}

/* Returns the listener at the address of 'id' and at 'port', or at any port if
 * that is NULL.  Returns NULL if there is none. */
static const struct evs_listener *
find_listener(const struct evs_program *p, const struct datagram_id *id,
              const uint8_t *port)
{
    for (size_t i = 0; i < p->listener_names.n; i++) {
        const struct evs_listener *l = &p->listeners[i];

        if (l->ipv6 == id->ipv6 && !memcmp(l->peer.ip, id->dst, sizeof id->dst)
            && (!port || !memcmp(l->peer.port, port, 2))) {
            return l;
        }
    }
    return NULL;
}

static const struct evs_listener *
get_listener(const struct evs_run *run, const struct datagram *d)
{
    return find_listener(run->program, &d->id, d->has_port ? d->port : NULL);
}

/* No host is there to get anything, if the switch answers for the address. */
static bool
has_host(const struct evs_run *run, const struct datagram_id *id)
{
    const struct evs_listener *l = find_listener(run->program, id, NULL);

    return !l || !l->is_virtual;
}

/* Sends on the fragments of 'd' that are held, as if from where 'packet' came.
 */
static void
release(struct evs_run *run, struct datagram *d, size_t packet)
{
    struct evs_outlet *outlet = run->outlet;

    if (has_host(run, &d->id)) {
        for (const struct fragment *f = d->fragments; f; f = f->next) {
            memcpy(outlet->emit(outlet, f->size, packet, f->port), f->frame,
                   f->size);
        }
    }
    free_fragments(d);
}

/* Lets all of 'd' go on unjudged. */
static void
give_up(struct evs_run *run, struct datagram *d, size_t packet)
{
    const struct evs_listener *l = get_listener(run, d);

    if (l && !d->is_passing) {
        evs_count(&l->fragments, run, EVS_UNASSEMBLED, 1);
    }
    release(run, d, packet);
    d->is_passing = true;
}

static void
expire_oldest(struct evs_run *run)
{
    struct evs_state *state = run->program->reassembly.state;
    struct datagram *d = state->own;

    state->own = d->next;
    give_up(run, d, EVS_NO_PACKET);
    datagram_destroy(d);
}

/* Describes 'packet', which is in 'frame'.  Returns false unless it is a
 * fragment of UDP with no other extension header before its own. */
static bool
read_fragment(const struct evs_packet *packet, const struct evs_frame *frame,
              struct datagram_id *id, struct evs_origin *from,
              struct fragment *f)
{
    const uint8_t *l3 = packet->l3;
    size_t header_len;

    if (!packet->fragment
        || (packet->ipv6 ? l3[6] != IPPROTO_FRAGMENT || l3[40] != IPPROTO_UDP
                         : l3[9] != IPPROTO_UDP)) {
        return false;
    }

    evs_origin_init(from, frame, packet);
    *id = (struct datagram_id) {.ipv6 = packet->ipv6};
    memcpy(id->src, from->peer.ip, sizeof id->src);
    memcpy(id->tags, from->tags, sizeof id->tags);
    *f = (struct fragment) {.port = frame->port};
    if (packet->ipv6) {
        memcpy(id->dst, &l3[24], 16);
        memcpy(id->number, &l3[44], 4);
        header_len = 48;
        f->ip_len = 40 + evs_get_be16(&l3[4]);
        f->offset = evs_get_be16(&l3[42]) & 0xfff8;
        f->is_last = !(l3[43] & 1);
    } else {
        memcpy(id->dst, &l3[16], 4);
        memcpy(id->number, &l3[4], 2);
        header_len = (size_t) (l3[0] & 15) * 4;
        f->ip_len = evs_get_be16(&l3[2]);
        f->offset = (evs_get_be16(&l3[6]) & 0x1fff) * 8;
        f->is_last = !(l3[6] & 0x20);
    }
    f->size = l3 - frame->data + f->ip_len;
    f->data_at = l3 - frame->data + header_len;
    f->len = f->ip_len - header_len;
    return true;
}

/* Returns the link to the datagram 'id', which it adds if need be, or NULL if
 * there is no memory. */
static struct datagram **
find_datagram(struct evs_run *run, const struct datagram_id *id,
              const struct evs_origin *from)
{
    struct datagram **first =
        (struct datagram **) &run->program->reassembly.state->own;
    struct datagram **link = first;
    size_t n = 0;

    for (; *link; link = &(*link)->next, n++) {
        if (!memcmp(&(*link)->id, id, sizeof *id)) {
            return link;
        }
    }
    if (n == MAX_DATAGRAMS) {
        expire_oldest(run);
    }

    struct datagram *d = *link = evs_state_alloc(sizeof *d);
    if (!d) {
        return NULL;
    }
    d->id = *id;
    d->from = *from;
    d->due = evs_clock_now().steady + TIMEOUT;
    return link;
}

/* Holds a copy of 'f', which is in 'frame'.  Returns false if it cannot be
 * part of 'd', or if there is no room.  A repeated fragment is not held again.
 */
static bool
hold(struct datagram *d, const struct fragment *f, const uint8_t *frame)
{
    size_t end = f->offset + f->len;
    struct fragment **link = &d->fragments;

    for (; *link; link = &(*link)->next) {
        const struct fragment *old = *link;

        if (old->offset == f->offset && old->len == f->len
            && old->is_last == f->is_last) {
            return !memcmp(&old->frame[old->data_at], &frame[f->data_at],
                           f->len);
        } else if (old->offset < f->offset
                       ? old->is_last || old->offset + old->len > f->offset
                       : f->is_last || end > old->offset) {
            return false;
        }
    }
    if (!f->len || (!f->is_last && f->len % 8) || end > 8 + EVS_MAX_PAYLOAD
        || d->n_fragments == MAX_FRAGMENTS
        || !(*link = evs_state_alloc(sizeof *f + f->size))) {
        return false;
    }
    **link = *f;
    memcpy((*link)->frame, frame, f->size);
    d->n_fragments++;
    return true;
}

static struct whole *
whole_cast(struct evs_outlet *outlet)
{
    return EVS_CONTAINER_OF(outlet, struct whole, up);
}

static struct evs_frame
whole_get(struct evs_outlet *outlet, size_t i EVS_UNUSED)
{
    return whole_cast(outlet)->frame;
}

static void
whole_shorten(struct evs_outlet *outlet, size_t i EVS_UNUSED,
              size_t size EVS_UNUSED)
{
    whole_cast(outlet)->has_changed = true;
}

static void
whole_set_queue(struct evs_outlet *outlet, size_t i EVS_UNUSED, uint32_t queue)
{
    struct whole *w = whole_cast(outlet);

    w->outlet->set_queue(w->outlet, w->packet, queue);
}

static uint8_t *
whole_divert(struct evs_outlet *outlet, size_t i EVS_UNUSED,
             uint32_t route EVS_UNUSED)
{
    struct whole *w = whole_cast(outlet);

    w->is_diverted = true;
    return w->frame.data;
}

static uint8_t *
whole_emit(struct evs_outlet *outlet, size_t size, size_t i, uint32_t port)
{
    struct whole *w = whole_cast(outlet);

    return w->outlet->emit(w->outlet, size, i == EVS_NO_PACKET ? i : w->packet,
                           port);
}

/* Runs 'l' on 'packet', which is 'd' in the frame of 'w'.  If that changes,
 * sends it on in fragments of up to 'mtu'. */
static void
judge(struct evs_run *run, const struct evs_listener *l, struct datagram *d,
      struct whole *w, const struct evs_packet *packet, size_t mtu)
{
    struct evs_origin from;
    struct evs_peer to = {0};

    run->outlet = &w->up;
    bool stays = evs_listener_run(l, run, packet, 1);
    run->outlet = w->outlet;

    evs_origin_init(&from, &w->frame, packet);
    if (w->is_diverted
        || (stays && (w->has_changed || from.tos != d->from.tos))) {
        from.mtu = mtu < UINT16_MAX ? mtu : UINT16_MAX;
        memcpy(to.mac, w->frame.data, sizeof to.mac);
        memcpy(to.ip, &packet->l3[from.ipv6 ? 24 : 16], from.ipv6 ? 16 : 4);
        memcpy(to.port, &packet->l4[2], sizeof to.port);
        evs_datagram_send(w->outlet, w->packet, &from, &to, packet->payload,
                          evs_get_be16(&packet->l4[4]) - 8);
    } else if (stays) {
        release(run, d, w->packet);
    }
}

/* Deals with 'd', which packet 'i' has completed. */
static void
complete(struct evs_run *run, struct datagram *d, size_t i)
{
    const struct evs_listener *l = get_listener(run, d);
    uint8_t *frame = l ? evs_state_alloc(MAX_HEADERS + d->len) : NULL;
    if (!frame) {
        give_up(run, d, i);
        return;
    }

    struct evs_peer to = l->peer;
    memcpy(to.mac, d->fragments->frame, sizeof to.mac);

    /* The frame's size is the largest fragment's, which is known to fit. */
    uint8_t *udp = evs_datagram_put_headers(frame, &d->from, &to, d->len);
    uint8_t *l3 = udp - (l->ipv6 ? 40 : 20);
    size_t mtu = l->ipv6 ? 1280 : 576;
    for (const struct fragment *f = d->fragments; f; f = f->next) {
        memcpy(&udp[f->offset], &f->frame[f->data_at], f->len);
        mtu = f->ip_len > mtu ? f->ip_len : mtu;
    }

    struct evs_packet packet;
    struct whole w = {
        .up = {.get = whole_get,
               .shorten = whole_shorten,
               .set_queue = whole_set_queue,
               .divert = whole_divert,
               .emit = whole_emit},
        .outlet = run->outlet,
        .packet = i,
        .frame = {frame, l3 - frame + mtu, d->from.port},
    };
    evs_packet_init(&packet, l3, udp + d->len - l3, l->ipv6);
    if (packet.payload && evs_datagram_is_intact(&packet)) {
        evs_count(&l->fragments, run, EVS_REASSEMBLED, 1);
        judge(run, l, d, &w, &packet, mtu);
    } else {
        give_up(run, d, i);
    }
    evs_state_free(frame, MAX_HEADERS + d->len);
}

/* Returns true if packet 'i' of 'run' goes on as it would have. */
static bool
take(struct evs_run *run, const struct evs_packet *packet, size_t i)
{
    struct evs_state *state = run->program->reassembly.state;
    struct evs_frame frame = run->outlet->get(run->outlet, i);
    struct datagram_id id;
    struct evs_origin from;
    struct fragment f;

    if (!read_fragment(packet, &frame, &id, &from, &f)) {
        return true;
    }

    evs_lock(&state->lock);
    struct datagram **link = find_datagram(run, &id, &from);
    if (!link) {
        evs_unlock(&state->lock);
        return has_host(run, &id);
    }

    struct datagram *d = *link;
    if (!f.offset && f.len >= 8 && !d->has_port) {
        memcpy(d->port, &frame.data[f.data_at + 2], sizeof d->port);
        d->has_port = true;
    }

    size_t n_fragments = d->n_fragments;
    if (d->is_passing || !get_listener(run, d) || !hold(d, &f, frame.data)) {
        give_up(run, d, i);
    }
    if (d->is_passing || d->n_fragments > n_fragments) {
        d->n_bytes += f.len;
        d->len = f.is_last ? f.offset + f.len : d->len;
    }

    bool is_passing = d->is_passing;
    bool is_complete = d->len && d->n_bytes == d->len;
    if (is_complete) {
        *link = d->next;
    }
    evs_unlock(&state->lock);

    if (is_complete) {
        if (!is_passing) {
            complete(run, d, i);
        }
        datagram_destroy(d);
    }
    return is_passing && has_host(run, &id);
}

/* Takes in the fragments among the 'n' <= 32 'packets', which are those of
 * 'run''s outlet.  Returns a bitmap of those that go on as they would have. */
uint32_t
evs_reassembly_run(struct evs_run *run, const struct evs_packet packets[],
                   size_t n)
{
    uint32_t staying = 0;

    for (size_t i = 0; i < n; i++) {
        staying |= evs_row_if(take(run, &packets[i], i), i);
    }
    return staying;
}

/* Gives up on what is overdue at 'now', and returns when to call this next. */
int64_t
evs_reassembly_tick(struct evs_run *run, int64_t now, enum evs_tick tick)
{
    struct evs_state *state = run->program->reassembly.state;
    bool is_live = tick == EVS_TICK_LIVE;
    const struct datagram *d;

    if (!is_live && evs_state_has_moved(&run->program->reassembly, run)) {
        return EVS_NEVER;
    }

    evs_lock(&state->lock);
    while ((d = state->own) && (!is_live || d->due <= now)) {
        expire_oldest(run);
    }

    /* A thread that brings a fragment cannot wake the caller. */
    int64_t next = d ? d->due : now + TIMEOUT;
    evs_unlock(&state->lock);
    return is_live && run->program->listener_names.n ? next : EVS_NEVER;
}
