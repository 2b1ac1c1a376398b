"""A process's one connection to a share socket, which all its buffers there use.

Closing the connection would free all those buffers. So it outlasts an interrupted request, and
takes releases from the garbage collector, which may run in the middle of another request.
A checkpoint has a connection of its own, since its fill can take minutes.
"""

import os
import socket
import struct
import threading
import weakref
from contextlib import suppress

from .._errors import Error, SpecError, TransportError, UnavailableError, refusal
from . import cuda
from .lease import Lease
from .wire import RELEASE, Reply, pack_gpus, pack_request, unpack_reply

_MAX_MESSAGE_BYTES = 65536
_FD = struct.Struct("i")


class Channel:
    def __init__(self, path: str, *, is_single_use: bool = False) -> None:
        self.path = path
        self._is_single_use = is_single_use  # it ends with its one buffer
        self.ended: str | None = None  # the reason
        self.dropped: set[Lease] = set()  # to be freed
        self._lock = threading.RLock()
        self._busy = False  # in a request; the lock would let its own thread's finalizers in
        # The subject of the request whose reply is unread. Ctrl-C can strike after any call, so no
        # call may come between a change of this and its `send` or `recvmsg`.
        self._unanswered: Lease | None = None
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        _all_channels.add(self)
        try:
            self._socket.settimeout(None)  # whatever the default, since a fill may take minutes
            self._socket.connect(path)
        except OSError as cause:
            reason = cause.strerror or cause
            raise self._end(f"cannot reach the share socket {path}: {reason}") from cause

    def _end(self, reason: str) -> TransportError:
        self.ended = self.ended or reason
        self._socket.close()
        return TransportError(self.ended)

    def abandon(self) -> None:
        """In a forked child, whose copy of the socket would keep the parent's buffers alive."""
        self._lock, self._busy = threading.RLock(), False
        self._end(
            "the buffer belongs to the process that this one was forked from; share another here, "
            'with device="cpu" unless this process is started with "spawn"'
        )

    def _receive(self, lease: Lease) -> Reply:
        # The reply stays queued until the lease knows its buffer, so Ctrl-C cannot lose that.
        try:
            data = self._socket.recv(_MAX_MESSAGE_BYTES, socket.MSG_PEEK)
        except ConnectionError:
            data = b""
        if not data:
            raise self._end(f"the daemon closed the share socket {self.path}")
        try:
            reply = unpack_reply(data)
        except (LookupError, ValueError):
            raise self._end(f"the reply from {self.path} is not a BufferReply") from None
        lease.buffer = lease.buffer or reply.buffer
        arguments = 1, socket.CMSG_LEN(_FD.size), socket.MSG_CMSG_CLOEXEC
        self._unanswered = None
        try:
            _, attached, _, _ = self._socket.recvmsg(*arguments)
        except ConnectionError:
            raise self._end(f"the daemon closed the share socket {self.path}") from None
        if attached and attached[0][2]:
            (lease.fd,) = _FD.unpack(attached[0][2])
        return reply

    def _read_late_reply(self) -> None:
        """Reads the reply that an interrupted request left behind."""
        if self.ended:
            raise TransportError(self.ended)
        if self._unanswered:
            self._receive(self._unanswered)

    def _exchange(self, lease: Lease, message: bytes) -> Reply:
        self._read_late_reply()
        self._unanswered = lease
        try:
            self._socket.send(message, socket.MSG_NOSIGNAL)
        except ConnectionError:  # a daemon that has hung up may have left its reason
            pass
        except OSError as failure:
            if failure.errno:  # the kernel's, and not a signal handler's TimeoutError
                self._unanswered = None
            raise
        return self._receive(lease)

    def call(self, lease: Lease, message: bytes) -> Reply:
        if len(message) > _MAX_MESSAGE_BYTES:
            raise SpecError(f"a message may have at most {_MAX_MESSAGE_BYTES} bytes")
        with self._lock:
            if self._busy:
                raise Error("this thread is already in a request to the share socket")
            try:
                self._busy = True
                self._free_dropped()  # first, since they count against the daemon's budget
                reply = self._exchange(lease, message)
            finally:
                self._busy = False
        self.flush(wait=False)
        if reply.problem:
            raise refusal(*reply.problem)
        return reply

    def share(self, lease: Lease, request: bytes) -> Reply:
        """If CUDA is not running, it is started only when the daemon says that it is needed."""
        if not cuda.is_running() and not cuda.is_lost_to_fork():
            reply = self.call(lease, request + pack_gpus(ask_for_gpus=True))
            if not reply.needs_gpus:
                return reply
        return self.call(lease, request + pack_gpus(cuda.list_gpus()))

    def drop(self, lease: Lease, *, flush: bool) -> None:
        # CUDA forbids freeing memory that is open elsewhere, so `collect` closes the import first.
        if lease.is_open_on_gpu:
            _dropped_on_gpus[lease] = self
            return
        self.dropped.add(lease)
        if flush:
            self.flush(wait=False)

    def _free_dropped(self) -> None:
        while self.dropped:
            if self._is_single_use and self._unanswered:
                self._end("the request was interrupted")  # which stops the daemon's fill
            # After a TransportError the daemon holds nothing.
            with suppress(TransportError):
                self._read_late_reply()  # which may give a dropped lease its buffer
            lease = self.dropped.pop()
            try:
                lease.close_on_host()
            finally:
                if lease.buffer:
                    with suppress(TransportError):
                        self._exchange(lease, pack_request(RELEASE, lease.buffer, ""))
                if self._is_single_use:
                    self._end("the buffer is closed")

    def flush(self, *, wait: bool) -> None:
        """Frees the dropped leases. Without `wait`, a request under way does so when it ends."""
        while self.dropped:
            # `with` cannot give up on a held lock. Ctrl-C can strike as `acquire` returns, so that
            # call is within the `try`, and the release may find the lock not ours.
            try:
                if not self._lock.acquire(blocking=wait) or self._busy:
                    return
                try:
                    self._busy = True
                    self._free_dropped()
                finally:
                    self._busy = False
            finally:
                try:  # noqa: SIM105, since Ctrl-C can strike within `suppress`
                    self._lock.release()
                except RuntimeError:
                    pass

    def flush_after_failure(self) -> None:
        """Ctrl-C must not wait for a long fill to end, so a thread takes over that wait."""
        if self.ended or self._is_single_use or not self._unanswered:
            self.flush(wait=False)
        elif self.dropped:
            with suppress(RuntimeError):  # with no thread, the next request frees them
                threading.Thread(target=lambda: self.flush(wait=True), daemon=True).start()


_channels: dict[str, Channel] = {}
_all_channels: weakref.WeakSet[Channel] = weakref.WeakSet()
_dropped_on_gpus: dict[Lease, Channel] = {}
_connecting = threading.RLock()
_collecting = threading.RLock()  # so that no caller returns while another is freeing its buffer


def channel_to(path: str, *, is_single_use: bool) -> tuple[Channel, bool]:
    """The channel, and whether it was open already."""
    path = path if path.startswith("/") else os.path.abspath(path)
    if is_single_use:
        return Channel(path, is_single_use=True), False
    with _connecting:
        was_open = path in _channels and not _channels[path].ended
        if not was_open:
            _channels[path] = Channel(path)
        return _channels[path], was_open


def collect() -> None:
    """Frees the GPU buffers that are no longer in use, after the work queued on their GPUs.

    Sharing, refilling or closing a GPU buffer does this too. Do none of them in a graph capture.
    """
    # Waiting for the GPU breaks a graph capture. A finalizer may run in the middle of a capture,
    # on any thread, so finalizers leave GPU buffers to this function.
    with _collecting:
        for lease, channel in _dropped_on_gpus.copy().items():
            with suppress(UnavailableError):  # a failed context has nothing to close
                if lease.gpu and lease.is_open_on_gpu and not lease.gpu.close(lease.address):
                    return
            if _dropped_on_gpus.pop(lease, None):
                channel.dropped.add(lease)
                channel.flush(wait=False)


def _after_fork() -> None:
    global _connecting, _collecting
    _connecting, _collecting = threading.RLock(), threading.RLock()
    for channel in _all_channels:
        channel.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
