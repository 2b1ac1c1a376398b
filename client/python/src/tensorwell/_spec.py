"""From Python values to the text of a spec. What the text means is for the daemon to judge."""

# ruff: noqa: ANN401 (values are duck-typed, so that torch and JAX need not be imported)

import itertools
import numbers
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeGuard
from urllib.parse import parse_qsl, urlencode

import numpy as np

from ._errors import bad_key
from ._tables import DIST_ALIASES, KEY_ALIASES, MAX_LIST, PARAMETERS, STREAMLESS, SYNTAXES

Spec = dict[str, str]


def _number(value: Any) -> str:
    if isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real):
        raise TypeError
    try:
        return str(int(operator.index(value)))
    except TypeError:
        real = float(value)
    if not 2**53 <= abs(real) <= 2**64:
        return repr(real)
    if isinstance(value, Decimal | Fraction):  # these have more digits than a float
        return str(int(value))
    return str(int(real))  # the shortest digits of 2.0**63 name another integer


def _is_many(value: Any) -> bool:
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0


def _extents(value: Any) -> str:
    return ",".join(map(_number, value)) if _is_many(value) else _number(value)


def _items(value: Any) -> str:
    if not _is_many(value):
        return _number(value)
    if isinstance(value, Mapping | bytes | bytearray) or getattr(value, "ndim", 1) > 1:
        raise TypeError
    if hasattr(value, "ndim") and hasattr(value, "tolist"):  # a single copy from a GPU
        value = value[: MAX_LIST + 1].tolist()
    items = itertools.islice(value, MAX_LIST + 1)  # enough to refuse a huge or endless list
    return ",".join(item if isinstance(item, str) else _number(item) for item in items)


def _ordered_items(value: Any) -> str:
    if isinstance(value, set | frozenset):
        raise TypeError
    return _items(value)


def _truth(value: Any) -> str:
    number = float(value)
    if number not in (0, 1):
        raise ValueError
    return "true" if number else "false"


def _axis(index: Any) -> str:
    if index is Ellipsis:
        return "..."
    if isinstance(index, slice):
        parts = index.start, index.stop, index.step
        return ":".join("" if part is None else _number(part) for part in parts)
    if isinstance(index, bool):  # a mask to NumPy
        raise TypeError
    return str(operator.index(index))


def _slices(value: Any) -> str:
    return ",".join(map(_axis, value if isinstance(value, tuple) else (value,)))


def _dtype(value: Any) -> str:
    try:
        dtype = np.dtype(value)
    except TypeError:
        return str(getattr(value, "name", value))  # TensorFlow's have a name; torch's print as one
    if dtype.byteorder == ">":
        raise TypeError
    return str(dtype.name)


def _text_only(value: Any) -> str:
    raise TypeError


_Encoder = tuple[Callable[[Any], str], str]  # with the values that it takes, for an error's text
_NUMBER: _Encoder = (_number, "a real number or a string")
_EXTENTS: _Encoder = (_extents, "a number or a sequence of numbers")
_BY_SYNTAX: dict[str, _Encoder] = {
    "list": (_ordered_items, "a flat sequence of real numbers"),
    "truth": (_truth, "True or False"),
    "word": (_text_only, "a string"),
    "words": (_items, "a sequence of words and numbers"),
    "extents": (_extents, '(rows, columns) or "row"'),
}
_ENCODERS: dict[str, _Encoder] = {
    **{key: _BY_SYNTAX[syntax] for key, syntax in SYNTAXES.items()},
    "shape": _EXTENTS,
    "chunks": _EXTENTS,
    "slice": (_slices, "a slice, an index, ... or a tuple of them"),
    "dtype": (_dtype, "a little-endian dtype or its name"),
    "seed_bytes": (lambda value: memoryview(value).hex(), "bytes or hex digits"),
    "device": (str, ""),
    "name": _BY_SYNTAX["word"],
    "scale_dtype": (_dtype, "a dtype or its name"),
}


def encode_value(key: str, value: object) -> str:
    if isinstance(value, str):
        return value
    encoder, accepted = _ENCODERS.get(key, _NUMBER)
    try:
        text = encoder(value)
    except (TypeError, ValueError):
        raise bad_key(key, f"must be {accepted}, not {value!r}") from None
    if text.count(",") >= MAX_LIST:
        raise bad_key(key, f"a list has at most {MAX_LIST} numbers")
    return text


def _key(spelling: str) -> str:
    key = spelling.strip().lower()
    return KEY_ALIASES.get(key, key)


def word(spec: Spec, key: str, default: str = "") -> str:
    return spec.get(key, default).strip().lower()


def encode(values: Mapping[str, object]) -> Spec:
    """Each key under its own name, and each value as text. None is absent."""
    spec: Spec = {}
    for spelling, value in values.items():
        if value is None:
            continue
        key = _key(spelling)
        if key in spec:
            raise bad_key(key, "is given twice")
        spec[key] = encode_value(key, value)
    return spec


def to_query(spec: Spec) -> str:
    for key, text in spec.items():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise bad_key(key, f"{text!r} is not valid Unicode") from None
    return urlencode(spec, safe=",:")


def from_url(url: str) -> Spec:
    return dict(parse_qsl(url.partition("?")[2], keep_blank_values=True))


def seed_in(url: str) -> int | None:
    seed = from_url(url).get("seed")
    return None if seed is None else int(seed)


def dist_in(spec: Spec) -> str:
    dist = word(spec, "dist", "uniform")
    return DIST_ALIASES.get(dist, dist)


def _outdated(spec: Spec, given: Spec, touched: set[str]) -> set[str]:
    """The keys that depend on a key which is being replaced or removed."""
    keys: set[str] = set()
    if "dist" in touched and dist_in(given) != dist_in(spec):
        keys |= PARAMETERS["distribution"]
    if "specials" in touched and "specials" not in given:
        keys.add("special_rate")
    quant = word(given, "quant", "none")
    if "quant" in touched and quant != word(spec, "quant", "none"):
        keys |= PARAMETERS["quant"] - {"part"}
        if quant == "none":
            keys.add("part")
    return keys


def _changed(spec: Spec, canonical: Spec, changes: Mapping[str, object]) -> Spec:
    """`canonical` has the seed and stream that the spec's `seed_bytes` stands for."""
    given, touched, kept = encode(changes), set(map(_key, changes)), dict(spec)
    if "name" in kept and "name" not in touched and given.keys() & {"stream", "seed_bytes"}:
        key = "stream" if "stream" in given else "seed_bytes"
        reason = "would make tensors of different names equal"
        raise bad_key(key, f"{reason}; change seed instead, or add name=None to drop the name")
    if "name" in given:
        touched.add("stream")
    if "seed_bytes" in given:
        touched |= {"seed", "stream"}
    elif "seed_bytes" in kept and touched & {"seed", "stream"}:
        touched.add("seed_bytes")  # it stood for seed and stream; keep the unchanged half
        if "seed_bytes" not in map(_key, changes):
            kept |= {key: canonical[key] for key in ("seed", "stream") if key in canonical}
    touched |= _outdated(spec, given, touched)
    return {key: text for key, text in kept.items() if key not in touched} | given


def revise(spec: Spec, url: str, changes: Mapping[str, object]) -> Spec:
    """The spec of a refill. `url` is the daemon's canonical form of `spec`."""
    canonical = from_url(url)
    with_dtype = {"dtype": canonical["dtype"]} | spec  # the default dtype depends on the dist
    revised = _changed(with_dtype, canonical, changes)
    if not (dist_in(revised) == "range" and "stop" in revised):
        revised.setdefault("shape", canonical["shape"])
    return revised


def _keys_in(url: str) -> Spec:
    """Of a URL that the caller wrote, which need not be canonical."""
    path, _, query = url.partition("#")[0].partition("?")
    if not path.endswith("/v1/tensor") or not query:
        raise bad_key("shape", f"a URL must have /v1/tensor? and a query, unlike {url!r}")
    return keys_in_query(query, "shape")


def keys_in_query(query: str, argument: str) -> Spec:
    """`argument` is the one to blame for a query that cannot be read."""
    try:
        pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise bad_key(argument, f"the escapes in {query!r} are not UTF-8") from None
    spec: Spec = {}
    for spelling, text in pairs:
        key = _key(spelling)
        if key not in spec:
            spec[key] = text
        elif key == "shape":
            spec[key] += f",{text}"
        else:
            raise bad_key(key, "is given twice")
    return spec


def _name_is_label(spec: Spec) -> bool:
    """Whether `name` would only label the tensor in a safetensors file, and choose no stream."""
    return word(spec, "format") == "safetensors" and (
        "stream" in spec or "seed_bytes" in spec or word(spec, "generator") in STREAMLESS
    )


def is_url(shape: object) -> TypeGuard[str]:
    return isinstance(shape, str) and bool(re.match(r"\s*(/|https?://)", shape, re.IGNORECASE))


def from_arguments(shape: object, keywords: Mapping[str, object]) -> Spec:
    """The spec of a call. If `shape` is a URL, the keywords change its keys as in a refill."""
    if not is_url(shape):
        return encode({"shape": shape, **keywords})
    spec, given = _keys_in(shape.strip()), encode(keywords)
    if _name_is_label(spec):
        spec.pop("name", None)
    spec.pop("format", None)  # this client chooses how the tensor travels
    if "gpu" in given:  # a canonical URL spells out the GPU's geometry, which would outrank `gpu`
        spec = {key: text for key, text in spec.items() if key not in PARAMETERS["geometry"]}
    # A canonical URL writes randint as uniform integers, so randint is no change of distribution.
    if dist_in(given) == "randint" and dist_in(spec) == "uniform" and "int" in word(spec, "dtype"):
        spec["dist"] = "randint"
    if "seed_bytes" in spec and given.keys() & {"seed", "stream", "name"}:
        raise bad_key("seed_bytes", "is in the URL, so seed, stream and name cannot be added to it")
    return _changed(spec, spec, keywords)
