"""Any array that exports itself by DLPack, as a destination."""

# ruff: noqa: ANN401 (an exporter is duck-typed)

import sys
from collections.abc import Mapping
from typing import Any

from ._errors import bad_key
from ._native import engine

_CUDA, _CUDA_MANAGED = 2, 13
_LEGACY_STREAM = 1  # DLPack's name for CUDA's stream 0
_MAX_VERSION = (1, 1)
# These frameworks' arrays are read-only and may share a buffer, though their capsules have no flag.
_IMMUTABLE = frozenset({"jax", "jaxlib", "tensorflow"})


def fill(out: Any, spec: Mapping[str, object]) -> None:
    if type(out).__module__.partition(".")[0] in _IMMUTABLE:
        raise bad_key("out", "is read-only: arrays of JAX and TensorFlow never change")
    engine.fill(spec, *export(out))


def export(out: Any) -> tuple[object, int | None]:
    """The engine's `destination` and `stream`."""
    if not (hasattr(out, "__dlpack__") and hasattr(out, "__dlpack_device__")):
        accepted = "a NumPy array, a PyTorch tensor or another DLPack exporter"
        raise bad_key("out", f"must be {accepted}, not {type(out).__name__}")
    try:
        device_type, ordinal = out.__dlpack_device__()
        if device_type not in (_CUDA, _CUDA_MANAGED):
            return _capsule(out), None
        stream = _current_stream(out, ordinal)
        # The exporter makes this stream wait for whatever it has queued on the array.
        capsule = _capsule(out, stream=stream or _LEGACY_STREAM)
    except BufferError as cause:
        raise bad_key("out", f"cannot be exported by DLPack: {cause}") from cause
    return capsule, 0 if stream == _LEGACY_STREAM else stream


def _current_stream(out: Any, ordinal: int) -> int | None:
    """None if the framework does not say."""
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(out, cupy.ndarray):
        with cupy.cuda.Device(ordinal):
            return int(cupy.cuda.get_current_stream().ptr)
    stream: int | None = getattr(out, "__cuda_array_interface__", {}).get("stream")
    return stream


def _capsule(out: Any, **stream: int) -> object:
    try:
        capsule = out.__dlpack__(max_version=_MAX_VERSION, copy=False, **stream)
    except TypeError:  # from before DLPack 1.0
        capsule = out.__dlpack__(**stream)
    if isinstance(capsule, tuple):  # the engine would take it for an address
        raise bad_key("out", "its __dlpack__ gave no unused DLPack capsule")
    return capsule
