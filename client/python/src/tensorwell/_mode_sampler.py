"""What a mode holds while it runs: its settings, its streams, and a record of its draws."""

import sys
import warnings
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import torch

from . import _spec, _torch
from ._errors import bad_key, unwarned
from ._mode_streams import Streams
from ._native import engine

Keywords = dict[str, object]

KEPT_DRAWS = 1024
_CHOSEN_BY_THE_CALL = (
    *("shape", "dtype", "slice", "order", "format", "device"),
    *("generator", "seed", "seed_bytes", "stream", "name"),
)
_REWOUND_GPU = (
    "draws from the CPU's generator, so rewinding only the GPU's repeats nothing."
    " Use torch.manual_seed or torch.random.fork_rng"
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


class Sampler:
    def __init__(self, seed: object, randn: object) -> None:
        # The canonical URL has the number, however it was spelled, and draws it if it is random.
        self.seed = _spec.seed_in(engine.url({"shape": (), "seed": seed}))
        self.randn = _randn_keys(randn or {})
        self.streams = Streams(lambda: self.warn_once("rewound GPU", _REWOUND_GPU))
        self.draws: deque[Draw] = deque(maxlen=KEPT_DRAWS)
        self._warned: set[str] = set()

    def fill(self, out: torch.Tensor, keys: Keywords, stream: int) -> None:
        spec = {**keys, "seed": self.seed, "stream": stream}
        token = unwarned.set(True)  # PyTorch would say nothing of randint(0, 1)
        try:
            _torch.fill(out, None, spec)
        finally:
            unwarned.reset(token)
        spec["shape"], spec["dtype"] = out.shape, out.dtype
        self.draws.append(Draw(spec, *_caller()))

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            self.warn(UserWarning(f"tensorwell.torch.mode {message}"), *_caller())

    def warn(self, warning: Warning, file: str, line: int) -> None:
        warnings.warn_explicit(warning, UserWarning, file, line)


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
