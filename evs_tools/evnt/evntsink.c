/* evntsink: receives the events of one evntsrc, and reports on them. */

#define _GNU_SOURCE
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

#include "histogram.h"
#include "nats.h"
#include "tool.h"

static const char usage[] =
    "usage: evntsink --listen ADDRESS:PORT [OPTION]...\n"
    "Receives events until it is interrupted, then prints a summary.\n"
    "\n"
    "  --expect FILE        for each event sent, 1 if it should arrive or 0\n"
    "  --print              print each datagram on a line\n"
    "  --echo ADDRESS:PORT  send each datagram on, for a round trip\n"
    "  --warm-up N          leave the first N sent out of the latency\n"
    "  --linger MS          once interrupted, wait this long for an\n"
    "                       expected event (200)\n"
    "  --duration S         stop by itself after S seconds\n"
    "  --nats SUBJECT       subscribe at the NATS server at ADDRESS:PORT\n";

static struct tool_address address, echo;
static const char *subject;
static int64_t warm_up;
static int64_t linger_ns = 200 * NS_PER_MS;
static int64_t duration_ns;
static bool print;

/* Bitmaps by sequence number.  'expected' is NULL without --expect. */
static uint8_t *expected, *seen;

static struct histogram latency;
static int64_t n_received;   /* Stamped events, duplicates included. */
static int64_t n_foreign;    /* Datagrams without a stamp. */
static int64_t n_duplicates; /* Repeats of a sequence number. */
static int64_t n_reordered;  /* Overtaken by a later event. */
static int64_t n_unexpected; /* Arrived but should not have. */
static int64_t n_missing;    /* Should arrive but has not. */

static bool
bit(const uint8_t *bitmap, int64_t i)
{
    return bitmap[i / 8] >> i % 8 & 1;
}

static void
read_expected(const char *name)
{
    FILE *file = tool_open(name);
    int64_t i = 0;

    expected = tool_calloc(TOOL_MAX_EVENTS / 8, 1);
    for (int c; (c = getc_unlocked(file)) != EOF;) {
        if (i == TOOL_MAX_EVENTS) {
            tool_fatal(0, "%s has too many events", name);
        } else if (c == '0' || c == '1') {
            expected[i / 8] |= (c == '1') << i % 8;
            n_missing += c == '1';
            i++;
        } else if (c != '\n' && c != '\r' && c != ' ') {
            tool_fatal(0, "%s should hold only 0 and 1", name);
        }
    }
    if (ferror(file)) {
        tool_fatal(errno, "%s", name);
    }
    fclose(file);
}

static void
parse_options(int argc, char *argv[])
{
    static const struct option options[] = {
        {"listen", required_argument, NULL, 'l'},
        {"expect", required_argument, NULL, 'x'},
        {"print", no_argument, NULL, 'p'},
        {"echo", required_argument, NULL, 'e'},
        {"warm-up", required_argument, NULL, 'w'},
        {"linger", required_argument, NULL, 'g'},
        {"duration", required_argument, NULL, 'd'},
        {"nats", required_argument, NULL, 'N'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };

    for (int c; (c = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (c) {
        case 'l':
            address = tool_address("--listen", optarg);
            break;
        case 'x':
            read_expected(optarg);
            break;
        case 'p':
            print = true;
            break;
        case 'e':
            echo = tool_address("--echo", optarg);
            break;
        case 'w':
            warm_up = tool_integer("--warm-up", optarg, 0, TOOL_MAX_EVENTS);
            break;
        case 'g':
            linger_ns = tool_integer("--linger", optarg, 0, 60000) * NS_PER_MS;
            break;
        case 'd':
            duration_ns =
                tool_integer("--duration", optarg, 1, INT32_MAX) * NS_PER_SEC;
            break;
        case 'N':
            subject = optarg;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            exit(EXIT_FAILURE);
        }
    }
    if (optind < argc || !address.length) {
        tool_fatal(0, "give --listen and only options; see --help");
    }
}

/* Takes ",DIGITS" off the end of 'text' and returns its value, or -1. */
static int64_t
pop_number(struct iovec *text)
{
    const char *s = text->iov_base;
    uint64_t value = 0, scale = 1;

    for (int digits = 0; text->iov_len && digits <= 19; digits++) {
        char c = s[--text->iov_len];

        if (c < '0' || c > '9') {
            bool ok = c == ',' && digits && value <= INT64_MAX;

            return ok ? (int64_t) value : -1;
        }
        value += (c - '0') * scale;
        scale *= 10;
    }
    return -1;
}

static void
account(struct iovec text, int64_t now)
{
    static int64_t highest;
    int64_t sequence = pop_number(&text);
    int64_t stamp = pop_number(&text);

    /* A stamp is told from an attribute by being after the year 2001. */
    if (sequence < 0 || sequence >= TOOL_MAX_EVENTS
        || stamp < NS_PER_SEC * NS_PER_SEC) {
        n_foreign++;
        return;
    }

    n_received++;
    if (bit(seen, sequence)) {
        n_duplicates++;
        return;
    }
    seen[sequence / 8] |= 1 << sequence % 8;

    if (sequence < highest) {
        n_reordered++;
    } else {
        highest = sequence;
    }
    if (expected) {
        n_missing -= bit(expected, sequence);
        n_unexpected += !bit(expected, sequence);
    }
    if (sequence >= warm_up) {
        histogram_add(&latency, now - stamp);
    }
}

static void
report(void)
{
    printf("{\"received\": %" PRId64 ", \"foreign\": %" PRId64
           ", \"duplicates\": %" PRId64 ", \"reordered\": %" PRId64,
           n_received, n_foreign, n_duplicates, n_reordered);
    if (expected) {
        printf(", \"unexpected\": %" PRId64 ", \"missing\": %" PRId64,
               n_unexpected, n_missing);
    }
    histogram_print(&latency, "");
    puts("}");
}

int
main(int argc, char *argv[])
{
    parse_options(argc, argv);
    tool_catch_signals();
    seen = tool_calloc(TOOL_MAX_EVENTS / 8, 1);

    int fd = subject ? nats_connect(&address, subject) : tool_listen(&address);
    int echo_fd = echo.length ? tool_connect(&echo, SOCK_DGRAM) : -1;
    int64_t start = tool_now(CLOCK_MONOTONIC);
    int64_t busy = start; /* When we last had a reason to go on. */

    tool_ready();
    for (;;) {
        struct iovec datagrams[TOOL_BATCH];
        int n = (subject ? nats_receive : tool_receive)(fd, datagrams);
        int64_t arrival = tool_now(CLOCK_REALTIME);
        int64_t missing_before = n_missing;

        if (echo_fd >= 0) {
            tool_send(echo_fd, datagrams, n);
        }
        for (int i = 0; i < n; i++) {
            account(datagrams[i], arrival);
            if (print) {
                fwrite(datagrams[i].iov_base, 1, datagrams[i].iov_len, stdout);
                putchar('\n');
            }
        }
        if (print && !n) {
            fflush(stdout); /* For a pipe's reader, while it delays nothing. */
        }

        /* Once interrupted, wait for the events that are still on their way,
         * and then for a quiet tick, but not for a stream that never ends. */
        int64_t now = tool_now(CLOCK_MONOTONIC);
        if (!tool_stopping || n_missing != missing_before) {
            busy = now;
        } else if (now - busy > linger_ns
                   || (!n && !n_missing
                       && now - busy > TOOL_TICK_MS * NS_PER_MS)) {
            break;
        }
        if (duration_ns && now - start > duration_ns) {
            break;
        }
    }
    report();
    return 0;
}
