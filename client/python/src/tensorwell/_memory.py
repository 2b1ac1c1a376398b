"""A buffer's memory in this process. Every view holds it, and its end releases the buffer."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._channel import Channel, channel_to, collect
from ._errors import TransportError
from ._layout import DTYPES, Layout
from ._lease import Lease
from ._wire import Reply


def free_when_dead(channel: Channel, lease: Lease) -> None:
    """Has the death of the lease's memory free it there and then, not at the next request."""

    def free(_: object) -> None:
        channel.dropped.add(lease)
        lease.watcher = None
        channel.flush(wait=False)

    memory = lease()
    if memory is not None:
        lease.watcher = weakref.ref(memory, free)


class Memory:
    """Empty until `acquire`, so that the caller can `give_up` wherever that stops."""

    channel: Channel

    def __init__(self) -> None:
        self.address = 0
        self.lease: Lease | None = None
        self.moved_views: weakref.WeakSet[object] = weakref.WeakSet()

    def acquire(self, path: str, query: str) -> Reply:
        while True:
            self.channel, was_kept = channel_to(path)
            self.lease = lease = Lease(self, self.channel.dropped.add)
            free_when_dead(self.channel, lease)
            try:
                reply = self.channel.share(lease, query)
            except TransportError:
                if not was_kept:  # else the daemon may have restarted since its last use
                    raise
                self.give_up()
            else:
                self.address = lease.open(reply)
                return reply

    def give_up(self) -> None:
        """Frees memory that has no views, without waiting for a traceback to let go of it."""
        lease = self.lease
        if lease is None:
            return
        self.channel.dropped.add(lease)
        self.lease = lease.watcher = None
        if lease.is_open_on_gpu:
            collect()
        self.channel.flush_after_failure()

    def opaque_array(self, layout: Layout) -> NDArray[Any]:
        """A view with plain elements of the right size. On a GPU, nothing may read it."""
        size = DTYPES[layout.dtype].size
        typestr = "<c16" if size == 16 else f"<u{size}"
        if not self.address:
            return np.empty(layout.shape, typestr, layout.order)
        return np.asarray(_Exporter(self, layout.interface(self.address, typestr)))


class _Exporter:
    """NumPy keeps this as the base of the array."""

    def __init__(self, memory: Memory, interface: dict[str, Any]) -> None:
        self.memory = memory
        self.__array_interface__ = interface
