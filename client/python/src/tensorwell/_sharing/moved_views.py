"""Notices when PyTorch takes a view out of a shared buffer.

To send a CPU tensor through `multiprocessing`, PyTorch moves it into shared memory of its own, in
the sender too. The tensor then keeps its old values through every refill.
"""

import sys
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

from .memory import Memory

_watched: weakref.WeakKeyDictionary[Memory, None] = weakref.WeakKeyDictionary()


def watch(memory: Memory) -> None:
    """Has `memory.moved_views` collect the storages that PyTorch moves out of the memory."""
    if "torch.multiprocessing.reductions" in sys.modules:
        _watched[memory] = None
        ForkingPickler.register(sys.modules["torch"].UntypedStorage, _reduce_storage)


def _reduce_storage(storage: Any) -> Any:  # noqa: ANN401 (this module does not import PyTorch)
    for reference in _watched.keyrefs():  # a copy, since a queue pickles on a thread of its own
        memory = reference()
        if memory and 0 <= storage.data_ptr() - memory.address < memory.lease.nbytes:
            memory.moved_views.add(storage)
    return sys.modules["torch.multiprocessing.reductions"].reduce_storage(storage)
