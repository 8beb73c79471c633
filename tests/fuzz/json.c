/* SPDX-License-Identifier: Apache-2.0 */

#include "format.h"

static struct evs_field fields[] = {
    {EVS_TEXT, 0, TEXT("s")},
    {EVS_FLOAT, 1, TEXT("x")},
    {EVS_INT, 2, TEXT("a\0b")},
    {EVS_BOOL, 3,
     TEXT("a\0c\0"
          "1\0d")},
};

static struct evs_output outputs[] = {
    {NULL, TEXT("s"), EVS_ROLE_KEY},
    {&a_number, TEXT("x"), EVS_ROLE_VALUE},
};

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t n)
{
    const char image[] = "\4json\4type";
    struct subject subject = {image,        sizeof image - 1, fields,
                              N_OF(fields), outputs,          N_OF(outputs)};

    return fuzz_format(&subject, data, n);
}
