/* SPDX-License-Identifier: Apache-2.0 */

/* Carries the notes of statements, from any thread, to the connections that
 * listen.  Unlike packet-ins, they are not dropped under load. */

#include <config.h>
#include "ofproto-evs-private.h"

#include "../engine/query/evs-remote.h"
#include "evs-text.h"
#include "guarded-list.h"
#include "ofproto/connmgr.h"
#include "ofproto/ofproto-dpif.h"
#include "openvswitch/ofp-msgs.h"
#include "seq.h"

struct note {
    struct ovs_list node;
    const struct evs_scope *scope; /* Only to compare: it may have gone. */
    struct ds json;
};

struct audience {
    struct ovs_list node;
    const struct evs_scope *scope;
    struct ofconn *ofconn;
    uint8_t version;
};

static struct guarded_list notes = GUARDED_OVS_LIST_INITIALIZER(&notes);
static struct seq *notes_seq;
static uint64_t notes_seqno;

static struct ovs_list audiences = OVS_LIST_INITIALIZER(&audiences);

static void
post(const struct evs_scope *scope, struct evs_string name, const char *json)
{
    struct note *note = xzalloc(sizeof *note);
    FILE *out = evs_text_open(&note->json);

    note->scope = scope;
    fputs("{\"statement\":", out);
    evs_json_put_string(out, name.data, name.len);
    fprintf(out, ",\"note\":%s}", json);
    fclose(out);

    guarded_list_push_back(&notes, &note->node, SIZE_MAX);
    seq_change(notes_seq);
}

char *
evs_command_listen(struct evs_request *request, FILE *out)
{
    if (!request->ofconn) {
        return xstrdup("only an OpenFlow connection can listen");
    } else if (!notes_seq) {
        notes_seq = seq_create();
        evs_remote_set_post(post);
    }

    struct audience *audience = xmalloc(sizeof *audience);
    audience->scope = request->bridge->evs_scope;
    audience->ofconn = request->ofconn;
    audience->version = request->version;
    evs_notes_forget_ofconn(request->ofconn);
    ovs_list_push_back(&audiences, &audience->node);
    fputs("{}", out);
    return NULL;
}

void
evs_notes_forget_ofconn(const struct ofconn *ofconn)
{
    struct audience *audience;

    LIST_FOR_EACH_SAFE (audience, node, &audiences) {
        if (audience->ofconn == ofconn) {
            ovs_list_remove(&audience->node);
            free(audience);
        }
    }
}

static void
send_note(const struct note *note, const struct audience *audience)
{
    struct ofpbuf *msg = ofpraw_alloc_xid(OFPRAW_EVSM_REPLY, audience->version,
                                          0, note->json.length);

    ofpbuf_put(msg, note->json.string, note->json.length);
    ofconn_send_reply(audience->ofconn, msg);
}

/* Sends the notes that have been posted. */
void
evs_notes_run(void)
{
    const struct audience *audience;
    struct ovs_list list;
    struct note *note;

    if (!notes_seq) {
        return;
    }
    notes_seqno = seq_read(notes_seq);
    guarded_list_pop_all(&notes, &list);
    LIST_FOR_EACH_SAFE (note, node, &list) {
        LIST_FOR_EACH (audience, node, &audiences) {
            if (audience->scope == note->scope
                && note->json.length <= EVS_MAX_REPLY_PART) {
                send_note(note, audience);
            }
        }
        ds_destroy(&note->json);
        free(note);
    }
}

void
evs_notes_wait(void)
{
    if (notes_seq) {
        seq_wait(notes_seq, notes_seqno);
    }
}
