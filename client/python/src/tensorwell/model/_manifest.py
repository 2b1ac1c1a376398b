"""Writes a manifest: a line for each tensor, and rules for the keys that several have in common."""

import json
import re
from collections import defaultdict

from ._entries import entries
from ._messages import Refusal, note
from ._model import Json, Tensors, stored_headers

DEFAULT_SHARD_BYTES = 5 * 10**9
HUB_CLIENT_MAX_BYTES = 50 * 10**9
MAX_TENSORS = 2_000_000  # the limits of a manifest
MAX_BYTES = 256 << 20
OWN_KEYS = ("source", "shape", "slice", "stored", "transposed")  # these never go into a rule
LAST_TWO_WORDS = re.compile(r"\.\w+\.\w+$", re.ASCII)


def shard_bytes(tensors: Tensors, asked: int | None) -> int | None:
    """The manifest's `shard_size`. A small model is one file, unless shards were asked for."""
    sizes = [header.bytes() for header in stored_headers(tensors).values()]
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


def text(tensors: Tensors, defaults: Json, shard_size: int | None, sections: Json) -> bytes:
    """The manifest. Of `sections`, which are further members, the empty ones are left out."""
    specs: dict[str, Json] = {}
    for name, tensor in tensors.items():
        specs |= entries(name, tensor, defaults["stddev"])
    for keys in specs.values():
        if keys["dtype"] == defaults["dtype"]:
            del keys["dtype"]
    rules = extract_rules(specs)

    sections = {"shard_size": shard_bytes(tensors, shard_size), **sections, "defaults": defaults}
    members = [f'"{name}": {json.dumps(value)}' for name, value in sections.items() if value]
    if rules:
        lines = ",\n".join(f"    {json.dumps(rule)}" for rule in rules)
        members.append(f'"rules": [\n{lines}\n  ]')
    lines = ",\n".join(f"    {json.dumps(n)}: {json.dumps(keys)}" for n, keys in specs.items())
    members.append(f'"tensors": {{\n{lines}\n  }}')
    content = ("{\n  " + ",\n  ".join(members) + "\n}\n").encode()
    if len(specs) > MAX_TENSORS or len(content) > MAX_BYTES:
        raise Refusal(
            f"the manifest would have {len(specs):,} tensors in {len(content) >> 20} MiB, past "
            f"the limit of {MAX_TENSORS:,} or {MAX_BYTES >> 20} MiB; try --layers"
        )
    return content
