"""Tensors in memory that the daemon shares with this process."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any, NamedTuple, NoReturn

from numpy.typing import DTypeLike, NDArray

from . import _cuda, _dlpack, _moved_views, _spec
from ._channel import collect
from ._errors import Error, SpecError, TransportError, UnavailableError, warn
from ._interrupts import holding, with_cleanup
from ._layout import DTYPES, Order
from ._lease import Exchange
from ._memory import Memory, free_when_dead
from ._wire import REFILL, Reply, pack_request


class _Fill(NamedTuple):
    """The last fill that was completed. One value, so that it changes in one step."""

    spec: _spec.Spec
    reply: Reply
    overwrite: Exchange | None = None  # a refill that has begun since

    @property
    def is_intact(self) -> bool:
        return self.overwrite is None or not self.overwrite.sent.done


class Buffer:
    """A shared tensor, made by `share`. Its views are writable, and none of them is a copy.

    The memory lasts until the buffer is closed or collected and its last view has died. On a GPU,
    unless `close` comes last, it is freed by the next call that uses a GPU buffer, or by `collect`.
    """

    def __init__(self, memory: Memory, spec: _spec.Spec, reply: Reply) -> None:
        assert memory.lease
        self._channel, self._lease = memory.channel, memory.lease
        self._memory: Memory | None = memory
        self._lent: Memory | None = None
        self._gpu = memory.lease.gpu
        self._fill = _Fill(spec, reply)
        self._refilling = threading.RLock()

    @property
    def _reply(self) -> Reply:
        return self._fill.reply

    @property
    def shape(self) -> tuple[int, ...]:
        return self._reply.layout.shape

    @property
    def dtype(self) -> str:
        """Its name, such as "bfloat16"."""
        return self._reply.layout.dtype

    @property
    def order(self) -> Order:
        return self._reply.layout.order

    @property
    def nbytes(self) -> int:
        return self._reply.nbytes

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N", as this process numbers the GPUs, so as PyTorch takes it.

        The daemon may number them otherwise: to `share` on the same GPU, pass it `gpu_uuid`.
        """
        return f"cuda:{self._gpu.ordinal}" if self._gpu else "cpu"

    @property
    def gpu_uuid(self) -> str | None:
        """The GPU as "GPU-xxxxxxxx-...", which `device` takes. None on the CPU."""
        return _cuda.uuid_text(self._gpu.uuid) if self._gpu else None

    @property
    def defined(self) -> bool:
        """False from the start of a refill until one is complete, so after one that was
        interrupted or broke off. The memory may then hold anything, and `url` and `seed` raise."""
        return self._fill.is_intact

    @property
    def url(self) -> str:
        """The canonical path and query of the last fill, which give the same bytes over HTTP."""
        fill = self._fill
        if not fill.is_intact:
            raise Error("the buffer's contents are undefined until a refill is complete")
        return fill.reply.url

    @property
    def seed(self) -> int | None:
        """Of the last fill, so what seed="random" drew. None if the generator takes no seed."""
        return _spec.seed_in(self.url)

    @property
    def closed(self) -> bool:
        return self._memory is None

    def _open_memory(self) -> Memory:
        memory = self._memory
        # The lease may have ended first, as for a __del__ within a dead cycle.
        if memory is None or memory.lease is None or memory.lease() is None:
            raise Error("the buffer is closed")
        return memory

    def _exported_memory(self) -> Memory:
        memory = self._open_memory()
        if self._gpu:
            _cuda.refuse_after_fork()
        else:
            _moved_views.watch(memory, self.nbytes)
        return memory

    def refill(self, **changes: object) -> None:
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
        holding(self._refilling, lambda: self._refill(changes))

    def _refill(self, changes: dict[str, object]) -> None:
        before = self._fill
        spec = _spec.revise(before.spec, before.reply.url, changes)
        if self._gpu:
            if _spec.word(spec, "device") == self.device:
                spec["device"] = before.reply.device  # the daemon's name for the same GPU
            collect()
            self._gpu.synchronize()
        request = pack_request(REFILL, before.reply.buffer, _spec.to_query(spec))
        exchange = Exchange()
        if before.is_intact:
            self._fill = before._replace(overwrite=exchange)
        try:
            reply = self._channel.call(exchange, request)
        except (SpecError, UnavailableError):  # these refusals come before the first byte
            self._fill = before
            raise
        self._fill = _Fill(spec, reply)
        warn(reply.warnings)

    def _let_go(self) -> None:
        self._lease.watcher = None  # Python would swallow an interrupt within its callback
        self._memory = None

    def close(self) -> None:
        """Releases the buffer: now if it has no views, and else after the last one dies.

        On a GPU, this first waits for the work that this process has queued there.
        """
        try:
            with_cleanup(self._let_go, lambda: free_when_dead(self._channel, self._lease))
            if self._gpu:
                collect()
            self._channel.flush(wait=True)
        except BaseException:
            self._channel.flush_after_failure()
            raise

    def __enter__(self) -> Buffer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def numpy(self) -> NDArray[Any]:
        """A view of a buffer on the CPU."""
        if self._gpu:
            raise TypeError(
                f"the buffer is on {self.device}; use torch.from_dlpack or cupy.from_dlpack, "
                'or share with device="cpu"'
            )
        layout = self._reply.layout
        return self._exported_memory().opaque_array(layout).view(layout.numpy_dtype())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        view = self.numpy()
        array = view if dtype is None else view.astype(dtype, copy=False)
        if copy is False and array is not view:
            raise ValueError(f"the buffer holds {self.dtype}, so {array.dtype} needs a copy")
        return array.copy("K") if copy and array is view else array

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CUDA, self._gpu.ordinal) if self._gpu else (_dlpack.CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:  # noqa: ANN401 (the capsule type has no name before Python 3.13)
        """A fill is complete when it returns, so no `stream` has anything to wait for."""
        device, layout = self.__dlpack_device__(), self._reply.layout
        if dl_device is not None and tuple(dl_device) != device:
            raise BufferError(f"the buffer is on {self.device}, and cannot be exported elsewhere")
        if copy and self._gpu:
            raise BufferError("a buffer on a GPU is not copied on export; copy the imported tensor")
        array = self._exported_memory().opaque_array(layout)
        return _dlpack.capsule(array, DTYPES[layout.dtype], device, max_version, bool(copy))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self._gpu:
            raise AttributeError("a buffer on the CPU has no __cuda_array_interface__")
        # This interface has no deleter. Its consumers hold this object, so the memory has to last
        # as long as that, whatever `close` does.
        self._lent = memory = self._exported_memory()
        layout = self._reply.layout
        return layout.interface(memory.address, DTYPES[layout.dtype].typestr) | {"stream": None}

    def __reduce__(self) -> NoReturn:
        raise TypeError("a shared buffer cannot be pickled or copied; share its spec again")

    def __repr__(self) -> str:
        state = ", closed" if self.closed else ""
        if not self.defined:
            state += ", undefined"
        return f"<tensorwell.Buffer {self.dtype} {list(self.shape)} on {self.device}{state}>"


def _is_traced() -> bool:
    if "torch.nn" not in sys.modules:
        return False
    from . import _torch  # late, since it imports PyTorch

    return _torch.is_traced()


def _warn_if_renumbered(buffer: Buffer, device: str) -> None:
    """`device` is what the spec asked for."""
    number = device.partition(":")[2]
    if not buffer.gpu_uuid or not number.isdecimal() or buffer.device == f"cuda:{int(number)}":
        return
    advice = f'Write device="{buffer.gpu_uuid}" for that GPU'
    if own := _cuda.uuid_at(int(number)):
        advice += f', device="{_cuda.uuid_text(own)}" for this process\'s cuda:{int(number)}'
    message = (
        f'device="{device}" is the daemon\'s number for the GPU that this process calls '
        f"{buffer.device}. {advice}, or leave device out for the current GPU."
    )
    warn([message], UserWarning)


def share(shape: object = None, *, socket: str | os.PathLike[str], **spec: object) -> Buffer:
    """Has the daemon whose --share-socket is `socket` fill a new buffer.

    `shape` may be a canonical URL, as for `Client.tensor`.

    Without `device`, it is on a GPU if the daemon has one: the calling thread's current GPU, or
    failing that another that both processes see. "cuda:N" is the daemon's number for a GPU, and
    gives a warning if this process has another. "GPU-xxxxxxxx-..." means the same to both.
    """
    encoded = _spec.from_arguments(shape, spec)
    device = _spec.word(encoded, "device")
    if device != "cpu":
        collect()  # first, to make room in the budget
    memory = Memory()
    try:
        reply = memory.acquire(os.fspath(socket), _spec.to_query(encoded))
        buffer = Buffer(memory, encoded, reply)
        warn(reply.warnings)
        _warn_if_renumbered(buffer, device)
        return buffer
    except BaseException:  # an interrupt too, or a warning that is an error
        memory.give_up()
        raise
