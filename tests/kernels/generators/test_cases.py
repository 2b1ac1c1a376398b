"""Kinds of fault that users have reported in other generators."""

import hashlib
import io
import math

import numpy as np
import pytest
import reference
import safetensors.numpy
from back_ends import NATIVE_ISAS
from harness import Daemon, numpy_dtype
from messages import Tensor
from scipy import stats
from specs import DECODERS, assert_problem

M = 1_000_000
SHARE = 0.003


@pytest.mark.parametrize("dtype", reference.FLOATS + reference.COMPLEX)
@pytest.mark.parametrize(("low", "high"), [(1, 2), (0, 1), (-2, -1), (-1, 0), (0.1, 0.7)])
def test_rounding_never_reaches_the_upper_bound(daemon, dtype, low, high):
    part = numpy_dtype(reference.part_dtype(dtype))
    values = daemon.tensor(shape=[M], dtype=dtype, low=low, high=high).view(part).astype(float)
    assert low <= values.min()
    assert values.max() < min(high, float(part.type(high)))


@pytest.mark.parametrize(
    ("dtype", "low"), [("float32", 1000), ("float16", 1000), ("float64", 1e15)]
)
def test_upper_bound_far_from_zero(daemon, dtype, low):
    values = daemon.tensor(shape=[M], dtype=dtype, low=low, high=low + 1)
    assert values.min() == low
    assert values.max() == np.nextafter(values.dtype.type(low + 1), values.dtype.type(0))


@pytest.mark.parametrize(
    ("dtype", "third"),
    [("int32", 2**29), ("uint8", 2**6), ("uint16", 2**14), ("uint32", 2**30), ("uint64", 2**62)],
)
def test_no_modulo_bias(daemon, dtype, third):
    values = daemon.tensor(shape=[M], dtype=dtype, low=0, high=3 * third)
    assert np.mean(values < 2 * third) == pytest.approx(2 / 3, abs=SHARE)
    # Scaling too short a word would favour one residue instead.
    for residue in range(3):
        assert np.mean(values % 3 == residue) == pytest.approx(1 / 3, abs=SHARE)


@pytest.mark.parametrize("dtype", ["bool", *reference.INTEGERS])
def test_a_bound_does_not_wrap_in_its_own_type(daemon, dtype):
    least, end = reference.integer_range(dtype)
    n = min(256, end - least)
    for low in (least, end - n):
        values = daemon.tensor(shape=[M // 10], dtype=dtype, low=low, high=low + n)
        assert np.unique(values).tolist() == list(range(low, low + n))
    spec = {"shape": [9], "dtype": dtype, "low": least, "high": end}
    assert_problem(daemon.get(spec | {"high": end + 1}), 400, "high")
    assert_problem(daemon.get(spec | {"low": least - 1}), 400, "low")


@pytest.mark.parametrize("server", ["daemon", "standin"])
@pytest.mark.parametrize("length", [2**31 + 3, 2**32 + 3, 2**53 + 3, 2**60 - 1])
def test_indices_have_64_bits(request, server, length):
    server, spec = request.getfixturevalue(server), {"dtype": "int64", "dist": "range"}
    tail = list(range(length - 4, length))
    assert server.tensor(shape=[length], slice="-4:", **spec).tolist() == tail
    step = length // 3 + 1
    assert server.tensor(shape=[length], slice=f"::{step}", **spec).tolist() == [0, step, 2 * step]
    side = math.isqrt(length)
    corner = server.tensor(shape=[side, side], dist="identity", slice="-2:,-2:")
    assert corner.tolist() == [[1, 0], [0, 1]]


def test_the_largest_tensor_has_a_last_element(daemon):
    assert daemon.tensor(shape=[2**63 - 1], dtype="uint8", slice="-1:").shape == (1,)


@pytest.mark.parametrize(
    ("dtype", "start", "stop", "step"),
    [
        ("int64", 0, 10**18 + 1, 10**16),
        ("int64", 0, 10**18, 10**16),
        ("int64", 0, -(10**18) - 1, -(10**16)),
        ("int64", -(2**63), 2**63, 2**62),
        ("int64", 2**63 - 1, -(2**63) - 1, -(2**64 - 1)),
        ("uint64", 2**64 - 3, 2**64, 1),
        ("uint64", 2**64 - 1, -1, -(2**60)),
        ("uint8", 255, -1, -1),
    ],
)
def test_integer_lengths_are_exact(daemon, dtype, start, stop, step):
    got = daemon.tensor(dtype=dtype, dist="range", start=start, stop=stop, step=step)
    assert got.tolist() == list(range(start, stop, step))


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize(
    ("start", "stop", "step", "length"),
    [
        (0.6, 0.9, 0.1, 3),
        (1, 1.3, 0.1, 3),
        (-0.6, -0.9, -0.1, 3),
        (0, 2.1, 0.3, 7),
        (0, 0.9000001, 0.1, 10),
        (1, 1 + 2**-52, 1, 1),
        (1, 1, 0.1, 0),
    ],
)
def test_a_decimal_step_excludes_stop(daemon, dtype, start, stop, step, length):
    got = daemon.tensor(dtype=dtype, dist="range", start=start, stop=stop, step=step)
    assert got.shape == (length,)


def test_patterns_are_not_computed_in_the_narrow_type(daemon):
    got = daemon.tensor(shape=[32], dtype="bfloat16", dist="range", start=241, slice="15:19")
    assert got.tolist() == [256, 256, 258, 260]
    got = daemon.tensor(shape=[M], dtype="float16", dist="range", step=2**-5)
    np.testing.assert_array_equal(got, (np.arange(M) / 32).astype(np.float16))
    got = daemon.tensor(shape=[2**24 + 9], dist="range", start=-(2**24), slice="-9:")
    assert got.tolist() == list(range(9))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_normals_keep_their_tails(daemon, dtype):
    values = daemon.tensor(shape=[4 * M], dtype=dtype, dist="normal").astype(np.float32)
    assert np.count_nonzero(np.abs(values) > 3.5) == pytest.approx(1800, abs=250)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize(("low", "high"), [(5.5, 1e6), (-1e6, -5.5), (9.5, math.inf), (-9, -8)])
def test_truncation_in_a_far_tail(daemon, dtype, low, high):
    values = daemon.tensor(shape=[10000], dtype=dtype, dist="truncated_normal", low=low, high=high)
    values, want = values.astype(float), stats.truncnorm(max(low, -40), min(high, 40))
    assert values.mean() == pytest.approx(want.mean(), abs=0.01)
    assert values.std() == pytest.approx(want.std(), abs=0.01)


@pytest.mark.parametrize("dtype", reference.FLOATS)
def test_no_outliers_on_a_distant_bound(daemon, dtype):
    spec = {"dist": "truncated_normal", "stddev": 0.02, "low": -2, "high": 2}
    assert 0.08 < np.abs(daemon.tensor(shape=[M], dtype=dtype, **spec).astype(float)).max() < 0.14


@pytest.mark.slow
def test_values_do_not_follow_the_threads_or_the_instruction_set(daemon):
    specs = ["shape=9483264&dist=normal&seed=1", "shape=1201,1301&dtype=uint8&high=7&order=F"]
    specs += [
        f"shape=513,515&dist={dist}&dtype={dtype}"
        for dist in reference.DISTRIBUTIONS
        for dtype in ("bfloat16", "float64")
    ]

    def digests(server):
        return {spec: hashlib.sha256(server.get(spec).array().tobytes()).digest() for spec in specs}

    want = digests(daemon)
    engines = [("auto", 1), ("auto", 3), ("auto", 16)]
    engines += [(isa, 2) for isa in NATIVE_ISAS]
    for isa, threads in engines:
        with Daemon("--device", "cpu", "--cpu-isa", isa, "--threads", threads) as other:
            assert digests(other) == want, (isa, threads)


@pytest.mark.parametrize("dist", reference.DISTRIBUTIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "float8_e4m3fn"])
def test_shards_join_into_the_whole(daemon, dist, dtype):
    spec = {"shape": [7, 13], "dist": dist, "dtype": dtype}
    whole = daemon.tensor(**spec).tobytes()
    for axis, cuts in ((1, [":,:5", ":,5:"]), (0, [":3", "3:4", "4:"])):
        shards = [daemon.tensor(**spec, slice=cut) for cut in cuts]
        assert np.concatenate(shards, axis).tobytes() == whole


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("key", ["seed", "stream"])
def test_a_seed_does_not_pass_through_a_double(daemon, decoder, key):
    for value in (2**53, 2**53 + 1, 2**63 - 1, 2**63 + 1, 2**64 - 1, -(2**53) - 1):
        spec = {"shape": [4], "dtype": "uint32", "dist": "bits", key: value}
        want, _ = reference.Model(spec).ends(range(4))
        assert DECODERS[decoder](daemon, spec).array().tolist() == want.tolist()


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_parameter_does_not_pass_through_a_double(daemon, decoder):
    for dtype, n in (("int64", 2**53 + 1), ("int64", -(2**63) + 1), ("uint64", 2**64 - 1)):
        for keys in (
            {"low": n, "high": n + 1},
            {"dist": "constant", "value": n},
            {"dist": "range", "start": n},
            {"dist": "linear", "offset": n},
        ):
            reply = DECODERS[decoder](daemon, {"shape": [1], "dtype": dtype, **keys})
            assert reply.array().tolist() == [n]


@pytest.mark.parametrize("server", ["daemon", "standin"])
@pytest.mark.parametrize(
    ("keys", "shape"),
    [
        ("shape=5,0,1&dist=normal", (5, 0, 1)),
        ("shape=0", (0,)),
        ("shape=0,0&dist=identity", (0, 0)),
        ("shape=3,0&dist=linear&delta_row=1", (3, 0)),
        ("shape=4,5&slice=3:1", (0, 5)),
        ("dist=range&stop=-3", (0,)),
    ],
)
def test_empty_shapes(request, server, keys, shape):
    server = request.getfixturevalue(server)

    def body(name):
        reply = server.get(f"{keys}&format={name}")
        assert reply.status == 200, reply.body
        return reply

    assert body("raw").array().shape == shape
    assert np.load(io.BytesIO(body("npy").body)).shape == shape
    assert safetensors.numpy.load(body("safetensors").body)["tensor"].shape == shape
    assert body("json").json() == {"shape": list(shape), "dtype": "float32", "data": []}
    assert Tensor.FromString(body("protobuf").body) == Tensor(shape=shape, dtype="float32")


@pytest.mark.parametrize(
    ("too_large", "fits"),
    [
        ("shape=600000000&format=protobuf", "shape=500000000&format=protobuf"),
        (
            f"shape={2**31}&dtype=uint8&format=protobuf",
            f"shape={2**31 - 99}&dtype=bool&format=protobuf",
        ),
        (f"shape={2**20 + 1}&format=json", f"shape={2**20 + 1}&format=json&slice=1:&dtype=bool"),
    ],
)
def test_too_large_for_the_format(daemon, too_large, fits):
    assert_problem(daemon.get(too_large), 400, "format", "shape")
    assert daemon.request("HEAD", f"/v1/tensor?{fits}").status == 200
