"""What type checkers and `help` are told of a call's keywords. _keys.py has the keys."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Protocol, SupportsFloat, SupportsIndex, TypeVar

from numpy.typing import NDArray

from ._tables import KEY_ALIASES, KEY_HELP

if TYPE_CHECKING:
    from typing_extensions import Unpack as Unpack  # type checkers have their own copy
elif sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    Unpack = defaultdict(lambda: Any)

_Function = TypeVar("_Function", bound=Callable[..., object])


# Protocols, since a class of a framework that is not installed would let any value pass.
class _NamedDType(Protocol):
    """NumPy's or TensorFlow's."""

    @property
    def name(self) -> str: ...


class _TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


class _TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


Number = SupportsFloat | SupportsIndex | str
Numbers = Number | Iterable[Number]
Bytes = bytes | bytearray | memoryview | NDArray[Any] | str
Device = str | _TorchDevice
DTypeObject = type | _NamedDType | _TorchDType
_Axis = slice | SupportsIndex | EllipsisType
Slices = _Axis | tuple[_Axis, ...] | str


def _help_lines() -> dict[str, str]:
    spellings = {key: key for key in KEY_HELP}
    for alias, key in KEY_ALIASES.items():
        spellings[key] += f", {alias}"
    return {key: f"    {spellings[key]}: {text}" for key, text in KEY_HELP.items()}


_HELP_LINES = _help_lines()


def lists_keys(keys: type) -> Callable[[_Function], _Function]:
    """Adds the keys of a TypedDict to a function's docstring. The function is not wrapped."""

    def decorate(function: _Function) -> _Function:
        taken = {"shape", *keys.__annotations__}
        lines = "\n".join(line for key, line in _HELP_LINES.items() if key in taken)
        text = inspect.cleandoc(function.__doc__ or "")  # python -OO drops it
        function.__doc__ = f"{text}\n\nKeys, with defaults in parentheses:\n{lines}"
        return function

    return decorate
