"""Checks a mixture-of-experts kernel under skewed routing: pytest examples/test_moe_routing.py

Even routing hides the faults that a crowded or an idle expert brings out. With `distinct`, no token
picks an expert twice, as with a real router. Put your own kernel in `mix_experts`.
"""

from typing import Any

import pytest
import torch

import tensorwell.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOKENS, EXPERTS, TOP_K, WIDTH = 256, 64, 8, 32
ROUTINGS = {
    "even": {"dist": "permutation", "high": EXPERTS},
    "skewed": {"dist": "zipf", "high": EXPERTS, "exponent": 1.2, "distinct": True},
    "one crowded, half idle": {
        "dist": "categorical",
        "weights": [1000] + [1] * 31 + [0] * 32,
        "distinct": True,
    },
}


def mix_experts(
    x: torch.Tensor,  # tokens, width
    weights: torch.Tensor,  # experts, width, width
    choices: torch.Tensor,  # tokens, top k
    gates: torch.Tensor,  # tokens, top k
) -> torch.Tensor:
    out = torch.zeros_like(x)
    for expert, weight in enumerate(weights):
        tokens, slots = torch.where(choices == expert)
        out[tokens] += gates[tokens, slots, None] * (x[tokens] @ weight.T)
    return out


def reference(
    x: torch.Tensor, weights: torch.Tensor, choices: torch.Tensor, gates: torch.Tensor
) -> torch.Tensor:
    return torch.einsum("tk,tkoi,ti->to", gates.double(), weights[choices].double(), x.double())


@pytest.mark.parametrize("routing", ROUTINGS.values(), ids=ROUTINGS)
def test_routing(request: pytest.FixtureRequest, routing: dict[str, object]) -> None:
    def draw(role: str, shape: Any, **spec: Any) -> torch.Tensor:  # noqa: ANN401
        name = f"{request.node.name}/{role}"
        return tensorwell.torch.tensor(shape, name=name, device=DEVICE, **spec)

    x = draw("x", (TOKENS, WIDTH), dist="normal")
    weights = draw("weights", (EXPERTS, WIDTH, WIDTH), dist="normal", stddev=WIDTH**-0.5)
    choices = draw("choices", (TOKENS, TOP_K), **routing)
    gates = draw("gates", (TOKENS, TOP_K), dist="normal").softmax(-1)

    found = mix_experts(x, weights, choices, gates).double()
    torch.testing.assert_close(found, reference(x, weights, choices, gates), rtol=0, atol=1e-4)
