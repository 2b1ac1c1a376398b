/* Loads, stores and reinterpretations, the same for one lane and for many. */
#pragma once

#define LANE_CAST(name, to, from)                                                                  \
    LANE_FN to name(from x)                                                                        \
    {                                                                                              \
        to y;                                                                                      \
        memcpy(&y, &x, sizeof y);                                                                  \
        return y;                                                                                  \
    }

#define LANE_ACCESS(load, store, type)                                                             \
    LANE_FN type load(const uint8_t *in)                                                           \
    {                                                                                              \
        type x;                                                                                    \
        memcpy(&x, in, sizeof x);                                                                  \
        return x;                                                                                  \
    }                                                                                              \
    LANE_FN void store(uint8_t *out, type x) { memcpy(out, &x, sizeof x); }

LANE_CAST(bits_f32, vu32, vf32)
LANE_CAST(bits_f64, vu64, vf64)
LANE_CAST(as_f32, vf32, vu32)
LANE_CAST(as_f64, vf64, vu64)
LANE_ACCESS(load_u32, store_u32, vu32)
LANE_ACCESS(load_u64, store_u64, vu64)
LANE_ACCESS(load_f32, store_f32, vf32)
LANE_ACCESS(load_f64, store_f64, vf64)

#define SIGN32 0x80000000U
#define SIGN64 0x8000000000000000U

LANE_FN vf32 abs_f32(vf32 x) { return as_f32(bits_f32(x) & ~SIGN32); }
LANE_FN vf64 abs_f64(vf64 x) { return as_f64(bits_f64(x) & ~SIGN64); }
