"""A client of the share socket that speaks with Google's protobuf."""

import contextlib
import mmap
import os
import socket
import struct
from dataclasses import dataclass

from harness import TIMEOUT
from messages import BufferReply, BufferRequest
from sharing import ShareDaemon, eventually

SHARE, REFILL, RELEASE = BufferRequest.SHARE, BufferRequest.REFILL, BufferRequest.RELEASE


def packed(operation=SHARE, **fields):
    return BufferRequest(operation=operation, **fields).SerializeToString()


@dataclass
class Shared:
    reply: BufferReply
    memory: mmap.mmap | None  # on a GPU, with its padding

    @property
    def data(self):
        return self.memory[: self.reply.bytes]


def map_handle(handle):
    """What the stand-in driver does: see struct standin_handle."""
    pid, fd, _, size = struct.unpack_from("iiiN", handle)
    with open(f"/proc/{pid}/fd/{fd}", "r+b") as file:
        return mmap.mmap(file.fileno(), size)


class Peer(contextlib.closing):
    def __init__(self, daemon):
        super().__init__(self)
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(daemon.socket)
        self.fds = []  # of the last reply

    def close(self):
        self.socket.close()
        self._drop_fds()

    def _drop_fds(self):
        while self.fds:
            os.close(self.fds.pop())

    def receive(self):
        self._drop_fds()
        data, self.fds, _, _ = socket.recv_fds(self.socket, 1 << 16, 4)
        if not data:
            raise EOFError("the daemon hung up")
        return BufferReply.FromString(data)

    def send(self, data):
        self.socket.send(data)
        return self.receive()

    def call(self, operation, query="", **fields):
        request = BufferRequest(operation=operation, query=query, **fields)
        return self.send(request.SerializeToString())

    def succeed(self, operation, query="", **fields):
        reply = self.call(operation, query, **fields)
        assert not reply.HasField("problem"), reply
        return reply

    def share(self, query="", **fields):
        reply = self.succeed(SHARE, query, **fields)
        if reply.cuda_ipc_handle:
            return Shared(reply, map_handle(reply.cuda_ipc_handle))
        return Shared(reply, mmap.mmap(self.fds[0], 0) if self.fds else None)


def assert_problem(reply, status, field, words):
    assert [descriptor.name for descriptor, _ in reply.ListFields()] == ["problem"]
    assert (reply.problem.status, reply.problem.field) == (status, field), reply
    assert reply.problem.title and words in reply.problem.detail, reply


@contextlib.contextmanager
def leak_checked(*flags, **options):
    """A daemon that must end with just what it began with."""
    with ShareDaemon(*flags, **options) as daemon:
        start = daemon.holdings()
        yield daemon
        eventually(daemon.shared_bytes, 0)
        eventually(daemon.holdings, start)
