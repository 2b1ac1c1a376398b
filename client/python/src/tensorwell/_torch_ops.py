"""The operators that stand for `tensor` and `fill` in a PyTorch graph.

An operator's spec is a query with fields for `str.format`, as in
"shape={integers[0]},8&seed={tensors[0]}". The fields are the values that vary between the graph's
runs. Saved graphs hold the operators' names, arguments and this syntax, so none of them may change.
"""

# mypy: allow-untyped-decorators

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import torch
from torch.library import custom_op

from . import _spec, _torch
from ._errors import bad_key
from ._layout import dtype_in
from ._native import engine

SEED_KEYS = ("seed", "stream")  # their values change neither the shape nor the dtype
_SPEC = "str query, SymInt[] integers, Tensor[] tensors"


class _Template(str):
    """A value's text, with fields in it."""


def _varies(value: object) -> bool:
    if isinstance(value, slice):
        return _varies((value.start, value.stop, value.step))
    if isinstance(value, tuple | list):
        return any(map(_varies, value))
    return isinstance(value, torch.SymInt | torch.Tensor)


class _Arguments:
    """A call's spec, as the operators take it."""

    def __init__(self, shape: object, keywords: Mapping[str, object]) -> None:
        self.integers: list[torch.SymInt] = []
        self.tensors: list[torch.Tensor] = []
        shape = self._template("shape", shape)
        keywords = {key: self._template(key, value) for key, value in keywords.items()}
        spec = engine.in_default_modes(lambda: _spec.from_arguments(shape, keywords))
        if _spec.word(spec, "seed") == "random":
            raise bad_key("seed", "cannot be random in a graph; pass the seed in as a tensor")
        self.query = "&".join(
            f"{key}={text}" if isinstance(text, _Template) else _spec.to_query({key: text})
            for key, text in spec.items()
        )

    def _template(self, key: str, value: object) -> object:
        if not _varies(value):
            return value
        items = value if isinstance(value, tuple | list) else [value]
        return _Template(",".join(self._text(key, item) for item in items))

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, slice):
            parts = value.start, value.stop, value.step
            return ":".join("" if part is None else self._text(key, part) for part in parts)
        if isinstance(value, torch.SymInt):
            if key in SEED_KEYS and value.node.has_hint() and 2**63 <= value < 2**64:
                value -= 2**64  # the same bits, in the int64 that an operator takes
            self.integers.append(value)
            return f"{{integers[{len(self.integers) - 1}]}}"
        if isinstance(value, torch.Tensor) and not (key == "slice" and value.ndim > 0):
            self.tensors.append(value.detach())
            return f"{{tensors[{len(self.tensors) - 1}]}}"
        return quote(_spec.encode_value(key, value))


def _keys(query: str, integers: Sequence[int], tensors: Sequence[object]) -> _spec.Spec:
    def texts() -> list[str]:
        return [quote(_spec.encode_value("values", tensor)) for tensor in tensors]

    fields = {"integers": integers, "tensors": engine.in_default_modes(texts)}
    return _spec.from_url("?" + query.format_map(fields))


@custom_op("tensorwell::tensor", mutates_args=(), schema=f"(Tensor beside, {_SPEC}) -> Tensor")
def _tensor(
    beside: torch.Tensor, query: str, integers: Sequence[int], tensors: Sequence[torch.Tensor]
) -> torch.Tensor:
    """`beside` gives the device, which torch.jit.trace cannot record as an argument."""
    return _torch.new_tensor(_keys(query, integers, tensors), beside.device)


@_tensor.register_fake
def _fake_tensor(
    beside: torch.Tensor, query: str, integers: Sequence[Any], tensors: Sequence[torch.Tensor]
) -> torch.Tensor:
    """The engine describes the spec with sample values. Without `slice` or `quant`, the shape's
    extents are the result's, and stay symbolic. Otherwise `int` ties the graph to the sample."""
    templates = dict(pair.split("=") for pair in query.split("&") if pair)
    is_whole = "shape" in templates and not templates.keys() & {"slice", "quant"}
    sample = [(each.node.hint or 1) if _varies(each) else each for each in integers]
    for key, template in templates.items():
        if key in SEED_KEYS:
            continue
        if "{tensors" in template:
            raise bad_key(key, "cannot be a traced tensor here; use tensorwell.fill, or a number")
        if not is_whole:
            for index in _integers_in(template):
                sample[index] = int(integers[index])
    described, name, order = engine.describe(_keys(query, sample, [1] * len(tensors)))
    extents = list(described)
    if is_whole:
        for axis, template in enumerate(templates["shape"].split(",")):
            for index in _integers_in(template):
                extents[axis] = integers[index]
    return _torch.empty(extents, dtype_in("torch", name), order, beside.device)


def _integers_in(template: str) -> list[int]:
    return [int(index) for index in re.findall(r"{integers\[(\d+)]}", template)]


@custom_op("tensorwell::fill_", mutates_args=["out"], schema=f"(Tensor(a!) out, {_SPEC}) -> ()")
def _fill(
    out: torch.Tensor, query: str, integers: Sequence[int], tensors: Sequence[torch.Tensor]
) -> None:
    engine.fill(_keys(query, integers, tensors), *_torch.export(out))


@_fill.register_fake
def _fake_fill(out: torch.Tensor, *spec: object) -> None:
    pass


@custom_op("tensorwell::tensor_like", mutates_args=(), schema=f"(Tensor out, {_SPEC}) -> Tensor")
def _tensor_like(
    out: torch.Tensor, query: str, integers: Sequence[int], tensors: Sequence[torch.Tensor]
) -> torch.Tensor:
    values = out.new_empty(out.shape)
    engine.fill(_keys(query, integers, tensors), *_torch.export(values))
    return values


@_tensor_like.register_fake
def _fake_tensor_like(out: torch.Tensor, *spec: object) -> torch.Tensor:
    return out.new_empty(out.shape)


def tensor(shape: object, keywords: Mapping[str, object], device: torch.device) -> torch.Tensor:
    spec = _Arguments(shape, keywords)
    return _tensor(torch.empty(0, device=device), spec.query, spec.integers, spec.tensors)


def fill(out: torch.Tensor, shape: object, keywords: Mapping[str, object]) -> None:
    """Copies the values in, since Inductor can misplace an in-place custom operator's write to a
    view, and torch.func takes no such operator."""
    _torch.check_traced(out)
    spec = _Arguments(shape, keywords)
    target = out.detach()
    if out.requires_grad and _is_plain_make_fx():  # its graph drops the detach that copy_ needs
        _fill(target, spec.query, spec.integers, spec.tensors)
    else:
        target.copy_(_tensor_like(target, spec.query, spec.integers, spec.tensors))


def _is_plain_make_fx() -> bool:
    keys = torch._C._TorchDispatchModeKey
    return (
        torch._C._get_dispatch_mode(keys.PROXY) is not None
        and torch._C._get_dispatch_mode(keys.FUNCTIONAL) is None
        and not torch._C._are_functorch_transforms_active()
    )
