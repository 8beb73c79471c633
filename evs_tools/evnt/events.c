#define _GNU_SOURCE
#include "events.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tool.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Returns 'line' padded to three columns, or NULL if it has another shape. */
static char *
three_columns(const char *line)
{
    size_t length = strlen(line);
    int commas = 0;

    for (const char *p = line; *p; p++) {
        commas += *p == ',';
    }
    if (commas > 2 || line[0] == ',' || strpbrk(line, "\";\t\r")) {
        return NULL;
    }

    char *row = tool_calloc(length + 3, 1);
    memset(mempcpy(row, line, length), ',', 2 - commas);
    return row;
}

void
events_read_csv(struct events *events, const char *name)
{
    FILE *file = tool_open(name);
    size_t allocated = 0, number = 0, size = 0;
    char *buffer = NULL;
    ssize_t length;

    while ((length = getline(&buffer, &size, file)) >= 0) {
        char *line = buffer;
        bool text = strlen(line) == length;

        while (length && strchr(" \r\n", line[length - 1])) {
            line[--length] = '\0';
        }
        if (!number++ && !strncmp(line, BYTE_ORDER_MARK, 3)) {
            line += 3;
        }
        if (text && !line[strspn(line, ", ")]) {
            continue;
        } else if (length > EVENTS_MAX_ROW) {
            tool_fatal(0, "%s:%zu: a row may have %d bytes", name, number,
                       EVENTS_MAX_ROW);
        }

        char *row = text ? three_columns(line) : NULL;
        if (!row) {
            tool_fatal(0,
                       "%s:%zu: expected TYPE[,ATTR1[,ATTR2]]; `evs events` "
                       "converts other tables to that",
                       name, number);
        }
        if (events->n_rows == allocated) {
            allocated = 2 * allocated + 1024;
            events->rows = tool_realloc(events->rows, allocated * sizeof row);
        }
        events->rows[events->n_rows++] = row;
    }
    if (ferror(file)) {
        tool_fatal(errno, "%s", name);
    } else if (!events->n_rows) {
        tool_fatal(0, "%s has no events", name);
    }
    free(buffer);
    fclose(file);
}

char *
events_put_integer(char *p, int64_t value)
{
    uint64_t rest = value < 0 ? -(uint64_t) value : value;
    char digits[20];
    int n = 0;

    do {
        digits[n++] = '0' + rest % 10;
        rest /= 10;
    } while (rest);
    if (value < 0) {
        *p++ = '-';
    }
    while (n) {
        *p++ = digits[--n];
    }
    return p;
}

/* Returns a number from 'low' to 'high', by Knuth's MMIX generator. */
static int64_t
draw(struct events *events, int64_t low, int64_t high)
{
    events->seed = events->seed * UINT64_C(6364136223846793005)
                   + UINT64_C(1442695040888963407);
    return low + (int64_t) ((events->seed >> 32) * (high - low + 1) >> 32);
}

char *
events_put(struct events *events, int64_t i, char *p)
{
    if (events->rows) {
        return stpcpy(p, events->rows[i % events->n_rows]);
    }

    p = stpcpy(p, events->type);
    if (events->n_types > 1) {
        p = events_put_integer(p, draw(events, 0, events->n_types - 1));
    }
    for (int attr = 0; attr < 2; attr++) {
        *p++ = ',';
        p = events_put_integer(p, draw(events, events->low, events->high));
    }
    return p;
}
