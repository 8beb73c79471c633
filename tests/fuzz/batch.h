/* SPDX-License-Identifier: Apache-2.0 */

#ifndef FUZZ_BATCH_H
#define FUZZ_BATCH_H 1

/* An outlet that keeps its frames, each in memory of its exact size. */

#include "evs-datagram.h"
#include "script.h"

struct batch {
    struct evs_outlet up;
    struct evs_frame *frames;
    size_t n;

    size_t n_given; /* The first frames came in, and the rest were emitted. */
    uint32_t diverted;
};

static struct evs_frame *
batch_at(struct evs_outlet *outlet, size_t i)
{
    struct batch *b = EVS_CONTAINER_OF(outlet, struct batch, up);

    assert(i < b->n_given);
    return &b->frames[i];
}

static struct evs_frame
batch_get(struct evs_outlet *outlet, size_t i)
{
    return *batch_at(outlet, i);
}

static void
batch_shorten(struct evs_outlet *outlet, size_t i, size_t size)
{
    assert(size <= batch_at(outlet, i)->size);
    batch_at(outlet, i)->size = size;
}

static void
batch_set_queue(struct evs_outlet *outlet, size_t i, uint32_t queue EVS_UNUSED)
{
    batch_at(outlet, i);
}

static uint8_t *
batch_divert(struct evs_outlet *outlet, size_t i, uint32_t route EVS_UNUSED)
{
    struct batch *b = EVS_CONTAINER_OF(outlet, struct batch, up);
    uint8_t *frame = batch_at(outlet, i)->data;

    assert(!(b->diverted >> i & 1));
    b->diverted |= UINT32_C(1) << i;
    return frame;
}

static uint8_t *
batch_emit(struct evs_outlet *outlet, size_t size, size_t i, uint32_t port)
{
    struct batch *b = EVS_CONTAINER_OF(outlet, struct batch, up);

    assert(i == EVS_NO_PACKET || i < b->n_given);
    if (!(b->n & (b->n + 1))) {
        b->frames = reallocarray(b->frames, 2 * b->n + 1, sizeof *b->frames);
    }
    b->frames[b->n] = (struct evs_frame) {malloc(size), size, port};
    return b->frames[b->n++].data;
}

#define EMPTY_BATCH                          \
    {                                        \
        .up = {.get = batch_get,             \
               .shorten = batch_shorten,     \
               .set_queue = batch_set_queue, \
               .divert = batch_divert,       \
               .emit = batch_emit},          \
    }

static inline void
batch_add(struct batch *b, const uint8_t *frame, size_t size)
{
    memcpy(batch_emit(&b->up, size, EVS_NO_PACKET, 1), frame, size);
}

static void
batch_clear(struct batch *b)
{
    for (size_t i = 0; i < b->n; i++) {
        free(b->frames[i].data);
    }
    free(b->frames);
    *b = (struct batch) EMPTY_BATCH;
}

/* Gives 'frame', which has an Ethernet header, the view that a gate gets. */
static void
read_frame(const struct evs_frame *frame, struct evs_packet *packet)
{
    struct evs_origin origin;

    evs_origin_init(&origin, frame, NULL);

    size_t l3 = 14 + origin.tags_len;
    uint16_t type = evs_get_be16(&frame->data[l3 - 2]);
    if (l3 < frame->size && (type == 0x0800 || type == 0x86dd)) {
        evs_packet_init(packet, &frame->data[l3], frame->size - l3,
                        type == 0x86dd);
    } else {
        evs_packet_clear(packet);
    }
}

#endif /* batch.h */
