"""All that a shared buffer holds, in this process and in the daemon."""

import ctypes
import os

from .._pages import map_shared, unmap
from .cuda import Gpu, find_gpu, refuse_after_fork
from .wire import Reply


class Lease:
    """Starts empty, before the request, so that it can be freed wherever `share` stops."""

    def __init__(self) -> None:
        self.buffer = 0  # the daemon's number for the buffer
        self.fd: int | None = None  # of host memory, until that is mapped
        self.gpu: Gpu | None = None
        self.address = ctypes.c_void_p()
        self.nbytes = 0
        self.is_closing = False  # `Buffer.close` is about to free it
        self._pid = os.getpid()

    def open(self, reply: Reply) -> None:
        """Brings the buffer into this process. An empty buffer gets no address."""
        self.nbytes = reply.nbytes
        if reply.gpu_uuid:
            refuse_after_fork()
            self.gpu = find_gpu(reply.gpu_uuid)
        if self.nbytes and self.gpu:
            self.gpu.open(reply.cuda_ipc_handle, self.address)
        elif self.nbytes:
            self.address.value = map_shared(self.fd, self.nbytes)
        self.close_fd()

    @property
    def is_open_on_gpu(self) -> bool:
        """Never in a forked child, where the import is the parent's."""
        return bool(self.gpu and self.address) and self._pid == os.getpid()

    def close_fd(self) -> None:
        fd, self.fd = self.fd, None
        if fd is not None:
            os.close(fd)

    def close_on_host(self) -> None:
        self.close_fd()
        if self.address.value and not self.gpu:
            unmap(self.address.value, self.nbytes)
