/* evntbroker: does in a process what EVS does in the switch. */

#define _GNU_SOURCE
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

#include "rules.h"
#include "tool.h"

static const char usage[] =
    "usage: evntbroker --listen ADDRESS:PORT --to ADDRESS:PORT --rules FILE\n"
    "Sends on the events that pass a rule until it is interrupted, then\n"
    "prints a summary.  FILE has a rule on each line, such as:\n"
    "\n"
    "  e_type=TEMP e_attr2=1 set_min:20 set_win:100,win_max:25\n";

static struct tool_address address, to;
static struct rules *rules;

static void
parse_options(int argc, char *argv[])
{
    static const struct option options[] = {
        {"listen", required_argument, NULL, 'l'},
        {"to", required_argument, NULL, 't'},
        {"rules", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };

    for (int c; (c = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (c) {
        case 'l':
            address = tool_address("--listen", optarg);
            break;
        case 't':
            to = tool_address("--to", optarg);
            break;
        case 'r':
            rules = rules_read(optarg);
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            exit(EXIT_FAILURE);
        }
    }
    if (optind < argc || !address.length || !to.length || !rules) {
        tool_fatal(0, "give --listen, --to and --rules; see --help");
    }
}

/* Moves the datagrams that pass to the front, and returns how many do. */
static int
filter(struct iovec datagrams[], int n)
{
    struct evs_worker *worker = evs_worker_enter();
    int n_passed = 0;

    for (int i = 0; i < n; i++) {
        struct evs_packet packet;

        evs_packet_init_udp(&packet, datagrams[i].iov_base,
                            datagrams[i].iov_len);
        if (rules_pass(rules, worker, &packet)) {
            datagrams[n_passed++] = datagrams[i];
        }
    }
    evs_worker_leave(worker);
    return n_passed;
}

int
main(int argc, char *argv[])
{
    int64_t n_received = 0, n_forwarded = 0;

    parse_options(argc, argv);
    tool_catch_signals();

    int in = tool_listen(&address);
    int out = tool_connect(&to, SOCK_DGRAM);
    int64_t cpu = tool_now(CLOCK_PROCESS_CPUTIME_ID);

    tool_ready();
    while (!tool_stopping) {
        struct iovec datagrams[TOOL_BATCH];
        int n = tool_receive(in, datagrams);
        int n_passed = filter(datagrams, n);

        tool_send(out, datagrams, n_passed);
        n_received += n;
        n_forwarded += n_passed;
    }
    printf("{\"received\": %" PRId64 ", \"forwarded\": %" PRId64
           ", \"cpu_seconds\": %.6f}\n",
           n_received, n_forwarded,
           (tool_now(CLOCK_PROCESS_CPUTIME_ID) - cpu) / 1e9);
    return 0;
}
