"""Checks an array against a spec, with no second copy of it."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _exporters
from ._errors import SpecError, bad_key
from ._keys import KeysWithDevice
from ._keywords import Numbers, Unpack, lists_keys
from ._layout import Layout
from ._local import dtype_name, is_torch_tensor
from ._native import engine, spec_of

if TYPE_CHECKING:
    from ._engine import Mismatches


class _Wrong(NamedTuple):
    """The wrong elements of a part of the array. The lowest tuple has the first of all."""

    first: tuple[int, ...]
    elements: int
    dtype: str
    actual: bytes
    expected: bytes


@lists_keys(KeysWithDevice)
def verify(array: object, shape: Numbers | None = None, **spec: Unpack[KeysWithDevice]) -> None:
    """Raises `AssertionError` unless `array` holds the bytes that `fill` would write.

    It takes what `fill` takes, and arrays that are read-only or broadcast too. The error has the
    count of wrong elements, and the index, value and right value of the first in row-major order.
    Since bytes are compared, a NaN equals the same NaN, and -0.0 differs from 0.0.

    It needs a few MiB, however large the array. A GPU's array is compared on that GPU, on the
    framework's current stream, for which the call waits. Each rank checks its own shard of a
    DTensor, and reports an index in the whole.

    Bad input raises `SpecError`, and so does `seed="random"`.

    >>> verify(np.array([0, 1, 7, 3]), dist="range")
    Traceback (most recent call last):
    AssertionError: 1 element is wrong at [2]: it is 7, and should be 2
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    try:
        parts = _compare(array, spec_of(shape, spec))
        by_corner = {corner: _locate(found, corner) for found, corner in parts if found}
    except SpecError as error:
        if error.field != "out":  # as the checks that it shares with `fill` call the array
            raise
        raise bad_key("array", error.message.removeprefix("out: ")) from error.__cause__
    if wrong := by_corner.values():  # JAX's replicas share a corner, and count once
        raise AssertionError(_message(min(wrong), sum(part.elements for part in wrong)))


def _compare(
    array: Any,  # noqa: ANN401 (an exporter is duck-typed)
    spec: Mapping[str, object],
) -> Iterable[tuple["Mismatches | None", tuple[int, ...] | None]]:
    """What was found in each part of the array, and the part's corner unless it is the whole."""
    if isinstance(array, np.ndarray):
        place = array.ctypes.data, dtype_name(array.dtype), array.shape, array.strides
        return [(engine.compare(spec, place, None), None)]
    if is_torch_tensor(array):
        from . import _torch_verify  # late, since it imports PyTorch

        return _torch_verify.compare(array, spec)
    if hasattr(array, "addressable_shards"):
        return [_compare_jax_shard(shard, array.shape, spec) for shard in array.addressable_shards]
    return [(engine.compare(spec, *_exporters.export(array)), None)]


def _compare_jax_shard(
    shard: Any,  # noqa: ANN401 (JAX is not imported)
    whole: tuple[int, ...],
    spec: Mapping[str, object],
) -> tuple["Mismatches | None", tuple[int, ...]]:
    corner = tuple(axis.start or 0 for axis in shard.index)
    return engine.compare_box(spec, *_exporters.export(shard.data), whole, corner), corner


def _locate(found: "Mismatches", corner: tuple[int, ...] | None) -> _Wrong:
    shape, dtype, count, position, actual, expected = found
    index = np.add(np.unravel_index(position, shape), corner or 0)
    return _Wrong(tuple(index.tolist()), count, dtype, actual, expected)


def _message(wrong: _Wrong, count: int) -> str:
    dtype = Layout((), wrong.dtype, "C").numpy_dtype()
    actual, expected = (str(np.frombuffer(raw, dtype)[0]) for raw in (wrong.actual, wrong.expected))
    if actual == expected:  # as two NaNs are
        actual += f" (0x{wrong.actual[::-1].hex()})"
        expected += f" (0x{wrong.expected[::-1].hex()})"
    lead = "1 element is wrong" if count == 1 else f"{count} elements are wrong, and the first is"
    return f"{lead} at {list(wrong.first)}: it is {actual}, and should be {expected}"
