"""Starting, stopping and failing."""

import http.client
import os
import signal
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from harness import TIMEOUT, Daemon
from sharing import ShareDaemon, eventually
from wire import (
    ENDLESS,
    LARGE_BYTES,
    accepts,
    ask,
    assert_problem,
    connect,
    head,
    metric,
    open_stream,
    read_reply,
    refusal,
)

import tensorwell

CUT_SHORT = (http.client.IncompleteRead, ConnectionResetError)
OUT_OF_MEMORY, ILLEGAL_ADDRESS = 2, 700


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:  # pytest's paths are too long for a socket
        yield Path(name)


def start_drain(daemon):
    daemon.process.send_signal(signal.SIGTERM)
    eventually(lambda: accepts(daemon), False)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_idle_clients_do_not_hold_up_a_stop(number):
    flags = "--drain-timeout", 9000, "--request-timeout", 9000
    with ShareDaemon(*flags) as daemon, connect(daemon) as idle:
        assert ask(idle, "/healthz").status == 200
        with tensorwell.share(4, socket=daemon.socket):
            daemon.process.send_signal(number)
            assert daemon.process.wait(TIMEOUT) == 0
        assert not os.path.exists(daemon.socket)


def test_sigterm_stops_accepting_fails_health_and_finishes_what_is_in_flight():
    with (
        ShareDaemon("--drain-timeout", 9000) as daemon,
        open_stream(daemon) as stream,
        connect(daemon) as probe,
        connect(daemon) as uploader,
    ):
        uploader.sendall(head("/v1/tensor", "Content-Length: 7", method="POST") + b"sha")
        expected = daemon.get("shape=5").content
        assert ask(probe, "/healthz").status == 200
        start_drain(daemon)
        eventually(lambda: os.path.exists(daemon.socket), False)

        health = ask(probe, "/healthz")
        assert_problem(health, 503, "shutting down")
        assert health.headers["Connection"] == "close"
        uploader.sendall(b"pe=5")
        assert read_reply(uploader).content == expected
        assert np.array_equal(np.frombuffer(stream.read(), "<u4"), np.arange(LARGE_BYTES // 4))
        assert daemon.process.wait(TIMEOUT) == 0
        assert "cutting" not in daemon.log()


@pytest.mark.parametrize("second_signal", [False, True])
def test_the_drain_ends_at_its_deadline_or_a_second_signal(second_signal):
    flags = "--drain-timeout", 9000 if second_signal else 1, "--stall-timeout", 9000
    with Daemon(*flags) as daemon, open_stream(daemon) as stream:
        start_drain(daemon)
        if second_signal:
            daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(TIMEOUT) == 0
        assert "cutting 1 request" in daemon.log()
        with pytest.raises(CUT_SHORT):
            stream.read()


def test_the_port_can_be_taken_again_at_once():
    with Daemon() as first, connect(first) as client:
        assert ask(client, "/healthz").status == 200
        first.process.send_signal(signal.SIGTERM)
        assert first.process.wait(TIMEOUT) == 0
        with Daemon(listen=f"127.0.0.1:{first.port}") as second:
            assert second.request("GET", "/healthz").status == 200


class FaultyDaemon(ShareDaemon):
    def __init__(self, folder, *flags):
        self._fault_file = folder / "fault"
        super().__init__(*flags, device="cuda", env={"STANDIN_FAULT_FILE": str(self._fault_file)})

    def fail_next_call(self, code):
        draft = self._fault_file.with_suffix(".new")
        draft.write_text(f"1 {code}")
        draft.rename(self._fault_file)


def test_a_sticky_error_aborts_the_stream_and_ends_the_daemon(folder):
    with FaultyDaemon(folder) as daemon, open_stream(daemon, ENDLESS) as stream:
        body = bytearray(stream.read(1 << 20))
        daemon.fail_next_call(ILLEGAL_ADDRESS)
        while part := stream.read(1 << 20):
            body += part
            assert len(body) < LARGE_BYTES
        count = len(body) // 8
        assert np.array_equal(np.frombuffer(body, "<u8", count), np.arange(count))
        assert daemon.process.wait(TIMEOUT) == 1
        assert "CUDA error 700" in daemon.log()
        assert "only a restart" in daemon.log()
        assert not os.path.exists(daemon.socket)


@pytest.mark.slow
def test_a_sticky_error_is_a_503_and_a_stalled_reader_does_not_delay_the_restart(folder):
    with (
        FaultyDaemon(folder, "--drain-timeout", 9000, "--stall-timeout", 9000) as daemon,
        open_stream(daemon, ENDLESS + "&device=cpu"),
        connect(daemon) as client,
    ):
        assert ask(client, "/healthz").status == 200
        daemon.fail_next_call(ILLEGAL_ADDRESS)
        client.sendall(head("/v1/tensor?shape=4&device=cuda:1") + head("/healthz"))
        assert daemon.process.wait(TIMEOUT) == 1
        replies = client.makefile("rb").read()
        assert replies.startswith(b"HTTP/1.1 503 ")
        assert b"CUDA error 700" in replies
        # /healthz is answered unless the first reply already said that the connection closes.
        assert b"Connection: close" in replies or b"cuda:1 has failed" in replies
        assert b" 200 " not in replies
        assert "cuda:1 has failed" in daemon.log()


def test_a_gpu_out_of_memory_is_a_503_and_no_more(folder):
    with FaultyDaemon(folder, "--max-shared-bytes", "8GiB") as daemon:
        daemon.fail_next_call(OUT_OF_MEMORY)
        assert_problem(daemon.get("shape=1000"), 503, "CUDA error 2")
        with pytest.raises(tensorwell.Error, match="cudaMalloc") as caught:
            tensorwell.share(1 << 29, socket=daemon.socket)  # twice what the stand-in has
        assert caught.value.status == 503
        assert daemon.request("GET", "/healthz").status == 200
        assert metric(daemon, "device_up") == 3
        assert daemon.shared_bytes() == 0
        assert daemon.get("shape=1000").content == daemon.get("shape=1000&device=cpu").content


def test_socket_files_of_a_killed_daemon_are_replaced(folder):
    options = {"socket": str(folder / "share"), "listen": f"unix:{folder}/http"}
    with ShareDaemon(**options) as killed:
        killed.kill()
    assert {path.name for path in folder.iterdir()} == {"share", "http"}
    with ShareDaemon(**options) as daemon:
        assert [stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()] == [0o660] * 2
        with tensorwell.share(4, socket=daemon.socket) as buffer:
            assert np.array_equal(np.from_dlpack(buffer), tensorwell.Client(daemon.url).tensor(4))
    assert not list(folder.iterdir())


def test_a_live_socket_is_left_to_its_owner(folder):
    with ShareDaemon(listen=f"unix:{folder}/http") as owner:
        for flags in [
            ("--listen", owner.url),
            ("--listen", f"unix:{owner.socket}"),
            ("--listen", "127.0.0.1:0", "--share-socket", owner.socket),
        ]:
            message = refusal(*flags)
            assert flags[-1] in message and "in use" in message
        assert tensorwell.Client(owner.url).tensor(4).shape == (4,)
        tensorwell.share(4, socket=owner.socket).close()


def test_a_file_in_the_sockets_place_is_kept(folder):
    (folder / "notes").write_text("mine")
    message = refusal("--listen", f"unix:{folder}/http", "--share-socket", folder / "notes")
    assert "is not a socket" in message
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot listen on {address}: Address already in use" in refusal("--listen", address)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--listen 7470", 1, "127.0.0.1:7470"),
        ("--listen 127.0.0.1:65536", 1, "not an address"),
        ("--listen unix:/" + "x" * 200, 1, "107 bytes"),
        ("--listen unix:/absent/http", 1, "No such file"),
        ("--manifests /absent", 1, "not a folder"),
        ("--max-connections 0", 2, "--max-connections"),
        ("--max-response-bytes lots", 2, "512MiB"),
        ("--stall-timeout", 2, "needs a value"),
        ("--port 80", 2, "--port is not an option"),
        ("serve", 2, "'serve' is not an option"),
    ],
)
def test_a_mistake_in_the_options_is_explained(flags, status, words):
    assert words in refusal("--listen", "127.0.0.1:0", *flags.split(), status=status)


def test_options_come_from_the_environment_and_arguments_win(folder):
    env = {
        "TENSORWELL_MAX_CONNECTIONS": "9",
        "TENSORWELL_MAX_RESPONSE_BYTES": "1MiB",
        "TENSORWELL_STALL_TIMEOUT": "",
        "TENSORWELL_SHARE_SOCKET": f"{folder}/share",
        "TENSORWELL_LOG_REQUESTS": "yes",
        "TENSORWELL_THREADS": "5",
        "TENSORWELL_VERSION": "9",  # not a setting, and a likely name in a container
    }
    with Daemon("--threads", 1, env=env) as daemon:
        info = daemon.request("GET", "/v1/info").json()
        eventually(lambda: '"target":"/v1/info"' in daemon.log(), True)
    assert info["share_socket"] == str(folder.resolve() / "share")
    names = "max_connections", "max_response_bytes", "stall_timeout_seconds", "threads"
    assert [info["limits"][name] for name in names] == [9, 1 << 20, 60, 1]


@pytest.mark.parametrize("name", ["TENSORWELL_THREADS", "TENSORWELL_ALLOW_ANONYMOUS"])
def test_a_bad_variable_is_named(name):
    assert name in refusal("--listen", "127.0.0.1:0", env={name: "perhaps"}, status=2)


def test_loopback_is_not_paced(daemon):
    with connect(daemon) as client:
        ports = f"sport = :{client.getpeername()[1]} and dport = :{client.getsockname()[1]}"
        command = ["ss", "--tcp", "--info", "--no-header", ports]
        eventually(lambda: "reno" in subprocess.check_output(command, text=True).split(), True)
