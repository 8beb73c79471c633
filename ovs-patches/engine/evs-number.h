/* SPDX-License-Identifier: Apache-2.0 */

#ifndef EVS_NUMBER_H
#define EVS_NUMBER_H 1

/* Attribute values: whole numbers, exact over the signed 64-bit range, and
 * doubles.  All functions are thread-safe. */

#include <math.h>
#include "evs-util.h"

/* The value is 'hi' + 'lo'.  'hi' is the nearest double, so 'lo' is nonzero
 * only for whole numbers beyond 2**53.  Each value has one representation,
 * and rounding keeps order, so values compare as pairs without regard to
 * their kind.  An absent value has a NaN in 'hi' and passes no comparison. */
struct evs_number {
    double hi;
    double lo;
};

#define EVS_ABSENT ((struct evs_number) {NAN, 0})

/* Bytes in a number's OpenFlow form, which is never all-zeros. */
#define EVS_NUMBER_WIRE_LEN 16

#define EVS_NUMBER_TEXT_SIZE 32

struct evs_number evs_number_from_int(int64_t);
bool evs_number_to_int(struct evs_number, int64_t *);

struct evs_number evs_number_parse(const uint8_t *s, size_t n);
size_t evs_number_print(struct evs_number, char text[EVS_NUMBER_TEXT_SIZE]);
void evs_number_format(struct evs_number, FILE *);

void evs_number_encode(struct evs_number, uint8_t wire[EVS_NUMBER_WIRE_LEN]);
struct evs_number evs_number_decode(const uint8_t wire[EVS_NUMBER_WIRE_LEN]);
const char *evs_number_parse_operand(const char *s, size_t n,
                                     uint8_t wire[EVS_NUMBER_WIRE_LEN]);

EVS_INLINE bool
evs_number_is_absent(struct evs_number x)
{
    return isnan(x.hi);
}

/* The comparisons avoid branches, because data decides their outcome. */

EVS_INLINE bool
evs_number_eq(struct evs_number a, struct evs_number b)
{
    return (a.hi == b.hi) & (a.lo == b.lo);
}

EVS_INLINE bool
evs_number_gt(struct evs_number a, struct evs_number b)
{
    return (a.hi > b.hi) | ((a.hi >= b.hi) & (a.lo > b.lo));
}

EVS_INLINE bool
evs_number_ge(struct evs_number a, struct evs_number b)
{
    return (a.hi > b.hi) | ((a.hi >= b.hi) & (a.lo >= b.lo));
}

/* Exact powers of ten. */
extern const double evs_powers_of_ten[23];

/* Returns whether each byte of 'word' is from 0 to 9. */
EVS_INLINE bool
evs_are_digits(uint64_t word)
{
    return !((word | (word + EVS_BYTES(0x76))) & EVS_BYTES(0x80));
}

/* Returns the number whose digits are the bytes of 'word', the last on top. */
EVS_INLINE uint64_t
evs_join_digits(uint64_t word)
{
    /* Merge neighbors into pairs, then fours, then all eight. */
    word = (word * (1 + (10 << 8)) >> 8) & 0x00ff00ff00ff00ff;
    word = (word * (1 + (100 << 16)) >> 16) & 0x0000ffff0000ffff;
    return word * (1 + (UINT64_C(10000) << 32)) >> 32;
}

/* Parses the top 'width' bytes of the little-endian 'word', where 1 <= 'width'
 * <= 8, into '*x', with no branch that depends on the digits.  Returns false
 * unless they are digits with at most one point.  'negative' is 0 or 1. */
EVS_INLINE bool
evs_number_from_word(uint64_t word, size_t width, uint64_t negative,
                     struct evs_number *x)
{
    /* One digit's value in each byte, the last in the top one. */
    word = (word ^ EVS_BYTES('0')) & UINT64_MAX << (64 - 8 * width);

    /* Close the gap of the point by moving up the digits before it. */
    uint64_t points = evs_find_byte(word, '.' ^ '0');
    uint64_t has_point = points != 0;
    uint64_t moved = (points ^ (points - 1)) & -has_point;
    size_t n_decimals =
        7 - (unsigned int) __builtin_ctzll(points | UINT64_C(1) << 63) / 8;

    word ^= (word ^ word << 8) & moved;
    if (EVS_UNLIKELY(!evs_are_digits(word) || width == has_point)) {
        return false;
    }

    int64_t digits = (evs_join_digits(word) ^ -negative) + negative;
    *x = (struct evs_number) {(double) digits / evs_powers_of_ten[n_decimals],
                              0};
    return true;
}

/* Same as evs_number_parse(), but quicker on a plain decimal of up to eight
 * characters after its sign.  'n' must be at least 1, and the 7 bytes before
 * 's' readable. */
EVS_INLINE struct evs_number
evs_number_scan(const uint8_t *s, size_t n)
{
    uint64_t negative = *s == '-';
    size_t width = n - negative;
    struct evs_number x;

    return EVS_LIKELY(width - 1 < 8
                      && evs_number_from_word(evs_get_le64(s + n - 8), width,
                                              negative, &x))
               ? x
               : evs_number_parse(s, n);
}

#endif /* evs-number.h */
