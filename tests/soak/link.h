/* A lane's way to and from its port of the switch. */

#ifndef LINK_H
#define LINK_H 1

#include <stddef.h>
#include <sys/uio.h>

#define LINK_BATCH 64
#define LINK_FRAME 512 /* Bytes, at most. */

struct link {
    /* Sends LINK_BATCH frames. */
    void (*send)(struct iovec frames[]);

    /* Returns up to LINK_BATCH frames, valid until the next call. */
    size_t (*receive)(struct iovec frames[]);
};

struct link link_open_interface(const char *name);
struct link link_open_memif(const char *region);

/* Maps all of the file 'name', and stores its size. */
void *link_map(const char *name, size_t *size);

#endif /* link.h */
