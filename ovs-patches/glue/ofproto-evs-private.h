/* SPDX-License-Identifier: Apache-2.0 */

#ifndef OFPROTO_EVS_PRIVATE_H
#define OFPROTO_EVS_PRIVATE_H 1

/* Shared by the ofproto-evs files.  For the main thread only. */

#include <stdio.h>
#include "ofproto-evs.h"
#include "openvswitch/compiler.h"
#include "openvswitch/dynamic-string.h"
#include "openvswitch/list.h"
#include "openvswitch/types.h"

struct dpif_backer;
struct evs_instance;
struct json;
struct ofproto;
struct unixctl_conn;

/* The most JSON that one message carries. */
#define EVS_MAX_REPLY_PART 65000

/* A control command, from OpenFlow or ovs-appctl, until it is answered. */
struct evs_request {
    struct ovs_list node;

    /* Whom to answer.  Both are NULL if the connection has gone. */
    struct ofconn *ofconn;
    struct unixctl_conn *unixctl;
    uint8_t version;
    ovs_be32 xid;

    struct ofproto_dpif *bridge; /* NULL if it has gone. */

    /* Valid only while the command's function runs. */
    const struct json *json;
    const uint8_t *data;
    size_t data_len;

    struct ds reply; /* JSON. */
    bool failed;
    bool quiet; /* Over OpenFlow, only a failure is answered. */

    /* If a command sets 'poll', its reply waits until that returns true. */
    bool (*poll)(struct evs_request *);
    uint64_t moment;
    void *aux;
};

/* Runs a command.  Returns NULL after writing the reply to 'out', or a
 * malloc()'d message. */
typedef char *evs_command_func(struct evs_request *, FILE *out);

/* ofproto-evs.c */
struct ofproto_dpif *evs_bridge_cast(const struct ofproto *);

/* ofproto-evs-request.c */
void evs_request_init_unixctl(void);
void evs_request_run(void);
void evs_request_forget_bridge(const struct ofproto_dpif *);
void evs_request_fail(struct evs_request *, const char *message);
const struct json *evs_request_get(const struct evs_request *, const char *);
const char *evs_request_get_string(const struct evs_request *, const char *);
char *evs_request_get_size(const struct evs_request *, const char *name,
                           size_t *value) OVS_WARN_UNUSED_RESULT;

/* ofproto-evs-notes.c */
evs_command_func evs_command_listen;
void evs_notes_forget_ofconn(const struct ofconn *);
void evs_notes_run(void);
void evs_notes_wait(void);

/* ofproto-evs-sync.c */
uint64_t evs_moment(void);
bool evs_backer_is_current(const struct dpif_backer *, uint64_t moment);
evs_command_func evs_command_sync;

/* ofproto-evs-timer.c */
void evs_timers_add_bridge(struct ofproto_dpif *);
void evs_timers_forget_bridge(const struct ofproto_dpif *);
void evs_timers_run(void);
void evs_timers_wait(void);
void evs_timers_exit(void);
evs_command_func evs_command_replay;

/* ofproto-evs-rule.c */
void evs_rule_run(void);
size_t evs_rule_get_instances(const struct rule *, struct evs_instance ***);

/* ofproto-evs-show.c */
void evs_show_init_unixctl(void);
evs_command_func evs_command_gates;

/* ofproto-evs-object.c */
evs_command_func evs_command_object_put;
evs_command_func evs_command_object_delete;
evs_command_func evs_command_object_list;
evs_command_func evs_command_object_show;
void evs_objects_forget_ofconn(const struct ofconn *);
void evs_objects_forget_bridge(const struct ofproto_dpif *);
void evs_objects_run(void);
void evs_objects_wait(void);
void evs_objects_exit(void);

#endif /* ofproto-evs-private.h */
