"""The mode in which PyTorch's random calls get Tensorwell's values."""

import sys
import warnings
from collections import deque
from collections.abc import Mapping
from contextlib import ContextDecorator
from typing import NamedTuple

import torch

from . import _mode_hooks, _spec, _torch
from ._errors import SpecError, bad_key, unwarned
from ._keys import Keys
from ._mode_calls import Keywords, PassedOn
from ._native import engine

KEPT_DRAWS = 1024
_CHOSEN_BY_THE_CALL = (
    *("shape", "dtype", "slice", "order", "format", "device"),
    *("generator", "seed", "seed_bytes", "stream", "name"),
)
_LIBRARIES = ("torch.", "tensorwell.", "contextlib")


class Draw(NamedTuple):
    """One tensor that the mode made, and the caller's line that asked for it."""

    keys: Keywords
    file: str
    line: int

    @property
    def url(self) -> str:
        return engine.url(self.keys)


class mode(ContextDecorator):  # noqa: N801 (named as torch.no_grad is)
    """Gives PyTorch's random calls Tensorwell's values, in a `with` block or a decorated function.

    After `torch.manual_seed(s)`, the k-th such call gives the same values on any CPU and CUDA GPU,
    and for a DTensor under any sharding. Like `torch.no_grad`, it holds for the calling thread.

    Another `seed` gives other values throughout. `randn` holds keys for each `torch.randn` and
    `randn_like`, as in `dict(dist="student_t", df=3)` or `"specials=nan,inf"`.

    >>> with mode() as recorded:
    ...     x = torch.randn(3)
    >>> torch.equal(x, tensorwell.torch.tensor(recorded.urls[-1]))
    True
    """

    def __init__(self, seed: int | str = 0, randn: Keys | str | None = None) -> None:
        self.seed = int(_spec.from_url(engine.url({"shape": (), "seed": seed}))["seed"])
        self.randn = _randn_keys(randn or {})
        self.draws: deque[Draw] = deque(maxlen=KEPT_DRAWS)
        self._warned: set[str] = set()

    @property
    def urls(self) -> list[str]:
        """The canonical URLs of the last 1,024 calls, oldest first."""
        return [draw.url for draw in list(self.draws)]

    def __enter__(self) -> "mode":
        _mode_hooks.enter(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _mode_hooks.leave(self)

    def fill(self, out: torch.Tensor, keys: Keywords, stream: int) -> None:
        keys["seed"], keys["stream"] = self.seed, stream
        token = unwarned.set(True)  # PyTorch would say nothing of randint(0, 1)
        try:
            _torch.fill(out, None, keys)
        except SpecError as refusal:
            raise PassedOn(refusal.message) from None
        finally:
            unwarned.reset(token)
        keys["shape"], keys["dtype"] = out.shape, out.dtype
        self.draws.append(Draw(keys, *_caller()))

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warnings.warn_explicit(f"tensorwell.torch.mode {message}", UserWarning, *_caller())


def _randn_keys(randn: object) -> _spec.Spec:
    if isinstance(randn, str):
        keys = _spec.keys_in_query(randn, "randn")
    elif isinstance(randn, Mapping):
        keys = _spec.encode(randn)
    else:
        raise bad_key("randn", f"must be a dict or a query, not {randn!r}")
    for key in _CHOSEN_BY_THE_CALL:
        if key in keys:
            raise bad_key(key, "cannot be among the keys for randn, since each call chooses it")
    sample = (128, 128)
    described = engine.describe({"dist": "normal", **keys, "shape": sample, "dtype": "float32"})
    if described[:2] != (sample, "float32"):
        raise bad_key("quant", "changes the shape or dtype of randn; add part=dequantized")
    return keys


def _caller() -> tuple[str, int]:
    """The innermost line that is neither PyTorch's nor this package's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
