/* Deletes a pattern set while another thread is in the middle of a batch, and
 * prints whether the batch still had the set at its end. */

#include <pthread.h>
#include <unistd.h>
#include "evs-object.h"
#include "evs-worker.h"

static const uint8_t image[] = "EVSP\0\0\0\1"
                               "\0\0\0\1\2\0\0\1\0\1a";

static void *
delete_set(void *scope)
{
    evs_object_delete(scope, evs_kind_by_name("patterns"), "s");
    return NULL;
}

int
main(void)
{
    const struct evs_kind *kind = evs_kind_by_name("patterns");
    struct evs_scope *scope = evs_scope_create();
    pthread_t thread;

    if (!evs_object_put(scope, kind, "s", image, sizeof image - 1, stderr)) {
        return 1;
    }

    struct evs_object *set = evs_object_ref(scope, kind, "s");
    struct evs_worker *worker = evs_worker_enter();

    pthread_create(&thread, NULL, delete_set, scope);
    usleep(300000);
    puts(evs_object_content(set) ? "there" : "gone");
    evs_worker_leave(worker);

    pthread_join(thread, NULL);
    puts(evs_object_content(set) ? "there" : "gone");
    return 0;
}
