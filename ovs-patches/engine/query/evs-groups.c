/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-groups.h"

#include "evs-key.h"

/* A table with more keys than this is unlikely to be in the cache. */
#define PREFETCH_FROM 1024

#define MAX_ENTRY_SIZE (64u << 20)

struct evs_alarm {
    int64_t when;
    struct evs_key *entry;
};

/* Reads 'grouping', whose stage has 'own_size' bytes in each entry, and adds
 * the results of its calls to 'schema'.  If it 'summarizes', its keys come
 * before those, and the columns that 'schema' had go out of reach. */
void
evs_grouping_read(struct evs_grouping *g, struct evs_reader *r,
                  struct evs_schema *schema, size_t own_size, bool summarizes)
{
    g->max_keys = evs_read_uint(r, EVS_TABLE_MAX);
    g->idle = evs_read_duration(r);
    g->own_offset = sizeof(struct evs_key) + (g->idle ? sizeof(int64_t) : 0);
    g->entry_size = g->own_offset + (own_size + 7) / 8 * 8;

    g->n_keys = evs_read_count(r, EVS_MAX_KEYS);
    for (size_t i = 0; i < g->n_keys; i++) {
        g->keys[i] = evs_expr_read(r, schema);
        evs_reader_shape(r, &g->keys[i]->type, 1);
    }

    g->n_calls = evs_read_count(r, EVS_MAX_CALLS);
    g->calls = evs_reader_alloc(r, g->n_calls, sizeof *g->calls);
    for (struct evs_call *c = g->calls; c < &g->calls[g->n_calls]; c++) {
        evs_call_read(c, r, schema);
        c->offset = g->entry_size;
        g->entry_size += (c->size + 7) / 8 * 8;
        if (summarizes && !c->function->merge) {
            evs_reader_fail(r, "a window has a function that is no aggregate");
        } else if (g->entry_size > MAX_ENTRY_SIZE) {
            evs_reader_fail(r, "a key's state is too large");
        }
    }
    evs_reader_shape(r, &g->max_keys, sizeof g->max_keys);
    evs_reader_shape(r, &g->entry_size, sizeof g->entry_size);

    if (summarizes) {
        g->key_column = schema->first = schema->n;
        for (size_t i = 0; i < g->n_keys; i++) {
            evs_schema_add(schema, r, g->keys[i]->type);
        }
    }
    for (size_t i = 0; i < g->n_calls; i++) {
        g->calls[i].column = evs_schema_add(schema, r, g->calls[i].out);
    }
}

static void
entry_free_calls(const struct evs_grouping *g, struct evs_key *entry)
{
    for (const struct evs_call *c = g->calls; c < &g->calls[g->n_calls]; c++) {
        if (c->function->destroy) {
            c->function->destroy((uint8_t *) entry + c->offset, c);
        }
    }
}

/* Makes 'entry' as it was before its first row. */
void
evs_grouping_reset(const struct evs_grouping *g, struct evs_key *entry)
{
    entry_free_calls(g, entry);
    memset(evs_entry_own(g, entry), 0, g->entry_size - g->own_offset);
}

void
evs_groups_init(struct evs_groups *groups, const struct evs_grouping *g)
{
    memset(groups, 0, sizeof *groups);
    evs_table_init(&groups->table, g->entry_size, g->max_keys);
}

/* Frees what 'groups' holds, and leaves it empty. */
void
evs_groups_destroy(struct evs_groups *groups, const struct evs_grouping *g)
{
    for (uint32_t i = 0; i < groups->table.top; i++) {
        struct evs_key *entry = evs_table_at(&groups->table, i);

        if (entry->bytes[23] != EVS_KEY_FREE) {
            entry_free_calls(g, entry);
            evs_key_release(entry);
        }
    }
    evs_table_destroy(&groups->table);
    evs_state_free(groups->alarms,
                   groups->allocated_alarms * sizeof *groups->alarms);
    evs_groups_init(groups, g);
}

size_t
evs_groups_memory(const struct evs_groups *groups)
{
    return evs_table_memory(&groups->table)
           + groups->allocated_alarms * sizeof *groups->alarms;
}

/* 'entry' must have no alarm, as after evs_groups_take_due(). */
void
evs_groups_remove(struct evs_groups *groups, const struct evs_grouping *g,
                  struct evs_key *entry)
{
    entry_free_calls(g, entry);
    evs_key_release(entry);
    evs_table_remove(&groups->table, entry);
}

static bool
alarms_reserve(struct evs_groups *groups)
{
    size_t n = groups->allocated_alarms;

    if (groups->n_alarms == n) {
        size_t more = n ? 2 * n : 8;
        struct evs_alarm *alarms = evs_state_alloc(more * sizeof *alarms);

        if (!alarms) {
            return false;
        } else if (n) {
            memcpy(alarms, groups->alarms, n * sizeof *alarms);
        }
        evs_state_free(groups->alarms, n * sizeof *alarms);
        groups->alarms = alarms;
        groups->allocated_alarms = more;
    }
    return true;
}

static void
alarms_push(struct evs_groups *groups, struct evs_alarm alarm)
{
    struct evs_alarm *heap = groups->alarms;
    size_t i = groups->n_alarms++;

    for (; i && heap[(i - 1) / 2].when > alarm.when; i = (i - 1) / 2) {
        heap[i] = heap[(i - 1) / 2];
    }
    heap[i] = alarm;
}

static void
alarms_replace_first(struct evs_groups *groups, struct evs_alarm alarm)
{
    struct evs_alarm *heap = groups->alarms;
    size_t i = 0, n = groups->n_alarms;

    for (size_t child = 1; child < n; i = child, child = 2 * i + 1) {
        child += child + 1 < n && heap[child + 1].when < heap[child].when;
        if (heap[child].when >= alarm.when) {
            break;
        }
        heap[i] = heap[child];
    }
    heap[i] = alarm;
}

/* Deals with one alarm that has gone off by 'now', or returns false if none
 * has.  Sets '*entry' to its entry, for the caller to remove, or to NULL if
 * that has been seen in the meantime. */
bool
evs_groups_take_due(struct evs_groups *groups, const struct evs_grouping *g,
                    int64_t now, struct evs_key **entry)
{
    if (!groups->n_alarms || groups->alarms[0].when > now) {
        return false;
    }

    struct evs_alarm alarm = groups->alarms[0];
    int64_t due = *evs_entry_seen(alarm.entry) + g->idle;
    if (due > alarm.when) {
        *entry = NULL;
        alarm.when = due;
    } else {
        *entry = alarm.entry;
        alarm = groups->alarms[--groups->n_alarms];
    }
    alarms_replace_first(groups, alarm);
    return true;
}

/* Returns a time before which no key is due, not even one yet to come. */
int64_t
evs_groups_next_due(const struct evs_groups *groups,
                    const struct evs_grouping *g, int64_t now)
{
    return !g->idle           ? EVS_NEVER
           : groups->n_alarms ? groups->alarms[0].when
                              : now + g->idle;
}

static struct evs_key *
insert(struct evs_groups *groups, const struct evs_grouping *g,
       struct evs_key key, evs_key_columns columns, size_t row, int64_t now)
{
    if (groups->table.n == groups->table.max
        || (g->idle && !alarms_reserve(groups))
        || !evs_key_keep(&key, g, columns, row)) {
        return NULL;
    }

    struct evs_key *entry =
        evs_table_insert(&groups->table, &key, evs_key_hash(&key));
    if (!entry) {
        evs_key_release(&key);
    } else if (g->idle) {
        *evs_entry_seen(entry) = now;
        alarms_push(groups, (struct evs_alarm) {now + g->idle, entry});
    }
    return entry;
}

static uint64_t
look_up(struct evs_groups *groups, const struct evs_grouping *g,
        struct evs_run *run, uint64_t rows, struct evs_key *entries[EVS_ROWS],
        bool adds)
{
    union evs_value room[EVS_MAX_KEYS][EVS_ROWS];
    const union evs_value *columns[EVS_MAX_KEYS];
    const struct evs_table *table = &groups->table;
    enum evs_value_type first = g->n_keys ? g->keys[0]->type : EVS_FLOAT;
    struct evs_key keys[EVS_ROWS];
    uint32_t hashes[EVS_ROWS];

    for (size_t k = 0; k < g->n_keys; k++) {
        columns[k] = evs_expr_values(g->keys[k], run, rows, room[k]);
    }

    /* Three passes, so that the cache misses of a batch overlap. */
    EVS_FOR_EACH_ROW (i, rows) {
        evs_key_pack(&keys[i], g, columns, i, first);
        hashes[i] = evs_key_hash(&keys[i]);
        __builtin_prefetch(&table->index[hashes[i] & table->mask]);
    }
    EVS_FOR_EACH_ROW (i, rows) {
        uint32_t at = hashes[i];

        entries[i] = evs_table_probe(table, hashes[i], &at);
        if (table->n > PREFETCH_FROM && entries[i]) {
            __builtin_prefetch(entries[i], 1);
            __builtin_prefetch((char *) entries[i] + g->entry_size - 1, 1);
        }
    }
    EVS_FOR_EACH_ROW (i, rows) {
        if (EVS_UNLIKELY(!entries[i]
                         || !evs_key_equal(entries[i], &keys[i]))) {
            entries[i] = evs_table_find(table, &keys[i], hashes[i]);
            if (!entries[i] && adds) {
                entries[i] =
                    insert(groups, g, keys[i], columns, i, run->now.steady);
            }
            if (!entries[i]) {
                rows &= ~EVS_ROW(i);
                continue;
            }
        }
        if (g->idle && adds) {
            *evs_entry_seen(entries[i]) = run->now.steady;
        }
    }
    return rows;
}

/* Stores in 'entries' that of each of 'rows', adding those that are new.
 * Returns the rows that have one, which are all unless the table is full. */
uint64_t
evs_groups_find(struct evs_groups *groups, const struct evs_grouping *g,
                struct evs_run *run, uint64_t rows,
                struct evs_key *entries[EVS_ROWS])
{
    return look_up(groups, g, run, rows, entries, true);
}

/* The same, but adds no entry, and does not count as seeing one. */
uint64_t
evs_groups_peek(struct evs_groups *groups, const struct evs_grouping *g,
                struct evs_run *run, uint64_t rows,
                struct evs_key *entries[EVS_ROWS])
{
    return look_up(groups, g, run, rows, entries, false);
}

/* Gives the key with the values 'key' an entry, as if it had been seen 'now'.
 * Returns false if there is no room. */
bool
evs_groups_expect(struct evs_groups *groups, const struct evs_grouping *g,
                  const union evs_value values[], int64_t now)
{
    const union evs_value *columns[EVS_MAX_KEYS];
    struct evs_key key;

    for (size_t k = 0; k < g->n_keys; k++) {
        columns[k] = &values[k];
    }
    evs_key_pack__(&key, g, columns, 0);
    return evs_table_find(&groups->table, &key, evs_key_hash(&key))
           || insert(groups, g, key, columns, 0, now);
}

/* Merges 'other', whose rows came later, into 'groups'.  'g' must summarize,
 * and have no 'idle'.  Returns false if some keys found no room. */
bool
evs_groups_merge(struct evs_groups *groups, const struct evs_groups *other,
                 const struct evs_grouping *g)
{
    bool whole = true;

    for (uint32_t i = 0; i < other->table.top; i++) {
        const struct evs_key *from = evs_table_at(&other->table, i);
        uint32_t hash = evs_key_hash(from);
        struct evs_key *to = evs_table_find(&groups->table, from, hash);
        struct evs_key key;

        if (!to && evs_key_copy(&key, from)) {
            to = evs_table_insert(&groups->table, &key, hash);
            if (!to) {
                evs_key_release(&key);
            }
        }
        for (size_t j = 0; to && j < g->n_calls; j++) {
            const struct evs_call *c = &g->calls[j];

            c->function->merge((uint8_t *) to + c->offset,
                               (const uint8_t *) from + c->offset, c);
        }
        whole &= to != NULL;
    }
    return whole;
}

/* Gives each of 'rows' to the calls in its entry, in order.  For those that
 * are also in 'results', stores what the calls say then in their columns. */
void
evs_grouping_add(const struct evs_grouping *g, struct evs_run *run,
                 uint64_t rows, struct evs_key *const entries[EVS_ROWS],
                 uint64_t results)
{
    for (const struct evs_call *c = g->calls; c < &g->calls[g->n_calls]; c++) {
        const struct evs_function *f = c->function;
        union evs_value room[EVS_MAX_OPERANDS][EVS_ROWS];
        const union evs_value *in[EVS_MAX_OPERANDS] = {room[0], room[1]};
        bool skips = f->n_operands && !(f->flags & EVS_FUNCTION_NULLS);
        union evs_value *out = run->columns[c->column];

        for (size_t k = 0; k < f->n_operands; k++) {
            in[k] = evs_expr_values(c->operands[k], run, rows, room[k]);
        }
        EVS_FOR_EACH_ROW (i, rows) {
            void *state = (uint8_t *) entries[i] + c->offset;

            if (!skips || !evs_is_null(in[0][i], c->in)) {
                f->add(state, c, &in[0][i], &in[1][i], run);
            }
            if (results & EVS_ROW(i)) {
                out[i] = evs_run_copy(run, f->result(state, c, run), c->out);
            }
        }
    }
}

/* Stores the keys of 'entry' in their columns of 'row'.  Their texts point
 * into 'entry'. */
void
evs_grouping_put_keys(const struct evs_grouping *g,
                      const struct evs_key *entry, struct evs_run *run,
                      size_t row)
{
    union evs_value values[EVS_MAX_KEYS];

    evs_key_unpack(entry, g, values);
    for (size_t k = 0; k < g->n_keys; k++) {
        run->columns[g->key_column + k][row] = values[k];
    }
}

/* The same for the results of its calls. */
void
evs_grouping_put_results(const struct evs_grouping *g,
                         const struct evs_key *entry, struct evs_run *run,
                         size_t row)
{
    for (const struct evs_call *c = g->calls; c < &g->calls[g->n_calls]; c++) {
        run->columns[c->column][row] =
            c->function->result((const uint8_t *) entry + c->offset, c, run);
    }
}
