"""Tensors in memory that the daemon shares with this process."""

from __future__ import annotations

import os
import sys
import threading

from .. import _spec
from .._errors import Error, SpecError, TransportError, UnavailableError, warn
from .._keys import ArrayKeys, RefillKeys
from .._keywords import Numbers, Unpack, lists_keys
from .._layout import Order
from . import moved_views
from .channel import collect
from .exporter import Exporter, Placement
from .memory import Memory
from .owner import Owner, acquire
from .wire import REFILL, SHARE, Reply, pack_request


class Buffer(Owner, Exporter):
    """A shared tensor, made by `share`. Its views are writable, and none of them is a copy.

    The memory lasts until the buffer is closed or collected and its last view has died. On a GPU,
    unless `close` comes last, it is freed by the next call that uses a GPU buffer, or by `collect`.
    """

    def __init__(self, memory: Memory, spec: _spec.Spec, reply: Reply) -> None:
        super().__init__(memory)
        self._spec, self._reply = spec, reply  # of the last fill that was completed
        self._defined = True
        self._refilling = threading.RLock()

    @property
    def order(self) -> Order:
        return self._reply.layout.order

    @property
    def nbytes(self) -> int:
        return self._reply.nbytes

    @property
    def defined(self) -> bool:
        """False during a refill, and after an interrupted or broken one until the next is complete.
        The memory may then hold anything, and `url` and `seed` raise."""
        return self._defined

    @property
    def url(self) -> str:
        """The canonical path and query of the last fill, which give the same bytes over HTTP."""
        if not self._defined:
            raise Error("the buffer's contents are undefined until a refill is complete")
        return self._reply.url

    @property
    def seed(self) -> int | None:
        """Of the last fill, so what seed="random" drew. None if the generator takes no seed."""
        return _spec.seed_in(self.url)

    def _placement(self) -> Placement:
        return Placement(self, self._reply.layout, offset=0)

    def _exported_memory(self) -> Memory:
        memory = super()._exported_memory()
        if not self._gpu:
            moved_views.watch(memory)
        return memory

    @lists_keys(RefillKeys)
    def refill(self, **changes: Unpack[RefillKeys]) -> None:
        """Overwrites the memory in place, and returns once it is complete.

        Keys that are not given stay, and None removes one. A new `dist` or `quant` drops the old
        one's parameters, and `name` drops `stream`. The byte size cannot change, nor can the
        device, which may be named as either this process or the daemon numbers it. On a GPU, this
        first waits for the work that this process has queued there.
        """
        if self._open_memory().moved_views:
            raise Error(
                "a view of the buffer no longer follows refills, since PyTorch moved it to send it "
                "to another process; send view.clone() instead"
            )
        if _is_traced():
            raise Error("a graph cannot refill a buffer; call refill outside the traced function")
        if self._channel.ended:  # before the lock and CUDA, neither of which survives a fork
            raise TransportError(self._channel.ended)
        with self._refilling:
            self._refill(_spec.revise(self._spec, self._reply.url, changes))

    def _refill(self, spec: _spec.Spec) -> None:
        if self._gpu:
            if _spec.word(spec, "device") == self.device:
                spec["device"] = self._reply.device  # the daemon's name for the same GPU
            collect()
            self._gpu.synchronize()
        request = pack_request(REFILL, self._lease.buffer, _spec.to_query(spec))
        was_defined, self._defined = self._defined, False
        try:
            reply = self._channel.call(self._lease, request)
        except (SpecError, UnavailableError):  # these refusals come before the first byte
            self._defined = was_defined
            raise
        self._spec, self._reply, self._defined = spec, reply, True
        warn(reply.warnings)

    def __repr__(self) -> str:
        state = ", closed" if self.closed else ""
        if not self.defined:
            state += ", undefined"
        return f"<tensorwell.Buffer {self.dtype} {list(self.shape)} on {self.device}{state}>"


def _is_traced() -> bool:
    if "torch.nn" not in sys.modules:
        return False
    from .. import _torch  # late, since it imports PyTorch

    return _torch.is_traced()


@lists_keys(ArrayKeys)
def share(
    shape: Numbers | None = None, *, socket: str | os.PathLike[str], **spec: Unpack[ArrayKeys]
) -> Buffer:
    """Has the daemon whose --share-socket is `socket` fill a new buffer.

    `shape` may be a canonical URL, as for `Client.tensor`.

    Without `device`, it is on a GPU if the daemon has one: the calling thread's current GPU, or
    failing that another that both processes see. "cuda:N" is the daemon's number for a GPU, and
    gives a warning if this process has another. "GPU-xxxxxxxx-..." means the same to both.
    """
    encoded = _spec.from_arguments(shape, spec)
    request = pack_request(SHARE, 0, _spec.to_query(encoded))

    def open_buffer(memory: Memory, reply: Reply) -> Buffer:
        memory.lease.open(reply)
        return Buffer(memory, encoded, reply)

    return acquire(socket, request, _spec.word(encoded, "device"), open_buffer)
