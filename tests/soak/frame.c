#define _GNU_SOURCE
#include "frame.h"

#include <arpa/inet.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stddef.h>
#include <string.h>

#define L4 (ETH_HLEN + sizeof(struct iphdr))
#define FIRST_FRAGMENT 24 /* Bytes. */

struct __attribute__((packed)) headers {
    struct ethhdr eth;
    struct iphdr ip;
    union {
        struct udphdr udp;
        struct tcphdr tcp;
    };
};

static uint16_t
checksum(uint64_t sum, const void *data, size_t n)
{
    const char *p = data;
    uint32_t word;

    for (; n >= sizeof word; n -= sizeof word, p += sizeof word) {
        memcpy(&word, p, sizeof word);
        sum += word;
    }
    for (word = 0; n--;) {
        ((char *) &word)[n] = p[n];
    }
    for (sum += word; sum >> 16;) {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return ~sum;
}

static uint16_t
l4_checksum(const struct headers *h, size_t size)
{
    uint64_t pseudo = (uint64_t) h->ip.saddr + h->ip.daddr
                      + htons(h->ip.protocol) + htons(size - L4);

    return checksum(pseudo, (const char *) h + L4, size - L4);
}

static size_t
header_size(bool tcp)
{
    return L4 + (tcp ? sizeof(struct tcphdr) : sizeof(struct udphdr));
}

static struct iovec
finish_ip(struct headers *h, size_t size, uint16_t fragment)
{
    h->ip.tot_len = htons(size - ETH_HLEN);
    h->ip.frag_off = htons(fragment);
    h->ip.check = 0;
    h->ip.check = checksum(0, &h->ip, sizeof h->ip);
    return (struct iovec) {h, size};
}

struct iovec
frame_write(const struct frame *f, char *buffer)
{
    size_t size = header_size(f->tcp) + f->length;
    struct headers *h = (struct headers *) buffer;

    *h = (struct headers) {
        .eth = {{2, 0, 0, 0, 0, 3}, {2, 0, 0, 0, 1, f->lane}, htons(ETH_P_IP)},
        .ip = {.version = 4,
               .ihl = 5,
               .id = htons(f->number),
               .ttl = 64,
               .protocol = f->tcp ? IPPROTO_TCP : IPPROTO_UDP,
               .saddr = htonl(0x0a010110 + f->lane),
               .daddr = htonl(0x0a010103)},
        .tcp = {.source = htons(f->from), .dest = htons(f->to)},
    };
    memcpy(buffer + header_size(f->tcp), f->payload, f->length);
    if (f->tcp) {
        h->tcp.seq = htonl(f->number);
        h->tcp.doff = 5;
        h->tcp.ack = 1;
        h->tcp.check = l4_checksum(h, size);
    } else {
        h->udp.len = htons(size - L4);
        h->udp.check = l4_checksum(h, size);
    }
    return finish_ip(h, size, 0);
}

/* Makes 'whole' a first fragment, and returns the second, in 'buffer'. */
struct iovec
frame_split(struct iovec *whole, char *buffer)
{
    size_t n = whole->iov_len - L4 - FIRST_FRAGMENT;
    char *first = whole->iov_base;

    memcpy(mempcpy(buffer, first, L4), first + L4 + FIRST_FRAGMENT, n);
    *whole = finish_ip(whole->iov_base, L4 + FIRST_FRAGMENT, IP_MF);
    return finish_ip((struct headers *) buffer, L4 + n, FIRST_FRAGMENT / 8);
}

/* Returns false if 'data' is a fragment or is damaged.  What is not IP has no
 * port and no payload. */
bool
frame_read(struct iovec data, struct frame *f)
{
    const struct headers *h = data.iov_base;
    size_t size = data.iov_len;

    *f = (struct frame) {.payload = ""};
    if (h->eth.h_proto != htons(ETH_P_IP)) {
        return true;
    }
    f->tcp = h->ip.protocol == IPPROTO_TCP;
    f->to = ntohs(h->udp.dest);
    f->dscp = h->ip.tos >> 2;
    if (size < header_size(f->tcp)) {
        return false;
    }
    f->payload = (const char *) h + header_size(f->tcp);
    f->length = size - header_size(f->tcp);
    return size == ETH_HLEN + ntohs(h->ip.tot_len)
           && !(ntohs(h->ip.frag_off) & ~IP_DF)
           && !checksum(0, &h->ip, sizeof h->ip)
           && (f->tcp || size == L4 + ntohs(h->udp.len))
           && ((!f->tcp && !h->udp.check) || !l4_checksum(h, size));
}
