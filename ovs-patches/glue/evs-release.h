/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_RELEASE_H
#define EVS_RELEASE_H 1

/* All that differs, for the glue, between the releases of Open vSwitch.
 * EVS_OVS_RELEASE is 301 for 3.1. */

#include "dp-packet.h"
#include "evs/release.h"

#if EVS_OVS_RELEASE < 400
#define evs_offload_enabled netdev_is_flow_api_enabled
#define json_array_size(JSON) (json_array(JSON)->n)
#define json_array_at(JSON, I) (json_array(JSON)->elems[I])

/* A batch never grows past NETDEV_MAX_BURST, so it holds no memory. */
#define EVS_BATCHES_GROW false
#define dp_packet_batch_destroy(BATCH) ((void) (BATCH))
#else
#define evs_offload_enabled dpif_offload_enabled
#define EVS_BATCHES_GROW true
#endif

/* Notes what checksum offloading needs to know of 'p', a UDP datagram that
 * came straight from a port, as miniflow_extract() would. */
static inline void ALWAYS_INLINE
evs_note_udp(struct dp_packet *p OVS_UNUSED, bool ipv6 OVS_UNUSED)
{
#if EVS_OVS_RELEASE >= 400
    dp_packet_l4_proto_set_udp(p);
#elif EVS_OVS_RELEASE >= 305
    if (ipv6) {
        dp_packet_hwol_set_tx_ipv6(p);
    } else {
        dp_packet_hwol_set_tx_ipv4(p);
        if (dp_packet_ip_checksum_good(p)) {
            dp_packet_hwol_set_tx_ip_csum(p);
        }
    }
    dp_packet_ol_l4_csum_check_partial(p);
    if (dp_packet_l4_checksum_good(p) || dp_packet_ol_l4_csum_partial(p)) {
        dp_packet_hwol_set_csum_udp(p);
    }
#endif
}

/* Clears what the last packet in the DPDK buffer of 'p' has left there. */
static inline void
evs_reset_pooled(struct dp_packet *p)
{
    dp_packet_reset_offsets(p);
    dp_packet_reset_cutlen(p);
    dp_packet_reset_offload(p);
    p->packet_type = htonl(PT_ETH);
#if EVS_OVS_RELEASE >= 305 && EVS_OVS_RELEASE < 400
    p->csum_start = p->csum_offset = 0;
#endif
}

#endif /* evs-release.h */
