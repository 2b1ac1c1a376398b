"""Tensors made in this process, as PyTorch's.

This module imports PyTorch, and registers the operators that a saved graph needs.
"""

from types import ModuleType

import torch

from . import _torch, _torch_ops
from ._errors import UnavailableError, bad_key
from ._keys import KeysWithOrder
from ._keywords import Numbers, Unpack, lists_keys
from ._mode import mode

__all__ = ["mode", "tensor"]


@lists_keys(KeysWithOrder)
def tensor(
    shape: Numbers | None = None,
    *,
    device: torch.device | str | int | None = None,
    **spec: Unpack[KeysWithOrder],
) -> torch.Tensor:
    """A new PyTorch tensor of any dtype, with the bytes that `tensorwell.tensor` gives.

    `device` is PyTorch's, and so is its default. On a GPU the tensor is made in place, on the
    current stream. `shape` may be a canonical URL, whose keys the keywords add to or replace.

    >>> tensor((3, 4), dist="normal", dtype=torch.bfloat16, seed=42).dtype
    torch.bfloat16
    """
    keywords = {**spec, "device": None}  # which drops a URL's own
    return _route().tensor(shape, keywords, _device(device))


def _route() -> ModuleType:
    """The module whose `tensor` and `fill` suit the way that PyTorch is running the caller."""
    if torch.compiler.is_dynamo_compiling():
        from . import _torch_compile

        return _torch_compile
    return _torch_ops if _torch.is_traced() else _torch


def _device(device: torch.device | str | int | None) -> torch.device:
    if device is None:
        device = torch.empty(0).device  # torch.get_default_device misses `with torch.device(...)`
    try:
        found = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    except (RuntimeError, TypeError) as cause:
        raise bad_key("device", f"must be a device of PyTorch's, not {device!r}") from cause
    if found.type not in ("cpu", "cuda", "meta"):
        raise bad_key("device", f"must be the CPU, a CUDA GPU or meta, not {found}")
    if found.type == "cuda" and (found.index or 0) >= torch.cuda.device_count():
        raise UnavailableError(f"device: PyTorch finds no GPU {found}", field="device")
    return found
