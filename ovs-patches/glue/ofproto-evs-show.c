/* SPDX-License-Identifier: Apache-2.0 */

/* Reports the counts and state of gates, to programs and to people. */

#include <config.h>
#include "ofproto-evs-private.h"

#include "evs-instance.h"
#include "evs-release.h"
#include "evs-text.h"
#include "ofproto/ofproto-dpif.h"
#include "openvswitch/json.h"
#include "openvswitch/shash.h"
#include "unixctl.h"

#define DEFAULT_LIMIT 16

static void
put_gate(const struct evs_instance *instance, size_t limit, FILE *out)
{
    fprintf(out, "{\"id\":%" PRIu32 ",", instance->id);
    evs_gate_report(instance->gate, limit, out);
    putc('}', out);
}

/* Calls 'func' for each rule of 'bridge' that has gates. */
static void
for_each_rule(struct ofproto_dpif *bridge,
              void (*func)(const struct rule *, struct evs_instance **,
                           size_t n, void *aux),
              void *aux)
{
    struct oftable *table;
    struct rule *rule;

    OFPROTO_FOR_EACH_TABLE (table, &bridge->up) {
        CLS_FOR_EACH_TARGET (rule, cr, &table->cls, NULL,
                             bridge->up.tables_version) {
            struct evs_instance **instances;
            size_t n = evs_rule_get_instances(rule, &instances);

            if (n) {
                func(rule, instances, n, aux);
            }
        }
    }
}

struct gate_list {
    FILE *out;
    size_t limit;
    size_t n;
};

static void
list_gates(const struct rule *rule OVS_UNUSED, struct evs_instance **instances,
           size_t n, void *list_)
{
    struct gate_list *list = list_;

    for (size_t i = 0; i < n; i++) {
        fputs(list->n++ ? "," : "", list->out);
        put_gate(instances[i], list->limit, list->out);
    }
}

char *
evs_command_gates(struct evs_request *request, FILE *out)
{
    const struct json *ids = evs_request_get(request, "ids");
    struct gate_list list = {.out = out, .limit = DEFAULT_LIMIT};

    if (ids && ids->type != JSON_ARRAY) {
        return xstrdup("\"ids\" must be a list");
    }

    char *error = evs_request_get_size(request, "types", &list.limit);
    if (error) {
        return error;
    }

    fputs("{\"gates\":[", out);
    if (!ids) {
        for_each_rule(request->bridge, list_gates, &list);
    }
    for (size_t i = 0; ids && i < json_array_size(ids); i++) {
        const struct json *id = json_array_at(ids, i);

        if (id->type != JSON_INTEGER) {
            return xstrdup("\"ids\" must hold whole numbers");
        }

        struct evs_instance *instance = evs_instance_find(json_integer(id));
        if (instance && instance->id == json_integer(id)
            && instance->scope == request->bridge->evs_scope) {
            list_gates(NULL, &instance, 1, &list);
        }
    }
    fputs("]}", out);
    return NULL;
}

/* Appends " name=value" to 's' for each member of 'object' that is a number or
 * a string, then a line for each object in a member that is a list. */
static void
show_members(const struct json *object, struct ds *s)
{
    const struct shash_node **members = shash_sort(json_object(object));
    size_t n = shash_count(json_object(object));

    for (size_t i = 0; i < n; i++) {
        const struct json *value = members[i]->data;

        if (value->type == JSON_STRING) {
            ds_put_format(s, " %s=%s", members[i]->name, json_string(value));
        } else if (value->type != JSON_ARRAY) {
            ds_put_format(s, " %s=", members[i]->name);
            json_to_ds(value, 0, s);
        }
    }
    for (size_t i = 0; i < n; i++) {
        const struct json *list = members[i]->data;

        for (size_t j = 0;
             list->type == JSON_ARRAY && j < json_array_size(list); j++) {
            if (json_array_at(list, j)->type == JSON_OBJECT) {
                ds_put_cstr(s, "\n   ");
                show_members(json_array_at(list, j), s);
            }
        }
    }
    free(members);
}

static void
show_rule(const struct rule *rule, struct evs_instance **instances, size_t n,
          void *s)
{
    ds_put_format(s, "table=%" PRIu8 ", ", rule->table_id);
    cls_rule_format(&rule->cr, ofproto_get_tun_tab(rule->ofproto), NULL, s);
    for (size_t i = 0; i < n; i++) {
        struct ds text = DS_EMPTY_INITIALIZER;
        FILE *out = evs_text_open(&text);

        put_gate(instances[i], DEFAULT_LIMIT, out);
        fclose(out);

        struct json *json = json_from_string(ds_cstr(&text));
        struct json *name = shash_find_and_delete(json_object(json), "gate");
        ds_put_format(s, "\n  %s ", json_string(name));
        show_members(json, s);
        json_destroy(name);
        json_destroy(json);
        ds_destroy(&text);
    }
    ds_put_char(s, '\n');
}

static void
unixctl_show(struct unixctl_conn *conn, int argc OVS_UNUSED,
             const char *argv[], void *aux OVS_UNUSED)
{
    struct ofproto_dpif *bridge = ofproto_dpif_lookup_by_name(argv[1]);
    struct ds s = DS_EMPTY_INITIALIZER;

    if (!bridge) {
        unixctl_command_reply_error(conn, "no such bridge");
        return;
    }
    for_each_rule(bridge, show_rule, &s);
    unixctl_command_reply(conn, ds_cstr(&s));
    ds_destroy(&s);
}

static void
unixctl_memory(struct unixctl_conn *conn, int argc OVS_UNUSED,
               const char *argv[] OVS_UNUSED, void *aux OVS_UNUSED)
{
    char *s = xasprintf("gates: %" PRIuSIZE "\nstate: %" PRIuSIZE
                        " of %" PRIu64 " bytes\n",
                        evs_slot_count(), evs_state_size(), EVS_STATE_BUDGET);

    unixctl_command_reply(conn, s);
    free(s);
}

void
evs_show_init_unixctl(void)
{
    unixctl_command_register("evs/show", "bridge", 1, 1, unixctl_show, NULL);
    unixctl_command_register("evs/memory", "", 0, 0, unixctl_memory, NULL);
}
