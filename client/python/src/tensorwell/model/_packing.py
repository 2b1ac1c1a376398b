"""Finds a checkpoint's quantised weights by the dtypes and shapes of their parts."""

import math

from . import _schemes
from ._messages import Refusal
from ._model import (
    WIDE_FLOATS,
    Header,
    Json,
    Packing,
    Shape,
    Tensor,
    Tensors,
    scales_shape,
    stem,
    transposed,
)

# What follows a weight's stem. The second row is for a tensor that holds all of a layer's experts.
CODES = ("weight_packed", "weight", "_blocks", "_packed", "")
SCALES = (
    *("weight_scale_inv", "weight_scale", "scale", "qscale_weight"),
    *("_scale_inv", "_scale", "_scales"),
)
OTHERS = (
    *("weight_shape", "weight_global_scale", "weight_zero_point", "input_zero_point"),
    *("input_scale", "input_global_scale", "activation_scale", "qscale_act"),
    *("_shape", "_global_scale", "_input_scale", "_input_global_scale", "_activation_scale"),
)
EXPONENTS = ("float8_e8m0fnu", "uint8")
PAIRS = ("uint8", "int8", "float4_e2m1fn_x2")


def quant_of(codes: Header, scales: Header) -> tuple[str, int] | None:
    """The key `quant`, and how many weights an element of the codes holds."""
    if codes.dtype.startswith("float8"):
        return "fp8", 1
    if codes.dtype in PAIRS and scales.dtype in EXPONENTS:
        return "mxfp4", 2
    if codes.dtype in PAIRS and scales.dtype == "float8_e4m3fn":
        return "nvfp4", 2
    if codes.dtype == "int8" and scales.dtype in WIDE_FLOATS:
        return "int8", 1
    if codes.dtype == "int32" and scales.dtype in WIDE_FLOATS:
        return "int4", 8
    return None


def block_of(quant: str, shape: Shape, scales: Header, settings: Json) -> tuple[int, int] | None:
    count = math.prod(scales.shape)
    if quant == "mxfp4":
        blocks = [(1, 32)]
    elif quant == "nvfp4":
        blocks = [(1, 16)]
    else:
        groups = max(1, count // math.prod(shape[:-1]))
        blocks = [_schemes.tile(settings), (1, max(1, shape[-1] // groups))]
    return next((one for one in blocks if math.prod(scales_shape(shape, one)) == count), None)


def recognise(name: str, parts: dict[str, Header], settings: Json) -> tuple[Shape, Packing]:
    """The shape [..., N, K] of the weight that these parts stand for, and its packing."""
    (suffix, codes), (_, scales), *_ = parts.items()
    if found := quant_of(codes, scales):
        quant, weights_per_code = found
        shape = codes.shape
        if suffix == "_blocks":  # an axis of blocks, and one of the bytes in a block
            shape = (*shape[:-2], shape[-2] * shape[-1])
        shape = (*shape[:-1], shape[-1] * weights_per_code)
        block = block_of(quant, shape, scales, settings)
        if quant == "fp8" and (codes.dtype != "float8_e4m3fn" or scales.dtype in EXPONENTS):
            block = None  # a spec has no such parts, so each scale is the same power of two
        if block or quant == "fp8":
            is_ceil = quant == "fp8" and settings.get("scale_fmt") == "ue8m0"
            return shape, Packing(quant, block, is_ceil, parts)
    raise Refusal(
        f"{name} has codes of {codes.dtype} {list(codes.shape)} and scales of {scales.dtype} "
        f"{list(scales.shape)}, which is no known form of {_schemes.name_of(settings)}"
    )


def parts_of(name: str, headers: dict[str, Header]) -> tuple[str, dict[str, Header]] | None:
    """If a tensor has a weight's codes: the weight's name, and all its parts."""
    header = headers[name]
    if header.dtype in WIDE_FLOATS or len(header.shape) < 2 or 0 in header.shape:
        return None
    suffix = next(suffix for suffix in CODES if name.endswith(suffix))
    start = name.removesuffix(suffix)
    scales = [end for end in SCALES if start + end in headers]
    if not scales:
        return None
    ends = [suffix, scales[0], *(end for end in OTHERS if start + end in headers)]
    weight = f"{start}weight" if suffix.startswith("weight") else start
    return weight, {end: headers[start + end] for end in ends}


def unpack(headers: dict[str, Header], settings: Json, dtype: str) -> Tensors:
    """The plain model's tensors. A quantised weight gets the model's dtype, and its packing."""
    tensors = {name: Tensor(*header) for name, header in headers.items()}
    for name in headers:
        if found := parts_of(name, headers):
            weight, parts = found
            for end in parts:
                tensors.pop(stem(weight) + end, None)
            shape, packing = recognise(name, parts, settings)
            if "_blocks" in parts:  # gpt-oss's plain experts are [E, K, N]
                shape = transposed(shape)
            tensors[weight] = Tensor(shape, dtype, {}, packing, is_transposed="_blocks" in parts)
    return tensors
