"""The exceptions and warnings, and the exception for each HTTP status."""

import inspect
import warnings
from collections.abc import Iterable
from contextvars import ContextVar


class Error(Exception):
    """`status` is the daemon's or the engine's HTTP status; `field` is the key at fault, if any."""

    def __init__(self, message: str, status: int | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.field = field


class SpecError(Error, ValueError):
    """The request is wrong, and would be refused again."""


class DeniedError(Error):
    """The token is missing or wrong."""


class UnavailableError(Error):
    """No such device or generator, no compiled engine, or a buffer's GPU is out of reach."""


class BusyError(Error):
    """Worth trying again."""


class TransportError(Error, ConnectionError):
    """The daemon is unreachable, or a reply was cut and could not be resumed."""


class SpecWarning(UserWarning):
    """The spec is legal, but probably a mistake."""


unwarned = ContextVar("unwarned", default=False)
"""True while the package runs a spec that its caller did not write."""


def warn(messages: Iterable[str], category: type[Warning] = SpecWarning) -> None:
    """Each message once, at the line that called into this package."""
    if unwarned.get():
        return
    for message in dict.fromkeys(messages):
        frame, level = inspect.currentframe(), 1
        while frame and str(frame.f_globals.get("__package__")).partition(".")[0] == __package__:
            frame, level = frame.f_back, level + 1
        warnings.warn(message, category, stacklevel=level)


def refusal(status: int, detail: str, field: str | None) -> Error:
    kind = SpecError if status // 100 == 4 else Error
    if status in (401, 403):
        kind = DeniedError
    elif status in (429, 502, 503, 504):
        kind = BusyError
    elif status == 501:
        kind = UnavailableError
    return kind(detail, status, field or None)


def bad_key(key: str, reason: str) -> SpecError:
    """A mistake found before anything is sent, worded as the daemon words its own."""
    return SpecError(f"{key}: {reason}", field=key)
