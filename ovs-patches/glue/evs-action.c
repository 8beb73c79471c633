/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-action.h"

#include <errno.h>
#include "evs-text.h"
#include "netlink.h"
#include "odp-netlink.h"
#include "openvswitch/dynamic-string.h"
#include "openvswitch/ofp-actions.h"
#include "openvswitch/ofp-parse.h"
#include "util.h"

/* The payload of OVS_ACTION_ATTR_EVS, which ends with the last argument. */
struct odp_evs {
    uint32_t id;
    struct evs_spec spec;
};

#define ODP_EVS_MIN_LEN offsetof(struct odp_evs, spec.args)

static void
format_spec(const struct evs_spec *spec, struct ds *s)
{
    FILE *out = evs_text_open(s);

    evs_spec_format(spec, out);
    fclose(out);
}

static void
put_ofpact(struct ofpbuf *ofpacts, uint32_t id, const struct evs_spec *spec)
{
    struct ofpact_evs *evs = ofpact_put_EVS(ofpacts);

    evs->id = id;
    evs->code = spec->code;
    evs->args_len = spec->len;
    ofpbuf_put(ofpacts, spec->args, spec->len);
    evs = ofpacts->header;
    ofpact_finish_EVS(ofpacts, &evs);
}

bool
evs_is_action_name(const char *name)
{
    return evs_operator_by_name(name, strlen(name)) != NULL;
}

/* Appends the gate 'text' to 'ofpacts'.  Returns NULL or a malloc()'d
 * message. */
char *
evs_action_parse_spec(const char *text, struct ofpbuf *ofpacts)
{
    struct evs_spec spec;
    const char *error = evs_spec_parse(&spec, text);

    if (error) {
        return xasprintf("%s: %s", text, error);
    }
    put_ofpact(ofpacts, 0, &spec);
    return NULL;
}

/* Same, for an action that has been split into a 'name', for which
 * evs_is_action_name() holds, and a 'value'.  A gate that is written as two
 * actions takes the second from '*rest'. */
char *
evs_action_parse(const char *name, const char *value, char **rest,
                 struct ofpbuf *ofpacts)
{
    struct ds text = DS_EMPTY_INITIALIZER;
    char *next_name, *next_value;

    ds_put_format(&text, "%s:%s", name, value);
    if (evs_operator_by_name(name, strlen(name))->then
        && ofputil_parse_key_value(rest, &next_name, &next_value)) {
        ds_put_format(&text, ",%s:%s", next_name, next_value);
    }

    char *error = evs_action_parse_spec(ds_cstr(&text), ofpacts);
    ds_destroy(&text);
    return error;
}

/* Appends a gate that came over OpenFlow to 'ofpacts', if it is valid. */
enum ofperr
evs_action_decode(uint16_t code, uint32_t id, const void *args, size_t len,
                  struct ofpbuf *ofpacts)
{
    struct evs_spec spec = {.code = code, .len = len};

    if (len > sizeof spec.args) {
        return OFPERR_OFPBAC_BAD_LEN;
    }
    memcpy(spec.args, args, len);
    if (!evs_spec_is_valid(&spec)) {
        return OFPERR_OFPBAC_BAD_ARGUMENT;
    }
    put_ofpact(ofpacts, id, &spec);
    return 0;
}

void
evs_action_get_spec(const struct ofpact_evs *evs, struct evs_spec *spec)
{
    *spec = (struct evs_spec) {.code = evs->code, .len = evs->args_len};
    memcpy(spec->args, evs->args, evs->args_len);
}

void
evs_action_format(const struct ofpact_evs *evs, struct ds *s)
{
    struct evs_spec spec;

    evs_action_get_spec(evs, &spec);
    format_spec(&spec, s);
}

void
evs_odp_put(struct ofpbuf *actions, uint32_t id, const struct evs_spec *spec)
{
    struct odp_evs odp = {.id = id, .spec = *spec};

    nl_msg_put_unspec(actions, OVS_ACTION_ATTR_EVS, &odp,
                      ODP_EVS_MIN_LEN + spec->len);
}

uint32_t
evs_odp_get_id(const struct nlattr *a)
{
    return nl_attr_get_u32(a);
}

/* Stores the spec of the datapath action 'a', and returns whether it has a
 * valid one. */
bool
evs_odp_get_spec(const struct nlattr *a, struct evs_spec *spec)
{
    size_t size = nl_attr_get_size(a);
    struct odp_evs odp = {0};

    memcpy(&odp, nl_attr_get(a), MIN(size, sizeof odp));
    *spec = odp.spec;
    return size == ODP_EVS_MIN_LEN + spec->len && evs_spec_is_valid(spec);
}

/* If 's' starts with what evs_odp_format() writes, appends it to 'actions' and
 * returns its length.  Returns 0 if 's' starts with something else, and
 * -EINVAL if it is malformed. */
int
evs_odp_parse(const char *s, struct ofpbuf *actions)
{
    struct evs_spec spec;
    uint32_t id = 0;
    int n = 0;

    if (!ovs_scan_len(s, &n, "evs(")) {
        return 0;
    }
    ovs_scan_len(s, &n, "id=%" SCNu32 ",", &id);

    size_t len = strcspn(&s[n], ")");
    char *text = xmemdup0(&s[n], len);
    bool ok = s[n + len] == ')' && !evs_spec_parse(&spec, text);
    free(text);
    if (!ok) {
        return -EINVAL;
    }
    evs_odp_put(actions, id, &spec);
    return n + len + 1;
}

void
evs_odp_format(const struct nlattr *a, struct ds *s)
{
    struct evs_spec spec;

    ds_put_cstr(s, "evs(");
    if (evs_odp_get_spec(a, &spec)) {
        if (evs_odp_get_id(a)) {
            ds_put_format(s, "id=%" PRIu32 ",", evs_odp_get_id(a));
        }
        format_spec(&spec, s);
    } else {
        ds_put_cstr(s, "<error>");
    }
    ds_put_char(s, ')');
}
