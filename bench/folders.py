"""Measures `write` and `verify` beside `cp`, `diff` and `cat`, in tmpfs and on a disk.

python bench/folders.py [--build build/default] [--rounds 5] [--dist normal] [--tmpfs /dev/shm]
                        [--disk /var/tmp] [--against OTHER/bin/tensorwell]
"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from options import benchmark_parser
from results import check, print_row
from servers import tool
from timing import command_seconds, medians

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


def print_comparison(
    case: Case, command: str, own: float, peer: str, theirs: float, gigabytes: float
) -> None:
    ours = f"{gigabytes / own:.2f}", f"{own:.2f}"
    print_row(case.name, command, *ours, peer, f"{gigabytes / theirs:.2f}", f"{theirs / own:.2f}")


def write_manifest(case: Case, program: str, folder: Path, dist: str) -> tuple[Path, float]:
    """Its path, and the gigabytes of its files."""
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(case.manifest | {"defaults": {"dist": dist}}))
    listing = subprocess.check_output([program, "ls", manifest], text=True).splitlines()
    return manifest, sum(int(line.split("\t")[0]) for line in listing) * 1e-9


def measure_in_tmpfs(case: Case, program: str, folder: Path, dist: str, rounds: int) -> None:
    manifest, gigabytes = write_manifest(case, program, folder, dist)
    written, copied = folder / "written", folder / "copied"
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
    print_comparison(case, "`write`", write, "`cp -r`", copy, gigabytes)
    print_comparison(case, "`verify`", verify, "`diff -rq`", diff, gigabytes)
    check(f"`write` of {case.name}, over `cp -r`", copy / write, "at least", 0.8)


def cold_seconds(folder: Path, *command: str | Path) -> float:
    """Of a command that starts with none of the folder's data in the page cache."""
    for path in folder.rglob("*"):
        fd = os.open(path, os.O_RDONLY)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(fd)
    return command_seconds(*command)


def measure_on_disk(case: Case, program: str, folder: Path, dist: str, rounds: int) -> None:
    manifest, gigabytes = write_manifest(case, program, folder, dist)
    written = folder / "written"
    subprocess.check_call([program, "write", manifest, "-o", written, "--device=cpu"])
    cold = partial(cold_seconds, written)
    verify, cat = medians(
        rounds,
        partial(cold, program, "verify", written, "--manifest", manifest, "--device=cpu"),
        partial(cold, "sh", "-c", 'find "$0" -type f | sort | xargs cat', written),
        warm_up=True,
    )
    print_comparison(case, "`verify`, from a disk", verify, "`cat`", cat, gigabytes)
    check(f"`verify` of {case.name}, over a cold `cat`", cat / verify, "at least", 0.9)


def measure_against(
    case: Case, programs: tuple[str, str], folder: Path, dist: str, rounds: int
) -> None:
    manifest, gigabytes = write_manifest(case, programs[0], folder, dist)

    def write(program: str) -> float:
        taken = command_seconds(program, "write", manifest, "-o", folder / "out", "--device=cpu")
        shutil.rmtree(folder / "out")
        os.sync()
        return taken

    own, other = medians(rounds, *(partial(write, program) for program in programs), warm_up=True)
    print_comparison(case, f"`write` to {folder.parent}", own, "the other build", other, gigabytes)
    name = f"`write` of {case.name} to {folder.parent}, over the other build"
    check(name, other / own, "at least", 0.95)


def main() -> None:
    parser = benchmark_parser(__doc__, rounds=5, dist="normal")
    parser.add_argument("--tmpfs", type=Path, default=Path("/dev/shm"), help="with 2.5 GB free")
    parser.add_argument("--disk", type=Path, default=Path("/var/tmp"), help="with 1.2 GB free")
    parser.add_argument("--against", help="only compare `write` with this build's, in both places")
    options = parser.parse_args()
    program = tool(options.build)
    print(HEADING)
    for place, measure in ((options.tmpfs, measure_in_tmpfs), (options.disk, measure_on_disk)):
        for case in CASES:
            with tempfile.TemporaryDirectory(dir=place) as folder:
                settings = Path(folder), options.dist, options.rounds
                if options.against:
                    measure_against(case, (program, options.against), *settings)
                else:
                    measure(case, program, *settings)


if __name__ == "__main__":
    main()
