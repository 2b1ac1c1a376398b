"""Routes PyTorch's random operators to the thread's mode.

A spare dispatch key has a kernel for each random operator, and lets all others fall through at no
cost. A mode turns the key on for its thread. The alternative, a TorchDispatchMode, would send every
operator through Python, and change how some are computed.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import _C
from torch._ops import OpOverload

from . import _torch
from ._errors import SpecError
from ._mode_calls import OPERATORS, Call, DrawsNothing, PassedOn
from ._mode_sampler import Sampler

_KEY_NAME = "DeferredInit"  # above autograd and tensor subclasses; PyTorch itself never uses it
_KEY = _C._parse_dispatch_key(_KEY_NAME)
_OURS = _C.DispatchKeySet(_KEY)
_BELOW_OURS = _C._dispatch_keyset_full_after(_KEY)


class _Thread(NamedTuple):
    samplers: list[Sampler | None]  # the innermost first. None suspends the others
    inherited_key: bool  # as autograd's threads do, from the caller of `backward`


_threads: dict[int, _Thread] = {}


def enter(sampler: Sampler | None) -> None:
    thread = _threads.setdefault(threading.get_ident(), _Thread([], _key_is_on()))
    thread.samplers.insert(0, sampler)
    _C._dispatch_tls_set_dispatch_key_included(_KEY, True)


def leave(sampler: Sampler | None) -> None:
    thread = _threads[threading.get_ident()]
    if len(thread.samplers) == 1:
        del _threads[threading.get_ident()]
        _C._dispatch_tls_set_dispatch_key_included(_KEY, thread.inherited_key)
    else:
        thread.samplers.remove(sampler)


def _key_is_on() -> bool:
    return bool(_C._dispatch_tls_is_dispatch_key_included(_KEY))


def current_sampler() -> Sampler | None:
    """A thread that inherited the key takes that of the last thread to enter a mode."""
    thread = _threads.get(threading.get_ident())
    if thread is None and _threads and _key_is_on():
        thread = list(_threads.values())[-1]
    return thread.samplers[0] if thread else None


def _kernel(operator: OpOverload, cover: Callable[[Call], object]) -> Callable[..., object]:
    name, schema = operator.overloadpacket.__name__, operator._schema.arguments
    names = [argument.name for argument in schema]
    defaults = {each.name: each.default_value for each in schema if each.default_value is not None}
    if "dtype" in defaults:  # which the schema holds as a number
        defaults["dtype"] = torch.int64

    def kernel(keyset: _C.DispatchKeySet, *args: object, **kwargs: object) -> object:
        sampler = current_sampler()
        # A graph records PyTorch's operator, and a transform such as vmap calls it again.
        if sampler is None or _torch.is_traced():
            return operator.redispatch(keyset & _BELOW_OURS, *args, **kwargs)
        arguments = defaults | kwargs
        for index, value in enumerate(args):
            arguments[names[index]] = value
        try:
            return cover(Call(sampler, name, arguments))
        except (PassedOn, SpecError) as passed_on:
            reason = None if isinstance(passed_on, DrawsNothing) else str(passed_on)
        with _C._ExcludeDispatchKeyGuard(_OURS):
            result = operator(*args, **kwargs)
        if reason:
            message = f"leaves {name} to PyTorch, since {reason}"
            sampler.warn_once(name, f"{message}. From here on, values may differ between machines")
        return result

    return kernel


def register_kernels() -> list[object]:
    """The registrations last as long as the objects returned."""
    others = _C._dispatch_library("IMPL", "_", _KEY_NAME)
    others.fallback_fallthrough()
    # Higher-order operators, such as flex_attention, have a dispatcher of their own.
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(_KEY)
    for higher_order in torch._ops._higher_order_ops.values():
        higher_order.fallthrough(_KEY)
    library = torch.library.Library("aten", "IMPL", _KEY_NAME)
    for name, cover in OPERATORS.items():
        packet = getattr(torch.ops.aten, name, None)  # older versions lack a few
        for overload in packet.overloads() if packet else ():
            operator = getattr(packet, overload)
            # The overloads left out call one of the others.
            if not {"names", "out0"} & {argument.name for argument in operator._schema.arguments}:
                kernel = torch.compiler.disable(_kernel(operator, cover))
                library.impl(operator, kernel, with_keyset=True)
    return [others, library]
