#define _GNU_SOURCE
#include "link.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

void *
link_map(const char *name, size_t *size)
{
    int fd = open(name, O_RDWR);

    *size = lseek(fd, 0, SEEK_END);
    void *memory =
        mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        err(1, "%s", name);
    }
    close(fd);
    return memory;
}

/* A network interface. */

static int sock;

static void
describe(struct mmsghdr messages[], struct iovec frames[])
{
    for (size_t i = 0; i < LINK_BATCH; i++) {
        messages[i].msg_hdr =
            (struct msghdr) {.msg_iov = &frames[i], .msg_iovlen = 1};
    }
}

static void
interface_send(struct iovec frames[])
{
    struct mmsghdr messages[LINK_BATCH];

    describe(messages, frames);
    for (int sent = 0, n; sent < LINK_BATCH; sent += n) {
        n = sendmmsg(sock, &messages[sent], LINK_BATCH - sent, 0);
        if (n < 0) {
            err(1, "sendmmsg");
        }
    }
}

static size_t
interface_receive(struct iovec frames[])
{
    static char buffers[LINK_BATCH][LINK_FRAME];
    struct mmsghdr messages[LINK_BATCH];

    for (size_t i = 0; i < LINK_BATCH; i++) {
        frames[i] = (struct iovec) {buffers[i], LINK_FRAME};
    }
    describe(messages, frames);

    int n = recvmmsg(sock, messages, LINK_BATCH, MSG_DONTWAIT, NULL);
    if (n < 0 && errno != EAGAIN) {
        err(1, "recvmmsg");
    }
    for (int i = 0; i < n; i++) {
        frames[i].iov_len = messages[i].msg_len;
    }
    return n < 0 ? 0 : n;
}

struct link
link_open_interface(const char *name)
{
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET,
        .sll_protocol = htons(ETH_P_IP),
        .sll_ifindex = if_nametoindex(name),
    };
    int room = 16 << 20;

    sock = socket(AF_PACKET, SOCK_RAW, 0);
    if (!address.sll_ifindex
        || setsockopt(sock, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room)
        || bind(sock, (struct sockaddr *) &address, sizeof address)) {
        err(1, "%s", name);
    }
    return (struct link) {interface_send, interface_receive};
}

/* The client's side of a memif, which is rings in shared memory: one to the
 * switch, then one from each of its threads.  ports.py tells the switch where
 * they are.  A lane has fewer frames under way than a ring holds. */

#define RING_SIZE 16384
#define RING_NO_INTERRUPT 1

struct descriptor {
    uint16_t flags, region;
    uint32_t length, offset, metadata;
};

struct ring {
    uint32_t cookie;
    uint16_t flags;
    uint16_t head;              /* Ours to move. */
    _Alignas(64) uint16_t tail; /* The switch's. */
    _Alignas(64) struct descriptor descriptors[RING_SIZE];
    char buffers[RING_SIZE][LINK_FRAME];
    uint16_t next; /* To be received.  The switch does not know of it. */
};

static struct ring *rings;
static size_t n_rings;

static struct descriptor
descriptor_of(struct ring *ring, size_t slot, size_t length)
{
    return (struct descriptor) {
        .length = length, .offset = ring->buffers[slot] - (char *) rings};
}

static void
memif_send(struct iovec frames[])
{
    struct ring *to_switch = &rings[0];
    uint16_t head = to_switch->head;

    for (size_t i = 0; i < LINK_BATCH; i++) {
        size_t slot = head++ % RING_SIZE, n = frames[i].iov_len;

        memcpy(to_switch->buffers[slot], frames[i].iov_base, n);
        to_switch->descriptors[slot] = descriptor_of(to_switch, slot, n);
    }
    __atomic_store_n(&to_switch->head, head, __ATOMIC_RELEASE);
}

/* Lends the switch every buffer of 'ring' that has been received. */
static void
refill(struct ring *ring)
{
    uint16_t head = ring->head;

    while (head != (uint16_t) (ring->next + RING_SIZE)) {
        size_t slot = head++ % RING_SIZE;

        ring->descriptors[slot] = descriptor_of(ring, slot, LINK_FRAME);
    }
    __atomic_store_n(&ring->head, head, __ATOMIC_RELEASE);
}

static size_t
memif_receive(struct iovec frames[])
{
    size_t n = 0;

    for (struct ring *ring = &rings[1]; ring < &rings[n_rings]; ring++) {
        uint16_t tail = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE);

        refill(ring);
        while (ring->next != tail && n < LINK_BATCH) {
            size_t slot = ring->next++ % RING_SIZE;

            frames[n++] = (struct iovec) {ring->buffers[slot],
                                          ring->descriptors[slot].length};
        }
    }
    return n;
}

struct link
link_open_memif(const char *name)
{
    size_t size;

    rings = link_map(name, &size);
    if (size % sizeof *rings) {
        errx(1, "%s does not hold whole rings", name);
    }
    n_rings = size / sizeof *rings;
    for (size_t i = 1; i < n_rings; i++) {
        rings[i].flags = RING_NO_INTERRUPT;
        refill(&rings[i]);
    }
    return (struct link) {memif_send, memif_receive};
}
