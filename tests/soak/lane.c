/* lane: keeps one port of the switch busy with events, and checks what becomes
 * of each.  It runs until SIGTERM.
 *
 *     lane BOARD NUMBER DEPTH {interface NAME | memif REGION}
 *
 * Up to DEPTH bursts are under way, so the switch always has work and no queue
 * overflows.  A burst ends with a marker, which the switch always returns.  A
 * marker can overtake the events of its own batch, but not those of the burst
 * before: what has not come back by then was filtered. */

#define _GNU_SOURCE
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "frame.h"
#include "link.h"
#include "verdicts.h"

#define MAX_DEPTH 64
#define MAX_PER_DATAGRAM 4
#define N_RECORDS (MAX_DEPTH * LINK_BATCH * MAX_PER_DATAGRAM)
#define MARKER_PORT (FIRST_PORT - 1)
#define ID_DIGITS 10
#define PATIENCE 60 /* Seconds without a marker. */
#define MAX_COMPLAINTS 20

#define LOAD(P) __atomic_load_n(P, __ATOMIC_SEQ_CST)

struct record {
    struct event event;
    struct fate fate;
    size_t length;
    char text[80];
};

struct burst {
    uint64_t end; /* The ID after its last event's. */
    int64_t acknowledged[MAX_SUBJECTS];
};

static struct board *board;
static int lane;
static struct link port;
static struct tally tallies[MAX_SUBJECTS];
static volatile sig_atomic_t stopping;

static struct record records[N_RECORDS];
static uint64_t first_id, next_id; /* Those between are under way. */

static struct burst bursts[MAX_DEPTH];
static uint64_t n_sent, n_marked, n_checked; /* Bursts. */

static uint64_t
draw(void)
{
    static uint64_t state;
    uint64_t z = (state += 0x9e3779b97f4a7c15) + lane;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* Counts a wrong verdict, and returns whether to describe it. */
static bool
complain(size_t subject)
{
    return tallies[subject].wrong++ < MAX_COMPLAINTS;
}

/* Sending. */

static char buffers[LINK_BATCH][LINK_FRAME];

static char *
put_number(char *p, uint64_t n)
{
    if (n >= 10) {
        p = put_number(p, n / 10);
    }
    *p++ = '0' + n % 10;
    return p;
}

static char *
put_field(char *p, char field, const struct event *e, uint64_t id)
{
    switch (field) {
    case 'k':
        return put_number(p, e->key);
    case 'x':
        return e->x == ABSENT ? p : put_number(p, e->x);
    case 'y':
        return put_number(p, e->y);
    case 'w':
        return put_number(p, e->word);
    default:
        *p++ = 'Z';
        for (int i = 0; i < ID_DIGITS; i++) {
            *p++ = 'a' + (id >> 4 * i & 15);
        }
        return p;
    }
}

/* Makes up the next event, and writes it at 'p'.  Returns its end. */
static char *
put_event(char *p, size_t index)
{
    const struct subject *subject = &board->subjects[index];
    struct record *r = &records[next_id % N_RECORDS];
    uint64_t bits = draw();
    char *end = r->text;

    /* Lanes share each gate and each table, but no key. */
    r->event = (struct event) {
        .subject = index,
        .key = (bits & 0xff) % (N_KEYS / MAX_LANES) * MAX_LANES + lane,
        .word = (bits >> 8 & 0xff) % 63,
        .x = (bits >> 16 & 0xffff) % 1000 + subject->rising * (next_id / 64),
        .y = (bits >> 32 & 0xffff) % 1000,
    };
    if (subject->sparse && !(bits >> 58)) {
        r->event.x = ABSENT;
    }
    r->fate = (struct fate) {0};
    for (const char *t = subject->template; *t; t++) {
        if (*t == '%') {
            end = put_field(end, *++t, &r->event, next_id);
        } else {
            *end++ = *t;
        }
    }
    next_id++;
    r->length = end - r->text;
    return mempcpy(p, r->text, r->length);
}

/* Fills 'frames' from 'i' on with a datagram or a segment.  Returns the next
 * 'i', which leaves room for the marker. */
static size_t
make_datagram(struct iovec frames[], size_t i)
{
    static size_t index;
    char text[LINK_FRAME];
    uint64_t bits = draw();

    if (bits & 1) {
        index = (uint32_t) (bits >> 1) % (uint32_t) board->n_subjects;
    }

    const struct subject *subject = &board->subjects[index];
    uint8_t n = (uint8_t) (bits >> 56) % subject->per_datagram;
    char *p = put_event(text, index);
    while (n--) {
        *p++ = '\n';
        p = put_event(p, index);
    }

    /* There are more TCP streams than the switch has room for.  Each segment
     * comes after a gap, so it is judged by itself. */
    struct frame f = {
        .lane = lane,
        .tcp = subject->tcp,
        .from = 1024 + (uint16_t) (bits >> 36) % (subject->tcp ? 60000 : 4),
        .to = FIRST_PORT + index,
        .number = next_id * 129,
        .payload = text,
        .length = p - text,
    };
    size_t start = i;
    frames[i] = frame_write(&f, buffers[i]);
    if (++i < LINK_BATCH - 1 && subject->fragments && !(bits >> 53 & 7)) {
        frames[i] = frame_split(&frames[i - 1], buffers[i]);
        i++;
    }
    tallies[index].datagrams_in += i - start;
    return i;
}

static size_t
make_marker(struct iovec frames[], size_t i, uint64_t number)
{
    struct frame f = {.lane = lane,
                      .from = MARKER_PORT,
                      .to = MARKER_PORT,
                      .payload = (char *) &number,
                      .length = sizeof number};

    frames[i] = frame_write(&f, buffers[i]);
    return i + 1;
}

static void
send_burst(bool with_events)
{
    struct burst *burst = &bursts[n_sent++ % MAX_DEPTH];
    struct iovec frames[LINK_BATCH];
    size_t n = 0;

    while (n < LINK_BATCH - 1) {
        n = with_events ? make_datagram(frames, n) : make_marker(frames, n, 0);
    }
    make_marker(frames, n, n_sent);
    burst->end = next_id;
    for (size_t i = 0; i < board->n_subjects; i++) {
        burst->acknowledged[i] = LOAD(&board->subjects[i].acknowledged);
    }
    port.send(frames);
}

/* Receiving. */

/* Returns the event under way whose ID is in the 'n' bytes at 'line'. */
static struct record *
find_record(const char *line, size_t n)
{
    const char *z = memchr(line, 'Z', n);
    uint64_t id = 0;

    if (!z || line + n - z <= ID_DIGITS) {
        return NULL;
    }
    for (int i = 0; i < ID_DIGITS; i++) {
        id |= (uint64_t) (z[1 + i] - 'a') << 4 * i;
    }
    return id >= first_id && id < next_id ? &records[id % N_RECORDS] : NULL;
}

/* Notes a line of a datagram, and returns false if it should not exist.  A
 * derived event is its ID, a comma and a number. */
static bool
take_line(const char *line, size_t n, size_t subject, uint8_t stamp)
{
    struct record *r = find_record(line, n);

    if (!r || r->event.subject != subject
        || (r->fate.copies && r->fate.stamp != stamp)) {
        return false;
    }
    r->fate.stamp = stamp;
    if (*line == 'Z') {
        r->fate.derived++;
        for (size_t i = ID_DIGITS + 2; i < n; i++) {
            r->fate.value = r->fate.value * 10 + line[i] - '0';
        }
        return true;
    }
    r->fate.copies++;
    return n == r->length && !memcmp(line, r->text, n);
}

static void
take_frame(struct iovec data)
{
    struct frame f;
    bool sound = frame_read(data, &f);

    if (sound && !f.to) {
        return;
    } else if (sound && f.to == MARKER_PORT) {
        uint64_t number;

        memcpy(&number, f.payload, sizeof number);
        n_marked = number ? number : n_marked;
        return;
    }

    size_t subject = (uint16_t) (f.to - FIRST_PORT) % board->n_subjects;
    const char *end = f.payload + f.length;

    tallies[subject].datagrams_out++;
    for (const char *p = f.payload, *next; sound && p < end; p = next + 1) {
        next = memchr(p, '\n', end - p);
        next = next ? next : end;
        sound = take_line(p, next - p, subject, f.dscp);
    }
    if (!sound && complain(subject)) {
        printf("port %u: a damaged, late or unknown datagram: %.*s\n", f.to,
               (int) f.length, f.payload);
    }
}

static void
check_burst(const struct burst *burst)
{
    int64_t requested[MAX_SUBJECTS];

    for (size_t i = 0; i < board->n_subjects; i++) {
        requested[i] = LOAD(&board->subjects[i].requested);
    }
    for (; first_id < burst->end; first_id++) {
        const struct record *r = &records[first_id % N_RECORDS];
        size_t i = r->event.subject;
        int64_t oldest = burst->acknowledged[i], newest = requested[i];
        struct tally *tally = &tallies[i];

        tally->events++;
        tally->delivered += r->fate.copies > 0;
        tally->stamped += r->fate.stamp > 0;
        tally->in_doubt += oldest != newest;
        tally->settled = oldest == newest ? oldest : tally->settled;
        tally->sum += r->event.x;
        tally->zeros += !r->event.x;
        if (!verdict_is_right(&board->subjects[i], oldest, newest, &r->event,
                              &r->fate)
            && complain(i)) {
            printf("port %zu, versions %" PRId64 " to %" PRId64 ": %.*s gave "
                   "%d copies with DSCP %d, and %d derived with %" PRId64 "\n",
                   FIRST_PORT + i, oldest, newest, (int) r->length, r->text,
                   r->fate.copies, r->fate.stamp, r->fate.derived,
                   r->fate.value);
        }
    }
}

static void
publish(void)
{
    for (size_t i = 0; i < board->n_subjects; i++) {
        board->subjects[i].tallies[lane] = tallies[i];
    }
}

/* Takes what comes back, until at most 'limit' bursts are unchecked. */
static void
receive_until(uint64_t limit)
{
    time_t deadline = time(NULL) + PATIENCE;

    while (n_sent - n_checked > limit) {
        struct iovec frames[LINK_BATCH];
        size_t n = port.receive(frames);

        for (size_t i = 0; i < n; i++) {
            take_frame(frames[i]);
        }
        while (n_checked + 1 < n_marked) {
            check_burst(&bursts[n_checked++ % MAX_DEPTH]);
        }
        if (!n) {
            usleep(20);
            if (time(NULL) > deadline) {
                errx(1, "nothing came back for %d seconds", PATIENCE);
            }
        }
    }
    publish();
}

static void
stop(int signal_number)
{
    stopping = signal_number;
}

int
main(int argc, char *argv[])
{
    size_t size;

    if (argc != 6) {
        errx(1, "usage: lane BOARD NUMBER DEPTH {interface|memif} NAME");
    }
    board = link_map(argv[1], &size);
    lane = (int) strtol(argv[2], NULL, 10);

    int depth = (int) strtol(argv[3], NULL, 10);
    if (size != sizeof *board || depth < 2 || depth > MAX_DEPTH) {
        errx(1, "the board's size or the depth is wrong");
    }
    port = !strcmp(argv[4], "memif") ? link_open_memif(argv[5])
                                     : link_open_interface(argv[5]);
    signal(SIGTERM, stop);
    setlinebuf(stdout);

    while (!stopping) {
        send_burst(true);
        receive_until(depth - 1);
    }
    send_burst(false);
    receive_until(1);
    return 0;
}
