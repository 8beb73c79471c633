/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-scan.h"

/* Makes the records from 'first' on the items of the line from 'start' to
 * 'end'.  If there is only one, it becomes the whole line instead. */
void
evs_scan_add_list(struct evs_scan *s, struct evs_record *first,
                  const uint8_t *start, const uint8_t *end, uint8_t separator)
{
    start = evs_scan_original(s, start);
    end = evs_scan_original(s, end);
    if (s->record - first == 1) {
        first->start = start;
        first->end = end;
        return;
    }

    *s->list = (struct evs_list) {start, first->start, s->record[-1].end, end,
                                  separator};
    for (; first < s->record; first++) {
        first->list = s->list;
    }
    s->list++;
}

/* Returns the start of the line after that of 'p', which may be past the end.
 */
const uint8_t *
evs_scan_next_line(const uint8_t *p)
{
    return evs_scan_find(p, "\n", 1) + 1;
}

/* Returns where to go on after the line of 'p' has failed.  If it was read
 * past its end and 'opener' is not 0, that is the next line that starts with
 * that. */
const uint8_t *
evs_scan_recover(const struct evs_scan *s, const uint8_t *p, uint8_t opener)
{
    p = evs_scan_next_line(p);
    if (opener && s->stop >= p) {
        while (p < s->end && *p != opener) {
            p = evs_scan_next_line(p);
        }
    }
    return p;
}

/* Brings up the next records of a datagram that had too many for a round. */
void
evs_scan_resume(struct evs_run *run, struct evs_cursor *cursor)
{
    size_t left = cursor->n_records - cursor->offset;

    run->n_rows = left < EVS_ROWS ? left : EVS_ROWS;
    memcpy(run->records, &run->records[cursor->offset],
           run->n_rows * sizeof *run->records);
    cursor->offset += run->n_rows;
    if (cursor->offset == cursor->n_records) {
        cursor->offset = 0;
        cursor->packet++;
    }
}
