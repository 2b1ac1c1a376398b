"""What the daemon refuses, and that one client's behaviour does not cost another its reply."""

import contextlib
import http.client
import json
import re
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import ROOT, TIMEOUT, Daemon
from installed import compiler
from sharing import ShareDaemon, descriptors, eventually
from wire import (
    ENDLESS,
    LARGE_BYTES,
    ask,
    assert_problem,
    connect,
    has_unread_bytes,
    has_version_1,
    head,
    metric,
    open_stream,
    read_reply,
    until_closed,
)

SMALL = "/v1/tensor?shape=4&dtype=uint8&dist=range"
SMALL_BYTES = bytes(range(4))
MANIFEST = b'{"tensors": {"a": {"shape": [1]}}}'


@pytest.fixture(scope="module")
def limits(daemon):
    return daemon.request("GET", "/v1/info").json()["limits"]


@pytest.fixture(scope="module")
def impatient():
    with Daemon("--device", "cpu", "--request-timeout", 2) as running:
        yield running


def test_the_docs_state_each_limit_of_info_with_its_default(limits):
    page = (ROOT / "docs" / "daemon.md").read_text()
    section = page.split("\n## Limits\n")[1].split("\n## ")[0]
    rows = re.findall(r"\| ([^|]+) \| `(\w+)` \|$", section, re.M)
    stated = {name: value for value, name in rows}
    assert stated.keys() == limits.keys() | {"max_shared_bytes"}
    units = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
    units |= dict.fromkeys(["", "s", "numbers", "elements"], 1)
    for name in limits.keys() - {"threads"}:
        number, _, unit = stated[name].partition(" ")
        assert int(number.replace(",", "")) * units[unit] == limits[name], name


def test_info_gives_the_limits_that_were_set():
    flags = "--max-response-bytes 3MiB --max-connections 7 --request-timeout 11 --stall-timeout 12"
    more = "--drain-timeout 13 --threads 3 --max-shared-bytes 5MiB --device cpu"
    with Daemon(*flags.split(), *more.split()) as daemon:
        info = daemon.request("GET", "/v1/info").json()
    assert info["devices"][0]["max_shared_bytes"] == 5 << 20
    assert {
        "max_response_bytes": 3 << 20,
        "max_connections": 7,
        "request_timeout_seconds": 11,
        "stall_timeout_seconds": 12,
        "drain_timeout_seconds": 13,
        "threads": 3,
    }.items() <= info["limits"].items()


def test_limits_on_a_spec_are_where_info_says(daemon, limits):
    for field, spec in [
        ("shape", lambda over: {"shape": [1] * (limits["max_rank"] + over)}),
        ("name", lambda over: {"shape": 1, "name": "n" * (limits["max_name_bytes"] + over)}),
        (
            "values",
            lambda over: (
                {"shape": 1, "dist": "list", "values": [1] * (limits["max_list_numbers"] + over)}
            ),
        ),
        (
            "format",
            lambda over: (
                {"shape": limits["max_json_elements"] + over, "format": "json"} | {"dtype": "bool"}
            ),
        ),
    ]:
        assert daemon.get(spec(0)).status == 200
        assert_problem(refused := daemon.get(spec(1)), 400)
        assert refused.json()["field"] == field


def test_the_limit_on_chunks(daemon, limits):
    def describe(size):
        return daemon.request("GET", f"/v1/zarr/shape=1e10,dtype=int8,chunks={size}/zarr.json")

    assert describe(limits["max_chunk_bytes"]).status == 200
    assert describe(limits["max_chunk_bytes"] + 1).status == 400


@pytest.mark.slow
def test_the_limits_on_a_manifests_tensors_and_rules(daemon, limits):
    def post(tensors, rules):
        shared = json.dumps({"defaults": {"shape": 0}, "rules": [{"match": "*"}] * rules})
        entries = '":{},"'.join(map(str, range(tensors)))
        manifest = shared[:-1] + ',"tensors":{"' + entries + '":{}}}'
        return daemon.request("POST", "/v1/checkpoint", manifest)

    most, product = limits["max_manifest_tensors"], limits["max_rules_times_tensors"]
    assert_problem(post(most + 1, 0), 400, str(most))
    assert post(4096, product // 4096).status == 200
    assert_problem(post(4097, product // 4096), 400, "rules")


def test_zarr_documents_are_not_held_to_the_limit_on_replies():
    with Daemon("--device", "cpu", "--max-response-bytes", 256) as daemon:
        assert len(daemon.request("GET", "/v1/zarr/shape=8/zarr.json").content) > 256


def test_a_reply_over_the_limit_is_refused_on_each_route():
    manifest = b'{"tensors": {"a": {"shape": [1024]}}}'
    with Daemon("--device", "cpu", "--max-response-bytes", 4095) as daemon:
        assert len(daemon.get("shape=4095&dtype=int8").body) == 4095
        for reply in [
            daemon.get("shape=4096&dtype=int8"),
            daemon.request("POST", "/v1/checkpoint", manifest),
            daemon.request("GET", "/v1/zarr/shape=1024,chunks=1024/tensor/c/0"),
        ]:
            assert_problem(reply, 400, "--max-response-bytes")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "body", "limit"),
    [
        ("/v1/tensor", b'{"shape": 1}', "max_body_bytes"),
        ("/v1/checkpoint", MANIFEST, "max_manifest_bytes"),
    ],
    ids=["spec", "manifest"],
)
def test_a_body_may_reach_its_limit_and_no_more(daemon, limits, target, body, limit):
    assert daemon.request("POST", target, body.ljust(limits[limit])).status == 200
    assert_problem(daemon.request("POST", target, body.ljust(limits[limit] + 1)), 413)


@pytest.mark.parametrize(
    "headers", [("Content-Length: 70000", "Expect: 100-continue"), (f"Content-Length: {2**40}",)]
)
def test_a_413_does_not_wait_for_the_body(daemon, headers):
    with connect(daemon) as client:
        client.sendall(head("/v1/tensor", *headers, method="POST"))
        assert until_closed(client).startswith(b"HTTP/1.1 413 ")


def test_a_client_that_sends_a_refused_body_anyway_gets_its_413_and_can_go_on(daemon):
    with connect(daemon) as client:
        client.sendall(head("/v1/tensor", f"Content-Length: {8 << 20}", method="POST"))
        client.sendall(bytes(8 << 20))
        assert_problem(read_reply(client), 413)
        assert ask(client, SMALL).body == SMALL_BYTES


def test_an_endless_body_is_cut_off(daemon):
    chunk = b"100000\r\n%s\r\n" % bytes(1 << 20)
    with connect(daemon) as client, pytest.raises(ConnectionError):
        client.sendall(head("/v1/tensor", "Transfer-Encoding: chunked", method="POST"))
        for _ in range(1024):
            client.sendall(chunk)


@pytest.mark.slow
def test_manifests_that_arrive_at_once_have_one_budget(limits):
    size = 32 << 20
    body = MANIFEST.ljust(size)
    fitting = limits["max_upload_bytes"] // size
    with Daemon("--request-timeout", 600) as daemon, contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(daemon)) for _ in range(fitting + 2)]
        for client in clients:
            client.sendall(head("/v1/checkpoint", f"Content-Length: {size}", method="POST"))
            client.sendall(body[:-1])
            eventually(lambda: has_unread_bytes(daemon), False)
        assert daemon.request("POST", "/v1/checkpoint", MANIFEST).status == 200
        clients[0].sendall(b" ")
        assert read_reply(clients[0]).status == 200
        eventually(lambda: metric(daemon, "requests_in_flight"), len(clients))
        # The two that were refused hold none of the budget while the rest of them arrives.
        assert daemon.request("POST", "/v1/checkpoint", body).status == 200
        for client in clients[fitting:]:
            client.sendall(b" ")
            assert_problem(read_reply(client), 503, "manifests")


@pytest.mark.skipif(len(compiler()) > 1, reason="a sanitizer has its own allocator")
def test_memory_comes_back_after_large_requests():
    body = MANIFEST.ljust(12 << 20)
    with ShareDaemon() as daemon, ThreadPoolExecutor(8) as pool:
        before = daemon.status("RssAnon")
        replies = pool.map(lambda _: daemon.request("POST", "/v1/checkpoint", body), range(24))
        assert {reply.status for reply in replies} == {200}
        eventually(lambda: daemon.status("RssAnon") - before < 8 << 10, True)


def test_a_head_may_reach_its_limit_and_no_more(daemon, limits):
    target = "/v1/tensor?shape=1&name=" + "%C3%A9" * 512  # which makes the reply's head long too
    spare = limits["max_head_bytes"] - len(head(target, "X: ")) - 4 * 64
    with connect(daemon) as client:
        client.sendall(head(target, "X: " + "x" * spare))
        assert read_reply(client).status == 200
        client.sendall(head(target, "X: " + "x" * (spare + 1)))
        assert_problem(read_reply(client), 431, str(limits["max_head_bytes"]))


@pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (lambda n: head(SMALL, "X: " + "x" * n), range(25_000, 36_000, 97)),
        (lambda n: head(SMALL + "&name=" + "x" * n), range(25_000, 36_000, 97)),
        (lambda n: head(SMALL, *["X: x"] * n), range(400, 700, 3)),
        (lambda n: head(SMALL + "&x=1" * n), range(400, 5000, 41)),
    ],
    ids=["long header", "long target", "many headers", "many keys"],
)
def test_a_head_over_the_limit_always_gets_a_status(daemon, make, sizes):
    for size in sizes:
        with connect(daemon) as client:
            client.sendall(make(size))
            assert until_closed(client)[:12] in (b"HTTP/1.1 414", b"HTTP/1.1 431"), size
    eventually(lambda: metric(daemon, "requests_in_flight"), 1)  # the one that asks


POST = b"POST /v1/tensor HTTP/1.1\r\nHost: localhost\r\n"
CHUNKS = b"7\r\nshape=1\r\n0\r\n\r\n"
DOUBTFUL = {
    "two lengths": POST + b"Content-Length: 7\r\nContent-Length: 8\r\n\r\nshape=1",
    "the same length twice": POST + b"Content-Length: 7\r\ncontent-length: 7\r\n\r\nshape=1",
    "a list of lengths": POST + b"Content-Length: 7, 7\r\n\r\nshape=1",
    "a negative length": POST + b"Content-Length: -7\r\n\r\nshape=1",
    "length and chunks": POST + b"Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n" + CHUNKS,
    "chunked twice": POST + b"Transfer-Encoding: chunked\r\n" * 2 + b"\r\n" + CHUNKS,
    "an unknown encoding": POST + b"Transfer-Encoding: gzip\r\n\r\nshape=1",
    "a list of encodings": POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n" + CHUNKS,
    "chunks in HTTP/1.0": POST.replace(b"1.1", b"1.0")
    + b"Connection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n"
    + CHUNKS,
    "a bad chunk size": POST + b"Transfer-Encoding: chunked\r\n\r\nz" + CHUNKS,
    "a space before the colon": POST + b"Content-Length : 7\r\n\r\nshape=1",
    "a folded header": POST + b"Content-: 7\r\n Length\r\nX: y\r\n\r\nshape=1",
    "a folded last header": POST + b"X: y\r\n z\r\n\r\n",
    "a bare CR": POST + b"X: y\rContent-Length: 7\r\n\r\nshape=1",
    "NUL in the method": b"GET\0x /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "NUL in the path": b"GET /healthz\0x HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "NUL in the query": b"GET /v1/tensor?shape=1\0&x HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "NUL in the version": b"GET /healthz HTTP/1.1\0\r\nHost: localhost\r\n\r\n",
    "NUL in a header": head(SMALL, "X: y\0z", "Y: z"),
    "NUL in the last header": head(SMALL, "X: y\0"),
    "NUL in a header's name": head(SMALL, "X\0: y"),
    "NUL at the start of a line": head(SMALL, "\0X: y"),
}


# What libmicrohttpd 1 may do in our place, as RFC 9112 allows or asks. An empty list is a hang-up.
FROM_VERSION_1 = {
    "an unknown encoding": [b"501"],
    "a list of encodings": [b"501"],
    # The lines are joined, so these have no body. Whatever follows is the next request.
    "a folded header": [b"400", b"405"],
    "a folded last header": [b"400", b"200"],
    **{f"NUL in the {part}": [] for part in ("method", "path", "query", "version")},
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_doubtful_framing_gets_a_400_and_nothing_after_it_is_served(daemon, name):
    with connect(daemon) as client:
        client.sendall(DOUBTFUL[name] + head("/healthz", "Connection: close"))
        statuses = re.findall(rb"HTTP/1\.[01] (\d{3}) ", until_closed(client))
    if not (has_version_1(daemon) and statuses == FROM_VERSION_1.get(name)):
        assert set(statuses) == {b"400"}
    eventually(lambda: metric(daemon, "requests_in_flight"), 1)


def test_a_space_in_the_target_is_taken_or_redirected(daemon):
    with connect(daemon) as client:
        reply = ask(client, SMALL.replace("=4", "=2, 2"))
    if has_version_1(daemon):
        assert reply.status == 301
        reply = daemon.request("GET", reply.headers["Location"])
    assert reply.content == SMALL_BYTES


@pytest.mark.parametrize(
    "request_bytes",
    [
        head(SMALL).replace(b"\r\n", b"\n"),
        b"\r\n" + head(SMALL),
        head(SMALL, "Empty:", "Padded:  \t x  ", "Cookie: a=b; c=d"),
        head("http://test" + SMALL),
        head(SMALL, "Transfer-Encoding: Chunked", method="POST") + b"0\r\nTrailer: x\r\n\r\n",
    ],
)
def test_odd_but_sound_framing_is_served(daemon, request_bytes):
    with connect(daemon) as client:
        for _ in range(2):
            client.sendall(request_bytes)
            assert read_reply(client).body == SMALL_BYTES


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("/healthz%00x", None),
        ("/v1/tensor?shape=1%002", None),
        ("/v1/tensor?shape%00x=1", None),
        ("/v1/tensor?shape=1&name=a%00b", None),
        ("/v1/tensor", b"shape=1\0"),
        ("/v1/tensor", b'{"shape": 1\0}'),
        ("/v1/tensor", b'{"shape": 1, "name": "a\\u0000b"}'),
        ("/v1/checkpoint", MANIFEST.replace(b"1", b"1\0")),
    ],
)
def test_an_escaped_nul_or_one_in_the_body_is_refused(daemon, target, body):
    assert_problem(daemon.request("POST" if body else "GET", target, body), 400)


def test_past_the_connection_limit_comes_a_503_until_one_closes():
    with Daemon("--max-connections", 3, "--request-timeout", 600) as daemon:
        held = [connect(daemon) for _ in range(3)]
        for client in held:
            assert ask(client, SMALL).status == 200
        refused = daemon.request("GET", SMALL)
        assert_problem(refused, 503, "--max-connections")
        assert refused.headers["Connection"] == "close"
        assert daemon.request("GET", "/healthz").status == 200
        assert daemon.request("GET", "/v1/zarr/shape=4/zarr.json").status == 200
        assert metric(daemon, "http_connections") == 3
        with connect(daemon) as silent:
            assert until_closed(silent) == b""
        assert ask(held[0], SMALL).status == 200
        held.pop().close()
        eventually(lambda: daemon.request("GET", SMALL).status, 200)
        for client in held:
            client.close()


def test_a_crowd_far_past_the_limit_is_answered_and_leaves_nothing_behind():
    with ShareDaemon("--max-connections", 2, "--request-timeout", 600) as daemon:
        before = descriptors(daemon.process.pid), daemon.status("Threads")
        crowd = []
        for _ in range(400):
            crowd.append(connect(daemon))
            crowd[-1].sendall(head(SMALL))
        statuses = [read_reply(client).status for client in crowd]
        assert (statuses.count(200), statuses.count(503)) == (2, 398)
        for client in crowd:
            client.close()
        eventually(lambda: (descriptors(daemon.process.pid), daemon.status("Threads")), before)


def drip(daemon, start):
    """Sends a byte at a time, never pausing as long as the timeout, until the server speaks."""
    with connect(daemon) as client:
        client.sendall(start)
        for _ in range(TIMEOUT * 10):
            if select.select([client], [], [], 0.1)[0]:
                return read_reply(client)
            with contextlib.suppress(ConnectionError):
                client.sendall(b"x")
    raise AssertionError("the drip outlived the deadline")


@pytest.mark.slow
def test_a_dripped_request_gets_a_408(impatient):
    starts = [b"GET /", head(SMALL)[:-2] + b"X: ", POST + b"Content-Length: 9000\r\n\r\n"]
    with connect(impatient) as silent, ThreadPoolExecutor(len(starts)) as pool:
        for reply in pool.map(lambda start: drip(impatient, start), starts):
            assert_problem(reply, 408, "--request-timeout")
        assert_problem(read_reply(silent), 408)
    # The other two never finished a request line.
    eventually(lambda: metric(impatient, "requests_total", status="408"), 2)


@pytest.mark.slow
def test_the_request_deadline_closes_an_idle_connection_and_spares_a_long_reply(impatient):
    with open_stream(impatient) as stream, connect(impatient) as idle:
        assert ask(idle, SMALL).status == 200
        assert until_closed(idle) == b""  # a 408 would pass for the next request's reply
        assert len(stream.read()) == LARGE_BYTES


@pytest.mark.slow
def test_a_stalled_reader_is_dropped_and_a_slow_one_is_not():
    with Daemon("--device", "cpu", "--stall-timeout", 3) as daemon:
        with open_stream(daemon) as slow, open_stream(daemon) as stalled:
            body = bytearray()
            while metric(daemon, "aborted_requests_total") == 0:
                body += slow.read(128 << 10)
                assert len(body) < LARGE_BYTES
                time.sleep(0.1)
            with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
                stalled.read()
            body += slow.read()
        assert np.array_equal(np.frombuffer(body, "<u4"), np.arange(LARGE_BYTES // 4))
        assert metric(daemon, "aborted_requests_total") == 1


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_small_requests_are_served_beside_large_streams(device):
    """Endless streams, running and stalled, outnumber the threads and the device's blocks."""
    done = threading.Event()

    def consume(stream):
        position = 0
        while not done.is_set() or position == 0:
            values = np.frombuffer(stream.read(1 << 18), "<u8")
            assert (values[0], values[-1]) == (position, position + (1 << 15) - 1)
            position += len(values)

    with (
        ShareDaemon("--threads", 2, "--stall-timeout", 600, device=device) as daemon,
        contextlib.ExitStack() as stack,
    ):
        streams = [stack.enter_context(open_stream(daemon, ENDLESS)) for _ in range(24)]
        with ThreadPoolExecutor(4) as pool:
            running = [pool.submit(consume, stream) for stream in streams[-4:]]
            try:
                for size in [1024] * 20 + [300_000] * 2:
                    values = daemon.tensor(shape=size, dtype="int32", dist="range", start=size)
                    assert np.array_equal(values, np.arange(size, 2 * size))
            finally:
                done.set()
        for future in running:
            future.result()
        assert metric(daemon, "aborted_requests_total") == 0
