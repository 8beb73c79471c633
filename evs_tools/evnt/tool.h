/* What evntsrc, evntsink and evntbroker share: options, clocks and sockets.
 *
 * Each tool has one thread.  A function that fails prints why and exits. */

#ifndef TOOL_H
#define TOOL_H 1

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

#define TOOL_BATCH 64           /* Datagrams in one system call, at most. */
#define TOOL_MAX_DATAGRAM 65536 /* Bytes. */
#define TOOL_MAX_EVENTS (1 << 30)
#define TOOL_TICK_MS 10 /* tool_receive() returns at least this often. */

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SEC INT64_C(1000000000)

/* Exits with a message, followed by that for 'error' unless it is 0. */
_Noreturn void tool_fatal(int error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void *tool_calloc(size_t n, size_t size);
void *tool_realloc(void *, size_t size);

/* Opens 'name' for reading, where "-" is standard input. */
FILE *tool_open(const char *name);

/* Returns the value 's' of 'option', which must be from 'min' to 'max'. */
int64_t tool_integer(const char *option, const char *s, int64_t min,
                     int64_t max);

/* Returns the time in nanoseconds. */
int64_t tool_now(clockid_t);

/* Set by SIGINT and SIGTERM, after tool_catch_signals(). */
extern volatile sig_atomic_t tool_stopping;
void tool_catch_signals(void);

/* Tells whoever started us, on standard error, that traffic may begin. */
void tool_ready(void);

struct tool_address {
    struct sockaddr_storage ss;
    socklen_t length; /* 0 if there is no address. */
};

/* Parses the value 's' of 'option': "IPV4:PORT" or "[IPV6]:PORT". */
struct tool_address tool_address(const char *option, const char *s);

/* Returns a UDP socket bound to 'address', with room for bursts. */
int tool_listen(const struct tool_address *);

/* Returns a socket of 'type' that is connected to 'address'. */
int tool_connect(const struct tool_address *, int type);

/* Makes reads from 'fd' give up after TOOL_TICK_MS. */
void tool_set_tick(int fd);

/* Receives up to TOOL_BATCH datagrams, and returns how many.  They stay valid
 * until the next call. */
int tool_receive(int fd, struct iovec datagrams[TOOL_BATCH]);

/* Sends 'n' datagrams, at most TOOL_BATCH, on the connected socket 'fd'. */
void tool_send(int fd, struct iovec datagrams[], int n);

#endif /* tool.h */
