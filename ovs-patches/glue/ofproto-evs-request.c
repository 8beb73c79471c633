/* SPDX-License-Identifier: Apache-2.0 */

/* Carries control commands, which are JSON, from OpenFlow and ovs-appctl to
 * their functions, and their replies back. */

#include <config.h>
#include "ofproto-evs-private.h"

#include <errno.h>
#include <sys/stat.h>
#include "../engine/evs-object.h"
#include "evs-text.h"
#include "ofproto/connmgr.h"
#include "ofproto/ofproto-dpif.h"
#include "openvswitch/json.h"
#include "openvswitch/ofp-msgs.h"
#include "openvswitch/poll-loop.h"
#include "openvswitch/shash.h"
#include "openvswitch/poll-loop.h"
#include "unixctl.h"

#define PROTOCOL_VERSION 1

static evs_command_func command_hello;
static evs_command_func command_object_ask;

static const struct command {
    const char *name;
    evs_command_func *run;
    bool writes; /* Not for secondary controllers. */
} commands[] = {
    {"hello", command_hello, false},
    {"sync", evs_command_sync, false},
    {"listen", evs_command_listen, false},
    {"gates", evs_command_gates, false},
    {"object/put", evs_command_object_put, true},
    {"object/delete", evs_command_object_delete, true},
    {"object/list", evs_command_object_list, false},
    {"object/show", evs_command_object_show, false},
    {"object/ask", command_object_ask, false},
    {"replay", evs_command_replay, true},
};

/* Requests whose replies have to wait. */
static struct ovs_list pending = OVS_LIST_INITIALIZER(&pending);

static char *
command_hello(struct evs_request *request, FILE *out)
{
    const struct dpif_backer *backer = request->bridge->backer;

    fprintf(out, "{\"version\":%d,\"datapath\":", PROTOCOL_VERSION);
    evs_json_put_string(out, backer->type, strlen(backer->type));
    fprintf(out, ",\"supported\":%s}",
            backer->rt_support.odp.evs ? "true" : "false");
    return NULL;
}

static char *
command_object_ask(struct evs_request *request, FILE *out)
{
    const char *name = evs_request_get_string(request, "name");
    const struct evs_kind *kind =
        evs_kind_by_name(evs_request_get_string(request, "kind"));

    poll_immediate_wake(); /* An answer can give timers something to send. */
    return kind && evs_object_name_is_valid(name)
                   && evs_object_ask(
                       request->bridge->evs_scope, kind, name,
                       evs_request_get_string(request, "question"), out)
               ? NULL
               : xstrdup("there is no object that can answer that");
}

/* Returns the member 'name' of 'request', or NULL. */
const struct json *
evs_request_get(const struct evs_request *request, const char *name)
{
    return shash_find_data(json_object(request->json), name);
}

/* Returns the member 'name' of 'request' if it is a string, or else "". */
const char *
evs_request_get_string(const struct evs_request *request, const char *name)
{
    const struct json *json = evs_request_get(request, name);

    return json && json->type == JSON_STRING ? json_string(json) : "";
}

/* Stores the member 'name' of 'request', if it has one, in '*value'.  Returns
 * NULL or a malloc()'d message. */
char *
evs_request_get_size(const struct evs_request *request, const char *name,
                     size_t *value)
{
    const struct json *json = evs_request_get(request, name);

    if (json) {
        if (json->type != JSON_INTEGER || json_integer(json) < 0) {
            return xasprintf("\"%s\" must be a whole number, 0 or more", name);
        }
        *value = json_integer(json);
    }
    return NULL;
}

/* Makes 'message' the reply to 'request'. */
void
evs_request_fail(struct evs_request *request, const char *message)
{
    request->failed = true;
    ds_clear(&request->reply);
    ds_put_cstr(&request->reply, "{\"error\":");
    json_string_escape(message, &request->reply);
    ds_put_char(&request->reply, '}');
}

static void
reply_openflow(const struct evs_request *request)
{
    const char *p = request->reply.string;
    size_t left = request->reply.length;

    while (left) {
        size_t n = MIN(left, EVS_MAX_REPLY_PART);
        struct ofpbuf *msg = ofpraw_alloc_xid(
            n < left ? OFPRAW_EVSM_REPLY_PART : OFPRAW_EVSM_REPLY,
            request->version, request->xid, n);

        ofpbuf_put(msg, p, n);
        ofconn_send_reply(request->ofconn, msg);
        p += n;
        left -= n;
    }
}

/* Answers 'request' and frees it. */
static void
request_finish(struct evs_request *request)
{
    evs_notes_run(); /* No reply overtakes a note. */
    if (request->ofconn) {
        if (request->failed || !request->quiet) {
            reply_openflow(request);
        }
    } else if (request->unixctl && request->failed) {
        unixctl_command_reply_error(request->unixctl,
                                    ds_cstr(&request->reply));
    } else if (request->unixctl) {
        unixctl_command_reply(request->unixctl, ds_cstr(&request->reply));
    }
    ds_destroy(&request->reply);
    free(request);
}

static char *
request_dispatch(struct evs_request *request)
{
    if (request->json->type != JSON_OBJECT) {
        return xstrdup("a request must be a JSON object");
    }

    const struct json *quiet = evs_request_get(request, "quiet");
    request->quiet = quiet && quiet->type == JSON_TRUE;

    const char *name = evs_request_get_string(request, "command");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (!strcmp(commands[i].name, name)) {
            if (commands[i].writes && request->ofconn
                && ofconn_get_role(request->ofconn)
                       == OFPCR12_ROLE_SECONDARY) {
                return xstrdup("a secondary controller cannot change objects");
            }

            FILE *out = evs_text_open(&request->reply);
            char *error = commands[i].run(request, out);
            fclose(out);
            return error;
        }
    }
    return xasprintf("unknown command \"%s\"", name);
}

/* Runs the command 'text'.  'template' says who asks, and has any data. */
static void
request_start(const struct evs_request *template, const char *text)
{
    struct evs_request *request = xmemdup(template, sizeof *template);
    struct json *json = json_from_string(text);

    request->json = json;
    char *error = request_dispatch(request);
    json_destroy(json);
    if (error) {
        evs_request_fail(request, error);
        free(error);
    }

    if (request->poll) {
        ovs_list_push_back(&pending, &request->node);
        poll_immediate_wake();
    } else {
        request_finish(request);
    }
}

void
evs_request_run(void)
{
    struct evs_request *request;

    LIST_FOR_EACH_SAFE (request, node, &pending) {
        if (request->poll(request)) {
            ovs_list_remove(&request->node);
            request_finish(request);
        }
    }
}

enum ofperr
evs_handle_request(struct ofconn *ofconn, const struct ofp_header *oh)
{
    struct ofpbuf body = ofpbuf_const_initializer(oh, ntohs(oh->length));

    ofpraw_pull_assert(&body);
    size_t text_len = strnlen(body.data, body.size);
    size_t data_ofs = MIN(text_len + 1, body.size);
    struct evs_request request = {
        .ofconn = ofconn,
        .version = oh->version,
        .xid = oh->xid,
        .bridge = evs_bridge_cast(ofconn_get_ofproto(ofconn)),
        .data = (const uint8_t *) body.data + data_ofs,
        .data_len = body.size - data_ofs,
    };

    char *text = xmemdup0(body.data, text_len);
    request_start(&request, text);
    free(text);
    return 0;
}

void
evs_ofconn_destroy(const struct ofconn *ofconn)
{
    struct evs_request *request;

    LIST_FOR_EACH (request, node, &pending) {
        if (request->ofconn == ofconn) {
            request->ofconn = NULL;
        }
    }
    evs_objects_forget_ofconn(ofconn);
    evs_notes_forget_ofconn(ofconn);
}

void
evs_request_forget_bridge(const struct ofproto_dpif *bridge)
{
    struct evs_request *request;

    LIST_FOR_EACH (request, node, &pending) {
        if (request->bridge == bridge) {
            request->bridge = NULL;
        }
    }
    evs_request_run();
}

/* Reads the file 'name' into 'data'.  Returns 0 or an errno value. */
static int
read_data(const char *name, struct ds *data)
{
    FILE *file = fopen(name, "rb");
    struct stat s;
    int error = 0;

    if (!file) {
        return errno;
    } else if (fstat(fileno(file), &s)) {
        error = errno;
    } else if (s.st_size > EVS_OBJECT_SIZE_MAX) {
        error = EFBIG;
    } else if (s.st_size
               && !fread(ds_put_uninit(data, s.st_size), s.st_size, 1, file)) {
        error = EIO;
    }
    fclose(file);
    return error;
}

static void
unixctl_start(struct unixctl_conn *conn, const char *bridge, const char *text,
              const char *file)
{
    struct evs_request request = {
        .unixctl = conn,
        .bridge = ofproto_dpif_lookup_by_name(bridge),
    };
    struct ds data = DS_EMPTY_INITIALIZER;
    int error = file ? read_data(file, &data) : 0;

    if (!request.bridge) {
        unixctl_command_reply_error(conn, "no such bridge");
    } else if (error) {
        unixctl_command_reply_error(conn, ovs_strerror(error));
    } else {
        request.data = (const uint8_t *) ds_cstr(&data);
        request.data_len = data.length;
        request_start(&request, text);
    }
    ds_destroy(&data);
}

static void
unixctl_control(struct unixctl_conn *conn, int argc, const char *argv[],
                void *aux OVS_UNUSED)
{
    unixctl_start(conn, argv[1], argv[2], argc > 3 ? argv[3] : NULL);
}

static void
unixctl_sync(struct unixctl_conn *conn, int argc OVS_UNUSED,
             const char *argv[], void *aux OVS_UNUSED)
{
    unixctl_start(conn, argv[1], "{\"command\":\"sync\"}", NULL);
}

void
evs_request_init_unixctl(void)
{
    unixctl_command_register("evs/control", "bridge json [data-file]", 2, 3,
                             unixctl_control, NULL);
    unixctl_command_register("evs/sync", "bridge", 1, 1, unixctl_sync, NULL);
}
