"""Ranges and conditions are the same on every route that sends bytes."""

import json
import random
import re
from email.utils import parsedate_to_datetime

import pytest
from harness import Daemon
from wire import assert_problem, connect, head, read_reply, until_closed

MANIFEST = {"tensors": {"a": {"shape": [30]}, "b": {"shape": [7], "dtype": "bf16"}}}
TARGETS = [
    "/v1/tensor?shape=50",
    "/v1/tensor?shape=5,9&format=npy",
    "/v1/checkpoints/m/model.safetensors",
    "/v1/zarr/shape=8x8,chunks=4x4/tensor/c/1/1",
    "/v1/zarr/shape=5x6x7,chunks=3x4x5,dtype=int16/tensor/c/1/1/1",
    "/v1/zarr/shape=5x6x7,chunks=3x4x7/tensor/c/1/1/0",
    "/v1/zarr/shape=5,chunks=40/tensor/c/0",
    "/v1/zarr/shape=5/tensor/zarr.json",
    "/v1/zarr/shape=5/",
    "/v1/info",
    "/v1/openapi.json",
    "/healthz",
]
each_target = pytest.mark.parametrize("target", TARGETS)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifests")
    (folder / "m.json").write_text(json.dumps(MANIFEST))
    with Daemon("--device", "cpu", "--manifests", folder, "--request-timeout", 1) as running:
        running.folder = folder
        yield running


@each_target
def test_any_range_is_that_part_of_the_whole(server, target):
    whole, rng = server.request("GET", target), random.Random(target)
    size = len(whole.content)
    assert whole.headers["Accept-Ranges"] == "bytes"
    for _ in range(120):
        first = rng.randrange(size)
        last = rng.randrange(first, size + 3)
        part = server.request("GET", target, headers={"Range": f"bytes={first}-{last}"})
        assert (part.status, part.body) == (206, whole.body[first : last + 1])
        assert part.headers["Content-Range"] == f"bytes {first}-{min(last, size - 1)}/{size}"
    assert server.request("GET", target, headers={"Range": "bytes=,-4,"}).content == whole.body[-4:]
    past = server.request("GET", target, headers={"Range": f"bytes={size}-"})
    assert (past.status, past.headers["Content-Range"]) == (416, f"bytes */{size}")


OLD = "Sat, 01 Jan 2000 00:00:00 GMT"


@each_target
def test_conditions_in_the_order_of_rfc_9110(server, target):
    etag = server.request("HEAD", target).headers["ETag"]
    for lines, status in [
        ([f"If-Match: {etag}"], 206),
        (["If-Match: *"], 206),
        ([f'If-Match: "a,b", {etag}'], 206),
        (['If-Match: "other"', f"if-match: {etag}"], 206),
        (['If-Match: "other"'], 412),
        ([f"If-Match: W/{etag}"], 412),
        (['If-Match: "a,*,b"'], 412),
        (['If-Match: "other"', f"If-None-Match: {etag}"], 412),
        ([f"If-Match: {etag}", f"If-None-Match: W/{etag}"], 304),
        (['If-None-Match: "other"', f"If-None-Match: {etag}"], 304),
        (['If-None-Match: "a,*,b"'], 206),
        ([f"If-Range: {etag}"], 206),
        ([f"If-Range: W/{etag}"], 200),
        ([f"If-Range: {OLD}"], 200),
        ([f"If-Unmodified-Since: {OLD}", f"If-Modified-Since: {OLD}"], 206),
    ]:
        for method, expected in [("GET", status), ("HEAD", 200 if status == 206 else status)]:
            with connect(server) as client:
                lines_sent = [*lines, "Range: bytes=1-2", "Connection: close"]
                client.sendall(head(target, *lines_sent, method=method))
                assert int(until_closed(client)[9:12]) == expected, (method, lines)


@pytest.mark.parametrize(
    ("target", "body"), [("/v1/tensor", "shape=4"), ("/v1/checkpoint", json.dumps(MANIFEST))]
)
def test_a_post_has_conditions_too(server, target, body):
    etag = server.request("POST", target, body).headers["ETag"]
    assert server.request("POST", target, body, {"If-Match": etag}).status == 200
    assert_problem(server.request("POST", target, body, {"If-Match": '"other"'}), 412)
    assert_problem(server.request("POST", target, body, {"If-None-Match": etag}), 412)


def test_a_range_of_an_edited_checkpoint_is_refused(server):
    target, path = "/v1/checkpoints/edited/model.safetensors", server.folder / "edited.json"
    path.write_text(json.dumps(MANIFEST))
    headers = {"Range": "bytes=200-", "If-Match": server.request("HEAD", target).headers["ETag"]}
    assert server.request("GET", target, headers=headers).status == 206
    path.write_text(json.dumps(MANIFEST | {"defaults": {"seed": 1}}))
    assert_problem(server.request("GET", target, headers=headers), 412, "ETag")


def test_the_end_of_an_empty_tensor_is_all_of_it(server):
    assert server.get("shape=0", {"Range": "bytes=-5"}).status == 200
    assert server.get("shape=0", {"Range": "bytes=0-"}).status == 416


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (head("/healthz"), 200),
        (head("/nowhere"), 404),
        (head("/v1/zarr/shape=x/zarr.json"), 400),
        (head("/healthz", "X: " + "x" * 25_000), 431),
        (b"GET /healthz HTTP/1.1\r\n", 408),
        (b"GET /healthz HTTP/1.1\r\nContent-Length: x\r\n\r\n", 400),
    ],
    ids=lambda value: str(value)[:24],
)
def test_every_reply_has_a_date(server, sent, status):
    with connect(server) as client:
        client.sendall(sent)
        reply = read_reply(client)
    assert reply.status == status
    assert re.fullmatch(r"\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT", reply.headers["Date"])
    assert parsedate_to_datetime(reply.headers["Date"]).year >= 2025
