"""Sends itself SIGINT from another thread once a huge fill has begun.

The array is one 64 MiB file, mapped many times side by side, and then a page of its own.
"""

import ctypes
import mmap
import os
import signal
import tempfile
import threading
import time

import numpy as np

import tensorwell

WINDOW, WINDOWS = 64 << 20, 512
MAP_FIXED, MAP_NORESERVE = 0x10, 0x4000

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long
size, access = WINDOW * WINDOWS + mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE
memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE)
out = np.frombuffer(memory, np.float64)
with tempfile.TemporaryFile() as file:
    file.truncate(WINDOW)
    for address in range(out.ctypes.data, out.ctypes.data + WINDOW * WINDOWS, WINDOW):
        flags = mmap.MAP_SHARED | MAP_FIXED
        assert libc.mmap(address, WINDOW, access, flags, file.fileno(), 0) == address


def interrupt() -> None:
    while out[0] == 0:
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)


signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
threading.Thread(target=interrupt).start()
try:
    tensorwell.fill(out, dist="normal")
except KeyboardInterrupt:
    assert out[-1] == 0
    print("interrupted")
