"""tensorwell.fill beside PyTorch's own fills of the same tensor, on one core, in Markdown."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from each_isa import print_table
from results import check
from timing import best_seconds

LARGE, SMALL = (2048, 2048), (64, 64)
ELEMENTS_A_TURN = 1 << 23


@dataclass(frozen=True)
class Case:
    name: str
    shape: tuple[int, int]
    keys: str = 'dist="normal"'
    peer: str = "normal_"
    dtype: str = "float32"
    transposed: bool = False
    targets: dict[str, float] = field(default_factory=dict)  # by instruction set


TORCH_CPU = 'generator="torch-cpu"'
CASES = [
    Case("4 Mi normals", LARGE, targets={"avx512": 5, "avx2": 3.5}),
    Case("64x64 normals", SMALL, targets={"avx512": 1, "avx2": 1}),
    Case("4 Mi bfloat16 normals", LARGE, dtype="bfloat16"),
    Case("4 Mi normals, transposed", LARGE, transposed=True),
    Case(
        "4 Mi normals, `torch-cpu`",
        LARGE,
        keys=f'dist="normal", {TORCH_CPU}',
        targets={"avx512": 1.5, "avx2": 1.5},
    ),
    Case("4 Mi uniforms, `torch-cpu`", LARGE, keys=TORCH_CPU, peer="uniform_"),
]


def measure(case: Case, isa: str, rounds: int) -> list[str]:
    import torch

    import tensorwell

    torch.set_num_threads(1)
    out = torch.zeros(case.shape, dtype=getattr(torch, case.dtype))
    if case.transposed:
        out = out.T
    names = {"tensorwell": tensorwell, "out": out}
    statements = f"tensorwell.fill(out, seed=1, {case.keys})", f"out.{case.peer}()"
    calls = ELEMENTS_A_TURN // out.numel()
    ours, peer = best_seconds(
        rounds, *statements, names=names, calls=calls, clock=time.perf_counter
    )
    if isa in case.targets:
        check(f"{case.name}, {isa}, over PyTorch", peer / ours, "at least", case.targets[isa])
    return [case.name, isa, f"{ours * 1e6:,.1f}", f"{peer * 1e6:,.1f}", f"{peer / ours:.2f}"]


HEADING = """\
| fill | our instructions | ours, µs | PyTorch, µs | times as fast |
|---|---|--:|--:|--:|"""

if __name__ == "__main__":
    print_table(__doc__, HEADING, CASES, measure, rounds=15)
