"""The installed units, and the daemon's side of systemd's protocols. No systemd runs here."""

import contextlib
import json
import os
import re
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT, STANDIN_DAEMON, TENSORWELLD, TIMEOUT, Daemon
from installed import certificate, run
from wire import begin_reply, connect, head, metric, open_stream, read_reply

import tensorwell

UNITS = Path("lib/systemd/system")


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:  # pytest's paths are too long for a socket
        yield Path(name).resolve()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("systemd") / "100% any prefix"
    run("cmake", "--install", BUILD, "--prefix", path)
    return path


def settings(text, name):
    return re.findall(rf"^{name}=(.*)$", text, re.M)


def verify(prefix, *units):
    done = subprocess.run(
        ["systemd-analyze", "verify", "--recursive-errors=no", *units],
        env=os.environ | {"MANPATH": str(prefix / "share" / "man")},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    return done.returncode, done.stdout + done.stderr


def test_the_units_verify(prefix):
    units = sorted((prefix / UNITS).iterdir())
    assert len(units) == 4
    assert verify(prefix, *units) == (0, "")


def test_verify_would_notice_a_mistake(prefix, tmp_path):
    unit = tmp_path / "tensorwelld.service"
    unit.write_text((prefix / UNITS / unit.name).read_text().replace("ProtectHome", "ProtectHouse"))
    status, output = verify(prefix, unit)
    assert status != 0 and "ProtectHouse" in output


def test_the_service_names_the_installed_daemon(prefix):
    (command,) = settings((prefix / UNITS / "tensorwelld.service").read_text(), "ExecStart")
    assert shlex.split(command.replace("%%", "%")) == [str(prefix / "bin" / "tensorwelld")]


def test_the_sandbox_scores_2_or_less_and_leaves_the_gpu_in_reach(prefix):
    unit = prefix / UNITS / "tensorwelld.service"
    options = "--offline=true", "--threshold=20", "--json=short"
    report = json.loads(run("systemd-analyze", "security", *options, unit))
    enforced = {row["json_field"]: row["set"] for row in report}
    for name in ["PrivateDevices", "PrivateUsers", "ProcSubset", "RestrictAddressFamilies_AF_UNIX"]:
        assert not enforced[name], name
    assert "char-nvidia* rw" in settings(unit.read_text(), "DeviceAllow")


def test_the_documented_credentials_work(prefix, folder):
    page = (ROOT / "docs" / "install.md").read_text()
    drop_in = re.search(r"```ini\n(.*?)```", page, re.S)[1]
    unit = folder / "tensorwelld.service"
    unit.write_text((prefix / UNITS / unit.name).read_text() + drop_in)
    assert verify(prefix, unit) == (0, "")

    cert, key = certificate()
    contents = {"token": "secret", "key": key.read_text()}
    for credential in settings(drop_in, "LoadCredential"):
        name = credential.split(":")[0]
        (folder / name).write_text(contents[name])
    moved = drop_in.replace(f"/run/credentials/{unit.name}", str(folder))
    moved = moved.replace("/etc/tensorwell/cert.pem", str(cert))
    env = dict(line.split("=") for line in settings(moved, "Environment"))
    with Daemon(env=env) as daemon:  # whose --listen keeps it on loopback
        curl = "curl", "-s", "--noproxy", "*", "--cacert", cert, f"{daemon.url}/v1/info"
        assert json.loads(run(*curl))["status"] == 401
        assert "limits" in json.loads(run(*curl, "--oauth2-bearer", "secret"))


# Moves the descriptors named in its first argument to 3, 4, ... and becomes the daemon.
ACTIVATE = """
import fcntl, os, sys
given = [int(fd) for fd in sys.argv[1].split()]
copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 100) for fd in given]
for fd in given:
    os.close(fd)
for k, fd in enumerate(copies):
    os.dup2(fd, 3 + k)
os.environ.update(LISTEN_FDS=str(len(given)), LISTEN_PID=str(os.getpid()))
os.execv(sys.argv[2], sys.argv[2:])
"""


class Manager:
    """Plays systemd: holds the listeners, starts the daemon and takes its notifications."""

    def __init__(self, folder):
        self._folder = folder
        self._stack = contextlib.ExitStack()
        self.notifications = self.bind(socket.AF_UNIX, socket.SOCK_DGRAM, str(folder / "notify"))
        self.notifications.settimeout(TIMEOUT)
        self.http = self.bind(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        self.share = self.bind(socket.AF_UNIX, socket.SOCK_SEQPACKET, str(folder / "share"))
        self.port = self.http.getsockname()[1]

    connect = Daemon.connect
    request = Daemon.request

    def bind(self, family, kind, address):
        bound = self._stack.enter_context(socket.socket(family, kind))
        bound.bind(address)
        if kind != socket.SOCK_DGRAM:
            bound.listen()
        return bound

    def start(self, listeners, *flags, program=TENSORWELLD, **env):
        fds = [listener.fileno() for listener in listeners]
        self.process = subprocess.Popen(
            [sys.executable, "-c", ACTIVATE, " ".join(map(str, fds)), program, *flags],
            pass_fds=fds,
            env=os.environ | env | {"NOTIFY_SOCKET": str(self._folder / "notify")},
            stderr=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(self.process)
        self._stack.callback(self.process.kill)

    def next(self):
        return self.notifications.recv(4096).decode()

    def stop(self):
        """The notification that answers SIGTERM."""
        self.process.send_signal(signal.SIGTERM)
        while (message := self.next()) == "WATCHDOG=1":
            pass
        return message

    def end(self):
        log = self.process.communicate(timeout=TIMEOUT)[1]
        return self.process.returncode, log

    def close(self):
        self._stack.close()


@pytest.fixture
def manager(folder):
    with contextlib.closing(Manager(folder)) as playing:
        yield playing


def test_both_sockets_are_taken_in_either_order_and_outlive_the_daemon(manager, daemon):
    expected = daemon.tensor(shape=9, seed=3)
    share_path = manager.share.getsockname()
    for listeners in [(manager.http, manager.share), (manager.share, manager.http)]:
        with connect(manager) as early:  # waits in the backlog, the second time over a restart
            early.sendall(head("/v1/tensor?shape=9&seed=3"))
            manager.start(listeners, "--device", "cpu")
            assert manager.next() == "READY=1"
            assert np.array_equal(read_reply(early).array(), expected)
        assert manager.request("GET", "/v1/info").json()["share_socket"] == share_path
        with tensorwell.share(9, socket=share_path, seed=3) as buffer:
            assert np.array_equal(np.from_dlpack(buffer), expected)
        assert manager.stop().startswith("STOPPING=1")
        assert manager.end()[0] == 0


def test_the_share_socket_alone_leaves_http_to_the_options(manager, folder):
    manager.start([manager.share], TENSORWELL_LISTEN=f"unix:{folder}/http")
    assert manager.next() == "READY=1"
    assert tensorwell.Client(f"unix:{folder}/http").tensor(3).shape == (3,)
    tensorwell.share(3, socket=manager.share.getsockname(), device="cpu").close()


def test_an_option_that_gives_way_to_a_socket_is_mentioned(manager, folder):
    flags = "--listen", f"unix:{folder}/unused", "--share-socket", f"{folder}/unused"
    manager.start([manager.http, manager.share], *flags)
    assert manager.next() == "READY=1"
    assert not (folder / "unused").exists()
    manager.stop()
    log = manager.end()[1]
    assert "--listen gives way" in log and "--share-socket gives way" in log


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_socket_with_no_use_is_refused(manager, kind):
    manager.start([manager.http, manager.bind(socket.AF_INET, kind, ("127.0.0.1", 0))])
    status, log = manager.end()
    assert status == 1 and "one ListenStream" in log
    assert not select.select([manager.notifications], [], [], 0)[0]


def test_a_long_drain_asks_for_time_and_keeps_the_watchdog_fed(manager):
    manager.start([manager.http], "--drain-timeout", "500", WATCHDOG_USEC="400000")
    assert manager.next() == "READY=1"
    with open_stream(manager):
        stopping = dict(line.split("=") for line in manager.stop().splitlines())
        assert stopping["STOPPING"] == "1"
        assert int(stopping["EXTEND_TIMEOUT_USEC"]) > 500e6
        assert [manager.next() for _ in range(3)] == ["WATCHDOG=1"] * 3
    assert manager.end()[0] == 0


def test_the_watchdog_goes_unfed_while_a_gpu_hangs(manager, folder):
    fault = folder / "fault"
    env = {"WATCHDOG_USEC": "400000", "STANDIN_FAULT_FILE": str(fault)}
    manager.start([manager.http], program=STANDIN_DAEMON, **env)
    assert [manager.next() for _ in range(4)] == ["READY=1"] + ["WATCHDOG=1"] * 3

    os.mkfifo(fault)  # the next CUDA call waits for its line
    with connect(manager) as client:
        client.sendall(head("/v1/tensor?shape=4&device=cuda:0"))
        with fault.open("w") as hang:
            assert metric(manager, "queue_depth", device="cuda:0") == 1
            while select.select([manager.notifications], [], [], 0)[0]:
                manager.next()
            meals = 0
            while select.select([manager.notifications], [], [], 1.5)[0]:
                manager.next()
                meals += 1
                assert meals <= 2  # one under way as the fill began, and the one that notes it
            hang.write("0 0\n")
        assert begin_reply(client).status == 200
    assert manager.next() == "WATCHDOG=1"
