"""Folders of safetensors headers with no data, which stand for published models."""

import json
import struct

from checkpoints import cli, split_header


def compressed(layout, bits, number, strategy, **more):
    weights = {"num_bits": bits, "type": number, "strategy": strategy, **more}
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    if bits == 8:
        groups["group_0"]["input_activations"] = weights | {"strategy": "token", "dynamic": True}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups}


TILES = {"quant_method": "fp8", "weight_block_size": [128, 128]}
UE8M0 = TILES | {"scale_fmt": "ue8m0"}
FP8 = {"weight": ("F8_E4M3", [256, 384])}
INT4 = {"weight_packed": ("I32", [256, 48]), "weight_scale": ("BF16", [256, 3])}
FP4 = {"weight_packed": ("U8", [256, 192])}
# For a weight of [256, 384]: the settings, a bound on its error, and its parts, codes first.
SCHEMES = {
    "deepseek_v3": (TILES, 0.03, FP8 | {"weight_scale_inv": ("F32", [2, 3])}),
    "qwen3": (TILES, 0.03, FP8 | {"weight_scale_inv": ("BF16", [2, 3])}),
    "deepseek_v32": (UE8M0, 0.03, FP8 | {"weight_scale_inv": ("F32", [2, 3])}),
    "deepseek_v4": (UE8M0, 0.03, FP8 | {"scale": ("F8_E8M0", [2, 3])}),
    "deepseek_v4_expert": (
        UE8M0,
        0.13,
        {"weight": ("I8", [256, 192]), "scale": ("F8_E8M0", [256, 12])},
    ),
    "per_tensor": (
        {"quant_method": "fp8", "activation_scheme": "static"},
        0.03,
        FP8 | {"weight_scale": ("F32", []), "input_scale": ("F32", [])},
    ),
    "per_channel": ({"quant_method": "fp8"}, 0.03, FP8 | {"weight_scale": ("F32", [256])}),
    "compressed_fp8": (
        compressed("float-quantized", 8, "float", "channel"),
        0.03,
        FP8 | {"weight_scale": ("BF16", [256, 1])},
    ),
    "w8a8": (
        compressed("int-quantized", 8, "int", "channel"),
        0.01,
        {"weight": ("I8", [256, 384]), "weight_scale": ("BF16", [256, 1])},
    ),
    "w4a16": (
        compressed("pack-quantized", 4, "int", "group", group_size=128),
        0.12,
        INT4 | {"weight_shape": ("I64", [2])},
    ),
    "kimi_w4a16": (
        compressed("pack-quantized", 4, "int", "group", group_size=32),
        0.12,
        INT4 | {"weight_scale": ("BF16", [256, 12]), "weight_shape": ("I32", [2])},
    ),
    "nvfp4": (
        compressed("nvfp4-pack-quantized", 4, "float", "tensor_group", group_size=16),
        0.11,
        FP4
        | {"weight_scale": ("F8_E4M3", [256, 24])}
        | dict.fromkeys(("weight_global_scale", "input_global_scale"), ("F32", [1])),
    ),
    "compressed_mxfp4": (
        compressed("mxfp4-pack-quantized", 4, "float", "group", group_size=32),
        0.13,
        FP4 | {"weight_scale": ("U8", [256, 12])},
    ),
}


def publish(folder, config, headers, file="model.safetensors"):
    """`headers` has each tensor's dtype and shape."""
    folder.mkdir(exist_ok=True)
    if config is not None:
        (folder / "config.json").write_text(json.dumps(config))
    entries = {
        name: {"dtype": dtype, "shape": shape, "data_offsets": [0, 0]}
        for name, (dtype, shape) in headers.items()
    }
    text = json.dumps(entries).encode()
    (folder / file).write_bytes(struct.pack("<Q", len(text)) + text)
    return folder


def headers_of(manifest):
    header, _ = split_header(cli("checkpoint", manifest).stdout)
    header.pop("__metadata__", None)
    return {name: (entry["dtype"], entry["shape"]) for name, entry in header.items()}


def with_predictor(headers, depth):
    """DeepSeek's headers, with a layer for multi-token prediction after the last."""
    last, new = f"model.layers.{depth - 1}.", f"model.layers.{depth}."
    dtype, (width,) = norm = headers["model.norm.weight"]
    own = dict.fromkeys(("enorm", "hnorm", "shared_head.norm"), norm)
    own |= dict.fromkeys(("embed_tokens", "shared_head.head"), headers["lm_head.weight"])
    own["eh_proj"] = dtype, [width, 2 * width]
    copied = {name.replace(last, new): headers[name] for name in headers if name.startswith(last)}
    return headers | copied | {f"{new}{name}.weight": header for name, header in own.items()}
