/* The element types, and exact arithmetic on their sets of values. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

enum dtype_id {
    DTYPE_BOOL,
    DTYPE_INT8,
    DTYPE_INT16,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_UINT8,
    DTYPE_UINT16,
    DTYPE_UINT32,
    DTYPE_UINT64,
    DTYPE_FLOAT16,
    DTYPE_BFLOAT16,
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    DTYPE_E4M3,
    DTYPE_E5M2,
    DTYPE_COMPLEX64,
    DTYPE_COMPLEX128,
    DTYPE_E4M3FNUZ,
    DTYPE_E5M2FNUZ,
    DTYPE_E8M0,
    DTYPE_E2M1_X2,
    DTYPE_COUNT
};

typedef uint64_t dtype_set;
static_assert(DTYPE_COUNT < 64, "a dtype_set has a bit for each dtype");

#define DTYPE_BIT(name) ((dtype_set)1 << DTYPE_##name)
/* These name their members, so a new dtype reaches no generator until it is listed. */
#define DTYPES_SIGNED (DTYPE_BIT(INT8) | DTYPE_BIT(INT16) | DTYPE_BIT(INT32) | DTYPE_BIT(INT64))
#define DTYPES_UNSIGNED                                                                            \
    (DTYPE_BIT(UINT8) | DTYPE_BIT(UINT16) | DTYPE_BIT(UINT32) | DTYPE_BIT(UINT64))
#define DTYPES_INTEGER (DTYPES_SIGNED | DTYPES_UNSIGNED)
#define DTYPES_FLOAT_16_TO_64                                                                      \
    (DTYPE_BIT(FLOAT16) | DTYPE_BIT(BFLOAT16) | DTYPE_BIT(FLOAT32) | DTYPE_BIT(FLOAT64))
#define DTYPES_FLOAT_8                                                                             \
    (DTYPE_BIT(E4M3) | DTYPE_BIT(E5M2) | DTYPE_BIT(E4M3FNUZ) | DTYPE_BIT(E5M2FNUZ) |               \
     DTYPE_BIT(E8M0))
#define DTYPES_COMPLEX (DTYPE_BIT(COMPLEX64) | DTYPE_BIT(COMPLEX128))
/* The whole table, for listing it. A generator never uses this to say what it takes. */
#define EVERY_DTYPE (((dtype_set)1 << DTYPE_COUNT) - 1)

enum dtype_kind {
    KIND_BOOL,
    KIND_SIGNED,
    KIND_UNSIGNED,
    KIND_FLOAT,
    KIND_COMPLEX
};

struct dtype {
    const char *name;
    const char *aliases; /* separated by spaces */
    const char *npy;
    const char *safetensors; /* NULL where the format has no such type */
    enum dtype_kind kind;
    unsigned size; /* bytes */
    /* Floats, and the parts of a complex number: */
    int mantissa_bits;
    int min_exponent; /* of the least normal number */
    double max;
    bool has_infinity;
    bool is_fnuz;     /* there is no -0: its bits are the one NaN */
    bool is_exponent; /* powers of two alone, with no sign, 0 or subnormal */
    bool is_pair;     /* an element is two numbers of four bits, the first in the low half */
};

extern const struct dtype dtypes[DTYPE_COUNT];

enum dtype_id dtype_id(const struct dtype *dtype);
bool dtype_in(const struct dtype *dtype, dtype_set set);
/* Whether it is bool or an integer. */
bool dtype_is_integer(const struct dtype *dtype);
/* The type of a complex number's parts; any other dtype is its own. */
const struct dtype *dtype_part(const struct dtype *dtype);
/* The working type, W, in which the dtype's random values are computed: float32 or float64. */
const struct dtype *dtype_working(const struct dtype *dtype);

/* The range of bool or an integer dtype. */
int128 dtype_min(const struct dtype *dtype);
int128 dtype_max(const struct dtype *dtype);

/* The least finite value of a floating dtype. */
double dtype_lowest(const struct dtype *dtype);
/* Whether a floating dtype has exactly this value, which may be NaN, infinite or -0. */
bool dtype_holds(const struct dtype *dtype, double value);

/* Values of a floating dtype near x. None saturates at dtype->max, so compare the result with that.
 * But where the dtype is an exponent, none is below dtype_lowest, and a tie goes up. */
double dtype_floor(const struct dtype *dtype, double x);
double dtype_ceil(const struct dtype *dtype, double x);
double dtype_below(const struct dtype *dtype, double x); /* the greatest that is < x */
double dtype_round(const struct dtype *dtype, double x); /* to W, then to the dtype; ties to even */

/* Between a floating dtype's bits and a value that it holds exactly. For a pair, the bits are those
 * of one number, in the low half. */
uint64_t dtype_encode(const struct dtype *dtype, double value);
double dtype_decode(const struct dtype *dtype, uint64_t bits);
