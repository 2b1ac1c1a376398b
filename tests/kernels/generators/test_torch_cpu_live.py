"""The generator torch-cpu against the installed PyTorch."""

import random

import numpy as np
import pytest
from harness import numpy_dtype

torch = pytest.importorskip("torch", minversion="2.13")
pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="PyTorch's other builds round differently",
)

REALS = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
INTEGERS = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
LENGTHS = [1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 623, 2048, 2049, 2063, 70_001]
# Where PyTorch calls the C library, relative to max(1, |value|).
TOLERANCE = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "float64": 1e-14}


def both(daemon, dtype, length, seed, method, **keys):
    """Ours, and that of the tensor's method with the keys as arguments, as arrays of real parts."""
    torch.manual_seed(seed)
    theirs = getattr(torch.empty(length, dtype=getattr(torch, dtype)), method)(*keys.values())
    dist = "normal" if method == "normal_" else "uniform"
    spec = {"generator": "torch-cpu", "shape": length, "dtype": dtype, "dist": dist, "seed": seed}
    part = numpy_dtype({"complex64": "float32", "complex128": "float64"}.get(dtype, dtype))
    ours = np.frombuffer(daemon.get(spec | keys).body, part)
    return ours, theirs.view(torch.uint8).numpy().view(part)


@pytest.mark.parametrize("dtype", REALS)
def test_uniforms(daemon, dtype):
    rng = random.Random(dtype)
    for length in LENGTHS * 3:
        low = rng.choice([0, rng.uniform(-5, 5), 100.01])
        high = low + rng.choice([0, 1, 10 ** rng.uniform(-3, 2)])
        ours, theirs = both(
            daemon, dtype, length, rng.getrandbits(64), "uniform_", low=low, high=high
        )
        assert ours.tobytes() == theirs.tobytes(), (length, low, high)


@pytest.mark.parametrize("dtype", REALS)
def test_normals(daemon, dtype):
    rng = random.Random(dtype)
    for length in LENGTHS * 2:
        mean, stddev = rng.choice([(0, 1), (rng.uniform(-1, 1), rng.random())])
        ours, theirs = both(
            daemon, dtype, length, rng.getrandbits(64), "normal_", mean=mean, stddev=stddev
        )
        if ours.size >= 16 and ours.itemsize < 8:
            assert ours.tobytes() == theirs.tobytes(), (length, mean, stddev)
        else:
            tolerance = TOLERANCE[ours.dtype.name]
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            assert np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs))) <= tolerance


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(daemon, dtype):
    rng = random.Random(dtype)
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    end = min(most + 1, 2**63 - 1)
    for length in LENGTHS * 2:
        span = rng.choice([1, 2, 2**28 - 1, 2**28, 2**32, rng.getrandbits(rng.randint(1, 64)) + 1])
        span = min(span, end - least)
        low = rng.randint(least, end - span)
        ours, theirs = both(
            daemon, dtype, length, rng.getrandbits(64), "random_", low=low, high=low + span
        )
        assert ours.tobytes() == theirs.tobytes(), (length, low, span)


@pytest.mark.slow
def test_many_normals(daemon):
    """Enough to meet nearly all of the 2^24 radii and angles of float32."""
    for seed in range(10):
        ours, theirs = both(daemon, "float32", 2**24, seed, "normal_")
        assert ours.tobytes() == theirs.tobytes()
    ours, theirs = both(daemon, "float64", 10**7, 1, "normal_")
    assert np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs))) <= TOLERANCE["float64"]
