#define _GNU_SOURCE
#include "nats.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_SUBJECT 255

/* What the server has sent.  The bytes from 'head' to 'tail' are unread. */
static char input[4 * TOOL_MAX_DATAGRAM];
static size_t head, tail;
static bool got_pong;

static void
write_all(int fd, const char *data, size_t size)
{
    while (size) {
        ssize_t n = send(fd, data, size, MSG_NOSIGNAL);

        if (n >= 0) {
            data += n;
            size -= n;
        } else if (errno != EINTR) {
            tool_fatal(errno, "cannot write to the NATS server");
        }
    }
}

static void
write_string(int fd, const char *s)
{
    write_all(fd, s, strlen(s));
}

/* Takes the whole messages out of 'input', and returns how many. */
static int
parse(int fd, struct iovec messages[TOOL_BATCH])
{
    int n = 0;

    while (n < TOOL_BATCH) {
        char *line = &input[head];
        char *end = memchr(line, '\n', tail - head);

        if (!end) {
            break;
        }

        size_t next = end + 1 - input;
        if (!strncmp(line, "MSG ", 4)) {
            size_t size = strtoul(memrchr(line, ' ', end - line), NULL, 10);

            if (size > TOOL_MAX_DATAGRAM) {
                tool_fatal(0, "a NATS message has %zu bytes", size);
            } else if (next + size + 2 > tail) {
                break;
            }
            messages[n++] = (struct iovec) {&input[next], size};
            next += size + 2;
        } else if (!strncmp(line, "PING", 4)) {
            write_string(fd, "PONG\r\n");
        } else if (!strncmp(line, "PONG", 4)) {
            got_pong = true;
        } else if (!strncmp(line, "-ERR", 4)) {
            tool_fatal(0, "the NATS server says %.*s", (int) (end - line),
                       line);
        }
        head = next;
    }
    return n;
}

int
nats_receive(int fd, struct iovec messages[TOOL_BATCH])
{
    int n = parse(fd, messages);

    if (n) {
        return n;
    }
    memmove(input, &input[head], tail - head);
    tail -= head;
    head = 0;

    ssize_t size = read(fd, &input[tail], sizeof input - tail);
    if (size > 0) {
        tail += size;
    } else if (!size || (errno != EAGAIN && errno != EINTR)) {
        tool_fatal(size ? errno : 0, "lost the NATS server");
    }
    return parse(fd, messages);
}

void
nats_flush(int fd)
{
    int64_t deadline = tool_now(CLOCK_MONOTONIC) + 30 * NS_PER_SEC;
    struct iovec ignored[TOOL_BATCH];

    got_pong = false;
    write_string(fd, "PING\r\n");
    while (!got_pong && !tool_stopping) {
        if (tool_now(CLOCK_MONOTONIC) > deadline) {
            tool_fatal(0, "the NATS server does not answer");
        }
        nats_receive(fd, ignored);
    }
}

int
nats_connect(const struct tool_address *address, const char *subject)
{
    int fd = tool_connect(address, SOCK_STREAM);
    int on = 1;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    tool_set_tick(fd);
    write_string(fd, "CONNECT {\"verbose\":false}\r\n");
    if (subject) {
        write_string(fd, "SUB ");
        write_string(fd, subject);
        write_string(fd, " 1\r\n");
    }
    nats_flush(fd);
    return fd;
}

void
nats_publish(int fd, const char *subject, struct iovec messages[], int n)
{
    static char output[TOOL_BATCH * (MAX_SUBJECT + TOOL_MAX_DATAGRAM + 32)];
    char *p = output;

    for (int i = 0; i < n; i++) {
        size_t size = messages[i].iov_len;

        p += sprintf(p, "PUB %.*s %zu\r\n", MAX_SUBJECT, subject, size);
        p = mempcpy(p, messages[i].iov_base, size);
        p = mempcpy(p, "\r\n", 2);
    }
    write_all(fd, output, p - output);
}
