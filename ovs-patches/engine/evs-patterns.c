/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-patterns.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include "evs-operators.h"

#define N_RECENT 256

struct recent_hit {
    struct timespec time;
    uint32_t id;
    struct evs_endpoints endpoints;
};

struct evs_patterns {
    struct evs_sigset *set;
    uint64_t *counts; /* By signature. */
    double compile_ms;

    _Alignas(64) struct evs_lock lock; /* For the rest. */
    uint64_t n_packets;                /* With a hit. */
    struct recent_hit recent[N_RECENT];
};

/* All sets share one table of streams, so a stream's tail outlives a set.  The
 * first set creates it. */
static struct evs_tcp_table *streams;
static pthread_key_t scratch_key;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void
scratch_destroy(void *scratch)
{
    evs_sigset_scratch_destroy(scratch);
}

static void
init_shared(void)
{
    if (!pthread_key_create(&scratch_key, scratch_destroy)) {
        streams = evs_tcp_table_create();
    }
}

static struct evs_sigset_scratch *
thread_scratch(void)
{
    struct evs_sigset_scratch *scratch = pthread_getspecific(scratch_key);

    if (EVS_UNLIKELY(!scratch)) {
        scratch = evs_sigset_scratch_create();
        if (!scratch || pthread_setspecific(scratch_key, scratch)) {
            abort();
        }
    }
    return scratch;
}

static void
note_hits(struct evs_patterns *p, const struct evs_sigset_result *r,
          const struct evs_packet packets[], uint32_t ids[])
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    evs_lock(&p->lock);
    for (size_t i = 0; i < r->n_hits; i++) {
        uint64_t *count = &p->counts[r->hits[i].signature];

        __atomic_store_n(count,
                         *count + __builtin_popcount(r->hits[i].packets),
                         __ATOMIC_RELAXED);
    }
    for (uint32_t left = r->packets; left; left &= left - 1) {
        struct recent_hit *hit = &p->recent[p->n_packets++ % N_RECENT];
        int i = __builtin_ctz(left);

        hit->time = now;
        hit->id = ids[i] = evs_sigset_id(p->set, r->first[i]);
        evs_endpoints_init(&hit->endpoints, &packets[i]);
    }
    evs_unlock(&p->lock);
}

/* Sets each of the 'n' 'ids' to that of the first signature that hits the
 * packet, or 0, and counts the hits.  TCP segments continue the streams of
 * 'owner'; what befalls those is added to 'tcp_events', atomically. */
void
evs_patterns_match(struct evs_patterns *p, uint32_t owner,
                   const struct evs_packet packets[], size_t n, uint32_t ids[],
                   uint64_t tcp_events[])
{
    struct evs_sigset_result r;

    evs_sigset_match(p->set, thread_scratch(), streams, owner, packets, n, &r);
    memset(ids, 0, n * sizeof *ids);
    if (r.packets) {
        note_hits(p, &r, packets, ids);
    }
    for (int i = EVS_TCP_IN_ORDER + 1; i < EVS_TCP_N_EVENTS; i++) {
        if (r.tcp_events[i]) {
            __atomic_add_fetch(&tcp_events[i], r.tcp_events[i],
                               __ATOMIC_RELAXED);
        }
    }
}

static void
patterns_destroy(void *content)
{
    struct evs_patterns *p = content;

    evs_sigset_destroy(p->set);
    free(p->counts);
    free(p);
}

static double
thread_ms(void)
{
    struct timespec t;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

static void *
patterns_compile(const uint8_t *data, size_t n, void *old EVS_UNUSED,
                 FILE *error)
{
    struct evs_patterns *p = evs_xzalloc(sizeof *p);
    double start = thread_ms();
    const char *cause =
        evs_sigset_compile(data, n, evs_vpatch_best_variant(), &p->set);

    pthread_once(&once, init_shared);
    if (cause || !streams) {
        fputs(cause ? cause : "out of memory", error);
        patterns_destroy(p);
        return NULL;
    }
    p->counts =
        evs_xzalloc((evs_sigset_n_signatures(p->set) + 1) * sizeof *p->counts);
    p->compile_ms = thread_ms() - start;
    return p;
}

struct count {
    uint64_t packets;
    uint32_t id;
};

static int
compare_counts(const void *a_, const void *b_)
{
    const struct count *a = a_;
    const struct count *b = b_;

    return a->packets != b->packets ? (a->packets < b->packets ? 1 : -1)
                                    : (a->id > b->id) - (a->id < b->id);
}

static void
report_counts(const struct evs_patterns *p, size_t limit, FILE *out)
{
    size_t n_signatures = evs_sigset_n_signatures(p->set);
    struct count *counts = evs_xzalloc((n_signatures + 1) * sizeof *counts);
    size_t n = 0;

    for (size_t i = 0; i < n_signatures; i++) {
        counts[n].packets = __atomic_load_n(&p->counts[i], __ATOMIC_RELAXED);
        counts[n].id = evs_sigset_id(p->set, i);
        n += counts[n].packets > 0;
    }
    qsort(counts, n, sizeof *counts, compare_counts);

    fprintf(out, ",\"signatures_hit\":%zu,\"hits\":[", n);
    for (size_t i = 0; i < n && i < limit; i++) {
        fprintf(out, "%s{\"id\":%" PRIu32 ",\"packets\":%" PRIu64 "}",
                i ? "," : "", counts[i].id, counts[i].packets);
    }
    putc(']', out);
    free(counts);
}

static void
report_recent(struct evs_patterns *p, size_t limit, FILE *out)
{
    struct recent_hit recent[N_RECENT];

    evs_lock(&p->lock);
    uint64_t n = p->n_packets;
    memcpy(recent, p->recent, sizeof recent);
    evs_unlock(&p->lock);

    fprintf(out, ",\"packets_hit\":%" PRIu64 ",\"recent\":[", n);
    for (size_t i = 0; i < n && i < N_RECENT && i < limit; i++) {
        const struct recent_hit *hit = &recent[(n - 1 - i) % N_RECENT];

        fprintf(out,
                "%s{\"id\":%" PRIu32 ",\"time\":%lld.%03ld,"
                "\"protocol\":\"%s\",\"source\":\"",
                i ? "," : "", hit->id, (long long) hit->time.tv_sec,
                hit->time.tv_nsec / 1000000,
                hit->endpoints.proto == IPPROTO_TCP ? "tcp" : "udp");
        evs_endpoints_format(&hit->endpoints, 0, out);
        fputs("\",\"destination\":\"", out);
        evs_endpoints_format(&hit->endpoints, 1, out);
        fputs("\"}", out);
    }
    putc(']', out);
}

static void
patterns_report(void *content, size_t limit, FILE *out)
{
    struct evs_patterns *p = content;
    size_t n = evs_sigset_n_signatures(p->set);

    fprintf(out,
            ",\"signatures\":%zu,\"patterns\":%zu,\"memory\":%zu,"
            "\"compile_ms\":%.3f,\"variant\":\"%s\"",
            n, evs_sigset_n_patterns(p->set),
            sizeof *p + n * sizeof *p->counts + evs_sigset_memory(p->set),
            p->compile_ms, evs_vpatch_variant_name(evs_vpatch_best_variant()));
    report_counts(p, limit, out);
    report_recent(p, limit, out);
}

const struct evs_kind evs_kind_patterns = {
    .name = "patterns",
    .compile = patterns_compile,
    .destroy = patterns_destroy,
    .report = patterns_report,
};
