/* SPDX-License-Identifier: Apache-2.0 */

#include "evs-number.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    WIRE_INT = 1,
    WIRE_DOUBLE = 2
};

/* Beyond this many significant digits, all that matters for rounding to a
 * double is whether any more follow. */
enum {
    MAX_DIGITS = 768
};

const double evs_powers_of_ten[23] = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
};

struct evs_number
evs_number_from_int(int64_t i)
{
    double hi = (double) i;

    return (struct evs_number) {hi, (double) (i - (__int128_t) hi)};
}

/* If 'x' is a whole number in the signed 64-bit range, stores it in '*i' and
 * returns true. */
bool
evs_number_to_int(struct evs_number x, int64_t *i)
{
    if (x.hi == 0x1p63 && x.lo < 0) {
        *i = INT64_MAX + ((int64_t) x.lo + 1);
        return true;
    } else if (x.hi >= -0x1p63 && x.hi < 0x1p63
               && (double) (int64_t) x.hi == x.hi) {
        *i = (int64_t) x.hi + (int64_t) x.lo;
        return true;
    }
    return false;
}

/* The value 'digits' * 10**'exponent'.  'digits' has no zero at either end. */
struct decimal {
    char digits[MAX_DIGITS + sizeof "1e-9223372036854775808"];
    size_t n_digits;
    int64_t exponent;
    bool negative;
};

static bool
is_digit(uint8_t c)
{
    return c >= '0' && c <= '9';
}

/* Skips a sign at '*p', if there is one, and returns whether it is a minus. */
static bool
pull_sign(const uint8_t **p, const uint8_t *end)
{
    return *p < end && (**p == '-' || **p == '+') && *(*p)++ == '-';
}

static bool
decimal_parse(struct decimal *d, const uint8_t *p, const uint8_t *end)
{
    size_t n_seen = 0;   /* Digits, from the first that is not zero. */
    size_t n_needed = 0; /* ...up to the last that is not zero. */
    bool any_digit = false;
    bool fraction = false;

    d->exponent = 0;
    d->negative = pull_sign(&p, end);
    for (; p < end; p++) {
        if (is_digit(*p)) {
            any_digit = true;
            d->exponent -= fraction;
            if (n_seen < MAX_DIGITS) {
                d->digits[n_seen] = (char) *p;
            }
            n_seen += n_seen || *p != '0';
            n_needed = *p != '0' ? n_seen : n_needed;
        } else if (*p == '.' && !fraction) {
            fraction = true;
        } else {
            break;
        }
    }
    if (n_needed > MAX_DIGITS) {
        d->digits[MAX_DIGITS] = '1';
        n_needed = MAX_DIGITS + 1;
    }
    d->n_digits = n_needed;
    d->exponent += (int64_t) (n_seen - n_needed);

    if (p < end && (*p == 'e' || *p == 'E')) {
        int64_t exponent = 0;

        p++;
        bool negative = pull_sign(&p, end);
        if (p == end) {
            return false;
        }
        for (; p < end && is_digit(*p); p++) {
            if (exponent < INT32_MAX) {
                exponent = exponent * 10 + (*p - '0');
            }
        }
        d->exponent += negative ? -exponent : exponent;
    }
    return any_digit && p == end;
}

/* Returns the double nearest to 'mantissa' / 10**'n', where 'n' <= 19. */
static double
divide_by_power_of_ten(uint64_t mantissa, size_t n)
{
    if (!n) {
        return (double) mantissa;
    } else if (mantissa <= UINT64_C(1) << 53) {
        /* Both operands are exact, so the quotient is rounded correctly. */
        return (double) (int64_t) mantissa / evs_powers_of_ten[n];
    }

    /* Get 62 or 63 bits of the quotient.  If more follow, set the last, which
     * is too low to do more than break a tie. */
    uint64_t divisor = (uint64_t) evs_powers_of_ten[n];
    int shift = 62 + __builtin_clzll(mantissa) - __builtin_clzll(divisor);
    __uint128_t dividend = (__uint128_t) mantissa << shift;
    uint64_t quotient = dividend / divisor;
    quotient |= (uint64_t) dividend != quotient * divisor;

    uint64_t scale_bits = (uint64_t) (1023 - shift) << 52;
    double scale;
    memcpy(&scale, &scale_bits, sizeof scale);
    return (double) (int64_t) quotient * scale;
}

/* Appends the digits from 'p' on to '*mantissa', and returns their end. */
static inline const uint8_t *
pull_digits(const uint8_t *p, const uint8_t *end, uint64_t *mantissa)
{
    uint64_t word;

    for (; end - p >= 8
           && evs_are_digits(word = evs_get_le64(p) ^ EVS_BYTES('0'));
         p += 8) {
        *mantissa = *mantissa * 100000000 + evs_join_digits(word);
    }
    for (; p < end && is_digit(*p); p++) {
        *mantissa = *mantissa * 10 + (*p - '0');
    }
    return p;
}

/* Parses what programs print most: up to 19 digits with no exponent, and a
 * value below 2**53.  Returns false for anything else. */
static bool
parse_plain(const uint8_t *p, const uint8_t *end, struct evs_number *x)
{
    bool negative = pull_sign(&p, end);
    const uint8_t *start = p;
    uint64_t mantissa = 0;
    size_t n_decimals = 0;

    p = pull_digits(p, end, &mantissa);
    size_t n_digits = p - start;
    if (p < end && *p == '.') {
        start = p + 1;
        p = pull_digits(start, end, &mantissa);
        n_decimals = p - start;
        n_digits += n_decimals;
    }
    if (p != end || !n_digits || n_digits > 19) {
        return false;
    }

    double value = divide_by_power_of_ten(mantissa, n_decimals);
    *x = (struct evs_number) {negative ? 0 - value : value, 0};
    return value < 0x1p53;
}

/* Parses the 'n' bytes at 's' as a decimal number with optional sign, fraction
 * and exponent.  The result is absent if they are anything else, and infinite
 * if the number is too large for a double. */
struct evs_number
evs_number_parse(const uint8_t *s, size_t n)
{
    struct evs_number x;
    struct decimal d;

    if (parse_plain(s, s + n, &x)) {
        return x;
    } else if (!decimal_parse(&d, s, s + n)) {
        return EVS_ABSENT;
    } else if (!d.n_digits) {
        return evs_number_from_int(0);
    }

    uint64_t mantissa = 0;
    for (size_t i = 0; i < d.n_digits && i < 19; i++) {
        mantissa = mantissa * 10 + (d.digits[i] - '0');
    }

    if (d.exponent >= 0 && d.n_digits + d.exponent <= 19) {
        uint64_t whole = mantissa * (uint64_t) evs_powers_of_ten[d.exponent];

        if (whole <= (uint64_t) INT64_MAX + d.negative) {
            return evs_number_from_int(d.negative ? -whole : whole);
        }
    }

    double value;
    if (d.exponent < 0 && d.exponent >= -19 && d.n_digits <= 19) {
        value = divide_by_power_of_ten(mantissa, -d.exponent);
    } else {
        /* With no decimal point, the locale cannot matter. */
        snprintf(&d.digits[d.n_digits], sizeof d.digits - d.n_digits,
                 "e%" PRId64, d.exponent);
        value = strtod(d.digits, NULL);
    }

    /* Subtracting from zero, unlike negating, never makes -0. */
    return (struct evs_number) {d.negative ? 0 - value : value, 0};
}

/* Puts 'digits' / 10**'n_decimals' in 'text', and returns its length. */
static size_t
print_fixed(int64_t digits, size_t n_decimals, char text[EVS_NUMBER_TEXT_SIZE])
{
    uint64_t left = digits < 0 ? -(uint64_t) digits : (uint64_t) digits;
    char reversed[EVS_NUMBER_TEXT_SIZE];
    size_t n = 0, len = 0;

    for (size_t i = 0; left || i <= n_decimals; i++, left /= 10) {
        if (i && i == n_decimals) {
            reversed[n++] = '.';
        }
        reversed[n++] = '0' + left % 10;
    }
    if (digits < 0) {
        text[len++] = '-';
    }
    while (n) {
        text[len++] = reversed[--n];
    }
    text[len] = '\0';
    return len;
}

/* Puts a short form that parses back to 'x' in 'text', and returns its
 * length. */
size_t
evs_number_print(struct evs_number x, char text[EVS_NUMBER_TEXT_SIZE])
{
    int64_t digits;
    int len = 0;

    if (evs_number_to_int(x, &digits)) {
        return print_fixed(digits, 0, text);
    }
    for (size_t i = 1; i <= 6 && fabs(x.hi) < 1e9; i++) {
        digits =
            (int64_t) (x.hi * evs_powers_of_ten[i] + (x.hi < 0 ? -.5 : .5));
        if ((double) digits / evs_powers_of_ten[i] == x.hi) {
            return print_fixed(digits, i, text);
        }
    }
    for (int precision = 15; precision <= 17; precision++) {
        len = snprintf(text, EVS_NUMBER_TEXT_SIZE, "%.*g", precision, x.hi);
        if (strtod(text, NULL) == x.hi) {
            break;
        }
    }
    return len;
}

void
evs_number_format(struct evs_number x, FILE *out)
{
    char text[EVS_NUMBER_TEXT_SIZE];

    fwrite(text, 1, evs_number_print(x, text), out);
}

void
evs_number_encode(struct evs_number x, uint8_t wire[EVS_NUMBER_WIRE_LEN])
{
    int64_t bits;

    if (evs_number_to_int(x, &bits)) {
        evs_put_be64(wire, WIRE_INT);
    } else {
        evs_put_be64(wire, WIRE_DOUBLE);
        memcpy(&bits, &x.hi, sizeof bits);
    }
    evs_put_be64(wire + 8, bits);
}

/* Returns the number in 'wire'.  It is absent unless 'wire' is the one valid
 * encoding of a finite number, since fields match by their bytes. */
struct evs_number
evs_number_decode(const uint8_t wire[EVS_NUMBER_WIRE_LEN])
{
    uint64_t kind = evs_get_be64(wire);
    int64_t bits = evs_get_be64(wire + 8);
    struct evs_number x = {0, 0};

    if (kind == WIRE_INT) {
        return evs_number_from_int(bits);
    }
    memcpy(&x.hi, &bits, sizeof x.hi);
    return (kind == WIRE_DOUBLE && isfinite(x.hi)
            && !evs_number_to_int(x, &bits))
               ? x
               : EVS_ABSENT;
}

/* Parses the 'n' bytes at 's', a number that a rule names, into 'wire'.
 * Returns NULL, or what is wrong with them. */
const char *
evs_number_parse_operand(const char *s, size_t n,
                         uint8_t wire[EVS_NUMBER_WIRE_LEN])
{
    struct evs_number x = evs_number_parse((const uint8_t *) s, n);

    if (evs_number_is_absent(x)) {
        return "expected a decimal number";
    } else if (isinf(x.hi)) {
        return "the number is too large for a double";
    }
    evs_number_encode(x, wire);
    return NULL;
}
