/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_OPERATORS_H
#define EVS_OPERATORS_H 1

/* Every operator and every kind of object.  docs/openflow.md has the codes. */

#include "evs-gate.h"
#include "evs-object.h"

#define EVS_OPERATORS                \
    EVS_OPERATOR(evs_op_set_max)     \
    EVS_OPERATOR(evs_op_set_min)     \
    EVS_OPERATOR(evs_op_attr_cmp)    \
    EVS_OPERATOR(evs_op_mov_max)     \
    EVS_OPERATOR(evs_op_win_max)     \
    EVS_OPERATOR(evs_op_vpatch)      \
    EVS_OPERATOR(evs_op_vpatch_miss) \
    EVS_OPERATOR(evs_op_vpatch_mark) \
    EVS_OPERATOR(evs_op_query)       \
    EVS_OPERATOR(evs_op_query_out)

#define EVS_KINDS EVS_KIND(evs_kind_patterns) EVS_KIND(evs_kind_program)

#define EVS_OPERATOR(NAME) extern const struct evs_operator NAME;
EVS_OPERATORS
#undef EVS_OPERATOR

#define EVS_KIND(NAME) extern const struct evs_kind NAME;
EVS_KINDS
#undef EVS_KIND

/* For operators whose one argument is a number. */
const char *evs_operand_parse(const char *text, struct evs_spec *);
bool evs_operand_check(const struct evs_spec *);
void evs_operand_format(const struct evs_spec *, FILE *);

/* For one whose argument is a text, followed by 1 to 8 zeros. */
void evs_text_operand_set(struct evs_spec *, const char *text);
bool evs_text_operand_check(const struct evs_spec *);
void evs_text_operand_format(const struct evs_spec *, FILE *);

#endif /* evs-operators.h */
