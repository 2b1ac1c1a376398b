"""The Nth allocation or CUDA call fails, for every N of a request, under AddressSanitizer.

A request may then fail, but never wrongly succeed, and the next one is right. The daemon's clean
exit shows that nothing leaked: the sanitizer and the stand-in runtime both check.
"""

import contextlib
import http.client
import itertools
import json
import mmap
import os
import socket
import struct

import pytest
from buckets import (
    TOKEN,
    boto,
    dataset,
    isolated,  # noqa: F401
    sign,
    write_recipe,
)
from harness import ROOT, TIMEOUT, Daemon
from messages import BufferRequest
from share_peer import Peer, map_handle
from sharing import eventually
from wire import metric

pytestmark = [pytest.mark.slow, pytest.mark.spread]

FAULTY = ROOT / "build" / "asan" / "tests" / "tensorwelld-faulty"
MANIFEST = {
    "rules": [{"match": "b*", "dist": "normal"}],
    "tensors": {"a": {"shape": [3, 4]}, "b": {"shape": [5], "dtype": "bf16"}},
}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
REQUESTS = {
    "small": ("GET", "/v1/tensor?shape=3,4&format=safetensors&name=w"),
    "stream": ("GET", "/v1/tensor?shape=1200001&dist=bits&format=npy"),
    "range": ("GET", "/v1/tensor?shape=99&dist=normal", None, {"Range": "bytes=5-98"}),
    "overlaid": ("GET", "/v1/tensor?shape=9,8&specials=nan,0&sparsity=2:4&triangle=lower"),
    # Tall blocks need the CPU's cache, and two passes for their maxima on a GPU.
    "quantised": ("GET", "/v1/tensor?shape=9,20&dist=normal&sparsity=0.5&quant=fp8&block=8x16"),
    "swizzled": ("GET", "/v1/tensor?shape=3,64&quant=mxfp4&part=swizzled_scales"),
    "json": ("POST", "/v1/tensor", '{"shape": [2, 2], "low": 0.5, "format": "json"}'),
    "protobuf": ("POST", "/v1/tensor?format=protobuf", b"\x0a\x02\x03\x04\x20\x07", PROTOBUF),
    "chunk": ("GET", "/v1/zarr/shape=5x7,chunks=4x4/tensor/c/1/1"),
    "document": ("GET", "/v1/zarr/shape=5x7/zarr.json"),
    "page": ("GET", "/"),
    "checkpoint": ("POST", "/v1/checkpoint", json.dumps(MANIFEST)),
}
FOLDER_REQUESTS = {
    "s3-buckets": "/v1/s3",
    "s3-listing": "/v1/s3/model?list-type=2&encoding-type=url",
    "s3-prefixes": "/v1/s3/tar?delimiter=/&max-keys=2",
    "s3-own-file": "/v1/s3/model/config.json",
    "s3-shard": "/v1/s3/model/model-00002-of-00002.safetensors",
    "s3-index": "/v1/s3/model/model.safetensors.index.json",
    "s3-tar": "/v1/s3/tar/000/001.tar",
    "s3-parquet": "/v1/s3/parquet/000/001.parquet",
    "s3-jpegs": "/v1/s3/jpegs/000.parquet",
    "s3-safetensors": "/v1/s3/safetensors/000/001.safetensors",
    "s3-npy": "/v1/s3/npy/000/001.x.npy",
    "hub-model": "/v1/hub/api/models/tensorwell/model",
    "hub-tree": "/v1/hub/api/models/tensorwell/model/tree/main?recursive=true",
    "hub-folders": "/v1/hub/api/datasets/tensorwell/tar/tree/main",
    "hub-commits": "/v1/hub/api/models/tensorwell/model/commits/main",
    "hub-file": "/v1/hub/tensorwell/model/resolve/main/model-00002-of-00002.safetensors",
}
REQUESTS |= {name: ("GET", target) for name, target in FOLDER_REQUESTS.items()}
REQUESTS["hub-paths"] = (
    "POST",
    "/v1/hub/api/models/tensorwell/model/paths-info/main",
    "paths=config.json&paths=absent",
    {"Content-Type": "application/x-www-form-urlencoded"},
)
REQUESTS["hub-paths-json"] = (
    "POST",
    "/v1/hub/api/datasets/tensorwell/tar/paths-info/main",
    '{"paths": ["000", "000/001.tar"]}',
    {"Content-Type": "application/json"},
)
# A header longer than the 8 KiB with which a stream in memory starts.
LONG_HEADER = {"metadata": {"note": "n" * 40_000}, "tensors": {"w": {"shape": [3]}}}
REQUESTS["long-header"] = ("POST", "/v1/checkpoint", json.dumps(LONG_HEADER))
# jansson's buffer for a token grows at 16, 32, 64 and 128 bytes, and reading a number resets errno.
LONG_KEYS = {"name": '"' + "n" * 130 + '"', "seed": "123456789012345", "shape": "[3, 4]"}
LONG_PARTS = {
    "tensors": json.dumps({"t" * 130: {"shape": [3], "seed": 1}}),
    "rules": json.dumps([{"match": "t" * 70 + "*", "mean": 2.5}]),
    "defaults": '{"seed": 123456789012345, "dist": "normal"}',
}
for kind, route, members in [("json", "tensor", LONG_KEYS), ("manifest", "checkpoint", LONG_PARTS)]:
    for order in itertools.permutations(members):
        text = "{" + ", ".join(f'"{key}": {members[key]}' for key in order) + "}"
        REQUESTS["-".join([kind, *order])] = ("POST", f"/v1/{route}", text)
ON_GPU = [
    "small",
    "stream",
    "range",
    "overlaid",
    "quantised",
    "swizzled",
    "json",
    "chunk",
    "checkpoint",
    "s3-shard",
    "s3-tar",
    "s3-parquet",
]


class Allocations:
    """The counter of tests/standin/faults.c."""

    def __init__(self, path):
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 8)

    def arm(self, n, persistent):
        self.memory[:] = struct.pack("ii", n, persistent)

    def disarm(self):
        """Whether the failure came."""
        left, _ = struct.unpack("ii", self.memory)
        self.memory[:] = bytes(8)
        return left <= 0


class CudaCalls:
    def __init__(self, path, daemon):
        self.path, self.daemon = path, daemon

    def arm(self, n, code):
        self.failures = self.daemon.log().count("failing a call")
        self.write(f"{n} {code}")

    def disarm(self):
        self.write("0 0")
        return self.daemon.log().count("failing a call") > self.failures

    def write(self, text):
        self.path.with_suffix(".new").write_text(text)
        self.path.with_suffix(".new").rename(self.path)


@pytest.fixture
def rig(tmp_path):
    allocations = Allocations(tmp_path / "counter")
    env = {"FAULT_COUNTER": str(tmp_path / "counter"), "STANDIN_FAULT_FILE": str(tmp_path / "cuda")}

    manifests = tmp_path / "manifests"
    model = MANIFEST | {"shard_size": 50, "include": ["inner"]}
    write_recipe(manifests / "model", model, {"config.json": b"{}"})
    write_recipe(manifests / "model/inner", {})
    image = {"shape": [40, 9, 3], "encode": "jpeg", "min_length": 1}
    text = {"shape": [3], "min_length": 0}
    write_recipe(manifests / "jpegs", dataset(3, 3, "parquet", x=image, y=text))
    for kind in "tar", "parquet", "safetensors", "npy":
        write_recipe(manifests / kind, dataset(6000, 2, kind, x={"shape": [3]}, y={"shape": []}))

    def start(device, *more):
        flags = ["--device", device, "--share-socket", tmp_path / "share", "--log-requests"]
        daemon = Daemon(*flags, "--manifests", manifests, *more, program=FAULTY, env=env)
        daemon.manifests = manifests
        daemon.allocations, daemon.cuda_calls = allocations, CudaCalls(tmp_path / "cuda", daemon)
        daemon.socket = str(tmp_path / "share")
        return daemon

    return start


SPELLINGS = itertools.count()


def new_spaces():
    """For a manifest in a new spelling, which is not remembered."""
    return f"{next(SPELLINGS):016b}".replace("0", " ").replace("1", "\n")


def fetch(daemon, name):
    method, target, *rest = REQUESTS[name]
    if target == "/v1/checkpoint":
        rest = [rest[0] + new_spaces()]
    return attempt(daemon, method, target, *rest)


def fetch_edited(daemon, name):
    """From a folder that must be resolved again."""
    manifest = daemon.manifests / FOLDER_REQUESTS[name].split("/")[3] / "manifest.json"
    manifest.write_text(manifest.read_text().rstrip() + new_spaces())
    return fetch(daemon, name)


def attempt(daemon, *request):
    """The body, or None if the client could tell that it failed."""
    try:
        reply = daemon.request(*request)
    except (ConnectionError, http.client.HTTPException):
        return None
    if reply.status in (200, 206):
        return reply.body
    assert reply.status >= 500, reply.body
    return None


def share(daemon, _):
    """The bytes after a share and a refill, or None. The messages are packed by hand."""

    def call(message):
        connection.send(message)
        reply, fds, _, _ = socket.recv_fds(connection, 4096, 1)
        if reply[:1] != b"\x10":  # a reply starts with `buffer` unless it is a problem
            raise ConnectionError(reply)
        return reply, fds

    def query(text):
        return b"\x22" + bytes([len(text)]) + text

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.settimeout(TIMEOUT)
        try:
            connection.connect(daemon.socket)
            reply, fds = call(b"\x08\x01" + query(b"shape=1001&seed=1"))
            if not fds:  # the stand-in's handle starts with a process and its descriptor
                handle = reply[reply.index(b"\x42\x40") + 2 :]
                fds = [
                    os.open("/proc/{}/fd/{}".format(*struct.unpack_from("ii", handle)), os.O_RDONLY)
                ]
            with open(fds[0], "rb", buffering=0) as memory:
                buffer = reply[: reply.index(b"\x1a", 2)]
                first = os.pread(memory.fileno(), 4004, 0)
                call(b"\x08\x02" + buffer + query(b"shape=1001&seed=2"))
                second = os.pread(memory.fileno(), 4004, 0)
                call(b"\x08\x03" + buffer)
                return first + second
        except ConnectionError:
            return None


def share_checkpoint(daemon, _):
    """The bytes of the tensors and of the table, or None."""
    with Peer(daemon) as peer:
        try:
            reply = peer.call(BufferRequest.SHARE_CHECKPOINT, checkpoint={"name": "model"})
        except (ConnectionError, EOFError):
            return None
        if reply.HasField("problem"):
            assert reply.problem.status >= 500, reply
            return None
        on_gpu = map_handle(reply.cuda_ipc_handle)[: reply.bytes] if reply.gpu_uuid else b""
        return on_gpu + os.pread(peer.fds[0], 4096, 0)


def settle(daemon):
    """Waits until nothing is shared, and the request that asks is the only one."""
    bearer = {"Authorization": f"Bearer {TOKEN}"}  # for a daemon that has it
    eventually(lambda: metric(daemon, "shared_buffers", bearer), 0)
    eventually(lambda: metric(daemon, "requests_in_flight", bearer), 1)


def walk(daemon, faults, mode, operation, name):
    right = operation(daemon, name)
    assert right
    failures = 0
    for n in range(1, 10_000):
        settle(daemon)
        faults.arm(n, mode)
        result = operation(daemon, name)
        reached = faults.disarm()
        assert result in (None, right), f"call {n} failed, and the reply was wrong"
        assert operation(daemon, name) == right, f"after call {n} failed"
        failures += result is None
        if not reached:
            break
    assert not reached and failures > 0
    settle(daemon)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("name", REQUESTS)
def test_any_allocation_of_a_request_may_fail(rig, name, persistent):
    with rig("cpu") as daemon:
        walk(daemon, daemon.allocations, persistent, fetch, name)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("name", ["s3-index", "s3-tar", "s3-parquet", "s3-safetensors", "s3-npy"])
def test_any_allocation_of_resolving_a_folder_may_fail(rig, name, persistent):
    with rig("cpu") as daemon:
        walk(daemon, daemon.allocations, persistent, fetch_edited, name)


@pytest.mark.parametrize("persistent", [False, True])
def test_any_allocation_of_checking_a_signature_may_fail(rig, tmp_path, persistent):
    def fetch_signed(daemon, secret):
        target = FOLDER_REQUESTS["s3-listing"]
        headers = sign(daemon, target, secret=secret)
        if secret == TOKEN:
            return attempt(daemon, "GET", target, None, headers)
        with contextlib.suppress(ConnectionError, http.client.HTTPException):
            status = daemon.request("GET", target, None, headers).status
            return status if status < 500 else None

    (tmp_path / "token").write_text(TOKEN)
    with rig("cpu", "--token-file", tmp_path / "token") as daemon:
        assert fetch_signed(daemon, "wrong") == 403
        for secret in TOKEN, "wrong":
            walk(daemon, daemon.allocations, persistent, fetch_signed, secret)


@pytest.mark.parametrize("version", [None, "s3v4"])
def test_any_allocation_of_a_presigned_request_may_fail(rig, tmp_path, version):
    (tmp_path / "token").write_text(TOKEN)
    with rig("cpu", "--token-file", tmp_path / "token") as daemon:
        file = {"Bucket": "model", "Key": "config.json", "ResponseContentType": "text/plain"}
        url = boto(daemon, TOKEN, signature=version).generate_presigned_url("get_object", file)
        target = url.removeprefix(daemon.url)
        walk(daemon, daemon.allocations, False, lambda *_: attempt(daemon, "GET", target), None)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("device", ["cpu", "cuda:1"])
@pytest.mark.parametrize("operation", [share, share_checkpoint])
def test_any_allocation_of_a_share_may_fail(rig, operation, device, persistent):
    with rig(device) as daemon:
        walk(daemon, daemon.allocations, persistent, operation, "")


@pytest.mark.parametrize("name", ON_GPU)
def test_any_cuda_call_of_a_request_may_fail(rig, name):
    with rig("cuda:1") as daemon:
        walk(daemon, daemon.cuda_calls, 999, fetch, name)


@pytest.mark.parametrize("code", [2, 999])
@pytest.mark.parametrize("operation", [share, share_checkpoint])
def test_any_cuda_call_of_a_share_may_fail(rig, operation, code):
    with rig("cuda:1") as daemon:
        walk(daemon, daemon.cuda_calls, code, operation, "")
