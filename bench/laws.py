"""Poisson, binomial, gamma, beta and Student's t beside NumPy's, on one core, as a Markdown table.

Times are CPU times, the best of several turns. NumPy has its default bit generator, PCG64.
"""

from __future__ import annotations

from dataclasses import dataclass

from each_isa import print_table
from results import check
from timing import best_seconds

ELEMENTS = 1 << 18
TARGETS = {"poisson": 3, "gamma": 3}


@dataclass(frozen=True)
class Case:
    dist: str
    keys: str
    dtype: str
    peer: str  # a call on a numpy.random.Generator


CASES = [
    *(
        Case("poisson", f"rate={rate}", "int64", f"poisson({rate}, size)")
        for rate in ("0.1", "4", "100", "200", "1e4", "1e12")
    ),
    *(
        Case("binomial", f"trials={trials}, p=0.3", "int64", f"binomial({trials}, 0.3, size)")
        for trials in (10, 100_000)
    ),
    *(
        Case("gamma", f"alpha={alpha}", dtype, f"standard_gamma({alpha}, dtype=out.dtype, out=out)")
        for dtype in ("float32", "float64")
        for alpha in (0.1, 1, 2, 100)
    ),
    Case("beta", "alpha=0.5, beta=0.5", "float64", "beta(0.5, 0.5, size)"),
    Case("beta", "alpha=2, beta=5", "float64", "beta(2, 5, size)"),
    Case("student_t", "df=5", "float64", "standard_t(5, size)"),
]


def measure(case: Case, isa: str, rounds: int) -> list[str]:
    import numpy as np

    import tensorwell

    names = {
        "tensorwell": tensorwell,
        "generator": np.random.default_rng(1),
        "out": np.zeros(ELEMENTS, case.dtype),
        "size": ELEMENTS,
    }
    calls = [f"tensorwell.fill(out, dist={case.dist!r}, {case.keys})", f"generator.{case.peer}"]
    ours, peer = (each / ELEMENTS * 1e9 for each in best_seconds(rounds, *calls, names=names))
    name = f"`{case.dist}` {case.keys}"
    if case.dist in TARGETS:
        label = f"{name}, {case.dtype}, {isa}, over NumPy"
        check(label, peer / ours, "at least", TARGETS[case.dist])
    return [name, case.dtype, isa, f"{ours:.2f}", f"{peer:.1f}", f"{peer / ours:.1f}"]


HEADING = """\
| law | dtype | our instructions | ours, ns each | NumPy, ns | times as fast |
|---|---|---|--:|--:|--:|"""

if __name__ == "__main__":
    print_table(__doc__, HEADING, CASES, measure, rounds=15)
