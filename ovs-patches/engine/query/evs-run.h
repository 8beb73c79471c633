/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_RUN_H
#define EVS_RUN_H 1

/* One thread's work on one batch of packets, or on one round of timers. */

#include "../evs-clock.h"
#include "../evs-datagram.h"
#include "../evs-worker.h"
#include "evs-value.h"

struct evs_program;
struct evs_statement;

/* A source's columns, and after them those that a statement's stage adds. */
#define EVS_MAX_COLUMNS 192

/* A line that holds several events, which share what is around them. */
struct evs_list {
    const uint8_t *start, *items, *items_end, *end;
    uint8_t separator; /* Between two items. */
};

/* A value in an event, and its name.  Either may be NULL. */
struct evs_member {
    const uint8_t *key, *value;
    uint16_t key_len, value_len;
    uint16_t n_inside; /* How many of the next members are parts of it. */
};

/* Text formats read at most this many bytes in a round, and up to this many
 * past them. */
#define EVS_MAX_SCANNED 65536
#define EVS_SCAN_PADDING 128

/* Where an event is in its datagram. */
struct evs_record {
    struct evs_string type;

    /* Its bytes, with the separator that ends it unless it is in a list. */
    const uint8_t *start, *end;
    const struct evs_list *list;

    /* For the format's own use, between 'split' and 'load'. */
    const uint8_t *fields, *fields_end;

    uint32_t packet; /* An index in the batch. */
};

struct evs_run {
    struct evs_program *program;
    struct evs_worker *worker;
    struct evs_outlet *outlet;
    struct evs_time now; /* Only if the program needs a clock. */

    /* In a round of timers, where the statement's events came from. */
    struct evs_origin origin;

    /* The events at hand.  There are none in a round of timers. */
    const struct evs_packet *packets;
    size_t n_rows; /* Of 'records'. */

    /* What the statements have decided so far. */
    uint64_t dropped;
    uint64_t consumed;
    uint32_t *touched; /* The targets that are to get originals. */
    size_t n_touched;
    uint64_t *sent;     /* For each target, those rows. */
    uint64_t delivered; /* Those of all targets. */

    uint32_t *sources; /* The sources that cover any row. */
    size_t n_sources;
    uint64_t *covered; /* For each source, those rows. */

    /* Events that a full table kept out, by statement. */
    struct evs_stray {
        const struct evs_statement *statement;
        uint64_t rows;
    } *strays;
    size_t n_strays;

    /* A statement that is only observed has no effect, but that of hiding what
     * it would drop from the rest of its source. */
    uint64_t hidden;

    size_t text_used;
    size_t n_allocated; /* Of each of the arrays above. */
    size_t n_derived;   /* Events that this run has derived and sent. */

    union evs_value columns[EVS_MAX_COLUMNS][EVS_ROWS];

    /* Room for a payload on its way out, and for one that loses events. */
    uint8_t payload[UINT16_MAX];
    uint8_t survivors[UINT16_MAX];
    uint8_t text[1 << 20];

    /* The rows at hand, and then the rest of the last datagram's events. */
    struct evs_record records[EVS_ROWS + EVS_MAX_SCANNED / 2];

    /* For evs-scan.h. */
    uint8_t copies[8 + 2 * EVS_MAX_SCANNED + EVS_SCAN_PADDING];
    struct evs_member members[EVS_MAX_SCANNED];
    struct evs_list lists[EVS_MAX_SCANNED / sizeof "a:1:2|"];
};

struct evs_run *evs_run_start(struct evs_program *, struct evs_outlet *);
void evs_run_get_origin(const struct evs_run *, size_t row,
                        struct evs_origin *);
void evs_run_add_stray(struct evs_run *, const struct evs_statement *,
                       uint64_t rows);

/* Frees the texts of the rows at hand. */
EVS_INLINE void
evs_run_clear_text(struct evs_run *run)
{
    run->text_used = 8;
}

/* Returns room for a text of up to 'n' bytes that lasts as long as the rows at
 * hand, or NULL if they have taken a megabyte already. */
EVS_INLINE uint8_t *
evs_run_alloc_text(struct evs_run *run, size_t n)
{
    if (n > sizeof run->text - run->text_used) {
        return NULL;
    }
    run->text_used += n;
    return &run->text[run->text_used - n];
}

/* Returns 'value', with a copy of its text if it has one. */
EVS_INLINE union evs_value
evs_run_copy(struct evs_run *run, union evs_value value,
             enum evs_value_type type)
{
    if (type == EVS_TEXT && value.text.data) {
        uint8_t *copy = evs_run_alloc_text(run, value.text.len);

        value.text.data =
            copy ? memcpy(copy, value.text.data, value.text.len) : NULL;
    }
    return value;
}

/* Returns 'time', in nanoseconds, as seconds to the millisecond. */
EVS_INLINE union evs_value
evs_seconds(int64_t time)
{
    int64_t milliseconds = time / EVS_MSEC;

    return evs_double((double) milliseconds / 1000);
}

#endif /* evs-run.h */
