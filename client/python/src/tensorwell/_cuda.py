"""Opens CUDA IPC handles through the driver, which is loaded on first use."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_ubyte, c_void_p

from ._errors import UnavailableError

_LAZY_PEER_ACCESS = 1
_INVALID_CONTEXT = 201


class _Handle(ctypes.Structure):  # passed by value
    _fields_ = [("bytes", c_ubyte * 64)]


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as cause:
        raise UnavailableError(
            "the buffer is on a GPU, and NVIDIA's libcuda.so.1 cannot be loaded here; "
            'share with device="cpu"'
        ) from cause


def _call(name: str, *arguments: object) -> None:
    result = getattr(_driver(), name)(*arguments)
    if result != 0:
        text = c_char_p()
        _driver().cuGetErrorString(result, byref(text))
        reason = (text.value or b"unknown").decode()
        hint = "; share a PID namespace with the daemon" if result == _INVALID_CONTEXT else ""
        raise UnavailableError(f"{name} failed: {reason} (CUDA error {result}){hint}")


class Gpu:
    """A GPU's primary context, which PyTorch and CuPy use too. It is slow to make, so it stays."""

    def __init__(self, ordinal: int, device: c_int) -> None:
        self.ordinal = ordinal
        self._context = c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(self._context), device)

    @contextmanager
    def _current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _driver().cuCtxPopCurrent_v2(byref(c_void_p()))

    def open(self, handle: bytes) -> int:
        address, by_value = c_void_p(), _Handle.from_buffer_copy(handle)
        with self._current():
            _call("cuIpcOpenMemHandle_v2", byref(address), by_value, _LAZY_PEER_ACCESS)
        return address.value or 0

    def synchronize(self) -> None:
        with self._current():
            _call("cuCtxSynchronize")

    def close(self, address: int) -> None:
        with self._current():
            try:
                _call("cuCtxSynchronize")
            finally:
                _call("cuIpcCloseMemHandle", c_void_p(address))


@functools.cache
def find_gpu(uuid: bytes) -> Gpu:
    """By UUID, since each process numbers the GPUs in its own way."""
    count, device, found = c_int(), c_int(), (c_ubyte * 16)()
    _call("cuInit", 0)
    _call("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        _call("cuDeviceGet", byref(device), ordinal)
        _call("cuDeviceGetUuid_v2", found, device)
        if bytes(found) == uuid:
            return Gpu(ordinal, device)
    raise UnavailableError(
        "this process cannot see the buffer's GPU; check CUDA_VISIBLE_DEVICES, "
        'or share with device="cpu"'
    )
