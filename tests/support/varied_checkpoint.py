"""A checkpoint with every kind of tensor, and what its file holds. It needs no other package."""

import json
import struct

QUANTISED = {"shape": [64, 256], "dtype": "bfloat16", "dist": "normal", "source": "w"}
MANIFEST = {
    "shard_size": 300_000,
    "tensors": {
        "large": {"shape": [701, 301], "dist": "normal"},
        "scalar": {"shape": [], "dtype": "float64"},
        "empty": {"shape": [0, 3]},
        "größe": {"shape": [7], "dtype": "bool"},
        "last.empty": {"shape": [5, 0], "dtype": "uint8"},
        "sequence": {"shape": [70_001], "generator": "torch-cpu", "dist": "normal", "seed": 3},
        "pinned": {"shape": [33], "dtype": "float16", "device": "cpu"},
        "experts": {"shape": [3, 40, 96], "dtype": "bfloat16", "transposed": True},
        "w.packed": QUANTISED | {"quant": "int4", "stored": {"dtype": "int32", "shape": [64, 32]}},
        "w.scales": QUANTISED | {"quant": "int4", "part": "scales"},
        "w.fp4": QUANTISED | {"quant": "mxfp4"},
        "w.fp8": QUANTISED | {"quant": "fp8"},
        **{f"small.{k}": {"shape": [5000 + k], "dtype": "int64", "high": 99} for k in range(9)},
    },
}
DTYPES = {
    "BOOL": "bool",
    "U8": "uint8",
    "I32": "int32",
    "I64": "int64",
    "F4": "float4_e2m1fn_x2",
    "F8_E4M3": "float8_e4m3fn",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
}


def tensors_in(file):
    """A safetensors file's tensors by name, in the order of their data: dtype, shape and bytes."""
    start = 8 + struct.unpack_from("<Q", file)[0]
    header = json.loads(file[8:start])
    del header["__metadata__"]
    tensors = {}
    for name, entry in header.items():
        shape, (begin, end) = entry["shape"], entry["data_offsets"]
        if entry["dtype"] == "F4":
            shape[-1] //= 2
        tensors[name] = DTYPES[entry["dtype"]], tuple(shape), file[start + begin : start + end]
    return tensors


def served_tensors(daemon, name):
    return tensors_in(daemon.request("GET", f"/v1/checkpoints/{name}/model.safetensors").content)
