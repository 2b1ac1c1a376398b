"""Routes PyTorch's random operators to the thread's mode.

A spare dispatch key has a kernel for each random operator, and lets all others fall through at no
cost. A mode turns the key on for its thread. The alternative, a TorchDispatchMode, would send every
operator through Python, and change how some are computed.
"""

import functools
import importlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import _C
from torch._ops import OpOverload
from torch.utils import checkpoint

from . import _torch
from ._mode_calls import OPERATORS, Call, DrawsNothing, PassedOn

if TYPE_CHECKING:
    from ._mode import mode

_KEY_NAME = "DeferredInit"  # above autograd and tensor subclasses; PyTorch itself never uses it
_KEY = _C._parse_dispatch_key(_KEY_NAME)
_OURS = _C.DispatchKeySet(_KEY)
_BELOW_OURS = _C._dispatch_keyset_full_after(_KEY)
_INSTALLING = threading.Lock()


class _Thread(NamedTuple):
    modes: list["mode"]  # the innermost first
    inherited_key: bool  # as autograd's threads do, from the caller of `backward`


_threads: dict[int, _Thread] = {}


def enter(active: "mode") -> None:
    with _INSTALLING:
        _install()
    thread = _threads.setdefault(threading.get_ident(), _Thread([], _key_is_on()))
    thread.modes.insert(0, active)
    _C._dispatch_tls_set_dispatch_key_included(_KEY, True)


def leave(active: "mode") -> None:
    """It need not be the innermost: a fixture may hold a mode across several tests."""
    thread = _threads[threading.get_ident()]
    if len(thread.modes) == 1:
        del _threads[threading.get_ident()]
        _C._dispatch_tls_set_dispatch_key_included(_KEY, thread.inherited_key)
    else:
        thread.modes.remove(active)


def _key_is_on() -> bool:
    return bool(_C._dispatch_tls_is_dispatch_key_included(_KEY))


def _current_mode() -> "mode | None":
    """A thread that inherited the key takes the mode of the last thread to enter one."""
    thread = _threads.get(threading.get_ident())
    if thread is None and _threads and _key_is_on():
        thread = list(_threads.values())[-1]
    return thread.modes[0] if thread else None


def _kernel(operator: OpOverload, cover: Callable[[Call], object]) -> Callable[..., object]:
    name, schema = operator.overloadpacket.__name__, operator._schema.arguments
    names = [argument.name for argument in schema]
    defaults = {each.name: each.default_value for each in schema if each.default_value is not None}
    if "dtype" in defaults:  # which the schema holds as a number
        defaults["dtype"] = torch.int64

    def kernel(keyset: _C.DispatchKeySet, *args: object, **kwargs: object) -> object:
        active = _current_mode()
        # A graph records PyTorch's operator, and a transform such as vmap calls it again.
        if active is None or _torch.is_traced():
            return operator.redispatch(keyset & _BELOW_OURS, *args, **kwargs)
        arguments = defaults | kwargs
        for index, value in enumerate(args):
            arguments[names[index]] = value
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


def _binding_to_mode(method: Callable[..., object]) -> Callable[..., object]:
    """The method, with its function always run in the mode that was on when it was passed."""

    @functools.wraps(method)
    def binding(
        self: object, run: Callable[..., object], *args: object, **kwargs: object
    ) -> object:
        active = _current_mode()
        return method(self, active(run) if active else run, *args, **kwargs)

    return binding


def _follow_checkpoints() -> None:
    """A checkpoint runs its function again in `backward`, which may come after the mode has ended.
    It must then draw what it drew the first time, or the gradients are wrong."""
    frame, reentrant = checkpoint._CheckpointFrame, checkpoint.CheckpointFunction
    frame.__init__ = _binding_to_mode(frame.__init__)
    reentrant.forward = staticmethod(_binding_to_mode(reentrant.forward))


def _follow_dtensor_factories() -> None:
    """`torch.distributed.tensor.randn` draws each rank's part as a plain tensor, which would make
    all the parts equal."""
    module = importlib.import_module(_torch.DTENSOR_MODULE).randn.__globals__
    make = module["_dtensor_init_helper"]

    def make_whole(draw: object, *args: object, **kwargs: object) -> object:
        like = {torch.rand: torch.rand_like, torch.randn: torch.randn_like}.get(draw)
        if like is None or _current_mode() is None:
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
