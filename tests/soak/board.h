/* The board: memory that the lanes share with board.py, which has the same
 * structures.
 *
 * A subject is the events to one port, with whatever judges them.  Each
 * change to that makes a new version.  An event may meet any version from the
 * one that was acknowledged when it was sent, to the one that was requested
 * when it was known to be through. */

#ifndef BOARD_H
#define BOARD_H 1

#include <stdint.h>

#define MAX_LANES 2
#define MAX_SUBJECTS 16
#define N_VERSIONS 4 /* That are kept.  At most two are in use. */
#define N_KEYS 64
#define FIRST_PORT 7000

enum kind {
    PASS,
    AT_LEAST,
    AT_MOST,
    COMPARE,
    MARK_TYPE,
    DROP_VALUE,
    MOVING_MAX,
    WINDOW,
    HIT,
    MISS,
    CHANGED,
    RUNNING_SUM,
    CONSUME,
};

struct version {
    int64_t kind;
    int64_t operand;
    int64_t length; /* Of a WINDOW. */
    int64_t stamp;  /* The DSCP that it gives to what it passes. */
    int64_t epoch;  /* Versions that share state have the same. */
};

/* What one lane has seen of one subject. */
struct tally {
    int64_t settled; /* The version of its last event that had no other. */
    int64_t events;
    int64_t delivered; /* Events, of which at least one copy came back. */
    int64_t stamped;   /* Of those, the ones with a DSCP. */
    int64_t in_doubt;  /* Events that could meet two versions. */
    int64_t wrong;
    int64_t sum;   /* Of x. */
    int64_t zeros; /* Events whose x is 0. */
    int64_t datagrams_in, datagrams_out;
};

struct subject {
    /* An event, with %k for its key, %x and %y for its numbers, %w for a
     * number below 63, and %i for its ID, which has the only "Z". */
    char template[64];
    int64_t per_datagram;
    int64_t rising; /* Whether x drifts upwards. */
    int64_t sparse; /* Whether x is sometimes missing. */
    int64_t tcp;
    int64_t fragments; /* Whether some datagrams are sent in two. */

    int64_t requested, acknowledged;
    struct version versions[N_VERSIONS];
    struct tally tallies[MAX_LANES];
};

struct board {
    int64_t n_subjects;
    struct subject subjects[MAX_SUBJECTS];
};

#endif /* board.h */
