"""Checks a paged decoding kernel against dense attention: pytest examples/test_paged_attention.py

Each sequence's keys and values lie in blocks scattered over one cache. A permutation deals out the
blocks, so no two sequences share one. Put your own kernel in `paged_attention`.
"""

import functools
from typing import Any

import pytest
import torch

import tensorwell.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 3e-2}
SEQUENCES, MAX_TOKENS, HEADS, HEAD_SIZE = 8, 128, 4, 64


def paged_attention(
    q: torch.Tensor,  # sequences, heads, head size
    k_cache: torch.Tensor,  # blocks, block size, heads, head size
    v_cache: torch.Tensor,
    block_tables: torch.Tensor,  # sequences, blocks of a sequence
    lengths: torch.Tensor,  # sequences
) -> torch.Tensor:
    k = k_cache[block_tables].flatten(1, 2).transpose(1, 2)
    v = v_cache[block_tables].flatten(1, 2).transpose(1, 2)
    is_token = torch.arange(k.shape[2], device=q.device) < lengths[:, None]
    mask = is_token[:, None, None, :]
    return torch.nn.functional.scaled_dot_product_attention(q[:, :, None], k, v, mask)[:, :, 0]


def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """For one sequence, whose keys and values are (tokens, heads, head size)."""
    scores = torch.einsum("hd,thd->ht", q.double(), k.double()) / HEAD_SIZE**0.5
    return torch.einsum("ht,thd->hd", scores.softmax(-1), v.double())


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("block_size", [1, 16, 64])
def test_decoding(request: pytest.FixtureRequest, block_size: int, dtype: torch.dtype) -> None:
    def draw(role: str, shape: Any, **spec: Any) -> torch.Tensor:  # noqa: ANN401
        name = f"{request.node.name}/{role}"
        return tensorwell.torch.tensor(shape, name=name, device=DEVICE, **spec)

    normal = functools.partial(draw, dtype=dtype, dist="normal")
    q = normal("q", (SEQUENCES, HEADS, HEAD_SIZE))
    k = normal("k", (SEQUENCES, MAX_TOKENS, HEADS, HEAD_SIZE))
    v = normal("v", k.shape)
    lengths = draw("lengths", SEQUENCES, dtype=torch.int32, low=1, high=MAX_TOKENS + 1)

    # The sequences get half of the cache. The rest is NaN, so a read of a wrong block shows.
    used = SEQUENCES * MAX_TOKENS // block_size
    blocks = draw("blocks", used, dtype=torch.int32, dist="permutation", high=2 * used)
    k_cache, v_cache = q.new_full((2, 2 * used, block_size, HEADS, HEAD_SIZE), torch.nan)
    k_cache[blocks] = k.view(used, block_size, HEADS, HEAD_SIZE)
    v_cache[blocks] = v.view(used, block_size, HEADS, HEAD_SIZE)

    found = paged_attention(q, k_cache, v_cache, blocks.view(SEQUENCES, -1), lengths).double()
    for at, length in enumerate(lengths.tolist()):
        expected = reference(q[at], k[at, :length], v[at, :length])
        torch.testing.assert_close(found[at], expected, rtol=0, atol=TOLERANCES[dtype])
