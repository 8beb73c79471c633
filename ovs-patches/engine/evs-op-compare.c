/* SPDX-License-Identifier: Apache-2.0 */

/* The gates without state: set_max, set_min and attr_cmp. */

#include "evs-operators.h"

enum cmp_mode {
    CMP_EQ,
    CMP_GT,
    CMP_LT
};

struct bound_gate {
    struct evs_gate up;
    struct evs_number bound;
};

struct cmp_gate {
    struct evs_gate up;
    enum cmp_mode mode;
};

EVS_INLINE enum evs_verdict
verdict(bool pass, bool absent)
{
    return pass * EVS_PASS + absent * EVS_FAIL_ABSENT;
}

static struct bound_gate *
bound_cast(struct evs_gate *gate)
{
    return EVS_CONTAINER_OF(gate, struct bound_gate, up);
}

static void
bound_init(struct evs_gate *gate, const struct evs_spec *spec,
           struct evs_scope *scope EVS_UNUSED)
{
    bound_cast(gate)->bound = evs_number_decode(spec->args);
}

EVS_INLINE enum evs_verdict
bound_judge(struct evs_gate *gate, struct evs_packet *packet, bool is_max)
{
    if (EVS_UNLIKELY(!evs_event_is_valid(&packet->event))) {
        return EVS_PASS_OTHER;
    }

    struct evs_number value = evs_event_attr(&packet->event, 0);
    struct evs_number bound = bound_cast(gate)->bound;
    return verdict(is_max ? evs_number_ge(bound, value)
                          : evs_number_ge(value, bound),
                   evs_number_is_absent(value));
}

static enum evs_verdict
set_max_judge(struct evs_gate *gate, struct evs_packet *packet)
{
    return bound_judge(gate, packet, true);
}

static enum evs_verdict
set_min_judge(struct evs_gate *gate, struct evs_packet *packet)
{
    return bound_judge(gate, packet, false);
}

const struct evs_operator evs_op_set_max = {
    .name = "set_max",
    .code = 1,
    .size = sizeof(struct bound_gate),
    .parse = evs_operand_parse,
    .check = evs_operand_check,
    .format = evs_operand_format,
    .init = bound_init,
    .judge = set_max_judge,
};

const struct evs_operator evs_op_set_min = {
    .name = "set_min",
    .code = 2,
    .size = sizeof(struct bound_gate),
    .parse = evs_operand_parse,
    .check = evs_operand_check,
    .format = evs_operand_format,
    .init = bound_init,
    .judge = set_min_judge,
};

static const char *
cmp_parse(const char *text, struct evs_spec *spec)
{
    if (text[0] < '0' || text[0] > '0' + CMP_LT || text[1]) {
        return "expected 0 (attr1 = attr2), 1 (attr1 > attr2) "
               "or 2 (attr1 < attr2)";
    }
    spec->len = 8;
    evs_put_be64(spec->args, text[0] - '0');
    return NULL;
}

static bool
cmp_check(const struct evs_spec *spec)
{
    return spec->len == 8 && evs_get_be64(spec->args) <= CMP_LT;
}

static void
cmp_format(const struct evs_spec *spec, FILE *out)
{
    fprintf(out, "attr_cmp:%d", spec->args[7]);
}

static void
cmp_init(struct evs_gate *gate, const struct evs_spec *spec,
         struct evs_scope *scope EVS_UNUSED)
{
    EVS_CONTAINER_OF(gate, struct cmp_gate, up)->mode = spec->args[7];
}

static enum evs_verdict
cmp_judge(struct evs_gate *gate, struct evs_packet *packet)
{
    if (EVS_UNLIKELY(!evs_event_is_valid(&packet->event))) {
        return EVS_PASS_OTHER;
    }

    enum cmp_mode mode = EVS_CONTAINER_OF(gate, struct cmp_gate, up)->mode;
    struct evs_number a = evs_event_attr(&packet->event, 0);
    struct evs_number b = evs_event_attr(&packet->event, 1);
    return verdict(mode == CMP_EQ   ? evs_number_eq(a, b)
                   : mode == CMP_GT ? evs_number_gt(a, b)
                                    : evs_number_gt(b, a),
                   isunordered(a.hi, b.hi));
}

const struct evs_operator evs_op_attr_cmp = {
    .name = "attr_cmp",
    .code = 3,
    .size = sizeof(struct cmp_gate),
    .parse = cmp_parse,
    .check = cmp_check,
    .format = cmp_format,
    .init = cmp_init,
    .judge = cmp_judge,
};
