#define _GNU_SOURCE
#include "tool.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

volatile sig_atomic_t tool_stopping;

void
tool_fatal(int error, const char *format, ...)
{
    va_list args;

    fprintf(stderr, "%s: ", program_invocation_short_name);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fprintf(stderr, "%s%s\n", error ? ": " : "", error ? strerror(error) : "");
    exit(EXIT_FAILURE);
}

static void *
allocated(void *p)
{
    if (!p) {
        tool_fatal(0, "out of memory");
    }
    return p;
}

void *
tool_calloc(size_t n, size_t size)
{
    return allocated(calloc(n, size));
}

void *
tool_realloc(void *p, size_t size)
{
    return allocated(realloc(p, size));
}

FILE *
tool_open(const char *name)
{
    FILE *file = strcmp(name, "-") ? fopen(name, "r") : stdin;

    if (!file) {
        tool_fatal(errno, "%s", name);
    }
    return file;
}

int64_t
tool_integer(const char *option, const char *s, int64_t min, int64_t max)
{
    char *end;

    errno = 0;
    int64_t value = strtoll(s, &end, 10);
    if (errno || end == s || *end || value < min || value > max) {
        tool_fatal(0,
                   "%s takes a whole number from %" PRId64 " to %" PRId64
                   ", not \"%s\"",
                   option, min, max, s);
    }
    return value;
}

int64_t
tool_now(clockid_t clock)
{
    struct timespec ts;

    clock_gettime(clock, &ts);
    return ts.tv_sec * NS_PER_SEC + ts.tv_nsec;
}

static void
on_signal(int signal)
{
    tool_stopping = signal;
}

void
tool_catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

void
tool_ready(void)
{
    fputs("ready\n", stderr);
}

struct tool_address
tool_address(const char *option, const char *s)
{
    struct tool_address address = {.length = 0};
    struct sockaddr_in6 *in6 = (struct sockaddr_in6 *) &address.ss;
    struct sockaddr_in *in = (struct sockaddr_in *) &address.ss;
    char host[INET6_ADDRSTRLEN];
    int port = 0;

    if (sscanf(s, "[%45[^]]]:%n", host, &port) == 1 && port
        && inet_pton(AF_INET6, host, &in6->sin6_addr)) {
        in6->sin6_family = AF_INET6;
        in6->sin6_port = htons(tool_integer("a port", s + port, 1, 65535));
        address.length = sizeof *in6;
    } else if (sscanf(s, "%45[^:]:%n", host, &port) == 1 && port
               && inet_pton(AF_INET, host, &in->sin_addr)) {
        in->sin_family = AF_INET;
        in->sin_port = htons(tool_integer("a port", s + port, 1, 65535));
        address.length = sizeof *in;
    } else {
        tool_fatal(0, "%s takes IPV4:PORT or [IPV6]:PORT, not \"%s\"", option,
                   s);
    }
    return address;
}

static int
open_socket(const struct tool_address *address, int type)
{
    int fd = socket(address->ss.ss_family, type, 0);

    if (fd < 0) {
        tool_fatal(errno, "cannot open a socket");
    }
    return fd;
}

void
tool_set_tick(int fd)
{
    struct timeval tick = {.tv_usec = TOOL_TICK_MS * 1000};

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &tick, sizeof tick);
}

int
tool_listen(const struct tool_address *address)
{
    int fd = open_socket(address, SOCK_DGRAM);
    int size = 8 << 20;

    /* Only root may exceed net.core.rmem_max. */
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size)) {
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
    }
    tool_set_tick(fd);
    if (bind(fd, (const struct sockaddr *) &address->ss, address->length)) {
        tool_fatal(errno, "cannot listen");
    }
    return fd;
}

int
tool_connect(const struct tool_address *address, int type)
{
    int fd = open_socket(address, type);

    if (connect(fd, (const struct sockaddr *) &address->ss, address->length)) {
        tool_fatal(errno, "cannot connect");
    }
    return fd;
}

int
tool_receive(int fd, struct iovec datagrams[TOOL_BATCH])
{
    /* The odd size keeps the buffers' first lines in different cache sets. */
    static char buffers[TOOL_BATCH][TOOL_MAX_DATAGRAM + 64];
    static struct mmsghdr messages[TOOL_BATCH];
    static struct iovec room[TOOL_BATCH];

    if (!room[0].iov_base) {
        for (int i = 0; i < TOOL_BATCH; i++) {
            room[i] = (struct iovec) {buffers[i], TOOL_MAX_DATAGRAM};
            messages[i].msg_hdr.msg_iov = &room[i];
            messages[i].msg_hdr.msg_iovlen = 1;
        }
    }

    int n = recvmmsg(fd, messages, TOOL_BATCH, MSG_WAITFORONE, NULL);
    if (n < 0 && errno != EAGAIN && errno != EINTR) {
        tool_fatal(errno, "cannot receive");
    }
    for (int i = 0; i < n; i++) {
        datagrams[i] = (struct iovec) {buffers[i], messages[i].msg_len};
    }
    return n < 0 ? 0 : n;
}

void
tool_send(int fd, struct iovec datagrams[], int n)
{
    struct mmsghdr messages[TOOL_BATCH];

    for (int i = 0; i < n; i++) {
        messages[i] = (struct mmsghdr) {
            .msg_hdr = {.msg_iov = &datagrams[i], .msg_iovlen = 1},
        };
    }
    for (int done = 0; done < n;) {
        int sent = sendmmsg(fd, &messages[done], n - done, 0);

        /* ECONNREFUSED is about an earlier datagram, that nobody took. */
        if (sent >= 0) {
            done += sent;
        } else if (errno != ECONNREFUSED && errno != EINTR) {
            tool_fatal(errno, "cannot send");
        }
    }
}
