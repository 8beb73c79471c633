/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_ACTION_H
#define EVS_ACTION_H 1

/* The forms that a gate takes on its way to the datapath: text, OpenFlow,
 * OFPACT_EVS and OVS_ACTION_ATTR_EVS.  The last three hold a spec and the ID
 * of the instance that has its state, or 0 for none. */

#include "../engine/evs-gate.h"
#include "openvswitch/compiler.h"
#include "openvswitch/ofp-errors.h"

struct ds;
struct nlattr;
struct ofpact_evs;
struct ofpbuf;

bool evs_is_action_name(const char *);
char *evs_action_parse(const char *name, const char *value, char **rest,
                       struct ofpbuf *ofpacts) OVS_WARN_UNUSED_RESULT;
char *evs_action_parse_spec(const char *, struct ofpbuf *ofpacts)
    OVS_WARN_UNUSED_RESULT;
enum ofperr evs_action_decode(uint16_t code, uint32_t id, const void *args,
                              size_t len, struct ofpbuf *ofpacts);
void evs_action_get_spec(const struct ofpact_evs *, struct evs_spec *);
void evs_action_format(const struct ofpact_evs *, struct ds *);

void evs_odp_put(struct ofpbuf *, uint32_t id, const struct evs_spec *);
uint32_t evs_odp_get_id(const struct nlattr *);
bool evs_odp_get_spec(const struct nlattr *, struct evs_spec *);
int evs_odp_parse(const char *, struct ofpbuf *actions);
void evs_odp_format(const struct nlattr *, struct ds *);

#endif /* evs-action.h */
