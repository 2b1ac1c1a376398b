"""The Zarr view, on the wire and through the four readers."""

import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import quote

import aiohttp
import dask.array
import numpy as np
import pytest
import tensorstore
import xarray
import zarr
from checkpoints import assert_same, each_generator, need_generator
from harness import Daemon, numpy_dtype
from specs import PAIRS, assert_problem, random_spec

import tensorwell

MIB = 1 << 20
NUMPY_DTYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128"),
]


def path(spec):
    def text(value):
        return "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    return "/v1/zarr/" + ",".join(f"{key}={quote(text(value))}" for key, value in spec.items())


def document(daemon, spec):
    reply = daemon.request("GET", f"{path(spec)}/tensor/zarr.json")
    assert reply.status == 200, reply.body
    return reply.json()


def chunk_shape(daemon, spec):
    return document(daemon, spec)["chunk_grid"]["configuration"]["chunk_shape"]


def chunk(daemon, spec, index, method="GET", headers=None):
    key = "/".join(["c", *map(str, index)])
    return daemon.request(method, f"{path(spec)}/tensor/{key}", headers=headers)


def assert_chunks(daemon, spec, chunks, want):
    """Every chunk is its part of `want`, padded with zeros."""
    grid = [-(-extent // size) for extent, size in zip(want.shape, chunks, strict=True)]
    padded = np.zeros(np.multiply(grid, chunks), want.dtype)
    padded[tuple(map(slice, want.shape))] = want
    for index in itertools.product(*map(range, grid)):
        part = tuple(slice(k * size, (k + 1) * size) for k, size in zip(index, chunks, strict=True))
        reply = chunk(daemon, {**spec, "chunks": chunks}, index)
        assert reply.status == 200, reply.body
        assert reply.body == padded[part].tobytes(), (spec, chunks, index)


def with_zarr(group, index):
    return zarr.open_array(f"{group}/tensor", mode="r")[index]


def with_dask(group, index, chunks=None):
    return dask.array.from_zarr(f"{group}/tensor", chunks=chunks)[index].compute()


def with_xarray(group, index):
    return xarray.open_zarr(group, chunks=None)["tensor"][index].values


def with_tensorstore(group, index):
    store = tensorstore.open({"driver": "zarr3", "kvstore": f"{group}/tensor/"}).result()
    return store[index].read().result()


each_reader = pytest.mark.parametrize("read", [with_zarr, with_dask, with_xarray, with_tensorstore])


@each_reader
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ([10], [4]),
        ([5, 7], [4, 4]),
        ([3, 5, 7], [2, 3, 4]),
        ([3, 2], [8, 8]),
        ([30, 40], None),
        ([], None),
        ([], []),
        ([0], None),
        ([4, 0, 3], None),
        ([0, 5], [2, 2]),
    ],
    ids=str,
)
def test_readers_get_edge_chunks_scalars_and_empty_arrays(daemon, read, shape, chunks):
    spec = {"shape": shape, "dist": "normal", "stddev": "1e-3", "seed": 42}
    group = daemon.url + path(spec if chunks is None else {**spec, "chunks": chunks})
    assert_same(read(group, ...), daemon.tensor(**spec))


@each_reader
def test_readers_get_every_numpy_dtype(daemon, read):
    for dtype in NUMPY_DTYPES:
        spec = {"shape": [3, 5], "dtype": dtype, "name": "a.b"}
        got = read(daemon.url + path({**spec, "chunks": [2, 4]}), ...)
        assert_same(got, daemon.tensor(**spec))


@each_reader
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"])
def test_view_gives_the_same_bytes_as_unsigned(daemon, read, dtype):
    spec = {"shape": [3, 5], "dtype": dtype, "dist": "normal"}
    want = daemon.tensor(**spec)
    got = read(daemon.url + path({**spec, "chunks": [2, 4], "view": "uint"}), ...)
    assert_same(got, want.view(f"u{want.itemsize}"))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_tensorstore_needs_no_view(daemon, dtype):
    spec = {"shape": [3, 5], "dtype": dtype, "dist": "normal"}
    assert_same(with_tensorstore(daemon.url + path(spec), ...), daemon.tensor(**spec))


@each_reader
def test_readers_get_the_far_corner_of_a_pebibyte(daemon, read):
    side = 1 << 24
    spec = {"shape": [side, side], "dist": "normal", "seed": 7}
    group = daemon.url + path({**spec, "chunks": [1000, 1000]})
    coarse = {"chunks": (1_024_000, 1_024_000)} if read is with_dask else {}
    got = read(group, np.s_[side - 300 :, side - 300 :], **coarse)
    assert_same(got, daemon.tensor(**spec, slice="-300:,-300:"))


def test_the_last_chunk_of_a_pebibyte_holds_its_own_indices(daemon):
    count = 1 << 47
    array = zarr.open_array(
        daemon.url + path({"dist": "range", "dtype": "int64", "stop": count}) + "/tensor", mode="r"
    )
    assert array.nbytes == 1 << 50
    assert array[-3:].tolist() == [count - 3, count - 2, count - 1]


@pytest.mark.parametrize("consolidated", [None, True, False])
def test_xarray_finds_the_array(daemon, consolidated):
    spec = {"shape": [5, 7], "seed": 1}
    dataset = xarray.open_zarr(daemon.url + path(spec), consolidated=consolidated)
    assert dict(dataset.sizes) == {"dim_0": 5, "dim_1": 7}
    assert_same(dataset["tensor"].values, daemon.tensor(**spec))


def test_the_python_client_builds_the_url(daemon):
    spec = {"dist": "normal", "stddev": 1e20, "mean": -2, "name": "layer.0:w", "seed": 5}
    with tensorwell.Client(daemon.url) as client:
        array = zarr.open_array(client.zarr_url((5, 7), chunks=(2, 3), **spec), mode="r")
        group = client.zarr_url((5, 7), group=True, **spec)
    assert array.chunks == (2, 3)
    assert_same(array[...], daemon.tensor(shape=[5, 7], **spec))
    assert_same(with_xarray(group, ...), daemon.tensor(shape=[5, 7], **spec))


@pytest.mark.parametrize("server", ["daemon", "standin"])
def test_chunks_of_every_distribution_and_dtype(request, daemon, server):
    rng = random.Random(61)
    for dist, dtype in PAIRS:
        spec = random_spec(rng, dist, dtype)
        chunks = [rng.randint(-(-extent // 3), extent + 2) for extent in spec["shape"]]
        assert_chunks(request.getfixturevalue(server), spec, chunks, daemon.tensor(**spec))


@pytest.mark.parametrize("server", ["daemon", "standin"])
@pytest.mark.parametrize(
    ("shape", "chunks", "dtype"),
    [
        ([1500, 1100], [1024, 1024], "float32"),
        ([3_000_001], [2_000_000], "bfloat16"),
        ([70, 301, 3], [64, 256, 5], "complex128"),
        ([2] * 3 + [1] * 28 + [3], [1, 3, 2] + [1] * 28 + [2], "int8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_padding_across_blocks_and_axes(request, daemon, server, shape, chunks, dtype):
    spec = {"shape": shape, "dtype": dtype, "seed": 9}
    assert_chunks(request.getfixturevalue(server), spec, chunks, daemon.tensor(**spec))


@pytest.mark.parametrize("server", ["daemon", "standin"])
@each_generator
def test_other_generators(request, server, keys):
    daemon = request.getfixturevalue(server)
    need_generator(daemon, keys["generator"])
    spec = {"shape": [231, 301], **keys}
    contiguous = keys["generator"].startswith("curand-")
    assert_chunks(daemon, spec, [99, 301 if contiguous else 200], daemon.tensor(**spec))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("shape=8x8,chunks=4x4,generator=curand-xorwow", "contiguous"),
        ("shape=1e8,generator=curand-mtgp32", "cannot seek"),
    ],
)
def test_chunks_that_curand_cannot_make_are_refused_on_opening(daemon, spec, cause):
    reply = daemon.request("GET", f"/v1/zarr/{spec}/tensor/zarr.json")
    assert_problem(reply, 400, "chunks")
    assert cause in reply.reason


def test_the_array_names_a_url_with_the_same_bytes(standin):
    need_generator(standin, "curand-philox")
    spec = {"shape": [4, 5], "generator": "curand-philox", "device": "cpu"}
    reply = standin.request("GET", document(standin, spec)["attributes"]["tensorwell_url"])
    assert reply.content == chunk(standin, spec, [0, 0]).content
    assert reply.headers["Tensor-Device"] == "cpu"


@pytest.mark.parametrize(
    ("shape", "dtype", "chunks"),
    [
        ([], "float32", []),
        ([0], "float32", [1]),
        ([3, 0, 5], "float32", [3, 1, 5]),
        ([4 * MIB], "float32", [4 * MIB]),
        ([4 * MIB + 1], "float32", [2 * MIB + 1]),
        ([10**9], "uint8", [16_666_667]),
        ([4096, 4096], "float32", [1024, 4096]),
        ([1000, 3, 224, 224], "bfloat16", [53, 3, 224, 224]),
        ([1 << 24, 1 << 24], "float32", [1, 4 * MIB]),
        ([5, 10**7, 3], "complex128", [1, 344_828, 3]),
    ],
    ids=str,
)
def test_default_chunks_never_change(daemon, shape, dtype, chunks):
    assert chunk_shape(daemon, {"shape": shape, "dtype": dtype}) == chunks


def test_default_chunks_are_contiguous_bounded_and_the_same_on_every_replica(daemon, standin):
    rng = random.Random(62)
    for _ in range(200):
        shape = [round(2 ** rng.uniform(0, 14)) for _ in range(rng.randint(1, 4))]
        spec = {"shape": shape, "dtype": rng.choice(NUMPY_DTYPES)}
        chunks, size = chunk_shape(daemon, spec), numpy_dtype(spec["dtype"]).itemsize
        assert chunks == shape or math.prod(chunks) * size > 4 * MIB
        assert math.prod(chunks) * size <= 16 * MIB
        first = next((axis for axis, extent in enumerate(chunks) if extent > 1), len(shape))
        assert chunks[first + 1 :] == shape[first + 1 :]
        assert document(standin, spec) == document(daemon, spec)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("bool", False), ("int8", 0), ("bfloat16", "NaN"), ("complex64", ["NaN", "NaN"])],
)
def test_documents(daemon, dtype, fill):
    spec = {"shape": [5, 7], "chunks": [4, 4], "dtype": dtype}
    array = document(daemon, spec)
    assert (array["data_type"], repr(array["fill_value"])) == (dtype, repr(fill))
    group = daemon.request("GET", f"{path(spec)}/zarr.json").json()
    assert group["consolidated_metadata"]["metadata"] == {"tensor": array}


@pytest.mark.parametrize(
    "spelling",
    [
        "shape=5x7%2Cchunks%3D2x4%2Cdist=normal,stddev=1e%2B3",
        "Sigma=1e+3,CHUNKS=2X4,distribution=randn,dtype=torch.float32,shape=5x7,",
    ],
)
def test_spellings(daemon, spelling):
    want = chunk(daemon, {"shape": [5, 7], "chunks": [2, 4], "dist": "normal", "std": 1000}, [2, 1])
    assert daemon.request("GET", f"/v1/zarr/{spelling}/tensor/c/2/1").content == want.content
    assert len(want.body) == 32


def test_a_name_is_decoded_once(daemon):
    spec = {"shape": [4], "name": "a%41+b"}
    assert chunk(daemon, spec, [0]).content == daemon.get(spec).content


def test_head_etag_and_range_on_a_chunk(daemon):
    spec = {"shape": [5, 7], "chunks": [4, 4]}
    whole, head = chunk(daemon, spec, [1, 1]), chunk(daemon, spec, [1, 1], "HEAD")
    assert (head.headers["Content-Length"], head.headers["ETag"]) == ("64", whole.headers["ETag"])
    assert (
        chunk(daemon, spec, [1, 1], headers={"If-None-Match": head.headers["ETag"]}).status == 304
    )
    ranged = chunk(daemon, spec, [1, 1], headers={"Range": "bytes=4-9"})
    assert (ranged.status, ranged.body) == (206, whole.body[4:10])
    assert chunk(daemon, spec, [1, 1], "PUT").status == 405


@pytest.mark.parametrize(
    "key",
    [
        *("tensor/c", "tensor/c/0", "tensor/c/0/0/0", "tensor/c/2/0", "tensor/c/0/2"),
        *("tensor/c/-1/0", "tensor/c/01/0", "tensor/c/1e0/0", "tensor/c/0/0/", "tensor/c.0.0"),
        *("c/0/0", "other/zarr.json", "tensor/tensor", "TENSOR/zarr.json", "tensor/x/zarr.json"),
    ],
)
def test_keys_that_do_not_exist(daemon, key):
    assert_problem(daemon.request("GET", f"/v1/zarr/shape=5x7,chunks=4x4/{key}"), 404)


def test_an_empty_array_has_no_chunks(daemon):
    assert_problem(chunk(daemon, {"shape": [0, 3]}, [0, 0]), 404)


@pytest.mark.parametrize("spec", ["shape=3", "shape=3,dist=nonsense"])
def test_zarr_2_names_are_absent_whatever_the_spec(daemon, spec):
    for folder, name in itertools.product(["", "tensor/"], ["array", "attrs", "group", "metadata"]):
        assert daemon.request("GET", f"/v1/zarr/{spec}/{folder}.z{name}").status == 404


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ("dist=normal", "shape"),
        ("shape=3,4", "shape"),
        ("shape=3x4,chunks=2,2", "chunks"),
        ("shape=3x4,chunks=2", "chunks"),
        ("shape=3x4,chunks=", "chunks"),
        ("shape=3x4,chunks=0x2", "chunks"),
        ("shape=3,chunks=2,chunks=2", "chunks"),
        ("shape=1e9,chunks=67108865", "chunks"),
        ("shape=3x4,chunks=4294967296x4294967296", "chunks"),
        ("shape=3,slice=0:2", "slice"),
        ("shape=3,order=C", "order"),
        ("shape=3,format=raw", "format"),
        ("shape=3,seed=random", "seed"),
        ("shape=3,seed=1,seed=1", "seed"),
        ("shape=3,view=int", "view"),
        ("shape=3,view=uint,view=uint", "view"),
        ("shape=3,view=uint,dtype=complex128", "view"),
        ("shape=3,dist=normal,stddev=-1", "stddev"),
        ("shape=3,colour=red", "colour"),
    ],
)
def test_a_bad_spec_is_never_a_404_and_its_cause_is_the_reason_phrase(daemon, spec, field):
    for key in ("zarr.json", "tensor/zarr.json", "tensor/c/0", ""):
        reply = daemon.request("GET", f"/v1/zarr/{spec}/{key}")
        detail = assert_problem(reply, 400, field)["detail"]
        assert reply.reason.startswith(f"{field}: ") and detail.startswith(reply.reason)


def test_the_reason_phrase_cannot_add_a_header(daemon):
    reply = daemon.request("GET", "/v1/zarr/shape=3,dist=a%0D%0AInjected:%20%C3%A9/zarr.json")
    assert_problem(reply, 400, "dist")
    assert "Injected" not in reply.headers and reply.reason.isascii()


def test_zarr_python_shows_the_cause(daemon):
    with pytest.raises(aiohttp.ClientResponseError, match="stddev: "):
        with_zarr(f"{daemon.url}/v1/zarr/shape=3,dist=normal,stddev=-1", ...)


def test_an_absent_device_is_a_501(daemon):
    for key in ("zarr.json", "c/0"):
        reply = daemon.request("GET", f"/v1/zarr/shape=3,device=cuda/tensor/{key}")
        assert_problem(reply, 501, "device")
        assert reply.reason.startswith("device: ")


def test_the_largest_chunk(daemon):
    limit = daemon.request("GET", "/v1/info").json()["limits"]["max_chunk_bytes"]
    reply = chunk(daemon, {"shape": [10**9], "chunks": [limit // 4]}, [14], "HEAD")
    assert int(reply.headers["Content-Length"]) == limit == 256 * MIB


def test_chunks_over_the_response_limit_are_refused_on_opening():
    with Daemon("--device", "cpu", "--max-response-bytes", 4096) as daemon:
        reply = daemon.request("GET", "/v1/zarr/shape=1e6,chunks=1025/tensor/zarr.json")
        assert_problem(reply, 400, "chunks")
        assert "--max-response-bytes" in reply.reason
        assert len(chunk(daemon, {"shape": [10**6], "chunks": [1024]}, [976]).body) == 4096


def test_chunks_wait_their_turn_when_the_server_is_full(daemon):
    spec = {"shape": [96, 100_000], "dist": "normal"}
    chunked = {**spec, "chunks": [1, 100_000]}
    flags = "--device", "cpu", "--max-connections", 2, "--threads", 1
    with Daemon(*flags) as full, ExitStack() as held:
        for _ in range(2):
            connection = held.enter_context(closing(full.connect()))
            connection.request("GET", "/v1/tensor?shape=1e11")
            assert held.enter_context(connection.getresponse()).status == 200
        assert_problem(full.get("shape=3"), 503)
        with ThreadPoolExecutor(48) as pool:
            replies = list(pool.map(lambda row: chunk(full, chunked, [row, 0]), range(96)))
        with zarr.config.set({"async.concurrency": 48}):
            read = with_zarr(full.url + path(chunked), ...)
    want = daemon.tensor(**spec)
    assert [reply.status for reply in replies] == [200] * 96
    assert b"".join(reply.body for reply in replies) == want.tobytes()
    assert_same(read, want)
