"""Reproducible random tensors, made in this process, or by a Tensorwell daemon."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._client import Client
from ._download import Fetched
from ._errors import (
    BusyError,
    DeniedError,
    Error,
    SpecError,
    SpecWarning,
    TransportError,
    UnavailableError,
)
from ._keys import Dist, Keys
from ._local import fill, tensor, url
from ._sharing.buffer import Buffer, share
from ._sharing.channel import collect
from ._sharing.checkpoint import Checkpoint, CheckpointTensor, share_checkpoint
from ._verify import verify

__version__ = "2.0.0"

__all__ = [
    "Buffer",
    "BusyError",
    "Checkpoint",
    "CheckpointTensor",
    "Client",
    "DeniedError",
    "Dist",
    "Error",
    "Fetched",
    "Keys",
    "SpecError",
    "SpecWarning",
    "TransportError",
    "UnavailableError",
    "collect",
    "fill",
    "share",
    "share_checkpoint",
    "tensor",
    "url",
    "verify",
]

if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        """`tensorwell.torch` imports PyTorch, so it is loaded at its first use."""
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
