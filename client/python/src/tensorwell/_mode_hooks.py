"""Routes PyTorch's random operators to the thread's mode.

A spare dispatch key has a kernel for each random operator, and lets all others fall through at no
cost. A mode turns the key on for its thread. The alternative, a TorchDispatchMode, would
send every operator through Python, and change how some are computed.
"""

import functools
import importlib
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import _C
from torch.utils import checkpoint

from . import _torch
from ._mode_calls import OPERATORS, Call, DrawsNothing, PassedOn

if TYPE_CHECKING:
    from ._mode import mode

_KEY_NAME = "DeferredInit"  # above autograd and tensor subclasses; PyTorch itself never uses it
_KEY = _C._parse_dispatch_key(_KEY_NAME)
_OURS = _C.DispatchKeySet(_KEY)
_BELOW_OURS = _C._dispatch_keyset_full_after(_KEY)
_OURS_AND_PYTHONS = _OURS | _C.DispatchKeySet(_C.DispatchKey.Python)
_INSTALLING = threading.Lock()


class _Entered(NamedTuple):
    mode: "mode"
    outer: "_Entered | None"
    key_was_on: bool


_by_thread: dict[int, _Entered] = {}


def enter(active: "mode") -> None:
    with _INSTALLING:
        _install()
    thread = threading.get_ident()
    _by_thread[thread] = _Entered(active, _by_thread.get(thread), _key_is_on())
    _C._dispatch_tls_set_dispatch_key_included(_KEY, True)


def leave() -> None:
    thread = threading.get_ident()
    entered = _by_thread.pop(thread)
    if entered.outer:
        _by_thread[thread] = entered.outer
    _C._dispatch_tls_set_dispatch_key_included(_KEY, entered.key_was_on)


def _key_is_on() -> bool:
    return bool(_C._dispatch_tls_is_dispatch_key_included(_KEY))


def _current_mode() -> "mode":
    """While the key is on. Autograd's threads inherit the key, and take the latest mode entered."""
    return (_by_thread.get(threading.get_ident()) or list(_by_thread.values())[-1]).mode


def unseen() -> AbstractContextManager[None]:
    """A block whose operators are PyTorch's own, and are hidden from every TorchDispatchMode."""
    guard: AbstractContextManager[None] = _C._ExcludeDispatchKeyGuard(_OURS_AND_PYTHONS)
    return guard


def _kernel(operator: Any, cover: Callable[[Call], object]) -> Callable[..., object]:
    name, schema = operator.overloadpacket.__name__, operator._schema.arguments
    names = [argument.name for argument in schema]
    defaults = {each.name: each.default_value for each in schema if each.default_value is not None}
    if "dtype" in defaults:  # which the schema holds as a number
        defaults["dtype"] = torch.int64

    def kernel(keyset: Any, *args: object, **kwargs: object) -> object:
        # A graph records PyTorch's operator, and a transform such as vmap calls it again.
        if _torch.is_traced():
            return operator.redispatch(keyset & _BELOW_OURS, *args, **kwargs)
        active = _current_mode()
        arguments = {**defaults, **dict(zip(names, args, strict=False)), **kwargs}
        try:
            return cover(Call(active, name, arguments))
        except PassedOn as passed_on:
            reason = None if isinstance(passed_on, DrawsNothing) else str(passed_on)
        with _C._ExcludeDispatchKeyGuard(_OURS):
            result = operator(*args, **kwargs)
        if reason:
            message = f"leaves {name} to PyTorch, since {reason}"
            active.warn_once(name, f"{message}. From here on, values may differ between machines")
        return result

    return kernel


def _register_kernels() -> list[object]:
    """The registrations last as long as the objects returned."""
    others = _C._dispatch_library("IMPL", "_", _KEY_NAME)
    others.fallback_fallthrough()
    # Higher-order operators, such as flex_attention, have a dispatcher of their own.
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(_KEY)
    for higher_order in torch._ops._higher_order_ops.values():
        higher_order.fallthrough(_KEY)
    library = torch.library.Library("aten", "IMPL", _KEY_NAME)
    for name, cover in OPERATORS.items():
        packet = getattr(torch.ops.aten, name)
        for overload in packet.overloads():
            operator = getattr(packet, overload)
            # The overloads left out call one of the others.
            if not {"names", "out0"} & {argument.name for argument in operator._schema.arguments}:
                kernel = torch.compiler.disable(_kernel(operator, cover))
                library.impl(operator, kernel, with_keyset=True)
    return [others, library]


def _in_this_mode(function: Callable[..., object]) -> Callable[..., object]:
    return _current_mode()(function) if _key_is_on() else function


def _follow_checkpoints() -> None:
    """A checkpoint runs its function again in `backward`, which may come after the mode has ended.
    It must then draw what it drew the first time, or the gradients are wrong."""
    frame, reentrant = checkpoint._CheckpointFrame, checkpoint.CheckpointFunction
    start_frame, forward = frame.__init__, reentrant.forward
    frame.__init__ = lambda self, run, *rest: start_frame(self, _in_this_mode(run), *rest)
    reentrant.forward = staticmethod(lambda ctx, run, *rest: forward(ctx, _in_this_mode(run), *rest))


def _follow_dtensor_factories() -> None:
    """`torch.distributed.tensor.randn` draws each rank's part as a plain tensor, which would make
    all the parts equal."""
    name = "torch.distributed.tensor" if torch.__version__ >= "2.5" else "torch.distributed._tensor"
    module = importlib.import_module(name).randn.__globals__
    make = module["_dtensor_init_helper"]

    def make_whole(draw: object, *args: object, **kwargs: object) -> object:
        like = {torch.rand: torch.rand_like, torch.randn: torch.randn_like}.get(draw)
        if like is None or not _key_is_on():
            return make(draw, *args, **kwargs)
        empty = make(torch.empty, *args, **kwargs)
        return like(empty, requires_grad=empty.requires_grad)

    module["_dtensor_init_helper"] = make_whole


@functools.cache
def _install() -> object:
    """Changes nothing for code outside a mode."""
    _follow_checkpoints()
    if torch.distributed.is_available():
        _follow_dtensor_factories()
    return _register_kernels()
