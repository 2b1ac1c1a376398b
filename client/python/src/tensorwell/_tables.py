"""The engine's tables. scripts/python_tables.py writes this file from the C source."""

from typing import NamedTuple


class DType(NamedTuple):
    size: int
    dlpack_code: int
    typestr: str  # as in the array interfaces, which have only "V" for the types of ml_dtypes
    lanes: int  # how many numbers an element holds


# fmt: off
MAX_LIST = 256
DTYPES = {
    "bool": DType(1, 6, "|b1", 1),
    "int8": DType(1, 0, "|i1", 1),
    "int16": DType(2, 0, "<i2", 1),
    "int32": DType(4, 0, "<i4", 1),
    "int64": DType(8, 0, "<i8", 1),
    "uint8": DType(1, 1, "|u1", 1),
    "uint16": DType(2, 1, "<u2", 1),
    "uint32": DType(4, 1, "<u4", 1),
    "uint64": DType(8, 1, "<u8", 1),
    "float16": DType(2, 2, "<f2", 1),
    "bfloat16": DType(2, 4, "<V2", 1),
    "float32": DType(4, 2, "<f4", 1),
    "float64": DType(8, 2, "<f8", 1),
    "float8_e4m3fn": DType(1, 10, "|V1", 1),
    "float8_e5m2": DType(1, 12, "|V1", 1),
    "complex64": DType(8, 5, "<c8", 1),
    "complex128": DType(16, 5, "<c16", 1),
    "float8_e4m3fnuz": DType(1, 11, "|V1", 1),
    "float8_e5m2fnuz": DType(1, 13, "|V1", 1),
    "float8_e8m0fnu": DType(1, 14, "|V1", 1),
    "float4_e2m1fn_x2": DType(1, 17, "|u1", 2),
}
DIST_ALIASES = {
    "rand": "uniform", "gaussian": "normal", "randn": "normal", "arange": "range",
    "eye": "identity", "randperm": "permutation",
}
KEY_ALIASES = {
    "distribution": "dist", "min": "low", "minval": "low", "max": "high", "maxval": "high",
    "mu": "mean", "loc": "mean", "std": "stddev", "sigma": "stddev", "lambda": "rate",
    "lam": "rate", "delta": "step", "limit": "stop", "probs": "weights",
}
# By role.
PARAMETERS = {
    "distribution": {"low", "high", "mean", "stddev", "rate", "p", "start", "step", "stop",
        "offset", "delta_row", "delta_column", "value", "int_scale", "trials", "alpha", "beta",
        "df", "exponent", "weights", "distinct", "values", "compress", "dedup", "dedup_bytes"},
    "geometry": {"sm_count", "threads_per_sm"},
    "position": {"philox_offset"},
    "overlay": {"specials", "special_rate", "sparsity", "triangle"},
    "quant": {"quant", "part", "block", "global_scale", "scale_rounding", "scale_dtype"},
}
# Of the parameters that are not numbers.
SYNTAXES = {
    "weights": "list", "distinct": "truth", "values": "list", "specials": "words",
    "triangle": "word", "quant": "word", "part": "word", "block": "extents",
    "scale_rounding": "word", "scale_dtype": "word",
}
# The generators that take no stream.
STREAMLESS = {
    "torch-cuda", "torch-cpu", "jax", "curand-xorwow", "curand-philox", "curand-mrg32k3a",
    "curand-mtgp32", "curand-sobol32",
}
