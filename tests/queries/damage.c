/* SPDX-License-Identifier: Apache-2.0 */

/* usage: damage ROUNDS IMAGE...
 *
 * Puts damaged copies of each image in place of one another, and runs packets
 * and timers through those that are accepted.  It is for the sanitizers to
 * find fault.  Prints how many were accepted and refused, the frames sent, and
 * the bytes of state that were not freed. */

#include <err.h>
#include <stdlib.h>
#include "evs-operators.h"
#include "query/evs-program.h"

#define N_PACKETS 24
#define HEADERS_LEN 42

static uint8_t *frames[N_PACKETS], *sent;
static size_t sizes[N_PACKETS], n_sent;

static struct evs_frame
outlet_get(struct evs_outlet *outlet EVS_UNUSED, size_t i)
{
    return (struct evs_frame){frames[i], sizes[i], 1};
}

static void
outlet_shorten(struct evs_outlet *outlet EVS_UNUSED, size_t i, size_t size)
{
    sizes[i] = size;
}

static void
outlet_set_queue(struct evs_outlet *outlet EVS_UNUSED, size_t i EVS_UNUSED,
                 uint32_t queue EVS_UNUSED)
{
}

static uint8_t *
outlet_divert(struct evs_outlet *outlet EVS_UNUSED, size_t i,
              uint32_t route EVS_UNUSED)
{
    n_sent++;
    return frames[i];
}

static uint8_t *
outlet_emit(struct evs_outlet *outlet EVS_UNUSED, size_t size,
            size_t i EVS_UNUSED, uint32_t port EVS_UNUSED)
{
    n_sent++;
    free(sent);
    return sent = evs_xzalloc(size);
}

static struct evs_outlet outlet = {
    .get = outlet_get,
    .shorten = outlet_shorten,
    .set_queue = outlet_set_queue,
    .divert = outlet_divert,
    .emit = outlet_emit,
};

static size_t
pick(size_t n)
{
    return random() % n;
}

static void
make_packet(size_t i, struct evs_packet *packet)
{
    static const char *const types[] = {"TEMP", "TEMP", "SMOKE", "E", ""};
    static const char *const fields[] = {",",
                                         ",1",
                                         ",95",
                                         ",-3.5",
                                         ",300",
                                         ", hall ",
                                         ",\xff\"",
                                         ",1e999",
                                         ",9223372036854775807",
                                         ",a text that is too long for a key",
                                         "\r\n"};
    char payload[400];
    size_t n = snprintf(payload, sizeof payload, "EVNT,%s", types[pick(5)]);

    for (size_t left = pick(9); left; left--) {
        n += snprintf(&payload[n], sizeof payload - n, "%s", fields[pick(11)]);
    }

    /* Of the exact size, so that reading past it is noticed. */
    uint8_t *frame = frames[i] = evs_xzalloc(sizes[i] = HEADERS_LEN + n);
    frame[12] = 0x08;
    frame[14] = 0x45;
    frame[16] = (28 + n) >> 8;
    frame[17] = 28 + n;
    frame[23] = IPPROTO_UDP;
    frame[29] = pick(3);
    frame[38] = (8 + n) >> 8;
    frame[39] = 8 + n;
    memcpy(&frame[HEADERS_LEN], payload, n);
    evs_packet_init(packet, &frame[14], sizes[i] - 14, false);
}

static void
exercise(struct evs_scope *scope, struct evs_gate *gate, FILE *junk)
{
    struct evs_packet packets[N_PACKETS];

    for (size_t i = 0; i < N_PACKETS; i++) {
        make_packet(i, &packets[i]);
    }

    struct evs_worker *worker = evs_worker_enter();
    gate->op->process(gate, packets, N_PACKETS, &outlet);
    evs_worker_leave(worker);
    for (size_t i = 0; i < N_PACKETS; i++) {
        free(frames[i]);
    }

    if (pick(20)) {
        evs_clock_advance(evs_clock_now().wall + pick(20) * EVS_SECOND);
    } else {
        evs_clock_step(pick(100000) * EVS_SECOND, false);
    }
    evs_scope_tick(scope, &outlet, EVS_TICK_LIVE);
    evs_object_report(scope, &evs_kind_program, EVS_PROGRAM_NAME, 100, junk);
}

int
main(int argc, char *argv[])
{
    struct evs_scope *scope = evs_scope_create();
    FILE *junk = fopen("/dev/null", "w");
    size_t n_accepted = 0, n_refused = 0;
    struct evs_spec spec;

    evs_clock_step(0, true);
    evs_spec_parse(&spec, "query:10.1.1.3:9877");
    struct evs_gate *gate = evs_gate_create(&spec, scope);
    for (int arg = 2; arg < argc; arg++) {
        static uint8_t image[1 << 16];
        FILE *file = fopen(argv[arg], "rb");
        size_t size = file ? fread(image, 1, sizeof image, file) : 0;

        if (!size) {
            err(EXIT_FAILURE, "%s", argv[arg]);
        }
        fclose(file);
        for (long left = strtol(argv[1], NULL, 10); left; left--) {
            size_t n = pick(30) ? size : pick(size) + 1;
            uint8_t *copy = memcpy(evs_xzalloc(n), image, n);

            for (size_t changes = pick(4); changes; changes--) {
                copy[pick(n)] = pick(2) ? pick(8) : pick(256);
            }
            if (evs_object_put(scope, &evs_kind_program, EVS_PROGRAM_NAME,
                               copy, n, junk)) {
                n_accepted++;
                exercise(scope, gate, junk);
                exercise(scope, gate, junk);
            } else {
                n_refused++;
            }
            free(copy);
        }
    }
    evs_gate_destroy(gate);
    evs_scope_clear(scope);
    evs_scope_unref(scope);
    printf("%zu %zu %zu %zu\n", n_accepted, n_refused, n_sent,
           evs_state_size());
    return 0;
}
