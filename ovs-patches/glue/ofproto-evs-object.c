/* SPDX-License-Identifier: Apache-2.0 */

/* The commands on named objects.  An object arrives in parts, since a message
 * ends at 64 kB, and is compiled by a thread of its own, so that neither
 * packets nor the main loop wait for it. */

#include <config.h>
#include "ofproto-evs-private.h"

#include "../engine/evs-object.h"
#include "evs-text.h"
#include "guarded-list.h"
#include "latch.h"
#include "ofproto/ofproto-dpif.h"
#include "openvswitch/poll-loop.h"
#include "ovs-rcu.h"
#include "ovs-thread.h"

/* For all the objects that are arriving or waiting to be compiled. */
#define MAX_STAGED (2 * (size_t) EVS_OBJECT_SIZE_MAX)
#define MAX_UPLOADS 1024

#define DEFAULT_LIMIT 1000

enum job_type {
    JOB_PUT,
    JOB_DELETE,
    JOB_CLEAR,
    JOB_EXIT
};

struct job {
    struct ovs_list node; /* In 'uploads', 'todo' or 'done'. */
    enum job_type type;
    struct evs_scope *scope;
    const struct evs_kind *kind;
    char *name;
    struct ds data;
    size_t size; /* What 'data' will have when it is whole. */

    const struct ofconn *ofconn; /* The uploader. */
    struct evs_request *request; /* Whom to tell, if anyone. */
    struct ds error;
};

static struct ovs_list uploads = OVS_LIST_INITIALIZER(&uploads);
static size_t n_staged;

/* Jobs run one at a time, in order. */
static struct guarded_list todo = GUARDED_OVS_LIST_INITIALIZER(&todo);
static struct guarded_list done = GUARDED_OVS_LIST_INITIALIZER(&done);
static struct latch todo_latch, done_latch;
static pthread_t thread;
static bool started;

static struct job *
job_create(enum job_type type, struct evs_scope *scope,
           const struct evs_kind *kind, const char *name)
{
    struct job *job = xzalloc(sizeof *job);

    job->type = type;
    job->scope = scope ? evs_scope_ref(scope) : NULL;
    job->kind = kind;
    job->name = nullable_xstrdup(name);
    return job;
}

static void
job_destroy(struct job *job)
{
    n_staged -= job->size;
    evs_scope_unref(job->scope);
    ds_destroy(&job->data);
    ds_destroy(&job->error);
    free(job->name);
    free(job);
}

static void
job_run(struct job *job)
{
    FILE *error = evs_text_open(&job->error);

    if (job->type == JOB_PUT) {
        if (!evs_object_put(job->scope, job->kind, job->name,
                            (const uint8_t *) ds_cstr(&job->data), job->size,
                            error)) {
            fprintf(error, " (%s %s)", job->kind->name, job->name);
        }
    } else if (job->type == JOB_DELETE) {
        if (!evs_object_delete(job->scope, job->kind, job->name)) {
            fprintf(error, "no %s named %s", job->kind->name, job->name);
        }
    } else if (job->type == JOB_CLEAR) {
        evs_scope_clear(job->scope);
    }
    fclose(error);
}

static void *
compiler_main(void *arg OVS_UNUSED)
{
    for (bool exiting = false; !exiting;) {
        latch_poll(&todo_latch);

        struct ovs_list *node = guarded_list_pop_front(&todo);
        if (!node) {
            latch_wait(&todo_latch);
            poll_block();
            continue;
        }

        struct job *job = CONTAINER_OF(node, struct job, node);
        exiting = job->type == JOB_EXIT;
        ovsrcu_quiesce_start();
        job_run(job);
        ovsrcu_quiesce_end();
        guarded_list_push_back(&done, &job->node, SIZE_MAX);
        latch_set(&done_latch);
    }
    return NULL;
}

static bool
job_poll(struct evs_request *request)
{
    return !request->aux;
}

/* Queues 'job'.  The reply to 'request', if nonnull, waits for it. */
static void
job_submit(struct job *job, struct evs_request *request)
{
    if (!started) {
        latch_init(&todo_latch);
        latch_init(&done_latch);
        thread = ovs_thread_create("evs_compiler", compiler_main, NULL);
        started = true;
    }
    if (request) {
        job->request = request;
        request->aux = job;
        request->poll = job_poll;
    }
    guarded_list_push_back(&todo, &job->node, SIZE_MAX);
    latch_set(&todo_latch);
}

void
evs_objects_run(void)
{
    struct ovs_list *node;

    if (!started || !latch_poll(&done_latch)) {
        return;
    }
    while ((node = guarded_list_pop_front(&done))) {
        struct job *job = CONTAINER_OF(node, struct job, node);

        if (job->request) {
            job->request->aux = NULL;
            if (job->error.length) {
                evs_request_fail(job->request, ds_cstr(&job->error));
            }
        }
        job_destroy(job);
    }
}

void
evs_objects_wait(void)
{
    if (started) {
        latch_wait(&done_latch);
    }
}

void
evs_objects_exit(void)
{
    if (started) {
        job_submit(job_create(JOB_EXIT, NULL, NULL, NULL), NULL);
        xpthread_join(thread, NULL);
        evs_objects_run();
        latch_destroy(&todo_latch);
        latch_destroy(&done_latch);
        started = false;
    }
}

void
evs_objects_forget_ofconn(const struct ofconn *ofconn)
{
    struct job *job;

    LIST_FOR_EACH_SAFE (job, node, &uploads) {
        if (job->ofconn == ofconn) {
            ovs_list_remove(&job->node);
            job_destroy(job);
        }
    }
}

void
evs_objects_forget_bridge(const struct ofproto_dpif *bridge)
{
    if (started) {
        job_submit(job_create(JOB_CLEAR, bridge->evs_scope, NULL, NULL), NULL);
    } else {
        evs_scope_clear(bridge->evs_scope);
    }
}

static char *OVS_WARN_UNUSED_RESULT
get_object(const struct evs_request *request, const struct evs_kind **kind,
           const char **name)
{
    const char *kind_name = evs_request_get_string(request, "kind");

    *kind = evs_kind_by_name(kind_name);
    *name = evs_request_get_string(request, "name");
    if (!*kind) {
        return xasprintf("unknown kind of object \"%s\"", kind_name);
    } else if (!evs_object_name_is_valid(*name)) {
        return xasprintf("a name has 1 to %d letters, digits, '_', '-' or '.'",
                         EVS_OBJECT_NAME_MAX);
    }
    return NULL;
}

/* Takes what 'request''s connection has sent of an object out of 'uploads'. */
static struct job *
upload_take(const struct evs_request *request, const struct evs_kind *kind,
            const char *name)
{
    struct job *job;

    LIST_FOR_EACH (job, node, &uploads) {
        if (job->ofconn == request->ofconn && job->kind == kind
            && !strcmp(job->name, name)) {
            ovs_list_remove(&job->node);
            return job;
        }
    }
    return NULL;
}

char *
evs_command_object_put(struct evs_request *request, FILE *out)
{
    size_t offset = 0, size = request->data_len;
    const struct evs_kind *kind;
    const char *name;

    char *error = get_object(request, &kind, &name);
    error = error ? error : evs_request_get_size(request, "offset", &offset);
    error = error ? error : evs_request_get_size(request, "size", &size);
    if (error) {
        return error;
    }

    struct job *job = upload_take(request, kind, name);
    if (!offset) {
        if (job) {
            job_destroy(job);
        }
        if (size > EVS_OBJECT_SIZE_MAX) {
            return xasprintf("an object has at most %u bytes",
                             EVS_OBJECT_SIZE_MAX);
        } else if (n_staged + size > MAX_STAGED
                   || ovs_list_size(&uploads) >= MAX_UPLOADS) {
            return xstrdup("too many objects are on their way; try again");
        }
        job = job_create(JOB_PUT, request->bridge->evs_scope, kind, name);
        job->ofconn = request->ofconn;
        job->size = size;
        n_staged += size;
    } else if (!job) {
        return xstrdup("the first part must have offset 0");
    }

    size_t missing = job->size - job->data.length;
    if (offset != job->data.length || size != job->size
        || request->data_len > missing
        || (request->data_len < missing && !request->ofconn)) {
        job_destroy(job);
        return xstrdup("the parts do not add up to the object's size");
    }

    ds_put_buffer(&job->data, (const char *) request->data, request->data_len);
    if (request->data_len < missing) {
        ovs_list_push_back(&uploads, &job->node);
    } else {
        job_submit(job, request);
    }
    fputs("{}", out);
    return NULL;
}

char *
evs_command_object_delete(struct evs_request *request, FILE *out)
{
    const struct evs_kind *kind;
    const char *name;

    char *error = get_object(request, &kind, &name);
    if (!error) {
        job_submit(
            job_create(JOB_DELETE, request->bridge->evs_scope, kind, name),
            request);
        fputs("{}", out);
    }
    return error;
}

char *
evs_command_object_list(struct evs_request *request, FILE *out)
{
    fputs("{\"objects\":", out);
    evs_scope_report(request->bridge->evs_scope, out);
    putc('}', out);
    return NULL;
}

char *
evs_command_object_show(struct evs_request *request, FILE *out)
{
    size_t limit = DEFAULT_LIMIT;
    const struct evs_kind *kind;
    const char *name;

    char *error = get_object(request, &kind, &name);
    error = error ? error : evs_request_get_size(request, "limit", &limit);
    if (!error
        && !evs_object_report(request->bridge->evs_scope, kind, name, limit,
                              out)) {
        error = xasprintf("no %s named %s", kind->name, name);
    }
    return error;
}
