"""Quantised parts and float4, against the reference for docs/definitions.md, on every back end."""

import hashlib
import random
import socket

import numpy as np
import pytest
import reference_quant
from back_ends import BACK_ENDS, daemon_on
from harness import ROOT, TIMEOUT, Reply, query

FLOAT4 = "float4_e2m1fn_x2"


class Connection:
    """One connection for thousands of small requests, on which http.client would spend far more
    than the daemon does."""

    def __init__(self, stream):
        self.stream = stream

    def get(self, spec, headers=None):
        text = spec if isinstance(spec, str) else query(spec)
        lines = "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())
        self.stream.write(
            f"GET /v1/tensor?{text} HTTP/1.1\r\nHost: 127.0.0.1\r\n{lines}\r\n".encode()
        )
        self.stream.flush()
        _, status, reason = self.stream.readline().decode().split(" ", 2)
        found = {}
        while line := self.stream.readline().decode().strip():
            name, _, value = line.partition(":")
            found[name] = value.strip()
        return Reply(int(status), reason, found, self.stream.read(int(found["Content-Length"])))

    def tensor(self, **spec):
        return self.get(spec).array()


@pytest.fixture(scope="module", params=BACK_ENDS)
def running(request):
    with daemon_on(request.param) as daemon:
        yield daemon


@pytest.fixture
def backend(running):
    address = ("127.0.0.1", running.port)
    with socket.create_connection(address, TIMEOUT) as sock, sock.makefile("rwb") as stream:
        yield Connection(stream)


def random_slice(rng, extent):
    kind = rng.random()
    if kind < 0.3:
        return slice(0, extent, 1)
    start = rng.randrange(extent)
    if kind < 0.4:
        return start
    step = rng.choice([1, 1, 1, 2, 3, 5, 16, 24, 33, 64, 200, 512, 777])
    return slice(start // rng.choice([1, 4]), rng.randint(start + 1, extent), step)


def slice_text(slices):
    return [s if isinstance(s, int) else f"{s.start}:{s.stop}:{s.step}" for s in slices]


def check_slices(server, spec, whole, rng, count):
    """The whole tensor in both orders, and random byte ranges of random slices."""
    for order in "CF":
        reply = server.get({**spec, "order": order})
        assert reply.content == whole.tobytes(order), query(spec)
        assert reply.shape == whole.shape
    for _ in range(count):
        slices = tuple(random_slice(rng, extent) for extent in whole.shape)
        order = rng.choice("CF")
        sliced = {**spec, "slice": slice_text(slices), "order": order}
        expected = np.asarray(whole[slices]).tobytes(order)
        assert server.get(sliced).content == expected, query(sliced)
        first, last = sorted(rng.randrange(len(expected)) for _ in range(2))
        reply = server.get(sliced, {"Range": f"bytes={first}-{last}"})
        assert reply.content == expected[first : last + 1], (query(sliced), first, last)


SCHEMES = [
    ("quant=mxfp4", (130, 224)),
    ("quant=mxfp4", (3, 2, 5, 64)),
    ("quant=mxfp8", (8480,)),
    ("quant=mxfp8", (260, 32)),
    ("quant=mxfp4&scale_rounding=ceil", (3, 130, 160)),
    ("quant=mxfp8&scale_rounding=ceil", (7, 64)),
    ("quant=nvfp4", (37, 336)),
    ("quant=nvfp4&global_scale=1234.5", (2, 9, 48)),
    ("quant=fp8", (2, 150, 300)),
    ("quant=fp8&block=3x5", (2, 3, 20, 33)),
    ("quant=fp8&block=64x1", (140, 270)),
    ("quant=fp8&block=1x1", (7, 50)),
    ("quant=fp8&scale_rounding=ceil", (150, 300)),
    ("quant=fp8&block=1x7&scale_rounding=ceil&scale_dtype=float32", (2, 9, 50)),
    ("quant=fp8&block=40x50&scale_dtype=float32", (90, 120)),
    ("quant=int8&block=1x2&scale_dtype=float32", (9, 33)),
    ("quant=int8", (5, 5003)),
    ("quant=int8", (70, 3, 19)),
    ("quant=int8&block=2x3000", (5, 7000)),
    ("quant=int4", (9, 640)),
    ("quant=int4&block=4x6", (2, 10, 42)),
    ("quant=int4&block=2x3", (2, 5, 54)),
    ("quant=int4&block=row", (3, 4100)),
    ("quant=int4&scale_dtype=float32", (2, 3, 256)),
]


@pytest.mark.slow
@pytest.mark.parametrize("keys, shape", SCHEMES, ids=str)
def test_any_slice_of_a_part_equals_the_reference(backend, keys, shape):
    rng = random.Random(f"{keys}{shape}")
    keys = dict(pair.split("=") for pair in keys.split("&"))
    for dtype in ("float32", "bfloat16", "float16"):
        source = {"shape": shape, "dtype": dtype, "dist": "normal", "seed": rng.randrange(99)}
        for part, whole in reference_quant.parts(backend.tensor(**source), **keys).items():
            check_slices(backend, {**source, **keys, "part": part}, whole, rng, 4)


@pytest.mark.parametrize(
    "source",
    [
        {"dist": "linear", "offset": -3, "delta_row": 0.25, "delta_column": 0.03},
        {"dist": "identity"},
        {"dist": "range", "start": -5, "step": 0.003},
        {"dist": "normal", "stddev": 3, "int_scale": 2},
        {"dist": "normal", "sparsity": "2:4", "triangle": "upper"},
        {"dist": "linear", "offset": 1, "delta_row": 0.25, "sparsity": 0.5, "specials": "-0"},
    ],
    ids=query,
)
def test_other_sources_keep_their_own_indices(backend, source):
    rng = random.Random(1)
    values = backend.tensor(shape=(3, 11, 96), **source)
    whole = reference_quant.parts(values, "fp8", "4x10")["dequantized"]
    keys = {"quant": "fp8", "block": "4x10", "part": "dequantized"}
    check_slices(backend, {"shape": (3, 11, 96), **source, **keys}, whole, rng, 4)
    whole = reference_quant.parts(values, "mxfp8")["swizzled_scales"]
    keys = {"quant": "mxfp8", "part": "swizzled_scales"}
    check_slices(backend, {"shape": (3, 11, 96), **source, **keys}, whole, rng, 4)
    packed = {"shape": (3, 11, 48), "dtype": FLOAT4, **source}
    check_slices(backend, packed, reference_quant.float4(values), rng, 4)


@pytest.mark.slow
def test_parts_equal_the_digests_of_torchao_and_compressed_tensors(backend):
    """tests/optional/test_quantisers.py makes them."""
    lines = (ROOT / "tests" / "vectors" / "quantisers.txt").read_text().splitlines()
    cases = [line.split() for line in lines if not line.startswith("#")]
    assert len(cases) > 300
    for digest, parts, spec in cases:
        content = b"".join(backend.get(f"{spec}&part={part}").content for part in parts.split(","))
        assert hashlib.sha256(content).hexdigest().startswith(digest), spec


@pytest.mark.parametrize("quant", reference_quant.BLOCKS)
def test_a_corner_of_a_vast_tensor(backend, quant):
    source = {"shape": (1 << 20, 1 << 18, 1 << 19), "dtype": "bfloat16", "dist": "normal"}
    block = {"block": "1x256"} if quant == "int8" else {}
    corner = backend.tensor(**source, slice="-2:,-128:,-256:")
    parts = reference_quant.parts(corner, quant, **block)
    if "swizzled_scales" in parts:  # its last tile is the corner's
        spec = {**source, "quant": quant, "part": "swizzled_scales", "slice": "-512:"}
        assert backend.get(spec).content == parts.pop("swizzled_scales")[-512:].tobytes()
    for part, whole in parts.items():
        slices = [f"-{extent}:" for extent in whole.shape]
        spec = {**source, **block, "quant": quant, "part": part, "slice": slices}
        for order in "CF":
            assert backend.get({**spec, "order": order}).content == whole.tobytes(order)


@pytest.mark.parametrize("shape", [(2, 3, 260, 144), (300, 2, 16), (1, 1, 5, 80)], ids=str)
def test_each_matrix_is_swizzled_alone(backend, shape):
    source = {"shape": shape, "dist": "lognormal", "sparsity": 0.3}
    whole = reference_quant.parts(backend.tensor(**source), "nvfp4")["swizzled_scales"]
    spec = {**source, "quant": "nvfp4", "part": "swizzled_scales"}
    check_slices(backend, spec, whole, random.Random(3), 16)


def test_swizzled_scales_of_a_tensor_with_32_axes(backend):
    source = {"shape": (2,) * 30 + (3, 32), "dist": "lognormal"}
    matrices = [backend.tensor(**source, slice=at) for at in ([0, *[1] * 29], [1, *[0] * 29])]
    whole = reference_quant.parts(np.stack(matrices), "mxfp8")["swizzled_scales"]
    middle = 512 << 29
    keys = {"quant": "mxfp8", "part": "swizzled_scales", "slice": f"{middle - 512}:{middle + 512}"}
    assert backend.get({**source, **keys}).content == whole.tobytes()


@pytest.mark.parametrize("quant, highest", [("mxfp4", 6), ("mxfp8", 448), ("fp8", 448)])
def test_a_scale_that_rounds_up_doubles_just_where_a_value_would_clip(backend, quant, highest):
    powers = np.float32(2) ** np.array([-126, -125, -20, 0, 1, 60, 118], np.float32)
    edges = np.float32(highest) * powers
    maxima = np.stack([np.nextafter(edges, 0), edges, np.nextafter(edges, np.inf)], axis=1)
    block = {"block": "row"} if quant == "fp8" else {}
    spec = {"shape": 32, "dist": "constant", "quant": quant, "scale_rounding": "ceil", **block}
    for row, power in zip(maxima.tolist(), powers.tolist(), strict=True):
        scales = [backend.tensor(**spec, value=-value, part="scales")[0] for value in row]
        assert list(map(float, scales)) == [power, power, 2 * power]


def test_the_end_of_a_vast_column_major_stream(backend):
    spec = {"shape": (1 << 30, 1 << 28), "dist": "normal", "quant": "mxfp8"}
    expected = backend.get({**spec, "slice": "-100:,-1"}).content
    assert backend.get({**spec, "order": "F"}, {"Range": "bytes=-100"}).content == expected


@pytest.mark.parametrize("order", "CF")
def test_a_tensor_with_32_axes(backend, order):
    source = {"shape": (2,) * 30 + (3, 4), "dist": "normal"}
    keys = {"quant": "int8", "block": "2x3"}
    matrices = backend.tensor(**source, slice=[":", *[1] * 26])
    whole = reference_quant.parts(matrices, **keys)["values"]
    spec = {**source, **keys, "order": order}
    assert backend.get({**spec, "slice": [":", *[1] * 26]}).content == whole.tobytes(order)
    # The two elements on either side of the middle of the whole.
    middle = 6 << 30
    before, after = ([0, *[1] * 29, 2, 3], [1, *[0] * 31])
    if order == "F":
        before, after = ([*[1] * 30, 2, 1], [*[0] * 31, 2])
    expected = b"".join(backend.get({**spec, "slice": at}).content for at in (before, after))
    assert backend.get(spec, {"Range": f"bytes={middle - 1}-{middle}"}).content == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys, shape",
    [({"quant": "fp8", "block": "1024x1024"}, (1030, 1100)), ({"quant": "int8"}, (2, 1 << 20))],
    ids=str,
)
def test_the_largest_blocks(backend, keys, shape):
    source = {"shape": shape, "dist": "normal"}
    parts = reference_quant.parts(backend.tensor(**source), **keys)
    for part in ("values", "scales"):
        assert backend.get({**source, **keys, "part": part}).content == parts[part].tobytes()


@pytest.mark.parametrize("shape", [(1,), (4099,), (70, 37), (2, 3, 5)], ids=str)
def test_float4_is_the_float32_tensor_rounded_and_packed(backend, shape):
    source = {"dist": "normal", "stddev": 4, "int_scale": 3}
    values = backend.tensor(shape=(*shape[:-1], 2 * shape[-1]), **source)
    spec = {"shape": shape, "dtype": FLOAT4, **source}
    check_slices(backend, spec, reference_quant.float4(values), random.Random(2), 8)
