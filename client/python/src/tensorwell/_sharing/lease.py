"""All that a shared buffer holds, in this process and in the daemon."""

import ctypes
import errno
import os

from .._errors import Error
from .._pages import map_file, unmap
from .cuda import Gpu, find_gpu, refuse_after_fork
from .wire import Reply


class Lease:
    """Starts empty, before the request, so that it can be freed wherever `share` stops."""

    def __init__(self) -> None:
        self.buffer = 0  # the daemon's number for the buffer
        self.fd: int | None = None  # the reply's memfd, until the lease is open
        self.gpu: Gpu | None = None
        self.address = ctypes.c_void_p()
        self.nbytes = 0
        self.is_closing = False  # its owner's `close` is about to free it
        self._pid = os.getpid()

    def _received_fd(self) -> int:
        # The kernel drops a descriptor that does not fit in the process's table.
        if self.fd is None:
            raise Error(f"cannot map the buffer: {os.strerror(errno.EMFILE)}")
        return self.fd

    def read_table(self, reply: Reply) -> bytes:
        """A checkpoint's. Call it before `open`."""
        if not reply.table_bytes:
            return b""
        return os.pread(self._received_fd(), reply.table_bytes, reply.table_offset)

    def open(self, reply: Reply, *, copy_on_write: bool = False) -> None:
        """Brings the buffer into this process. An empty buffer gets no address."""
        self.nbytes = reply.nbytes
        if reply.gpu_uuid:
            refuse_after_fork()
            self.gpu = find_gpu(reply.gpu_uuid)
        if self.nbytes and self.gpu:
            self.gpu.open(reply.cuda_ipc_handle, self.address)
        elif self.nbytes:
            fd = self._received_fd()
            self.address.value = map_file(fd, self.nbytes, copy_on_write=copy_on_write)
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
