/* Ethernet frames with IPv4, and UDP or TCP. */

#ifndef FRAME_H
#define FRAME_H 1

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

struct frame {
    uint8_t lane; /* That sends it. */
    bool tcp;
    uint16_t from, to; /* Ports. */
    uint32_t number;   /* For IP's ID and TCP's sequence number. */
    uint8_t dscp;      /* Only read. */
    const char *payload;
    size_t length;
};

struct iovec frame_write(const struct frame *, char *buffer);
struct iovec frame_split(struct iovec *whole, char *buffer);
bool frame_read(struct iovec, struct frame *);

#endif /* frame.h */
