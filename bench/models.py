"""Quantised checkpoints served by one core, beside a bfloat16 one, as a Markdown table.

The time is the daemon's CPU time, so a slow client does not hide its cost. Each pull is of a new
seed, and finds no scales of an earlier one. The rates are medians, and so is the ratio, which is
taken within each round.
"""

from __future__ import annotations

import itertools
import json
import os
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from options import benchmark_parser
from results import check, print_row
from servers import Daemon, serve
from serving import stream
from timing import in_turns, instruction_sets

SHAPE, TENSORS = (2048, 7168), 24  # experts of DeepSeek-V3
WEIGHTS = SHAPE[0] * SHAPE[1] * TENSORS
SEEDS = itertools.count()


class Scheme(NamedTuple):
    label: str
    keys: dict[str, object]
    target: float | None = None


PLAIN = Scheme("bfloat16", {"dtype": "bfloat16"})
SCHEMES = [
    Scheme("`fp8` of float32, 128x128", {"quant": "fp8"}, 0.6),
    Scheme("`fp8` of bfloat16, rows", {"quant": "fp8", "dtype": "bfloat16", "block": "row"}),
    Scheme("`mxfp4` of float32", {"quant": "mxfp4"}, 0.7),
    Scheme("`mxfp4` of bfloat16", {"quant": "mxfp4", "dtype": "bfloat16"}, 0.7),
    Scheme("`nvfp4` of bfloat16", {"quant": "nvfp4", "dtype": "bfloat16", "global_scale": "auto"}),
    Scheme("`int4` of bfloat16", {"quant": "int4", "dtype": "bfloat16"}),
]


def manifest(scheme: Scheme, seed: int) -> dict[str, object]:
    tensors: dict[str, object] = {}
    for name in (f"experts.{k}.weight" for k in range(TENSORS)):
        tensors[name] = {}
        if scheme is not PLAIN:
            tensors[f"{name}_scale"] = {"source": name, "part": "scales"}
    source = {"shape": SHAPE, "dist": "normal", "stddev": 0.02, "seed": seed}
    return {"defaults": source | scheme.keys, "tensors": tensors}


def pull(server: Daemon, folder: str, scheme: Scheme) -> float:
    """10^9 weights a second."""
    seed = next(SEEDS)
    Path(folder, f"model{seed}.json").write_text(json.dumps(manifest(scheme, seed)))
    before = server.cpu_seconds()
    stream(f"{server.url}/v1/s3/model{seed}/model.safetensors")
    return WEIGHTS / (server.cpu_seconds() - before) / 1e9


def measure(build: Path, isa: str, cores: list[int], rounds: int) -> None:
    os.sched_setaffinity(0, cores[-1:])
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(build, f"--manifests={folder}", "--threads=1", f"--cpu-isa={isa}") as server,
    ):
        os.sched_setaffinity(0, cores[:1])
        trials = [partial(pull, server, folder, scheme) for scheme in [PLAIN, *SCHEMES]]
        plain, *quantised = in_turns(rounds, *trials)
    print_row(PLAIN.label, isa, f"{statistics.median(plain):.2f}", "")
    for scheme, rates in zip(SCHEMES, quantised, strict=True):
        ratio = statistics.median(a / b for a, b in zip(rates, plain, strict=True))
        print_row(scheme.label, isa, f"{statistics.median(rates):.2f}", f"{ratio:.2f}")
        if scheme.target:
            check(f"{scheme.label}, {isa}, over bfloat16", ratio, "at least", scheme.target)


def main() -> None:
    arguments = benchmark_parser(__doc__, rounds=7).parse_args()
    cores = sorted(os.sched_getaffinity(0))
    print("| checkpoint | instructions | 10^9 weights/s | over bfloat16 |\n|---|---|--:|--:|")
    for isa in instruction_sets():
        measure(arguments.build, isa, cores, arguments.rounds)


if __name__ == "__main__":
    main()
