"""Tools for code that must lose nothing when a signal handler raises, as Ctrl-C does.

That can happen between any two steps of Python code: after a call and before its result is stored,
or in a `finally` block. It cannot happen while C code calls other C code.
"""

# ruff: noqa: ANN401 (ctypes and sockets are loosely typed)

import itertools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Once:
    """A call of a C function, which has either not happened or has its result here."""

    def __init__(self) -> None:
        self._results: list[Any] = []

    @property
    def done(self) -> bool:
        return bool(self._results)

    @property
    def result(self) -> Any:
        """None until it is done."""
        return self._results[0] if self._results else None

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        if not self._results:
            # `extend` both makes the call and stores the result, with no Python code in between.
            self._results.extend(itertools.starmap(function, [arguments]))
        return self._results[0]


def with_cleanup(work: Callable[[], Result], cleanup: Callable[[], None]) -> Result:
    """As try and finally, but an interrupted `cleanup` runs again. That has to be harmless."""
    try:
        try:
            return work()
        finally:
            cleanup()
    except BaseException:
        cleanup()
        raise


def holding(lock: "threading.RLock", work: Callable[[], object], wait: bool = True) -> None:
    """Does the work under the lock. Without `wait`, it does nothing if the lock is taken."""
    acquired, released = Once(), Once()

    def acquire_and_work() -> None:
        if acquired.call(lock.acquire, wait):
            work()

    def release() -> None:
        if acquired.result:
            released.call(lock.release)

    with_cleanup(acquire_and_work, release)
