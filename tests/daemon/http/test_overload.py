"""With no descriptor or thread left, a client waits or gets a 503, and the log says why."""

import contextlib
import json
import os
import resource
import socket
import time

import pytest
from harness import TIMEOUT, Daemon
from installed import compiler
from messages import BufferReply, BufferRequest
from sharing import ShareDaemon, eventually
from wire import ask, assert_problem, connect, has_unread_bytes, head, metric, read_reply

import tensorwell

SMALL = "/v1/tensor?shape=4"


@contextlib.contextmanager
def limited(daemon, kind, soft):
    before = resource.prlimit(daemon.process.pid, kind)
    resource.prlimit(daemon.process.pid, kind, (soft, before[1]))
    try:
        yield
    finally:
        resource.prlimit(daemon.process.pid, kind, before)


def lowest_free_descriptor(daemon):
    used = {int(name) for name in os.listdir(f"/proc/{daemon.process.pid}/fd")}
    return min(set(range(len(used) + 1)) - used)


def test_with_no_descriptors_open_connections_are_still_served(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps({"tensors": {"a": {"shape": 1}}}))
    named = "/v1/checkpoints/m/model.safetensors"
    with ShareDaemon("--manifests", tmp_path) as daemon, connect(daemon) as kept:
        assert ask(kept, SMALL).status == 200
        tensorwell.share(4, socket=daemon.socket).close()
        with limited(daemon, resource.RLIMIT_NOFILE, lowest_free_descriptor(daemon)):
            assert_problem(ask(kept, named), 503, "Too many open files")
            assert_problem(ask(kept, f"{SMALL}&generator=curand-xorwow"), 503, "Too many open")
            assert ask(kept, SMALL).status == 200
            with pytest.raises(tensorwell.BusyError, match="Too many open files"):
                tensorwell.share(4, socket=daemon.socket)
        assert "refusing requests" in daemon.log() and "Too many open files" in daemon.log()
        assert daemon.request("GET", named).status == 200


def main_thread_seconds(daemon):
    with open(f"/proc/{daemon.process.pid}/schedstat") as file:
        return int(file.read().split()[0]) * 1e-9


@pytest.mark.parametrize("transport", ["http", "share"])
def test_with_no_descriptors_a_new_client_waits_and_nothing_spins(transport):
    with ShareDaemon() as daemon, contextlib.ExitStack() as stack:
        with limited(daemon, resource.RLIMIT_NOFILE, lowest_free_descriptor(daemon)):
            if transport == "http":
                client = stack.enter_context(connect(daemon))
                client.sendall(head(SMALL))
            else:
                client = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
                client.settimeout(TIMEOUT)
                client.connect(daemon.socket)
                request = BufferRequest(operation=BufferRequest.SHARE, query="shape=4")
                client.send(request.SerializeToString())
            eventually(lambda: "take a connection: Too many open files" in daemon.log(), True)
            before = main_thread_seconds(daemon)
            time.sleep(0.3)
            assert main_thread_seconds(daemon) - before < 0.03
        if transport == "http":
            assert read_reply(client).status == 200
        else:
            assert BufferReply.FromString(client.recv(1 << 16)).bytes == 16


@pytest.mark.skipif(len(compiler()) > 1, reason="a sanitizer needs its own address space")
def test_no_thread_can_start():
    with ShareDaemon() as daemon:
        # Room for a request's buffers, but not for a thread's stack.
        with limited(daemon, resource.RLIMIT_AS, (daemon.status("VmSize") + 600) << 10):
            for _ in range(3):
                assert_problem(daemon.request("GET", SMALL), 503, "thread")
            with pytest.raises(tensorwell.BusyError, match="thread"):
                tensorwell.share(4, socket=daemon.socket)
        assert "refusing requests: the server cannot start a thread" in daemon.log()
        assert daemon.request("GET", SMALL).status == 200
        eventually(lambda: metric(daemon, "http_connections"), 1)


def test_a_client_that_says_nothing_is_no_overload():
    with Daemon("--device", "cpu") as daemon:
        for sent in (b"", b"GET", b"nonsense\r\n\r\n"):
            with connect(daemon) as client:
                client.sendall(sent)
        idle = connect(daemon)
        eventually(lambda: metric(daemon, "http_connections"), 2)
        daemon.process.terminate()
        assert daemon.process.wait() == 0
        idle.close()
        assert "refusing" not in daemon.log()


def test_uploads_may_reach_the_stated_limit_together():
    body = b'{"tensors": {}}'.ljust(17 << 20)
    with Daemon("--request-timeout", 600) as daemon, contextlib.ExitStack() as stack:
        limit = daemon.request("GET", "/v1/info").json()["limits"]["max_upload_bytes"]
        clients = [stack.enter_context(connect(daemon)) for _ in range(limit // len(body))]
        for client in clients:
            client.sendall(head("/v1/checkpoint", f"Content-Length: {len(body)}", method="POST"))
            client.sendall(body[:-1])
        eventually(lambda: has_unread_bytes(daemon), False)
        for client in clients:
            client.sendall(b" ")
            assert read_reply(client).status == 200
