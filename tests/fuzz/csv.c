/* SPDX-License-Identifier: Apache-2.0 */

#include "format.h"

static struct evs_field fields[] = {
    {EVS_TEXT, 0, TEXT("")},
    {EVS_FLOAT, 1, TEXT("")},
    {EVS_INT, 2, TEXT("")},
    {EVS_BOOL, 5, TEXT("")},
};

static struct evs_output outputs[] = {
    {NULL, TEXT(""), EVS_ROLE_KEY},
    {&a_number, TEXT(""), EVS_ROLE_VALUE},
    {NULL, TEXT(""), EVS_ROLE_VALUE},
};

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t n)
{
    const char image[] = {3, 'c', 's', 'v', ",\t "[n % 3], n % 2, 0};
    struct subject subject = {image,        sizeof image - 1, fields,
                              N_OF(fields), outputs,          N_OF(outputs)};

    return fuzz_format(&subject, data, n);
}
