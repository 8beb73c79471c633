/* evntsrc: sends events, paced or as fast as it can. */

#define _GNU_SOURCE
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "events.h"
#include "histogram.h"
#include "nats.h"
#include "tool.h"

static const char usage[] =
    "usage: evntsrc --to ADDRESS:PORT [OPTION]...\n"
    "Sends EVNT,TYPE,ATTR1,ATTR2,NANOSECONDS,SEQUENCE and prints a summary.\n"
    "\n"
    "  --rate N        events a second; 0 is as fast as possible (1000)\n"
    "  --count N       events in all (1000, or the rows of the file)\n"
    "  --batch N       most events in one system call (32)\n"
    "  --spin US       poll the clock this long before an event (100)\n"
    "  --csv FILE      send these rows of TYPE[,ATTR1[,ATTR2]]; - is stdin\n"
    "  --nats SUBJECT  publish to the NATS server at ADDRESS:PORT\n"
    "Without --csv, events are random:\n"
    "  --type NAME     their type (TEMP)\n"
    "  --types N       use the types NAME0 to NAME<N-1> instead\n"
    "  --min N         the lowest attribute (0)\n"
    "  --max N         the highest attribute (100)\n"
    "  --seed N        the generator's seed (1)\n";

static struct events events = {.type = "TEMP", .high = 100, .seed = 1};
static struct tool_address to;
static const char *subject;
static int64_t rate = 1000;
static int64_t count;
static int64_t spin_ns = 100000;
static int batch = 32;

static void
parse_options(int argc, char *argv[])
{
    static const struct option options[] = {
        {"to", required_argument, NULL, 't'},
        {"rate", required_argument, NULL, 'r'},
        {"count", required_argument, NULL, 'c'},
        {"batch", required_argument, NULL, 'b'},
        {"spin", required_argument, NULL, 'p'},
        {"csv", required_argument, NULL, 'f'},
        {"nats", required_argument, NULL, 'N'},
        {"type", required_argument, NULL, 'y'},
        {"types", required_argument, NULL, 'Y'},
        {"min", required_argument, NULL, 'm'},
        {"max", required_argument, NULL, 'M'},
        {"seed", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };

    for (int c; (c = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (c) {
        case 't':
            to = tool_address("--to", optarg);
            break;
        case 'r':
            rate = tool_integer("--rate", optarg, 0, NS_PER_SEC);
            break;
        case 'c':
            count = tool_integer("--count", optarg, 1, TOOL_MAX_EVENTS);
            break;
        case 'b':
            batch = tool_integer("--batch", optarg, 1, TOOL_BATCH);
            break;
        case 'p':
            spin_ns = tool_integer("--spin", optarg, 0, 1000000) * 1000;
            break;
        case 'f':
            events_read_csv(&events, optarg);
            break;
        case 'N':
            subject = optarg;
            break;
        case 'y':
            events.type = optarg;
            break;
        case 'Y':
            events.n_types = tool_integer("--types", optarg, 1, INT32_MAX);
            break;
        case 'm':
            events.low = tool_integer("--min", optarg, INT32_MIN, INT32_MAX);
            break;
        case 'M':
            events.high = tool_integer("--max", optarg, INT32_MIN, INT32_MAX);
            break;
        case 's':
            events.seed = tool_integer("--seed", optarg, 0, INT64_MAX);
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            exit(EXIT_FAILURE);
        }
    }

    if (optind < argc || !to.length) {
        tool_fatal(0, "give --to and only options; see --help");
    } else if (events.low > events.high) {
        tool_fatal(0, "--min exceeds --max");
    } else if (!events.type[0] || strlen(events.type) > 255
               || strchr(events.type, ',')) {
        tool_fatal(0, "--type takes 1 to 255 bytes, and no comma");
    }
    if (!count) {
        count = events.rows ? events.n_rows : 1000;
    }
}

/* Returns the time once it is 'due', on the monotonic clock.  A sleep ends
 * tens of microseconds late, so the last stretch is spent awake. */
static int64_t
wait_until(int64_t due)
{
    int64_t now = tool_now(CLOCK_MONOTONIC);
    int64_t wake = due - spin_ns;

    if (now < wake) {
        struct timespec ts = {wake / NS_PER_SEC, wake % NS_PER_SEC};

        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &ts, NULL);
    }
    while (now < due && !tool_stopping) {
        now = tool_now(CLOCK_MONOTONIC);
    }
    return now;
}

static struct iovec
compose(char *buffer, int64_t sequence, int64_t stamp)
{
    char *p = events_put(&events, sequence, stpcpy(buffer, "EVNT,"));

    *p++ = ',';
    p = events_put_integer(p, stamp);
    *p++ = ',';
    p = events_put_integer(p, sequence);
    return (struct iovec) {buffer, p - buffer};
}

int
main(int argc, char *argv[])
{
    static char buffers[TOOL_BATCH][EVENTS_MAX_ROW + 64];
    static struct histogram lateness;

    parse_options(argc, argv);
    tool_catch_signals();
    prctl(PR_SET_TIMERSLACK, 1);

    int fd = subject ? nats_connect(&to, NULL) : tool_connect(&to, SOCK_DGRAM);
    int64_t epoch = tool_now(CLOCK_REALTIME) - tool_now(CLOCK_MONOTONIC);
    int64_t start = tool_now(CLOCK_MONOTONIC) + (rate ? NS_PER_MS : 0);
    int64_t due = start;
    int64_t sent = 0;

    /* The schedule is fixed in advance, and an event is stamped with when it
     * was due.  So a stall shows in the latency of every event that it
     * delays, instead of being omitted. */
    while (sent < count && !tool_stopping) {
        struct iovec datagrams[TOOL_BATCH];
        int64_t now = wait_until(due);
        int n = 0;

        for (; n < batch && sent < count && due <= now; n++) {
            int64_t stamp = rate ? due : now;

            datagrams[n] = compose(buffers[n], sent++, epoch + stamp);
            histogram_add(&lateness, now - stamp);
            due = rate ? start + sent * NS_PER_SEC / rate : now;
        }
        if (subject) {
            nats_publish(fd, subject, datagrams, n);
        } else {
            tool_send(fd, datagrams, n);
        }
    }

    double seconds = (tool_now(CLOCK_MONOTONIC) - start) / 1e9;
    if (subject) {
        nats_flush(fd);
    }
    printf("{\"sent\": %" PRId64 ", \"seconds\": %.6f", sent, seconds);
    histogram_print(&lateness, "late_");
    puts("}");
    return 0;
}
