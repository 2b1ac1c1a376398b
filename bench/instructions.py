"""Counts the instructions in the store loops of our CUDA kernels and of cuRAND's, for sm_90.

These are static counts, cold branches included. They need nvcc and cuobjdump, but no GPU.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

from servers import ROOT

ROWS = [
    ("bits", "plain_DRAW_BITS", None),
    ("uniform", "plain_DRAW_UNIFORM32", "peer_uniform"),
    ("normal", "plain_DRAW_NORMAL32", "peer_normal"),
    ("bfloat16 normal, twice as many values", "storing_DRAW_NORMAL32", None),
    ("range", "plain_DRAW_RANGE32", None),
]


def disassemble(source: Path, *flags: str) -> dict[str, list[tuple[int, str]]]:
    """Each kernel's instructions, with their addresses."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        compile_it = ["nvcc", f"-I{ROOT}", "-arch=sm_90", "-cubin", *flags, str(source)]
        subprocess.run([*compile_it, "-o", cubin.name], check=True)
        listing = subprocess.check_output(["cuobjdump", "-sass", cubin.name], text=True)
    kernels = {}
    for part in listing.split("Function : ")[1:]:
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?) ?;", part)
        kernels[part.split()[0]] = [(int(address, 16), text) for address, text in lines]
    return kernels


def store_loop(kernels: dict[str, list[tuple[int, str]]], name: str) -> list[str]:
    """The instructions of the smallest loop around a 16-byte store."""
    code = next(code for mangled, code in kernels.items() if name in mangled)
    loops = [
        [text for address, text in code if int(branch[1], 16) <= address <= end]
        for end, last in code
        if (branch := re.search(r"BRA .*?0x([0-9a-f]+)", last))
    ]
    return min((loop for loop in loops if any("STG.E.128" in text for text in loop)), key=len)


def main() -> None:
    ours = disassemble(ROOT / "kernels/cuda/kernels.cu", "--fmad=false")
    theirs = disassemble(ROOT / "bench/curand_loops.cu")
    print("| instructions per 16 bytes | Tensorwell | cuRAND's device API |\n|---|--:|--:|")
    for label, kernel, peer in ROWS:
        other = len(store_loop(theirs, peer)) if peer else ""
        print(f"| {label} | {len(store_loop(ours, kernel))} | {other} |")
    wide = sum(any("STG.E.128" in text for _, text in code) for code in ours.values())
    local = sum(any(re.search(r"\b(STL|LDL)", text) for _, text in code) for code in ours.values())
    print(
        f"\nOf {len(ours)} kernels, {wide} store 16 bytes at a time and {local} use local memory."
    )


if __name__ == "__main__":
    main()
