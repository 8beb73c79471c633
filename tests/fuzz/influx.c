/* SPDX-License-Identifier: Apache-2.0 */

#include "format.h"

static struct evs_field fields[] = {
    {EVS_TEXT, 0, TEXT("host")},
    {EVS_FLOAT, 1, TEXT("usage")},
    {EVS_INT, 2, TEXT("n")},
    {EVS_BOOL, 3, TEXT("up")},
    {EVS_TEXT, 4, TEXT("a long, odd name")},
};

static struct evs_output outputs[] = {
    {NULL, TEXT("type"), EVS_ROLE_KEY},
    {&a_number, TEXT("time"), EVS_ROLE_KEY},
    {NULL, TEXT("host"), EVS_ROLE_KEY},
    {NULL, TEXT("note"), EVS_ROLE_VALUE},
    {&a_number, TEXT("usage"), EVS_ROLE_VALUE},
};

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t n)
{
    const char image[] = "\6influx";
    struct subject subject = {image,        sizeof image - 1, fields,
                              N_OF(fields), outputs,          N_OF(outputs)};

    return fuzz_format(&subject, data, n);
}
