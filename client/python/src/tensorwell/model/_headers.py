"""Reads what a model's safetensors files declare, and none of their data."""

import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ._messages import Refusal, cause
from ._model import Header, Json

INDEX = "model.safetensors.index.json"
MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit
SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)\.safetensors")
# Mistral's second copy of a model, and a LoRA.
OTHER_CHECKPOINTS = ("consolidated", "adapter_")
DTYPES = {
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn_x2",
}


def read_file(path: Path) -> Json:
    """The header of a file, which may end there."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        text = file.read(length) if length <= MAX_HEADER_BYTES else b""
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        raise Refusal(f"{path} does not start with a whole safetensors header") from None


def checkpoint_files(present: list[str], index: Json) -> list[str]:
    """Which of a folder's safetensors files make up its checkpoint. No shard may be absent."""
    if "model.safetensors" in present:
        return ["model.safetensors"]
    weight_map = index.get("weight_map")
    files = sorted(set(map(str, weight_map.values()))) if isinstance(weight_map, dict) else []
    if set(files).isdisjoint(present):  # no index, or one left from another sharding
        files = [name for name in present if not name.startswith(OTHER_CHECKPOINTS)]
        shards = [found for name in files if (found := SHARD.fullmatch(name))]
        if shards and len(shards) < int(shards[0][3]):
            raise Refusal(f"the source has only {len(shards)} of its {int(shards[0][3])} shards")
    if absent := sorted(set(files) - set(present)):
        raise Refusal(f"{INDEX} names {absent[0]}, which the source lacks")
    return files


def declared(name: str, entry: Json) -> Header:
    try:
        shape, dtype = tuple(entry["shape"]), DTYPES[entry["dtype"]]
        if not all(type(extent) is int and extent >= 0 for extent in shape):
            raise ValueError(f"the shape {list(shape)}")
    except (KeyError, TypeError, ValueError) as error:
        raise Refusal(f"the header of {name} is bad, or unsupported: {cause(error)}") from None
    if entry["dtype"] == "F4" and shape:  # safetensors counts numbers, and a spec counts pairs
        shape = (*shape[:-1], shape[-1] // 2)
    return Header(shape, dtype)


def read(files: list[str], read_one: Callable[[str], Json]) -> tuple[dict[str, Header], Json]:
    """The tensors of all the files, and the first one's metadata."""
    headers: dict[str, Header] = {}
    metadata: Json = {}
    with ThreadPoolExecutor(8) as pool:
        for content in pool.map(read_one, files):
            own = content.pop("__metadata__", None)
            if isinstance(own, dict) and not metadata:
                metadata = {key: value for key, value in own.items() if isinstance(value, str)}
            headers |= {name: declared(name, entry) for name, entry in content.items()}
    return headers, metadata
