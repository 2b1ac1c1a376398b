"""Quantisation in NumPy, written from docs/definitions.md and sharing no code with the daemon."""

import ml_dtypes
import numpy as np

F32 = np.float32
E2M1, E4M3 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn
BLOCKS = {
    "mxfp4": "1x32",
    "mxfp8": "1x32",
    "nvfp4": "1x16",
    "fp8": "128x128",
    "int8": "row",
    "int4": "1x128",
}


def pack(codes):
    return codes[..., 0::2] | codes[..., 1::2] << 4


def cast(x, dtype):
    most = float(ml_dtypes.finfo(dtype).max)
    return np.clip(x, -most, most).astype(dtype)


def float4(values):
    return pack(cast(values, E2M1).view(np.uint8))


def block_size(block, columns):
    return (1, columns) if block == "row" else tuple(map(int, block.split("x")))


def swizzled(scales):
    if scales.ndim > 2:
        return np.concatenate([swizzled(matrix) for matrix in scales])
    across = -(-scales.shape[1] // 4)
    flat = np.zeros(-(-scales.shape[0] // 128) * across * 512, np.uint8)
    r, c = np.indices(scales.shape)
    places = 512 * (r // 128 * across + c // 4) + 16 * (r % 32) + 4 * (r % 128 // 32) + c % 4
    flat[places] = scales.view(np.uint8)
    return flat


def mx(x, largest, spread, element):
    taken = 2 if element == E2M1 else 8
    b = np.maximum((largest.view(np.int32) >> 23) - taken, 0)
    q = cast(x / spread(np.ldexp(F32(1), np.maximum(b, 1) - 127)), element)
    return q, b.astype(np.uint8), np.ldexp(F32(1), b - 127)


def ceiling(largest, element, least):
    """The least exponent, from `least` up, under whose power of two nothing clips."""
    exponents = np.arange(least, 128)
    return exponents[np.searchsorted(float(ml_dtypes.finfo(element).max) * 2.0**exponents, largest)]


def mx_ceil(x, largest, spread, element):
    b = ceiling(largest, element, -127) + 127
    unit = np.ldexp(F32(1), b - 127)
    return cast(x / spread(np.where(b == 0, F32(1), unit)), element), b.astype(np.uint8), unit


def fp8_ceil(x, largest, spread, dtype):
    unit = np.ldexp(F32(1), ceiling(largest, E4M3, -24 if dtype == np.float16 else -126))
    return cast(x / spread(unit), E4M3), unit.astype(dtype), unit


def nvfp4(x, largest, spread, global_scale):
    s = cast(global_scale * (largest / F32(6)), E4M3)
    s[s == 0] = 0.125
    unit = s.astype(F32) / global_scale
    return cast(x / spread(unit) + F32(0), E2M1), s, unit


def in_scale_type(x, largest, spread, quant, dtype):
    s = (largest / F32({"fp8": 448, "int8": 127.5, "int4": 7.5}[quant])).astype(dtype)
    s[s == 0] = ml_dtypes.finfo(dtype).eps
    unit = s.astype(F32)
    y = (x / spread(unit)).astype(dtype).astype(F32) + F32(0)
    if quant == "fp8":
        return cast(y, E4M3), s, unit
    end = 128 if quant == "int8" else 8
    return np.rint(np.clip(y, -end, end - 1)).astype(np.int8), s, unit


@np.errstate(over="ignore")
def parts(source, quant, block=None, global_scale=1, scale_rounding=None, scale_dtype=None):
    """Each part's elements, by its name."""
    x = np.atleast_2d(source).astype(F32)
    rows, columns = x.shape[-2:]
    height, width = block_size(block or BLOCKS[quant], columns)
    largest = np.maximum.reduceat(np.abs(x), range(0, rows, height), axis=-2)
    largest = np.maximum.reduceat(largest, range(0, columns, width), axis=-1)

    def spread(scales):
        return scales[..., np.arange(rows) // height, :][..., np.arange(columns) // width]

    dtype = np.dtype(scale_dtype or source.dtype)
    if quant in ("mxfp4", "mxfp8"):
        rule = mx_ceil if scale_rounding == "ceil" else mx
        q, scales, unit = rule(x, largest, spread, E2M1 if quant == "mxfp4" else E4M3)
    elif quant == "nvfp4":
        q, scales, unit = nvfp4(x, largest, spread, F32(global_scale))
    elif scale_rounding == "ceil":
        q, scales, unit = fp8_ceil(x, largest, spread, dtype)
    else:
        q, scales, unit = in_scale_type(x, largest, spread, quant, dtype)

    found = {"values": q, "scales": scales, "dequantized": q.astype(F32) * spread(unit)}
    if q.dtype == E2M1:
        found["values"] = pack(q.view(np.uint8))
    elif quant == "int4":
        found["values"] = pack((q + 8).astype(np.uint8))
    if source.ndim == 1:
        return {name: part[0] for name, part in found.items()}
    if quant in ("mxfp4", "mxfp8", "nvfp4"):
        found["swizzled_scales"] = swizzled(scales)
    return found
