"""Work that sends nothing for long is counted, needs a slot, and stops when nobody wants it.

Nothing here is timed. The work asked for would outlast the tests' timeout many times over, so a
test that sees it end has seen it stopped.
"""

import contextlib
import json
import signal
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from checkpoints import need_generator
from harness import TIMEOUT, Daemon
from messages import BufferRequest
from sharing import ShareDaemon, eventually
from wire import accepts, assert_problem, begin_reply, connect, head, metric, until_closed

# Each tensor is a few bytes, after a replay of half a gigabyte.
SEEKING = {"generator": "curand-mtgp32", "dtype": "f64", "dist": "lognormal", "shape": 10**8}
SEEKING |= {"slice": 67_000_000}
SLOW_JSON = "/v1/tensor?shape=1048576&dtype=complex128&format=json"


@pytest.fixture(scope="module")
def curand(daemon):
    need_generator(daemon, "curand-mtgp32")


def send_seeking(client, tensors):
    manifest = {"defaults": SEEKING, "tensors": {f"t{k}": {"seed": 0} for k in range(tensors)}}
    body = json.dumps(manifest).encode()
    client.sendall(head("/v1/checkpoint", f"Content-Length: {len(body)}", method="POST") + body)


def share_request(query):
    return BufferRequest(operation=BufferRequest.SHARE, query=query).SerializeToString()


def wait_until_working(server):
    eventually(lambda: metric(server, "generated_bytes_total") > 0, True)


def assert_idle(server):
    eventually(lambda: metric(server, "requests_in_flight"), 1)  # the one that asks
    assert metric(server, "queue_depth") == metric(server, "working_bytes") == 0


# The first is made before its status is chosen, and the second as it is sent.
@pytest.mark.parametrize("tensors", [2000, 20_000])
@pytest.mark.parametrize("reads_first", [False, True])
def test_seeking_stops_when_the_client_leaves(curand, tensors, reads_first):
    with Daemon("--device", "cpu") as server:
        with connect(server) as client:
            send_seeking(client, tensors)
            if reads_first and tensors > 2000:  # then it leaves nothing unread, and sends no reset
                begin_reply(client).fp.close()
            client.settimeout(0.5)
            with contextlib.suppress(TimeoutError):
                while reads_first and client.recv(1 << 20):
                    pass
            if reads_first:
                wait_until_working(server)
        eventually(lambda: metric(server, "aborted_requests_total"), 1)
        assert_idle(server)
        assert "cut short" not in server.log()


@pytest.mark.parametrize(("timeout", "signals"), [(1, 1), (9000, 2)])
def test_seeking_ends_with_the_drain(curand, timeout, signals):
    with Daemon("--device", "cpu", "--drain-timeout", timeout) as server, connect(server) as client:
        send_seeking(client, 2000)
        wait_until_working(server)
        server.process.send_signal(signal.SIGTERM)
        if signals == 2:
            eventually(lambda: accepts(server), False)
            server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(TIMEOUT) == 0


# Each element of these costs from thousands to a million plain ones.
COSTLY = [
    "shape=1e6,1048576&dist=normal&quant=int8&part=scales",
    "shape=1e9,1024&dist=zipf&high=1024&distinct=true&slice=:,-1",
    "shape=1e6,1048576&quant=int8&part=scales&format=json",
]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("spec", COSTLY)
def test_a_costly_tensor_stops_when_the_client_leaves(spec, threads):
    with Daemon("--device", "cpu", "--threads", threads) as server:
        with connect(server) as client:
            client.sendall(head(f"/v1/tensor?{spec}"))
            wait_until_working(server)
        eventually(lambda: metric(server, "aborted_requests_total"), 1)
        assert_idle(server)


def test_the_watchdog_is_fed_and_others_are_served_during_a_seek(curand):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(f"{folder}/notify")
        manager.settimeout(TIMEOUT)
        env = {"NOTIFY_SOCKET": f"{folder}/notify", "WATCHDOG_USEC": "400000"}
        with (
            Daemon("--device", "cpu", "--threads", 1, env=env) as server,
            connect(server) as client,
        ):
            send_seeking(client, 2000)
            wait_until_working(server)
            assert metric(server, "queue_depth") > 0
            assert len(server.get("shape=1e7").body) == 4 * 10**7
            for _ in range(30):  # more than the socket can have held from before
                assert manager.recv(100) in (b"READY=1", b"WATCHDOG=1")
            assert metric(server, "requests_in_flight") == 2
            client.close()
            assert_idle(server)


def test_a_shared_buffers_seek_stops_when_its_client_leaves(curand):
    query = "generator=curand-mtgp32&dtype=f64&dist=lognormal&shape=1e8&slice=67000000"
    with ShareDaemon("--threads", 1) as server:
        with contextlib.ExitStack() as clients:
            for _ in range(16):
                client = clients.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
                client.connect(server.socket)
                client.send(share_request(query))
            wait_until_working(server)
        assert_idle(server)
        assert metric(server, "generated_bytes_total") < 16 * 67_000_000 * 8 / 2


@pytest.mark.slow
@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_formatting_is_counted_and_stops_when_the_client_leaves(method):
    count, whole = 100, 16 << 20
    with Daemon("--device", "cpu", "--threads", 1) as server:
        with contextlib.ExitStack() as clients:
            for _ in range(count):
                clients.enter_context(connect(server)).sendall(head(SLOW_JSON, method=method))
            eventually(lambda: metric(server, "queue_depth") >= count, True)
            assert metric(server, "working_bytes") > 0
            assert server.get("shape=4&format=json").status == 200
        assert_idle(server)
        assert metric(server, "requests_total", route="/v1/tensor", status="0") == count
        assert metric(server, "generated_bytes_total") < count * whole / 2


@pytest.mark.slow
def test_a_client_that_closes_only_its_sending_half_gets_its_reply(daemon):
    expected = daemon.request("GET", SLOW_JSON).body
    with connect(daemon) as client:
        client.sendall(head(SLOW_JSON))
        client.shutdown(socket.SHUT_WR)
        received = until_closed(client).removeprefix(b"HTTP/1.1 100 Continue\r\n\r\n")
    assert received.startswith(b"HTTP/1.1 200 ") and received.endswith(expected)


def test_curand_streams_past_the_limit_wait_rather_than_replay(curand):
    spec = "shape=4e6&generator=curand-mtgp32&dist=bits&dtype=uint32"
    with Daemon("--device", "cpu") as server:
        count = server.request("GET", "/v1/info").json()["limits"]["max_curand_generators"] + 2
        expected = server.get(spec).content
        with ThreadPoolExecutor(count) as pool:
            assert all(pool.map(lambda _: server.get(spec).body == expected, range(count)))
        # Taking generators from each other at every piece made 7 times as much.
        assert metric(server, "generated_bytes_total") < 1.5 * (count + 1) * len(expected)


def test_messages_queued_by_a_client_that_has_left_are_dropped():
    query, count = "shape=1e8", 100
    with ShareDaemon("--threads", 1) as server:
        server.process.send_signal(signal.SIGSTOP)
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
                client.connect(server.socket)
                for _ in range(count):
                    client.send(share_request(query))
        finally:
            server.process.send_signal(signal.SIGCONT)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as later:
            later.connect(server.socket)
            later.send(share_request("shape=0"))
            assert later.recv(1 << 16)
        assert_idle(server)
        assert metric(server, "generated_bytes_total") == 0


def test_padding_a_chunk_needs_a_slot():
    """All but the first of its rows are zeros, which no fill makes."""
    ones = "1x" * 24
    target = f"/v1/zarr/shape={ones}1,chunks={ones.replace('1', '2')}2,dtype=uint8/tensor/c"
    with Daemon("--device", "cpu", "--threads", 1) as server:
        with contextlib.ExitStack() as clients:
            for _ in range(40):
                clients.enter_context(connect(server)).sendall(head(target + "/0" * 25))
            eventually(lambda: metric(server, "queue_depth") >= 10, True)
        assert_idle(server)


def test_an_endless_number_is_refused_for_its_length(daemon):
    body = '{"shape": 1, "low": 0.' + "1" * 5000 + "}"
    assert_problem(daemon.request("POST", "/v1/tensor", body), 400, "low: the number has too many")
