/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "evs-field.h"

#include <errno.h>
#include "../engine/evs-number.h"
#include "../engine/evs-type.h"
#include "colors.h"
#include "evs-text.h"
#include "netlink.h"
#include "odp-netlink.h"
#include "openvswitch/dynamic-string.h"
#include "openvswitch/match.h"

BUILD_ASSERT_DECL(MEMBER_SIZEOF(struct flow, evs)
                  == sizeof(struct evs_type) + 2 * EVS_NUMBER_WIRE_LEN);

/* How a field that is all-zeros is written.  Only datapath flows match that.
 */
#define UNNAMED "\\other"

#define FOR_EACH_FIELD(MF)                                   \
    for (const struct mf_field *MF = mf_from_id(MFF_E_TYPE); \
         MF <= mf_from_id(MFF_E_ATTR2); MF++)

static bool
is_zero(const struct flow *flow, const struct mf_field *mf)
{
    return is_all_zeros(evs_field(flow, mf->id), mf->n_bytes);
}

/* Returns whether a rule may match 'value' in 'mf'. */
bool
evs_field_is_valid(const struct mf_field *mf, const void *value)
{
    if (mf->id == MFF_E_TYPE) {
        struct evs_type type;

        return evs_type_is_valid(memcpy(&type, value, sizeof type));
    }
    return !evs_number_is_absent(evs_number_decode(value));
}

static const char *
parse_value(const struct mf_field *mf, const char *s, size_t n, void *value)
{
    if (mf->id == MFF_E_TYPE) {
        struct evs_type type = {.words = {0}};
        const char *error = evs_type_parse(&type, s, n);

        memcpy(value, &type, sizeof type);
        return error;
    }
    return evs_number_parse_operand(s, n, value);
}

/* Parses 's' as a value of 'mf'.  Returns NULL or a malloc()'d message. */
char *
evs_field_parse(const struct mf_field *mf, const char *s, void *value,
                void *mask)
{
    const char *error = parse_value(mf, s, strlen(s), value);

    memset(mask, 0xff, mf->n_bytes);
    return error ? xasprintf("%s=%s: %s", mf->name, s, error) : NULL;
}

void
evs_field_format(const struct mf_field *mf, const void *value, struct ds *s)
{
    FILE *out = evs_text_open(s);

    if (is_all_zeros(value, mf->n_bytes)) {
        fputs(UNNAMED, out);
    } else if (mf->id == MFF_E_TYPE) {
        struct evs_type type;

        evs_type_format(memcpy(&type, value, sizeof type), out);
    } else {
        evs_number_format(evs_number_decode(value), out);
    }
    fclose(out);
}

/* Returns NULL, or a malloc()'d message if 'match' has an event field without
 * its prerequisite.  Other fields are dropped then, which widens the match. */
char *
evs_match_check(const struct match *match)
{
    FOR_EACH_FIELD (mf) {
        if (!is_zero(&match->wc.masks, mf)
            && !mf_are_prereqs_ok(mf, &match->flow, NULL)) {
            return xasprintf("%s needs udp or udp6", mf->name);
        }
    }
    return NULL;
}

/* Wildcards the event fields that are all-zeros in 'match'. */
void
evs_match_hide_zeros(struct match *match)
{
    FOR_EACH_FIELD (mf) {
        if (is_zero(&match->flow, mf)) {
            memset(evs_field(&match->wc.masks, mf->id), 0, mf->n_bytes);
        }
    }
}

/* Appends "field=value," to 's' for each event field in 'match'. */
void
evs_match_format(const struct match *match, struct ds *s)
{
    FOR_EACH_FIELD (mf) {
        if (!is_zero(&match->wc.masks, mf)) {
            ds_put_format(s, "%s%s=%s", colors.param, mf->name, colors.end);
            evs_field_format(mf, evs_field(&match->flow, mf->id), s);
            ds_put_char(s, ',');
        }
    }
}

/* Returns the first "action" in 'flow' that is not part of an event type, as
 * it is in "e_type=transaction", or NULL. */
char *
evs_find_actions(char *flow)
{
    for (;;) {
        char *actions = strstr(flow, "action");
        char *type = strstr(flow, "e_type");

        if (!actions || !type || actions < type) {
            return actions;
        }
        flow = type + strcspn(type, ", \t\r\n");
    }
}

/* If 's' starts with what evs_key_format() writes, inside "evs()", appends it
 * to 'key' and to 'mask', if nonnull, and returns its length.  Returns 0 if
 * 's' starts with something else, and -EINVAL if it is malformed. */
int
evs_key_parse(const char *s, struct ofpbuf *key, struct ofpbuf *mask)
{
    if (strncmp(s, "evs(", 4)) {
        return 0;
    }

    struct match match = MATCH_CATCHALL_INITIALIZER;
    const char *p = s + 4;
    FOR_EACH_FIELD (mf) {
        size_t n = strlen(mf->name);

        if (!strncmp(p, mf->name, n) && p[n] == '=') {
            p += n + 1;
            n = strcspn(p, ",)");
            if ((n != strlen(UNNAMED) || strncmp(p, UNNAMED, n))
                && parse_value(mf, p, n, evs_field(&match.flow, mf->id))) {
                return -EINVAL;
            }
            memset(evs_field(&match.wc.masks, mf->id), 0xff, mf->n_bytes);
            p += n + (p[n] == ',');
        }
    }
    if (*p != ')') {
        return -EINVAL;
    }

    nl_msg_put_unspec(key, OVS_KEY_ATTR_EVS, match.flow.evs,
                      sizeof match.flow.evs);
    if (mask) {
        nl_msg_put_unspec(mask, OVS_KEY_ATTR_EVS, match.wc.masks.evs,
                          sizeof match.wc.masks.evs);
    }
    return p + 1 - s;
}

/* Appends the payload 'key' of an OVS_KEY_ATTR_EVS to 's', leaving out the
 * fields that 'mask', if nonnull, wildcards. */
void
evs_key_format(const void *key, const void *mask, struct ds *s)
{
    struct match match;

    memcpy(match.flow.evs, key, sizeof match.flow.evs);
    if (mask) {
        memcpy(match.wc.masks.evs, mask, sizeof match.wc.masks.evs);
    } else {
        WC_MASK_FIELD(&match.wc, evs);
    }
    evs_match_format(&match, s);
    ds_chomp(s, ',');
}
