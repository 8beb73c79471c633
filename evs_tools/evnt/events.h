/* The events that evntsrc sends: made up, or read from a CSV file. */

#ifndef EVENTS_H
#define EVENTS_H 1

#include <stddef.h>
#include <stdint.h>

#define EVENTS_MAX_ROW 1400 /* Bytes, so that an event fits in one frame. */

struct events {
    /* For made-up events. */
    const char *type; /* With a number appended, if 'n_types' exceeds 1. */
    int64_t n_types;
    int64_t low, high; /* The attributes' range, inclusive. */
    uint64_t seed;

    /* For those from a file. */
    char **rows;
    size_t n_rows;
};

/* Reads rows of "type[,attr1[,attr2]]" from the file 'name', or exits. */
void events_read_csv(struct events *, const char *name);

/* Writes "type,attr1,attr2" for event number 'i' at 'p', which has room for
 * EVENTS_MAX_ROW + 3 bytes, and returns the end.  A file's rows repeat. */
char *events_put(struct events *, int64_t i, char *p);

/* Writes 'value' in decimal at 'p' and returns the end. */
char *events_put_integer(char *p, int64_t value);

#endif /* events.h */
