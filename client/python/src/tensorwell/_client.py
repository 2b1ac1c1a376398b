"""The client of the HTTP routes."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from . import _spec, _zarr
from ._download import Fetched, download
from ._errors import TransportError
from ._http import Pool
from ._keys import ArrayKeys, KeysWithDevice
from ._keywords import Numbers, Unpack, lists_keys
from ._local import is_torch_tensor, refuse_traced_view

_Array = TypeVar("_Array")


class Client:
    """A daemon at http://HOST:PORT, https://... or unix:PATH. It connects on first use.

    `timeout` is how many seconds the daemon may be silent, or away in mid-download. `ca_file`
    holds certificates to trust in place of the system's. A client uses no proxy, and may be used
    from many threads, forked and pickled.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:7470",
        *,
        token: str | None = None,
        timeout: float | None = 60,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        ca_file = None if ca_file is None else os.fspath(ca_file)
        self._pool = Pool(url, token, timeout, ca_file)
        self._remake = functools.partial(Client, url, token=token, timeout=timeout, ca_file=ca_file)

    @overload
    def tensor(
        self, shape: Numbers | None = None, *, out: None = None, **spec: Unpack[ArrayKeys]
    ) -> NDArray[Any]: ...
    @overload
    def tensor(
        self, shape: Numbers | None = None, *, out: _Array, **spec: Unpack[ArrayKeys]
    ) -> _Array: ...
    @lists_keys(ArrayKeys)
    def tensor(
        self, shape: Numbers | None = None, *, out: object = None, **spec: Unpack[ArrayKeys]
    ) -> object:
        """The tensor as a new array, or in `out`, which must have its shape, dtype and order.

        `out` is a NumPy array, or a PyTorch tensor on the CPU. `shape` may be a canonical URL,
        whose keys the keywords add to or replace.
        """
        array = self.fetch(shape, out=out, **spec).array
        return array if out is None else out

    @lists_keys(ArrayKeys)
    def fetch(
        self, shape: Numbers | None = None, *, out: object = None, **spec: Unpack[ArrayKeys]
    ) -> Fetched:
        """As `tensor`, along with the seed and the canonical URL.

        If `out` is a PyTorch tensor, `array` is a NumPy view of it.
        """
        keys = _spec.from_arguments(shape, spec)
        if is_torch_tensor(out):
            from . import _torch  # late, since it imports PyTorch

            array, dtype = _torch.as_numpy(out)
            with _torch.changing(out):
                return download(self._pool, keys, array, dtype)
        if isinstance(out, np.ndarray):
            refuse_traced_view(out)
        return download(self._pool, keys, out)

    def info(self) -> dict[str, Any]:
        """The daemon's version, devices, generators, dtypes, limits and share socket."""
        with self._pool.request("/v1/info", {}) as response:
            body = response.read()
        try:
            return dict(json.loads(body))
        except (TypeError, ValueError):
            message = f"{self._pool.url} did not answer as a Tensorwell daemon does"
            raise TransportError(message) from None

    @lists_keys(KeysWithDevice)
    def zarr_url(
        self,
        shape: Numbers | None = None,
        *,
        chunks: Numbers | None = None,
        group: bool = False,
        **spec: Unpack[KeysWithDevice],
    ) -> str:
        """The URL of the tensor as a Zarr array, or of its `group`, which xarray needs.

        Nothing is sent, so the daemon judges the spec only when the store is opened.
        `slice` is refused: index the array once it is open.
        """
        if self._pool.is_unix:
            raise ValueError("Zarr readers need an http:// or https:// address, not unix:")
        segment = _zarr.segment(_spec.from_arguments(shape, {"chunks": chunks, **spec}))
        return f"{self._pool.url}/v1/zarr/{segment}{'' if group else '/tensor'}"

    def close(self) -> None:
        """Closes the idle connections. A later request opens a new one."""
        self._pool.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[[], Client], tuple[()]]:
        return self._remake, ()

    def __repr__(self) -> str:
        return f"tensorwell.Client({self._pool.url!r})"
