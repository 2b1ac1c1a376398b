"""What release 1.1 accepted and is now refused: the error's spelling still gives its bytes.

Each digest is the SHA-256 of what that release's `tensorwell` made of the refused input.
"""

import copy
import hashlib
import json
import re

import numpy as np
import pytest
import safetensors.numpy
from checkpoints import arguments, build, cli, contents, post, split_header, with_header, write_json
from harness import query
from messages import TensorRequest
from specs import DECODERS, PROTOBUF, assert_problem

import tensorwell

BYTES = "ab" * 16
NVFP4 = {"shape": [8, 64], "dist": "normal", "quant": "nvfp4"}
WEIGHTS = {"dist": "normal", "stddev": 0.02}
DATASET = {"samples": 4, "per_file": 4, "format": "tar"}
TORCH = {"generator": "torch-cpu", "seed": 5}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def as_protobuf(daemon, spec):
    body = TensorRequest(query=query(spec)).SerializeToString()
    return daemon.request("POST", "/v1/tensor?format=raw", body, PROTOBUF)


# The refused spec, the key at fault, its new value (None leaves it out), and the digest.
SPECS = [
    (
        {"shape": [9], "name": "q", "generator": "torch-cpu"},
        "name",
        None,
        "abaefcbe3a3e40647b0d402d71d81739bcc1f1a4a403c4db275f1752fa4c3e03",
    ),
    (
        {"shape": [9], "name": "q", "generator": "torch-cuda"},
        "name",
        None,
        "d05e1409395523ef25d6a9789e7b58d1c6a3fa873be9af3abb6e0af174641fbd",
    ),
    (
        {"shape": [9], "name": "q", "generator": "jax", "seed": 3},
        "name",
        None,
        "caf63902df28889f6249d9897f4c443ced1243fb61eca40a78f3dd36858e25c1",
    ),
    (
        {"shape": [9], "name": "q", "stream": 1},
        "name",
        None,
        "bd59836cff1dfb64fcc3679bbc7312d5710f0ea84a69e68f87936ffb5a8e52b9",
    ),
    (
        {"shape": [9], "name": "q", "generator": "tensorflow", "stream": 0},
        "name",
        None,
        "36a7c3ed8b58ef2d022e510103a6c47701b87d488eab581606827893dbfee01c",
    ),
    (
        {"shape": [9], "name": "q", "seed_bytes": BYTES},
        "name",
        None,
        "2d75fd9f3c1fa3834c88d941b87fd26a84b50f3adf3a40ecaf7b8362dbeb49af",
    ),
    (
        {"shape": [9], "name": "q", "stream": 1, "dist": "range", "sparsity": 0.5},
        "name",
        None,
        "94454292a9a55a8470aa886c048452ba46284b997d935a323f041430f87ab8a1",
    ),
    (
        NVFP4 | {"stddev": 0.003},
        "global_scale",
        1,
        "b000d7a1a5ea47760e5972b535d8432db57314b8c0635bbf1b1ea0989d5b36f4",
    ),
    (
        NVFP4 | {"stddev": 2000, "part": "scales"},
        "global_scale",
        1,
        "07f3e1433637ae90cba3993b13139e74cb0f3c0f61df862f1da2cae63c86e6a6",
    ),
]


@pytest.mark.parametrize(("spec", "key", "value", "digest"), SPECS, ids=lambda row: str(row)[:70])
def test_specs(daemon, spec, key, value, digest):
    spelling = f"Without {key} the" if value is None else f"With {key}={value} the"
    respelt = {name: each for name, each in (spec | {key: value}).items() if each is not None}
    for decode in DECODERS["query"], DECODERS["json"], as_protobuf:
        refusal = decode(daemon, spec)
        assert refusal.status == 400 and spelling.encode() in refusal.body
        assert sha256(decode(daemon, respelt).content) == digest
    assert spelling in cli("get", *arguments(spec), status=2).stderr.decode()
    assert sha256(cli("get", *arguments(respelt)).stdout) == digest
    with pytest.raises(tensorwell.SpecError, match=spelling):
        tensorwell.tensor(**spec)
    store = ",".join(argument.replace(",", "x") for argument in arguments(spec))
    assert spelling in daemon.request("GET", f"/v1/zarr/{store}/zarr.json").json()["detail"]


def ruled(defaults, rule, own=None):
    return {
        "defaults": {"shape": [4, 128], **defaults},
        "rules": [{"match": "w", **rule}],
        "tensors": {"w": own or {}},
    }


def pair(defaults, own=None, **parts):
    return {"defaults": {"shape": [9], **defaults}, "tensors": {"a": own or {}, "b": {}}, **parts}


# The refused manifest, where the spelling goes, the spelling, and the digest.
MANIFESTS = [
    (
        ruled(WEIGHTS, {"dist": "normal", "mean": 1}),
        "rule",
        '"stddev": 1',
        "ee45ea028ad8da08b4298c97602e378892ef973eade6fbd1408ba3378b55c68a",
    ),
    (
        ruled(WEIGHTS, {}, {"dist": "randn", "mean": 1}),
        "tensors",
        '"stddev": 1',
        "ee45ea028ad8da08b4298c97602e378892ef973eade6fbd1408ba3378b55c68a",
    ),
    (
        ruled(WEIGHTS, {"dist": "constant"}, {"dist": "normal"}),
        "tensors",
        '"stddev": 1',
        "6aa16ab66091d350b22e1829667f19ad214700d673b773009ac279d95e205845",
    ),
    (
        ruled({}, WEIGHTS, {"dist": "normal"}),
        "tensors",
        '"stddev": 1',
        "6aa16ab66091d350b22e1829667f19ad214700d673b773009ac279d95e205845",
    ),
    (
        ruled({"stddev": 0.02}, {"dist": "normal"}),
        "rule",
        '"stddev": 1',
        "6aa16ab66091d350b22e1829667f19ad214700d673b773009ac279d95e205845",
    ),
    (
        ruled(WEIGHTS, {"dist": "truncated_normal"}),
        "rule",
        '"stddev": 1',
        "7e4c7e89a2707b7ddbe71e6e92672d1d43ac160d2b17eb029634db9b8b4e2944",
    ),
    (
        ruled(WEIGHTS | {"mean": 2, "int_scale": 8}, {"dist": "normal"}),
        "rule",
        '"mean": 0, "stddev": 1, "int_scale": -1',
        "6aa16ab66091d350b22e1829667f19ad214700d673b773009ac279d95e205845",
    ),
    (
        ruled({"low": 5, "high": 9}, {"dist": "uniform"}),
        "rule",
        '"low": 0, "high": 1',
        "e589acd69e2c0fab21aba18a5af847a5d743933f38180976b9b9d6b364bef6ba",
    ),
    (
        ruled({"dist": "randint", "high": 9}, {"dist": "randint", "low": 1}),
        "rule",
        '"high": "9223372036854775808"',
        "3f4e37312434daaf03dc54d2c616c735ac2885dd15caa150584fdbac8337a3cb",
    ),
    (
        ruled({"dist": "truncated_normal", "low": 0}, {"dist": "truncated_normal"}),
        "rule",
        '"low": -2, "high": 2',
        "7e4c7e89a2707b7ddbe71e6e92672d1d43ac160d2b17eb029634db9b8b4e2944",
    ),
    (
        ruled({"dist": "bits", "dedup": 2, "dedup_bytes": 64}, {"dist": "bits"}),
        "rule",
        '"dedup": 1',
        "dd7d77568b4602b9c0c7b89d396a33ea741b6bebf645aa1cdd3446ecd1faeb08",
    ),
    (
        ruled(WEIGHTS | {"sparsity": "2:4"}, WEIGHTS),
        "rule",
        '"sparsity": 0',
        "e1d08b7133898db557394f5733a436d36ec444ee8497f8c4b60e69057356208a",
    ),
    (
        ruled({"triangle": "lower", "specials": "nan", "special_rate": 0.5}, {"dist": "uniform"}),
        "rule",
        '"specials": "none", "triangle": "none"',
        "e589acd69e2c0fab21aba18a5af847a5d743933f38180976b9b9d6b364bef6ba",
    ),
    (
        ruled({"quant": "fp8", "block": "1x32"}, {"quant": "fp8", "part": "scales"}),
        "rule",
        '"block": "128x128"',
        "f63c7666946dbdf7ec0a51de91dba7874bf38d38d517a4abe026605fdcf4eb90",
    ),
    (
        ruled({"quant": "nvfp4", "global_scale": 64}, {"quant": "nvfp4"}),
        "rule",
        '"global_scale": 1',
        "ae7c1d516eb90b4bd6982c0d4bf78ed7f3884cd07573419309d1b401db11b6b7",
    ),
    (
        ruled({}, {"part": "scales"}, {"quant": "int4"}),
        "tensors",
        '"part": "values"',
        "6bec3888f8f3adc5632a1e62a8bcc263ec1f0f625908fcebf86cdf741a07ef37",
    ),
    (
        pair(TORCH),
        "tensors",
        '"seed": 5',
        "e7ca87db692ae44763229e6ffb986c71aabb88c838a385ed91390c92e2b6f5b2",
    ),
    (
        pair({"generator": "jax"}, {"seed": 0}),
        "tensors",
        '"seed": 0',
        "4c361f0074838c302634600c104bd496aeca711072f594833223596716fbd6b8",
    ),
    (
        pair({}, rules=[{"match": "*", "generator": "torch-cuda", "seed": -1}]),
        "tensors",
        '"seed": "18446744073709551615"',
        "4acb0d76d334c1a7cf55cea6ee4f97d97b134719b32ea4a268a0b2c0ae213a4a",
    ),
    (
        pair(TORCH, dataset=DATASET),
        "tensors",
        '"seed": 5',
        "41f20dc40eef1f3614572e870c25c56ab43ed473eccd94f8d76c15f6902778ff",
    ),
    (
        pair(WEIGHTS, {"dist": "normal"}, dataset=DATASET),
        "first",
        '"stddev": 1',
        "b8fc7a6efff41398a4ef68920afe8a3f5a27f62fc2979461851f28003c15532b",
    ),
    (
        pair(WEIGHTS, {"dtype": "I64", "data_offsets": [0, 72]}),
        "last rule",
        '{"match": "*"}',
        "759ee511818461a39363317232a6670f75196915e52385f1da4bf00aa3ad7299",
    ),
    (
        pair({}, rules=[{"match_dtype": "f32", "dist": "normal"}]),
        "no rule",
        "this rule",
        "1587a5a1488980d1df6ee8efeb9e8d26ac8bd9ddcd517400cb12ec8d4bb26854",
    ),
]


def respell(manifest, where, spelling):
    manifest = copy.deepcopy(manifest)
    if where == "no rule":
        return manifest | {"rules": []}
    if where == "last rule":
        return manifest | {"rules": [*manifest.get("rules", []), json.loads(spelling)]}
    tensors = list(manifest["tensors"].values())
    for level in {"rule": manifest.get("rules"), "tensors": tensors, "first": tensors[:1]}[where]:
        level.update(json.loads(f"{{{spelling}}}"))
    return manifest


def written(folder):
    """The one file of the manifest."""
    [data] = (data for path, data in contents(folder).items() if not path.startswith("."))
    return data


@pytest.mark.parametrize(
    ("manifest", "where", "spelling", "digest"), MANIFESTS, ids=range(len(MANIFESTS))
)
def test_manifests(daemon, tmp_path, manifest, where, spelling, digest):
    path, out = write_json(tmp_path / "m.json", manifest), tmp_path / "out"
    message = cli("write", path, "-o", out, status=2).stderr.decode()
    assert re.search(rf"With(out)? {re.escape(spelling)} (the|in each|as the last)", message)
    if "dataset" not in manifest:
        assert assert_problem(post(daemon, manifest), 400)["detail"] in message
    cli("write", write_json(path, respell(manifest, where, spelling)), "-o", out)
    assert sha256(written(out)) == digest


def test_a_discarded_key_of_quant_that_the_canonical_url_leaves_out(daemon):
    fp8 = {"quant": "fp8", "dtype": "bfloat16"}
    manifest = ruled(fp8 | {"scale_rounding": "ceil", "scale_dtype": "float32"}, fp8)
    spelling = '"scale_rounding": "nearest", "scale_dtype": "source"'
    assert spelling in assert_problem(post(daemon, manifest), 400, "scale_rounding")["detail"]
    assert build(daemon, respell(manifest, "rule", spelling)) == build(daemon, ruled(fp8, {}))


def test_none_turns_an_inherited_overlay_off(daemon):
    overlays = {"specials": "nan", "special_rate": 0.5, "sparsity": "2:4", "triangle": "lower"}
    off = dict.fromkeys(["specials", "sparsity", "triangle"], "none")
    assert build(daemon, ruled(overlays, off)) == build(daemon, ruled({}, {}))


def write_model(path, name, dtype):
    header = {
        name: {"dtype": dtype, "shape": [1, 8], "data_offsets": [0, 64 if dtype == "I64" else 8]}
    }
    path.write_bytes(with_header(header))
    return path


# The defaults, the model's tensor and its dtype, and the digest.
MODELS = [
    (
        WEIGHTS,
        "embeddings.position_ids",
        "I64",
        "b3c4ecacf66503955dc6007a42233e94ca30f2a5068dd7b89accd9a64e0576de",
    ),
    (
        {},
        "embeddings.position_ids",
        "I64",
        "9ba89160b7a5d92001e47c7be31cfde66843afcad20e92d4eb3b4e328ecb8220",
    ),
    ({}, "attn.masked", "BOOL", "a1c160b94f78478107c7dca722b2e14174f3b2ff48eca5eeea86c3432ffb036d"),
    (
        WEIGHTS,
        "w.scales",
        "F8_E8M0",
        "358d29f363c8c10ac9108756900f83c2458827c8cffdc98b8b3d2d79805795be",
    ),
]


@pytest.mark.parametrize(("defaults", "name", "dtype", "digest"), MODELS, ids=range(len(MODELS)))
def test_like(tmp_path, defaults, name, dtype, digest):
    model = write_model(tmp_path / "real.safetensors", name, dtype)

    def rules(*each):
        return write_json(tmp_path / "m.json", {"defaults": defaults, "rules": each})

    message = cli("checkpoint", rules(), "--like", model, status=2).stderr.decode()
    offered, kept = map(json.loads, re.findall(r"\{.*?\}", message))
    assert name in message and kept == {"match": "*"}
    done = cli("checkpoint", rules(offered), "--like", model)
    assert done.stderr == b""
    if name.endswith("position_ids"):
        assert np.array_equal(safetensors.numpy.load(done.stdout)[name], [range(8)])

    old = tmp_path / "old.safetensors"
    old.write_bytes(cli("checkpoint", rules(kept), "--like", model).stdout)
    assert sha256(old.read_bytes()) == digest
    cli("verify", old, "--manifest", rules())
    cli("verify", old, "--manifest", rules(), "--like", model)


def test_a_model_in_place_of_a_manifest(tmp_path):
    model = write_model(tmp_path / "real.safetensors", "position_ids", "I64")
    assert b"needs a manifest of rules" in cli("checkpoint", model, status=2).stderr


def test_like_with_one_seed_and_no_stream(tmp_path):
    old = tmp_path / "old.safetensors"
    manifest = respell(pair(TORCH), "tensors", '"seed": 5')
    old.write_bytes(cli("checkpoint", write_json(tmp_path / "m.json", manifest)).stdout)
    rules = write_json(tmp_path / "rules.json", {"defaults": TORCH})
    assert b"same numbers" in cli("checkpoint", rules, "--like", old, status=2).stderr
    cli("verify", old, "--manifest", rules)


# What is still accepted


@pytest.mark.parametrize(
    "keys",
    [
        "shape=9&name=q&stream=1&format=safetensors",
        f"shape=9&name=q&seed_bytes={BYTES}&format=safetensors",
        "shape=9&name=q&generator=jax&format=safetensors",
        "shape=9&name=q&stream=1&dist=range",
        "shape=8,64&dist=normal&stddev=0.003&quant=nvfp4&global_scale=1",
    ],
)
def test_a_label_or_a_stated_scale_and_its_canonical_url(daemon, keys):
    reply = daemon.get(keys)
    assert daemon.request("GET", reply.headers["Content-Location"]).content == reply.content


@pytest.mark.parametrize("keys", ["name=q", "stream=1", "generator=jax"])
def test_a_canonical_url_of_safetensors_in_another_format(daemon, keys):
    url = daemon.canonical_url(f"shape=9&{keys}&format=safetensors")
    raw = daemon.request("GET", url.removesuffix("&format=safetensors"))
    assert raw.content == daemon.get(f"shape=9&{keys}").content


def test_a_name_picks_the_tensor_to_verify(daemon, tmp_path):
    file = tmp_path / "x.safetensors"
    file.write_bytes(build(daemon, respell(pair(TORCH), "tensors", '"seed": 5')))
    cli("verify", file, "name=b", *arguments(TORCH))


@pytest.mark.parametrize(
    "manifest",
    [
        ruled(WEIGHTS, {"dist": "constant", "value": 1}),
        ruled(WEIGHTS | {"sparsity": 0.5, "int_scale": 8}, {"dist": "uniform"}),
        ruled(WEIGHTS | {"mean": 0, "int_scale": -1}, {"dist": "normal", "stddev": 1}),
        ruled(WEIGHTS, {"dist": "normal"}, {"stddev": 3}),
        ruled({"low": -1, "high": 1}, {"dist": "randint", "high": 1000}),
        ruled({"dist": "randint", "high": 1000}, {"dist": "permutation"}),
        ruled({"dist": "exponential", "rate": 3}, {"dist": "poisson"}),
        ruled({"quant": "fp8", "block": "1x32", "part": "scales"}, {"quant": "int4"}),
        ruled({"quant": "fp8", "part": "scales"}, {"quant": "none"}),
        pair(TORCH, {"seed": 6}),
        pair(TORCH, {"source": "b"}),
        pair(TORCH, {"generator": "jax"}),
        pair(TORCH, {"shape": [0]}),
        pair(TORCH, rules=[{"match": "a", "seed": 6}]),
        pair({"generator": "torch-cuda"}, {"philox_offset": 4}),
    ],
    ids=str,
)
def test_inheritance_that_misleads_nobody(daemon, manifest):
    assert split_header(build(daemon, manifest))[0].keys() == manifest["tensors"].keys()
