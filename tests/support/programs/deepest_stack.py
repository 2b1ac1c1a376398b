"""Prints the KiB of stack that the self-test and the deepest fills take, with Python's own."""

import ctypes
import threading

import numpy as np

import tensorwell

SPEC = {
    "dtype": "float32",
    "dist": "zipf",
    "high": 1024,
    "distinct": "true",
    "sparsity": 0.5,
    "quant": "fp8",
}


def bytes_used():
    """A new stack is zeros, and grows down."""
    libc = ctypes.CDLL(None)
    libc.pthread_self.restype = ctypes.c_void_p
    attributes = ctypes.create_string_buffer(128)
    lowest, size = ctypes.c_void_p(), ctypes.c_size_t()
    libc.pthread_getattr_np(ctypes.c_void_p(libc.pthread_self()), attributes)
    libc.pthread_attr_getstack(attributes, ctypes.byref(lowest), ctypes.byref(size))
    return len(ctypes.string_at(lowest.value, size.value).lstrip(b"\0"))


def work():
    out = np.empty((1024, 256), np.float32).T
    tensorwell.fill(out, part="dequantized", **SPEC)
    tensorwell.verify(out, part="dequantized", **SPEC)
    print(bytes_used() // 1024)


threading.stack_size(1 << 20)
threading.Thread(target=work).start()
