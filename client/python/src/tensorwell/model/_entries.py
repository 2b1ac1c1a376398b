"""The manifest's entries for a tensor: one if it is plain, or one for each part."""

import math

from ._guesses import constant
from ._model import Header, Json, Packing, Shape, Tensor, scales_shape, stem, transposed

GREATEST_NORMAL = 7  # in standard deviations; a float32 normal stays below this
FP8_RANGE = 240  # the least among the kinds of float8
NVFP4_RANGE = 448 * 6  # the greatest scale times the greatest code
GREATEST_FACTOR = 2**53  # the greatest that every JSON reader keeps exact
# Static scales of activations, with room for values up to about 50.
INPUT_SCALE = 1 / 8
INPUT_GLOBAL_SCALE = 64
PACKED_ZERO_POINTS = -0x77777778  # 0x88888888 as an int32: eight zeros, each stored as 8


def filled(header: Header, value: float) -> Json:
    return {"shape": list(header.shape), "dtype": header.dtype, **constant(value)}


def fitted_factor(limit: int, stddev: float) -> float:
    """The greatest power of two by which weights stay within the limit."""
    ratio = min(limit / (GREATEST_NORMAL * stddev), GREATEST_FACTOR)
    factor: float = 2 ** math.floor(math.log2(ratio))
    return factor


def source_shape(tensor: Tensor) -> Shape:
    return transposed(tensor.shape) if tensor.is_transposed else tensor.shape


def source_keys(name: str, tensor: Tensor, block_rows: int = 1) -> Json:
    """Which values a part is made from. `block_rows` rows of the weight give one of the part."""
    if not (rows := tensor.rows):
        return {"source": tensor.values.get("source", name), "shape": list(source_shape(tensor))}
    start, stop = rows.start // block_rows, math.ceil((rows.start + tensor.shape[0]) / block_rows)
    expert = "" if rows.expert is None else f"{rows.expert},"
    return {"source": rows.source, "shape": list(rows.shape), "slice": f"{expert}{start}:{stop}"}


def stored_as(header: Header, made: Header) -> Json:
    """The member `stored`, if the header declares other than what the spec makes."""
    stored: Json = {}
    if header.dtype != made.dtype:
        stored["dtype"] = header.dtype
    if header.shape != made.shape:
        stored["shape"] = list(header.shape)
    return {"stored": stored} if stored else {}


def with_one_scale(name: str, tensor: Tensor, packing: Packing, stddev: float) -> list[Json]:
    """A float8 weight's codes and scales. A power of two as the scale changes no digits."""
    codes, scales, *_ = packing.parts.values()
    factor = fitted_factor(FP8_RANGE, stddev)
    scale = 127 - round(math.log2(factor)) if scales.dtype == "uint8" else 1 / factor
    scaled = source_keys(name, tensor) | {"dtype": codes.dtype, "stddev": stddev * factor}
    return [scaled, filled(scales, scale)]


def with_blocks(name: str, tensor: Tensor, packing: Packing, stddev: float) -> list[Json]:
    """A weight's codes and scales, where each block has its scale."""
    assert packing.block
    codes, scales, *_ = packing.parts.values()
    shape = source_shape(tensor)
    keys: Json = {"dtype": tensor.dtype, "quant": packing.quant}
    if "stddev" in tensor.values:
        keys["stddev"] = stddev
    if packing.quant == "nvfp4":
        keys["global_scale"] = fitted_factor(NVFP4_RANGE, stddev)
        scale_dtype = "float8_e4m3fn"
    elif packing.quant == "mxfp4":
        scale_dtype = "float8_e8m0fnu"
    else:
        keys["dtype"] = scale_dtype = scales.dtype  # these scales have their source's dtype
        keys["block"] = "{}x{}".format(*packing.block)
    if packing.is_ceil:
        keys["scale_rounding"] = "ceil"

    if packing.quant in ("fp8", "int8"):
        made_codes = Header(shape, codes.dtype)
    else:
        pairs = "uint8" if packing.quant == "int4" else "float4_e2m1fn_x2"
        made_codes = Header((*shape[:-1], shape[-1] // 2), pairs)
    made_scales = Header(scales_shape(shape, packing.block), scale_dtype)
    scale_keys = source_keys(name, tensor, packing.block[0]) | keys | {"part": "scales"}
    return [
        source_keys(name, tensor) | keys | stored_as(codes, made_codes),
        scale_keys | stored_as(scales, made_scales),
    ]


def other_part(end: str, header: Header, tensor: Tensor, stddev: float) -> Json:
    if end.endswith("_shape"):
        keys = {"shape": list(header.shape), "dtype": header.dtype}
        return keys | {"dist": "list", "values": list(tensor.shape[-2:])}
    if end.endswith("zero_point"):
        return filled(header, PACKED_ZERO_POINTS if header.dtype == "int32" else 0)
    if end.endswith("input_global_scale"):
        return filled(header, INPUT_GLOBAL_SCALE)
    if end.endswith("global_scale"):
        return filled(header, fitted_factor(NVFP4_RANGE, stddev))
    return filled(header, INPUT_SCALE)


def entries(name: str, tensor: Tensor, stddev: float) -> dict[str, Json]:
    """`stddev` is the manifest's default."""
    if not (packing := tensor.packing):
        keys = {"shape": list(source_shape(tensor)), "dtype": tensor.dtype, **tensor.values}
        if tensor.rows:
            keys |= source_keys(name, tensor)
        if tensor.is_transposed:
            keys["transposed"] = True
        return {name: keys}

    stddev = tensor.values.get("stddev", stddev)
    parts = (with_blocks if packing.block else with_one_scale)(name, tensor, packing, stddev)
    others = list(packing.parts.items())[2:]
    parts += [other_part(end, header, tensor, stddev) for end, header in others]
    named = {stem(name) + end: keys for end, keys in zip(packing.parts, parts, strict=True)}
    if named.get(name, {}).get("source") == name:
        del named[name]["source"]
    return named
