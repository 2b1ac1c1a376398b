"""Overlays and storage bits beside the plain tensor, on one core, as a Markdown table.

Times are CPU times, the best of several turns.
"""

from __future__ import annotations

from dataclasses import dataclass

from each_isa import print_table
from timing import best_seconds

SHAPE = (512, 1024)


@dataclass(frozen=True)
class Case:
    dist: str
    dtype: str
    keys: str


OVERLAYS = ["triangle=lower", "sparsity=2:4", "sparsity=0.5", "specials=nan,inf,-inf"]
STORAGE = ["compress=1.1", "compress=8", "dedup=2", "dedup=2 dedup_bytes=520"]
CASES = [
    *(Case("normal", dtype, keys) for dtype in ("float32", "bfloat16") for keys in OVERLAYS),
    *(Case("bits", "uint32", keys) for keys in STORAGE),
]


def measure(case: Case, isa: str, rounds: int) -> list[str]:
    import tensorwell

    out = tensorwell.tensor(SHAPE, dtype=case.dtype)
    keys = dict(pair.split("=") for pair in case.keys.split())
    fills = [
        lambda: tensorwell.fill(out, dist=case.dist, **keys),
        lambda: tensorwell.fill(out, dist=case.dist),
    ]
    changed, plain = (out.nbytes / each * 1e-9 for each in best_seconds(rounds, *fills))
    name = f"`dist={case.dist} {case.keys}`"
    return [name, case.dtype, isa, f"{changed:.1f}", f"{plain:.1f}", f"{changed / plain:.2f}"]


HEADING = """\
| keys | dtype | instructions | GB/s | plain, GB/s | ratio |
|---|---|---|--:|--:|--:|"""

if __name__ == "__main__":
    print_table(__doc__, HEADING, CASES, measure, rounds=25)
