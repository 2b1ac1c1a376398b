"""Takes each call's `stream` from one of PyTorch's generators, so that whatever seeds, saves or
restores a generator does so for the mode too."""

import functools
import threading
from collections.abc import Callable

import torch
from torch import _C

from ._local import tensor

_STREAMS = 2**63 - 1
_REMEMBERED = 2**16
# Without these keys an operator is PyTorch's own, and no mode or transform sees it.
_ABOVE_KERNELS = _C._dispatch_keyset_full() - _C._dispatch_keyset_full_after(_C.DispatchKey.Python)
_scratch = threading.local()  # a new tensor would double the time of a draw


class Streams:
    """A stream depends on the generators' states alone, so restoring them repeats it. By default it
    is the CPU generator's, wherever the tensor is, since every machine has one.

    `warn` is called if code rewinds only a GPU's generator, which then repeats nothing."""

    def __init__(self, warn: Callable[[], None]) -> None:
        self._warn = warn
        # Each holds what was used since the CPU's generator last went back.
        self._drawn: set[int] = set()
        self._gpu_states: set[tuple[int, int, int]] = set()

    def next(self, out: torch.Tensor, generator: torch.Generator | None) -> int:
        if generator is not None:
            return _next_of(generator)
        if not out.is_cuda:
            return self._next_of_cpu()
        gpu = out.get_device()
        generator = torch.cuda.default_generators[gpu]
        if generator.initial_seed() != torch.initial_seed():  # as after torch.cuda.manual_seed
            return _next_of(generator)
        stream = self._next_of_cpu()
        state = gpu, generator.initial_seed(), _advance(generator)
        if state in self._gpu_states:
            self._warn()
        self._gpu_states.add(state)
        return stream

    def _next_of_cpu(self) -> int:
        stream = _next_of(torch.default_generator)
        is_reseeded = bool(self._gpu_states) and stream == _stream_at(torch.initial_seed(), 0)
        if is_reseeded or stream in self._drawn or len(self._drawn) >= _REMEMBERED:
            self._drawn.clear()
            self._gpu_states.clear()
        self._drawn.add(stream)
        return stream


def _next_of(generator: torch.Generator) -> int:
    """A GPU's generator gives what a CPU's would from the same seed."""
    if generator is not torch.default_generator and generator.device.type == "cuda":
        return _stream_at(generator.initial_seed(), _advance(generator))
    with _C._ExcludeDispatchKeyGuard(_ABOVE_KERNELS):
        if not hasattr(_scratch, "number"):
            _scratch.number = torch.empty((), dtype=torch.int64, device="cpu")
        stream: int = _scratch.number.random_(_STREAMS, generator=generator).item()
    return stream


def _advance(generator: torch.Generator) -> int:
    """Counts a call in a GPU generator's offset, and gives the count before it."""
    index: int = generator.get_offset() // 4  # PyTorch's offsets are multiples of 4
    generator.set_offset(4 * (index + 1))
    return index


@functools.lru_cache(maxsize=16)
def _stream_at(seed: int, index: int) -> int:
    """Of a CPU generator with this seed."""
    stream = tensor(
        index + 1, slice=index, generator="torch-cpu", seed=seed, dist="randint", high=_STREAMS
    )
    return int(stream)
