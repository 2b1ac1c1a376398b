"""The Python client's shared buffers. The stand-in's GPUs are used from another process."""

import contextlib
import copy
import ctypes
import gc
import linecache
import multiprocessing
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import exporters
import installed
import numpy as np
import pytest
from messages import BufferReply, BufferRequest
from sharing import ShareDaemon, descriptors, memfd_mappings

import tensorwell
from clients import in_process
from tensorwell._sharing import channel, wire

DLPACK_TYPES = {
    "bool": (6, 8),
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "float8_e4m3fn": (10, 8),
    "float8_e5m2": (12, 8),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "float8_e4m3fnuz": (11, 8),
    "float8_e5m2fnuz": (13, 8),
    "float8_e8m0fnu": (14, 8),
    "float4_e2m1fn_x2": (17, 4),
}


@pytest.fixture(scope="module")
def running():
    with ShareDaemon("--max-shared-bytes", 1 << 28) as daemon:
        yield daemon


@pytest.fixture
def server(running):
    yield running
    if running.shared_bytes():  # a collection takes half a second once PyTorch is imported
        gc.collect()
    assert running.shared_bytes() == 0


@pytest.fixture
def share(server):
    return lambda *shape, **spec: tensorwell.share(*shape, socket=server.socket, **spec)


@pytest.fixture(scope="module")
def gpus():
    with ShareDaemon(device="cuda") as daemon:
        yield daemon


def test_wire_format_is_googles():
    sent = BufferRequest.FromString(wire.pack_request(wire.REFILL, 2**64 - 1, "é" * 200))
    assert sent == BufferRequest(operation=BufferRequest.REFILL, buffer=2**64 - 1, query="é" * 200)
    gpus = wire.pack_gpus(bytes(range(160)), True)
    sent = BufferRequest.FromString(wire.pack_request(wire.SHARE, 0, "") + gpus)
    assert sent == BufferRequest(
        operation=BufferRequest.SHARE, client_gpus=bytes(range(160)), ask_for_gpus=1
    )
    assert wire.unpack_reply(BufferReply(needs_gpus=True).SerializeToString()).needs_gpus
    fields = {"shape": [0, 128, 2**62], "dtype": "int8", "order": "F", "gpu_uuid": bytes(16)}
    fields["warnings"] = ["a", "é"]
    data = BufferReply(
        buffer=300, bytes=2**40, url="/u", device="cuda:7", **fields
    ).SerializeToString()
    from_a_later_release = b"\x79" + bytes(8) + b"\x7d" + bytes(4) + b"\x7a\x01x"
    layout = (0, 128, 2**62), "int8", "F"
    expected = None, 300, layout, 2**40, b"", bytes(16), "/u", "cuda:7", False, ("a", "é")
    table = BufferReply(table_offset=2**41, table_bytes=9).SerializeToString()
    assert wire.unpack_reply(from_a_later_release + data + table) == (*expected, 2**41, 9)
    with pytest.raises(ValueError):
        wire.unpack_reply(data[:-1])


@pytest.mark.slow
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", DLPACK_TYPES)
def test_every_dtype_through_numpy_and_both_capsules(server, share, dtype, order):
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    with share((3, 4, 5), dtype=dtype, order=order) as buffer:
        assert (buffer.shape, buffer.dtype, buffer.order) == ((3, 4, 5), dtype, order)
        view = np.asarray(buffer)
        for seed in (0, 1):
            expected = server.tensor(shape=(3, 4, 5), dtype=dtype, seed=seed)
            assert (view.dtype, view.tobytes()) == (expected.dtype, expected.tobytes())
            buffer.refill(seed=seed + 1)
        for name, offset, version in ((b"dltensor", 0, None), (b"dltensor_versioned", 32, (1, 0))):
            capsule = buffer.__dlpack__(max_version=version)
            tensor = exporters.Tensor.from_address(pointer_of(capsule, name) + offset)
            assert (tensor.code, tensor.bits) == DLPACK_TYPES[dtype]
            assert tensor.bits * tensor.lanes == 8 * view.itemsize
            assert (tensor.data, tensor.byte_offset) == (view.ctypes.data, 0)
            assert tuple(tensor.device) == buffer.__dlpack_device__() == (1, 0)
            assert tensor.shape[: tensor.ndim] == [3, 4, 5]
            strides = tensor.strides[:3] if tensor.strides else [20, 5, 1]  # NULL is row-major
            assert strides == ([20, 5, 1] if order == "C" else [1, 3, 12])


@pytest.mark.parametrize("shape", [(), (5, 0, 1)])
@pytest.mark.parametrize("order", "CF")
def test_scalar_and_empty_buffers(server, share, shape, order):
    with share(shape, order=order, seed=1) as buffer:
        buffer.refill(seed=2)
        for view in (buffer.numpy(), np.from_dlpack(buffer)):
            np.testing.assert_array_equal(view, server.tensor(shape=shape, seed=2), strict=True)


def test_copies_are_made_only_on_request(share):
    with share(8) as buffer:
        views = [buffer.numpy(), np.asarray(buffer), np.from_dlpack(buffer)]
        copies = [np.array(buffer), np.from_dlpack(buffer, copy=True), np.asarray(buffer, "f8")]
        views[2][:] = 7
        assert [bool(np.all(each == 7)) for each in views + copies] == [True] * 3 + [False] * 3
        with pytest.raises(ValueError, match="needs a copy"):
            np.asarray(buffer, "f8", copy=False)
        with pytest.raises(BufferError):
            buffer.__dlpack__(dl_device=(2, 0))
        with pytest.raises(TypeError, match="cannot be pickled"):
            copy.copy(buffer)
        assert not hasattr(buffer, "__cuda_array_interface__")


SEED_BYTES = (3).to_bytes(8, "little") + (4).to_bytes(8, "little")
NORMAL = {"dist": "normal", "std": 3, "int_scale": 2, "seed": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "changes", "query"),
    [
        (NORMAL, {"stream": 2}, "dist=normal&std=3&int_scale=2&seed=1&stream=2"),
        (NORMAL, {"SIGMA": 5}, "dist=normal&std=5&int_scale=2&seed=1"),
        (NORMAL, {"stddev": None}, "dist=normal&int_scale=2&seed=1"),
        (NORMAL, {"distribution": "Gaussian"}, "dist=normal&std=3&int_scale=2&seed=1"),
        (NORMAL, {"dist": "lognormal", "mu": 1}, "dist=lognormal&mean=1&seed=1"),
        (NORMAL, {"dist": None}, "seed=1"),
        ({"low": -1}, {"dist": "rand"}, "low=-1"),
        ({"dist": "randint", "high": 9}, {"dist": "normal"}, "dist=normal&dtype=int64"),
        ({"seed": 1, "stream": 2}, {"seed_bytes": SEED_BYTES}, "seed=3&stream=4"),
        ({"seed_bytes": SEED_BYTES}, {"seed": 1}, "seed=1&stream=4"),
        ({"seed_bytes": SEED_BYTES}, {"stream": 1}, "seed=3&stream=1"),
        ({"seed_bytes": SEED_BYTES}, {"seed": 1, "seed_bytes": None}, "seed=1"),
        ({"name": "a"}, {"name": "b"}, "name=b"),
        ({"seed": 1, "stream": 2}, {"name": "b"}, "seed=1&name=b"),
        ({"seed_bytes": SEED_BYTES}, {"name": "b"}, "seed=3&name=b"),
        ({"name": "a"}, {"stream": 2, "name": None}, "stream=2"),
        ({"name": "a"}, {"seed_bytes": SEED_BYTES, "name": None}, "seed=3&stream=4"),
        ({"shape": None, "dist": "range", "stop": 64}, {"dist": "normal"}, "dist=normal"),
        ({"shape": 128, "slice": np.s_[64:]}, {"slice": np.s_[:64]}, ""),
        ({"shape": (4, 4), "dtype": "complex128"}, {"shape": 64, "dtype": "f32"}, ""),
    ],
)
def test_refill_keeps_what_it_is_not_given(server, share, first, changes, query):
    expected = server.get(f"shape=64&{query}").array()
    with share(**{"shape": 64} | first) as buffer:
        for each in (changes, {}):
            buffer.refill(**each)
            np.testing.assert_array_equal(buffer.numpy(), expected, strict=True)


@pytest.mark.parametrize("changes", [{"stream": 2}, {"seed_bytes": SEED_BYTES}])
def test_refill_does_not_outrank_a_name(server, share, changes):
    with share(64, name="a") as buffer:
        with pytest.raises(tensorwell.SpecError, match="different names equal.*name=None"):
            buffer.refill(**changes)
        assert buffer.url == server.canonical_url("shape=64&name=a")


def test_a_buffer_shared_from_a_url_can_be_renamed(server, share):
    with share(server.canonical_url("shape=64&name=a")) as buffer:
        buffer.refill(name="b")
        assert buffer.numpy().tobytes() == server.get("shape=64&name=b").body


@pytest.mark.slow
def test_refill_refuses_to_leave_a_view_behind(server, share):
    torch = pytest.importorskip("torch")
    queue = multiprocessing.SimpleQueue()
    with contextlib.closing(queue), share(4, device="cpu") as buffer:
        view = torch.from_dlpack(buffer)
        queue.put(view.clone())
        assert torch.equal(queue.get(), view)
        buffer.refill(seed=1)
        queue.put(view[1:])
        queue.get()
        with pytest.raises(tensorwell.Error, match="no longer follows refills.*clone"):
            buffer.refill(seed=2)
        view = torch.from_dlpack(buffer)
        buffer.refill(seed=2)
        assert view.numpy().tobytes() == server.get("shape=4&seed=2").body


def test_random_seed_is_drawn_for_each_fill(server, share):
    with share(64, seed="random") as buffer:
        first = buffer.seed
        buffer.refill()
        assert buffer.seed != first
        assert buffer.numpy().tobytes() == server.tensor(shape=64, seed=buffer.seed).tobytes()
        assert buffer.numpy().tobytes() == server.request("GET", buffer.url).body


def test_errors_carry_the_daemons_message_and_change_nothing(server, share):
    with share(16, seed=1) as buffer:
        with pytest.raises(tensorwell.SpecError, match="the buffer has 64") as caught:
            buffer.refill(shape=17, seed=2)
        assert (caught.value.status, caught.value.field) == (400, "shape")
        with pytest.raises(tensorwell.BusyError, match="--max-shared-bytes"):
            share(1 << 26)
        with pytest.raises(tensorwell.SpecError, match="at most 65536 bytes"):
            share(4, seed_bytes=bytes(1 << 20))
        buffer.refill(stream=3)
        assert buffer.numpy().tobytes() == server.get("shape=16&seed=1&stream=3").body
    assert buffer.closed and server.shared_bytes() == 0
    for use in (buffer.refill, buffer.numpy, buffer.__dlpack__):
        with pytest.raises(tensorwell.Error, match="closed"):
            use()
    buffer.close()


@pytest.mark.parametrize("view_of", [np.asarray, np.from_dlpack])
def test_memory_lasts_until_the_last_view_dies(server, share, view_of):
    mappings = memfd_mappings()
    with share(1024) as buffer:
        view, capsule = view_of(buffer)[1000:], buffer.__dlpack__()
    del buffer
    assert view.tobytes() == server.get("shape=1024&slice=1000:").body
    del view
    assert (server.shared_bytes(), memfd_mappings()) == (4096, mappings + 1)
    del capsule
    assert (server.shared_bytes(), memfd_mappings()) == (0, mappings)


def test_many_buffers_cost_no_descriptors(server, share):
    share(1).close()
    before, threads = descriptors(), server.status("Threads")
    buffers = [share(1, dist="constant", value=k) for k in range(2000)]
    assert descriptors() <= before and server.status("Threads") <= threads
    assert [buffer.numpy()[0] for buffer in buffers] == list(range(2000))


def test_threads_and_the_garbage_collector(server, share):
    def work(seed):
        cycle = [share(256, seed=seed)]
        cycle.append(cycle)
        cycle[0].refill(stream=seed)
        return cycle[0].numpy().tobytes()

    thresholds = gc.get_threshold()
    gc.set_threshold(7, 1, 1000)
    try:
        with ThreadPoolExecutor(8) as threads:
            results = list(threads.map(work, range(400)))
    finally:
        gc.set_threshold(*thresholds)
    assert results == [server.get(f"shape=256&seed={k}&stream={k}").body for k in range(400)]


def test_buffer_that_dies_inside_another_request(server, share, monkeypatch):
    doomed = [share(1024)]
    monkeypatch.setattr(
        channel, "unpack_reply", lambda data: doomed.clear() or wire.unpack_reply(data)
    )
    with share(2048, seed=1) as buffer:
        assert server.shared_bytes() == 8192
        assert buffer.numpy().tobytes() == server.get("shape=2048&seed=1").body


@contextlib.contextmanager
def interrupted_while_waiting(daemon):
    """Stops the daemon, so that the signal is sure to come before the reply."""

    def interrupt(number, frame):
        # Behind an earlier interrupted request, the wait is for the channel's lock.
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
        if re.search(r"MSG_PEEK|with self\._lock", line):
            signal.signal(number, signal.SIG_IGN)
            raise KeyboardInterrupt

    def nudge():
        while not done.wait(0.02):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    done, nudger = threading.Event(), threading.Thread(target=nudge)
    previous = signal.signal(signal.SIGUSR1, interrupt)
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    nudger.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        done.set()
        nudger.join()
        daemon.process.send_signal(signal.SIGCONT)
        signal.signal(signal.SIGUSR1, previous)


def test_interrupted_requests_leave_the_other_buffers_working(server, share):
    with share(1024) as buffer:
        for seed, requests in enumerate(([buffer.refill], [lambda: share(5000)] * 2)):
            for request in requests:
                with interrupted_while_waiting(server):
                    request()
            buffer.refill(seed=seed + 1)
            assert buffer.seed == seed + 1 and server.shared_bytes() == 4096
            assert buffer.numpy().tobytes() == server.get(f"shape=1024&seed={seed + 1}").body


def test_ctrl_c_during_close_is_not_swallowed(server, share):
    mappings = memfd_mappings()
    with share(1024) as kept:
        buffer = share(5000)
        with interrupted_while_waiting(server):
            buffer.close()
        assert buffer.closed and memfd_mappings() == mappings + 1
        kept.refill(seed=1)
        assert kept.seed == 1 and server.shared_bytes() == 4096


def test_a_del_in_a_dead_cycle_finds_the_buffer_closed(share):
    class Holder:
        def __del__(self):
            with pytest.raises(tensorwell.Error, match="closed") as caught:
                self.buffer.numpy()
            refusals.append(caught.type)

    refusals, holder = [], Holder()
    holder.buffer, holder.cycle = share(1024), holder
    del holder
    gc.collect()
    assert refusals == [tensorwell.Error]


def test_fork(server):
    code = """
        buffer = share(1024, seed=1)
        if os.fork() == 0:
            assert "forked" in error_of(buffer.refill)
            assert np.array_equal(buffer, share(1024, seed=1))
            buffer.close()
            sys.exit()
        assert os.wait()[1] == 0
        buffer.refill(seed=2)
        assert np.array_equal(buffer, client.tensor(1024, seed=2))

        # A child that outlives its parent does not keep the parent's buffers.
        if os.fork() == 0:
            import signal
            signal.alarm(60)
            while held():
                pass
            print("freed")
    """
    assert in_process(server, code) == "freed\n"


def test_views_outlive_the_interpreter_and_exceptions(server):
    code = """
        import atexit
        atexit.register(lambda: print(np.array_equal(view, expected)))
        expected, view = client.tensor(1024), np.from_dlpack(share(1024))
        sys.kept = view, share(4).__dlpack__(), share(4).__dlpack__(max_version=(1, 0))
        assert error_of(lambda: [np.from_dlpack(share(4)), 1 / 0]).startswith("ZeroDivisionError")
    """
    assert in_process(server, code) == "True\n"


def test_no_room_for_the_descriptor(server):
    code = """
        import resource
        share(4), held()
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        print(error_of(lambda: share(4)))
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert held() == 0
    """
    assert in_process(server, code) == "Error: cannot map the buffer: Too many open files\n"


def test_daemon_that_dies_and_comes_back():
    with ShareDaemon() as daemon:
        expected = daemon.tensor(shape=1024)
        old = tensorwell.share(1024, socket=daemon.socket)
        daemon.kill()
        with ShareDaemon(socket=daemon.socket) as successor:
            new = tensorwell.share(1024, socket=daemon.socket)  # it gets the old one's number
            with pytest.raises(tensorwell.TransportError, match="closed the share socket"):
                old.refill(seed=1)
            assert np.array_equal(old, expected) and np.array_equal(new, expected)
            old.close()
            assert successor.shared_bytes() == 4096
        with pytest.raises(tensorwell.TransportError, match="closed the share socket"):
            new.refill()
        new.close()
        with pytest.raises(tensorwell.TransportError, match="cannot reach the share socket"):
            tensorwell.share(4, socket=daemon.socket)


def test_connection_over_the_limit_is_busy():
    with ShareDaemon("--max-connections", 1) as daemon, tensorwell.share(4, socket=daemon.socket):
        link = f"{daemon.socket}-link"
        os.symlink(daemon.socket, link)
        for _ in range(200):  # the refusal races the request
            with pytest.raises(tensorwell.BusyError, match="--max-connections"):
                tensorwell.share(4, socket=link)


def test_gpu_buffer(gpus):
    code = """
        import warnings
        warnings.filterwarnings("ignore", ".* is the daemon's number")
        pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.argtypes = ctypes.py_object, ctypes.c_char_p
        pointer_of.restype = ctypes.c_void_p
        for device, ordinal in (("cuda:0", 1), ("cuda:1", 0)):  # the driver numbers them backwards
            buffer = share((30, 50), order="F", device=device)
            assert (buffer.device, buffer.__dlpack_device__()) == (f"cuda:{ordinal}", (2, ordinal))
            interface = buffer.__cuda_array_interface__
            address = interface["data"][0]
            assert interface == dict(
                version=3, shape=(30, 50), typestr="<f4", strides=(4, 120), stream=None,
                data=(address, False),
            )
            capsule = buffer.__dlpack__(stream=1)
            tensor = pointer_of(capsule, b"dltensor")
            assert ctypes.c_void_p.from_address(tensor).value == address
            assert tuple((ctypes.c_int32 * 2).from_address(tensor + 8)) == (2, ordinal)
            for seed in (0, 1):
                expected = client.tensor((30, 50), seed=seed).tobytes("F")
                assert framework.read(ordinal, address, 6000) == expected
                buffer.refill(seed=seed + 1)
            assert "from_dlpack" in error_of(lambda: np.asarray(buffer))
            assert "BufferError" in error_of(lambda: buffer.__dlpack__(copy=True))
            buffer.close()
            del capsule
            tensorwell.collect()
            assert held() == 2 << 20  # a consumer of the array interface holds the buffer itself
            del buffer
            tensorwell.collect()
            assert held() == 0
        empty = share((5, 0), dtype="bf16")
        assert empty.__cuda_array_interface__["data"] == (0, False) and empty.__dlpack__()
    """
    in_process(gpus, code, installed.standin_driver())


def test_gpu_is_idle_before_refill_and_closed_before_release(gpus, tmp_path):
    code = """
        with share(4) as buffer:
            buffer.refill()
            capsule = buffer.__dlpack__()
        if os.fork() == 0:
            del capsule
            sys.exit()
        os.wait()
        assert held() > 0
        del capsule
        tensorwell.collect()
    """
    in_process(gpus, code, installed.standin_driver(SPY_LOG=tmp_path / "log"))
    events = ["ask", "share", "synchronize", "refill", "synchronize", "close", "release"]
    assert (tmp_path / "log").read_text().split() == events


def test_gpu_that_cannot_be_opened_is_released(gpus):
    code = "print(error_of(lambda: share(4)), held())"
    output = in_process(gpus, code, installed.standin_driver(STANDIN_HIDE_GPUS=1))
    assert output.startswith("UnavailableError: this process cannot see") and output.endswith(
        " 0\n"
    )
    if not installed.has_real_driver():
        output = in_process(gpus, code)
        assert "libcuda.so.1 cannot be loaded" in output and output.endswith(" 0\n")


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DLPACK_TYPES)
def test_torch_takes_it_with_no_copy(server, share, dtype):
    torch = pytest.importorskip("torch")
    with share((4, 8), dtype=dtype, order="F") as buffer:
        tensor = torch.from_dlpack(buffer)
        buffer.refill(seed=1)
    assert (tensor.dtype, tensor.stride()) == (getattr(torch, dtype), (1, 4))
    expected = server.get(f"shape=4,8&dtype={dtype}&order=F&seed=1").content
    assert tensor.T.view(torch.uint8).numpy().tobytes() == expected
    del tensor
    assert server.shared_bytes() == 0


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "int8", "float32", "bfloat16", "float8_e4m3fn"])
def test_jax_takes_it(server, share, dtype):
    jax = pytest.importorskip("jax")
    with share((4, 8), dtype=dtype) as buffer:
        array = jax.dlpack.from_dlpack(buffer)
        assert array.unsafe_buffer_pointer() == buffer.numpy().ctypes.data
    assert array.dtype.name == dtype
    assert array.tobytes() == server.get(f"shape=4,8&dtype={dtype}").body
