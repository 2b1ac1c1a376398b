/* Each dtype as DLPack knows it, for the extension and for scripts/python_tables.c. */
#pragma once

#include <dlpack/dlpack.h>

#include "kernels/base/dtype.h"

static inline DLDataType dlpack_type(const struct dtype *dtype)
{
    static const uint8_t by_kind[] = {
        [KIND_BOOL] = kDLBool,   [KIND_SIGNED] = kDLInt,      [KIND_UNSIGNED] = kDLUInt,
        [KIND_FLOAT] = kDLFloat, [KIND_COMPLEX] = kDLComplex,
    };
    static const uint8_t own_codes[DTYPE_COUNT] = {
        [DTYPE_BFLOAT16] = kDLBfloat,          [DTYPE_E4M3] = kDLFloat8_e4m3fn,
        [DTYPE_E5M2] = kDLFloat8_e5m2,         [DTYPE_E4M3FNUZ] = kDLFloat8_e4m3fnuz,
        [DTYPE_E5M2FNUZ] = kDLFloat8_e5m2fnuz, [DTYPE_E8M0] = kDLFloat8_e8m0fnu,
        [DTYPE_E2M1_X2] = kDLFloat4_e2m1fn,
    };
    const uint8_t own_code = own_codes[dtype - dtypes];
    const uint16_t lanes = dtype->is_pair ? 2 : 1;
    return (DLDataType){.code = own_code ? own_code : by_kind[dtype->kind],
                        .bits = (uint8_t)(8 * dtype->size / lanes),
                        .lanes = lanes};
}
