/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_FIELD_H
#define EVS_FIELD_H 1

/* The fields e_type, e_attr1 and e_attr2, in flows and in datapath keys.
 *
 * The 'evs' member of "struct flow" holds them in that order, in their
 * OpenFlow forms.  A field is all-zeros in a packet that is not an event, and
 * where no rule names the event's value.  No rule can match on that. */

#include "flow.h"
#include "openvswitch/meta-flow.h"

struct ds;
struct match;
struct ofpbuf;

#define CASE_MFF_EVS  \
    case MFF_E_TYPE:  \
    case MFF_E_ATTR1: \
    case MFF_E_ATTR2

#define EVS_N_FIELDS 3
#define EVS_N_WORDS ARRAY_SIZE(((struct flow *) NULL)->evs)

/* Where the fields start in 'evs'. */
#define EVS_TYPE_WORD 0
#define EVS_ATTR_WORD(I) (4 + 2 * (I))

static inline bool
evs_is_field(enum mf_field_id id)
{
    return id >= MFF_E_TYPE && id <= MFF_E_ATTR2;
}

/* Returns where 'flow' has the field 'id'. */
static inline void *
evs_field(const struct flow *flow, enum mf_field_id id)
{
    return CONST_CAST(
        uint64_t *,
        &flow->evs[id == MFF_E_TYPE ? EVS_TYPE_WORD
                                    : EVS_ATTR_WORD(id - MFF_E_ATTR1)]);
}

/* Returns whether 'flow' has a UDP header, and so has the fields. */
static inline bool
evs_flow_has_fields(const struct flow *flow)
{
    return is_udp(flow, NULL) && !(flow->nw_frag & FLOW_NW_FRAG_LATER);
}

static inline bool
evs_flow_is_zero(const struct flow *flow)
{
    return is_all_zeros(flow->evs, sizeof flow->evs);
}

bool evs_field_is_valid(const struct mf_field *, const void *value);
char *evs_field_parse(const struct mf_field *, const char *, void *value,
                      void *mask) OVS_WARN_UNUSED_RESULT;
void evs_field_format(const struct mf_field *, const void *value, struct ds *);

char *evs_match_check(const struct match *) OVS_WARN_UNUSED_RESULT;
void evs_match_hide_zeros(struct match *);
void evs_match_format(const struct match *, struct ds *);
char *evs_find_actions(char *flow);

int evs_key_parse(const char *, struct ofpbuf *key, struct ofpbuf *mask);
void evs_key_format(const void *key, const void *mask, struct ds *);

#endif /* evs-field.h */
