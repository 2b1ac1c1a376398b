"""The compiled engine, or an error that says how to get it."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from . import _spec
from ._errors import UnavailableError
from ._tables import MAX_LIST

__all__ = ["engine", "rereadable", "spec_of"]


class _Missing:
    """Takes the engine's place, so that the remote client works without it."""

    def __init__(self, cause: ImportError) -> None:
        self._cause = cause

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # what inspects a module's members expects this
            raise AttributeError(name)
        raise UnavailableError(
            f"this installation of tensorwell lacks its compiled engine ({self._cause}). On Linux,"
            " with a C compiler and Python's headers, reinstall it without engine=none and with"
            " pip's --force-reinstall --no-cache-dir; or ask a daemon, with tensorwell.Client"
        ) from self._cause


if TYPE_CHECKING:
    from . import _engine as engine
else:
    try:
        import tensorwell._engine as engine
    except ImportError as cause:
        engine = _Missing(cause)


def rereadable(keywords: Mapping[str, Any]) -> Mapping[str, object]:
    """With tuples for iterators, since a new tensor's spec is read twice, and a DTensor's more."""
    spec = dict(keywords)
    for key, value in keywords.items():
        if hasattr(value, "__next__"):
            spec[key] = tuple(itertools.islice(value, MAX_LIST + 1))  # enough to be refused
    return spec


def spec_of(shape: object, keywords: Mapping[str, object]) -> Mapping[str, object]:
    """The spec of a call, for the engine. `shape` may be a URL, which the keywords change."""
    if _spec.is_url(shape):
        return engine.in_default_modes(lambda: _spec.from_arguments(shape, keywords))
    return rereadable({"shape": shape, **keywords})
