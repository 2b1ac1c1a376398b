#include "kernels/base/dtype.h"

#include <float.h>
#include <math.h>

/* frexp, ldexp, floor and rint are exact, so nothing here depends on the C library. */

const struct dtype dtypes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {.name = "bool",
                    .aliases = "bool_ boolean",
                    .npy = "|b1",
                    .safetensors = "BOOL",
                    .kind = KIND_BOOL,
                    .size = 1},
    [DTYPE_INT8] = {.name = "int8",
                    .aliases = "",
                    .npy = "|i1",
                    .safetensors = "I8",
                    .kind = KIND_SIGNED,
                    .size = 1},
    [DTYPE_INT16] = {.name = "int16",
                     .aliases = "",
                     .npy = "<i2",
                     .safetensors = "I16",
                     .kind = KIND_SIGNED,
                     .size = 2},
    [DTYPE_INT32] = {.name = "int32",
                     .aliases = "",
                     .npy = "<i4",
                     .safetensors = "I32",
                     .kind = KIND_SIGNED,
                     .size = 4},
    [DTYPE_INT64] = {.name = "int64",
                     .aliases = "",
                     .npy = "<i8",
                     .safetensors = "I64",
                     .kind = KIND_SIGNED,
                     .size = 8},
    [DTYPE_UINT8] = {.name = "uint8",
                     .aliases = "",
                     .npy = "|u1",
                     .safetensors = "U8",
                     .kind = KIND_UNSIGNED,
                     .size = 1},
    [DTYPE_UINT16] = {.name = "uint16",
                      .aliases = "",
                      .npy = "<u2",
                      .safetensors = "U16",
                      .kind = KIND_UNSIGNED,
                      .size = 2},
    [DTYPE_UINT32] = {.name = "uint32",
                      .aliases = "",
                      .npy = "<u4",
                      .safetensors = "U32",
                      .kind = KIND_UNSIGNED,
                      .size = 4},
    [DTYPE_UINT64] = {.name = "uint64",
                      .aliases = "",
                      .npy = "<u8",
                      .safetensors = "U64",
                      .kind = KIND_UNSIGNED,
                      .size = 8},
    [DTYPE_FLOAT16] = {.name = "float16",
                       .aliases = "f16 fp16 half",
                       .npy = "<f2",
                       .safetensors = "F16",
                       .kind = KIND_FLOAT,
                       .size = 2,
                       .mantissa_bits = 10,
                       .min_exponent = -14,
                       .max = 65504,
                       .has_infinity = true},
    [DTYPE_BFLOAT16] = {.name = "bfloat16",
                        .aliases = "bf16",
                        .npy = "<V2",
                        .safetensors = "BF16",
                        .kind = KIND_FLOAT,
                        .size = 2,
                        .mantissa_bits = 7,
                        .min_exponent = -126,
                        .max = 0x1.fep127,
                        .has_infinity = true},
    [DTYPE_FLOAT32] = {.name = "float32",
                       .aliases = "f32 fp32",
                       .npy = "<f4",
                       .safetensors = "F32",
                       .kind = KIND_FLOAT,
                       .size = 4,
                       .mantissa_bits = 23,
                       .min_exponent = -126,
                       .max = FLT_MAX,
                       .has_infinity = true},
    [DTYPE_FLOAT64] = {.name = "float64",
                       .aliases = "f64 fp64 double",
                       .npy = "<f8",
                       .safetensors = "F64",
                       .kind = KIND_FLOAT,
                       .size = 8,
                       .mantissa_bits = 52,
                       .min_exponent = -1022,
                       .max = DBL_MAX,
                       .has_infinity = true},
    [DTYPE_E4M3] = {.name = "float8_e4m3fn",
                    .aliases = "e4m3 e4m3fn",
                    .npy = "|V1",
                    .safetensors = "F8_E4M3",
                    .kind = KIND_FLOAT,
                    .size = 1,
                    .mantissa_bits = 3,
                    .min_exponent = -6,
                    .max = 448},
    [DTYPE_E5M2] = {.name = "float8_e5m2",
                    .aliases = "e5m2",
                    .npy = "|V1",
                    .safetensors = "F8_E5M2",
                    .kind = KIND_FLOAT,
                    .size = 1,
                    .mantissa_bits = 2,
                    .min_exponent = -14,
                    .max = 57344,
                    .has_infinity = true},
    [DTYPE_COMPLEX64] = {.name = "complex64",
                         .aliases = "",
                         .npy = "<c8",
                         .safetensors = "C64",
                         .kind = KIND_COMPLEX,
                         .size = 8,
                         .mantissa_bits = 23,
                         .min_exponent = -126,
                         .max = FLT_MAX,
                         .has_infinity = true},
    [DTYPE_COMPLEX128] = {.name = "complex128",
                          .aliases = "",
                          .npy = "<c16",
                          .kind = KIND_COMPLEX,
                          .size = 16,
                          .mantissa_bits = 52,
                          .min_exponent = -1022,
                          .max = DBL_MAX,
                          .has_infinity = true},
    [DTYPE_E4M3FNUZ] = {.name = "float8_e4m3fnuz",
                        .aliases = "e4m3fnuz",
                        .npy = "|V1",
                        .safetensors = "F8_E4M3FNUZ",
                        .kind = KIND_FLOAT,
                        .size = 1,
                        .mantissa_bits = 3,
                        .min_exponent = -7,
                        .max = 240,
                        .is_fnuz = true},
    [DTYPE_E5M2FNUZ] = {.name = "float8_e5m2fnuz",
                        .aliases = "e5m2fnuz",
                        .npy = "|V1",
                        .safetensors = "F8_E5M2FNUZ",
                        .kind = KIND_FLOAT,
                        .size = 1,
                        .mantissa_bits = 2,
                        .min_exponent = -15,
                        .max = 57344,
                        .is_fnuz = true},
    [DTYPE_E8M0] = {.name = "float8_e8m0fnu",
                    .aliases = "e8m0 e8m0fnu",
                    .npy = "|V1",
                    .safetensors = "F8_E8M0",
                    .kind = KIND_FLOAT,
                    .size = 1,
                    .min_exponent = -127,
                    .max = 0x1p127,
                    .is_exponent = true},
    [DTYPE_E2M1_X2] = {.name = "float4_e2m1fn_x2",
                       .aliases = "e2m1_x2 e2m1fn_x2",
                       .npy = "|u1",
                       .safetensors = "F4",
                       .kind = KIND_FLOAT,
                       .size = 1,
                       .mantissa_bits = 1,
                       .min_exponent = 0,
                       .max = 6,
                       .is_pair = true},
};

enum dtype_id dtype_id(const struct dtype *dtype)
{
    return (enum dtype_id)(dtype - dtypes);
}

bool dtype_in(const struct dtype *dtype, dtype_set set)
{
    return (set >> dtype_id(dtype)) & 1;
}

bool dtype_is_integer(const struct dtype *dtype)
{
    return dtype->kind == KIND_BOOL || dtype->kind == KIND_SIGNED || dtype->kind == KIND_UNSIGNED;
}

const struct dtype *dtype_part(const struct dtype *dtype)
{
    return dtype->kind == KIND_COMPLEX ? dtype_working(dtype) : dtype;
}

const struct dtype *dtype_working(const struct dtype *dtype)
{
    if (dtype_is_integer(dtype))
        return &dtypes[dtype->size >= 4 ? DTYPE_FLOAT64 : DTYPE_FLOAT32];
    return &dtypes[dtype->mantissa_bits >= FLT_MANT_DIG ? DTYPE_FLOAT64 : DTYPE_FLOAT32];
}

int128 dtype_min(const struct dtype *dtype)
{
    return dtype->kind == KIND_SIGNED ? -dtype_max(dtype) - 1 : 0;
}

int128 dtype_max(const struct dtype *dtype)
{
    if (dtype->kind == KIND_BOOL)
        return 1;
    const unsigned bits = 8 * dtype->size;
    if (dtype->kind == KIND_SIGNED)
        return ((int128)1 << (bits - 1)) - 1;
    return ((int128)1 << bits) - 1;
}

double dtype_lowest(const struct dtype *dtype)
{
    return dtype->is_exponent ? ldexp(1, dtype->min_exponent) : -dtype->max;
}

/* The dtype's values around a finite x are the multiples of 2^quantum. */
static int quantum(const struct dtype *dtype, double x)
{
    int exponent = dtype->min_exponent; /* subnormals are spaced like the least normals */
    if (x != 0 && ilogb(x) > exponent)
        exponent = ilogb(x);
    return exponent - dtype->mantissa_bits;
}

static double snap(const struct dtype *dtype, double x, double (*to_integer)(double))
{
    if (!isfinite(x))
        return x;
    if (dtype->is_exponent && x < dtype_lowest(dtype))
        return dtype_lowest(dtype);
    const int q = quantum(dtype, x);
    const double snapped = ldexp(to_integer(ldexp(x, -q)), q);
    return snapped == 0 && dtype->is_fnuz ? 0 : snapped;
}

double dtype_floor(const struct dtype *dtype, double x)
{
    return snap(dtype, x, floor);
}

double dtype_ceil(const struct dtype *dtype, double x)
{
    return snap(dtype, x, ceil);
}

double dtype_below(const struct dtype *dtype, double x)
{
    return dtype_floor(dtype, nextafter(x, -INFINITY));
}

double dtype_round(const struct dtype *dtype, double x)
{
    return snap(dtype, snap(dtype_working(dtype), x, rint), rint);
}

bool dtype_holds(const struct dtype *dtype, double value)
{
    if (isnan(value))
        return !dtype->is_pair;
    if (isinf(value))
        return dtype->has_infinity;
    const double held = dtype_floor(dtype, value);
    return held == value && !signbit(held) == !signbit(value) && fabs(value) <= dtype->max;
}

#define EXPONENT_NAN 0xff

static uint64_t sign_bit(const struct dtype *dtype)
{
    const unsigned bits = dtype->is_pair ? 4 : 8 * dtype_part(dtype)->size;
    return (uint64_t)1 << (bits - 1);
}

static uint64_t encode_finite(const struct dtype *dtype, double magnitude)
{
    int q = quantum(dtype, magnitude);
    uint64_t binade = (uint64_t)(q - quantum(dtype, 0));
    return (binade << dtype->mantissa_bits) + (uint64_t)ldexp(magnitude, -q);
}

uint64_t dtype_encode(const struct dtype *dtype, double value)
{
    if (dtype->is_exponent) {
        if (isnan(value))
            return EXPONENT_NAN;
        return (uint64_t)(ilogb(fmax(value, dtype_lowest(dtype))) - dtype->min_exponent);
    }
    if (dtype->is_fnuz && (isnan(value) || value == 0))
        return isnan(value) ? sign_bit(dtype) : 0;
    /* The code after the greatest value is infinity, or NaN in a dtype without one. */
    uint64_t infinity = encode_finite(dtype, dtype->max) + 1;
    if (isnan(value))
        return infinity | (uint64_t)1 << (dtype->mantissa_bits - 1);
    uint64_t magnitude = isinf(value) ? infinity : encode_finite(dtype, fabs(value));
    return signbit(value) ? magnitude | sign_bit(dtype) : magnitude;
}

double dtype_decode(const struct dtype *dtype, uint64_t bits)
{
    if (dtype->is_exponent)
        return bits == EXPONENT_NAN ? NAN : ldexp(1, (int)bits + dtype->min_exponent);
    if (dtype->is_fnuz && bits == sign_bit(dtype))
        return NAN;
    uint64_t magnitude = bits & (sign_bit(dtype) - 1);
    uint64_t infinity = encode_finite(dtype, dtype->max) + 1;
    double value = magnitude == infinity && dtype->has_infinity ? INFINITY : NAN;
    if (magnitude < infinity) {
        uint64_t exponent = magnitude >> dtype->mantissa_bits;
        uint64_t binade = exponent > 0 ? exponent - 1 : 0;
        value = ldexp((double)(magnitude - (binade << dtype->mantissa_bits)),
                      quantum(dtype, 0) + (int)binade);
    }
    return bits & sign_bit(dtype) ? -value : value;
}
