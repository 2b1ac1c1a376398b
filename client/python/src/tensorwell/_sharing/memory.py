"""A buffer's memory in this process. Every view holds the memory, whose end frees the buffer."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._layout import Layout
from .._tables import DTYPES
from .channel import Channel, collect
from .lease import Lease


def _drop(channel: Channel, lease: Lease) -> None:
    # Python swallows Ctrl-C within a finalizer, so `close` waits for the daemon outside this one.
    channel.drop(lease, flush=not lease.is_closing)


class Memory:
    def __init__(self, channel: Channel) -> None:
        self.channel, self.lease = channel, Lease()
        self.moved_views: weakref.WeakSet[object] = weakref.WeakSet()
        self.finalizer = weakref.finalize(self, _drop, channel, self.lease)
        self.finalizer.atexit = False  # other exit handlers may still read a view

    @property
    def address(self) -> int:
        return self.lease.address.value or 0

    def give_up(self) -> None:
        """Frees memory that has no views, without waiting for a traceback to let go of it."""
        self.lease.is_closing = True
        self.finalizer()
        if self.lease.is_open_on_gpu:
            collect()
        self.channel.flush_after_failure()

    def opaque_array(self, layout: Layout, offset: int) -> NDArray[Any]:
        """A view with plain elements of the right size. On a GPU, nothing may read it."""
        size = DTYPES[layout.dtype].size
        typestr = "<c16" if size == 16 else f"<u{size}"
        if not self.address:
            return np.empty(layout.shape, typestr, layout.order)
        return np.asarray(_Exporter(self, layout.interface(self.address + offset, typestr)))


class _Exporter:
    """NumPy keeps this as the base of the array."""

    def __init__(self, memory: Memory, interface: dict[str, Any]) -> None:
        self.memory = memory
        self.__array_interface__ = interface
