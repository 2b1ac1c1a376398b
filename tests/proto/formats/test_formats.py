"""Each format, read by the library that its users have."""

import io
import json
import subprocess

import numpy as np
import pytest
import reference
import safetensors
from harness import numpy_dtype
from messages import Tensor

SAFETENSORS_DTYPES = {
    **{"bool": "BOOL", "bfloat16": "BF16", "complex64": "C64"},
    **{"float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


def fetch(daemon, name, /, **spec):
    """The body in that format, and the array that it should hold."""
    reply = daemon.get(spec | {"format": name})
    assert reply.status == 200, reply.body
    return reply.body, daemon.tensor(**spec | {"order": "C"})


def check_npy(daemon, **spec):
    body, want = fetch(daemon, "npy", **spec)
    got = np.load(io.BytesIO(body))
    opaque = spec["dtype"] == "bfloat16" or spec["dtype"].startswith("float8")
    assert got.dtype == (np.dtype(f"V{want.itemsize}") if opaque else want.dtype)
    assert (got.shape, got.tobytes()) == (want.shape, want.tobytes())
    assert got.flags[f"{spec['order']}_CONTIGUOUS"]
    data_start = 10 + int.from_bytes(body[8:10], "little")
    assert body[:8] == b"\x93NUMPY\1\0" and body[data_start - 1] == ord("\n")
    assert (data_start % 64, len(body)) == (0, data_start + want.nbytes)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", reference.DTYPES)
def test_npy_dtypes(daemon, dtype, order):
    check_npy(daemon, shape=[3, 4, 5], dtype=dtype, order=order)
    check_npy(daemon, shape=[3, 4, 5], dtype=dtype, order=order, slice="1:,2,::2")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rank", range(33))
def test_npy_ranks(daemon, rank, order):
    shape = [(3, 1, 1, 1, 1, 2, 1, 1)[axis % 8] for axis in range(rank)]
    check_npy(daemon, shape=shape, dtype="int16", order=order)


@pytest.mark.parametrize("shape", [[], [7], [3, 4, 5], [1] * 32], ids=len)
@pytest.mark.parametrize("dtype", SAFETENSORS_DTYPES)
def test_safetensors(daemon, dtype, shape):
    body, want = fetch(daemon, "safetensors", shape=shape, dtype=dtype, name="layers.0.weight")
    entry = {"dtype": SAFETENSORS_DTYPES[dtype], "shape": shape, "data": want.tobytes()}
    assert safetensors.deserialize(body) == [("layers.0.weight", entry)]
    assert int.from_bytes(body[:8], "little") % 8 == 0


def test_safetensors_as_a_file(daemon, tmp_path):
    body, want = fetch(daemon, "safetensors", shape=[30, 40], slice="5:,::3")
    (tmp_path / "file").write_bytes(body)
    with safetensors.safe_open(tmp_path / "file", "numpy") as file:
        assert (file.keys(), file.metadata()["format"]) == (["tensor"], "pt")
        np.testing.assert_array_equal(file.get_tensor("tensor"), want, strict=True)


def strict_json(body):
    return json.loads(body, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.parametrize("dtype", reference.DTYPES[1:])
def test_json_values_round_trip(daemon, dtype):
    """Random bits reach every exponent, and the narrow types' zeros, infinities and NaNs."""
    body, want = fetch(daemon, "json", shape=[50, 100], dtype=dtype, dist="bits")
    document = strict_json(body)
    data = document.pop("data")
    assert document == {"shape": [50, 100], "dtype": dtype}
    if dtype in reference.INTEGERS:
        assert data == want.ravel().tolist() and {type(value) for value in data} == {int}
        return
    if dtype in reference.COMPLEX:
        data = [part for real, imaginary in data for part in (real, imaginary)]
    want = want.ravel().view(numpy_dtype(reference.part_dtype(dtype)))
    with np.errstate(invalid="ignore"):
        wide = want.astype(np.float64)
    words = [str(value) for value in wide[~np.isfinite(wide)].tolist()]
    assert [value for value in data if isinstance(value, str)] == words
    got = np.array([float(value) for value in data]).astype(want.dtype)
    assert got[~np.isnan(wide)].tobytes() == want[~np.isnan(wide)].tobytes()


@pytest.mark.parametrize(
    ("keys", "shape", "data"),
    [
        ("shape=2,2&dtype=bool&dist=identity", [2, 2], [True, False, False, True]),
        ("shape=&dtype=int8&dist=constant&value=-128", [], [-128]),
        ("shape=1&dist=constant&value=-0.0", [1], [-0.0]),
        ("shape=1&dtype=float64&dist=constant&value=-inf", [1], ["-inf"]),
        ("shape=1&dtype=float64&dist=constant&value=5e-324", [1], [5e-324]),
        ("shape=9,9&dtype=int32&dist=range&slice=1,2:4", [2], [11, 12]),
    ],
)
def test_json_special_values(daemon, keys, shape, data):
    document = strict_json(daemon.get(f"{keys}&format=json").body)
    assert (document["shape"], repr(document["data"])) == (shape, repr(data))


def test_json_at_its_largest(daemon):
    body, want = fetch(daemon, "json", shape=[2**20], dtype="int64")
    same = strict_json(body)["data"] == want.tolist()
    assert same


@pytest.mark.parametrize("dtype", reference.DTYPES)
def test_protobuf(daemon, dtype):
    """The lengths cross the sizes at which a varint grows."""
    for shape in ([], [127], [128], [2, 3, 2731], [2**21]):
        body, want = fetch(daemon, "protobuf", shape=shape, dtype=dtype)
        same = Tensor.FromString(body) == Tensor(shape=shape, dtype=dtype, data=want.tobytes())
        assert same, shape


def test_protobuf_shape_is_the_slices(daemon):
    body, want = fetch(daemon, "protobuf", shape=[2**40, 9], slice="-300:,2")
    assert Tensor.FromString(body) == Tensor(shape=[300], dtype="float32", data=want.tobytes())


def curl(*arguments):
    command = ["curl", "-q", "--noproxy", "*", "-sS", "--fail", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["-G", "-d", "shape=3x4", "-d", "dist=randn", "-d", "std=1e+1"],
        ["-d", "shape=3,4", "-d", "dist=normal", "--data-urlencode", "stddev=1e+1"],
        ["-d", '{"shape": [3, 4], "dist": "normal", "stddev": 10}'],
        ["-H", "Expect: 100-continue", "-d", "shape=3,4&dist=normal&stddev=10"],
        ["--http1.0", "-d", "shape=3,4&dist=normal&stddev=10"],
    ],
)
def test_curl(daemon, arguments):
    want = daemon.tensor(shape=[3, 4], dist="normal", stddev=10)
    assert curl(*arguments, f"http://127.0.0.1:{daemon.port}/v1/tensor") == want.tobytes()


def test_curl_resumes_a_download(daemon, tmp_path):
    url, path = f"http://127.0.0.1:{daemon.port}/v1/tensor?shape=999x999&format=npy", tmp_path / "x"
    curl("--range", "0-1234566", "-o", path, url)
    assert path.stat().st_size == 1234567
    curl("--continue-at", "-", "-o", path, url)
    np.testing.assert_array_equal(np.load(path), daemon.tensor(shape=[999, 999]), strict=True)
