/* SPDX-License-Identifier: Apache-2.0 */

#ifndef OFPROTO_EVS_H
#define OFPROTO_EVS_H 1

/* The calls that ofproto makes into EVS.  All come from the main thread,
 * except those on rules, which come from any thread that has the rule to
 * itself. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "openvswitch/ofp-errors.h"

struct evs_rule;
struct ofconn;
struct ofgroup;
struct ofp_header;
struct ofpact;
struct ofproto_dpif;
struct rule;

/* ofproto-evs.c */
void evs_bridge_construct(struct ofproto_dpif *);
void evs_bridge_destruct(struct ofproto_dpif *);
void evs_run(void);
void evs_wait(void);
void evs_exit(void);

/* ofproto-evs-rule.c */
enum ofperr evs_rule_construct(struct rule *);
void evs_rule_start(struct rule *, const struct rule *replaced);
void evs_rule_destruct(struct rule *);
enum ofperr evs_check_ruleless(const struct ofpact *, size_t len);
enum ofperr evs_check_group(const struct ofgroup *);

/* ofproto-evs-request.c */
enum ofperr evs_handle_request(struct ofconn *, const struct ofp_header *);
void evs_ofconn_destroy(const struct ofconn *);

#endif /* ofproto-evs.h */
