"""Tensors in memory that the daemon shares with this process."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any, NoReturn

from numpy.typing import DTypeLike, NDArray

from .. import _spec
from .._errors import Error, SpecError, TransportError, UnavailableError, warn
from .._keys import ArrayKeys, RefillKeys
from .._keywords import Numbers, Unpack, lists_keys
from .._layout import Order
from .._tables import DTYPES
from . import cuda, dlpack, moved_views
from .channel import channel_to, collect
from .memory import Memory
from .wire import REFILL, Reply, pack_request


class Buffer:
    """A shared tensor, made by `share`. Its views are writable, and none of them is a copy.

    The memory lasts until the buffer is closed or collected and its last view has died. On a GPU,
    unless `close` comes last, it is freed by the next call that uses a GPU buffer, or by `collect`.
    """

    def __init__(self, memory: Memory, spec: _spec.Spec, reply: Reply) -> None:
        self._channel, self._lease = memory.channel, memory.lease
        self._memory: Memory | None = memory
        self._lent: Memory | None = None
        self._gpu = memory.lease.gpu
        self._spec, self._reply = spec, reply  # of the last fill that was completed
        self._defined = True
        self._refilling = threading.RLock()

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
        return cuda.uuid_text(self._gpu.uuid) if self._gpu else None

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

    @property
    def closed(self) -> bool:
        return self._memory is None

    def _open_memory(self) -> Memory:
        memory = self._memory
        # In a dead cycle, the memory's finalizer runs before another object's __del__.
        if memory is None or not memory.finalizer.alive:
            raise Error("the buffer is closed")
        return memory

    def _exported_memory(self) -> Memory:
        memory = self._open_memory()
        if self._gpu:
            cuda.refuse_after_fork()
        else:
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

    def close(self) -> None:
        """Releases the buffer: now if it has no views, and else after the last one dies.

        On a GPU, this first waits for the work that this process has queued there.
        """
        self._lease.is_closing = True
        self._memory = None  # with no views, this runs the memory's finalizer
        self._lease.is_closing = False
        try:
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
        return (dlpack.CUDA, self._gpu.ordinal) if self._gpu else (dlpack.CPU, 0)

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
        return dlpack.capsule(array, DTYPES[layout.dtype], device, max_version, bool(copy))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self._gpu:
            raise AttributeError("a buffer on the CPU has no __cuda_array_interface__")
        # This interface has no deleter. Its consumers hold the Buffer, so the memory has to last
        # as long as the Buffer, whatever `close` does.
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
    from .. import _torch  # late, since it imports PyTorch

    return _torch.is_traced()


def _warn_if_renumbered(buffer: Buffer, device: str) -> None:
    """`device` is what the spec asked for."""
    number = device.partition(":")[2]
    if not buffer.gpu_uuid or not number.isdecimal() or buffer.device == f"cuda:{int(number)}":
        return
    advice = f'Write device="{buffer.gpu_uuid}" for that GPU'
    if own := cuda.uuid_at(int(number)):
        advice += f', device="{cuda.uuid_text(own)}" for this process\'s cuda:{int(number)}'
    message = (
        f'device="{device}" is the daemon\'s number for the GPU that this process calls '
        f"{buffer.device}. {advice}, or leave device out for the current GPU."
    )
    warn([message], UserWarning)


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
    device = _spec.word(encoded, "device")
    if device != "cpu":
        collect()  # first, since dropped buffers count against the daemon's budget
    while True:
        channel, was_open = channel_to(os.fspath(socket))
        memory = Memory(channel)
        try:
            reply = channel.share(memory.lease, _spec.to_query(encoded))
            memory.lease.open(reply)
            buffer = Buffer(memory, encoded, reply)
            warn(reply.warnings)
            _warn_if_renumbered(buffer, device)
            return buffer
        except BaseException as failure:  # Ctrl-C too, or a warning that is an error
            memory.give_up()
            # The daemon may have restarted since the channel's last use.
            if not (was_open and isinstance(failure, TransportError)):
                raise
