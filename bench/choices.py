"""Indices from tensorwell.fill beside NumPy's Generator, on one core, as a Markdown table."""

from __future__ import annotations

from dataclasses import dataclass

from each_isa import print_table
from results import check
from timing import best_seconds


@dataclass(frozen=True)
class Case:
    name: str
    shape: tuple[int, ...]
    keys: str
    peer: str  # the quickest way that NumPy has to much the same tensor
    dtype: str = "int64"
    target: float = 0


def top_8(choices: int) -> Case:
    times = f"rng.standard_exponential((len(out), {choices})) * np.arange(1, {choices + 1})"
    keys = f'dist="zipf", high={choices}, distinct="true"'
    return Case(
        f"distinct Zipf, 8 of {choices}", (1 << 14, 8), keys, f"np.argpartition({times}, range(8))"
    )


COUNT = 1 << 20
PERMUTATION = 'dist="permutation"'
CASES = [
    Case("permutation of 2^24", (1 << 24,), PERMUTATION, "rng.permutation(out.size)", target=3),
    Case("permutations of 1,000", (1000, 1000), PERMUTATION, "rng.permuted(out, axis=1, out=out)"),
    Case("permutations of 8", (COUNT // 8, 8), PERMUTATION, "rng.permuted(out, axis=1, out=out)"),
    *(
        Case(
            f"Zipf, exponent {exponent}",
            (COUNT,),
            f'dist="zipf", high=2**32, exponent={exponent}',
            f"rng.zipf({exponent}, out.size)",
            target=3,
        )
        for exponent in (1.1, 2)
    ),
    Case(
        "categorical of 64",
        (COUNT,),
        f'dist="categorical", weights="{",".join(map(str, range(64)))}"',
        "rng.choice(64, out.size, p=np.arange(64) / 2016)",
    ),
    top_8(64),
    top_8(256),
    Case(
        "distinct Zipf, all 1,024",
        (256, 1024),
        'dist="zipf", high=1024, distinct="true"',
        "np.argsort(rng.standard_exponential(out.shape) * np.arange(1, 1025))",
    ),
    Case(
        "linspace, float64",
        (COUNT,),
        'dist="linspace", start=-1, stop=1',
        "np.linspace(-1, 1, out.size)",
        dtype="float64",
    ),
    Case("list of 3", (COUNT,), 'dist="list", values="1,2,3"', "np.tile([1, 2, 3], out.size // 3)"),
]


def measure(case: Case, isa: str, rounds: int) -> list[str]:
    import numpy as np

    import tensorwell

    out = np.ones(case.shape, case.dtype)
    names = {"tensorwell": tensorwell, "np": np, "rng": np.random.default_rng(1), "out": out}
    calls = f"tensorwell.fill(out, seed=1, {case.keys})", case.peer
    ours, peer = (each / out.size * 1e9 for each in best_seconds(rounds, *calls, names=names))
    if case.target:
        check(f"{case.name}, {isa}, over NumPy", peer / ours, "at least", case.target)
    return [case.name, isa, f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}"]


HEADING = """\
| fill | our instructions | ours, ns an element | NumPy, ns | times as fast |
|---|---|--:|--:|--:|"""

if __name__ == "__main__":
    print_table(__doc__, HEADING, CASES, measure, rounds=7)
