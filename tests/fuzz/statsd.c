/* SPDX-License-Identifier: Apache-2.0 */

#include "format.h"

static const struct evs_expr set = {.type = EVS_TEXT,
                                    .constant.text = TEXT("s")};

static struct evs_field fields[] = {
    {EVS_TEXT, 0, TEXT("host")}, {EVS_INT, 1, TEXT("a")},
    {EVS_FLOAT, 128, TEXT("")},  {EVS_TEXT, 129, TEXT("")},
    {EVS_FLOAT, 130, TEXT("")},  {EVS_FLOAT, 131, TEXT("")},
    {EVS_TEXT, 132, TEXT("")},   {EVS_TEXT, 133, TEXT("")},
    {EVS_FLOAT, 134, TEXT("")},
};

static struct evs_output outputs[] = {
    {NULL, TEXT("type"), EVS_ROLE_KEY},
    {&set, TEXT("kind"), EVS_ROLE_KEY},
    {&a_number, TEXT("rate"), EVS_ROLE_KEY},
    {NULL, TEXT("tags"), EVS_ROLE_KEY},
    {&a_number, TEXT("delta"), EVS_ROLE_KEY},
    {NULL, TEXT("host"), EVS_ROLE_KEY},
    {NULL, TEXT(""), EVS_ROLE_VALUE},
};

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t n)
{
    const char image[] = "\6statsd\0";
    struct subject subject = {image,        sizeof image - 1, fields,
                              N_OF(fields), outputs,          N_OF(outputs)};

    return fuzz_format(&subject, data, n);
}
