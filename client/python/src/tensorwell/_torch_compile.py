"""`tensor` and `fill` as `torch.compile` reads them. Its compiler is slow to import, so only code
that is being compiled imports this module."""

from collections.abc import Mapping

import numpy as np
import torch

from . import _spec, _torch, _torch_ops

# Dynamo records a call of these unread, and the next stage traces through to the operators.
torch.compiler.allow_in_graph([_torch_ops.tensor, _torch_ops.fill])

_encode_value = torch.compiler.assume_constant_result(
    lambda key, value: _spec.encode_value(key, value)
)
# A call of these breaks the graph, or with fullgraph=True raises.
_tensor_outside_the_graph = torch.compiler.disable(_torch.tensor)
_fill_outside_the_graph = torch.compiler.disable(_torch.fill)


def _graph_values(keywords: Mapping[str, object]) -> dict[str, object]:
    """With text for the constants that a graph cannot hold."""
    return {
        key: _encode_value(key, value) if isinstance(value, (type, np.dtype, bytes)) else value
        for key, value in keywords.items()
    }


def _has_random_seed(keywords: Mapping[str, object]) -> bool:
    seed = keywords.get("seed")
    return isinstance(seed, str) and seed.strip().lower() == "random"


def _holds_array(value: object) -> bool:
    if isinstance(value, slice):
        return _holds_array((value.start, value.stop, value.step))
    if isinstance(value, (tuple, list)):
        return any(_holds_array(item) for item in value)
    return isinstance(value, (torch.Tensor, np.ndarray))


def tensor(shape: object, keywords: Mapping[str, object], device: torch.device) -> torch.Tensor:
    described = [value for key, value in keywords.items() if key not in _torch_ops.SEED_KEYS]
    if _has_random_seed(keywords) or _holds_array([shape, described]):
        return _tensor_outside_the_graph(shape, keywords, device)
    return _torch_ops.tensor(shape, _graph_values(keywords), device)


def fill(out: torch.Tensor, shape: object, keywords: Mapping[str, object]) -> None:
    if _has_random_seed(keywords) or _torch.is_dtensor(type(out)):
        _fill_outside_the_graph(out, shape, keywords)
    else:
        _torch_ops.fill(out, shape, _graph_values(keywords))
