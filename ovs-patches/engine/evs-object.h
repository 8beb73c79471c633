/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_OBJECT_H
#define EVS_OBJECT_H 1

/* Named objects: what gates need that is too large for an action, such as a
 * pattern set.
 *
 * An object is compiled once from bytes, off the packet path, and replaced
 * atomically.  A gate refers to its name, so it follows replacements.  A scope
 * is a space of names; each bridge has its own.
 *
 * To add a kind of object, define a "struct evs_kind" and name it in
 * evs-operators.h.
 *
 * All functions are thread-safe. */

#include "evs-util.h"

#define EVS_OBJECT_NAME_MAX 63
#define EVS_OBJECT_SIZE_MAX (256u << 20)

struct evs_outlet;
struct evs_scope;

enum evs_tick {
    EVS_TICK_LIVE, /* Do what is due. */
    EVS_TICK_CUT,  /* Send what is held, though more was to come. */
    EVS_TICK_END,  /* Send what is held: the input has ended. */
};

struct evs_kind {
    const char *name;

    /* Compiles the 'n' bytes at 'data', which come from the network.  Returns
     * the content, or NULL after writing why not to 'error'.  'old' is the
     * content that it will replace, or NULL; packets may be using that. */
    void *(*compile)(const uint8_t *data, size_t n, void *old, FILE *error);

    /* Frees content that no packet uses any longer. */
    void (*destroy)(void *content);

    /* Writes what there is to know of 'content' as members of a JSON object,
     * each after a comma, with at most 'limit' entries in a list. */
    void (*report)(void *content, size_t limit, FILE *);

    /* The rest are optional. */

    /* Lets 'content', which is about to go live, refer to other objects. */
    void (*bind)(void *content, struct evs_scope *);

    /* Writes a JSON object and returns true, if it can answer 'question'. */
    bool (*answer)(void *content, const char *question, FILE *);

    /* Runs timers, and returns when, on the steady clock, the next is due.
     * Content that has been replaced gets EVS_TICK_CUT until it returns
     * EVS_NEVER, and only then is destroyed.  This and 'answer' are called by
     * one thread. */
    int64_t (*tick)(void *content, struct evs_outlet *, enum evs_tick);
};

struct evs_object {
    void *content; /* NULL if there is none.  Use evs_object_content(). */

    /* Private. */
    const struct evs_kind *kind;
    struct evs_scope *scope;
    struct evs_object *next;
    size_t n_refs;
    size_t size;
    uint64_t digest[2];
    char name[EVS_OBJECT_NAME_MAX + 1];
};

const struct evs_kind *evs_kind_by_name(const char *);
bool evs_object_name_is_valid(const char *);

struct evs_scope *evs_scope_create(void);
struct evs_scope *evs_scope_ref(struct evs_scope *);
void evs_scope_unref(struct evs_scope *);
void evs_scope_clear(struct evs_scope *);
void evs_scope_report(struct evs_scope *, FILE *);
int64_t evs_scope_tick(struct evs_scope *, struct evs_outlet *, enum evs_tick);

bool evs_object_put(struct evs_scope *, const struct evs_kind *,
                    const char *name, const uint8_t *data, size_t n,
                    FILE *error);
bool evs_object_delete(struct evs_scope *, const struct evs_kind *,
                       const char *name);
bool evs_object_exists(struct evs_scope *, const struct evs_kind *,
                       const char *name);
bool evs_object_report(struct evs_scope *, const struct evs_kind *,
                       const char *name, size_t limit, FILE *);
bool evs_object_ask(struct evs_scope *, const struct evs_kind *,
                    const char *name, const char *question, FILE *);

struct evs_object *evs_object_ref(struct evs_scope *, const struct evs_kind *,
                                  const char *name);
void evs_object_unref(struct evs_object *);

/* Returns what 'object', which may be NULL, holds now, or NULL.  It stays
 * valid until the calling thread's evs_worker_leave(). */
EVS_INLINE void *
evs_object_content(const struct evs_object *object)
{
    return object ? __atomic_load_n(&object->content, __ATOMIC_ACQUIRE) : NULL;
}

#endif /* evs-object.h */
