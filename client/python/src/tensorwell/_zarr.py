"""A spec as one segment of a path, in characters that no Zarr reader, shell or proxy disturbs."""

import re

from ._errors import bad_key
from ._spec import Spec, word
from ._tables import SYNTAXES

_SAFE = re.compile(r"(?:[A-Za-z0-9._+~@-]|:(?!:))*")
_SAFE_TEXT = "letters, digits, . _ - + ~ @ and single colons"


def _items(text: str, separator: str) -> list[str]:
    inside = re.sub(r"torch\.Size|[][()]", "", text).strip().removesuffix(separator)
    return [item.strip() for item in inside.split(separator)]


def _extents(key: str, text: str) -> str:
    items = _items(text, ",")
    if any(re.fullmatch(r"0\d\d", item) for item in items[1:]):
        raise bad_key(key, f"{text!r} looks like thousands, but commas separate axes")
    return "x".join(items)


def _value_items(key: str, text: str) -> list[str]:
    """Commas separate the keys, so a value has none: extents take x, and lists semicolons."""
    if key in ("shape", "chunks") or SYNTAXES.get(key) == "extents":
        return [_extents(key, text)]
    if SYNTAXES.get(key) in ("list", "words"):
        return _items(text, ";" if ";" in text else ",")
    return [text.strip()]


def _pair(key: str, text: str) -> str:
    if key in ("slice", "order", "format"):
        raise bad_key(key, "a Zarr store takes none; index the array once it is open")
    if key == "name" and not _SAFE.fullmatch(text):
        raise bad_key(
            key,
            f"in a Zarr URL it may hold only {_SAFE_TEXT}; for {text!r}, pass stream= instead "
            "(the url that Client.fetch gives for that name has the number)",
        )
    items = _value_items(key, text)
    if not all(map(_SAFE.fullmatch, [key, *items])):
        raise bad_key(key, f"in a Zarr URL it may hold only {_SAFE_TEXT}, not {text!r}")
    return f"{key}={';'.join(items)}"


def segment(spec: Spec) -> str:
    if word(spec, "seed") == "random":
        raise bad_key("seed", "cannot be random, since a URL must always give the same tensor")
    return ",".join(_pair(key, text) for key, text in spec.items())
