"""The types of a spec's keys. scripts/python_tables.py writes this file from the C source."""

from typing import Literal, TypedDict

from ._keywords import Bytes, Device, DTypeObject, Number, Numbers, Slices

# fmt: off
Dist = Literal[
    "uniform", "rand", "bits", "normal", "gaussian", "randn", "lognormal", "exponential",
    "truncated_normal", "bernoulli", "range", "arange", "linear", "identity", "eye", "constant",
    "poisson", "binomial", "gamma", "beta", "student_t", "permutation", "randperm",
    "categorical", "zipf", "linspace", "list", "randint",
]
Generator = Literal[
    "philox", "tensorflow", "tensorflow-stateless", "torch-cuda", "torch-cpu", "jax",
    "curand-xorwow", "curand-philox", "curand-mrg32k3a", "curand-mtgp32", "curand-sobol32",
]
DTypeName = Literal[
    "bool", "bool_", "boolean", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
    "uint64", "float16", "f16", "fp16", "half", "bfloat16", "bf16", "float32", "f32", "fp32",
    "float64", "f64", "fp64", "double", "float8_e4m3fn", "e4m3", "e4m3fn", "float8_e5m2",
    "e5m2", "complex64", "complex128", "float8_e4m3fnuz", "e4m3fnuz", "float8_e5m2fnuz",
    "e5m2fnuz", "float8_e8m0fnu", "e8m0", "e8m0fnu", "float4_e2m1fn_x2", "e2m1_x2", "e2m1fn_x2",
]
Triangle = Literal[
    "lower", "tril", "upper", "triu", "none",
]
Quant = Literal[
    "none", "mxfp4", "mxfp8", "nvfp4", "fp8", "int8", "int4",
]
Part = Literal[
    "values", "scales", "scale", "dequantized", "dequantised", "swizzled_scales",
]
ScaleRounding = Literal[
    "floor", "nearest", "ceil", "rceil",
]
# fmt: on
# As in NumPy, any text passes for a dtype, and the names are for an editor to offer.
DType = DTypeName | str | DTypeObject


class Keys(TypedDict, total=False):
    """The keys of a spec, as in `tensorwell.tensor(shape, **keys)`.

    It lacks `shape`, `device` and `order`, which some calls take apart or refuse.
    """

    dtype: DType | None
    """element type (by dist: mostly float32)"""
    dist: Dist | None
    """distribution (uniform)"""
    distribution: Dist | None
    """distribution (uniform)"""
    seed: Number | None
    """64 bits, or random (0)"""
    stream: Number | None
    """64 bits that select an independent tensor (0)"""
    name: str | None
    """the tensor's name; its hash is the default stream"""
    seed_bytes: Bytes | None
    """16 or more bytes in hex, for seed and stream"""
    generator: Generator | None
    """whose numbers to make (philox)"""
    slice: Slices | None
    """the part to make, as in NumPy: 0:128,::2"""
    gpu: str | int | None
    """torch-cuda: the GPU to imitate, such as a100 or h100"""
    low: Number | None
    """lower bound of uniform, truncated_normal and permutation"""
    min: Number | None
    """lower bound of uniform, truncated_normal and permutation"""
    minval: Number | None
    """lower bound of uniform, truncated_normal and permutation"""
    high: Number | None
    """upper bound; uniform, permutation and zipf stay below it"""
    max: Number | None
    """upper bound; uniform, permutation and zipf stay below it"""
    maxval: Number | None
    """upper bound; uniform, permutation and zipf stay below it"""
    mean: Number | None
    """mean of a normal or student_t (0)"""
    mu: Number | None
    """mean of a normal or student_t (0)"""
    loc: Number | None
    """mean of a normal or student_t (0)"""
    stddev: Number | None
    """standard deviation of a normal or student_t (1)"""
    std: Number | None
    """standard deviation of a normal or student_t (1)"""
    sigma: Number | None
    """standard deviation of a normal or student_t (1)"""
    rate: Number | None
    """rate of exponential, poisson and gamma (1)"""
    lam: Number | None
    """rate of exponential, poisson and gamma (1)"""
    p: Number | None
    """chance of success in bernoulli and binomial (0.5)"""
    start: Number | None
    """first value of range (0) or linspace"""
    step: Number | None
    """step of range (1)"""
    delta: Number | None
    """step of range (1)"""
    stop: Number | None
    """last value of linspace, or the excluded end of range"""
    limit: Number | None
    """last value of linspace, or the excluded end of range"""
    offset: Number | None
    """first value of linear (0)"""
    delta_row: Number | None
    """step of linear from row to row (0)"""
    delta_column: Number | None
    """step of linear from column to column (0)"""
    value: Number | None
    """value of constant (0)"""
    int_scale: Number | None
    """keep this many bits after the binary point, 0 to 30"""
    sm_count: Number | None
    """torch-cuda: the GPU's multiprocessors"""
    threads_per_sm: Number | None
    """torch-cuda: the threads that each one holds"""
    philox_offset: Number | None
    """torch-cuda: the generator's offset (0)"""
    trials: Number | None
    """number of trials of binomial"""
    alpha: Number | None
    """shape of gamma; first shape of beta"""
    beta: Number | None
    """second shape of beta"""
    df: Number | None
    """degrees of freedom of student_t, above 2"""
    exponent: Number | None
    """skew of zipf, from 0 (1)"""
    weights: Numbers | None
    """up to 256 weights of categorical, as 5,1,1"""
    probs: Numbers | None
    """up to 256 weights of categorical, as 5,1,1"""
    distinct: Number | None
    """categorical and zipf: no repeats within a row (false)"""
    values: Numbers | None
    """up to 256 numbers that list repeats"""
    compress: Number | None
    """bits: the ratio by which they compress (1)"""
    dedup: Number | None
    """bits: one block in this many is distinct (1)"""
    dedup_bytes: Number | None
    """bits: the size of dedup's blocks (4096)"""
    specials: Numbers | None
    """any of nan,inf,-inf,0,-0,subnormal,max,-max to mix in (none)"""
    special_rate: Number | None
    """the share of elements that become specials (0.01)"""
    sparsity: Number | None
    """the share of elements that become 0, or 2:4 (none)"""
    triangle: Triangle | None
    """lower or upper: the rest becomes 0 (none)"""
    quant: Quant | None
    """mxfp4, mxfp8, nvfp4, fp8, int8, int4 or none (none)"""
    part: Part | None
    """quant: values, scales, dequantized or swizzled_scales (values)"""
    block: Numbers | None
    """quant fp8, int8 and int4: RxC or row, the elements of one scale"""
    global_scale: Number | None
    """quant nvfp4: the scale of the scales, or auto (1)"""
    scale_rounding: ScaleRounding | None
    """quant mxfp4, mxfp8: floor or ceil (floor); fp8: nearest or ceil (nearest)"""
    scale_dtype: DType | None
    """quant fp8, int8 and int4: source or float32 (source)"""


class KeysWithDevice(Keys, total=False):
    device: Device | None
    """auto, cpu, cuda, cuda:N or GPU-UUID (auto)"""


class KeysWithOrder(Keys, total=False):
    order: Literal["C", "F"] | None
    """C for row-major, F for column-major (C)"""


class ArrayKeys(KeysWithDevice, KeysWithOrder, total=False):
    pass


class RefillKeys(ArrayKeys, total=False):
    shape: Numbers | None
    """extents, as 3,4 or 3x4; empty for a scalar"""
