"""Writes a manifest: a line for each tensor, and rules for the keys that several have in common."""

import json
import math
import re
from collections import defaultdict

from ._messages import Refusal, note
from ._model import Json, Model

DEFAULT_SHARD_BYTES = 5 * 10**9
HUB_CLIENT_MAX_BYTES = 50 * 10**9
MAX_TENSORS = 2_000_000  # the limits of a manifest
MAX_BYTES = 256 << 20
OWN_KEYS = ("source", "shape", "stored")  # these never go into a rule
LAST_TWO_WORDS = re.compile(r"\.\w+\.\w+$", re.ASCII)


def shard_bytes(model: Model, asked: int | None) -> int | None:
    """The manifest's `shard_size`. A small model is one file, unless shards were asked for."""
    sizes = [math.prod(tensor.shape) * tensor.itemsize for tensor in model.tensors.values()]
    largest_file = max(*sizes, min(sum(sizes), asked or DEFAULT_SHARD_BYTES))
    if largest_file > HUB_CLIENT_MAX_BYTES:
        note("a file may pass 50 GB, which the Hub's client refuses to download")
    if asked is None and sum(sizes) > DEFAULT_SHARD_BYTES:
        return DEFAULT_SHARD_BYTES
    return asked


def extract_rules(tensors: dict[str, Json]) -> list[Json]:
    """Moves keys into a rule wherever all the tensors whose names end alike have the same."""
    families = defaultdict(list)
    for name, keys in tensors.items():
        if ending := LAST_TWO_WORDS.search(name):
            families[ending[0]].append(keys)

    rules = []
    for suffix, family in families.items():
        shared = [{key: keys[key] for key in keys if key not in OWN_KEYS} for keys in family]
        if len(family) > 1 and shared[0] and all(keys == shared[0] for keys in shared):
            rules.append({"match": f"*{suffix}", **shared[0]})
            for keys in family:
                for key in shared[0]:
                    del keys[key]
    return rules


def text(model: Model, tensors: dict[str, Json], seed: int, shard_size: int | None) -> bytes:
    """The manifest of `tensors`, whose entries it shortens in place."""
    for keys in tensors.values():
        if keys["dtype"] == model.dtype:
            del keys["dtype"]
    rules = extract_rules(tensors)
    defaults = {
        "dtype": model.dtype,
        "dist": "normal",
        "stddev": model.stddev,
        "seed": seed if abs(seed) < 2**53 else str(seed),  # JSON's readers round larger numbers
    }

    members = []
    if size := shard_bytes(model, shard_size):
        members.append(f'"shard_size": {size}')
    members.append(f'"defaults": {json.dumps(defaults)}')
    if rules:
        lines = ",\n".join(f"    {json.dumps(rule)}" for rule in rules)
        members.append(f'"rules": [\n{lines}\n  ]')
    lines = ",\n".join(f"    {json.dumps(n)}: {json.dumps(keys)}" for n, keys in tensors.items())
    members.append(f'"tensors": {{\n{lines}\n  }}')
    content = ("{\n  " + ",\n  ".join(members) + "\n}\n").encode()
    if len(tensors) > MAX_TENSORS or len(content) > MAX_BYTES:
        raise Refusal(
            f"the manifest would have {len(tensors):,} tensors in {len(content) >> 20} MiB, past "
            f"the limit of {MAX_TENSORS:,} or {MAX_BYTES >> 20} MiB; try --layers"
        )
    return content
