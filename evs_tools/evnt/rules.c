#define _GNU_SOURCE
#include "rules.h"

#include <errno.h>
#include <stdlib.h>

#include "evs-object.h"
#include "tool.h"

#define MAX_GATES 8
#define N_BUCKETS (1 << 16)
#define SPACES " \t\r\n"

struct rule {
    struct rule *next; /* In its bucket, in the order of the file. */
    struct evs_type type;
    struct evs_number attrs[EVS_N_ATTRS]; /* Absent matches anything. */
    struct evs_gate *gates[MAX_GATES];
    int n_gates;
};

struct rules {
    struct rule *buckets[N_BUCKETS];
    struct evs_scope *scope;
};

/* Adds 'word' to 'rule'.  Returns NULL, or what is wrong with it. */
static const char *
parse_word(struct rules *rules, struct rule *rule, const char *word)
{
    size_t n = strlen(word);

    if (!strncmp(word, "e_type=", 7)) {
        return evs_type_parse(&rule->type, word + 7, n - 7);
    } else if (!strncmp(word, "e_attr1=", 8)
               || !strncmp(word, "e_attr2=", 8)) {
        struct evs_number *attr = &rule->attrs[word[6] - '1'];

        *attr = evs_number_parse((const uint8_t *) word + 8, n - 8);
        return evs_number_is_absent(*attr) ? "not a number" : NULL;
    } else if (rule->n_gates == MAX_GATES) {
        return "a rule may have 8 gates";
    }

    struct evs_spec spec;
    const char *error = evs_spec_parse(&spec, word);
    if (error) {
        return error;
    }

    const struct evs_operator *op = evs_operator_by_code(spec.code);
    error = op->admit ? op->admit(&spec, rules->scope) : NULL;
    if (!error) {
        rule->gates[rule->n_gates++] = evs_gate_create(&spec, rules->scope);
    }
    return error;
}

struct rules *
rules_read(const char *name)
{
    struct rules *rules = tool_calloc(1, sizeof *rules);
    FILE *file = tool_open(name);
    char *line = NULL;
    size_t size = 0;

    rules->scope = evs_scope_create();
    for (int number = 1; getline(&line, &size, file) >= 0; number++) {
        struct rule rule = {.attrs = {EVS_ABSENT, EVS_ABSENT}};
        char *word = strtok(line, SPACES);

        if (!word || word[0] == '#') {
            continue;
        }
        for (; word; word = strtok(NULL, SPACES)) {
            const char *error = parse_word(rules, &rule, word);

            if (error) {
                tool_fatal(0, "%s:%d: %s: %s", name, number, word, error);
            }
        }
        if (!evs_type_is_valid(&rule.type)) {
            tool_fatal(0, "%s:%d: a rule needs e_type", name, number);
        }

        struct rule **p =
            &rules->buckets[evs_type_hash(&rule.type) % N_BUCKETS];
        while (*p) {
            p = &(*p)->next;
        }
        *p = tool_calloc(1, sizeof rule);
        **p = rule;
    }
    if (ferror(file)) {
        tool_fatal(errno, "%s", name);
    }
    free(line);
    fclose(file);
    return rules;
}

static bool
matches(const struct rule *rule, struct evs_event *event)
{
    if (!evs_type_equal(&rule->type, &event->type)) {
        return false;
    }
    for (int i = 0; i < EVS_N_ATTRS; i++) {
        if (!evs_number_is_absent(rule->attrs[i])
            && !evs_number_eq(rule->attrs[i], evs_event_attr(event, i))) {
            return false;
        }
    }
    return true;
}

bool
rules_pass(const struct rules *rules, struct evs_worker *worker,
           struct evs_packet *packet)
{
    struct evs_event *event = &packet->event;

    if (!evs_event_is_valid(event)) {
        return false;
    }

    const struct rule *rule =
        rules->buckets[evs_type_hash(&event->type) % N_BUCKETS];
    while (rule && !matches(rule, event)) {
        rule = rule->next;
    }
    for (int i = 0; rule && i < rule->n_gates; i++) {
        if (!evs_gate_judge(rule->gates[i], worker, packet)) {
            return false;
        }
    }
    return rule != NULL;
}
