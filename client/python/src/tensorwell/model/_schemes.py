"""A config's `quantization_config`: those of `--quant`, and the tensors that each asks for."""

import math
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from ._messages import Refusal, cause
from ._model import Header, Json, Shape, scales_shape
from ._names import levels

TILE = (128, 128)
COMPRESSED = "compressed-tensors"
CONFIG_KEYS = ("quantization_config", "compression_config", "quantization")
EXEMPT_KEYS = ("modules_to_not_convert", "ignored_layers", "ignore")
# Those that can be built from a bare config, and then those that only headers can describe.
BUILT_METHODS = ("fp8", "mxfp4", COMPRESSED)
METHODS = (*BUILT_METHODS, "fbgemm_fp8", "mxfp8")


def compressed(layout: str, weights: Json, **more: Json) -> Json:
    group = {"targets": ["Linear"], "weights": weights | {"symmetric": True}, **more}
    return {
        "quant_method": COMPRESSED,
        "format": layout,
        "quantization_status": "compressed",
        "ignore": [],
        "config_groups": {"group_0": group},
    }


FP8 = {
    "quant_method": "fp8",
    "fmt": "e4m3",
    "activation_scheme": "dynamic",
    "weight_block_size": list(TILE),
    "modules_to_not_convert": [],
}
FLOAT8 = {"num_bits": 8, "type": "float", "symmetric": True}
KINDS: dict[str, Json] = {
    "none": {},
    "fp8": FP8,
    "fp8-ue8m0": FP8 | {"scale_fmt": "ue8m0"},
    "fp8-channel": compressed(
        "float-quantized",
        FLOAT8 | {"strategy": "channel"},
        input_activations=FLOAT8 | {"strategy": "token", "dynamic": True},
    ),
    "w4a16": compressed(
        "pack-quantized", {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128}
    ),
    "nvfp4": compressed(
        "nvfp4-pack-quantized",
        {"num_bits": 4, "type": "float", "strategy": "tensor_group", "group_size": 16},
    ),
    "mxfp4": {
        "quant_method": "mxfp4",
        "modules_to_not_convert": [
            "model.layers.*.self_attn",
            "model.layers.*.mlp.router",
            "model.embed_tokens",
            "lm_head",
        ],
    },
}


class Layout(NamedTuple):
    """How a scheme stores a matrix."""

    quant: str
    block: tuple[int, int] | None  # 0 columns stand for a whole row, and None for the whole matrix
    codes: tuple[str, str]  # a suffix and a dtype
    scales: tuple[str, str]
    others: tuple[str, ...] = ()


def find(config: Json) -> Json:
    """The source's own settings, or none."""
    for level in levels(config):
        for key in CONFIG_KEYS:
            if isinstance(level.get(key), dict) and level[key]:
                settings: Json = level[key]
                return settings
    return {}


def forget(config: Json) -> None:
    """Removes the source's own settings, nested configs' too."""
    for key in (*CONFIG_KEYS, "expert_dtype"):
        config.pop(key, None)
    for value in config.values():
        if isinstance(value, dict):
            forget(value)


def name_of(settings: Json) -> str:
    if "quant_method" not in settings:
        return "bitsandbytes" if "load_in_8bit" in settings else "a scheme with no quant_method"
    return str(settings["quant_method"])


def is_packed(settings: Json) -> bool:
    return "pack" in str(settings.get("format"))


def groups(settings: Json) -> list[Json]:
    return [group for group in (settings.get("config_groups") or {}).values() if group["weights"]]


def tile(settings: Json) -> tuple[int, int]:
    blocks = [group["weights"].get("block_structure") for group in groups(settings)]
    rows, columns = next(filter(None, [settings.get("weight_block_size"), *blocks]), TILE)
    return rows, columns


def compressed_layout(group: Json, settings: Json, dtype: str) -> Layout:
    weights, inputs = group["weights"], group.get("input_activations") or {}
    bits, number, strategy = weights["num_bits"], weights.get("type", "int"), weights["strategy"]
    in_int32 = (group.get("format") or settings.get("format")) == "pack-quantized"
    blocks = {"channel": (1, 0), "block": tile(settings), "tensor": None}
    block = blocks.get(strategy, (1, weights.get("group_size") or 0))
    scales = ("weight_scale", dtype)
    others = []
    if inputs.get("dynamic") == "local":
        others.append("input_global_scale")
    elif inputs and not inputs.get("dynamic"):
        others.append("input_scale")
        if not inputs.get("symmetric", True):
            others.append("input_zero_point")

    if weights.get("actorder") in (True, "group", "dynamic"):
        raise Refusal(f"{COMPRESSED} with groups in activation order")
    if (bits, number) == (8, "float"):
        if block == (1, 32):  # MXFP8, whose scales are exponents
            scales = ("weight_scale", "uint8")
        return Layout("fp8", block, ("weight", "float8_e4m3fn"), scales, tuple(others))
    if (bits, number) == (8, "int") and block and not in_int32:
        return Layout("int8", block, ("weight", "int8"), scales, tuple(others))
    if (bits, number) == (4, "int") and block and in_int32:
        others.append("weight_shape")
        if not weights.get("symmetric", True):
            others.append("weight_zero_point")
        return Layout("int4", block, ("weight_packed", "int32"), scales, tuple(others))
    if (bits, number, block) == (4, "float", (1, 16)):
        scales = ("weight_scale", "float8_e4m3fn")
        others.append("weight_global_scale")
        return Layout("nvfp4", block, ("weight_packed", "uint8"), scales, tuple(others))
    if (bits, number, block) == (4, "float", (1, 32)):
        return Layout("mxfp4", block, ("weight_packed", "uint8"), ("weight_scale", "uint8"))
    raise Refusal(
        f"{COMPRESSED} with {number}{bits} weights by {strategy}, as {settings.get('format')}"
    )


def check(settings: Json, has_headers: bool) -> None:
    """Raises a Refusal that is just the scheme's name, if the command cannot make it."""
    try:
        check_method(settings, has_headers)
        patterns = exempt_list(settings)[1]
        for group in groups(settings):
            compressed_layout(group, settings, "bfloat16")
            patterns += group["targets"]
        matches(settings, patterns, "")
        if not all(type(extent) is int and extent > 0 for extent in tile(settings)):
            raise ValueError(f"blocks of {list(tile(settings))}")
    except (KeyError, TypeError, AttributeError, ValueError, re.error) as error:
        raise Refusal(f"{name_of(settings)} whose settings are bad ({cause(error)})") from None


def check_method(settings: Json, has_headers: bool) -> None:
    if settings.get("quant_method") not in (METHODS if has_headers else BUILT_METHODS):
        raise Refusal(name_of(settings))
    if (settings.get("sparsity_config") or {}).get("format", "dense") != "dense":
        raise Refusal(f"{COMPRESSED} with sparse weights")
    if settings.get("transform_config"):
        raise Refusal(f"{COMPRESSED} with transforms")


def matches(settings: Json, patterns: Iterable[str], module: str) -> bool:
    """Whether a list of modules in these settings has this one."""
    for pattern in patterns:
        if pattern.startswith("re:"):
            found = bool(re.match(pattern[3:], module))
        elif settings["quant_method"] == COMPRESSED:
            found = pattern == module
        else:  # a run of whole words, any of which may be `*`
            found = fnmatchcase(f".{module}.", f"*.{pattern}.*")
        if found:
            return True
    return False


def exempt_list(settings: Json) -> tuple[str, list[str]]:
    """The key that lists the modules which stay plain, and its list."""
    usual = "ignore" if settings["quant_method"] == COMPRESSED else "modules_to_not_convert"
    key = next((key for key in EXEMPT_KEYS if settings.get(key)), usual)
    return key, list(settings.get(key) or ())


def layout_for(settings: Json, modules: list[str], dtype: str) -> Layout | None:
    """How a linear layer is stored, which goes by any of these names. None if it is no target."""
    if settings["quant_method"] == "fp8":
        others = ("input_scale",) if settings.get("activation_scheme") == "static" else ()
        codes = ("weight", "float8_e4m3fn")
        if not settings.get("weight_block_size"):
            return Layout("fp8", None, codes, ("weight_scale", "float32"), others)
        return Layout("fp8", tile(settings), codes, ("weight_scale_inv", "float32"), others)
    by_name = [
        group
        for group in groups(settings)
        if any(matches(settings, group["targets"], module) for module in modules)
    ]
    chosen = by_name or [group for group in groups(settings) if "Linear" in group["targets"]]
    return compressed_layout(chosen[0], settings, dtype) if chosen else None


def parts(layout: Layout, shape: Shape) -> dict[str, Header]:
    rows, columns = shape
    scales: Shape = (1,)
    if layout.block:
        scales = scales_shape(shape, (layout.block[0], layout.block[1] or columns))
    per_code = {"int4": 8, "nvfp4": 2, "mxfp4": 2}.get(layout.quant, 1)
    others = {
        "weight_shape": Header((2,), "int64"),
        "weight_zero_point": Header((math.ceil(rows / 8), scales[-1]), "int32"),
        "input_zero_point": Header((1,), "int8"),
    }
    return {
        layout.codes[0]: Header((rows, columns // per_code), layout.codes[1]),
        layout.scales[0]: Header(scales, layout.scales[1]),
        **{end: others.get(end, Header((1,), "float32")) for end in layout.others},
    }
