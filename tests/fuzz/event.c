/* SPDX-License-Identifier: Apache-2.0 */

/* The native event and the headers around it.  Each parser has a quick way for
 * common input, which must agree with the general one. */

#include <stdlib.h>
#include "evs-packet.h"

static void
check_same(struct evs_event *quick, struct evs_event *general)
{
    if (evs_event_is_valid(quick) != evs_event_is_valid(general)) {
        abort();
    } else if (!evs_event_is_valid(quick)) {
        return;
    } else if (!evs_type_equal(&quick->type, &general->type)
               || !evs_type_is_valid(&quick->type)) {
        abort();
    }

    for (unsigned int i = 0; i < EVS_N_ATTRS; i++) {
        struct evs_number a = evs_event_attr(quick, i);
        struct evs_number b = evs_event_pull_attr_slow(general);

        if (evs_number_is_absent(a) ? !evs_number_is_absent(b)
                                    : !evs_number_eq(a, b)) {
            abort();
        }
    }
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t n)
{
    struct evs_packet quick, general;

    evs_event_parse(&quick.event, data, n);
    evs_event_parse_slow(&general.event, data, n);
    check_same(&quick.event, &general.event);

    for (int ipv6 = 0; ipv6 < 2; ipv6++) {
        evs_packet_init(&quick, data, n, ipv6);
        evs_packet_init_slow(&general, data, n, ipv6);
        if (quick.payload != general.payload
            || quick.payload_len != general.payload_len
            || (quick.payload
                && quick.payload + quick.payload_len > data + n)) {
            abort();
        }
        check_same(&quick.event, &general.event);
    }
    return 0;
}
