"""The engine in this process, beside PyTorch and CuPy on a real GPU. The CPU is the reference.

scripts/gpu-check puts the bundle's package, which has the extension, on the path.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from card import BIN, TIMEOUT, cupy_or_skip, needs_gpu, torch_or_skip

import tensorwell

pytestmark = needs_gpu

SPEC = {"dist": "normal", "seed": 7}
SPIN_CYCLES = 4_000_000_000  # a few seconds, which is far longer than queueing a fill takes
TW_ENGINE_ERROR_ARGUMENT = 1
# Of a block of shape (6, 130, 72).
VIEWS = {
    "whole": lambda block: block,
    "unaligned": lambda block: block.reshape(-1)[1:],
    "columns": lambda block: block[:, :, 8:40],
    "steps": lambda block: block[::2, 1:, 1::3],
    "transposed": lambda block: block.swapaxes(0, 2),
}


@pytest.fixture
def torch():
    return torch_or_skip()


@pytest.fixture
def cupy():
    return cupy_or_skip()


def bytes_of(tensor):
    import torch

    return tensor.detach().contiguous().view(torch.uint8).cpu().numpy().tobytes()


def on_cpu(shape, **spec):
    return tensorwell.tensor(tuple(shape), **spec).tobytes()


def run_python(code):
    """In a new process, where CUDA has not started."""
    env = os.environ | {"PYTHONPATH": str(Path(tensorwell.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == 0, done.stderr


def test_a_numpy_array_made_on_the_gpu():
    shape = (1031, 1033)
    assert tensorwell.tensor(shape, device="cuda:0", **SPEC).tobytes() == on_cpu(shape, **SPEC)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "bfloat16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("view", VIEWS)
def test_torch_views_and_their_gaps(torch, view, dtype):
    kind = getattr(torch, dtype)
    junk = torch.full((6, 130, 72 * kind.itemsize), 0x5A, dtype=torch.uint8)
    found, expected = junk.cuda().view(kind), junk.view(kind)
    tensorwell.fill(VIEWS[view](found), **SPEC)
    tensorwell.fill(VIEWS[view](expected), **SPEC)
    assert bytes_of(found) == bytes_of(expected)


@pytest.mark.parametrize("row", [4099, 5_000_000], ids=["several chunks", "long rows"])
def test_a_large_strided_tensor(torch, row):
    block = torch.zeros(15_000_000 // row, row + 1, device="cuda")
    out = tensorwell.fill(block[:, 1:], **SPEC)
    assert bytes_of(out) == on_cpu(out.shape, **SPEC)
    assert not block[:, 0].any()


@pytest.mark.parametrize("view", ["whole", "steps"])
def test_a_fill_is_queued_on_the_current_stream_and_does_not_wait(torch, view):
    out = VIEWS[view](torch.empty(6, 130, 72, device="cuda"))
    tensorwell.fill(out)  # the GPU's first use does wait
    out.zero_()  # and so may the loading of PyTorch's kernel
    torch.cuda.synchronize()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SPIN_CYCLES)
        out.zero_()  # this would undo a fill on any other stream
        tensorwell.fill(out, **SPEC)
        assert not side.query()
    side.synchronize()
    assert bytes_of(out) == on_cpu(out.shape, **SPEC)


@pytest.mark.parametrize("view", ["whole", "steps"])
def test_a_graph_replays_a_fill(torch, view):
    out = VIEWS[view](torch.empty(6, 130, 72, device="cuda"))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensorwell.fill(out, **SPEC)
    for _ in range(2):
        out.zero_()
        graph.replay()
        assert bytes_of(out) == on_cpu(out.shape, **SPEC)


@pytest.mark.parametrize("view", VIEWS)
def test_verify_follows_the_current_stream_and_finds_what_the_cpu_does(torch, view):
    out = VIEWS[view](torch.zeros(600, 130, 72, device="cuda"))
    tensorwell.verify(out, dist="constant", value=0)  # the GPU's first use waits
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SPIN_CYCLES // 20)
        tensorwell.verify(tensorwell.fill(out, **SPEC), **SPEC)
        out[out > 2] = 0
        messages = set()
        for array in out, out.cpu():
            with pytest.raises(AssertionError) as caught:
                tensorwell.verify(array, **SPEC)
            messages.add(str(caught.value))
    assert len(messages) == 1


def test_a_parameter(torch):
    weight = torch.nn.Linear(65, 33, device="cuda").weight
    assert tensorwell.fill(weight, **SPEC) is weight
    assert weight.requires_grad and weight.grad_fn is None
    assert bytes_of(weight) == on_cpu((33, 65), **SPEC)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_new_torch_tensor(torch, order):
    from tensorwell.torch import tensor

    spec = SPEC | {"dtype": torch.bfloat16, "order": order}
    found = tensor((129, 257), device="cuda", **spec)
    assert found.is_cuda and found.dtype == torch.bfloat16
    assert bytes_of(found) == bytes_of(tensor((129, 257), **spec))


@pytest.mark.parametrize("view", ["whole", "unaligned", "steps"])
def test_torch_cpus_values_on_the_gpu(torch, view):
    out = VIEWS[view](torch.empty(6, 130, 72, device="cuda"))
    tensorwell.fill(out, generator="torch-cpu", dist="uniform", seed=3)
    assert torch.equal(out.cpu(), torch.rand(out.shape, generator=torch.Generator().manual_seed(3)))


def test_the_current_device_is_kept(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("it takes two GPUs")
    for current, other in [(0, 1), (1, 0)]:
        with torch.cuda.device(current):
            out = tensorwell.fill(torch.empty(33, 65, device=f"cuda:{other}").T, **SPEC)
            assert torch.cuda.current_device() == current
            assert bytes_of(out) == on_cpu(out.shape, **SPEC)


@pytest.mark.skipif((BIN.parent / "driver").exists(), reason="it asks the real driver")
def test_a_context_is_made_only_where_asked_and_is_not_left_current():
    run_python("""if True:
        import ctypes, tensorwell
        driver = ctypes.CDLL("libcuda.so.1")
        count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
        context = ctypes.c_void_p()
        tensorwell.tensor(8)
        assert driver.cuDeviceGetCount(ctypes.byref(count)) == 3  # not initialised

        assert driver.cuInit(0) == driver.cuDeviceGetCount(ctypes.byref(count)) == 0
        last = count.value - 1
        tensorwell.tensor(8, device=f"cuda:{last}")
        assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0 and not context
        get_state = driver.cuDevicePrimaryCtxGetState
        for gpu in range(count.value):
            assert get_state(gpu, ctypes.byref(flags), ctypes.byref(active)) == 0
            assert bool(active.value) == (gpu == last)
    """)


@pytest.mark.parametrize("view", [*VIEWS, "reversed"])
def test_cupy_views_on_a_side_stream(cupy, view):
    take = VIEWS.get(view, lambda block: block[::-1, :, ::-2])
    expected = np.zeros((6, 130, 72), np.float32)
    tensorwell.fill(take(expected), **SPEC)
    with cupy.cuda.Stream(non_blocking=True) as side:
        found = cupy.zeros(expected.shape, expected.dtype)
        tensorwell.fill(take(found), **SPEC)
    side.synchronize()
    assert found.get().tobytes() == expected.tobytes()


def test_verify_of_a_cupy_view(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        out = tensorwell.fill(cupy.zeros((130, 72), "float32")[::-1, ::2], **SPEC)
        tensorwell.verify(out, **SPEC)
        out[5, 6] = 9
        with pytest.raises(AssertionError, match=r"1 element is wrong at \[5, 6\]: it is 9.0"):
            tensorwell.verify(out, **SPEC)


@pytest.mark.parametrize("name", ["null", "ptds"])
def test_cupy_on_a_default_stream(cupy, name):
    with getattr(cupy.cuda.Stream, name):
        out = tensorwell.fill(cupy.zeros((130, 72), "float32")[:, ::2], **SPEC)
        assert out.get().tobytes() == on_cpu(out.shape, **SPEC)


def test_the_c_library_at_an_odd_address_and_with_a_host_pointer(torch):
    library = ctypes.CDLL(str(BIN.parent / "lib/libtensorwell-engine.so"))
    pointer, count = ctypes.c_void_p, ctypes.c_uint64
    fill = library.tw_tensor_fill_gpu
    fill.argtypes = [pointer, count, count, pointer, ctypes.c_int, pointer]
    handle = pointer()
    assert library.tw_tensor_open(b"shape=1000&dist=normal&seed=7", ctypes.byref(handle)) == 0
    block = torch.zeros(4100, dtype=torch.uint8, device="cuda:0")
    on_host = np.zeros(4000, np.uint8)
    stream = torch.cuda.current_stream(0).cuda_stream

    assert fill(handle, 0, 4000, on_host.ctypes.data, 0, stream) == TW_ENGINE_ERROR_ARGUMENT
    assert fill(handle, 2, 3997, block.data_ptr() + 5, 0, stream) == 0
    library.tw_tensor_close(handle)
    assert bytes_of(block) == bytes(5) + on_cpu([1000], **SPEC)[2:3999] + bytes(98)
