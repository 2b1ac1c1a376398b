"""SHARE_CHECKPOINT, spoken with Google's protobuf, on the CPU and on the stand-in GPUs."""

import contextlib
import fcntl
import mmap
import os
import select
from dataclasses import dataclass

import pytest
from buckets import dataset, write_recipe
from checkpoints import need_generator, write_json
from messages import BufferReply, BufferRequest, CheckpointTable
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
from varied_checkpoint import MANIFEST, served_tensors
from wire import metric

SHARE_CHECKPOINT = BufferRequest.SHARE_CHECKPOINT
GPU_PAGE = 2 << 20
SMALL = {"tensors": {"w": {"shape": [1000]}}}
# A few scales that take 2^40 values to find.
ENDLESS = {
    "defaults": {"shape": [1 << 19, 1 << 20], "quant": "int8", "block": "row", "part": "scales"},
    "tensors": {"a": {}, "b": {}},
}
SLOW = {
    "defaults": ENDLESS["defaults"] | {"shape": [128, 1 << 20]},
    "tensors": {"a": {}, "b": {}, "c": {}},
}

each_device = pytest.mark.parametrize("device", ["cpu", "cuda:0"])


@dataclass
class Received:
    reply: BufferReply
    memory: mmap.mmap | bytes
    rows: list
    inode: int | None

    def tensors(self):
        return {
            row.name: (
                row.dtype,
                tuple(row.shape),
                self.memory[row.offset : row.offset + row.bytes],
            )
            for row in self.rows
        }


def ask(peer, name, **fields):
    peer.socket.send(packed(SHARE_CHECKPOINT, checkpoint={"name": name, **fields}))


def receive(peer):
    reply = peer.receive()
    assert not reply.HasField("problem"), reply
    if not peer.fds:
        return Received(reply, b"", [], None)
    (fd,) = peer.fds
    table = CheckpointTable.FromString(os.pread(fd, reply.table_bytes, reply.table_offset))
    if reply.cuda_ipc_handle:
        memory = map_handle(reply.cuda_ipc_handle)
    else:
        memory = mmap.mmap(fd, 0, mmap.MAP_PRIVATE)
    return Received(reply, memory, list(table.tensors), os.fstat(fd).st_ino)


def share(peer, name, **fields):
    ask(peer, name, **fields)
    return receive(peer)


def refusal(peer, name, **fields):
    ask(peer, name, **fields)
    return peer.receive()


@contextlib.contextmanager
def peers(daemon, count):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Peer(daemon)) for _ in range(count)]


def generated(daemon):
    return metric(daemon, "generated_bytes_total")


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    root = tmp_path_factory.mktemp("share") / "manifests"
    write_recipe(root / "varied", MANIFEST, {"config.json": b"{}"})
    write_recipe(root / "acme" / "small", SMALL)
    write_recipe(root / ".hidden", SMALL)
    write_recipe(root / "images", dataset(4))
    write_json(root / "varied" / "inner.json", SMALL)
    write_json(root / "small.json", SMALL)
    write_json(root / "endless.json", ENDLESS)
    write_json(root / "slow.json", SLOW)
    write_json(root / "broken.json", {"tensors": {"w": {"shape": [4], "dtype": "nonsense"}}})
    write_json(root / "huge.json", {"tensors": {"w": {"shape": [1 << 50]}}})
    write_json(root / "no-tensors.json", {"tensors": {}})
    write_json(root / "no-bytes.json", {"tensors": {"w": {"shape": [0]}}})
    (root / "outside.json").symlink_to(write_json(root.parent / "outside.json", SMALL))
    (root / "linked.json").symlink_to(root / ".hidden" / "manifest.json")
    return root


@pytest.fixture(scope="module", params=["cpu", "cuda:0"])
def server(request, manifests):
    with leak_checked("--manifests", manifests, "--threads", 3, device=request.param) as daemon:
        yield daemon


@pytest.mark.parametrize("name", ["varied", "no-tensors", "no-bytes"])
def test_buffer_holds_the_files_tensors_aligned_and_then_zeros(server, peer, name):
    got, expected = share(peer, name), served_tensors(server, name)
    assert list(got.tensors().items()) == list(expected.items())
    assert got.reply.device == ("cuda:0" if server.on_gpu else "cpu")
    padded = b""
    for row in got.rows:
        assert row.offset == len(padded)
        padded += expected[row.name][2] + bytes(-row.bytes % 256)
    assert got.memory[: got.reply.bytes] == padded


def test_kernels_fill_a_gpus_buffer(server, peer):
    if server.on_gpu:
        before = metric(server, "generated_bytes_total", device="cpu")
        assert share(peer, "varied").reply.bytes > 1 << 20
        assert metric(server, "generated_bytes_total", device="cpu") == before
    assert share(peer, "varied", device="cpu").tensors() == served_tensors(server, "varied")


def test_bytes_that_depend_on_the_device_are_the_files(tmp_path):
    tensors = {
        device: {"shape": [count], "generator": "curand-xorwow", "seed": 1, "device": device}
        for device, count in [("cpu", 70_001), ("cuda:1", 70_002), ("auto", 5)]
    }
    write_json(tmp_path / "curand.json", {"tensors": tensors})
    with ShareDaemon("--manifests", tmp_path, device="cuda") as daemon, Peer(daemon) as peer:
        need_generator(daemon, "curand-xorwow")
        expected = served_tensors(daemon, "curand")
        for device in "cpu", "cuda:0", "cuda:1":
            assert share(peer, "curand", device=device).tensors() == expected


def test_table_may_be_longer_than_a_message(tmp_path):
    names = [f"model.layers.{k // 256}.mlp.experts.{k % 256}.weight" for k in range(20_000)]
    write_json(tmp_path / "many.json", {"tensors": dict.fromkeys(names, {"shape": [3]})})
    with leak_checked("--manifests", tmp_path) as daemon, Peer(daemon) as peer:
        got = share(peer, "many")
        assert got.reply.table_bytes > 10 << 16
        assert got.tensors() == served_tensors(daemon, "many")


@pytest.mark.parametrize("name", ["acme/small", "tensorwell/small"])
def test_names_are_the_hubs(server, peer, name):
    assert share(peer, name).tensors() == served_tensors(server, "small")


def test_clients_that_ask_together_get_one_copy_which_is_filled_once(manifests):
    with leak_checked("--manifests", manifests) as daemon, peers(daemon, 3) as clients:
        before = generated(daemon)
        for client in clients:
            ask(client, "varied")
        first, *others = copies = [receive(client) for client in clients]
        assert {copy.inode for copy in copies} == {first.inode}
        assert generated(daemon) - before == sum(row.bytes for row in first.rows)
        size = first.reply.bytes + first.reply.table_bytes
        held = size + -size % mmap.PAGESIZE

        first.memory[:] = b"\xff" * size
        assert [copy.tensors() for copy in others] == [served_tensors(daemon, "varied")] * 2
        for client, copy in zip(clients, copies, strict=True):
            assert daemon.shared_bytes() == held
            client.succeed(RELEASE, buffer=copy.reply.buffer)
        assert daemon.shared_bytes() == 0


def test_no_client_can_change_the_memfd(peer):
    share(peer, "small", device="cpu")
    with open(f"/proc/self/fd/{peer.fds[0]}", "r+b", buffering=0) as reopened:
        for fd in peer.fds[0], reopened.fileno():
            for change, *arguments in [
                (os.pwrite, b"x", 0),
                (os.ftruncate, 0),
                (os.ftruncate, 1 << 20),
                (mmap.mmap, 0, mmap.MAP_SHARED),
                (fcntl.fcntl, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW),
            ]:
                with pytest.raises(PermissionError):
                    change(fd, *arguments)


def test_each_client_of_a_gpu_has_its_own_allocation(manifests):
    with leak_checked("--manifests", manifests, device="cuda:0") as daemon, Peer(daemon) as peer:
        one, other = share(peer, "varied"), share(peer, "varied")
        assert daemon.shared_bytes() == 2 * GPU_PAGE
        one.memory[:] = b"\xff" * GPU_PAGE
        assert other.tensors() == served_tensors(daemon, "varied")
        assert not any(other.memory[other.reply.bytes :])
        peer.succeed(RELEASE, buffer=one.reply.buffer)
        assert daemon.shared_bytes() == GPU_PAGE


def test_an_edit_gives_a_new_copy_only_if_the_files_change(tmp_path):
    write_recipe(tmp_path / "model", SMALL, {"config.json": b"{}"})
    with leak_checked("--manifests", tmp_path) as daemon, Peer(daemon) as peer:
        old, old_tensors = share(peer, "model"), served_tensors(daemon, "model")
        (tmp_path / "model/config.json").write_text("[]")
        assert share(peer, "model").inode == old.inode
        for edit in {"seed": 1}, {"stored": {"dtype": "int32"}}:
            write_json(
                tmp_path / "model/manifest.json", {"tensors": {"w": {"shape": [1000]} | edit}}
            )
            assert share(peer, "model").tensors() == served_tensors(daemon, "model") != old_tensors
        assert old.tensors() == old_tensors
        (tmp_path / "model/manifest.json").unlink()
        assert_problem(refusal(peer, "model"), 404, "", "no manifest")


@each_device
def test_checkpoint_past_the_budget_is_refused_before_any_work(manifests, device):
    flags = "--manifests", manifests, "--max-shared-bytes", GPU_PAGE
    with leak_checked(*flags, device=device) as daemon, Peer(daemon) as peer:
        taken = peer.succeed(SHARE, f"shape={GPU_PAGE // 2}&dtype=uint8")
        before, held = generated(daemon), daemon.shared_bytes()
        needed = (1 << 52) + (0 if daemon.on_gpu else mmap.PAGESIZE)
        words = f"needs {needed} bytes (4.504 PB) of {device}, "
        words += f"and --max-shared-bytes allows {GPU_PAGE}"
        assert_problem(refusal(peer, "huge"), 400, "", f"checkpoint 'huge': the buffer {words}")
        words = f"only {GPU_PAGE - held} of --max-shared-bytes are free"
        assert_problem(refusal(peer, "varied"), 503, "", words)
        assert (generated(daemon), daemon.shared_bytes()) == (before, held)
        peer.succeed(RELEASE, buffer=taken.buffer)
        assert share(peer, "varied").tensors() == served_tensors(daemon, "varied")


def test_a_copy_that_is_being_freed_leaves_room_for_its_successor(manifests):
    with leak_checked("--manifests", manifests, "--max-shared-bytes", GPU_PAGE) as daemon:
        expected = served_tensors(daemon, "varied")
        for _ in range(30):
            with Peer(daemon) as leaving:
                ask(leaving, "varied")
            with Peer(daemon) as peer:
                assert share(peer, "varied").tensors() == expected


def test_fill_goes_on_until_its_last_client_has_left(manifests):
    with leak_checked("--manifests", manifests) as daemon, peers(daemon, 2) as (first, second):
        ask(first, "endless")
        eventually(lambda: generated(daemon) > 0, True)
        ask(second, "endless")
        eventually(lambda: metric(daemon, "shared_buffers"), 2)
        first.close()
        eventually(lambda: metric(daemon, "shared_buffers"), 1)
        before = generated(daemon)
        eventually(lambda: generated(daemon) > before, True)
        assert not select.select([second.socket], [], [], 0)[0]
        with Peer(daemon) as other:
            assert share(other, "small").tensors() == served_tensors(daemon, "small")


def test_those_who_wait_get_their_copy_though_the_first_client_leaves(manifests):
    with leak_checked("--manifests", manifests) as daemon, peers(daemon, 3) as clients:
        for count, client in enumerate(clients, 1):
            ask(client, "slow")
            eventually(lambda: metric(daemon, "shared_buffers"), count)
        clients[0].close()
        copies = [receive(client).tensors() for client in clients[1:]]
        assert copies == [served_tensors(daemon, "slow")] * 2


def test_leaving_in_mid_fill_frees_the_gpu(tmp_path):
    tensors = {f"w{k}": {"shape": [1 << 16], "dist": "normal"} for k in range(1024)}
    write_json(tmp_path / "model.json", {"tensors": tensors})
    with leak_checked("--manifests", tmp_path, device="cuda:0") as daemon, Peer(daemon) as peer:
        ask(peer, "model")
        eventually(daemon.shared_bytes, 1 << 28)


def test_daemon_stops_in_mid_fill(manifests):
    with ShareDaemon("--manifests", manifests, "--drain-timeout", 1) as daemon:
        peer = Peer(daemon)
        ask(peer, "endless")
        eventually(lambda: generated(daemon) > 0, True)
    peer.close()


@pytest.mark.parametrize(
    ("name", "status", "field", "words"),
    [
        ("absent", 404, "", "no manifest absent.json"),
        ("", 404, "", "no manifest"),
        ("images", 400, "", "'images' is a dataset"),
        ("broken", 400, "dtype", "tensor 'w'"),
        ("shape=4,chunks=2/tensor", 404, "", "no manifest"),
        # What HTTP does not serve either:
        ("outside", 404, "", "no manifest"),
        ("../outside", 404, "", "no manifest"),
        ("acme/../small", 404, "", "no manifest"),
        ("/small", 404, "", "no manifest"),
        (".hidden", 404, "", "no manifest"),
        ("linked", 404, "", "hidden path"),
        ("varied/inner", 404, "", "cannot be an owner"),
    ],
)
def test_name_of_no_checkpoint(server, peer, name, status, field, words):
    assert_problem(refusal(peer, name), status, field, words)
    assert (peer.fds, metric(server, "shared_buffers")) == ([], 0)


def test_requests_that_make_no_sense(peer):
    small = {"checkpoint": {"name": "small"}}
    assert_problem(peer.call(SHARE_CHECKPOINT), 400, "checkpoint", "takes one")
    assert_problem(peer.call(SHARE_CHECKPOINT, "seed=1", **small), 400, "checkpoint", "no spec")
    assert_problem(peer.call(SHARE, "shape=4", **small), 400, "checkpoint", "SHARE_CHECKPOINT")
    assert_problem(refusal(peer, "small\0"), 400, "name", "NUL")
    assert_problem(refusal(peer, "small", device="tpu"), 400, "device", "tpu")
    assert_problem(refusal(peer, "small", device="cuda:7"), 501, "device", "device")
    own = share(peer, "small").reply.buffer
    assert_problem(peer.call(REFILL, "shape=1024", buffer=own), 400, "buffer", "checkpoint")


def test_daemon_without_manifests():
    with ShareDaemon() as daemon, Peer(daemon) as peer:
        assert_problem(refusal(peer, "small"), 404, "", "started without --manifests")


def test_checkpoint_needs_the_token_that_http_needs(manifests):
    flags, env = ("--manifests", manifests, "--log-requests"), {"TENSORWELL_TOKEN": "s3cret"}
    with ShareDaemon(*flags, env=env) as daemon, Peer(daemon) as peer:
        assert share(peer, "small", token="s3cret").rows[0].name == "w"
        for name, token in [("small", ""), ("small", "s3cre"), ("absent", "")]:
            assert_problem(refusal(peer, name, token=token), 401, "", "token")
        peer.succeed(SHARE, "shape=4")
        assert '"SHARE_CHECKPOINT"' in daemon.log() and "s3cre" not in daemon.log()
