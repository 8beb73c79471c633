/* What should become of an event, by the manual.  No code is shared with the
 * engine. */

#ifndef VERDICTS_H
#define VERDICTS_H 1

#include <stdbool.h>
#include "board.h"

#define ABSENT (-1)

struct event {
    int64_t x, y;
    uint8_t subject, key, word;
};

/* All zeros for an event that was filtered. */
struct fate {
    uint8_t copies;  /* Of its own bytes. */
    uint8_t derived; /* Events made from it. */
    uint8_t stamp;
    int64_t value; /* In the derived event. */
};

bool verdict_is_right(const struct subject *, int64_t oldest, int64_t newest,
                      const struct event *, const struct fate *);

#endif /* verdicts.h */
