/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-names.h"

#include <pthread.h>
#include <stdlib.h>
#include "evs-worker.h"

/* A table is rebuilt when 1 in MAX_LOAD of its entries are not empty. */
enum {
    MAX_LOAD = 8,
    MIN_SIZE = 256
};

struct evs_name_table *evs_name_table;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t n_names;
static size_t n_occupied; /* 'n_names' and the removed ones. */

static void
table_destroy(struct evs_name_table *table)
{
    if (table) {
        free(table->names);
        free(table->refs);
        free(table);
    }
}

/* Returns a table with the names in 'old', if any, and room for more. */
static struct evs_name_table *
table_rebuild(const struct evs_name_table *old)
{
    struct evs_name_table *table = evs_xzalloc(sizeof *table);
    size_t size = MIN_SIZE;

    while (size < n_names * MAX_LOAD * 3 / 2) {
        size *= 2;
    }
    table->mask = size - 1;
    table->names = evs_xzalloc(size * sizeof *table->names);
    table->refs = evs_xzalloc(size * sizeof *table->refs);
    for (size_t i = 0; old && i <= old->mask; i++) {
        if (old->refs[i]) {
            bool found;
            size_t j = evs_name_table_probe(table, old->names[i], &found);

            table->names[j] = old->names[i];
            table->refs[j] = old->refs[i];
        }
    }
    n_occupied = n_names;
    return table;
}

/* Adds a reference to 'name', and returns whether it is the first.  Only then
 * may this call evs_synchronize(). */
bool
evs_names_add(uint64_t name)
{
    struct evs_name_table *old = NULL;
    bool found = false;
    size_t i = 0;

    pthread_mutex_lock(&mutex);
    struct evs_name_table *table = evs_name_table;
    if (table) {
        i = evs_name_table_probe(table, name, &found);
    }
    if (!found) {
        if (!table || n_occupied * MAX_LOAD > table->mask) {
            old = table;
            table = table_rebuild(old);
            __atomic_store_n(&evs_name_table, table, __ATOMIC_RELEASE);
            i = evs_name_table_probe(table, name, &found);
        }
        __atomic_store_n(&table->names[i], name, __ATOMIC_RELAXED);
        n_names++;
        n_occupied++;
    }
    table->refs[i]++;
    pthread_mutex_unlock(&mutex);

    if (old) {
        evs_synchronize();
        table_destroy(old);
    }
    return !found;
}

/* Drops a reference that evs_names_add() took. */
void
evs_names_remove(uint64_t name)
{
    bool found;

    pthread_mutex_lock(&mutex);
    struct evs_name_table *table = evs_name_table;
    size_t i = evs_name_table_probe(table, name, &found);
    if (found && !--table->refs[i]) {
        __atomic_store_n(&table->names[i], EVS_NAME_REMOVED, __ATOMIC_RELAXED);
        n_names--;
    }
    pthread_mutex_unlock(&mutex);
}
