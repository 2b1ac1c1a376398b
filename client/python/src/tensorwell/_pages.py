"""Pages of host memory, through libc."""

import ctypes
import functools
import mmap
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import c_int, c_long, c_size_t, c_void_p
from typing import Any

from numpy.typing import NDArray

from ._errors import Error

_MAP_FAILED = c_void_p(-1).value
_MAP_NORESERVE = 0x4000  # on x86-64 and aarch64; the mmap module has it from Python 3.13
_MADV_POPULATE_WRITE = 23  # Linux 5.14; it changes no data
_WORTH_A_THREAD_BYTES = 32 << 20  # below this, malloc hands back pages that are already there
_STEP_BYTES = 4 << 20


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_long
    libc.mmap.restype = c_void_p
    libc.munmap.argtypes = c_void_p, c_size_t
    libc.madvise.argtypes = c_void_p, c_size_t, c_int
    return libc


def map_file(fd: int, nbytes: int, *, copy_on_write: bool) -> int:
    """Before Python 3.13, the mmap module would keep a descriptor open for each mapping."""
    flags = mmap.MAP_PRIVATE | _MAP_NORESERVE if copy_on_write else mmap.MAP_SHARED
    access = mmap.PROT_READ | mmap.PROT_WRITE
    address: int = _libc().mmap(None, nbytes, access, flags, fd, 0)
    if address == _MAP_FAILED:
        raise Error(f"cannot map the buffer: {os.strerror(ctypes.get_errno())}")
    return address


def unmap(address: int, nbytes: int) -> None:
    _libc().munmap(address, nbytes)


def _populate(array: NDArray[Any], done: threading.Event) -> None:
    start, end = array.ctypes.data, array.ctypes.data + array.nbytes
    for at in range(start + -start % mmap.PAGESIZE, end, _STEP_BYTES):
        if done.is_set() or _libc().madvise(at, min(_STEP_BYTES, end - at), _MADV_POPULATE_WRITE):
            return


@contextmanager
def faulted_ahead(array: NDArray[Any]) -> Iterator[None]:
    """While the block fills a contiguous array, another thread takes its page faults, which in
    new memory can cost as much as the network."""
    if sys.platform != "linux" or array.nbytes < _WORTH_A_THREAD_BYTES:
        yield
        return
    done = threading.Event()
    thread = threading.Thread(target=_populate, args=(array, done), daemon=True)
    with suppress(RuntimeError):  # no more threads, or the interpreter is exiting
        thread.start()
    try:
        yield
    finally:
        done.set()
        if thread.is_alive():
            thread.join()
