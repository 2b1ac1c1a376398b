"""The parts of PyTorch that would go wrong under a mode. Outside one, a patch changes nothing."""

import importlib
from collections.abc import Callable

import torch
from torch.utils import checkpoint

from . import _torch
from ._mode_hooks import current_session, enter, leave


def patch() -> None:
    _keep_first_session(checkpoint._CheckpointFrame, "recompute_fn")
    _keep_first_session(checkpoint.CheckpointFunction._backward_cls, "run_function")
    if torch.distributed.is_available():
        _follow_dtensor_factories()


def _keep_first_session(holder: type, name: str) -> None:
    """A checkpoint stores its function under this name, and runs it again in `backward`. By then a
    mode may have ended or begun, but the function must draw what it first drew."""

    def store(self: object, function: Callable[..., object]) -> None:
        vars(self).update({name: function, "tensorwell_session": current_session()})

    def load(self: object) -> object:
        function, session = vars(self)[name], vars(self).get("tensorwell_session")

        def run(*args: object, **kwargs: object) -> object:
            enter(session)
            try:
                return function(*args, **kwargs)
            finally:
                leave(session)

        return function if session is current_session() else run

    setattr(holder, name, property(load, store))


def _follow_dtensor_factories() -> None:
    """`torch.distributed.tensor.randn` draws each rank's part as a plain tensor, which would make
    all the parts equal."""
    module = importlib.import_module(_torch.DTENSOR_MODULE).randn.__globals__
    make = module["_dtensor_init_helper"]

    def make_whole(draw: object, *args: object, **kwargs: object) -> object:
        like = {torch.rand: torch.rand_like, torch.randn: torch.randn_like}.get(draw)
        if like is None or current_session() is None:
            return make(draw, *args, **kwargs)
        empty = make(torch.empty, *args, **kwargs)
        return like(empty, requires_grad=empty.requires_grad)

    module["_dtensor_init_helper"] = make_whole
