"""What PyTorch or CuPy would do with the CUDA driver, for a client process of the tests."""

import ctypes
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path


def attempt(name, *arguments):
    return getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)


def call(name, *arguments):
    result = attempt(name, *arguments)
    assert result == 0, f"{name} gave {result}"


def is_loaded():
    return "libcuda.so" in Path("/proc/self/maps").read_text()


def retain(ordinal):
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), ordinal)
    return context


def set_device(ordinal):
    call("cuCtxSetCurrent", retain(ordinal))


def current_device():
    device = c_int()
    return None if attempt("cuCtxGetDevice", byref(device)) else device.value


def active_contexts():
    """The ordinals of the GPUs that have one."""
    count, active, ordinals = c_int(), c_int(), []
    call("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        call("cuDevicePrimaryCtxGetState", ordinal, byref(c_int()), byref(active))
        if active:
            ordinals.append(ordinal)
    return ordinals


def read(ordinal, address, size):
    copy = ctypes.create_string_buffer(size)
    call("cuCtxPushCurrent_v2", retain(ordinal))
    call("cuMemcpyDtoH_v2", copy, c_void_p(address), c_size_t(size))
    call("cuCtxPopCurrent_v2", None)
    call("cuDevicePrimaryCtxRelease_v2", ordinal)
    return copy.raw


@contextmanager
def graph_capture():
    """In the current context. It raises if the capture was broken."""
    call("cuStreamBeginCapture_v2", None, 0)
    yield
    call("cuStreamEndCapture", None, byref(c_void_p()))
