/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-function.h"

static const void *const functions[] = {
#define EVS_FUNCTION(NAME) &evs_function_##NAME,
    EVS_FUNCTIONS NULL,
#undef EVS_FUNCTION
};

void
evs_call_read(struct evs_call *call, struct evs_reader *r,
              const struct evs_schema *schema)
{
    const struct evs_function *f =
        evs_read_name(r, functions, "the switch lacks a function");

    call->function = f;
    call->size = f->size;
    call->n_operands = f->n_operands;
    call->n_params = f->n_params;
    call->out = evs_read_type(r);
    for (size_t i = 0; i < f->n_operands; i++) {
        bool text = i && f->flags & EVS_FUNCTION_ALIKE
                    && call->operands[0]->type == EVS_TEXT;

        call->operands[i] = !i && f->flags & EVS_FUNCTION_ANY_TYPE
                                ? evs_expr_read(r, schema)
                                : evs_expr_read_as(r, schema, text);
    }
    call->in = f->n_operands ? call->operands[0]->type : EVS_FLOAT;
    for (size_t i = 0; i < f->n_params; i++) {
        call->params[i] = evs_read_double(r);
        if (!(fabs(call->params[i]) <= 1e300)) {
            evs_reader_fail(r, "a function's parameter is out of range");
        }
    }

    bool gives_text = f->flags & EVS_FUNCTION_SAME_TYPE
                          ? call->in == EVS_TEXT
                          : f->flags & EVS_FUNCTION_GIVES_TEXT;
    if (gives_text != (call->out == EVS_TEXT)) {
        evs_reader_fail(r, "a function has the wrong type");
    }

    const char *error = f->prepare && !r->error ? f->prepare(call) : NULL;
    if (error) {
        evs_reader_fail(r, error);
    }
    evs_reader_shape(r, &call->in, sizeof call->in);
    evs_reader_shape(r, call->params, f->n_params * sizeof *call->params);
}
