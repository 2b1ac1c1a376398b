"""A buffer's memory in this process. Every view holds it, and its end releases the buffer."""

import contextlib
import ctypes
import errno
import functools
import mmap
import os
import weakref
from ctypes import c_int, c_long, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._channel import Channel
from ._cuda import Gpu, find_gpu
from ._errors import Error, UnavailableError
from ._layout import DTYPES, Layout
from ._wire import Reply

_MAP_FAILED = c_void_p(-1).value


@functools.cache
def _libc() -> ctypes.CDLL:
    """Before Python 3.13, the mmap module keeps a descriptor open for each mapping."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_long
    libc.mmap.restype = c_void_p
    libc.munmap.argtypes = c_void_p, c_size_t
    return libc


def _map(fd: int | None, nbytes: int) -> int:
    if fd is None:  # the kernel drops one that does not fit in the table
        raise Error(f"cannot map the buffer: {os.strerror(errno.EMFILE)}")
    access = mmap.PROT_READ | mmap.PROT_WRITE
    address: int = _libc().mmap(None, nbytes, access, mmap.MAP_SHARED, fd, 0)
    if address == _MAP_FAILED:
        raise Error(f"cannot map the buffer: {os.strerror(ctypes.get_errno())}")
    return address


def _free(channel: Channel, reply: Reply, gpu: Gpu | None, address: int, pid: int) -> None:
    """The import closes first: freeing memory that is still open elsewhere is undefined in CUDA."""
    if address and not gpu:
        _libc().munmap(address, reply.nbytes)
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
                self.address = _map(fd, reply.nbytes)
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
