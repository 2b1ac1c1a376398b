"""Chooses values for the tensors that are not weights: norms, biases, buffers and the like.

They are small, so the architecture's own code initialises them for real, and the result is put
into the keys of a spec.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator

import torch
from transformers import PreTrainedModel

from .._tables import MAX_LIST
from ._guesses import constant
from ._model import Json

MAX_ELEMENTS = 1 << 20  # of a tensor that is initialised


def is_norm(module: torch.nn.Module) -> bool:
    return "norm" in type(module).__name__.lower() and not any(module.children())


def is_weight(module: torch.nn.Module, name: str, tensor: torch.Tensor) -> bool:
    if not isinstance(tensor, torch.nn.Parameter) or not tensor.is_floating_point():
        return False
    if is_norm(module) or name == "A_log":  # a state-space model's decay rates
        return False
    axes = tensor.dim() if name == "weight" else sum(extent > 1 for extent in tensor.shape)
    return axes > 1


def allocate_small_tensors(model: PreTrainedModel) -> list[torch.Tensor]:
    """Gives memory to the saved tensors that are not weights, and returns them."""
    saved = {id(tensor): tensor for tensor in model.state_dict(keep_vars=True).values()}
    small: dict[int, torch.Tensor] = {}  # by the id of what each replaces, so that ties stay
    for module in model.modules():
        for table in (module._parameters, module._buffers):
            for name, tensor in table.items():
                if tensor is None:
                    continue
                if id(tensor) not in saved or is_weight(module, name, tensor):
                    tensor._is_hf_initialized = True  # transformers then skips it
                elif tensor.numel() <= MAX_ELEMENTS:
                    real = torch.empty(tensor.shape, dtype=tensor.dtype)
                    if table is module._parameters:
                        real = torch.nn.Parameter(real, requires_grad=False)
                    table[name] = small.setdefault(id(tensor), real)
    return list(small.values())


def modules_with_owners(
    module: torch.nn.Module, owner: PreTrainedModel
) -> Iterator[tuple[torch.nn.Module, PreTrainedModel]]:
    """Each module, after its children, with the sub-model that initialises it."""
    if isinstance(module, PreTrainedModel):
        owner = module
    for child in module.children():
        yield from modules_with_owners(child, owner)
    yield module, owner


def run_initialisers(model: PreTrainedModel, small: list[torch.Tensor], seed: int) -> None:
    for tensor in small:
        tensor.fill_(math.nan if tensor.is_floating_point() else 0)
    torch.manual_seed(seed)
    for module, owner in modules_with_owners(model, model):
        if all(tensor.is_meta for tensor in itertools.chain(module.parameters(), module.buffers())):
            continue
        # Its initialiser would compute that buffer, such as a mask of every pair of positions.
        if any(buffer.numel() > MAX_ELEMENTS for buffer in module.buffers(recurse=False)):
            continue
        # An initialiser that reads a weight fails, as weights have no data. Its tensors stay NaN.
        with contextlib.suppress(Exception):
            owner._init_weights(module)


def neutral_weight(norm: torch.nn.Module) -> float | None:
    """1, or 0 for a norm that multiplies by 1 + weight. None if it cannot be tried alone."""
    if isinstance(norm, torch.nn.modules.batchnorm._NormBase | torch.nn.GroupNorm):
        return 1.0
    weight = norm.weight
    before = weight.clone()
    ramp = torch.linspace(-1, 1, weight.numel()).to(weight.dtype).reshape(1, 1, *weight.shape)
    try:
        weight.zero_()
        return 0.0 if norm(ramp).nan_to_num().any() else 1.0
    except Exception:  # it takes further arguments, or another layout
        return None
    finally:
        weight.copy_(before)


def make_norms_neutral(model: PreTrainedModel) -> None:
    neutral: dict[type, float | None] = {}
    for norm in filter(is_norm, model.modules()):
        own = {name: tensor for name, tensor in norm._parameters.items() if tensor is not None}
        if "weight" not in own or own["weight"].is_meta:
            continue
        if "bias" in own:
            own["bias"].zero_()
        if type(norm) not in neutral:
            neutral[type(norm)] = neutral_weight(norm)
        if neutral[type(norm)] is not None:
            own["weight"].fill_(neutral[type(norm)])


def initialise(model: PreTrainedModel) -> set[int]:
    """Fills the small tensors of a model on the meta device, and returns the random ones' ids."""
    with torch.no_grad():
        small = allocate_small_tensors(model)
        run_initialisers(model, small, seed=0)
        first = [tensor.clone() for tensor in small]
        run_initialisers(model, small, seed=1)
        random = {id(a) for a, b in zip(small, first, strict=True) if not torch.equal(a, b)}
        make_norms_neutral(model)
    return random


def numbers(tensor: torch.Tensor) -> list[float]:
    """The values as JSON's numbers, with the digits that a float32 needs."""
    if not tensor.is_floating_point():
        return [int(value) for value in tensor.tolist()]
    return [
        int(x) if x.is_integer() and abs(x) < 2**53 else float(f"{x:.9g}") for x in tensor.tolist()
    ]


def pattern(tensor: torch.Tensor) -> Json | None:
    """Keys that give exactly these values, if there are any."""
    flat = tensor.flatten()
    if not flat.is_floating_point() and flat.dtype != torch.bool:
        start, step = int(flat[0]), int(flat[1]) - int(flat[0])
        if (flat.long().diff() == step).all():
            return {"dist": "range", "start": start, "step": step}
    if tensor.dim() > 1 and torch.equal(tensor, torch.ones_like(tensor).tril()):
        return {**constant(1), "triangle": "lower"}
    for period in (tensor.shape[-1], len(flat)):
        if period <= MAX_LIST and (flat.reshape(-1, period) == flat[:period]).all():
            return {"dist": "list", "values": numbers(flat[:period])}
    return None


def keys(tensor: torch.Tensor, is_random: bool) -> Json | None:
    """The keys for a tensor's values, or None if it was not initialised."""
    if tensor.is_meta or tensor.is_complex() or tensor.numel() == 0:
        return None
    if not tensor.isfinite().all():
        return None
    low, high = numbers(torch.stack([tensor.min(), tensor.max()]))
    if is_random and tensor.is_floating_point() and (low < 0 < high or tensor.numel() == 1):
        return {}
    if low == high:
        return constant(low)
    if not is_random and (exact := pattern(tensor)):
        return exact
    # Whatever lies between the least and the greatest value is as valid as they are.
    return {"dist": "uniform", "low": low, "high": high if tensor.is_floating_point() else high + 1}
