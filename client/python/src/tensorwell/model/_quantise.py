"""The quantised kinds: the tensors that stand for a weight, and the config that announces them."""

import math
from collections.abc import Callable

from ._messages import Refusal, note
from ._model import Json, Layer, Model

KINDS = ("fp8", "w4a16", "nvfp4", "mxfp4")
FP8_TILE = 128
GROUP = {"fp8": 1, "w4a16": 128, "nvfp4": 16, "mxfp4": 32}  # a row's length is a multiple of this
SOURCE_DTYPES = ("float32", "bfloat16", "float16")
NVFP4_RANGE = 448 * 6  # the greatest scale times the greatest code
GREATEST_GLOBAL_SCALE = 2**53  # the greatest that every JSON reader keeps exact
GREATEST_NORMAL = 7  # in standard deviations; a float32 normal stays below this


def forget(config: Json) -> str | None:
    """Removes the source's own quantisation, nested configs' too, and returns its method."""
    method = None
    for key in ("quantization_config", "compression_config"):
        if settings := config.pop(key, None):
            method = str(settings.get("quant_method", key)) if isinstance(settings, dict) else key
    for value in config.values():
        if isinstance(value, dict):
            method = forget(value) or method
    return method


def fp8_parts(name: str, model: Model) -> dict[str, Json]:
    # Scales have their source's dtype, and loaders want them in float32.
    source = {"shape": list(model.tensors[name].shape), "dtype": "float32", "quant": "fp8"}
    return {name: source, f"{name}_scale_inv": {"source": name, **source, "part": "scales"}}


def w4a16_parts(name: str, model: Model) -> dict[str, Json]:
    rows, columns = shape = model.tensors[name].shape
    source = {"source": name, **model.tensors[name].keys(), "quant": "int4"}
    return {
        f"{name}_packed": {**source, "stored": {"dtype": "int32", "shape": [rows, columns // 8]}},
        f"{name}_scale": {**source, "part": "scales"},
        f"{name}_shape": {"shape": [2], "dtype": "int64", "dist": "list", "values": list(shape)},
    }


def nvfp4_parts(name: str, model: Model) -> dict[str, Json]:
    if "expert" in name:
        scale = 1  # transformers ignores an expert's global scale
    else:
        # The greatest power of two that clips nothing. Fused layers need the same scale.
        ratio = NVFP4_RANGE / (GREATEST_NORMAL * model.stddev)
        scale = 2 ** math.floor(math.log2(min(ratio, GREATEST_GLOBAL_SCALE)))
    source = {"source": name, **model.tensors[name].keys(), "quant": "nvfp4", "global_scale": scale}
    constant = {"shape": [1], "dtype": "float32", "dist": "constant", "value": scale}
    return {
        f"{name}_packed": {**source, "stored": {"dtype": "uint8"}},
        f"{name}_scale": {**source, "part": "scales"},
        f"{name}_global_scale": constant,
    }


def mxfp4_parts(name: str, model: Model) -> dict[str, Json]:
    # Unquantised, these experts are [E, K, N]. Blocks run along K, so they are stored transposed.
    tensor = model.tensors[name]
    experts, columns, rows = tensor.shape
    source = {"source": name, **tensor.keys(), "shape": [experts, rows, columns], "quant": "mxfp4"}
    blocks = [experts, rows, columns // 32, 16]
    return {
        f"{name}_blocks": {**source, "stored": {"dtype": "uint8", "shape": blocks}},
        f"{name}_scales": {**source, "part": "scales", "stored": {"dtype": "uint8"}},
    }


PARTS: dict[str, Callable[[str, Model], dict[str, Json]]] = {
    "fp8": fp8_parts,
    "w4a16": w4a16_parts,
    "nvfp4": nvfp4_parts,
    "mxfp4": mxfp4_parts,
}


def settings(kind: str, exempt: list[str]) -> Json:
    """The config's `quantization_config`. `exempt` names the modules that stay unquantised."""
    if kind == "fp8":
        return {
            "quant_method": "fp8",
            "fmt": "e4m3",
            "activation_scheme": "dynamic",
            "weight_block_size": [FP8_TILE, FP8_TILE],
            "modules_to_not_convert": exempt,
        }
    if kind == "mxfp4":
        return {
            "quant_method": "mxfp4",
            "modules_to_not_convert": [
                "model.layers.*.self_attn",
                "model.layers.*.mlp.router",
                "model.embed_tokens",
                "lm_head",
            ],
        }
    if kind == "w4a16":
        layout, weights = "pack-quantized", {"type": "int", "strategy": "group"}
    else:
        layout, weights = "nvfp4-pack-quantized", {"type": "float", "strategy": "tensor_group"}
    scheme = {"num_bits": 4, **weights, "group_size": GROUP[kind], "symmetric": True}
    return {
        "quant_method": "compressed-tensors",
        "format": layout,
        "quantization_status": "compressed",
        "ignore": exempt,
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": scheme}},
    }


def gpt_oss_experts(model: Model) -> list[str]:
    if model.model_type != "gpt_oss":
        raise Refusal(
            f"--quant mxfp4 is the layout of gpt-oss's experts, and this is {model.model_type}; "
            "nvfp4 and w4a16 have 4 bits too"
        )
    names = [name for name in model.tensors if name.endswith((".gate_up_proj", ".down_proj"))]
    for name in names:
        if (columns := model.tensors[name].shape[1]) % GROUP["mxfp4"]:
            raise Refusal(f"--quant mxfp4 takes rows in blocks of 32, and {name} has {columns}")
    return names


def fitting_layers(kind: str, model: Model) -> list[Layer]:
    """The layers that `kind` can take. It says which others stay unquantised."""
    # To load compressed-tensors, transformers gives this architecture other modules.
    if kind != "fp8" and model.model_type.startswith("llama4"):
        raise Refusal(f"--quant {kind} does not support the experts of {model.model_type}")
    fitting, misfits, unpackable = [], [], []
    for layer in model.layers:
        if kind != "fp8" and layer.needs_weight:
            unpackable += layer.weights
            continue
        odd = [name for name in layer.weights if model.tensors[name].shape[1] % GROUP[kind]]
        if odd and layer.is_experts:  # transformers cannot load them unquantised beside the rest
            raise Refusal(
                f"--quant {kind} takes rows in groups of {GROUP[kind]}, "
                f"and {odd[0]} has rows of {model.tensors[odd[0]].shape[1]}"
            )
        misfits += odd
        if layer.weights and not odd:
            fitting.append(layer)
    if misfits:
        note(
            f"{len(misfits)} weights such as {misfits[0]} stay unquantised: "
            f"their rows are not whole groups of {GROUP[kind]}"
        )
    if unpackable:
        note(
            f"{len(unpackable)} weights such as {unpackable[0]} stay unquantised: "
            "transformers cannot load them packed"
        )
    if fused := [layer for layer in model.layers if layer.is_experts and not layer.weights]:
        note(f"experts such as {fused[0].names[-1]} stay unquantised: they are stored fused")
    return fitting


def note_short_tiles(model: Model, names: list[str]) -> None:
    for name in names:
        shape = model.tensors[name].shape
        if any(extent > FP8_TILE and extent % FP8_TILE for extent in shape):
            note(
                f"{name} is {shape[0]}x{shape[1]}, so its last tiles are short. That is valid, but "
                "transformers refuses or misreads such a weight when it loads fp8 on a CPU"
            )
            return


def apply(kind: str, model: Model, tensors: dict[str, Json]) -> Json:
    """Replaces weights in `tensors` with their parts, and returns the `quantization_config`."""
    if model.dtype not in SOURCE_DTYPES:
        raise Refusal(f"--quant takes a model of {', '.join(SOURCE_DTYPES)}, not {model.dtype}")
    if kind == "mxfp4":
        names = gpt_oss_experts(model)
    else:
        names = [name for layer in fitting_layers(kind, model) for name in layer.weights]
    if not names:
        raise Refusal(f"this {model.model_type} has no linear layer that --quant {kind} can take")
    if kind == "fp8":
        note_short_tiles(model, names)

    for name in names:
        del tensors[name]
        tensors.update(PARTS[kind](name, model))
    quantised = set(names)
    exempt = [layer for layer in model.layers if quantised.isdisjoint(layer.weights)]
    return settings(kind, [name for layer in exempt for name in layer.names])
