"""HTTP by hand, for requests that no client library would send, and the daemon's metrics."""

import ctypes
import http.client
import re
import signal
import socket
import subprocess
from pathlib import Path

from harness import TENSORWELLD, TIMEOUT, Reply
from prometheus_client.parser import text_string_to_metric_families
from sharing import eventually

# Far more than socket buffers hold, and cheap to make. Element i is i.
LARGE_BYTES = 64 << 20
LARGE = f"/v1/tensor?shape={LARGE_BYTES // 4}&dtype=uint32&dist=range"
ENDLESS = "/v1/tensor?shape=1e11&dtype=uint64&dist=range"


def connect(daemon):
    """With a fixed receive buffer, so that a client that does not read soon holds the server up."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
    client.settimeout(TIMEOUT)
    client.connect(("127.0.0.1", daemon.port))
    return client


def head(target, *headers, method="GET"):
    lines = [f"{method} {target} HTTP/1.1", "Host: localhost", *headers, "", ""]
    return "\r\n".join(lines).encode()


def begin_reply(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response


def read_reply(client):
    with begin_reply(client) as response:
        return Reply(response.status, response.reason, response.headers, response.read())


def ask(client, target):
    client.sendall(head(target))
    return read_reply(client)


def open_stream(daemon, target=LARGE):
    """A reply whose headers have come, and whose body is unread. Closing it hangs up."""
    with connect(daemon) as client:
        client.sendall(head(target))
        response = begin_reply(client)
    assert response.status == 200
    return response


def until_closed(client):
    """All that comes before the server hangs up. A reset counts as hanging up."""
    received = bytearray()
    try:
        while part := client.recv(1 << 20):
            received += part
    except ConnectionResetError:
        pass
    return bytes(received)


def assert_problem(reply, status, words=""):
    assert reply.status == status, reply.body
    assert reply.headers["Content-Type"] == "application/problem+json"
    assert reply.json()["status"] == status
    assert words in reply.json()["detail"]
    if status == 503:
        assert int(reply.headers["Retry-After"]) > 0


def refusal(*flags, env=None, status=1):
    """The message of a daemon that must not start."""
    done = subprocess.run(
        [TENSORWELLD, *map(str, flags)], env=env, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == status, done.stderr
    assert "listening" not in done.stderr
    return done.stderr


def families(daemon, headers=None, prefix=""):
    """From the lines with that prefix. Parsing all of them takes far longer than the request."""
    reply = daemon.request("GET", "/metrics", headers=headers)
    assert reply.status == 200
    lines = [line for line in reply.body.decode().splitlines(True) if line.startswith(prefix)]
    return list(text_string_to_metric_families("".join(lines)))


def metric(daemon, name, headers=None, **labels):
    """The sum of the samples of tensorwell_NAME that have these labels."""
    return sum(
        sample.value
        for family in families(daemon, headers, f"tensorwell_{name}")
        for sample in family.samples
        if sample.name == f"tensorwell_{name}" and labels.items() <= sample.labels.items()
    )


def has_version_1(daemon):
    """Whether its libmicrohttpd is of the series 1, and not 0.9."""
    maps = Path(f"/proc/{daemon.process.pid}/maps").read_text()
    library = ctypes.CDLL(re.search(r"/.*/libmicrohttpd\.so.*", maps)[0])
    library.MHD_get_version.restype = ctypes.c_char_p
    return not library.MHD_get_version().startswith(b"0.")


def has_unread_bytes(daemon):
    """Whether the kernel holds bytes on a connection to the daemon."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    ours = [row for row in rows if f"0100007F:{daemon.port:04X}" in row[1:3]]
    return any(row[4] != "00000000:00000000" for row in ours)


def accepts(daemon):
    try:
        connect(daemon).close()
    except ConnectionError:
        return False
    return True


def hang_up(daemon, words):
    """Sends SIGHUP, and waits for these words in the log."""
    before = daemon.log().count(words)
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: daemon.log().count(words), before + 1)
