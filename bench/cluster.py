"""Measures Zarr chunks, checkpoints and `verify` against their peers, in turns, and prints a table.

python bench/cluster.py [--build build/default] [--rounds 7] [--dist normal]
"""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from options import benchmark_parser
from results import compare, print_comparison_heading
from servers import serve, tool
from timing import command_seconds, fill_rates, medians

LARGE, CHUNK, PEBIBYTE = 1 << 28, 1 << 20, 1 << 48  # float32 elements: 1 GiB, 4 MiB and 1 PiB
CHECKPOINT_TENSORS = 64
MANY_TENSORS_ROUNDS = 2  # at most, since each takes many seconds


@dataclass
class Setup:
    build: Path
    rounds: int
    dist: str
    connection: http.client.HTTPConnection

    def fetch(self, *targets: str, body: bytes | None = None) -> float:
        """Reads and drops the replies, one after another on one connection."""
        buffer = bytearray(1 << 20)
        start = time.perf_counter()
        for target in targets:
            self.connection.request("POST" if body else "GET", target, body)
            response = self.connection.getresponse()
            if response.status != 200:
                sys.exit(f"{target}: {response.read().decode()}")
            while response.readinto(buffer):
                pass
            if response.length:
                sys.exit(f"{target}: the reply ended {response.length} bytes early")
        return time.perf_counter() - start

    def chunk(self, elements: int, index: int) -> str:
        return f"/v1/zarr/shape={elements},chunks={CHUNK},dist={self.dist}/tensor/c/{index}"

    def manifest(self, tensors: int, elements: int) -> bytes:
        names = (f"model.layers.{k // 256}.mlp.experts.{k % 256}.weight" for k in range(tensors))
        manifest = {
            "defaults": {"dist": self.dist},
            "rules": [{"match": "*norm.weight", "dist": "constant", "value": 1}],
            "tensors": {name: {"shape": [elements]} for name in names},
        }
        return json.dumps(manifest).encode()


def compare_rates(name: str, seconds: float, peer: str, peer_seconds: float, least: float) -> None:
    ours, theirs = (4 * LARGE / each / 1e9 for each in (seconds, peer_seconds))
    compare(name, ours, peer, theirs, "{:.2f} GB/s", "at least", least)


def compare_times(name: str, seconds: float, peer: str, peer_seconds: float, most: float) -> None:
    compare(name, seconds * 1e3, peer, peer_seconds * 1e3, "{:.2f} ms", "at most", most)


def streaming(setup: Setup) -> None:
    manifest = setup.manifest(CHECKPOINT_TENSORS, LARGE // CHECKPOINT_TENSORS)
    plain, chunks, checkpoint = medians(
        setup.rounds,
        partial(setup.fetch, f"/v1/tensor?shape={LARGE}&dist={setup.dist}"),
        partial(setup.fetch, *(setup.chunk(LARGE, k) for k in range(LARGE // CHUNK))),
        partial(setup.fetch, "/v1/checkpoint", body=manifest),
        warm_up=True,
    )
    compare_rates("1 GiB in 4 MiB chunks", chunks, "one tensor", plain, 0.8)
    name = f"1 GiB as a checkpoint of {CHECKPOINT_TENSORS} tensors"
    compare_rates(name, checkpoint, "one tensor", plain, 0.8)


def verifying(setup: Setup) -> None:
    """`verify` is timed as a whole process, against the best fill that `bench` sees."""
    program, dist = tool(setup.build), f"dist={setup.dist}"
    keys = f"shape={LARGE}", dist, "--device=cpu"

    def fill() -> float:
        return 4 * LARGE / 1e9 / fill_rates(setup.build, dist)[0]

    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        path = f"{folder}/tensor.bin"
        subprocess.run([program, "get", *keys, "-o", path], check=True)
        verify = partial(command_seconds, program, "verify", path, *keys)
        own, peer = medians(setup.rounds, verify, fill, warm_up=True)
    compare_rates("`verify` of 1 GiB in tmpfs", own, "`tensorwell bench`", peer, 0.5)


def many_tensors(setup: Setup) -> None:
    """Each trial has a new daemon. Its memory is how far the resident peak rose."""
    peaks: dict[int, int] = {}

    def post(tensors: int) -> float:
        body = setup.manifest(tensors, 16)
        with serve(setup.build) as daemon, closing(daemon.connect()) as connection:
            idle = daemon.status("VmHWM")
            seconds = replace(setup, connection=connection).fetch("/v1/checkpoint", body=body)
            peaks[tensors] = daemon.status("VmHWM") - idle
        return seconds

    rounds = min(setup.rounds, MANY_TENSORS_ROUNDS)
    for many, few in (100_000, 10_000), (500_000, 50_000):
        longer, shorter = medians(rounds, partial(post, many), partial(post, few))
        compare_times(f"{many:,} tensors of 64 bytes", longer, f"{few:,}", shorter, 12)
    high, low = peaks[500_000] / 2**20, peaks[50_000] / 2**20
    compare("The memory of 500,000 tensors", high, "50,000", low, "{:.0f} MiB", "at most", 12)


def far_chunk(setup: Setup) -> None:
    pair = [partial(setup.fetch, setup.chunk(PEBIBYTE, k)) for k in (PEBIBYTE // CHUNK - 1, 0)]
    last, first = medians(32 * setup.rounds, *pair, warm_up=True)
    compare_times("The last 4 MiB chunk of 1 PiB", last, "the first", first, 1.2)


def main() -> None:
    options = benchmark_parser(__doc__, rounds=7, dist="normal").parse_args()
    print_comparison_heading(f"float32 {options.dist}")
    with (
        serve(options.build, "--request-timeout=600") as daemon,
        closing(daemon.connect()) as connection,
    ):
        setup = Setup(options.build, options.rounds, options.dist, connection)
        for measure in (streaming, verifying, many_tensors, far_chunk):
            measure(setup)


if __name__ == "__main__":
    main()
