"""The share socket, spoken with Google's protobuf, on the CPU and on the stand-in GPUs."""

import contextlib
import fcntl
import mmap
import os
import random
import socket
import stat
import subprocess
import sys

import pytest
from harness import TIMEOUT
from messages import TensorRequest
from share_peer import (
    REFILL,
    RELEASE,
    SHARE,
    Peer,
    assert_problem,
    leak_checked,
    map_handle,
    packed,
)
from sharing import ShareDaemon, eventually

MIB = 1 << 20
GPU_PAGE = 2 * MIB

each_device = pytest.mark.parametrize("device", ["cpu", "cuda:0"])


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def server(request):
    with leak_checked(device=request.param) as daemon:
        yield daemon


@pytest.mark.parametrize(
    "query",
    [
        "shape=",
        "shape=7&dtype=bool&dist=bernoulli",
        "shape=33,65&dtype=bf16&dist=normal&order=F",
        "shape=1e6,1e6&slice=-40::3,5:900:7&dtype=complex128&dist=normal",
        "shape=300001&dtype=int64&low=-5&high=1e15&name=keys",
    ],
)
def test_buffer_holds_the_http_bytes_before_and_after_refill(server, peer, query):
    shared = peer.share(f"{query}&seed=1")
    first, second = server.get(f"{query}&seed=1"), server.get(f"{query}&seed=2")
    assert shared.data == first.content != second.content
    assert shared.reply.url == first.headers["Content-Location"]
    assert tuple(shared.reply.shape) == first.array().shape
    assert shared.reply.dtype == first.headers["Tensor-Dtype"]
    assert shared.reply.order == ("F" if "order=F" in query else "C")

    reply = peer.succeed(REFILL, f"{query}&seed=2", buffer=shared.reply.buffer)
    assert shared.data == second.body
    assert (reply.buffer, reply.url) == (shared.reply.buffer, second.headers["Content-Location"])
    assert peer.fds == []


def test_message_and_query_add_up(server, peer):
    shared = peer.share("seed=3", spec=TensorRequest(shape=[4, 5], dist="normal"))
    assert shared.data == server.get("shape=4,5&dist=normal&seed=3").body
    twice = peer.call(SHARE, "seed=3", spec=TensorRequest(shape=[4], seed=3))
    assert_problem(twice, 400, "seed", "twice")


def test_random_seed_is_named_in_the_url(server, peer):
    one, other = peer.share("shape=64&seed=random"), peer.share("shape=64&seed=random")
    assert other.data != one.data == server.request("GET", one.reply.url).body


def test_refill_overwrites_what_the_client_wrote_and_may_change_the_type(server, peer):
    shared = peer.share("shape=1024")
    shared.memory[:4096] = b"\xff" * 4096
    reply = peer.succeed(REFILL, "shape=64,64&dtype=uint8&dist=eye", buffer=shared.reply.buffer)
    assert (list(reply.shape), reply.dtype) == ([64, 64], "uint8")
    assert shared.data == server.get("shape=64,64&dtype=uint8&dist=eye").body


def test_empty_tensor_has_no_handle(server, peer):
    shared = peer.share("shape=5,0,1&dist=normal")
    assert (list(shared.reply.shape), shared.reply.bytes, shared.memory) == ([5, 0, 1], 0, None)
    assert server.shared_bytes() == 0
    peer.succeed(REFILL, "shape=0", buffer=shared.reply.buffer)
    peer.succeed(RELEASE, buffer=shared.reply.buffer)


def test_neighbours_show_nothing_of_each_other(server, peer):
    page = GPU_PAGE if server.on_gpu else mmap.PAGESIZE
    query = f"shape=100&dtype=uint8&dist=constant&device={'cuda:0' if server.on_gpu else 'cpu'}"
    old = peer.share(f"{query}&value=7")
    old.memory[:] = b"\xee" * len(old.memory)
    peer.succeed(RELEASE, buffer=old.reply.buffer)
    one, other = peer.share(f"{query}&value=1"), peer.share(f"{query}&value=2")
    old.memory[:] = b"\xdd" * len(old.memory)
    assert server.shared_bytes() == 2 * page
    size = page if server.on_gpu else 100
    assert one.memory[:] == (b"\1" * 100).ljust(size, b"\0")
    one.memory[:] = b"\xff" * size
    assert other.memory[:] == (b"\2" * 100).ljust(size, b"\0")


def test_memfd_is_sealed_against_resizing(peer):
    peer.share("shape=1024&device=cpu")
    (fd,) = peer.fds
    assert os.fstat(fd).st_size == 4096
    for size in (0, 8192):
        with pytest.raises(PermissionError):
            os.ftruncate(fd, size)
    with pytest.raises(PermissionError):
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW)


def test_gpu_is_named_by_uuid(server, peer):
    if not server.on_gpu:
        assert_problem(peer.call(SHARE, "shape=4&device=cuda"), 501, "device", "no usable CUDA")
        return
    for ordinal in (0, 1):
        reply = peer.share(f"shape=4&device=cuda:{ordinal}").reply
        assert (reply.device, reply.gpu_uuid) == (f"cuda:{ordinal}", bytes([0xA0 + ordinal] * 16))
        assert (len(reply.cuda_ipc_handle), peer.fds) == (64, [])
    assert_problem(peer.call(SHARE, "shape=4&device=cuda:2"), 501, "device", "no cuda:2")


def test_socket_is_announced_and_closed_to_others(server):
    assert server.request("GET", "/v1/info").json()["share_socket"] == server.socket
    assert stat.S_IMODE(os.stat(server.socket).st_mode) == 0o660


BAD_MESSAGES = {
    "empty": (b"", 400, "operation", "REFILL, RELEASE or SHARE_CHECKPOINT"),
    "unknown operation": (b"\x08\x09", 400, "operation", "REFILL, RELEASE or SHARE_CHECKPOINT"),
    "negative operation": (b"\x08" + b"\xff" * 9 + b"\x01", 400, "operation", "SHARE"),
    "not protobuf": (b'{"shape": [3]}', 400, "", "BufferRequest"),
    "truncated": (packed(query="shape=4&seed=12")[:-1], 400, "", "BufferRequest"),
    "unknown field": (packed(query="shape=4") + b"\x78\x01", 400, "", "15"),
    "oversized": (packed(query="shape=4" + "&" * 100_000), 413, "", "at most 65536 bytes"),
    "no spec": (packed(), 400, "shape", "required"),
    "bad spec": (packed(query="shape=4&dist=normal&stddev=-1"), 400, "stddev", "stddev"),
    "format": (packed(query="shape=4&format=npy"), 400, "format", "always raw"),
    "over the budget": (packed(query="shape=1e18"), 400, "", "--max-shared-bytes"),
    "share with an id": (packed(query="shape=4", buffer=1), 400, "buffer", "REFILL"),
    "release with a spec": (packed(RELEASE, query="shape=4", buffer=1), 400, "", "no spec"),
    "no such buffer": (packed(REFILL, query="shape=4", buffer=2**63), 404, "buffer", "no buffer"),
}


@pytest.mark.parametrize("name", BAD_MESSAGES)
def test_bad_message_gets_an_error_and_harms_nothing(server, peer, name):
    message, *problem = BAD_MESSAGES[name]
    kept = peer.share("shape=16")
    before = server.shared_bytes()
    assert_problem(peer.send(message), *problem)
    assert (peer.fds, server.shared_bytes()) == ([], before)
    peer.succeed(REFILL, "shape=16&seed=1", buffer=kept.reply.buffer)
    assert kept.data == server.get("shape=16&seed=1").body


def test_every_damaged_message_gets_one_reply(server, peer):
    rng = random.Random(1)
    whole = packed(spec=TensorRequest(shape=[3, 4], dist="normal", mean=1.5), query="seed=7")
    damaged = [whole[:length] for length in range(len(whole))]
    for _ in range(300):
        at = rng.randrange(len(whole))
        damaged.append(whole[:at] + rng.randbytes(1) + whole[at + 1 :])
    for message in damaged:
        reply = peer.send(message)
        if reply.HasField("problem"):
            lost = "has no buffer" in reply.problem.detail  # the damage made it another operation
            assert_problem(reply, 404 if lost else 400, reply.problem.field, "")
        else:
            assert peer.succeed(RELEASE, buffer=reply.buffer).buffer == reply.buffer
    assert server.shared_bytes() == 0


@each_device
def test_descriptors_sent_to_the_daemon_are_not_kept(device):
    with leak_checked(device=device) as daemon, Peer(daemon) as peer, open(os.devnull) as file:
        socket.send_fds(peer.socket, [packed(query="shape=4")], [file.fileno()] * 20)
        assert peer.receive().bytes == 16


def test_buffer_belongs_to_its_connection(server, peer):
    shared = peer.share("shape=16")
    before, own = shared.data, shared.reply.buffer
    with Peer(server) as other:
        assert_problem(other.call(REFILL, "shape=16&seed=1", buffer=own), 404, "buffer", f"{own}")
        assert_problem(other.call(RELEASE, buffer=own), 404, "buffer", f"no buffer {own}")
    assert shared.data == before
    peer.succeed(RELEASE, buffer=own)
    assert server.shared_bytes() == 0
    assert_problem(peer.call(RELEASE, buffer=own), 404, "buffer", f"no buffer {own}")


def test_refused_refill_leaves_the_data(server, peer):
    shared = peer.share("shape=16")
    before, own = shared.data, shared.reply.buffer
    for query in ("shape=15", "shape=17", "shape=0", "shape=16&dtype=f64"):
        assert_problem(peer.call(REFILL, query, buffer=own), 400, "shape", "the buffer has 64")
    elsewhere = f"shape=16&seed=1&device={'cpu' if server.on_gpu else 'cuda'}"
    assert_problem(peer.call(REFILL, elsewhere, buffer=own), 400, "device", "stays there")
    assert shared.data == before


@each_device
def test_budget_is_one_for_all_connections(device):
    query = "dtype=uint8&dist=constant&shape="
    with (
        leak_checked("--max-shared-bytes", 6 * MIB, device=device) as daemon,
        Peer(daemon) as one,
        Peer(daemon) as other,
    ):
        assert_problem(one.call(SHARE, f"{query}{6 * MIB + 1}"), 400, "", f"allows {6 * MIB}")
        large = one.share(f"{query}{4 * MIB}")
        assert_problem(other.call(SHARE, f"{query}{2 * MIB + 1}"), 503, "", f"only {2 * MIB}")
        other.share(f"{query}{2 * MIB}")
        assert daemon.shared_bytes() == 6 * MIB
        assert_problem(other.call(SHARE, f"{query}1"), 503, "", "release a buffer")
        one.succeed(RELEASE, buffer=large.reply.buffer)
        other.share(f"{query}{4 * MIB}")


def test_default_budget_leaves_most_of_the_memory(server):
    cpu, *gpus = server.request("GET", "/v1/info").json()["devices"]
    assert 0 < cpu["max_shared_bytes"] <= os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 4
    assert [gpu["max_shared_bytes"] for gpu in gpus] == [512 * MIB] * (2 * server.on_gpu)


def test_number_of_buffers_is_limited():
    with leak_checked() as daemon, Peer(daemon) as peer:
        limit = daemon.request("GET", "/v1/info").json()["limits"]["max_buffers"]
        for _ in range(limit):
            last = peer.succeed(SHARE, "shape=0")
        assert_problem(peer.call(SHARE, "shape=1"), 503, "", f"{limit} buffers")
        peer.succeed(RELEASE, buffer=last.buffer)
        peer.succeed(SHARE, "shape=1")


def test_a_buffer_lands_on_the_first_of_its_clients_gpus_that_the_daemon_has():
    first, second, other = (bytes([byte] * 16) for byte in (0xA0, 0xA1, 7))
    with leak_checked(device="cuda") as daemon, Peer(daemon) as peer:
        for query in ("shape=4", "shape=4&device=cuda") * 2:
            for gpus in (second + first, other + second):
                reply = peer.succeed(SHARE, query, client_gpus=gpus, ask_for_gpus=True)
                assert reply.gpu_uuid == second
        assert peer.succeed(SHARE, "shape=4&device=cuda:0", client_gpus=second).gpu_uuid == first
        assert peer.succeed(SHARE, "shape=4&device=cpu", client_gpus=second).device == "cpu"
        assert peer.succeed(SHARE, "shape=4", client_gpus=other).gpu_uuid in (first, second)
        assert_problem(peer.call(SHARE, "shape=4", client_gpus=b"x"), 400, "client_gpus", "16")


def test_the_daemon_asks_for_gpus_only_if_it_has_to_choose_one(server, peer):
    for device in ("auto", "cuda", "cpu", "cuda:1") if server.on_gpu else ("auto", "cpu"):
        before = server.shared_bytes()
        reply = peer.succeed(SHARE, f"shape=4&device={device}", ask_for_gpus=True)
        if server.on_gpu and device in ("auto", "cuda"):
            assert [field.name for field, _ in reply.ListFields()] == ["needs_gpus"]
            assert reply.needs_gpus and server.shared_bytes() == before
        else:
            assert reply.buffer and not reply.needs_gpus


def test_connection_over_the_limit_is_told_so():
    with leak_checked("--max-connections", 2) as daemon, Peer(daemon) as one, Peer(daemon):
        with Peer(daemon) as third:
            assert_problem(third.receive(), 503, "", "--max-connections")
        one.share("shape=4")


@pytest.mark.parametrize("code", [2, 999], ids=["out of memory", "unknown"])
def test_each_failed_cuda_call_is_an_error_and_leaks_nothing(tmp_path, code):
    fault, query = tmp_path / "fault", "shape=1000&dist=normal"
    env = {"STANDIN_FAULT_FILE": str(fault)}
    with leak_checked(device="cuda:0", env=env) as daemon, Peer(daemon) as peer:
        for failing in range(1, 50):
            fault.write_text(f"{failing} {code}")
            reply = peer.call(SHARE, query)
            if not reply.HasField("problem"):
                break
            assert reply.problem.status in (500, 503) and "cuda" in reply.problem.detail
            assert daemon.shared_bytes() == 0
        assert failing > 5
        assert map_handle(reply.cuda_ipc_handle)[:4000] == daemon.get(f"{query}&device=cpu").body


# Sends a message, and reads that many replies, before it waits to be killed.
VICTIM = """
import socket, sys
peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
peer.connect(sys.argv[1])
for _ in range(int(sys.argv[3])):
    peer.send(bytes.fromhex(sys.argv[2]))
    peer.recv(65536)
peer.send(bytes.fromhex(sys.argv[2]))
print(flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def killed_client(daemon, query, replies):
    arguments = daemon.socket, packed(query=query).hex(), str(replies)
    command = [sys.executable, "-IS", "-c", VICTIM, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline()
        yield
        client.kill()


@pytest.mark.parametrize(("device", "count"), [("cpu", 1 << 26), ("cuda:0", 1 << 21)])
def test_client_killed_in_mid_fill_leaks_nothing(device, count):
    query = f"shape={count}&dtype=f64&dist=truncated_normal"
    with leak_checked("--threads", 1, device=device) as daemon:
        with killed_client(daemon, query, replies=0):
            eventually(daemon.shared_bytes, 8 * count)
        with Peer(daemon) as peer:
            assert peer.share("shape=99").data == daemon.get("shape=99").body


@pytest.mark.slow
@each_device
def test_a_thousand_shares_leak_nothing(device):
    rng = random.Random(2)
    with leak_checked(device=device) as daemon:
        for batch in range(20):
            query = f"shape={rng.randrange(1, 5000)}&dist=normal&seed={batch}"
            if batch % 4 == 0:
                with killed_client(daemon, query, replies=49):
                    continue
            with Peer(daemon) as peer:
                for _ in range(50):
                    reply = peer.succeed(SHARE, query)
                    if rng.random() < 0.5:
                        peer.succeed(RELEASE, buffer=reply.buffer)


def test_client_that_reads_no_replies_holds_up_nobody():
    with leak_checked() as daemon, Peer(daemon) as deaf, Peer(daemon) as peer:
        deaf.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            for _ in range(100_000):
                deaf.socket.send(packed(query="shape=1"))
        assert peer.share("shape=99").data == daemon.get("shape=99").body


@each_device
@pytest.mark.parametrize("killed", [False, True], ids=["stopped", "killed"])
def test_end_of_the_daemon_shows_as_the_end_of_the_connection(device, killed):
    with ShareDaemon(device=device) as daemon, Peer(daemon) as peer:
        shared, expected = peer.share("shape=1000"), daemon.get("shape=1000").content
        if killed:
            daemon.kill()
        else:
            daemon.process.terminate()
            assert daemon.process.wait(TIMEOUT) == 0, daemon.log()
            assert not os.path.exists(daemon.socket)
        assert peer.socket.recv(1) == b""
        assert daemon.on_gpu or shared.data == expected
        with ShareDaemon(socket=daemon.socket) as successor, Peer(successor) as again:
            assert again.share("shape=1000").data == expected
