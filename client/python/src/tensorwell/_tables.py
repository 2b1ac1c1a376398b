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
KEY_HELP = {
    "shape": "extents, as 3,4 or 3x4; empty for a scalar",
    "dtype": "element type (by dist: mostly float32)",
    "dist": "distribution (uniform)",
    "seed": "64 bits, or random (0)",
    "stream": "64 bits that select an independent tensor (0)",
    "name": "the tensor's name; its hash is the default stream",
    "seed_bytes": "16 or more bytes in hex, for seed and stream",
    "generator": "whose numbers to make (philox)",
    "slice": "the part to make, as in NumPy: 0:128,::2",
    "order": "C for row-major, F for column-major (C)",
    "format": "raw, npy, safetensors, json or protobuf (raw)",
    "device": "auto, cpu, cuda, cuda:N or GPU-UUID (auto)",
    "gpu": "torch-cuda: the GPU to imitate, such as a100 or h100",
    "low": "lower bound of uniform, truncated_normal and permutation",
    "high": "upper bound; uniform, permutation and zipf stay below it",
    "mean": "mean of a normal or student_t (0)",
    "stddev": "standard deviation of a normal or student_t (1)",
    "rate": "rate of exponential, poisson and gamma (1)",
    "p": "chance of success in bernoulli and binomial (0.5)",
    "start": "first value of range (0) or linspace",
    "step": "step of range (1)",
    "stop": "last value of linspace, or the excluded end of range",
    "offset": "first value of linear (0)",
    "delta_row": "step of linear from row to row (0)",
    "delta_column": "step of linear from column to column (0)",
    "value": "value of constant (0)",
    "int_scale": "keep this many bits after the binary point, 0 to 30",
    "sm_count": "torch-cuda: the GPU's multiprocessors",
    "threads_per_sm": "torch-cuda: the threads that each one holds",
    "philox_offset": "torch-cuda: the generator's offset (0)",
    "trials": "number of trials of binomial",
    "alpha": "shape of gamma; first shape of beta",
    "beta": "second shape of beta",
    "df": "degrees of freedom of student_t, above 2",
    "exponent": "skew of zipf, from 0 (1)",
    "weights": "up to 256 weights of categorical, as 5,1,1",
    "distinct": "categorical and zipf: no repeats within a row (false)",
    "values": "up to 256 numbers that list repeats",
    "compress": "bits: the ratio by which they compress (1)",
    "dedup": "bits: one block in this many is distinct (1)",
    "dedup_bytes": "bits: the size of dedup's blocks (4096)",
    "specials": "any of nan,inf,-inf,0,-0,subnormal,max,-max to mix in (none)",
    "special_rate": "the share of elements that become specials (0.01)",
    "sparsity": "the share of elements that become 0, or 2:4 (none)",
    "triangle": "lower or upper: the rest becomes 0 (none)",
    "quant": "mxfp4, mxfp8, nvfp4, fp8, int8, int4 or none (none)",
    "part": "quant: values, scales, dequantized or swizzled_scales (values)",
    "block": "quant fp8, int8 and int4: RxC or row, the elements of one scale",
    "global_scale": "quant nvfp4: the scale of the scales, or auto (1)",
    "scale_rounding": "quant mxfp4, mxfp8: floor or ceil (floor); fp8: nearest or ceil (nearest)",
    "scale_dtype": "quant fp8, int8 and int4: source or float32 (source)",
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
