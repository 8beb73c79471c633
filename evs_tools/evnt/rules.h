/* The broker's rules, which run on the same engine as the switch's. */

#ifndef RULES_H
#define RULES_H 1

#include "evs-gate.h"

struct rules;

/* Reads the file 'name', or exits.  It has a rule on each line: e_type=NAME,
 * then any of e_attr1=V, e_attr2=V and gates, separated by spaces. */
struct rules *rules_read(const char *name);

/* Returns whether a rule matches 'packet' and the first that does passes it.
 */
bool rules_pass(const struct rules *, struct evs_worker *,
                struct evs_packet *packet);

#endif /* rules.h */
