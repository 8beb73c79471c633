/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_REASSEMBLY_H
#define EVS_REASSEMBLY_H 1

/* Puts together fragmented datagrams for a program's listeners.
 *
 * Fragments are held until their datagram is whole.  Those of one that stays
 * as it is, or that cannot be put together, then go on unchanged.  Any thread
 * may bring fragments. */

#include "evs-program.h"

/* Both count datagrams, in a listener's 'fragments'. */
enum evs_fragment_counter {
    EVS_REASSEMBLED,
    EVS_UNASSEMBLED, /* They went on unjudged. */
};

void evs_reassembly_claim(struct evs_program *);
uint32_t evs_reassembly_run(struct evs_run *, const struct evs_packet[],
                            size_t n);
int64_t evs_reassembly_tick(struct evs_run *, int64_t now, enum evs_tick);

#endif /* evs-reassembly.h */
