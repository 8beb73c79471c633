#include "histogram.h"

#include <stdio.h>

/* A bucket holds the durations that agree in their HISTOGRAM_BITS + 1 leading
 * bits.  Its index is the number of bits dropped, times 2^HISTOGRAM_BITS, plus
 * the leading bits. */

void
histogram_add(struct histogram *h, int64_t ns)
{
    ns = ns < 0 ? 0 : ns;

    int top = 63 - __builtin_clzll(ns | 1);
    int dropped = top > HISTOGRAM_BITS ? top - HISTOGRAM_BITS : 0;

    h->counts[(dropped << HISTOGRAM_BITS) + (ns >> dropped)]++;
    h->n++;
    h->sum += ns;
    h->max = ns > h->max ? ns : h->max;
}

/* Returns the least duration that 'per_mille' of them do not exceed. */
static int64_t
percentile(const struct histogram *h, int per_mille)
{
    uint64_t rank = (h->n * per_mille + 999) / 1000;
    int64_t index = 0;

    for (uint64_t seen = h->counts[0]; seen < rank;) {
        seen += h->counts[++index];
    }

    int dropped = index >> HISTOGRAM_BITS ? (index >> HISTOGRAM_BITS) - 1 : 0;
    int64_t leading = index - (dropped << HISTOGRAM_BITS);
    int64_t middle = (leading << dropped) + (INT64_C(1) << dropped) / 2;

    return middle < h->max ? middle : h->max;
}

static void
print_us(const char *prefix, const char *name, double ns)
{
    printf(", \"%s%s_us\": %.3f", prefix, name, ns / 1000);
}

void
histogram_print(const struct histogram *h, const char *prefix)
{
    if (h->n) {
        print_us(prefix, "mean", h->sum / h->n);
        print_us(prefix, "p50", percentile(h, 500));
        print_us(prefix, "p90", percentile(h, 900));
        print_us(prefix, "p99", percentile(h, 990));
        print_us(prefix, "p999", percentile(h, 999));
        print_us(prefix, "max", h->max);
    }
}
