/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_REMOTE_H
#define EVS_REMOTE_H 1

/* How a statement that spans switches talks with the controller.
 *
 * The controller asks questions, which the thread that runs timers answers.  A
 * statement speaks first with a note: a frame that a flow turns into a
 * packet-in.  Notes can be lost, so it repeats them until it is heard. */

#include "evs-program.h"

#define EVS_NOTE_INTERVAL EVS_SECOND

void evs_remote_note(const struct evs_statement *, struct evs_run *,
                     size_t row, const char *json);
bool evs_remote_answer(struct evs_program *, const char *question, FILE *);
bool evs_remote_parse(const char *question, const char *verb, double numbers[],
                      size_t n);

#endif /* evs-remote.h */
