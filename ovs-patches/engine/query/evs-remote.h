/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_REMOTE_H
#define EVS_REMOTE_H 1

/* How a statement that spans switches talks with the controller.
 *
 * The controller asks questions, which the thread that runs timers answers.  A
 * statement speaks first with a note, in any thread.  Notes arrive in order,
 * and are lost only while no controller is connected. */

#include "evs-program.h"

/* Between notes that say that the controller has yet to act. */
#define EVS_NOTE_INTERVAL EVS_SECOND

/* Takes a note from the statement 'name' in a scope.  Thread-safe. */
typedef void evs_post_func(const struct evs_scope *, struct evs_string name,
                           const char *json);

void evs_remote_set_post(evs_post_func *);
void evs_remote_note(const struct evs_program *, const struct evs_statement *,
                     const char *json);
bool evs_remote_answer(struct evs_program *, const char *question, FILE *);
bool evs_remote_parse(const char *question, const char *verb, double numbers[],
                      size_t n);
struct evs_key *evs_remote_find(const struct evs_groups *,
                                const struct evs_grouping *,
                                const union evs_value key[]);

#endif /* evs-remote.h */
