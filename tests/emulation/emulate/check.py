"""Runs one architecture's PTX through the pinned digests and the tests of sameness."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from emulate import build
from emulate.errors import Failure
from emulate.library import compile_library
from emulate.ptx.parse import parse
from emulate.ptx.translate import FRAME, translate

PINNED = build.ROOT / "tests" / "pinned" / "tensors.txt"
SUITES = {
    "test_sameness-emulated": [],
    "test_kernels-emulated": ["--small"],
    "test_callers-emulated": [],
}
TARGETS = ["machine", "emit-emulated", *SUITES]
INEXACT_FLAG = re.compile(r"--?((fmad|ftz)[= ]true|prec-(div|sqrt)[= ]false|use_fast_math)")
# Local memory is slow, so a kernel has none unless it must index an array by a variable.
LOCAL_BYTES = {
    "DRAW_DISTINCT": 192,  # a bit for each choice
    "DRAW_REJECTION32": 32,
    "DRAW_REJECTION64": 32,
    "DRAW_PERMUTATION": 16,
    "DRAW_STORAGE_BYTES": 32,
    "DRAW_WEIGHTED": 16,
    "quant_any": 320,  # a strip, and what any draw needs
}


def plain_name(mangled: str) -> str:
    found = re.match(r"_Z(\d+)(.*)", mangled)
    return found[2][: int(found[1])] if found else mangled


def check_user_flags() -> None:
    """The project's flags come later and win, so the PTX would not show this mistake."""
    if found := INEXACT_FLAG.search((build.OUTPUT / "user_flags.txt").read_text()):
        raise Failure(f"CMAKE_CUDA_FLAGS has {found[0]}, which asks for other bytes than the CPU's")


def check_local_memory(ptx: str) -> None:
    for kernel in parse(ptx):
        name = plain_name(kernel.name)
        allowed = LOCAL_BYTES.get(name, LOCAL_BYTES.get(name.partition("_")[2], 0))
        frames = [frame for line in kernel.statements if (frame := FRAME.fullmatch(line))]
        used = sum(int(frame[3]) for frame in frames)
        if used > allowed:
            raise Failure(f"{name} uses {used} bytes of local memory, and may use {allowed}")


def check_pinned(emit: Sequence[str | Path], settings: dict[str, str]) -> int:
    """Returns how many there are."""
    lines = [line.split() for line in PINNED.read_text().splitlines()]
    queries = "\n".join(query for _, query in lines).encode()
    out = memoryview(build.run(emit, settings, queries))
    for digest, query in lines:
        end = 8 + int.from_bytes(out[:8], "little")
        if hashlib.sha256(out[8:end]).hexdigest() != digest:
            raise Failure(f"the bytes are not the pinned ones for {query}")
        out = out[end:]
    return len(lines)


def check(architecture: int) -> list[str]:
    """Returns the kernels that no spec reached."""
    build.make(f"nvcc_{architecture}")
    ptx = build.ptx_of(f"nvcc_{architecture}", architecture)
    check_local_memory(ptx)
    kernels = translate(ptx)
    build.make(*TARGETS)
    folder = build.OUTPUT / f"ptx_{architecture}"
    library = compile_library(kernels, folder)
    report = folder / "launched.txt"
    report.write_text("")
    settings = {"EMULATION_LIBRARY": str(library), "EMULATION_REPORT": str(report)}
    # This comes first since it says why, if the emulated GPU fails its self-test at start-up.
    digests = check_pinned([build.OUTPUT / "emit-emulated", "cuda"], settings)
    commands = [[str(build.OUTPUT / name), *options] for name, options in SUITES.items()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda command: build.run(command, settings), commands))
    print(
        f"sm_{architecture}: {len(kernels)} kernels, emulated, gave all {digests} pinned digests"
        " and the CPU's bytes for every seeded spec",
        flush=True,
    )
    launched = set(report.read_text().split())
    return [plain_name(kernel.name) for kernel in kernels if kernel.name not in launched]
