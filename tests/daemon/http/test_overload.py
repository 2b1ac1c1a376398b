"""With no descriptor or thread left, a client gets a 503 and the log a line; then all is well."""

import contextlib
import json
import os
import resource

import pytest
from harness import Daemon
from installed import compiler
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


def test_no_descriptors(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps({"tensors": {"a": {"shape": 1}}}))
    named = "/v1/checkpoints/m/model.safetensors"
    with ShareDaemon("--manifests", tmp_path) as daemon, connect(daemon) as kept:
        assert ask(kept, SMALL).status == 200
        tensorwell.share(4, socket=daemon.socket).close()
        with limited(daemon, resource.RLIMIT_NOFILE, lowest_free_descriptor(daemon)):
            for _ in range(3):
                assert_problem(daemon.request("GET", SMALL), 503, "Too many open files")
            assert_problem(ask(kept, named), 503, "Too many open files")
            assert_problem(ask(kept, f"{SMALL}&generator=curand-xorwow"), 503, "Too many open")
            assert ask(kept, SMALL).status == 200
            os.symlink(daemon.socket, f"{daemon.socket}2")  # which makes a new connection
            for path in (daemon.socket, f"{daemon.socket}2"):
                with pytest.raises(tensorwell.BusyError, match="Too many open files"):
                    tensorwell.share(4, socket=path)
        assert "refusing requests" in daemon.log() and "Too many open files" in daemon.log()
        assert daemon.request("GET", named).status == 200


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


def test_a_client_that_says_nothing_is_no_shortage():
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
