/* SPDX-License-Identifier: Apache-2.0 */

/* How often keys occur: Count-Min frequencies, top-k, and K-ary detection of
 * changes.  All three add an event to one counter in each row of a matrix.
 *
 * Counters forget their keys, so the last two also keep the heaviest keys as
 * candidates.  When there are twice as many as are needed, the lighter half
 * goes, and what those weighed becomes the price of admission. */

#include <stdlib.h>
#include "evs-function.h"

#define MAX_DEPTH 8
#define MAX_BITS 19
#define MAX_KEPT 40000
#define MAX_KEY_LEN 104

/* The median of five rows is within this many of a row's standard deviations
 * 99% of the time, by Chebyshev's inequality. */
#define KARY_DEPTH 5
#define KARY_DEVIATIONS 3.2

/* In 'plan'. */
enum {
    DEPTH,
    BITS,   /* A row has 2**BITS counters. */
    KEPT,   /* Candidates that survive a pruning. */
    N_PAST, /* Hops that the second matrix sums, or 0 if there is none. */
    SLOTS,  /* In the index of candidates: a power of 2. */
    INDEX,  /* Where that starts, in 'words'. */
};

struct candidate {
    uint64_t hash;
    uint64_t weight; /* As of the last pruning. */
    uint64_t len;
    union {
        struct evs_number number;
        uint8_t text[MAX_KEY_LEN];
    };
};

/* One from another switch may hold any bytes.  It is only ever merged into
 * another. */
struct sketch {
    uint64_t total;
    uint64_t asked; /* For a frequency, the hash of the key that it is of. */
    uint64_t floor;
    uint64_t n_candidates;
    uint64_t words[]; /* One or two matrices, the index and the candidates. */
};

/* Odd and arbitrary: one for each row's multiply-shift hash. */
static const uint64_t multipliers[MAX_DEPTH] = {
    0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb,
    0xd6e8feb86659fd93, 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53,
    0xa0761d6478bd642f, 0xe7037ed1a0b428db,
};

/* Never returns 0, which marks a free slot and the lack of a key. */
EVS_INLINE uint64_t
hash_key(const struct evs_call *call, const union evs_value *key)
{
    return evs_value_hash(*key, call->in, 0) | 1;
}

EVS_INLINE size_t
matrix_size(const struct evs_call *call)
{
    return call->plan[DEPTH] << call->plan[BITS];
}

EVS_INLINE size_t
cell(size_t bits, size_t row, uint64_t hash)
{
    return (row << bits) + (hash * multipliers[row] >> (64 - bits));
}

static uint64_t
smallest(const uint64_t *matrix, const struct evs_call *call, uint64_t hash)
{
    uint64_t least = UINT64_MAX;

    for (size_t row = 0; row < call->plan[DEPTH]; row++) {
        uint64_t count = matrix[cell(call->plan[BITS], row, hash)];

        least = count < least ? count : least;
    }
    return least;
}

/* Counts one event, and returns its key's estimate. */
EVS_INLINE uint64_t
increment(struct sketch *s, const struct evs_call *call, uint64_t hash)
{
    size_t depth = call->plan[DEPTH], bits = call->plan[BITS];
    uint64_t least = UINT64_MAX;

    s->total++;
    for (size_t row = 0; row < depth; row++) {
        uint64_t count = ++s->words[cell(bits, row, hash)];

        least = count < least ? count : least;
    }
    return least;
}

/* Candidates. */

static struct candidate *
candidates(const struct sketch *s, const struct evs_call *call)
{
    return (void *) &s->words[call->plan[INDEX] + call->plan[SLOTS]];
}

/* Returns the slot of the index that has 'hash', or else where it belongs. */
EVS_INLINE uint64_t *
find_slot(struct sketch *s, const struct evs_call *call, uint64_t hash)
{
    uint64_t *index = &s->words[call->plan[INDEX]];
    size_t mask = call->plan[SLOTS] - 1, at = hash >> 32 & mask;

    while (index[at] && index[at] != hash) {
        at = (at + 1) & mask;
    }
    return &index[at];
}

static uint64_t
weigh(const struct sketch *s, const struct evs_call *call, uint64_t hash)
{
    const uint64_t *past = &s->words[matrix_size(call)];
    size_t n_past = call->plan[N_PAST];

    return smallest(s->words, call, hash)
           + (n_past ? smallest(past, call, hash) / n_past : 0);
}

static size_t
count_heavier(const struct candidate list[], size_t n, uint64_t weight)
{
    size_t count = 0;

    for (size_t i = 0; i < n; i++) {
        count += list[i].weight > weight;
    }
    return count;
}

static void
prune(struct sketch *s, const struct evs_call *call)
{
    struct candidate *list = candidates(s, call);
    size_t n = s->n_candidates, kept = call->plan[KEPT];
    uint64_t low = 0, high = 0;

    for (size_t i = 0; i < n; i++) {
        list[i].weight = weigh(s, call, list[i].hash);
        high = list[i].weight > high ? list[i].weight : high;
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;

        if (count_heavier(list, n, middle) < kept) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }

    size_t n_ties = kept - count_heavier(list, n, low);
    memset(&s->words[call->plan[INDEX]], 0,
           call->plan[SLOTS] * sizeof *s->words);
    s->floor = low;
    s->n_candidates = 0;
    for (size_t i = 0; i < n; i++) {
        bool tie = list[i].weight == low && n_ties;

        if (tie || list[i].weight > low) {
            n_ties -= tie;
            *find_slot(s, call, list[i].hash) = list[i].hash;
            list[s->n_candidates++] = list[i];
        }
    }
}

/* Makes 'key' a candidate, if it is none. */
static void
admit(struct sketch *s, const struct evs_call *call, uint64_t hash,
      union evs_value key)
{
    if (*find_slot(s, call, hash)) {
        return;
    } else if (s->n_candidates == 2 * call->plan[KEPT]) {
        prune(s, call);
    }

    struct candidate *c = &candidates(s, call)[s->n_candidates++];
    *find_slot(s, call, hash) = c->hash = hash;
    if (call->in == EVS_TEXT) {
        c->len = key.text.len < MAX_KEY_LEN ? key.text.len : MAX_KEY_LEN;
        memcpy(c->text, key.text.data, c->len);
    } else {
        c->number = key.number;
    }
}

static union evs_value
candidate_key(const struct candidate *c, const struct evs_call *call)
{
    return call->in == EVS_TEXT ? (union evs_value) {.text = {c->text, c->len}}
                                : (union evs_value) {.number = c->number};
}

static void
candidates_add(void *state, const struct evs_call *call,
               const union evs_value *key, const union evs_value *y EVS_UNUSED,
               const struct evs_run *run EVS_UNUSED)
{
    struct sketch *s = state;
    uint64_t hash = hash_key(call, key);
    uint64_t estimate = increment(s, call, hash);
    size_t at = call->plan[INDEX] + (hash >> 32 & (call->plan[SLOTS] - 1));

    /* Twice the average counter is within the error.  Without that test, a
     * stream with no heavy keys would have them all take turns.  One branch,
     * since whether a key is heavy is anyone's guess. */
    uint64_t noise = s->floor ? s->total >> (call->plan[BITS] - 1) : 0;
    uint64_t price = noise > s->floor ? noise : s->floor;
    uint64_t bid = estimate & -(uint64_t) (s->words[at] != hash);
    if (EVS_UNLIKELY(bid > price)) {
        admit(s, call, hash, *key);
    }
}

static void
sketch_merge(void *state, const void *other_, const struct evs_call *call)
{
    const struct sketch *other = other_;
    const struct candidate *list = candidates(other, call);
    struct sketch *s = state;

    s->total += other->total;
    s->asked = other->asked ? other->asked : s->asked;
    evs_add_counts(s->words, other->words, call->plan[INDEX]);
    for (size_t i = 0; i < other->n_candidates && i < 2 * call->plan[KEPT];
         i++) {
        admit(s, call, list[i].hash | 1, candidate_key(&list[i], call));
    }
}

static const char *
lay_out(struct evs_call *call, double depth, double width, double kept,
        double n_past)
{
    if (!(depth >= 1 && depth <= MAX_DEPTH && width > 0
          && width <= 1 << MAX_BITS && kept >= 0 && kept <= MAX_KEPT
          && n_past >= 0 && n_past <= UINT16_MAX)) {
        return "a summary's parameter is out of range";
    }

    size_t *plan = call->plan;
    plan[DEPTH] = depth;
    plan[BITS] = ceil(log2(fmax(width, 16)));
    plan[KEPT] = kept;
    plan[N_PAST] = n_past;
    plan[SLOTS] = plan[KEPT] ? 8 * exp2(ceil(log2(kept))) : 0;
    plan[INDEX] = matrix_size(call) * (plan[N_PAST] ? 2 : 1);
    call->size = sizeof(struct sketch)
                 + (plan[INDEX] + plan[SLOTS]) * sizeof(uint64_t)
                 + 2 * plan[KEPT] * sizeof(struct candidate);
    return NULL;
}

static const char *
lay_out_count_min(struct evs_call *call, const double bounds[2], double kept)
{
    return lay_out(call, ceil(-log(bounds[1])), M_E / bounds[0], kept, 0);
}

/* frequency(key, asked, epsilon, delta). */

static const char *
frequency_prepare(struct evs_call *call)
{
    return lay_out_count_min(call, call->params, 0);
}

static void
frequency_add(void *state, const struct evs_call *call,
              const union evs_value *key, const union evs_value *asked,
              const struct evs_run *run EVS_UNUSED)
{
    uint64_t hash = hash_key(call, key);
    struct sketch *s = state;

    increment(s, call, hash);
    s->asked = asked == key ? hash : hash_key(call, asked);
}

static union evs_value
frequency_result(const void *state, const struct evs_call *call,
                 struct evs_run *run EVS_UNUSED)
{
    const struct sketch *s = state;

    return evs_double(smallest(s->words, call, s->asked));
}

const struct evs_function evs_function_frequency = {
    .name = "frequency",
    .flags = EVS_FUNCTION_ANY_TYPE | EVS_FUNCTION_ALIKE,
    .n_operands = 2,
    .n_params = 2,
    .prepare = frequency_prepare,
    .add = frequency_add,
    .result = frequency_result,
    .merge = sketch_merge,
};

/* top_k(key, k, epsilon, delta). */

static const char *
top_k_prepare(struct evs_call *call)
{
    return call->params[0] >= 1
               ? lay_out_count_min(call, &call->params[1],
                                   fmax(4 * call->params[0], 256))
               : "a summary's parameter is out of range";
}

static union evs_value
no_result(const void *state EVS_UNUSED, const struct evs_call *call,
          struct evs_run *run EVS_UNUSED)
{
    return evs_null(call->out);
}

static int
compare_items(const void *a_, const void *b_)
{
    const struct evs_item *a = a_, *b = b_;
    double x = fabs(a->estimate), y = fabs(b->estimate);

    return x != y ? (x < y) - (x > y)
                  : (a->order > b->order) - (a->order < b->order);
}

static size_t
top_k_list(const void *state, const struct evs_call *call,
           struct evs_item **items)
{
    const struct sketch *s = state;
    const struct candidate *list = candidates(s, call);
    size_t n = s->n_candidates, k = call->params[0];

    *items = evs_xzalloc((n + 1) * sizeof **items);
    for (size_t i = 0; i < n; i++) {
        (*items)[i] = (struct evs_item) {
            .key = candidate_key(&list[i], call),
            .estimate = weigh(s, call, list[i].hash),
            .margin = floor(M_E * s->total / (1 << call->plan[BITS])),
            .order = list[i].hash,
        };
    }
    qsort(*items, n, sizeof **items, compare_items);
    return n < k ? n : k;
}

const struct evs_function evs_function_top_k = {
    .name = "top_k",
    .flags = EVS_FUNCTION_ANY_TYPE | EVS_FUNCTION_SAME_TYPE,
    .n_operands = 1,
    .n_params = 3,
    .prepare = top_k_prepare,
    .add = candidates_add,
    .result = no_result,
    .merge = sketch_merge,
    .list = top_k_list,
};

/* top_changes(key, threshold, candidates, epsilon, hops before the last). */

static const char *
changes_prepare(struct evs_call *call)
{
    const double *p = call->params;

    return p[1] >= 1 && p[3] >= 1
               ? lay_out(call, KARY_DEPTH, pow(KARY_DEVIATIONS / p[2], 2) + 1,
                         p[1], p[3])
               : "a summary's parameter is out of range";
}

static void
changes_age(void *state, const struct evs_call *call)
{
    size_t n = matrix_size(call);
    struct sketch *s = state;

    evs_add_counts(&s->words[n], s->words, n);
    memset(s->words, 0, n * sizeof *s->words);
}

/* Returns how far a counter is above its forecast. */
static double
surprise(const struct sketch *s, const struct evs_call *call, size_t at)
{
    return s->words[at]
           - (double) s->words[matrix_size(call) + at] / call->plan[N_PAST];
}

/* Sorts 'x'. */
static double
median(double x[KARY_DEPTH])
{
    for (size_t i = 1; i < KARY_DEPTH; i++) {
        for (size_t j = i; j && x[j] < x[j - 1]; j--) {
            double larger = x[j - 1];

            x[j - 1] = x[j];
            x[j] = larger;
        }
    }
    return x[KARY_DEPTH / 2];
}

static size_t
changes_list(const void *state, const struct evs_call *call,
             struct evs_item **items)
{
    const struct sketch *s = state;
    const struct candidate *list = candidates(s, call);
    size_t bits = call->plan[BITS], width = (size_t) 1 << bits, n = 0;
    double sums[KARY_DEPTH] = {0}, rows[KARY_DEPTH];

    for (size_t row = 0; row < KARY_DEPTH; row++) {
        double squares = 0;

        for (size_t at = row * width; at < (row + 1) * width; at++) {
            double x = surprise(s, call, at);

            sums[row] += x;
            squares += x * x;
        }
        rows[row] = (width * squares - sums[row] * sums[row]) / (width - 1);
    }

    double norm = sqrt(fmax(median(rows), 0));
    *items = evs_xzalloc((s->n_candidates + 1) * sizeof **items);
    for (size_t i = 0; i < s->n_candidates; i++) {
        for (size_t row = 0; row < KARY_DEPTH; row++) {
            double x = surprise(s, call, cell(bits, row, list[i].hash));

            rows[row] = (width * x - sums[row]) / (width - 1);
        }

        double change = median(rows);
        if (fabs(change) > call->params[0] * norm) {
            (*items)[n++] = (struct evs_item) {
                .key = candidate_key(&list[i], call),
                .estimate = change,
                .margin = KARY_DEVIATIONS * norm / sqrt(width - 1),
                .order = list[i].hash,
            };
        }
    }
    qsort(*items, n, sizeof **items, compare_items);
    return n;
}

const struct evs_function evs_function_top_changes = {
    .name = "top_changes",
    .flags = EVS_FUNCTION_ANY_TYPE | EVS_FUNCTION_SAME_TYPE,
    .n_operands = 1,
    .n_params = 4,
    .prepare = changes_prepare,
    .add = candidates_add,
    .result = no_result,
    .merge = sketch_merge,
    .list = changes_list,
    .age = changes_age,
};
