"""Checks a matrix product for equality, with no tolerance.

    python examples/gemm_check.py [URL]

With int_scale=2, operands in [-2, 2) are multiples of 1/4. Their products are multiples of 1/16,
and a sum of K of them is at most 4 K. float32 holds every such number while 64 K <= 2^24, so a
correct GEMM gives the same result in whatever order it adds.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tensorwell

M, N, K = 128, 96, 2048


def gemm(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float32]:
    """The kernel under test: bfloat16 operands, float32 sums, and K split in four."""
    c = np.zeros((M, N), np.float32)
    for k in np.split(np.arange(K), 4):
        c += a[:, k].astype(np.float32) @ b[k].astype(np.float32)
    return c


def main() -> None:
    with tensorwell.Client(*sys.argv[1:2]) as client:
        a, b = (  # each name has its own stream
            client.tensor(shape, name=name, dtype="bfloat16", low=-2, high=2, int_scale=2, seed=42)
            for name, shape in (("a", (M, K)), ("b", (K, N)))
        )
    exact = (a * 4).astype(np.int64) @ (b * 4).astype(np.int64) / 16
    wrong = np.count_nonzero(gemm(a, b) != exact)
    if wrong:
        sys.exit(f"{wrong} of {exact.size} elements differ")
    print(f"all {exact.size} elements are exact")


if __name__ == "__main__":
    main()
