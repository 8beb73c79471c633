/* As much of a NATS client as the comparison with a message broker needs.
 *
 * It writes at once and reads in the caller's thread, so that the latency
 * measured is the server's and not a client library's. */

#ifndef NATS_H
#define NATS_H 1

#include "tool.h"

/* Returns a connection to the server at 'address', on which the subscription
 * to 'subject' is in force unless that is NULL. */
int nats_connect(const struct tool_address *address, const char *subject);

/* As tool_send() and tool_receive(), with a message for each datagram. */
void nats_publish(int fd, const char *subject, struct iovec[], int n);
int nats_receive(int fd, struct iovec messages[TOOL_BATCH]);

/* Waits until the server has handled all that we have sent. */
void nats_flush(int fd);

#endif /* nats.h */
