"""The Python client's shared checkpoints. The stand-in's GPUs are used from another process."""

import ast
import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest
from checkpoints import write_json
from exporters import environment
from installed import standin_driver
from sharing import ShareDaemon, descriptors, eventually
from varied_checkpoint import MANIFEST, served_tensors
from wire import metric

import tensorwell
from clients import in_process


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    root = tmp_path_factory.mktemp("manifests")
    write_json(root / "varied.json", MANIFEST)
    write_json(root / "no-tensors.json", {"tensors": {}})
    write_json(root / "no-bytes.json", {"tensors": {"w": {"shape": [0]}}})
    slow = {"shape": [1 << 28], "dtype": "float8_e4m3fn", "dist": "beta", "alpha": 0.3, "beta": 2}
    write_json(root / "slow.json", {"tensors": {"w": slow}})
    return root


@pytest.fixture(scope="module")
def running(manifests):
    with ShareDaemon("--manifests", manifests) as daemon:
        yield daemon


@pytest.fixture
def server(running):
    yield running
    eventually(running.shared_bytes, 0)


@pytest.fixture
def share(server):
    return lambda name="varied", **more: tensorwell.share_checkpoint(
        name, socket=server.socket, **more
    )


@pytest.mark.parametrize("name", ["varied", "no-tensors", "no-bytes"])
def test_mapping_has_the_files_tensors(server, share, name):
    expected = served_tensors(server, name)
    with share(name) as tensors:
        assert isinstance(tensors, Mapping) and "absent" not in tensors
        assert (list(tensors), tensors.device, tensors.gpu_uuid) == (list(expected), "cpu", None)
        assert tensors.nbytes == sum(len(data) + -len(data) % 256 for *_, data in expected.values())
        for key, tensor in tensors.items():
            view = np.asarray(tensor)
            assert (tensor.dtype, view.shape, view.tobytes()) == expected[key]
            assert (tensor.shape, tensor.nbytes) == (view.shape, view.nbytes)
            assert view.size == 0 or view.ctypes.data % 256 == 0
            del view


@pytest.mark.slow
def test_pytorch_takes_each_tensor_with_no_copy(server, share):
    torch = pytest.importorskip("torch")
    with share(device=torch.device("cpu")) as tensors:
        for name, (dtype, shape, data) in served_tensors(server, "varied").items():
            view = torch.from_dlpack(tensors[name])
            assert (view.dtype, view.shape) == (getattr(torch, dtype), shape)
            if data:
                assert view.reshape(-1).view(torch.uint8).numpy().tobytes() == data
                assert view.data_ptr() == tensors[name].numpy().ctypes.data
            del view


def test_memory_lasts_until_the_close_and_the_last_view(server, share):
    tensors = share()
    tensor = tensors["large"]
    view = np.from_dlpack(tensor)
    tensors.close()
    assert tensors.closed and server.shared_bytes() > 0
    assert repr(tensors) == f"<tensorwell.Checkpoint of {len(tensors)} tensors on cpu, closed>"
    with pytest.raises(tensorwell.Error, match="closed"):
        tensor.numpy()
    assert view.tobytes() == served_tensors(server, "varied")["large"][2]
    del view
    assert server.shared_bytes() == 0


def test_a_tensor_keeps_a_dropped_checkpoint_which_holds_only_its_socket(server, share):
    before = descriptors()
    tensor = share()["scalar"]
    assert descriptors() == before + 1
    assert tensor.numpy().tobytes() == served_tensors(server, "varied")["scalar"][2]
    del tensor
    assert (server.shared_bytes(), descriptors()) == (0, before)


def test_it_is_equal_only_to_itself_and_is_never_copied(share):
    with share() as tensors, share() as other:
        assert tensors == tensors != other and len({tensors, other}) == 2
        for duplicate in copy.deepcopy, pickle.dumps:
            for original in tensors, tensors["large"]:
                with pytest.raises(TypeError, match="cannot be pickled"):
                    duplicate(original)


# Reads every tensor, and then says for each line of input what one of them holds.
CLIENT = """
import sys, tensorwell
tensors = tensorwell.share_checkpoint("varied", socket=sys.argv[1])
large = tensors["large"].numpy()
large.sum()
for line in sys.stdin:
    if line == "write\\n":
        large[0, 0] = 12345
    print(large[0, 0], flush=True)
"""


def mapping_of(process):
    """The inode of its one memfd, and how many bytes of that mapping are its own."""
    (_, after) = Path(f"/proc/{process.pid}/smaps").read_text().split("/memfd:tensorwell")
    (line,) = (x for x in Path(f"/proc/{process.pid}/maps").read_text().split("\n") if "memfd" in x)
    return line.split()[4], 1024 * int(after.split("Anonymous:")[1].split()[0])


def test_three_processes_hold_one_copy_and_none_sees_anothers_write(server, share):
    def tell(client, line):
        print(line, file=client.stdin, flush=True)
        return np.float32(client.stdout.readline())

    with share() as tensors:
        one_copy, first = server.shared_bytes(), tensors["large"].numpy()[0, 0]
    command = [sys.executable, "-c", CLIENT, server.socket]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(command, env=environment(), **options) as writer,
        subprocess.Popen(command, env=environment(), **options) as reader,
        subprocess.Popen(command, env=environment(), **options) as survivor,
    ):
        clients = writer, reader, survivor
        assert [tell(client, "read") for client in clients] == [first] * 3
        assert tell(writer, "write") == 12345
        assert [tell(client, "read") for client in clients] == [12345, first, first]
        inodes, own_bytes = zip(*map(mapping_of, clients), strict=True)
        assert len(set(inodes)) == 1 and own_bytes == (os.sysconf("SC_PAGESIZE"), 0, 0)
        for client in writer, reader:
            client.kill()
            client.wait()
        assert (tell(survivor, "read"), server.shared_bytes()) == (first, one_copy)
        survivor.kill()


def test_ctrl_c_stops_the_fill_and_spares_other_buffers(server, share, request):
    # A background job starts with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))

    def interrupt_the_fill():
        eventually(lambda: server.shared_bytes() > 1 << 28, True)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with tensorwell.share(4, socket=server.socket, device="cpu") as buffer:
        held, before = server.shared_bytes(), metric(server, "generated_bytes_total")
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt_the_fill).start()
            share("slow")
        eventually(server.shared_bytes, held)
        assert metric(server, "generated_bytes_total") - before < 1 << 28
        buffer.refill(dist="range")
        assert buffer.numpy().tolist() == [0, 1, 2, 3]


def test_errors(share, manifests):
    with pytest.raises(tensorwell.SpecError, match=r"without its \.json"):
        share("varied.json")
    with pytest.raises(tensorwell.SpecError, match=r"no manifest absent\.json"):
        share("absent")
    with pytest.raises(tensorwell.SpecError, match="name: must be a str"):
        share(manifests / "varied.json")
    with pytest.raises(tensorwell.UnavailableError, match="CUDA"):
        share(device="cuda")
    with ShareDaemon("--manifests", manifests, env={"TENSORWELL_TOKEN": "secret"}) as guarded:
        with pytest.raises(tensorwell.DeniedError, match="token"):
            tensorwell.share_checkpoint("varied", socket=guarded.socket)
        with tensorwell.share_checkpoint("varied", socket=guarded.socket, token="secret") as got:
            assert len(got) == len(MANIFEST["tensors"])


def test_on_the_current_gpu(manifests):
    code = """
        framework.set_device(1)
        with tensorwell.share_checkpoint("varied", socket=sys.argv[1]) as tensors:
            assert (tensors.device, held()) == ("cuda:1", 2 << 20)
            found = {}
            for name, tensor in tensors.items():
                address = tensor.__cuda_array_interface__["data"][0]
                assert address % 256 == 0 and tensor.__dlpack_device__() == (2, 1)
                data = framework.read(1, address, tensor.nbytes) if address else b""
                found[name] = tensor.dtype, tensor.shape, data
            del tensor
            capsule = tensors["large"].__dlpack__()
            assert "is on cuda:1" in error_of(tensors["large"].numpy)
        assert held() == 2 << 20
        del capsule
        tensorwell.collect()
        assert held() == 0
        print(ascii(found))
    """
    with ShareDaemon("--manifests", manifests, device="cuda") as daemon:
        found = ast.literal_eval(in_process(daemon, code, standin_driver()))
        assert found == served_tensors(daemon, "varied")
