#include "proto/spec/values.h"

#include "kernels/base/default_env.h"
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#define MAX_EXPONENT 2000 /* moves the point past every digit, and then past INTEGER_LIMIT */

/* Saturates at INTEGER_LIMIT. */
static int128 append_digit(int128 value, int base, int digit)
{
    return value >= INTEGER_LIMIT / base ? INTEGER_LIMIT : value * base + digit;
}

/* Drops the underscores between digits, and restores a '+' that a query string made a space. */
static void tidy(struct text text, char *out)
{
    int (*is_digit)(int) = text_has(text, "xX") ? isxdigit : isdigit;
    for (size_t at = 0; at < text.length; at++) {
        char c = text.data[at];
        bool inside = at > 0 && at + 1 < text.length;
        if (c == '_' && inside && is_digit((unsigned char)text.data[at - 1]) &&
            is_digit((unsigned char)text.data[at + 1]))
            continue;
        if (c == ' ' && inside && tolower((unsigned char)text.data[at - 1]) == 'e')
            c = '+';
        *out++ = c;
    }
}

/* False unless it is all hex digits: a hex float is refused. */
static bool read_hex(const char *digits, struct number *number)
{
    number->form = NUMBER_INTEGER;
    const char *c = digits;
    for (; hex_digit(*c) >= 0; c++)
        number->integer = append_digit(number->integer, 16, hex_digit(*c));
    return c > digits && !*c;
}

/* `digits` is a decimal that strtod accepts. The number is an integer if only zeros follow the
 * point once the exponent has moved it. Returns whether any digit is not 0. */
static bool read_decimal(const char *digits, struct number *number)
{
    const char *c = digits;
    long before_point = 0;
    for (; isdigit((unsigned char)*c); c++)
        before_point++;
    while (isdigit((unsigned char)*c) || *c == '.')
        c++;
    const char *end = c;
    long exponent = *end ? strtol(end + 1, NULL, 10) : 0;
    if (exponent > MAX_EXPONENT)
        exponent = MAX_EXPONENT;
    if (exponent < -MAX_EXPONENT)
        exponent = -MAX_EXPONENT;
    before_point += exponent;

    bool nonzero = false;
    number->form = NUMBER_INTEGER;
    for (c = digits; c < end; c++) {
        if (*c == '.')
            continue;
        nonzero |= *c != '0';
        if (before_point-- > 0)
            number->integer = append_digit(number->integer, 10, *c - '0');
        else if (*c != '0')
            number->form = NUMBER_REAL;
    }
    for (; before_point > 0; before_point--)
        number->integer = append_digit(number->integer, 10, 0);
    return nonzero;
}

static bool fail_number(struct error *error, const char *key, struct text text)
{
    return fail_key(error, key, QUOTED " is not a number such as 42, -0.5, 1e6 or 0xff",
                    QUOTE(text));
}

/* This and its helpers need the C locale and the default float modes. */
static bool read_number(struct text text, const char *key, struct number *number,
                        struct error *error)
{
    char clean[MAX_NUMBER_LENGTH + 1] = "", *end = NULL;
    if (text.length > MAX_NUMBER_LENGTH)
        return fail_key(error, key, "a number has at most %d characters", MAX_NUMBER_LENGTH);
    tidy(text, clean);
    *number = (struct number){.form = NUMBER_REAL, .real = strtod(clean, &end)};
    if (end == clean || *end || end[-1] == ')') /* strtod takes "nan(...)" too */
        return fail_number(error, key, text);

    const char *digits = clean;
    if (*digits == '-' || *digits == '+')
        digits++;
    if (isalpha((unsigned char)digits[0])) /* inf or nan */
        return true;
    bool nonzero = false;
    if (digits[0] == '0' && tolower((unsigned char)digits[1]) == 'x') {
        if (!read_hex(digits + 2, number))
            return fail_number(error, key, text);
        nonzero = number->integer != 0;
    } else {
        nonzero = read_decimal(digits, number);
    }
    if (isinf(number->real))
        return fail_key(error, key, QUOTED " rounds to infinity in float64", QUOTE(text));
    if (nonzero && number->real == 0)
        return fail_key(error, key, QUOTED " rounds to 0 in float64", QUOTE(text));
    if (clean[0] == '-')
        number->integer = -number->integer;
    return true;
}

bool parse_number(struct text text, const char *key, struct number *number, struct error *error)
{
    const struct host_modes host = default_env_enter();
    const bool ok = read_number(text_trim(text), key, number, error);
    default_env_leave(&host);
    return ok;
}

bool require_integer(const struct number *number, const char *key, int128 min, int128 max,
                     int128 *value, struct error *error)
{
    if (number->form == NUMBER_INTEGER) /* an integer's messages print no float */
        return number_integer(number, key, min, max, value, error);
    const struct host_modes host = default_env_enter();
    const bool ok = number_integer(number, key, min, max, value, error);
    default_env_leave(&host);
    return ok;
}

bool parse_integer(struct text text, const char *key, int128 min, int128 max, int128 *value,
                   struct error *error)
{
    struct number number = {0};
    return parse_number(text, key, &number, error) &&
           require_integer(&number, key, min, max, value, error);
}
