"""Checks a GEMM with MXFP4 weights against its reference: pytest examples/test_mxfp4_gemm.py

One spec gives the packed values, their scales, and the numbers that those stand for. So the check
has no quantisation error to allow for. Put your own kernel in `gemm`.
"""

from typing import Any

import pytest
import torch

import tensorwell.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6]


def gemm(
    x: torch.Tensor,  # M, K of bfloat16
    values: torch.Tensor,  # N, K / 2 of float4_e2m1fn_x2
    scales: torch.Tensor,  # N, K / 32 of float8_e8m0fnu
) -> torch.Tensor:
    pairs = values.view(torch.uint8).long()
    codes = torch.stack([pairs & 15, pairs >> 4], dim=-1).flatten(1)
    weight = torch.tensor(E2M1, device=x.device)[codes] * scales.float().repeat_interleave(32, 1)
    return x.float() @ weight.T


@pytest.mark.parametrize(("m", "n", "k"), [(1, 64, 32), (33, 200, 96), (128, 256, 1024)])
def test_gemm(request: pytest.FixtureRequest, m: int, n: int, k: int) -> None:
    def draw(role: str, shape: Any, **spec: Any) -> torch.Tensor:  # noqa: ANN401
        name = f"{request.node.name}/{role}"
        return tensorwell.torch.tensor(shape, dtype="bfloat16", name=name, device=DEVICE, **spec)

    x = draw("x", (m, k), dist="normal")
    # Heavy tails, so that the scales differ from block to block.
    values, scales, weight = (
        draw("weight", (n, k), dist="student_t", df=3, stddev=k**-0.5, quant="mxfp4", part=part)
        for part in ("values", "scales", "dequantized")
    )

    found = gemm(x, values, scales).double()
    torch.testing.assert_close(found, x.double() @ weight.double().T, rtol=0, atol=1e-4)
