"""CUDA IPC on a real GPU: what C, PyTorch and CuPy import is what HTTP serves.

TENSORWELL_BIN names the folder with tensorwelld and shared_buffer (examples/shared_buffer.c).
Nothing else of the repository is needed but the Python client, and not ml_dtypes.
"""

import ctypes
import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

ROOT = Path(__file__).resolve().parent.parent.parent
BIN = Path(os.environ.get("TENSORWELL_BIN", ROOT / "build" / "default" / "bin"))
sys.path.append(str(ROOT / "client" / "python" / "src"))

import tensorwell  # noqa: E402

TIMEOUT = 300
GPU_PAGE = 2 << 20
SPECS = [
    {"shape": "", "dtype": "float64"},
    {"shape": "7", "dtype": "bool"},
    {"shape": "1031,1033", "dtype": "float32", "dist": "normal"},
    {"shape": "33,65", "dtype": "float16", "dist": "normal", "order": "F"},
    {"shape": "1e6,1e6", "slice": "-40::3,5:900:7", "dtype": "complex128"},
    {"shape": "300001", "dtype": "int64", "low": -5, "high": 10**15},
]
NARROW_SPECS = [
    {"shape": "129,257", "dtype": dtype, "dist": "normal"}
    for dtype in ("bfloat16", "float8_e4m3fn", "float8_e5m2")
]


def gpu_count():
    """Asks the driver, so that a daemon that misses a GPU fails and is not skipped."""
    count = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


pytestmark = pytest.mark.skipif(gpu_count() == 0, reason="no GPU")


def each(specs):
    return pytest.mark.parametrize("spec", specs, ids=[spec["dtype"] for spec in specs])


@pytest.fixture(scope="module")
def running():
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w") as output:
        socket, log = f"{folder}/share", Path(output.name)
        flags = "--listen", "127.0.0.1:0", "--share-socket", socket, "--device", "cuda"
        process = subprocess.Popen([BIN / "tensorwelld", *flags], stderr=output)
        try:
            deadline = time.monotonic() + TIMEOUT
            while not (found := re.search(r"listening on (\S+)\n", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield SimpleNamespace(url=found[1], socket=socket)
            process.terminate()
            assert process.wait(TIMEOUT) == 0, log.read_text()
        finally:
            process.kill()
            process.wait()


@pytest.fixture
def daemon(running):
    gc.collect()
    before = shared_bytes(running)
    yield running
    gc.collect()
    assert shared_bytes(running) <= before


def get(daemon, target):
    with build_opener(ProxyHandler({})).open(daemon.url + target, timeout=TIMEOUT) as reply:
        return reply.read()


def http_bytes(daemon, spec, seed):
    """From the CPU, so that the GPU's kernels do not vouch for themselves."""
    return get(daemon, "/v1/tensor?" + urlencode(spec | {"seed": seed, "device": "cpu"}))


def shared_bytes(daemon):
    return sum(device["shared_bytes"] for device in json.loads(get(daemon, "/v1/info"))["devices"])


def check_import(daemon, spec, take, bytes_of):
    """Only a view, not a copy, shows the refill; and it has to outlast the buffer."""
    with tensorwell.share(socket=daemon.socket, seed=1, **spec) as buffer:
        assert buffer.device.startswith("cuda:")
        view, order = take(buffer), buffer.order
        assert tuple(view.shape) == buffer.shape
        assert str(view.dtype).removeprefix("torch.") == spec["dtype"]
        assert bytes_of(view, order) == http_bytes(daemon, spec, 1)
        buffer.refill(seed=2)
    del buffer
    assert shared_bytes(daemon) >= GPU_PAGE
    assert bytes_of(view, order) == http_bytes(daemon, spec, 2)


def torch_bytes(tensor, order):
    import torch

    assert tensor.is_cuda
    flat = (tensor.T if order == "F" else tensor).reshape(-1)
    return flat.view(torch.uint8).cpu().numpy().tobytes()


def cupy_bytes(array, order):
    return array.get(order=order).tobytes(order)


@each(SPECS + NARROW_SPECS)
def test_c(daemon, spec):
    queries = [urlencode(spec | {"seed": seed}) for seed in (1, 2)]
    command = [BIN / "shared_buffer", daemon.socket, *queries]
    done = subprocess.run(command, capture_output=True, timeout=TIMEOUT)
    assert done.returncode == 0 and b" on cuda:" in done.stderr, done.stderr
    assert done.stdout == http_bytes(daemon, spec, 1) + http_bytes(daemon, spec, 2)


@pytest.mark.parametrize("part", [":", "3:", "262144:"])
@pytest.mark.parametrize("name", ["xorwow", "philox", "mrg32k3a", "mtgp32", "sobol32"])
def test_curand_into_a_buffer_is_curand_over_http(daemon, name, part):
    """A buffer gets one long call where it can, and HTTP many short ones."""
    query = urlencode(
        {"shape": 787433, "generator": f"curand-{name}", "dist": "normal", "slice": part}
    )
    command = [BIN / "shared_buffer", daemon.socket, query]
    assert subprocess.check_output(command, timeout=TIMEOUT) == get(daemon, f"/v1/tensor?{query}")


@each(SPECS + NARROW_SPECS)
def test_torch_by_dlpack(daemon, spec):
    check_import(daemon, spec, pytest.importorskip("torch").from_dlpack, torch_bytes)


@each(SPECS[2:])
def test_torch_by_array_interface(daemon, spec):
    torch = pytest.importorskip("torch")
    check_import(daemon, spec, lambda it: torch.as_tensor(it, device=it.device), torch_bytes)


@each(SPECS)
@pytest.mark.parametrize("function", ["from_dlpack", "asarray"])
def test_cupy(daemon, spec, function):
    cupy = pytest.importorskip("cupy")

    def take(buffer):
        with cupy.cuda.Device(buffer.__dlpack_device__()[1]):
            return getattr(cupy, function)(buffer)

    check_import(daemon, spec, take, cupy_bytes)


def test_empty_tensor(daemon):
    torch = pytest.importorskip("torch")
    with tensorwell.share((5, 0), socket=daemon.socket) as buffer:
        tensor = torch.from_dlpack(buffer)
    assert tensor.is_cuda and tensor.shape == (5, 0)


def test_refill_waits_for_queued_work(daemon):
    torch = pytest.importorskip("torch")
    spec = {"shape": "1024,1024"}
    with tensorwell.share(socket=daemon.socket, seed=1, **spec) as buffer:
        tensor = torch.from_dlpack(buffer)
        earlier, load = torch.empty_like(tensor), torch.ones(4096, 4096, device=tensor.device)
        for _ in range(50):
            torch.mm(load, load)
        earlier.copy_(tensor)
        buffer.refill(seed=2)
    assert torch_bytes(earlier, "C") == http_bytes(daemon, spec, 1)
    assert torch_bytes(tensor, "C") == http_bytes(daemon, spec, 2)


def test_neighbours_show_nothing_of_each_other(daemon):
    torch = pytest.importorskip("torch")
    spec = {"socket": daemon.socket, "dtype": "uint8", "dist": "constant", "device": "cuda:0"}
    tensorwell.share(GPU_PAGE, value=0xEE, **spec).close()
    buffers = {value: tensorwell.share(100, value=value, **spec) for value in (1, 2)}
    for value, buffer in buffers.items():
        interface = buffer.__cuda_array_interface__ | {"shape": (GPU_PAGE,)}
        whole = SimpleNamespace(__cuda_array_interface__=interface)
        page = torch.as_tensor(whole, device=buffer.device)
        assert torch_bytes(page, "C") == bytes([value] * 100).ljust(GPU_PAGE, b"\0")
