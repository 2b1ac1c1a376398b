"""The engine, in this process. Its source is in client/python/native.

A `spec` holds a call's keywords. A `destination` is a DLPack capsule, or (address, dtype, shape,
strides in bytes), then its GPU's ordinal if it has one. On a GPU the work is queued on `stream`.
With None, it goes to the legacy default stream, and the call waits for it, as any comparison does.
"""

from collections.abc import Callable, Mapping
from typing import Literal, TypeAlias, TypeVar

_Result = TypeVar("_Result")
# The shape and the dtype; how many elements are wrong; and the first one's row-major position, its
# bytes and its right bytes.
Mismatches: TypeAlias = tuple[tuple[int, ...], str, int, int, bytes, bytes]

def describe(spec: Mapping[str, object], /) -> tuple[tuple[int, ...], str, Literal["C", "F"]]:
    """Checks the spec, and gives the shape, dtype and order of its output."""

def url(spec: Mapping[str, object], /) -> str:
    """Checks the spec, and gives its canonical URL."""

def fill(spec: Mapping[str, object], destination: object, stream: int | None, /) -> None:
    """The destination supplies the shape and the dtype, unless the spec has them."""

def fill_new(spec: Mapping[str, object], destination: object, stream: int | None, /) -> None:
    """For a destination that was made as `describe` said."""

def fill_box(
    spec: Mapping[str, object],
    destination: object,
    stream: int | None,
    whole: tuple[int, ...],
    corner: tuple[int, ...],
    /,
) -> None:
    """As `fill` of an array of shape `whole`, of which the destination is the box at `corner`."""

def compare(
    spec: Mapping[str, object], destination: object, stream: int | None, /
) -> Mismatches | None:
    """Only reads the destination. None if it holds what `fill` would write."""

def compare_box(
    spec: Mapping[str, object],
    destination: object,
    stream: int | None,
    whole: tuple[int, ...],
    corner: tuple[int, ...],
    /,
) -> Mismatches | None:
    """The same for `fill_box`. The shape and the position are the box's."""

def in_default_modes(function: Callable[[], _Result], /) -> _Result:
    """Calls the function with IEEE's default rounding, and without flush-to-zero."""
