"""Tensors made in this process, with no daemon."""

import functools
import sys
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import tensorwell

from . import _exporters
from ._errors import bad_key
from ._keys import ArrayKeys, KeysWithDevice
from ._keywords import Numbers, Unpack, lists_keys
from ._layout import Layout
from ._native import engine, spec_of
from ._tables import DTYPES

_Array = TypeVar("_Array")


@lists_keys(ArrayKeys)
def tensor(shape: Numbers | None = None, **spec: Unpack[ArrayKeys]) -> NDArray[Any]:
    """A new NumPy array, made on the CPU unless `device` says otherwise.

    It takes the keys of `Client.tensor`, and gives the same bytes. `shape` may be a canonical URL,
    whose keys the keywords add to or replace.

    >>> tensor((3, 4), dist="normal", seed=42).shape
    (3, 4)
    """
    keys = spec_of(shape, spec)
    layout = Layout(*engine.describe(keys))
    array = np.empty(layout.shape, layout.numpy_dtype(), layout.order)
    engine.fill_new(keys, _describe(array), None)
    return array


@lists_keys(KeysWithDevice)
def fill(out: _Array, shape: Numbers | None = None, **spec: Unpack[KeysWithDevice]) -> _Array:
    """Fills `out` in place with what `tensor` would give, and returns it.

    `out` is a NumPy array, a PyTorch tensor or another DLPack exporter, on the CPU or a GPU, with
    any strides that do not overlap. It supplies `shape` and `dtype`; if they are given, as they are
    with `slice` or in a URL, the result must fit it. `order` is refused.

    With `quant`, `shape` and `dtype` are the source's. `out` then supplies no dtype, and a shape
    only for the parts "values" and "dequantized". An array of uint8 may take float4 pairs.

    On a GPU the work is queued on the framework's current stream. A DTensor gets, on each rank, its
    own shard, with no communication. Autograd records nothing, as with `torch.nn.init`.
    A PyTorch tensor may be filled in code that is traced, compiled or exported.

    Bad input raises `SpecError` and leaves `out` untouched. Ctrl-C leaves it partly filled.
    """
    if isinstance(out, np.ndarray):
        refuse_traced_view(out)
        engine.fill(spec if shape is None else spec_of(shape, spec), _describe(out), None)
    elif is_torch_tensor(out):
        tensorwell.torch._route().fill(out, shape, spec)
    else:
        _exporters.fill(out, spec if shape is None else spec_of(shape, spec))
    return out


@lists_keys(ArrayKeys)
def url(shape: Numbers | None = None, **spec: Unpack[ArrayKeys]) -> str:
    """The canonical URL of what `tensor` would give: a path and a query, with every default.

    With `seed="random"`, the URL holds the seed that was drawn.

    >>> url(3, seed=42)
    '/v1/tensor?shape=3&dtype=float32&dist=uniform&low=0&high=1&seed=42&stream=0&format=raw'
    """
    return engine.url(spec_of(shape, spec))


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def refuse_traced_view(array: NDArray[Any]) -> None:
    """A graph would miss a write through `Tensor.numpy()`."""
    owner: object = array.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if owner is not None and is_torch_tensor(owner):
        from . import _torch  # late, since it imports PyTorch

        if _torch.is_traced():
            raise bad_key("out", "is a NumPy view of a traced tensor; fill the tensor itself")


def _describe(array: NDArray[Any]) -> tuple[int, str, tuple[int, ...], tuple[int, ...]]:
    address, is_read_only = array.__array_interface__["data"]
    if is_read_only:
        raise bad_key("out", "is read-only")
    return address, dtype_name(array.dtype), array.shape, array.strides


@functools.lru_cache(maxsize=64)  # NumPy takes microseconds to name a dtype
def dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype.byteorder == ">":
        raise bad_key("out", "is big-endian, and must be little-endian")
    if dtype.name not in DTYPES:
        raise bad_key("out", f"its dtype, {dtype}, is not one of {', '.join(DTYPES)}")
    return dtype.name
