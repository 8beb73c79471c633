/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-extract.h"

#include "../engine/evs-worker.h"
#include "coverage.h"

COVERAGE_DEFINE(evs_fragmented_event);

BUILD_ASSERT_DECL(OFFSETOFEND(struct flow, evs) == sizeof(struct flow));

/* The part of evs_extract_fields() for attributes. */
void
evs_extract_attrs(unsigned int demand, struct evs_event *event, uint64_t evs[])
{
    for (unsigned int i = 0; i < EVS_N_ATTRS; i++) {
        if (demand & EVS_DEMAND_ATTR1 << i) {
            struct evs_number value = evs_event_attr(event, i);

            if (evs_names_contain(evs_name_of_attr(i, value))
                && isfinite(value.hi)) {
                evs_number_encode(value, (uint8_t *) &evs[EVS_ATTR_WORD(i)]);
            }
        }
    }
}

/* Stores the values of 'packet' that rules name in 'evs', which is laid out
 * as in a flow.  The caller must be a worker in a batch. */
void
evs_extract_fields(unsigned int demand, struct evs_packet *packet,
                   uint64_t evs[])
{
    struct evs_event *event = &packet->event;

    memset(evs, 0, EVS_N_WORDS * sizeof *evs);
    if (evs_event_is_valid(event)) {
        if (demand & EVS_DEMAND_TYPE
            && evs_names_contain(evs_name_of_type(&event->type))) {
            memcpy(&evs[EVS_TYPE_WORD], &event->type, sizeof event->type);
        }
        evs_extract_attrs(demand, event, evs);
    }
}

/* Counts 'packet' if it is the first fragment of what would be an event. */
void
evs_count_fragment(const struct evs_packet *packet)
{
    if (packet->fragment && packet->proto == IPPROTO_UDP && packet->payload
        && evs_event_skip_tag(packet->payload, packet->payload_len)) {
        COVERAGE_INC(evs_fragmented_event);
    }
}

/* Appends the fields 'evs' to 'mf'.  They are last in a flow, so nothing has
 * to move.  Returns a hash of them, which is 0 if they are all zeros. */
uint32_t
evs_miniflow_append(struct miniflow *mf, const uint64_t evs[])
{
    uint64_t *values = miniflow_values(mf) + miniflow_n_values(mf);
    uint64_t hash = 0;

    for (size_t i = 0; i < EVS_N_WORDS; i++) {
        if (evs[i]) {
            flowmap_set(&mf->map, FLOW_U64_OFFSET(evs) + i, 1);
            *values++ = evs[i];
            hash = evs_hash_words(evs[i], hash);
        }
    }
    return hash ? evs_name_spread(hash) | 1 : 0;
}

/* Adds the event fields to 'mf', which miniflow_extract() made from 'p'.  For
 * use outside the datapath. */
void
evs_miniflow_extract(const struct dp_packet *p, struct miniflow *mf)
{
    if (evs_demand() & EVS_DEMAND_FIELDS && evs_may_be_event(p)) {
        struct evs_worker *worker = evs_worker_enter();
        uint64_t evs[EVS_N_WORDS];
        struct evs_packet packet;

        evs_extract_packet(p, &packet);
        evs_extract_fields(evs_demand(), &packet, evs);
        evs_miniflow_append(mf, evs);
        evs_worker_leave(worker);
    }
}
