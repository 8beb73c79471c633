/* Durations in constant memory, each to within 0.2%. */

#ifndef HISTOGRAM_H
#define HISTOGRAM_H 1

#include <stdint.h>

#define HISTOGRAM_BITS 8

/* All zeros is an empty histogram. */
struct histogram {
    uint64_t counts[64 << HISTOGRAM_BITS];
    uint64_t n;
    int64_t max;
    double sum;
};

/* Adds a duration in nanoseconds.  A negative one counts as zero. */
void histogram_add(struct histogram *, int64_t ns);

/* Prints members of a JSON object, each after a comma: 'prefix' and "p50_us",
 * and so on.  Prints nothing for an empty histogram. */
void histogram_print(const struct histogram *, const char *prefix);

#endif /* histogram.h */
