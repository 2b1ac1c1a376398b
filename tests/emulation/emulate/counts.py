"""Counts the sm_90 machine instructions that a fill executes.

The machine code is disassembled, translated to C and run under the real launch code. NVIDIA does
not document each instruction, so a count is printed only if the bytes are the CPU's. The
approximate MUFU instructions, which start a division or a square root, get full precision.

A fill is one SM's share of 1 GiB on an H100, so a thread does as much as it would there.

    all            every instruction of every thread, for each 16 bytes of output
    loop alone     what 16 more bytes add: the difference from a fill of a quarter of the size
    over plain     "all", divided by that of the same dtype and distribution, contiguous
    cuRAND's loop  "loop alone" for bench/curand_loops.cu, built with nvcc's default flags

An instruction whose predicate is false counts, since a GPU issues it. Divergent warps, memory and
waiting cost nothing here.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from emulate import build
from emulate.library import compile_library
from emulate.ptx.parse import parse as parse_ptx
from emulate.sass.translate import parse, translate_kernel

SM_BYTES = (1 << 30) // 132  # one SM's share of 1 GiB, on an H100
COLUMNS = 256
ELEMENT_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "float8_e4m3fn": 1, "float8_e5m2": 1}


@dataclass(frozen=True)
class Row:
    """A matrix of COLUMNS columns; for a triangle, a stack of square ones."""

    dtype: str
    dist: str
    variant: str = ""
    keys: str = ""
    whole_columns: int = COLUMNS  # before `keys` slices them
    destination: str = ""  # as count.c names it
    output_bytes: float = 0  # for each value, if that is not the dtype's size

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [f"{self.dtype} {self.dist}", self.variant]))

    def query(self, size: int) -> str:
        """For about `size` bytes of output."""
        row_bytes = COLUMNS * (self.output_bytes or ELEMENT_BYTES[self.dtype])
        squares = int(size / row_bytes) // COLUMNS
        rows = f"{squares},{COLUMNS}" if "triangle" in self.keys else squares * COLUMNS
        spec = f"shape={rows},{self.whole_columns}&dtype={self.dtype}&dist={self.dist}&seed=1"
        return f"{self.destination}{spec}&{self.keys}"


SHARD = "slice=:,256:512"
BFLOAT16 = Row("bfloat16", "normal")
ROWS = [
    Row("float32", "bits"),
    Row("float32", "uniform"),
    Row("float32", "normal"),
    Row("float32", "uniform", "column shard", SHARD, whole_columns=4096),
    Row("float32", "normal", "column shard", SHARD, whole_columns=4096),
    Row("bfloat16", "uniform"),
    Row("float16", "normal"),
    Row("float8_e4m3fn", "normal"),
    Row("float8_e5m2", "normal"),
    BFLOAT16,
    replace(BFLOAT16, variant="column shard", keys=SHARD, whole_columns=4096),
    replace(BFLOAT16, variant="padded rows", destination="padded:"),
    replace(
        BFLOAT16,
        variant="unaligned shard",
        keys="slice=:,257:513",
        whole_columns=4096,
    ),
    replace(BFLOAT16, variant="unaligned address", destination="unaligned:"),
    replace(BFLOAT16, variant="transposed array", destination="transposed:"),
    replace(BFLOAT16, variant="`order=F`", keys="order=F"),
    replace(BFLOAT16, variant="`sparsity=0.5`", keys="sparsity=0.5"),
    replace(BFLOAT16, variant="`sparsity=2:4`", keys="sparsity=2:4"),
    replace(BFLOAT16, variant="`triangle=lower`", keys="triangle=lower"),
    replace(BFLOAT16, variant="`triangle=upper`", keys="triangle=upper"),
    replace(BFLOAT16, variant="`mxfp8`", keys="quant=mxfp8", output_bytes=1),
    replace(BFLOAT16, variant="`fp8`, 128x128", keys="quant=fp8", output_bytes=1),
    replace(BFLOAT16, variant="`int8`", keys="quant=int8", output_bytes=1),
    replace(BFLOAT16, variant="`mxfp4`", keys="quant=mxfp4", output_bytes=0.5),
    replace(BFLOAT16, variant="`nvfp4`", keys="quant=nvfp4", output_bytes=0.5),
    replace(BFLOAT16, variant="`int4`", keys="quant=int4", output_bytes=0.5),
]


@dataclass(frozen=True)
class Cost:
    """Instructions for each 16 bytes."""

    whole: float  # all that the threads execute
    loop: float  # what one more vector adds

    @staticmethod
    def of(size: int, executed: int, smaller_size: int, smaller_executed: int) -> Cost:
        return Cost(
            whole=16 * executed / size,
            loop=16 * (executed - smaller_executed) / (size - smaller_size),
        )


def queries_of(row: Row) -> list[str]:
    """The smaller fill still has work for every thread, so the prologues cancel."""
    return [row.query(SM_BYTES), row.query(SM_BYTES // 4)]


def machine_code_library(target: str, names: set[str]) -> Path:
    """Of the kernels named, in one of CMake's targets."""
    sizes = {kernel.name: kernel.parameter_bytes for kernel in parse_ptx(build.ptx_of(target))}
    only = ",".join(sorted(names))
    listing = build.dump(build.objects_of(target), "--dump-sass", "--function", only)
    kernels = [translate_kernel(name, code, sizes[name]) for name, code in parse(listing).items()]
    return compile_library(kernels, build.OUTPUT / f"sass_{target}", "-O1")


def kernels_reached() -> set[str]:
    report = build.OUTPUT / "counted.txt"
    report.write_text("")
    queries = [query for row in ROWS for query in queries_of(row)]
    command = [str(build.OUTPUT / "count-emulated"), "--launch-only", *queries]
    build.run(command, {"EMULATION_REPORT": str(report)})
    return set(report.read_text().split())


def measure() -> dict[Row, tuple[Cost, int]]:
    """Each row's cost, and its launches."""
    build.make("machine", "count-emulated")
    settings = {"EMULATION_LIBRARY": str(machine_code_library("nvcc_90", kernels_reached()))}

    def cost_of(row: Row) -> tuple[Cost, int]:
        printed = build.run([str(build.OUTPUT / "count-emulated"), *queries_of(row)], settings)
        size, executed, launches, smaller_size, smaller_executed, _ = map(int, printed.split())
        return Cost.of(size, executed, smaller_size, smaller_executed), launches

    with ThreadPoolExecutor(4) as pool:
        return dict(zip(ROWS, pool.map(cost_of, ROWS), strict=True))


def table(costs: dict[Row, tuple[Cost, int]], peer_loops: dict[Row, float]) -> str:
    lines = [
        "| sm_90 instructions per 16 bytes | all | loop alone | over plain | launches"
        " | cuRAND's loop |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for row, (cost, launches) in costs.items():
        plain, _ = costs[Row(row.dtype, row.dist)]
        ratio = f"{cost.whole / plain.whole:.2f}" if row.variant and not row.output_bytes else ""
        peer = f"{peer_loops[row]:.1f}" if row in peer_loops else ""
        cells = [row.label, f"{cost.whole:.1f}", f"{cost.loop:.1f}", ratio, str(launches), peer]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
