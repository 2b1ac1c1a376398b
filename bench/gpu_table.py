"""The first GPU's speeds beside cudaMemset, cuRAND, PyTorch and the CPU, as one Markdown table.

scripts/gpu-check runs this. A line that starts with SKIPPED says what was left out.
"""

from __future__ import annotations

import argparse
import http.client
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gpu_matrices import ELEMENT_BYTES, PADDING, SHARD_COLUMNS, SHARDS, matrices
from results import check, format_row
from servers import ROOT, Daemon, serve
from timing import Task, seconds

sys.path.append(str(ROOT / "client" / "python" / "src"))

import tensorwell  # noqa: E402
from tensorwell._tables import DTYPES  # noqa: E402

ROUNDS = 3
COLUMNS = ["`cudaMemset`", "cuRAND", "PyTorch", "HTTP from the CPU"]
MEMSET, CURAND, PYTORCH, HTTP_CPU = COLUMNS


@dataclass(frozen=True)
class Kind:
    dtype: str
    dist: str
    shard: bool = False

    @property
    def label(self) -> str:
        if self.shard:
            return f"{self.dtype} {self.dist}, a column shard"
        return f"{self.dtype} {self.dist}"

    @property
    def curand_fill(self) -> str | None:
        """cuRAND has no narrow types, so its float32 stands for them."""
        if self.dist not in ("uniform", "normal"):
            return None
        if self.dtype == "float64":
            return f"curand-{self.dist}-double"
        return f"curand-{self.dist}"

    def spec(self, size: int) -> dict[str, Any]:
        """Of a tensor of `size` bytes."""
        count = size // DTYPES[self.dtype].size
        spec = {"dtype": self.dtype, "dist": self.dist, "shape": str(count)}
        if self.shard:
            spec["shape"] = f"{count // SHARD_COLUMNS},{SHARDS * SHARD_COLUMNS}"
            spec["slice"] = f":,{SHARD_COLUMNS}:{2 * SHARD_COLUMNS}"
        return spec

    def query(self, size: int) -> str:
        return "&".join(f"{key}={value}" for key, value in self.spec(size).items())


FILLED = [
    Kind("uint32", "bits"),
    Kind("float32", "range"),
    Kind("float32", "uniform"),
    Kind("float32", "normal"),
    Kind("float64", "normal"),
    Kind("bfloat16", "uniform"),
    Kind("bfloat16", "normal"),
    Kind("float16", "normal"),
    Kind("float8_e4m3fn", "normal"),
    Kind("float32", "normal", shard=True),
    Kind("bfloat16", "normal", shard=True),
]
REFILLED = [Kind("float32", "normal"), Kind("bfloat16", "normal")]
SERVED = [Kind("float32", "normal"), Kind("float64", "truncated_normal")]  # cheap, and costly
SOURCES = {"cpu": "from the CPU", "cuda:0": "from the GPU", "auto": "under `auto`"}


@dataclass(frozen=True)
class Row:
    label: str
    rate: float
    peers: dict[str, float]  # their rates, by column


def best_rate(size: int, work: Task) -> float:
    return size / min(seconds(work) for _ in range(ROUNDS)) / 1e9


def request(daemon: Daemon, target: str) -> http.client.HTTPResponse:
    connection = daemon.connect()
    connection.request("GET", target, headers={"Connection": "close"})
    return connection.getresponse()


def has_curand(daemon: Daemon) -> bool:
    with request(daemon, "/v1/tensor?shape=1&generator=curand-philox&device=cpu") as reply:
        if reply.status == 501:
            print(f"SKIPPED cuRAND: {json.load(reply)['detail']}")
        return reply.status != 501


def torch_rates(size: int, side: int) -> tuple[str | None, dict[str, float]]:
    """PyTorch's version, and its rates by the label of a matrix or of a contiguous kind."""
    if importlib.util.find_spec("torch") is None:
        print("SKIPPED PyTorch: it is not installed")
        return None, {}
    import gpu_torch

    if not (version := gpu_torch.version()):
        print("SKIPPED PyTorch: it cannot use this GPU")
        return None, {}
    fills = {
        kind.label: partial(gpu_torch.plain_fill, size, kind.dtype, kind.dist)
        for kind in FILLED
        if kind.dist in ("uniform", "normal") and not kind.shard
    }
    fills |= {matrix.label: partial(gpu_torch.matrix_fill, matrix) for matrix in matrices(side)}
    return version, {label: gpu_torch.rate(fill) for label, fill in fills.items()}


def fill_rates(bundle: Path, size: int, side: int, with_curand: bool) -> dict[str, float]:
    """By the names that gpu_rates takes."""
    fills = ["memset", *(kind.query(size) for kind in FILLED)]
    fills += [matrix.fill() for matrix in matrices(side)]
    if with_curand:
        fills += sorted({kind.curand_fill for kind in FILLED if kind.curand_fill})
    output = subprocess.check_output([bundle / "bin" / "gpu_rates", str(size), *fills])
    rates = [float(line.split()[1]) for line in output.splitlines()]
    return dict(zip(fills, rates, strict=True))


def refill_rate(socket: str, uuid: str, kind: Kind, size: int) -> float:
    with tensorwell.share(socket=socket, device=uuid, **kind.spec(size)) as buffer:
        return best_rate(size, lambda: buffer.refill(seed="random"))


def peers(kind: Kind, fills: dict[str, float], torch: dict[str, float]) -> dict[str, float]:
    found = {MEMSET: fills["memset"]}
    if kind.curand_fill in fills:
        found[CURAND] = fills[kind.curand_fill]
    if (contiguous := Kind(kind.dtype, kind.dist).label) in torch:
        found[PYTORCH] = torch[contiguous]
    return found


def matrix_rows(side: int, fills: dict[str, float], torch: dict[str, float]) -> Iterator[Row]:
    for matrix in matrices(side):
        found = {MEMSET: fills["memset"]}
        if matrix.label in torch:
            found[PYTORCH] = torch[matrix.label]
        yield Row(f"bfloat16 normal, {matrix.label}", fills[matrix.fill()], found)


def http_rate(daemon: Daemon, kind: Kind, device: str, size: int) -> float:
    scratch = bytearray(1 << 20)

    def download() -> None:
        received = 0
        with request(daemon, f"/v1/tensor?{kind.query(size)}&device={device}") as reply:
            if reply.status != 200:
                sys.exit(f"{kind.label} on {device}: {reply.read().decode()}")
            while count := reply.readinto(scratch):
                received += count
        if received != size:
            sys.exit(f"{kind.label} on {device}: the reply ended after {received} bytes")

    return best_rate(size, download)


def http_rows(daemon: Daemon, size: int) -> list[Row]:
    rows = []
    for kind in SERVED:
        rates = {device: http_rate(daemon, kind, device, size) for device in SOURCES}
        for device, source in SOURCES.items():
            label = f"HTTP {source}, {kind.label}"
            rows.append(Row(label, rates[device], {HTTP_CPU: rates["cpu"]}))
    return rows


def markdown(caption: str, rows: list[Row]) -> str:
    lines = [caption, "", "| | GB/s | " + " | ".join(f"of {column}" for column in COLUMNS) + " |"]
    lines.append("|---|--:|" + "--:|" * len(COLUMNS))
    for row in rows:
        ratios = {column: f"{row.rate / rate:.2f}" for column, rate in row.peers.items()}
        decimals = 0 if row.rate >= 100 else 2
        cells = [row.label, f"{row.rate:.{decimals}f}", *(ratios.get(name, "") for name in COLUMNS)]
        lines.append(format_row(*cells))
    return "\n".join(lines) + "\n"


def check_targets(rows: list[Row]) -> None:
    for row in rows:
        if row.label in ("uint32 bits", "float32 range", "float32 uniform"):
            check(f"{row.label}, over {MEMSET}", row.rate / row.peers[MEMSET], "at least", 0.9)
        if row.label in ("float32 normal", "bfloat16 normal"):
            for peer in CURAND, PYTORCH:
                if peer in row.peers:
                    check(f"{row.label}, over {peer}", row.rate / row.peers[peer], "over", 1)


def driver_version() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return subprocess.check_output(query, text=True).split()[0]


def method(size: int, side: int, body_size: int) -> str:
    return (
        f"Each rate is the best of {ROUNDS} or more, and each ratio is ours over the peer's in the "
        f"same run of `scripts/gpu-check`. Plain fills and refills write {size / 2**20:g} MiB of "
        f"device memory. The rows from `mxfp8` to the unaligned address start from {side} x {side} "
        "values, and count the bytes of output, scales included. A shard is "
        f"{SHARD_COLUMNS} of {SHARDS * SHARD_COLUMNS} columns, beside the peers' contiguous fill. "
        f"Padding is {PADDING} elements, and unaligned is off by one element. cuRAND is its "
        "Philox, in float32 where it lacks the type. PyTorch runs plain operations, not compiled, "
        f"and converts float8 from bfloat16. HTTP is one stream of {body_size / 2**20:g} MiB on "
        "loopback, read by Python."
    )


def fitted_sizes(budget: int) -> tuple[int, int]:
    """A plain fill's bytes and a matrix's side, leaving memory for PyTorch's temporary tensors."""
    size, side = 4 << 30, 1 << 14
    while 4 * size > budget:  # PyTorch's float8 takes three times the size
        size //= 2
    while 12 * ELEMENT_BYTES * side**2 > budget:  # PyTorch's nvfp4 takes eight times the matrix
        side //= 2
    return size, side


def measure(bundle: Path, rehearsal: bool, daemon: Daemon, socket: str) -> Iterator[str]:
    """The table as it grows, so that a late failure does not cost the earlier rows."""
    with request(daemon, "/v1/info") as reply:
        gpu = next(each for each in json.load(reply)["devices"] if each["name"] == "cuda:0")
    if rehearsal:
        size, side, body_size = 32 << 10, 128, 1 << 20
        machine = f"**A rehearsal, whose figures mean nothing.** {gpu['model']}"
    else:
        size, side = fitted_sizes(gpu["max_shared_bytes"])
        body_size = 512 << 20
        machine = f"{gpu['model']}, driver {driver_version()}"
    machine += f", {len(os.sched_getaffinity(0))} CPU cores"

    fills = fill_rates(bundle, size, side, has_curand(daemon))
    torch_version, torch = torch_rates(size, side)
    if torch_version:
        machine += f", PyTorch {torch_version}"
    caption = f"{machine}. {method(size, side, body_size)}"

    rows = [Row(MEMSET, fills["memset"], {MEMSET: fills["memset"]})]
    for kind in FILLED:
        rows.append(Row(kind.label, fills[kind.query(size)], peers(kind, fills, torch)))
    rows += matrix_rows(side, fills, torch)
    check_targets(rows)
    yield markdown(caption, rows)
    rows += http_rows(daemon, body_size)
    yield markdown(caption, rows)
    for kind in REFILLED:
        rate = refill_rate(socket, gpu["uuid"], kind, size)
        rows.append(Row(f"IPC refill, {kind.label}", rate, peers(kind, fills, torch)))
    yield markdown(caption, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="from scripts/gpu-bundle")
    parser.add_argument("table", type=Path, help="the file to write")
    parser.add_argument("--rehearsal", action="store_true", help="tiny sizes, for the stand-in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        socket = f"{folder}/share"
        with serve(arguments.bundle, "--share-socket", socket, device="auto") as daemon:
            for table in measure(arguments.bundle, arguments.rehearsal, daemon, socket):
                arguments.table.write_text(table)


if __name__ == "__main__":
    main()
