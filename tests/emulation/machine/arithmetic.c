/* Float arithmetic, on the host's IEEE 754 unit. */
#include <fenv.h>
#include <math.h>

#include "machine.h"

#define F32_NAN 0x7fffffffU /* the only one that a GPU's float32 arithmetic makes */
#define F32_ONE 0x3f800000U
#define TURN 6.283185307179586

static const int host_modes[] = {[TO_NEAREST] = FE_TONEAREST,
                                 [TO_ZERO] = FE_TOWARDZERO,
                                 [DOWNWARD] = FE_DOWNWARD,
                                 [UPWARD] = FE_UPWARD};

static double apply_f64(enum operation operation, double a, double b, double c)
{
    switch (operation) {
    case ADD:
        return a + b;
    case MULTIPLY:
        return a * b;
    case MULTIPLY_ADD:
        return fma(a, b, c);
    case DIVIDE:
        return a / b;
    case RECIPROCAL:
        return 1 / a;
    case SQUARE_ROOT:
        return sqrt(a);
    case RECIPROCAL_ROOT:
        return 1 / sqrt(a);
    case SINE_OF_TURNS:
        return sin(TURN * a);
    case COSINE_OF_TURNS:
        return cos(TURN * a);
    case LOG2:
        return log2(a);
    case EXP2:
        return exp2(a);
    }
    return NAN;
}

/* A double is so much wider that rounding through it changes no sum, product, quotient or square
 * root of floats. It can change a fused result. */
static float apply_f32(enum operation operation, float a, float b, float c)
{
    if (operation == MULTIPLY_ADD)
        return fmaf(a, b, c);
    return (float)apply_f64(operation, a, b, c);
}

/* The volatile copies keep the arithmetic between the two changes of mode. */
uint32_t compute_f32(enum operation operation, enum rounding rounding, uint32_t a, uint32_t b,
                     uint32_t c)
{
    if (rounding != TO_NEAREST)
        fesetround(host_modes[rounding]);
    const volatile float first = VALUE_F32(a);
    const volatile float result = apply_f32(operation, first, VALUE_F32(b), VALUE_F32(c));
    if (rounding != TO_NEAREST)
        fesetround(FE_TONEAREST);
    return isnan(result) ? F32_NAN : (union f32){.value = result}.bits;
}

uint64_t compute_f64(enum operation operation, enum rounding rounding, uint64_t a, uint64_t b,
                     uint64_t c)
{
    if (rounding != TO_NEAREST)
        fesetround(host_modes[rounding]);
    const volatile double first = VALUE_F64(a);
    const volatile double result = apply_f64(operation, first, VALUE_F64(b), VALUE_F64(c));
    if (rounding != TO_NEAREST)
        fesetround(FE_TONEAREST);
    return (union f64){.value = result}.bits;
}

static double integer_value(enum format format, uint64_t bits, enum rounding rounding)
{
    const double value = VALUE_F64(convert_float(FORMAT_F64, format, bits, TO_NEAREST, false));
    if (rounding == TO_ZERO)
        return trunc(value);
    if (rounding == DOWNWARD)
        return floor(value);
    if (rounding == UPWARD)
        return ceil(value);
    return nearbyint(value);
}

uint64_t round_to_integer(enum format format, uint64_t bits, enum rounding rounding)
{
    const union f64 whole = {.value = integer_value(format, bits, rounding)};
    return convert_float(format, FORMAT_F64, whole.bits, TO_NEAREST, false);
}

uint64_t integer_from_float(enum format from, uint64_t bits, enum rounding rounding,
                            unsigned integer_bits, bool is_signed)
{
    const double value = integer_value(from, bits, rounding);
    const wide_signed end = (wide_signed)1 << (integer_bits - is_signed);
    const wide_signed least = is_signed ? -end : 0;
    if (isnan(value))
        return from == FORMAT_F64 || integer_bits == 64 ? (uint64_t)1 << (integer_bits - 1) : 0;
    if (value >= (double)end)
        return (uint64_t)(end - 1);
    if (value <= (double)least)
        return (uint64_t)least;
    return (uint64_t)(wide_signed)value;
}

uint32_t saturate_f32(uint32_t bits)
{
    if (VALUE_F32(bits) > 1)
        return F32_ONE;
    return VALUE_F32(bits) > 0 ? bits : 0;
}

uint32_t flush_f32(uint32_t bits)
{
    return bits & 0x7f800000U ? bits : bits & 0x80000000U;
}
