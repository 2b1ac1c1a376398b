"""Measures `write` against `cp`, and `verify` against `diff`, all in tmpfs, and prints a table.

python bench/folders.py [--build build/default] [--rounds 5] [--dist normal] [--tmpfs /dev/shm]
"""

from __future__ import annotations

import json
import shutil
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from options import benchmark_parser
from results import check, print_row
from servers import tool
from timing import command_seconds

HEADING = """\
| folder | command | GB/s | seconds | peer | its GB/s | ratio |
|---|---|--:|--:|---|--:|--:|"""


@dataclass(frozen=True)
class Case:
    name: str
    manifest: dict[str, Any]


def dataset(samples: int, per_file: int, format: str, **fields: dict[str, Any]) -> dict[str, Any]:
    layout = {"samples": samples, "per_file": per_file, "format": format}
    return {"dataset": layout, "tensors": fields}


WEIGHTS = {f"layers.{k}.weight": {"shape": [2048, 4096], "dtype": "bfloat16"} for k in range(64)}
IMAGE = {"shape": [224, 224, 3], "dtype": "uint8", "dist": "bits"}
LABEL = {"shape": [], "dist": "randint", "high": 1000}
CASES = [
    Case("one file of 1 GiB", {"tensors": WEIGHTS}),
    Case("8 shards of 128 MiB", {"shard_size": "128MiB", "tensors": WEIGHTS}),
    Case("70 tars of 100 images", dataset(7000, 100, "tar", image=IMAGE, label=LABEL)),
    Case("8,000 files of 128 KiB", dataset(8000, 1, "raw", x={"shape": [32768]})),
    Case("50,000 files of 4 KiB", dataset(50_000, 1, "raw", x={"shape": [1024]})),
]


def measure(case: Case, program: str, folder: Path, dist: str, rounds: int) -> None:
    manifest, written, copied = folder / "manifest.json", folder / "written", folder / "copied"
    manifest.write_text(json.dumps(case.manifest | {"defaults": {"dist": dist}}))
    listing = subprocess.check_output([program, "ls", manifest], text=True).splitlines()
    gigabytes = sum(int(line.split("\t")[0]) for line in listing) * 1e-9
    turns = []
    for _ in range(rounds):
        turns.append(
            (
                command_seconds(program, "write", manifest, "-o", written, "--device=cpu"),
                command_seconds("cp", "-r", written, copied),
                command_seconds(program, "verify", written, "--manifest", manifest, "--device=cpu"),
                command_seconds("diff", "-rq", written, copied),
            )
        )
        shutil.rmtree(written)
        shutil.rmtree(copied)
    write, copy, verify, diff = map(statistics.median, zip(*turns, strict=True))
    for command, own, peer, theirs in (
        ("`write`", write, "`cp -r`", copy),
        ("`verify`", verify, "`diff -rq`", diff),
    ):
        ours = f"{gigabytes / own:.2f}", f"{own:.2f}"
        print_row(
            case.name, command, *ours, peer, f"{gigabytes / theirs:.2f}", f"{theirs / own:.2f}"
        )
    check(f"`write` of {case.name}, over `cp -r`", copy / write, "at least", 0.8)


def main() -> None:
    parser = benchmark_parser(__doc__, rounds=5, dist="normal")
    parser.add_argument("--tmpfs", type=Path, default=Path("/dev/shm"), help="with 2.5 GB free")
    options = parser.parse_args()
    program = tool(options.build)
    print(HEADING)
    for case in CASES:
        with tempfile.TemporaryDirectory(dir=options.tmpfs) as folder:
            measure(case, program, Path(folder), options.dist, options.rounds)


if __name__ == "__main__":
    main()
