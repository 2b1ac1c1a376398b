"""On a real GPU: the pinned digests, device cuRAND against host cuRAND, and live PyTorch.

TENSORWELL_BIN names the folder with `tensorwell`.
"""

import ctypes
import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TENSORWELL_BIN", ROOT / "build" / "default" / "bin"))
LENGTH = 3 * 262144 + 1001


@pytest.fixture(scope="module", autouse=True)
def gpu():
    try:
        ready = ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        ready = False
    if not ready:
        pytest.skip("no GPU")


def get(**spec):
    pairs = [f"{key}={value}" for key, value in spec.items()]
    return subprocess.check_output([BIN / "tensorwell", "get", *pairs])


@pytest.mark.parametrize("name", ["xorwow", "philox", "mrg32k3a", "mtgp32", "sobol32"])
def test_device_curand_is_host_curand_and_its_parts_are_the_whole(name):
    def check(dist, dtype, tolerance):
        spec = {"generator": f"curand-{name}", "shape": LENGTH, "dist": dist, "dtype": dtype}
        device = np.frombuffer(get(**spec, device="cuda"), dtype)
        start = 2 * 262144 - 3
        assert get(**spec, device="cuda", slice=f"{start}:") == device[start:].tobytes(), spec
        host = np.frombuffer(get(**spec, device="cpu"), dtype)
        if dist == "poisson":  # a last bit of a float can change a count
            assert np.mean(device != host) < 1e-3, spec
        else:
            np.testing.assert_allclose(device, host, tolerance, tolerance, err_msg=str(spec))

    calls = [
        ("bits", "uint32", 0),
        ("poisson", "uint32", 0),
        ("uniform", "float32", 1e-7),
        ("uniform", "float64", 1e-15),
        ("normal", "float32", 2e-5),
        ("normal", "float64", 1e-12),
    ]
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(lambda call: check(*call), calls))


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def ours_beside(torch, make, **spec):
    """PyTorch's second call after seeding, so that the offset counts, and our tensor for it."""
    torch.manual_seed(1234)
    make()
    about = torch.cuda.get_device_properties(0)
    spec |= {
        "generator": "torch-cuda",
        "seed": 1234,
        "philox_offset": torch.cuda.default_generators[0].get_offset(),
        "sm_count": about.multi_processor_count,
        "threads_per_sm": about.max_threads_per_multi_processor,
    }
    theirs = make().cpu()
    raw = get(**spec, shape=theirs.numel(), dtype=theirs.dtype, device="cpu")
    return torch.frombuffer(bytearray(raw), dtype=theirs.dtype), theirs


@pytest.mark.parametrize("count", [1001, 9483264])
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [("float16", 2**-10), ("bfloat16", 2**-7), ("float32", 1e-5), ("float64", 1e-13)],
)
def test_torch_floats(torch, dtype, tolerance, count):
    tensor = torch.empty(count, dtype=getattr(torch, dtype), device="cuda")
    assert torch.equal(*ours_beside(torch, tensor.uniform_))
    assert torch.equal(*ours_beside(torch, lambda: tensor.uniform_(-0.3, 1.7), low=-0.3, high=1.7))
    pair = ours_beside(torch, lambda: tensor.normal_(0.5, 0.7), dist="normal", mean=0.5, stddev=0.7)
    torch.testing.assert_close(*pair, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("dtype", "high"), [("int8", 100), ("int32", 2**30), ("int64", 32000), ("int64", 10**15)]
)
def test_torch_integers(torch, dtype, high):
    def make():
        return torch.randint(-5, high, [3_000_001], dtype=getattr(torch, dtype), device="cuda")

    assert torch.equal(*ours_beside(torch, make, low=-5, high=high))


def test_the_pinned_digests():
    lines = (ROOT / "tests" / "pinned" / "tensors.txt").read_text().splitlines()
    digests, queries = zip(*(line.split() for line in lines), strict=True)
    out = subprocess.check_output([BIN / "emit", "cuda"], input="\n".join(queries).encode())
    for digest, query in zip(digests, queries, strict=True):
        length = int.from_bytes(out[:8], "little")
        assert hashlib.sha256(out[8 : 8 + length]).hexdigest() == digest, query
        out = out[8 + length :]
