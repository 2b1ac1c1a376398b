"""A buffer's memory in this process. Every view holds it, and its end releases the buffer."""

import contextlib
import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._channel import Channel
from ._cuda import Gpu, find_gpu
from ._errors import UnavailableError
from ._layout import DTYPES, Layout
from ._pages import map_shared, unmap
from ._wire import Reply


def _free(channel: Channel, reply: Reply, gpu: Gpu | None, address: int, pid: int) -> None:
    """The import closes first: freeing memory that is still open elsewhere is undefined in CUDA."""
    if address and not gpu:
        unmap(address, reply.nbytes)
    elif address and gpu and pid == os.getpid():  # CUDA does not survive a fork
        with contextlib.suppress(UnavailableError):  # a failed context has nothing left to close
            gpu.close(address)
    channel.release(reply.buffer)


class Memory:
    def __init__(self, channel: Channel, reply: Reply, fd: int | None) -> None:
        """Takes over the buffer and the descriptor, also when it fails."""
        self.address = 0
        try:
            self.gpu = find_gpu(reply.gpu_uuid) if reply.gpu_uuid else None
            if reply.nbytes and self.gpu:
                self.address = self.gpu.open(reply.cuda_ipc_handle)
            elif reply.nbytes:
                self.address = map_shared(fd, reply.nbytes)
        except BaseException:
            channel.release(reply.buffer)
            raise
        finally:
            if fd is not None:
                os.close(fd)
        self.finalizer = weakref.finalize(
            self, _free, channel, reply, self.gpu, self.address, os.getpid()
        )
        self.finalizer.atexit = False  # views may be in use until the very end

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
