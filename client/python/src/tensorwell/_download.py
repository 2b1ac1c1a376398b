"""Reads a tensor straight into its array, counts the bytes, and resumes a cut stream."""

import math
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from http.client import HTTPResponse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import BusyError, Error, TransportError, bad_key, warn
from ._http import Pool
from ._layout import Layout
from ._pages import faulted_ahead
from ._spec import Spec, seed_in, to_query, word
from ._tables import DTYPES

_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 0.5
_PATIENCE_S = 60  # for a daemon that is away, if the client has no timeout
_MAX_EMPTY_REPLIES = 4  # a server that accepts the range and sends none of it is not restarting
_READ_BYTES = 1 << 20  # bounded, since a read that fails does not say how many bytes it stored
_BATCH_BYTES = 1 << 19
_TAIL_BYTES = 4 * _READ_BYTES  # the end is not read in batches, since the last would never fill
_MAX_QUERY_BYTES = 4096  # proxies limit a URL
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@dataclass(frozen=True, eq=False)
class Fetched:
    """A tensor, and where it came from."""

    array: NDArray[Any]
    url: str
    """The canonical path and query, which always give these bytes."""
    device: str
    """What computed it: "cpu" or "cuda:N", as the daemon numbers them."""

    @property
    def seed(self) -> int | None:
        """As used, so what seed="random" drew. None if the generator takes no seed."""
        return seed_in(self.url)


class _Changed(TransportError):
    """Trying again would not help."""


def _layout_of(pool: Pool, response: HTTPResponse) -> Layout:
    headers = response.headers
    location = headers.get("Content-Location", "")
    try:
        shape = tuple(int(extent) for extent in headers["Tensor-Shape"].split(",") if extent)
        size = math.prod(shape) * DTYPES[headers["Tensor-Dtype"]].size
    except (AttributeError, KeyError, ValueError):
        size = -1
    if size != response.length or not location.startswith("/") or "ETag" not in headers:
        raise TransportError(f"{pool.url} did not answer as a Tensorwell daemon does")
    return Layout(shape, headers["Tensor-Dtype"], "F" if "&order=F" in location else "C")


def _header_text(value: str) -> str:
    """http.client reads a header as Latin-1, but the daemon writes UTF-8."""
    return value.encode("latin-1").decode(errors="replace")


def _destination(layout: Layout, out: object, out_dtype: str | None) -> NDArray[Any]:
    if out is None:
        return np.empty(layout.shape, layout.numpy_dtype(), layout.order)
    if (
        isinstance(out, np.ndarray)
        and (out.shape, out.dtype) == (layout.shape, layout.numpy_dtype())
        and out_dtype in (layout.dtype, "uint8", None)  # uint8 takes float4, but not the reverse
        and (out.flags.f_contiguous if layout.order == "F" else out.flags.c_contiguous)
        and out.flags.writeable
    ):
        return out
    wanted = f"{layout.order}-contiguous {layout.dtype} array of shape {layout.shape}"
    raise bad_key("out", f"must be a writable, {wanted}")


@contextmanager
def _in_batches(response: HTTPResponse) -> Iterator[None]:
    """Has the kernel wake the reader once a batch has come, and not for every packet."""
    was_blocking = os.get_blocking(response.fileno())
    with socket.socket(fileno=os.dup(response.fileno())) as same:
        os.set_blocking(same.fileno(), was_blocking)  # socket() applies setdefaulttimeout to both
        same.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _BATCH_BYTES)
        try:
            yield
        finally:
            same.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)


class _Download:
    def __init__(
        self, pool: Pool, response: HTTPResponse, out: object, out_dtype: str | None
    ) -> None:
        layout = _layout_of(pool, response)
        array = _destination(layout, out, out_dtype)
        headers = response.headers
        self.result = Fetched(array, headers["Content-Location"], headers.get("Tensor-Device", ""))
        self._pool = pool
        self._etag = headers["ETag"]
        self._bytes = np.asarray(array).reshape(-1, order=layout.order).view(np.uint8).data
        self._received = 0
        self._empty_replies = 0  # since the last new byte

    def read(self, response: HTTPResponse) -> None:
        position, bulk_end = 0, len(self._bytes) - _TAIL_BYTES
        if bulk_end > 0:
            with _in_batches(response):
                position = self._read_to(response, position, bulk_end)
        self._read_to(response, position, len(self._bytes))

    def _read_to(self, response: HTTPResponse, position: int, end: int) -> int:
        while position < end:
            count = response.readinto(self._bytes[position : position + _READ_BYTES])
            if count == 0:
                raise TransportError("it ended early")
            position += count
            self._received = max(self._received, position)
        return position

    def _read_rest(self) -> None:
        """Not in batches: the link may be too slow to fill a batch within the timeout."""
        size = len(self._bytes)
        headers = {"Range": f"bytes={self._received}-", "If-Range": self._etag}
        with self._pool.request(self.result.url, headers) as response:
            if response.headers["ETag"] != self._etag:
                raise _Changed("the server now has other bytes for it")
            self._empty_replies += 1
            if response.status == 200:  # the range was ignored
                self._read_to(response, 0, size)
            elif response.headers["Content-Range"] == f"bytes {self._received}-{size - 1}/{size}":
                self._read_to(response, self._received, size)
            else:
                raise _Changed("the server sent the wrong range")

    def resume(self, failure: Error) -> None:
        """Tries until the client's timeout has passed with no new byte."""
        patience_s = self._pool.timeout or _PATIENCE_S
        deadline, pause_s = time.monotonic() + patience_s, 0.0
        while not isinstance(failure, _Changed) and self._empty_replies < _MAX_EMPTY_REPLIES:
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                break
            time.sleep(min(pause_s, left_s))
            before = self._received
            try:
                return self._read_rest()
            except (TransportError, BusyError) as cause:
                failure = cause
            if self._received > before:
                deadline, pause_s = time.monotonic() + patience_s, 0.0
                self._empty_replies = 0
            else:
                pause_s = min(max(2 * pause_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
        place = f"byte {self._received} of {len(self._bytes)}"
        raise TransportError(f"the stream from {self._pool.url} was cut at {place}: {failure}")


def download(pool: Pool, spec: Spec, out: object, out_dtype: str | None = None) -> Fetched:
    """If `out` is a view of another framework's tensor, `out_dtype` names that tensor's dtype."""
    if word(spec, "format", "raw") != "raw":
        raise bad_key("format", "an array is always raw")
    query = to_query(spec)
    if word(spec, "seed") == "random" or len(query) > _MAX_QUERY_BYTES:
        request = pool.request("/v1/tensor", _FORM, query.encode())
    else:
        request = pool.request(f"/v1/tensor?{query}", {})
    started = None
    try:
        with request as response:
            started = _Download(pool, response, out, out_dtype)
            warn(map(_header_text, response.headers.get_all("Tensor-Warning", [])))
            with faulted_ahead(started.result.array) if out is None else nullcontext():
                started.read(response)
            return started.result
    except TransportError as failure:
        if started is None:
            raise
        started.resume(failure)
        return started.result
