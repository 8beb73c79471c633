/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-object.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include "evs-clock.h"
#include "evs-operators.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* An object is in its scope's list while it has references.  Its content
 * counts as one, and each object has one to its scope. */
struct evs_scope {
    struct evs_object *objects;
    struct retiree *retirees; /* The oldest first. */
    size_t n_refs;
};

/* Content with timers that has been replaced, and may still have to send. */
struct retiree {
    struct retiree *next;
    const struct evs_kind *kind;
    void *content;
};

static const struct evs_kind *const kinds[] = {
#define EVS_KIND(NAME) &NAME,
    EVS_KINDS
#undef EVS_KIND
        NULL,
};

/* Guards lists and references.  Never held for long. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* Held by whoever changes an object's content.  Taken before 'mutex'. */
static pthread_mutex_t writer_mutex = PTHREAD_MUTEX_INITIALIZER;

const struct evs_kind *
evs_kind_by_name(const char *name)
{
    const struct evs_kind *const *kind = kinds;

    while (*kind && strcmp((*kind)->name, name)) {
        kind++;
    }
    return *kind;
}

/* A name has 1 to EVS_OBJECT_NAME_MAX letters, digits, '_', '-' or '.'. */
bool
evs_object_name_is_valid(const char *name)
{
    size_t n = strspn(name, "abcdefghijklmnopqrstuvwxyz"
                            "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");

    return n && n <= EVS_OBJECT_NAME_MAX && !name[n];
}

struct evs_scope *
evs_scope_create(void)
{
    return evs_scope_ref(evs_xzalloc(sizeof(struct evs_scope)));
}

struct evs_scope *
evs_scope_ref(struct evs_scope *scope)
{
    __atomic_add_fetch(&scope->n_refs, 1, __ATOMIC_RELAXED);
    return scope;
}

/* Objects keep 'scope' alive until evs_scope_clear() deletes them. */
void
evs_scope_unref(struct evs_scope *scope)
{
    if (scope && !__atomic_sub_fetch(&scope->n_refs, 1, __ATOMIC_ACQ_REL)) {
        free(scope);
    }
}

/* Returns a reference to the object with the valid 'name' in 'scope', whether
 * or not it has content.  Returns NULL if 'scope' is. */
struct evs_object *
evs_object_ref(struct evs_scope *scope, const struct evs_kind *kind,
               const char *name)
{
    if (!scope) {
        return NULL;
    }

    pthread_mutex_lock(&mutex);
    struct evs_object *object = scope->objects;
    while (object && (object->kind != kind || strcmp(object->name, name))) {
        object = object->next;
    }
    if (!object) {
        object = evs_xzalloc(sizeof *object);
        object->kind = kind;
        object->scope = evs_scope_ref(scope);
        snprintf(object->name, sizeof object->name, "%s", name);
        object->next = scope->objects;
        scope->objects = object;
    }
    object->n_refs++;
    pthread_mutex_unlock(&mutex);
    return object;
}

void
evs_object_unref(struct evs_object *object)
{
    pthread_mutex_lock(&mutex);
    if (object && !--object->n_refs) {
        struct evs_object **link = &object->scope->objects;

        while (*link != object) {
            link = &(*link)->next;
        }
        *link = object->next;
        evs_scope_unref(object->scope);
        free(object);
    }
    pthread_mutex_unlock(&mutex);
}

static void
retire(const struct evs_object *object, void *content)
{
    struct retiree *retiree = evs_xzalloc(sizeof *retiree);
    struct retiree **link = &object->scope->retirees;

    *retiree = (struct retiree) {.kind = object->kind, .content = content};
    pthread_mutex_lock(&mutex);
    while (*link) {
        link = &(*link)->next;
    }
    *link = retiree;
    pthread_mutex_unlock(&mutex);
}

/* Destroys the retirees of 'scope' that have nothing left to send to 'outlet',
 * or all of them if that is NULL.  Returns when to do so again. */
static int64_t
drain_retirees(struct evs_scope *scope, struct evs_outlet *outlet)
{
    for (;;) {
        pthread_mutex_lock(&mutex);
        struct retiree *retiree = scope->retirees;
        pthread_mutex_unlock(&mutex);
        if (!retiree) {
            return EVS_NEVER;
        }

        int64_t next = outlet ? retiree->kind->tick(retiree->content, outlet,
                                                    EVS_TICK_CUT)
                              : EVS_NEVER;
        if (next != EVS_NEVER) {
            return next;
        }

        pthread_mutex_lock(&mutex);
        scope->retirees = retiree->next;
        pthread_mutex_unlock(&mutex);
        retiree->kind->destroy(retiree->content);
        free(retiree);
    }
}

/* Gives 'object' the new 'content', if any, made from the 'n' bytes at 'data'.
 * Returns whether it had content before.  The caller must hold 'writer_mutex'
 * and a reference. */
static bool
evs_object_replace(struct evs_object *object, void *content,
                   const uint8_t *data, size_t n)
{
    XXH128_hash_t digest = XXH3_128bits(data, n);

    /* A batch that is under way may have met a rule that has gone since.  With
     * other content, or none, it would get a verdict that no rule gave. */
    evs_synchronize();

    pthread_mutex_lock(&mutex);
    void *old = object->content;
    __atomic_store_n(&object->content, content, __ATOMIC_RELEASE);
    object->size = n;
    object->digest[0] = digest.high64;
    object->digest[1] = digest.low64;
    object->n_refs += (content != NULL) - (old != NULL);
    pthread_mutex_unlock(&mutex);

    evs_synchronize();
    if (old && object->kind->tick) {
        retire(object, old);
    } else if (old) {
        object->kind->destroy(old);
    }
    return old != NULL;
}

/* Compiles the 'n' bytes at 'data' and puts the result under the valid 'name'.
 * Every packet sees it by the time this returns true.  On failure, writes why
 * to 'error' and changes nothing. */
bool
evs_object_put(struct evs_scope *scope, const struct evs_kind *kind,
               const char *name, const uint8_t *data, size_t n, FILE *error)
{
    struct evs_object *object = evs_object_ref(scope, kind, name);

    pthread_mutex_lock(&writer_mutex);
    void *content = kind->compile(data, n, object->content, error);
    if (content) {
        if (kind->bind) {
            kind->bind(content, scope);
        }
        evs_object_replace(object, content, data, n);
    }
    pthread_mutex_unlock(&writer_mutex);
    evs_object_unref(object);
    return content != NULL;
}

/* Deletes the content under 'name', and returns whether there was any. */
bool
evs_object_delete(struct evs_scope *scope, const struct evs_kind *kind,
                  const char *name)
{
    struct evs_object *object = evs_object_ref(scope, kind, name);

    pthread_mutex_lock(&writer_mutex);
    bool existed = evs_object_replace(object, NULL, NULL, 0);
    pthread_mutex_unlock(&writer_mutex);
    evs_object_unref(object);
    return existed;
}

bool
evs_object_exists(struct evs_scope *scope, const struct evs_kind *kind,
                  const char *name)
{
    struct evs_object *object = evs_object_ref(scope, kind, name);
    bool exists = evs_object_content(object) != NULL;

    evs_object_unref(object);
    return exists;
}

/* Deletes every object in 'scope', whose timers must no longer be run. */
void
evs_scope_clear(struct evs_scope *scope)
{
    pthread_mutex_lock(&writer_mutex);
    for (;;) {
        pthread_mutex_lock(&mutex);
        struct evs_object *object = scope->objects;
        while (object && !object->content) {
            object = object->next;
        }
        if (object) {
            object->n_refs++;
        }
        pthread_mutex_unlock(&mutex);

        if (!object) {
            break;
        }
        evs_object_replace(object, NULL, NULL, 0);
        evs_object_unref(object);
    }
    drain_retirees(scope, NULL);
    pthread_mutex_unlock(&writer_mutex);
}

/* Runs the timers of the objects in 'scope', which send to 'outlet'.  Returns
 * when, on the steady clock, the next is due.  For one thread only. */
int64_t
evs_scope_tick(struct evs_scope *scope, struct evs_outlet *outlet,
               enum evs_tick tick)
{
    struct evs_worker *worker = evs_worker_enter();
    int64_t deadline = drain_retirees(scope, outlet);

    /* The list can change while it is unlocked, but an object with content
     * stays in it until this batch ends. */
    pthread_mutex_lock(&mutex);
    for (struct evs_object *o = scope->objects; o; o = o->next) {
        void *content = o->content;

        if (content && o->kind->tick) {
            pthread_mutex_unlock(&mutex);
            int64_t next = o->kind->tick(content, outlet, tick);
            deadline = next < deadline ? next : deadline;
            pthread_mutex_lock(&mutex);
        }
    }
    pthread_mutex_unlock(&mutex);
    evs_worker_leave(worker);
    return deadline;
}

/* The caller must hold 'mutex'. */
static void
evs_object_describe(const struct evs_object *object, FILE *out)
{
    fprintf(out,
            "\"kind\":\"%s\",\"name\":\"%s\",\"size\":%zu,"
            "\"digest\":\"%016" PRIx64 "%016" PRIx64 "\"",
            object->kind->name, object->name, object->size, object->digest[0],
            object->digest[1]);
}

/* Writes a JSON array that describes the objects in 'scope'. */
void
evs_scope_report(struct evs_scope *scope, FILE *out)
{
    const char *separator = "";

    putc('[', out);
    pthread_mutex_lock(&mutex);
    for (struct evs_object *o = scope->objects; o; o = o->next) {
        if (o->content) {
            fprintf(out, "%s{", separator);
            evs_object_describe(o, out);
            putc('}', out);
            separator = ",";
        }
    }
    pthread_mutex_unlock(&mutex);
    putc(']', out);
}

/* If there is an object under 'name', writes it as a JSON object, with at most
 * 'limit' entries in a list, and returns true. */
bool
evs_object_report(struct evs_scope *scope, const struct evs_kind *kind,
                  const char *name, size_t limit, FILE *out)
{
    struct evs_object *object = evs_object_ref(scope, kind, name);
    struct evs_worker *worker = evs_worker_enter();

    pthread_mutex_lock(&mutex);
    void *content = object->content;
    if (content) {
        putc('{', out);
        evs_object_describe(object, out);
    }
    pthread_mutex_unlock(&mutex);

    if (content) {
        kind->report(content, limit, out);
        putc('}', out);
    }
    evs_worker_leave(worker);
    evs_object_unref(object);
    return content != NULL;
}

/* If there is an object under 'name' that can answer 'question', writes the
 * answer as a JSON object and returns true. */
bool
evs_object_ask(struct evs_scope *scope, const struct evs_kind *kind,
               const char *name, const char *question, FILE *out)
{
    struct evs_object *object = evs_object_ref(scope, kind, name);
    struct evs_worker *worker = evs_worker_enter();
    void *content = evs_object_content(object);
    bool answered =
        content && kind->answer && kind->answer(content, question, out);

    evs_worker_leave(worker);
    evs_object_unref(object);
    return answered;
}
