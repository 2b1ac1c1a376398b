"""Lists, words, narrow dtypes and quantised parts through every decoder, format and command."""

import io
import json
from urllib.parse import quote

import numpy as np
import pytest
from checkpoints import arguments, build, cli, post, split_header, with_header, write_json
from harness import query
from messages import Tensor, TensorRequest
from specs import DECODERS, JSON, PROTOBUF, assert_problem

PAIRS = "float4_e2m1fn_x2"
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
SOURCE = {"shape": [6, 256], "dist": "normal", "seed": 4}
SPECS = [
    {"shape": [5, 7], "dist": "permutation", "low": -3, "high": 2**40},
    {"shape": [5, 3], "dist": "categorical", "weights": [1, 0, 2.5, 1e-3], "distinct": True},
    {"shape": [5, 8], "dist": "zipf", "high": 64, "exponent": 1.2, "distinct": False},
    {"shape": [5, 7], "dist": "poisson", "rate": 30},
    {"shape": [5, 7], "dist": "binomial", "trials": 90, "p": 0.3, "dtype": "uint8"},
    {"shape": [5, 7], "dist": "gamma", "alpha": 0.5, "rate": 2, "dtype": "bfloat16"},
    {"shape": [5, 7], "dist": "beta", "alpha": 2, "beta": 3, "dtype": "float64"},
    {"shape": [5, 7], "dist": "student_t", "df": 3, "dtype": "float8_e4m3fnuz"},
    {"shape": [5, 7], "dist": "linspace", "start": 0.1, "stop": -7},
    {"shape": [5, 7], "dist": "list", "values": [-0.0, 0.1, 1e30, "nan"]},
    {"shape": [5, 7], "dist": "list", "values": [-(2**63), 2**63 - 1], "dtype": "int64"},
    {"shape": [5, 8], "specials": ["nan", "-inf", -0.0, 0], "special_rate": 0.4},
    {"shape": [5, 8], "sparsity": "2:4", "triangle": "upper", "dtype": "float8_e5m2fnuz"},
    {"shape": [5, 8], "sparsity": 0.3, "dtype": PAIRS, "low": -6, "high": 6},
    {"shape": [5, 7], "dtype": "float8_e8m0fnu"},
    {"shape": [9, 999], "dist": "bits", "dtype": "uint8", "compress": 2.5, "dedup": 2},
    {**SOURCE, "quant": "mxfp4"},
    {**SOURCE, "quant": "mxfp8", "part": "swizzled_scales"},
    {**SOURCE, "quant": "nvfp4", "part": "scales", "global_scale": 256},
    {**SOURCE, "quant": "fp8", "part": "dequantized", "block": "4x100", "dtype": "bfloat16"},
    {**SOURCE, "quant": "int8", "part": "scales", "block": "row", "dtype": "float16"},
    {**SOURCE, "quant": "int4"},
    {**SOURCE, "quant": "nvfp4", "global_scale": "auto"},
    {**SOURCE, "quant": "mxfp4", "scale_rounding": "ceil"},
    {**SOURCE, "quant": "fp8", "part": "scales", "dtype": "bfloat16", "scale_dtype": "float32"},
    {**SOURCE, "shape": [3, 5, 64], "quant": "nvfp4", "part": "swizzled_scales"},
]
each_spec = pytest.mark.parametrize("spec", SPECS, ids=lambda spec: query(spec)[12:70])


def unpack(data):
    codes = np.frombuffer(data, np.uint8)
    return E2M1[np.stack([codes & 15, codes >> 4], -1)]


@each_spec
def test_every_decoder_and_the_canonical_url_agree(daemon, standin, spec):
    want = daemon.get(spec)
    message = TensorRequest(query=query(spec)).SerializeToString()
    replies = [
        DECODERS["form"](daemon, spec),
        DECODERS["json"](daemon, spec),
        daemon.request("POST", "/v1/tensor", message, PROTOBUF),
        daemon.request("GET", want.headers["Content-Location"]),
        standin.get(spec),
    ]
    for reply in replies:
        assert reply.content == want.content
        for header in "Content-Location", "ETag", "Tensor-Shape", "Tensor-Dtype":
            assert reply.headers[header] == want.headers[header]
    assert cli("get", *arguments(spec), "-o", "-").stdout == want.content
    assert "Tensor-Warning" not in want.headers


@pytest.mark.slow
@each_spec
def test_each_file_verifies_until_a_bit_flips(daemon, tmp_path, spec):
    raw = daemon.get(spec)
    packed = Tensor.FromString(daemon.get({**spec, "format": "protobuf"}).content)
    assert (tuple(packed.shape), packed.data) == (raw.shape, raw.content)
    assert packed.dtype == raw.headers["Tensor-Dtype"]
    for name in "x.bin", "x.npy", "x.safetensors":
        path = tmp_path / name
        cli("get", *arguments(spec), "-o", path)
        file = bytearray(path.read_bytes())
        assert file.endswith(raw.content)
        cli("verify", path, *arguments(spec))
        file[-1] ^= 1
        path.write_bytes(file)
        report = cli("verify", path, *arguments(spec), "--json", status=1)
        assert json.loads(report.stdout)["findings"][0]["differing"] == 1


@each_spec
def test_zarr_chunks_are_parts_of_the_whole(daemon, spec):
    whole = daemon.get(spec)
    shape = list(whole.shape)
    elements = np.frombuffer(whole.content, np.uint8).reshape(*shape, -1)
    chunk = [(extent + 1) // 2 for extent in shape]
    keys = {**spec, "shape": "x".join(map(str, spec["shape"])), "chunks": "x".join(map(str, chunk))}
    path = ",".join(
        f"{key}={quote(';'.join(map(str, value)) if isinstance(value, list) else str(value))}"
        for key, value in keys.items()
    )
    about = json.loads(daemon.request("GET", f"/v1/zarr/{path}/tensor/zarr.json").content)
    assert about["shape"] == shape
    assert about["data_type"] == whole.headers["Tensor-Dtype"].replace(PAIRS, "uint8")
    index = [0] * (len(shape) - 1) + [int(shape[-1] > 1)]
    got = daemon.request("GET", f"/v1/zarr/{path}/tensor/c/{'/'.join(map(str, index))}").content
    want = elements[tuple(slice(k * n, k * n + n) for k, n in zip(index, chunk, strict=True))]
    padded = np.frombuffer(got, np.uint8).reshape(*chunk, -1)
    assert np.array_equal(padded[..., : want.shape[-2], :], want)


def test_a_checkpoint_holds_them_all_and_is_a_model_for_like(daemon, tmp_path):
    tensors = {f"t{k}": spec for k, spec in enumerate(SPECS)}
    file = build(daemon, {"tensors": tensors})
    header, start = split_header(file)
    for name, spec in tensors.items():
        begin, end = header[name]["data_offsets"]
        assert file[start + begin : start + end] == daemon.get({**spec, "name": name}).content
    stored = {entry["dtype"] for entry in header.values()}
    assert stored >= {"F4", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"}

    model, twin = tmp_path / "model.safetensors", tmp_path / "twin.safetensors"
    model.write_bytes(file)
    cli("verify", model, "--manifest", write_json(tmp_path / "m.json", {"tensors": tensors}))
    rules = {"rules": [{"match": "*"}]}
    cli("checkpoint", write_json(tmp_path / "rules.json", rules), "--like", model, "-o", twin)
    assert split_header(twin.read_bytes())[0] == header
    assert build(daemon, rules | {"tensors": header}) == twin.read_bytes()


def test_pairs_in_each_format(daemon, tmp_path):
    spec = {"shape": [2, 3], "dtype": PAIRS, "dist": "normal", "stddev": 3}
    raw = daemon.get(spec).content
    array = np.load(io.BytesIO(daemon.get({**spec, "format": "npy"}).content))
    assert (array.dtype, array.shape, array.tobytes()) == (np.uint8, (2, 3), raw)
    entry = split_header(daemon.get({**spec, "format": "safetensors"}).content)[0]["tensor"]
    assert (entry["dtype"], entry["shape"]) == ("F4", [2, 6])
    text = json.loads(daemon.get({**spec, "format": "json"}).content)
    assert np.array(text["data"]).tobytes() == unpack(raw).tobytes()
    assert_problem(daemon.get({**spec, "slice": "0,0", "format": "safetensors"}), 400, "slice")
    assert "quant=mxfp4" in assert_problem(daemon.get("shape=4&dtype=fp4"), 400, "dtype")["detail"]

    path = tmp_path / "x.safetensors"
    cli("get", *arguments(spec), "-o", path)
    cli("verify", path, "dist=normal", "stddev=3")


def test_half_a_pair_in_a_header_is_refused(daemon, tmp_path):
    header = {"w": {"dtype": "F4", "shape": [2, 3], "data_offsets": [0, 3]}}
    assert_problem(post(daemon, {"tensors": header}), 400, "shape")
    path = tmp_path / "odd.safetensors"
    path.write_bytes(with_header(header, bytes(3)))
    assert b"must be even" in cli("checkpoint", path, "-o", tmp_path / "x", status=2).stderr


def test_verify_measures_narrow_types_by_their_own_codes(tmp_path):
    def report(dtype, value, found, *more, status=1):
        path = tmp_path / "x.bin"
        path.write_bytes(bytes([found]))
        spec = "shape=1", f"dtype={dtype}", "dist=constant", f"value={value}"
        done = cli("verify", path, *spec, "--json", *more, status=status)
        return json.loads(done.stdout)["findings"][0]

    assert report("e8m0", 1, 128)["largest"]["ulps"] == 1
    assert report("e8m0", 1, 255)["non_finite"]["found"] == 1
    assert report("e4m3fnuz", 1, 0x80)["non_finite"]["found"] == 1
    assert report("e4m3fnuz", 1, 0x7F)["non_finite"]["found"] == 0
    assert report(PAIRS, 1, 0x52)["largest"]["absolute"] == 2
    assert report(PAIRS, 1, 0x32, "--atol", 0.5, status=0)["differing"] == 0


def test_verify_needs_the_source_of_a_part(tmp_path):
    path = tmp_path / "x.safetensors"
    cli("get", "shape=2,64", "quant=mxfp4", "-o", path)
    assert b"of the source" in cli("verify", path, "quant=mxfp4", status=2).stderr


@pytest.mark.parametrize(
    ("keys", "field", "cause"),
    [
        ({"dist": "categorical", "weights": []}, "weights", "empty"),
        ({"dist": "categorical", "weights": [1] * 257}, "weights", "at most 256"),
        ({"dist": "categorical", "weights": [[1]]}, "weights", "each item"),
        ({"dist": "zipf", "high": 9, "distinct": []}, "distinct", "true or false"),
        ({"quant": "fp8", "block": 128}, "block", "128x128"),
    ],
)
def test_mistakes_in_json_name_their_cause(daemon, keys, field, cause):
    reply = daemon.request("POST", "/v1/tensor", json.dumps({"shape": [4, 8], **keys}), JSON)
    assert cause in assert_problem(reply, 400, field)["detail"]


def test_the_longest_list_travels_both_ways(daemon):
    values = (-np.random.default_rng(1).random(256) * 1e-300).tolist()
    reply = daemon.get({"shape": 256, "dtype": "float64", "dist": "list", "values": values})
    assert reply.array().tolist() == values
    assert daemon.request("GET", reply.headers["Content-Location"]).content == reply.content


@pytest.mark.parametrize(
    ("spec", "chunks"),
    [
        ("shape=300x300,quant=fp8", [300, 300]),
        ("shape=7168x18432,quant=fp8", [896, 18432]),
        ("shape=1000000x1000000,quant=fp8,part=dequantized", [128, 32384]),
        ("shape=9x1024x4096,quant=int8,block=1024x1024,part=dequantized", [1, 1024, 4096]),
        ("shape=50000003,quant=int8,block=1x1000", [16667000]),
        ("shape=4x60000000,quant=int4,block=2x3", [2, 7500000]),
        ("shape=1000000x4096,quant=mxfp4", [8131, 2048]),  # as for any tensor of bytes
        ("shape=1000000x4096,quant=mxfp4,part=scales", [125000, 128]),  # the same
        ("shape=1000000x1000000,quant=fp8,part=scales", [4, 7813]),
        ("shape=1000000x1048576,quant=int8,part=scales", [512, 1]),
        ("shape=0x0,quant=fp8", [1, 1]),
    ],
)
def test_default_chunks_of_parts_hold_a_bounded_number_of_whole_blocks(daemon, spec, chunks):
    about = json.loads(daemon.request("GET", f"/v1/zarr/{spec}/tensor/zarr.json").content)
    assert about["chunk_grid"]["configuration"]["chunk_shape"] == chunks


def test_commas_in_a_zarr_list_get_the_remedy(daemon):
    reply = daemon.request("GET", "/v1/zarr/shape=4,dist=categorical,weights=1,2/zarr.json")
    assert "weights=5;1;1" in assert_problem(reply, 400)["detail"]


def test_overlays_follow_dist_and_parts_follow_quant(daemon):
    shape = {"shape": [4, 128]}
    defaults = {"dist": "normal", "sparsity": 0.5, "quant": "fp8", "block": "2x2", "part": "scales"}
    own = {
        "inherits": {},
        "own_dist": {"dist": "uniform"},
        "own_part": {"part": "values"},
        "own_quant": {"quant": "mxfp4"},
        "plain": {"quant": "none"},
    }
    resolved = {
        "inherits": defaults,
        "own_dist": {"dist": "uniform", "quant": "fp8", "block": "2x2", "part": "scales"},
        "own_part": {**defaults, "part": "values"},
        "own_quant": {"dist": "normal", "sparsity": 0.5, "quant": "mxfp4"},
        "plain": {"dist": "normal", "sparsity": 0.5},
    }
    assert build(daemon, {"defaults": {**shape, **defaults}, "tensors": own}) == build(
        daemon, {"defaults": shape, "tensors": resolved}
    )


def test_the_keys_of_scales_follow_quant(daemon):
    source = {"shape": [4, 128], "dtype": "bfloat16", "dist": "normal"}
    fp8 = {"quant": "fp8", "part": "scales", "scale_rounding": "ceil", "scale_dtype": "float32"}
    own = {
        "inherits": {},
        "undoes": {"scale_rounding": "nearest", "scale_dtype": "source"},
        "own_quant": {"quant": "mxfp4"},
    }
    resolved = {**own, "inherits": fp8, "undoes": {"quant": "fp8", "part": "scales"}}
    assert build(daemon, {"defaults": source | fp8, "tensors": own}) == build(
        daemon, {"defaults": source, "tensors": resolved}
    )


def test_an_inherited_auto_is_fitted_to_each_tensor(daemon):
    defaults = {"shape": 64, "dist": "normal", "quant": "nvfp4", "global_scale": "auto"}
    own = {"wide": {}, "narrow": {"stddev": 0.003}}
    resolved = {"wide": {"global_scale": 2**8}, "narrow": {"stddev": 0.003, "global_scale": 2**16}}
    assert build(daemon, {"defaults": defaults, "tensors": own}) == build(
        daemon, {"defaults": defaults, "tensors": resolved}
    )


def test_a_list_is_inherited(daemon):
    keys = {"shape": [9], "dist": "categorical", "weights": [1, 0, 3]}
    assert build(daemon, {"defaults": keys, "tensors": {"a": {}}}) == build(
        daemon, {"tensors": {"a": keys}}
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("dtype=e8m0&dist=normal", "negative"),
        (f"dtype={PAIRS}&dist=normal&stddev=0.02", "round to 0"),
        (f"dtype={PAIRS}&dist=normal&stddev=100", "become 6"),
        ("dtype=f16&dist=student_t&df=3&stddev=1e-9", "round to 0"),
        ("dtype=bf16&dist=linspace&start=1000&stop=1001", "round to 1000"),
        ("quant=nvfp4&dist=normal&stddev=0.001&global_scale=1", "become zeros"),
        ("quant=nvfp4&dist=normal&global_scale=0.0015", "become zeros"),
        ("quant=nvfp4&dist=normal&global_scale=10000", "clip"),
    ],
)
def test_probable_mistakes_are_warned_of(daemon, keys, words):
    assert words in daemon.get(f"shape=16&{keys}").headers["Tensor-Warning"]


@pytest.mark.parametrize(
    "keys",
    [
        "stddev=0.02",
        "stddev=0.001&global_scale=5e5",
        "stddev=0.001&global_scale=auto",
        "stddev=500",
    ],
)
def test_a_global_scale_that_fits_gets_no_warning(daemon, keys):
    reply = daemon.get(f"shape=16&quant=nvfp4&dist=normal&{keys}")
    assert reply.status == 200
    assert "Tensor-Warning" not in reply.headers
