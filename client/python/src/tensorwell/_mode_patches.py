"""The parts of PyTorch that would go wrong under a mode. Outside one, a patch changes nothing.

Most concern checkpoints. A checkpoint runs its function again in `backward`, when a mode may have
ended or begun. The function must draw what it first drew, or the gradients are wrong.
"""

# mypy: allow-untyped-decorators

import functools
import importlib
from collections.abc import Callable

import torch
from torch._C import DispatchKey
from torch._prims import rng_prims
from torch.autograd.function import BackwardCFunction
from torch.utils.checkpoint import _CheckpointFrame

from . import _mode_hooks, _torch
from ._mode_sampler import Sampler

_Function = Callable[..., object]
_FORWARD_SAMPLER = "_tensorwell_sampler"

# Dynamo would trace the patches when compiled code calls `backward`. It may trace what they run.
_untraced = functools.partial(torch.compiler.disable, recursive=False)
current_sampler, enter, leave = map(
    torch.compiler.disable, (_mode_hooks.current_sampler, _mode_hooks.enter, _mode_hooks.leave)
)


def patch() -> None:
    _follow_checkpoint_frames()
    _follow_autograd_functions()
    _leave_compiled_generator_states()
    if torch.distributed.is_available():
        _follow_dtensor_factories()


@_untraced
def _run_under(
    sampler: Sampler | None, function: _Function, /, *args: object, **kwargs: object
) -> object:
    if sampler is current_sampler():
        return function(*args, **kwargs)
    enter(sampler)
    try:
        return function(*args, **kwargs)
    finally:
        leave(sampler)


def _follow_checkpoint_frames() -> None:
    """A frame holds the function of a checkpoint that is not reentrant."""

    @_untraced
    def store(frame: object, function: _Function) -> None:
        vars(frame).update({"recompute_fn": function, _FORWARD_SAMPLER: current_sampler()})

    @_untraced
    def load(frame: object) -> _Function:
        sampler = vars(frame).get(_FORWARD_SAMPLER)
        return functools.partial(_run_under, sampler, vars(frame)["recompute_fn"])

    _CheckpointFrame.recompute_fn = property(load, store)


def _follow_autograd_functions() -> None:
    """A reentrant checkpoint, PyTorch's or a framework's own, is an autograd.Function. So a
    Function's backward runs in the mode of its forward. If there was none, the caller's mode holds,
    except in a checkpoint, which only its name gives away."""

    @_untraced
    def start(ctx: object) -> None:
        if sampler := current_sampler():
            setattr(ctx, _FORWARD_SAMPLER, sampler)

    def following(backward: _Function) -> _Function:
        def run(ctx: object, *gradients: object) -> object:
            sampler = getattr(ctx, _FORWARD_SAMPLER, None)
            if sampler or "Checkpoint" in type(ctx).__name__:
                return _run_under(sampler, backward, ctx, *gradients)
            return backward(ctx, *gradients)

        return run

    BackwardCFunction.__init__ = start
    BackwardCFunction.apply = _untraced(following(BackwardCFunction.apply))


def _leave_compiled_generator_states() -> None:
    """Compiled checkpoints and DTensors draw through these operators. On a GPU they set only that
    GPU's generator, which does not choose the mode's stream. So PyTorch draws, in both passes."""
    names = "run_and_save_rng_state", "run_with_rng_state", "graphsafe_run_with_rng_state"
    for name in *names, "run_dtensor_rng_op":
        if operator := getattr(rng_prims, name, None):  # older versions lack some
            kernels = operator.py_kernels
            for key in kernels.keys() & {
                DispatchKey.BackendSelect,
                DispatchKey.CPU,
                DispatchKey.CUDA,
            }:
                kernels[key] = functools.partial(_run_under, None, kernels[key])
            operator._dispatch_cache.clear()


def _follow_dtensor_factories() -> None:
    """`torch.distributed.tensor.randn` draws each rank's part as a plain tensor, which would make
    all the parts equal."""
    module = importlib.import_module(_torch.DTENSOR_MODULE).randn.__globals__
    make = module["_dtensor_init_helper"]

    def make_whole(draw: object, *args: object, **kwargs: object) -> object:
        like = {torch.rand: torch.rand_like, torch.randn: torch.randn_like}.get(draw)
        if like is None or current_sampler() is None:
            return make(draw, *args, **kwargs)
        empty = make(torch.empty, *args, **kwargs)
        return like(empty, requires_grad=empty.requires_grad)

    module["_dtensor_init_helper"] = make_whole
