"""What a buffer and a checkpoint have in common: getting shared memory, and giving it back."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NoReturn, TypeVar

from .._errors import Error, TransportError, warn
from . import cuda
from .channel import channel_to, collect
from .memory import Memory
from .wire import Reply

_Owner = TypeVar("_Owner", bound="Owner")


class Owner:
    def __init__(self, memory: Memory) -> None:
        self._channel, self._lease = memory.channel, memory.lease
        self._memory: Memory | None = memory
        self._gpu = memory.lease.gpu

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
    def closed(self) -> bool:
        return self._memory is None

    def _open_memory(self) -> Memory:
        memory = self._memory
        # In a dead cycle, the memory's finalizer runs before another object's __del__.
        if memory is None or not memory.finalizer.alive:
            raise Error("the buffer is closed")
        return memory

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

    def __enter__(self: _Owner) -> _Owner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a shared buffer cannot be pickled or copied; share it again")


def _warn_if_renumbered(buffer: Owner, device: str) -> None:
    """`device` is what the caller asked for."""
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


def acquire(
    socket: str | os.PathLike[str],
    request: bytes,
    device: str,
    open_owner: Callable[[Memory, Reply], _Owner],
    *,
    own_connection: bool = False,
) -> _Owner:
    """Asks for a new buffer on `device`. `open_owner` opens the memory's lease."""
    if device != "cpu":
        collect()  # first, since dropped buffers count against the daemon's budget
    while True:
        channel, was_open = channel_to(os.fspath(socket), is_single_use=own_connection)
        memory = Memory(channel)
        try:
            reply = channel.share(memory.lease, request)
            owner = open_owner(memory, reply)
            warn(reply.warnings)
            _warn_if_renumbered(owner, device)
            return owner
        except BaseException as failure:  # Ctrl-C too, or a warning that is an error
            memory.give_up()
            # The daemon may have restarted since the channel's last use.
            if not (was_open and isinstance(failure, TransportError)):
                raise
