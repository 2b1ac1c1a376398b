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
from ._mode_calls import Keys, PassedOn
from ._native import engine

KEPT_DRAWS = 1024
_STREAMS = 2**63 - 1
_CHOSEN_BY_THE_CALL = (
    *("shape", "dtype", "slice", "order", "format", "device"),
    *("generator", "seed", "seed_bytes", "stream", "name"),
)
_LIBRARIES = ("torch.", "tensorwell.", "contextlib")


class Draw(NamedTuple):
    """One tensor that the mode made, and the caller's line that asked for it."""

    keys: Keys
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

    def __init__(self, seed: int | str = 0, randn: Mapping[str, object] | str | None = None) -> None:
        self.seed = _spec.seed_in(engine.url({"shape": (), "seed": seed}))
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
        _mode_hooks.leave()

    def fill(self, out: torch.Tensor, keys: Keys, generator: torch.Generator | None) -> None:
        """Fills `out` from the generator's next stream."""
        keys["seed"], keys["stream"] = self.seed, _next_stream(out, generator)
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


def _randn_keys(randn: Mapping[str, object] | str) -> _spec.Spec:
    keys = _spec.keys_in_query(randn, "randn") if isinstance(randn, str) else _spec.encode(randn)
    for key in _CHOSEN_BY_THE_CALL:
        if key in keys:
            raise bad_key(key, "cannot be among the keys for randn: the call and the mode choose it")
    sample = (128, 128)
    described = engine.describe({"dist": "normal", **keys, "shape": sample, "dtype": "float32"})
    if described[:2] != (sample, "float32"):
        raise bad_key("quant", "changes the shape or dtype of randn; add part=dequantized")
    return keys


def _next_stream(out: torch.Tensor, generator: torch.Generator | None) -> int:
    """The next number of a CPU generator, since every machine has one. A GPU's generator stands for
    the CPU generator of the same seed, and counts the numbers in its offset."""
    if generator is None and out.is_cuda:
        default = torch.cuda.default_generators[out.get_device()]
        if default.initial_seed() != torch.initial_seed():  # as after torch.cuda.manual_seed
            generator = default
    if generator is None or generator.device.type == "cpu":
        with _mode_hooks.unseen():
            return int(torch.randint(_STREAMS, (), generator=generator, device="cpu"))
    index = generator.get_offset() // 4  # PyTorch's offsets are multiples of 4
    generator.set_offset(4 * (index + 1))
    keys = {"generator": "torch-cpu", "dist": "randint", "high": _STREAMS}
    keys |= {"seed": generator.initial_seed(), "shape": index + 1, "slice": index}
    return int(_torch.new_tensor(keys, torch.device("cpu")))


def _caller() -> tuple[str, int]:
    """The innermost line that is neither PyTorch's nor this package's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
