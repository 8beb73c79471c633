/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-deliver.h"

#include "evs-packing.h"

/* Derived events are written this many at a time, to bound the stack. */
#define SLICE 16

EVS_INLINE void
note(const struct evs_run *run, const struct evs_target *target,
     const uint8_t *payload, size_t n)
{
    if (EVS_UNLIKELY(
            __atomic_load_n(&run->program->watched, __ATOMIC_RELAXED))) {
        evs_watch_note(target, payload, n);
    }
}

/* Sends 'n_events' events, as the 'n' bytes at 'payload'. */
static void
send_payload(struct evs_run *run, const struct evs_target *target,
             size_t packet, const struct evs_origin *from,
             const uint8_t *payload, size_t n, size_t n_events)
{
    if (n > EVS_MAX_PAYLOAD) {
        evs_count(&target->up, run, EVS_UNWRITABLE, n_events);
        return;
    }
    note(run, target, payload, n);
    if (target->resolved
        && !(target->packing
             && evs_packing_add(target, run, packet, from, payload, n))) {
        evs_datagram_send(run->outlet, packet, from, &target->peer, payload,
                          n);
    }
    evs_count(&target->up, run, target->resolved ? EVS_SENT : EVS_UNRESOLVED,
              n_events);
}

/* Gives 'origin' a MAC address of the switch's own.  Each port has its own, or
 * MAC learning would see one host that keeps moving. */
void
evs_deliver_sign(const struct evs_program *program, struct evs_origin *origin)
{
    memcpy(origin->peer.mac, program->prefix, sizeof program->prefix);
    origin->peer.mac[4] = origin->port >> 8;
    origin->peer.mac[5] = origin->port;
}

static bool
can_send(const struct evs_peer *from, bool ipv6, const struct evs_target *to)
{
    return ipv6 == to->ipv6 && from->ip[0] && from->ip[0] < (ipv6 ? 255 : 224)
           && memcmp(from->ip, to->peer.ip, sizeof from->ip);
}

/* Turns 'origin', that of an event for 's', into that of an event which the
 * switch makes for 'target'.  That comes from the source's address, as it
 * would from a broker there.  A host drops what claims to be from itself, so
 * failing that it comes from the sender, and failing that from a link-local
 * address. */
static void
adopt_origin(const struct evs_statement *s, const struct evs_run *run,
             const struct evs_target *target, struct evs_origin *origin)
{
    static const uint8_t link_local[2][16] = {{169, 254, 14, 86},
                                              {0xfe, 0x80, [14] = 14, 86}};
    const struct evs_listener *l = s->listener;

    if (can_send(&l->peer, l->ipv6, target)) {
        memcpy(origin->peer.ip, l->peer.ip, sizeof l->peer.ip);
    } else if (!can_send(&origin->peer, origin->ipv6, target)) {
        memcpy(origin->peer.ip, link_local[target->ipv6], sizeof *link_local);
    }
    memcpy(origin->peer.port, l->peer.port, sizeof l->peer.port);
    origin->ipv6 = target->ipv6;
    origin->mtu = EVS_MTU;
    origin->tos = 0;
    evs_deliver_sign(run->program, origin);
}

/* Sends an event that 's' has made from 'row'. */
static void
send_derived(const struct evs_statement *s, struct evs_run *run, size_t row,
             const struct evs_target *target, const uint8_t *payload, size_t n)
{
    size_t packet = EVS_NO_PACKET;
    struct evs_origin origin;

    if (run->n_rows) {
        packet = run->records[row].packet;
        evs_run_get_origin(run, row, &origin);
    } else {
        origin = run->origin;
    }
    adopt_origin(s, run, target, &origin);
    send_payload(run, target, packet, &origin, payload, n, 1);
    run->n_derived++;
}

/* Stores the target of each of 'rows'.  It is the one that scores highest with
 * the row's key, so adding or removing one moves only that one's keys. */
static void
choose_targets(const struct evs_route *route, struct evs_run *run,
               uint64_t rows, uint32_t chosen[EVS_ROWS])
{
    uint64_t hashes[EVS_ROWS] = {0};

    for (size_t k = 0; k < route->n_keys; k++) {
        union evs_value room[EVS_ROWS];
        const union evs_value *values =
            evs_expr_values(route->keys[k], run, rows, room);

        EVS_FOR_EACH_ROW (i, rows) {
            hashes[i] =
                evs_value_hash(values[i], route->keys[k]->type, hashes[i]);
        }
    }

    EVS_FOR_EACH_ROW (i, rows) {
        uint64_t best = 0;

        chosen[i] = route->targets[0];
        for (size_t t = 0; t < route->n_targets; t++) {
            uint32_t target = route->targets[t];
            uint64_t score = hashes[i] ^ run->program->targets[target].seed;

            score = (score ^ score >> 32) * UINT64_C(0x9e3779b97f4a7c15);
            score = (score ^ score >> 32) * UINT64_C(0x9e3779b97f4a7c15);
            chosen[i] = score > best ? target : chosen[i];
            best = score > best ? score : best;
        }
    }
}

static void
derive(const struct evs_statement *s, const struct evs_projection *projection,
       struct evs_run *run, uint64_t rows, const uint32_t chosen[EVS_ROWS])
{
    union evs_value values[SLICE][EVS_MAX_OUTPUTS];

    for (size_t k = 0; k < projection->n; k++) {
        union evs_value room[EVS_ROWS];
        const union evs_value *column =
            evs_expr_values(projection->outputs[k].expr, run, rows, room);

        EVS_FOR_EACH_ROW (i, rows) {
            values[i % SLICE][k] = column[i];
        }
    }

    EVS_FOR_EACH_ROW (i, rows) {
        const struct evs_target *target = &run->program->targets[chosen[i]];
        struct evs_buffer out = {.next = run->payload,
                                 .end = run->payload + sizeof run->payload};

        if (projection->format->write(projection, values[i % SLICE], &out)
            && !out.overflowed) {
            send_derived(s, run, i, target, run->payload,
                         out.next - run->payload);
        } else {
            evs_count(&target->up, run, EVS_UNWRITABLE, 1);
        }
    }
}

/* Sends 'rows' of the statement 's' along one of its routes. */
void
evs_deliver_rows(const struct evs_statement *s, const struct evs_route *route,
                 struct evs_run *run, uint64_t rows)
{
    uint32_t chosen[EVS_ROWS];

    if (!route->projection && route->n_targets == 1) {
        evs_deliver_later(run, route->targets[0], rows);
        return;
    }

    choose_targets(route, run, rows, chosen);
    if (!route->projection) {
        EVS_FOR_EACH_ROW (i, rows) {
            evs_deliver_later(run, chosen[i], EVS_ROW(i));
        }
        return;
    }
    for (size_t first = 0; first < EVS_ROWS; first += SLICE) {
        uint64_t slice = rows & evs_first_rows(SLICE) << first;

        if (slice) {
            derive(s, route->projection, run, slice, chosen);
        }
    }
}

static uint8_t *
append(uint8_t *to, const uint8_t *start, const uint8_t *end)
{
    memcpy(to, start, end - start);
    return to + (end - start);
}

/* Returns the bytes of 'rows', which are in one datagram, without the others'.
 */
EVS_INLINE struct evs_string
join_records(struct evs_run *run, uint64_t rows)
{
    const struct evs_record *record = &run->records[__builtin_ctzll(rows)];
    const struct evs_list *list = NULL;
    uint8_t *to = run->payload;

    if (!(rows & (rows - 1)) && !record->list) {
        return (struct evs_string) {record->start,
                                    record->end - record->start};
    }
    EVS_FOR_EACH_ROW (i, rows) {
        record = &run->records[i];
        if (EVS_UNLIKELY(record->list != list)) {
            to = list ? append(to, list->items_end, list->end) : to;
            list = record->list;
            to = list ? append(to, list->start, list->items) : to;
        } else if (EVS_UNLIKELY(list)) {
            *to++ = list->separator;
        }
        to = append(to, record->start, record->end);
    }
    to = list ? append(to, list->items_end, list->end) : to;
    return (struct evs_string) {run->payload, to - run->payload};
}

/* Sends the events that a full table kept out of a statement to its streams as
 * they are, if they have nowhere else to go. */
static void
rescue_strays(struct evs_run *run, uint64_t removed)
{
    uint64_t homeless = removed & ~run->delivered;

    for (size_t i = 0; i < run->n_strays; i++) {
        const struct evs_statement *s = run->strays[i].statement;
        uint64_t rows =
            run->strays[i].rows & (s->consumes ? removed : homeless);

        for (size_t j = 0; rows && j < s->n_routes; j++) {
            uint32_t first = s->routes[j].targets[0];
            const struct evs_target *target = &run->program->targets[first];

            if (target->ipv6 == s->listener->ipv6) {
                evs_deliver_later(run, first, rows);
                continue;
            }
            EVS_FOR_EACH_ROW (row, rows) {
                struct evs_string bytes = join_records(run, EVS_ROW(row));

                send_derived(s, run, row, target, bytes.data, bytes.len);
            }
        }
    }
    run->n_strays = 0;
}

EVS_INLINE bool
fills_datagram(const struct evs_run *run, size_t row)
{
    const struct evs_record *record = &run->records[row];

    return record->end - record->start
           == run->packets[record->packet].payload_len;
}

/* Sends a copy of the first of 'rows', together with those after it that are
 * in the same datagram.  Returns the rest. */
static uint64_t
send_copy(struct evs_run *run, const struct evs_target *target, uint64_t rows)
{
    size_t row = __builtin_ctzll(rows), n_events = 0;
    size_t packet = run->records[row].packet;
    uint64_t all = rows;
    struct evs_origin origin;

    for (; rows && run->records[__builtin_ctzll(rows)].packet == packet;
         rows &= rows - 1) {
        n_events++;
    }

    struct evs_string bytes = join_records(run, all & ~rows);
    evs_run_get_origin(run, row, &origin);
    if (origin.ipv6 == target->ipv6) {
        send_payload(run, target, packet, &origin, bytes.data, bytes.len,
                     n_events);
    } else {
        evs_count(&target->up, run, EVS_UNWRITABLE, n_events);
    }
    return rows;
}

/* Sends 'rows' to the target numbered 'route'.  Takes the packets of those in
 * '*movable' instead of copying them, and then removes them from there. */
EVS_INLINE void
send_originals(struct evs_run *run, uint32_t route, uint64_t rows,
               uint64_t *movable)
{
    const struct evs_target *target = &run->program->targets[route];
    struct evs_outlet *outlet = run->outlet;
    size_t n_moved = 0;

    while (rows) {
        size_t row = __builtin_ctzll(rows), i = run->records[row].packet;
        const struct evs_packet *packet = &run->packets[i];

        if (*movable & EVS_ROW(row) && target->resolved && !target->packing
            && packet->ipv6 == target->ipv6) {
            note(run, target, packet->payload, packet->payload_len);
            evs_datagram_redirect(outlet->divert(outlet, i, route), packet,
                                  &target->peer);
            *movable &= ~EVS_ROW(row);
            rows &= rows - 1;
            n_moved++;
        } else {
            rows = send_copy(run, target, rows);
        }
    }
    evs_count(&target->up, run, EVS_SENT, n_moved);
}

/* Keeps what lies between the last cut and 'end'. */
static void
keep_until(struct evs_run *run, struct evs_fates *fates, const uint8_t *end)
{
    memcpy(&run->survivors[fates->n_survivors], fates->cut_at,
           end - fates->cut_at);
    fates->n_survivors += end - fates->cut_at;
}

static void
finish_cut(struct evs_run *run, struct evs_fates *fates)
{
    const struct evs_packet *packet = &run->packets[fates->cut_packet];
    size_t n_blank = 0;

    keep_until(run, fates, packet->payload + packet->payload_len);
    while (n_blank < fates->n_survivors && run->survivors[n_blank] <= ' ') {
        n_blank++;
    }
    if (n_blank < fates->n_survivors) {
        evs_datagram_shorten(run->outlet, fates->cut_packet, packet,
                             run->survivors, fates->n_survivors);
    } else {
        fates->staying &= ~(UINT32_C(1) << fates->cut_packet);
    }
    fates->cut_at = NULL;
}

/* After the item 'record' has been cut out of its list, cuts out a separator
 * too, or the rest of the line if no item is left. */
static void
mend_list(const struct evs_record *record, struct evs_fates *fates)
{
    const struct evs_list *list = record->list;

    if (record->start == list->items) {
        fates->list = list;
        fates->n_before_items = fates->n_survivors;
    }
    if (record->end != list->items_end) {
        fates->cut_at++;
    } else if (fates->list != list
               || fates->n_survivors != fates->n_before_items) {
        fates->n_survivors--;
    } else {
        fates->n_survivors -= list->items - list->start;
        fates->cut_at = list->end;
    }
}

/* Takes 'rows' out of datagrams that hold more than them. */
static void
cut_out(struct evs_run *run, uint64_t rows, const struct evs_cursor *cursor,
        struct evs_fates *fates)
{
    EVS_FOR_EACH_ROW (i, rows) {
        const struct evs_record *record = &run->records[i];

        if (fates->cut_at && fates->cut_packet != record->packet) {
            finish_cut(run, fates);
        }
        if (!fates->cut_at) {
            fates->cut_packet = record->packet;
            fates->cut_at = run->packets[record->packet].payload;
            fates->n_survivors = 0;
            fates->list = NULL;
        }
        keep_until(run, fates, record->start);
        fates->cut_at = record->end;
        if (EVS_UNLIKELY(record->list)) {
            mend_list(record, fates);
        }
    }
    if (fates->cut_at && fates->cut_packet < cursor->packet) {
        finish_cut(run, fates);
    }
}

/* Sends the originals that the statements have asked for, and takes the
 * 'removed' rows off their way.  'cursor' is where the rows at hand end. */
void
evs_deliver_originals(struct evs_run *run, uint64_t removed,
                      const struct evs_cursor *cursor, struct evs_fates *fates)
{
    uint32_t leaving = 0;
    uint64_t whole = 0;

    if (EVS_UNLIKELY(run->n_strays)) {
        rescue_strays(run, removed);
    }
    EVS_FOR_EACH_ROW (i, removed) {
        bool fills = fills_datagram(run, i);

        whole |= evs_row_if(fills, i);
        leaving |= (uint32_t) fills << run->records[i].packet;
    }
    fates->staying &= ~leaving;

    uint64_t movable = whole;
    for (size_t i = 0; i < run->n_touched; i++) {
        uint32_t target = run->touched[i];

        send_originals(run, target, run->sent[target], &movable);
        run->sent[target] = 0;
    }
    run->n_touched = 0;

    if (removed != whole || fates->cut_at) {
        cut_out(run, removed & ~whole, cursor, fates);
    }
}
