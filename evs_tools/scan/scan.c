/* SPDX-License-Identifier: Apache-2.0 */

/* The working half of "evs scan":
 *
 *     scan IMAGE hits|totals CAPTURE...
 *
 * With "hits", prints a line for each packet with a hit:
 *
 *     hit CAPTURE_INDEX PACKET PROTOCOL SOURCE DESTINATION SIGNATURE_INDEX...
 *
 * Then prints "signature INDEX PACKETS" for each that hit, and "total NAME
 * VALUE" for each total. */

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture.h"
#include "evs-sigset.h"

static struct evs_sigset *set;
static struct evs_sigset_scratch *scratch;
static struct evs_tcp_table *streams;
static bool print_hits;

static uint64_t by_signature[EVS_SIGSET_MAX_SIGNATURES];
static uint64_t tcp_events[EVS_TCP_N_EVENTS];
static uint64_t n_packets, n_cut, n_judged, n_payloads, n_bytes;
static uint64_t n_hit_packets, n_hit_bytes;

static void
print_packet(int capture, uint64_t number, const struct evs_packet *packet)
{
    struct evs_endpoints endpoints;

    evs_endpoints_init(&endpoints, packet);
    printf("hit %d %" PRIu64 " %s", capture, number,
           packet->proto == IPPROTO_TCP ? "tcp" : "udp");
    for (int side = 0; side < 2; side++) {
        putchar(' ');
        evs_endpoints_format(&endpoints, side, stdout);
    }
}

static void
scan_batch(int capture, const struct evs_packet packets[],
           const uint64_t numbers[], size_t n)
{
    struct evs_sigset_result r;

    evs_sigset_match(set, scratch, streams, capture, packets, n, &r);
    for (size_t i = 0; i < r.n_hits; i++) {
        by_signature[r.hits[i].signature] +=
            __builtin_popcount(r.hits[i].packets);
    }
    for (size_t i = 0; i < EVS_TCP_N_EVENTS; i++) {
        tcp_events[i] += r.tcp_events[i];
    }

    for (size_t i = 0; i < n; i++) {
        const struct evs_packet *p = &packets[i];
        bool hit = r.packets >> i & 1;

        n_judged++;
        n_payloads += p->payload_len > 0;
        n_bytes += p->payload_len;
        n_hit_packets += hit;
        n_hit_bytes += hit ? p->payload_len : 0;
        if (hit && print_hits) {
            print_packet(capture, numbers[i], p);
            for (size_t j = 0; j < r.n_hits; j++) {
                if (r.hits[j].packets >> i & 1) {
                    printf(" %" PRIu32, r.hits[j].signature);
                }
            }
            putchar('\n');
        }
    }
}

/* Returns false if the capture is damaged. */
static bool
scan_capture(int index, const char *name)
{
    static uint8_t copies[EVS_SIGSET_BATCH][CAPTURE_MAX_PACKET];
    struct evs_packet packets[EVS_SIGSET_BATCH];
    uint64_t numbers[EVS_SIGSET_BATCH];
    struct capture c;
    size_t n = 0;

    capture_open(&c, name);
    while (capture_next(&c, &packets[n], copies[n])) {
        numbers[n++] = c.n_packets;
        if (n == EVS_SIGSET_BATCH) {
            scan_batch(index, packets, numbers, n);
            n = 0;
        }
    }
    scan_batch(index, packets, numbers, n);
    n_packets += c.n_packets;
    n_cut += c.n_cut;
    capture_close(&c);
    return !c.damaged;
}

static void
print_total(const char *name, uint64_t value)
{
    printf("total %s %" PRIu64 "\n", name, value);
}

static void
load_set(const char *name)
{
    int fd = open(name, O_RDONLY);
    off_t size = lseek(fd, 0, SEEK_END);
    void *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (image == MAP_FAILED) {
        err(EXIT_FAILURE, "%s", name);
    }

    const char *error =
        evs_sigset_compile(image, size, evs_vpatch_best_variant(), &set);
    if (error) {
        errx(EXIT_FAILURE, "%s", error);
    }
    munmap(image, size);
    close(fd);
}

int
main(int argc, char *argv[])
{
    bool ok = true;

    if (argc < 4) {
        errx(EXIT_FAILURE, "usage: scan IMAGE hits|totals CAPTURE...");
    }
    load_set(argv[1]);
    print_hits = !strcmp(argv[2], "hits");
    scratch = evs_sigset_scratch_create();
    streams = evs_tcp_table_create();
    if (!scratch || !streams) {
        errx(EXIT_FAILURE, "out of memory");
    }

    for (int i = 3; i < argc; i++) {
        ok &= scan_capture(i - 3, argv[i]);
    }

    for (size_t i = 0; i < evs_sigset_n_signatures(set); i++) {
        if (by_signature[i]) {
            printf("signature %zu %" PRIu64 "\n", i, by_signature[i]);
        }
    }
    print_total("packets", n_packets);
    print_total("cut_short", n_cut);
    print_total("unjudged", n_packets - n_judged);
    print_total("with_payload", n_payloads);
    print_total("payload_bytes", n_bytes);
    print_total("hit", n_hit_packets);
    print_total("hit_bytes", n_hit_bytes);
    print_total("gaps", tcp_events[EVS_TCP_GAP]);
    print_total("reordered", tcp_events[EVS_TCP_REORDERED]);
    print_total("evicted", tcp_events[EVS_TCP_EVICTED]);
    return ok && !fflush(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
