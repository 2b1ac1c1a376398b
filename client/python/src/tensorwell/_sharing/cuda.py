"""NVIDIA's driver, which is loaded on first use: this process's GPUs, and CUDA IPC handles."""

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_ubyte, c_void_p
from uuid import UUID

from .._errors import UnavailableError

_LIBRARY = "libcuda.so.1"
_LAZY_PEER_ACCESS = 1
_NOT_INITIALIZED = 3
_INVALID_CONTEXT = 201
_STREAM_CAPTURE_UNSUPPORTED = 900

_INSTEAD_OF_FORK = 'start it with multiprocessing\'s "spawn" instead, or share with device="cpu"'
_HINTS = {
    # cuInit's answer where other code started CUDA before a fork.
    _NOT_INITIALIZED: "; if this process was forked from one that had started CUDA, "
    + _INSTEAD_OF_FORK,
    _INVALID_CONTEXT: "; share a PID namespace with the daemon",
}

_running_in: int | None = None  # the process in which CUDA was seen to run


class _Handle(ctypes.Structure):  # passed by value
    _fields_ = [("bytes", c_ubyte * 64)]


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(_LIBRARY)
    except OSError as cause:
        raise UnavailableError(
            f"the buffer is on a GPU, and NVIDIA's {_LIBRARY} cannot be loaded here; "
            'share with device="cpu"'
        ) from cause


@functools.cache
def _loaded_driver() -> ctypes.CDLL:
    """Raises OSError unless something has loaded it already."""
    return ctypes.CDLL(_LIBRARY, os.RTLD_NOLOAD)


def is_lost_to_fork() -> bool:
    """Whether this module saw CUDA running in a process that this one was forked from."""
    return _running_in not in (None, os.getpid())


def refuse_after_fork() -> None:
    if is_lost_to_fork():
        raise UnavailableError(
            "the buffer is on a GPU, and this process was forked from one that had started CUDA; "
            + _INSTEAD_OF_FORK
        )


def _call(name: str, *arguments: object) -> None:
    refuse_after_fork()
    result = getattr(_driver(), name)(*arguments)
    if result != 0:
        text = c_char_p()
        _driver().cuGetErrorString(result, byref(text))
        reason, hint = (text.value or b"unknown").decode(), _HINTS.get(result, "")
        raise UnavailableError(f"{name} failed: {reason} (CUDA error {result}){hint}")


def is_running() -> bool:
    """Whether anything in this process has initialised CUDA. Asking loads and starts nothing."""
    global _running_in
    if _running_in is None:
        try:
            _loaded_driver()
            _call("cuDeviceGetCount", byref(c_int()))  # fails before cuInit
        except (OSError, UnavailableError):
            return False
        _running_in = os.getpid()
    return _running_in == os.getpid()


def _devices() -> list[int]:
    """The driver's handles, by ordinal. This starts CUDA, which makes no context."""
    global _running_in
    _call("cuInit", 0)
    _running_in = os.getpid()
    count, device, devices = c_int(), c_int(), []
    _call("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        _call("cuDeviceGet", byref(device), ordinal)
        devices.append(device.value)
    return devices


def _uuid_of(device: int) -> bytes:
    uuid = (c_ubyte * 16)()
    _call("cuDeviceGetUuid_v2", uuid, device)
    return bytes(uuid)


def _current_ordinal(devices: list[int]) -> int:
    # Ask PyTorch first, since it makes its device's context current only when it needs to.
    torch_cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if torch_cuda is not None and torch_cuda.is_initialized():
        return int(torch_cuda.current_device())
    device = c_int()
    if _driver().cuCtxGetDevice(byref(device)) == 0:
        return devices.index(device.value)
    return 0


def list_gpus() -> bytes:
    """The UUIDs of this process's GPUs end to end, with the calling thread's current one first.

    This starts CUDA. If CUDA cannot start, the list is empty.
    """
    try:
        devices = _devices()
        uuids = [_uuid_of(device) for device in devices]
    except UnavailableError:
        return b""
    current = _current_ordinal(devices)
    return b"".join(uuids[current : current + 1] + uuids[:current] + uuids[current + 1 :])


def uuid_text(uuid: bytes) -> str:
    """As nvidia-smi prints it, and as `device` takes it."""
    return f"GPU-{UUID(bytes=uuid)}"


def uuid_at(ordinal: int) -> bytes | None:
    devices = _devices()
    return _uuid_of(devices[ordinal]) if ordinal < len(devices) else None


class Gpu:
    """A GPU's primary context, which PyTorch and CuPy use too. It is slow to make, so is kept."""

    def __init__(self, ordinal: int, device: int, uuid: bytes) -> None:
        self.ordinal = ordinal
        self.uuid = uuid
        self._context = c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(self._context), device)

    @contextmanager
    def _as_current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _driver().cuCtxPopCurrent_v2(byref(c_void_p()))

    def open(self, handle: bytes, address: c_void_p) -> None:
        """Sets `address`."""
        by_value = _Handle.from_buffer_copy(handle)
        with self._as_current():
            _call("cuIpcOpenMemHandle_v2", byref(address), by_value, _LAZY_PEER_ACCESS)

    def synchronize(self) -> None:
        with self._as_current():
            _call("cuCtxSynchronize")

    def close(self, address: c_void_p) -> bool:
        """Waits for queued work, closes the handle and clears `address`. False, with the handle
        still open, if a graph capture forbids the wait."""
        with self._as_current():
            if _driver().cuCtxSynchronize() == _STREAM_CAPTURE_UNSUPPORTED:
                return False
            try:
                _call("cuIpcCloseMemHandle", address)
            finally:
                address.value = None
        return True


@functools.cache
def find_gpu(uuid: bytes) -> Gpu:
    """By UUID, since each process numbers the GPUs in its own way."""
    for ordinal, device in enumerate(_devices()):
        if _uuid_of(device) == uuid:
            return Gpu(ordinal, device, uuid)
    raise UnavailableError(
        "this process cannot see the buffer's GPU; check CUDA_VISIBLE_DEVICES, "
        'or share with device="cpu"'
    )
