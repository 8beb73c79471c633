/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_TEXT_H
#define EVS_TEXT_H 1

/* The engine writes text to a FILE, and Open vSwitch collects it in a
 * "struct ds". */

#include <stdio.h>

struct ds;

/* Returns a stream that appends to 'ds'.  The caller must fclose() it. */
FILE *evs_text_open(struct ds *ds);

#endif /* evs-text.h */
