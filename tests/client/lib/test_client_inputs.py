"""Lists, words, narrow dtypes and quantised parts, through every call of every library."""

import collections
import functools
import itertools
import subprocess
import sys
import types

import installed
import ml_dtypes
import numpy as np
import pytest
from checkpoints import assert_same
from exporters import Exporter, run_python
from harness import PROGRAMS, ROOT
from sharing import ShareDaemon

import tensorwell
from clients import succeed

SHAPE = (6, 256)
LONGEST = [-(1 + k / 257) * 1e-300 for k in range(256)]  # a list with as many characters as any
PARTS = ["values", "scales", "dequantized"]
QUANTS = ["mxfp4", "mxfp8", "nvfp4", "fp8", "int8", "int4"]


def case(query, **keywords):
    """A query of plain words and numbers, and the keywords that replace some with Python's."""
    spec = dict(pair.split("=") for pair in query.split("&")) | keywords
    return pytest.param(f"shape=6,256&{query}", spec, id=query[:60])


CASES = [
    case("dist=permutation&high=1000", dist="randperm", high=np.int16(1000)),
    case("dist=categorical&weights=5,0,0.25", weights=[5, 0, 0.25]),
    case("dist=categorical&weights=3,1e22&dtype=uint8", weights=np.array([3, 1e22])),
    case("dist=categorical&weights=1,2", weights=None, probs=range(1, 3)),
    case("dist=categorical&weights=1,4", weights=" [1, 4] "),
    case("dist=categorical&weights=1,5", weights="1; 5"),
    case("dist=categorical&weights=1,0", weights=np.array([True, False])),
    case("dist=zipf&high=300&distinct=true", distinct=True),
    case("dist=zipf&high=301&distinct=true", distinct=np.True_),
    case("dist=zipf&high=300&exponent=1.5", distinct=False, exponent=1.5),
    case("dist=poisson&rate=30", rate=30),
    case("dist=binomial&trials=1000000", trials=1e6),
    case("dist=gamma&alpha=0.5&dtype=bfloat16", alpha=0.5, dtype=ml_dtypes.bfloat16),
    case("dist=beta&alpha=2&beta=3", alpha=2, beta=np.float32(3)),
    case("dist=student_t&df=2.5", df=2.5),
    case("dist=linspace&start=-1&stop=0.1", start=-1, stop=0.1),
    case("dist=list&values=0.1,-0,-inf", values=(0.1, -0.0, -np.inf)),
    case("dist=list&values=7", values=7),
    case("dist=list&values=0.5,-3", values=np.array([0.5, -3], ml_dtypes.bfloat16)),
    case(f"dist=list&dtype=uint64&values={2**64 - 1},1", values=np.array([2**64 - 1, 1], "u8")),
    case(f"dist=list&dtype=float64&values={','.join(map(repr, LONGEST))}", values=LONGEST),
    case("dist=bits&dtype=uint8&compress=2.5&dedup=2", compress=2.5, dedup=2),
    case("specials=nan,inf,-0&special_rate=0.5", specials=["nan", float("inf"), -0.0]),
    case("specials=-inf,0,max", specials={-np.inf, 0, "max"}),
    case("specials=nan", specials=np.nan),
    case("sparsity=2:4&triangle=upper"),
    case("sparsity=0.5", sparsity=0.5),
    case("dtype=float8_e4m3fnuz", dtype=ml_dtypes.float8_e4m3fnuz),
    case("dtype=float8_e5m2fnuz", dtype=np.dtype(ml_dtypes.float8_e5m2fnuz)),
    case("dtype=float8_e8m0fnu", dtype=ml_dtypes.float8_e8m0fnu),
    case("dtype=float4_e2m1fn_x2&dist=normal"),
    case("quant=fp8&block=4x100&part=scales&dtype=bfloat16", block=(4, 100)),
    case("quant=fp8&block=2x64", block="(2, 64)"),
    case("quant=int8&block=row&part=scales"),
    case("quant=nvfp4&global_scale=448&part=swizzled_scales", global_scale=448.0),
    case("quant=nvfp4&global_scale=auto&part=scales"),
    case("quant=mxfp8&scale_rounding=ceil"),
    case("quant=int8&scale_dtype=float32&part=scales&dtype=bfloat16", scale_dtype=np.float32),
    *(case(f"quant={quant}&part={part}&dist=normal") for quant in QUANTS for part in PARTS),
]


@pytest.fixture(scope="module")
def server():
    with ShareDaemon() as running:
        yield running


@pytest.fixture
def client(server):
    with tensorwell.Client(server.url) as opened:
        yield opened


@pytest.fixture
def share(server):
    return functools.partial(tensorwell.share, socket=server.socket)


@pytest.mark.parametrize(("query", "spec"), CASES)
def test_every_python_call_gives_the_daemons_tensor(server, client, share, query, spec):
    reply = server.get(query)
    expected, url = reply.array(), reply.headers["Content-Location"]
    fetched = client.fetch(SHAPE, **spec)
    assert fetched.url == url
    assert_same(fetched.array, expected)
    assert_same(client.tensor(SHAPE, out=np.empty_like(expected), **spec), expected)
    assert_same(tensorwell.tensor(SHAPE, **spec), expected)
    assert_same(tensorwell.tensor(url), expected)
    assert_same(tensorwell.tensor(SHAPE, order="F", **spec), expected)
    for order in "CF":
        assert_same(tensorwell.fill(np.empty_like(expected, order=order), SHAPE, **spec), expected)
    with share(SHAPE, seed=1, **spec) as buffer:
        buffer.refill(seed=0)
        assert buffer.url == url
        assert_same(buffer.numpy(), expected)
    store = client.zarr_url(SHAPE, chunks=expected.shape, **spec).removeprefix(server.url)
    assert server.request("GET", f"{store}/c{'/0' * expected.ndim}").content == reply.content


@pytest.mark.slow
@pytest.mark.parametrize(("query", "spec"), CASES)
def test_pytorch_gets_its_own_types(server, client, share, query, spec):
    torch = pytest.importorskip("torch")
    reply = server.get(query)
    made = tensorwell.torch.tensor(SHAPE, **spec)
    assert made.dtype == getattr(torch, reply.headers["Tensor-Dtype"])
    assert made.shape == reply.array().shape
    with share(SHAPE, **spec) as buffer:
        for tensor in (
            made,
            torch.from_dlpack(buffer),
            tensorwell.fill(torch.empty_like(made), SHAPE, **spec),
            client.tensor(SHAPE, out=torch.empty_like(made), **spec),
        ):
            assert (tensor.shape, tensor.dtype) == (made.shape, made.dtype)
            assert tensor.view(torch.uint8).numpy().tobytes() == reply.content


@pytest.mark.parametrize(("query", "spec"), CASES)
def test_the_c_libraries_describe_and_fill_it(server, query, spec):
    reply = server.get(query)
    size, dtype = len(reply.content), reply.headers["Tensor-Dtype"]
    for steps in (
        (f"open {server.url}", f"fetch {query} {size}"),
        (f"connect {server.socket}", f"share {query}&seed=1", f"refill {query}", "dump"),
    ):
        data, info = succeed(*steps)
        assert (tuple(info.shape), info.dtype, info.bytes) == (reply.array().shape, dtype, size)
        assert data == reply.content

    program = installed.build(ROOT / "examples" / "in_process.c", "tensorwell-engine")
    done = subprocess.run([program, query, "1", str(size - 2)], capture_output=True, check=True)
    assert done.stderr.decode() == f"{size} bytes of {dtype}: {reply.headers['Content-Location']}\n"
    assert done.stdout == reply.content[1:-1]


@pytest.mark.slow
def test_lists_may_be_pytorchs():
    torch = pytest.importorskip("torch")
    expected = tensorwell.tensor(99, dist="categorical", weights="0.5,3")
    for weights in (
        torch.tensor([0.5, 3], dtype=torch.bfloat16),
        torch.tensor([0.5, 3], requires_grad=True),
        [torch.tensor(0.5), torch.tensor(3)],
    ):
        assert_same(tensorwell.tensor(99, dist="categorical", weights=weights), expected)
    with pytest.raises(tensorwell.SpecError, match="values: a list has at most 256"):
        tensorwell.tensor(3, dist="list", values=torch.zeros(1).expand(10**12))


def test_a_list_may_be_an_iterator(client):
    for call in client.tensor, tensorwell.tensor:
        assert call(4, dist="list", values=(k * k for k in (1, 2, 3))).tolist() == [1, 4, 9, 1]
        with pytest.raises(tensorwell.SpecError, match="values: a list has at most 256"):
            call(4, dist="list", values=itertools.count())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"weights": []}, "weights: the list is empty"),
        ({"weights": [1] * 257}, "weights: a list has at most 256 numbers"),
        ({"weights": ",".join("1" * 257)}, "weights: a list has at most 256 numbers"),
        ({"weights": range(10**15)}, "weights: a list has at most 256 numbers"),
        ({"weights": range(10**30)}, "weights: a list has at most 256 numbers"),
        ({"weights": np.ones((2, 2))}, "weights: must be a flat sequence"),
        ({"weights": [[1], [2]]}, "weights: must be a flat sequence"),
        ({"weights": collections.Counter([5, 5, 7])}, "weights: must be a flat sequence"),
        ({"weights": b"1,2"}, "weights: must be a flat sequence"),
        ({"weights": {1, 2}}, "weights: must be a flat sequence"),
        ({"weights": [1, None]}, "weights: must be a flat sequence"),
        ({"weights": [1], "probs": [1]}, "weights: is given twice"),
        ({"values": [1j]}, "values: must be a flat sequence"),
        ({"distinct": 2}, "distinct: must be True or False, not 2"),
        ({"specials": ["nan", 1.5]}, "specials: '1.5' is unknown"),
        ({"sparsity": (2, 4)}, "sparsity: must be a real number or a string"),
        ({"triangle": True}, "triangle: must be a string"),
        ({"quant": np.int8}, "quant: must be a string"),
        ({"part": 1}, "part: must be a string"),
        ({"block": 128}, "block: '128' is neither rows x columns"),
    ],
)
def test_a_bad_value_is_refused_alike(client, spec, message):
    for call in client.tensor, tensorwell.tensor:
        with pytest.raises(tensorwell.SpecError, match=message):
            call(3, **spec)


def test_a_list_cannot_add_keys_to_a_zarr_url(client):
    for weights in "1;2,seed=3", "1,seed=3", "1/2", "0,5;0,5":
        with pytest.raises(tensorwell.SpecError, match="^weights: in a Zarr URL"):
            client.zarr_url(4, dist="categorical", weights=weights)


@pytest.mark.slow
def test_zarr_readers_take_a_list(client):
    spec = {"dist": "categorical", "weights": [1, 0.5, 1e22, 1e22]}
    expected = tensorwell.tensor(SHAPE, **spec)
    zarr, xarray = pytest.importorskip("zarr"), pytest.importorskip("xarray")
    assert_same(
        zarr.open_array(client.zarr_url(SHAPE, chunks=(4, 100), **spec), mode="r")[:], expected
    )
    assert_same(
        xarray.open_zarr(client.zarr_url(SHAPE, group=True, **spec))["tensor"].values, expected
    )


@pytest.mark.parametrize(
    ("first", "changes", "query"),
    [
        ("dist=zipf&high=300&distinct=true", {"dist": "poisson"}, "dist=poisson"),
        ("dist=randperm&high=999", {"dist": "permutation"}, "dist=permutation&high=999"),
        ("dist=categorical&weights=1,2", {"probs": [3]}, "dist=categorical&weights=3"),
        ("dist=gamma&alpha=2&sparsity=0.5", {"dist": "normal"}, "dist=normal&sparsity=0.5"),
        ("specials=nan&special_rate=0.5", {"specials": None}, "dist=uniform"),
        ("specials=nan&special_rate=0.5", {"specials": [0]}, "specials=0&special_rate=0.5"),
        ("quant=fp8&block=2x8&part=dequantized", {"quant": None}, "dist=uniform"),
        ("quant=nvfp4&part=dequantized", {"quant": "none"}, "dist=uniform"),
        ("quant=fp8&block=2x8", {"quant": "FP8"}, "quant=fp8&block=2x8"),
        ("quant=fp8&block=2x8", {"quant": "mxfp8"}, "quant=mxfp8"),
        ("quant=fp8&scale_rounding=ceil&scale_dtype=float32", {"quant": "mxfp8"}, "quant=mxfp8"),
        ("quant=nvfp4&part=dequantized", {"quant": "int4"}, "quant=int4&part=dequantized"),
        ("quant=mxfp4&dtype=bfloat16", {"quant": "int4"}, "quant=int4&dtype=bfloat16"),
    ],
)
def test_a_change_drops_the_keys_that_went_with_the_old_value(
    server, client, share, first, changes, query
):
    url, expected = (server.canonical_url(f"shape=6,256&{text}") for text in (first, query))
    assert client.fetch(url, **changes).url == expected
    with share(url) as buffer:
        buffer.refill(**changes)
        assert buffer.url == expected


def test_a_refill_fits_the_global_scale_again(share):
    with share((6, 256), quant="nvfp4", global_scale="auto") as buffer:
        assert "&global_scale=2048&" in buffer.url
        buffer.refill(high=1000)
        assert "&global_scale=2&" in buffer.url


def test_linspace_keeps_the_shape_that_a_range_found(share):
    with share(dist="range", stop=5) as buffer:
        buffer.refill(dist="linspace", start=0, stop=1)
        assert buffer.numpy().tolist() == [0, 0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("part", [None, "values", "dequantized"])
@pytest.mark.parametrize("quant", QUANTS)
@pytest.mark.parametrize("dtype", [None, "bfloat16"])
def test_out_supplies_the_shape_of_the_source(quant, part, dtype):
    spec = {"quant": quant, "part": part, "dtype": dtype, "dist": "normal"}
    expected = tensorwell.tensor((2, 3, 256), **spec)
    assert_same(tensorwell.fill(np.empty_like(expected), **spec), expected)


def test_out_supplies_the_dtype_of_counts_and_with_no_quant():
    for dtype in "int64", "int16":
        made = tensorwell.fill(np.empty(SHAPE, dtype), dist="permutation", quant="none")
        assert_same(made, tensorwell.tensor(SHAPE, dist="permutation", dtype=dtype))


@pytest.mark.parametrize(
    ("shape", "dtype", "spec", "message"),
    [
        ((6, 1), "f4", {"quant": "int8", "part": "scales"}, "shape: is required to fill scales"),
        (512, "u1", {"quant": "mxfp4", "part": "swizzled_scales"}, "shape: is required"),
        (
            (6, 1),
            "f2",
            {"quant": "int8", "part": "scales", "shape": SHAPE},
            "has dtype float16, but the spec gives float32; with quant, give the source's",
        ),
        (SHAPE, "f4", {"quant": "fp8"}, "has dtype float32, but the spec gives float8_e4m3fn"),
        (SHAPE, "u1", {"quant": "int8"}, "has dtype uint8, but the spec gives int8"),
        (SHAPE, "u1", {"quant": "mxfp4", "shape": SHAPE}, r"but the spec gives \(6, 128\); with"),
        (SHAPE, "i1", {"dtype": "float4_e2m1fn_x2"}, "has dtype int8"),
        (SHAPE, ml_dtypes.float4_e2m1fn, {}, "its dtype, float4_e2m1fn, is not one of"),
    ],
)
def test_a_part_must_fit_out(shape, dtype, spec, message):
    out = np.zeros(shape, dtype)
    with pytest.raises(tensorwell.SpecError, match=message):
        tensorwell.fill(out, **spec)
    assert not out.view("u1").any()


@pytest.mark.parametrize(
    ("dtype", "code", "bits", "lanes"),
    [
        ("float8_e4m3fnuz", 11, 8, 1),
        ("float8_e5m2fnuz", 13, 8, 1),
        ("float8_e8m0fnu", 14, 8, 1),
        ("float4_e2m1fn_x2", 17, 4, 2),
    ],
)
def test_an_exporter_supplies_a_narrow_dtype(dtype, code, bits, lanes):
    array = np.zeros((5, 14), np.uint8)
    tensorwell.fill(Exporter(array[:, ::2], code=code, bits=bits, lanes=lanes), dist="lognormal")
    assert_same(array[:, ::2], tensorwell.tensor((5, 7), dtype=dtype, dist="lognormal").view("u1"))
    with pytest.raises(tensorwell.SpecError, match="out: its dtype"):
        tensorwell.fill(Exporter(array, code=code, bits=bits, lanes=3 - lanes))


@pytest.mark.slow
def test_bytes_take_float4_but_not_the_reverse(client):
    torch = pytest.importorskip("torch")
    expected = tensorwell.tensor((3, 64), quant="mxfp4")
    for write in tensorwell.fill, lambda out, shape, **spec: client.tensor(shape, out=out, **spec):
        out = torch.empty(3, 32, dtype=torch.uint8)
        assert_same(write(out, (3, 64), quant="mxfp4").numpy(), expected)
        with pytest.raises(tensorwell.SpecError, match="^out: .*uint8"):
            write(out.view(torch.float4_e2m1fn_x2), (3, 32), dtype="uint8")


def test_a_package_that_lacks_a_dtype_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", types.SimpleNamespace(__version__="0.4.1"))
    with pytest.raises(tensorwell.UnavailableError, match="ml_dtypes 0.4.1 has no float8_e8m0fnu"):
        tensorwell.tensor(3, dtype="e8m0")


def test_ctrl_c_stops_a_fill_of_few_costly_elements():
    assert run_python(PROGRAMS / "costly_fill.py") == "interrupted\n"
