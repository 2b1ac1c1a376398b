"""Random specs against live TensorFlow and JAX. Run by scripts/test-optional."""

import random

import numpy as np
import pytest
from harness import Daemon, numpy_dtype

FLOATS = ["float16", "bfloat16", "float32", "float64"]
# Of z, relative to max(1, |z|): one last place of the 16-bit types, a few of the others.
TOLERANCE = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 1e-6, "float64": 1e-14}
CASES = range(10)


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as running:
        yield running


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture(scope="module")
def jax():
    module = pytest.importorskip("jax")
    module.config.update("jax_enable_x64", True)
    return module


def draw(*label):
    rng = random.Random(repr(label))
    shape = [rng.randint(1, 70) for _ in range(rng.randint(0, 2))] + [rng.randint(1, 300)]
    return rng, shape, rng.randint(-(2**63), 2**63 - 1), rng.randint(-(2**63), 2**63 - 1)


def bounds(rng):
    low = rng.uniform(-5, 5)
    return {"low": low, "high": low + 10 ** rng.uniform(-1, 2)}


def assert_same(ours, theirs):
    theirs = np.asarray(theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert ours.tobytes() == theirs.tobytes()


def assert_close(ours, theirs, tolerance):
    ours, theirs = ours.astype(np.float64), np.asarray(theirs).astype(np.float64)
    assert np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs))) <= tolerance


def tensorflow_call(tf, generator, name, shape, seed, stream, **arguments):
    """The framework's tensor, and the spec's keys for its seeds."""
    if generator == "tensorflow-stateless":
        function = getattr(tf.random, f"stateless_{name}")
        values = function(shape, tf.constant([seed, stream], tf.int64), **arguments)
        return values, {"seed": seed, "stream": stream}
    tf.random.set_seed(seed)
    values = getattr(tf.random, name)(shape, seed=stream, **arguments)
    return values, {"seed": seed % (2**31 - 1), "stream": stream % (2**31 - 1)}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int64"])
@pytest.mark.parametrize("generator", ["tensorflow", "tensorflow-stateless"])
def test_tensorflow_uniform(daemon, tf, generator, dtype, case):
    rng, shape, seed, stream = draw(generator, dtype, case)
    keys = bounds(rng)
    if dtype.startswith("int"):
        limit = 2 ** rng.randint(2, np.iinfo(dtype).bits - 1)
        keys = {"low": rng.randint(-limit, 0), "high": rng.randint(1, limit - 1)}
    limits = {"minval": keys["low"], "maxval": keys["high"]}
    theirs, seeds = tensorflow_call(
        tf, generator, "uniform", shape, seed, stream, dtype=dtype, **limits
    )
    assert_same(
        daemon.tensor(generator=generator, shape=shape, dtype=dtype, **seeds, **keys), theirs
    )


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_tensorflow_bits(daemon, tf, dtype):
    _, shape, seed, stream = draw(dtype)
    generator = "tensorflow-stateless"
    theirs, seeds = tensorflow_call(
        tf, generator, "uniform", shape, seed, stream, dtype=dtype, minval=None, maxval=None
    )
    ours = daemon.tensor(generator=generator, shape=shape, dtype=dtype, dist="bits", **seeds)
    assert_same(ours, theirs)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("dist", ["normal", "truncated_normal"])
@pytest.mark.parametrize("generator", ["tensorflow", "tensorflow-stateless"])
def test_tensorflow_normal(daemon, tf, generator, dist, dtype, case):
    rng, shape, seed, stream = draw(generator, dist, dtype, case)
    keys = {"mean": rng.uniform(-0.2, 0.2), "stddev": rng.uniform(0.1, 1)}
    theirs, seeds = tensorflow_call(tf, generator, dist, shape, seed, stream, dtype=dtype, **keys)
    ours = daemon.tensor(generator=generator, shape=shape, dtype=dtype, dist=dist, **seeds, **keys)
    assert_close(ours, theirs, 2 * TOLERANCE[dtype])  # z's last place, then the scaled value's


def test_tensorflow_keeps_the_same_values_when_it_truncates(daemon, tf):
    spec = {"generator": "tensorflow-stateless", "dist": "truncated_normal", "shape": [30_000_000]}
    theirs, seeds = tensorflow_call(tf, spec["generator"], spec["dist"], spec["shape"], 5, 6)
    assert_close(daemon.tensor(**spec, **seeds), theirs, TOLERANCE["float32"])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
def test_jax_bits(daemon, jax, dtype, case):
    _, shape, seed, _ = draw(dtype, case)
    theirs = jax.random.bits(jax.random.key(seed), shape, dtype)
    assert_same(
        daemon.tensor(generator="jax", shape=shape, dtype=dtype, dist="bits", seed=seed), theirs
    )


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_jax_uniform(daemon, jax, dtype, case):
    rng, shape, seed, _ = draw(dtype, case)
    keys = bounds(rng)
    theirs = jax.random.uniform(jax.random.key(seed), shape, numpy_dtype(dtype), *keys.values())
    assert_same(daemon.tensor(generator="jax", shape=shape, dtype=dtype, seed=seed, **keys), theirs)


@pytest.mark.parametrize("seed", [0, -7, 2**40 + 1])
@pytest.mark.parametrize("dtype", FLOATS)
def test_jax_normal(daemon, jax, dtype, seed):
    theirs = jax.random.normal(jax.random.key(seed), [3_000_001], numpy_dtype(dtype))
    ours = daemon.tensor(generator="jax", shape=[3_000_001], dtype=dtype, dist="normal", seed=seed)
    if ours.itemsize == 2:
        assert_same(ours, theirs)
    else:
        assert_close(ours, theirs, TOLERANCE[dtype])
