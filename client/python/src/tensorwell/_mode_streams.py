"""Takes each call's `stream` from one of PyTorch's generators, so that whatever seeds, saves or
restores a generator does so for the mode too."""

import threading

import torch
from torch import _C

from ._local import tensor

_STREAMS = 2**63 - 1
# Without these keys an operator is PyTorch's own, and no mode or transform sees it.
_ABOVE_KERNELS = _C._dispatch_keyset_full() - _C._dispatch_keyset_full_after(_C.DispatchKey.Python)
_scratch = threading.local()  # a new tensor would double the time of a draw


def next_stream(out: torch.Tensor, generator: torch.Generator | None) -> int:
    """By default from the CPU's generator, wherever `out` is, since every machine has one."""
    if generator is None and out.is_cuda:
        default = torch.cuda.default_generators[out.get_device()]
        if default.initial_seed() != torch.initial_seed():  # as after torch.cuda.manual_seed
            generator = default
    if generator is not None and generator.device.type == "cuda":
        return _next_of_gpu(generator)
    with _C._ExcludeDispatchKeyGuard(_ABOVE_KERNELS):
        if not hasattr(_scratch, "number"):
            _scratch.number = torch.empty((), dtype=torch.int64, device="cpu")
        stream: int = _scratch.number.random_(_STREAMS, generator=generator).item()
    return stream


def _next_of_gpu(generator: torch.Generator) -> int:
    """A GPU's generator gives what the CPU's would from the same seed. Its offset keeps count."""
    index = generator.get_offset() // 4  # PyTorch's offsets are multiples of 4
    generator.set_offset(4 * (index + 1))
    keys = {"generator": "torch-cpu", "seed": generator.initial_seed(), "dist": "randint"}
    keys |= {"high": _STREAMS, "shape": index + 1, "slice": index}
    return int(tensor(**keys))
