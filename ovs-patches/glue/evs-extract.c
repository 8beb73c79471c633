/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-extract.h"

#include "../engine/evs-worker.h"
#include "coverage.h"

COVERAGE_DEFINE(evs_fragmented_event);

BUILD_ASSERT_DECL(OFFSETOFEND(struct flow, evs) == sizeof(struct flow));

/* Counts 'packet' if it is the first fragment of what would be an event. */
void
evs_count_fragment(const struct evs_packet *packet)
{
    if (packet->fragment && packet->proto == IPPROTO_UDP && packet->payload
        && evs_event_skip_tag(packet->payload, packet->payload_len)) {
        COVERAGE_INC(evs_fragmented_event);
    }
}

/* The part of evs_extract() for attributes. */
uint64_t
evs_extract_attrs(unsigned int demand, struct evs_event *event,
                  struct miniflow *mf)
{
    uint64_t hash = 0;

    for (unsigned int i = 0; i < EVS_N_ATTRS; i++) {
        if (demand & EVS_DEMAND_ATTR1 << i) {
            struct evs_number value = evs_event_attr(event, i);
            uint64_t name = evs_name_of_attr(i, value);

            if (evs_names_contain(name) && isfinite(value.hi)) {
                uint64_t wire[EVS_NUMBER_WIRE_LEN / 8];

                evs_number_encode(value, (uint8_t *) wire);
                evs_miniflow_push(mf, EVS_ATTR_WORD(i), wire,
                                  ARRAY_SIZE(wire));
                hash ^= name;
            }
        }
    }
    return hash;
}

/* Adds the event fields to 'mf', which miniflow_extract() made from 'p'.  For
 * use outside the datapath. */
void
evs_miniflow_extract(const struct dp_packet *p, struct miniflow *mf)
{
    if (evs_demand() & EVS_DEMAND_FIELDS && evs_may_be_event(p)) {
        struct evs_worker *worker = evs_worker_enter();
        struct evs_packet packet;

        evs_extract(evs_demand(), p, &packet, mf);
        evs_worker_leave(worker);
    }
}
