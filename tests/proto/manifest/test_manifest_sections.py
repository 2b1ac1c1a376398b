"""A manifest's shard_size and metadata, a rule's match_dtype, and a tensor's source and stored."""

import fnmatch
import json
import random
import struct

import numpy as np
import pytest
import safetensors
from back_ends import BACK_ENDS, daemon_on
from checkpoints import (
    MIXED,
    STORED_NAMES,
    assert_holds,
    build,
    cli,
    contents,
    post,
    split_header,
    with_header,
    write_json,
)
from harness import Daemon
from specs import assert_problem

FOUR = {"defaults": {"shape": [25], "seed": 3}, "tensors": dict.fromkeys("abcd", {})}
WEIGHT = {"shape": [4, 128], "dtype": "bfloat16", "dist": "normal", "quant": "int4"}
PARTS = {
    "defaults": WEIGHT,
    "tensors": {
        "packed": {"source": "w.weight", "stored": {"dtype": "int32", "shape": [4, 16]}},
        "scale": {"source": "w.weight", "part": "scales"},
        "a.byte": {"shape": 3, "dtype": "uint8", "dist": "bits", "quant": "none"},
    },
}


def metadata_of(file):
    return json.loads(file[8 : 8 + struct.unpack("<Q", file[:8])[0]])["__metadata__"]


def written(tmp_path, manifest, *flags):
    """The files that `checkpoint` writes into a new folder."""
    folder = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
    folder.mkdir()
    cli("checkpoint", "-", "-o", folder, *flags, input=json.dumps(manifest).encode())
    return contents(folder)


@pytest.mark.parametrize("size", [200, 200.0, "200", " 0.2 kB", "2e2"])
def test_shard_size_is_the_flag(tmp_path, size):
    want = written(tmp_path, FOUR, "--shard-size", 200)
    assert len(want) == 3
    assert written(tmp_path, FOUR | {"shard_size": size}) == want


def test_the_flag_and_a_pipe_outrank_shard_size(daemon, tmp_path):
    sharded, whole = FOUR | {"Shard_Size": 200}, build(daemon, FOUR)
    assert len(written(tmp_path, sharded, "--shard-size", 100)) == 5
    assert written(tmp_path, sharded, "--shard-size", 0) == {"model.safetensors": whole}
    assert written(tmp_path, FOUR | {"shard_size": None}) == {"model.safetensors": whole}
    for output in ([], ["-o", "-"], ["-o", "/dev/stdout"]):
        assert cli("checkpoint", "-", *output, input=json.dumps(sharded).encode()).stdout == whole
    assert build(daemon, sharded) == whole


def test_metadata_is_in_every_header_whatever_its_order(daemon, tmp_path):
    metadata = {"z": 'a "b"\n\\', "": "", "é": "\U0001f600", "Format": "x"}
    files = written(tmp_path, FOUR | {"metadata": metadata, "shard_size": 200})
    for name in files.keys() - {"model.safetensors.index.json"}:
        assert metadata_of(files[name]) == {"format": "pt"} | metadata
        assert len(safetensors.deserialize(files[name])) == 2
    turned = dict(reversed(metadata.items())) | {"absent": None}
    one, other = (post(daemon, FOUR | {"metadata": each}) for each in (metadata, turned))
    assert (one.content, one.headers["ETag"]) == (other.content, other.headers["ETag"])
    assert list(metadata_of(one.content)) == ["format", "", "Format", "z", "é"]
    assert one.headers["ETag"] != post(daemon, FOUR).headers["ETag"]


def test_the_format_is_pt_unless_the_metadata_says(daemon):
    for same in ({}, None, {"format": "pt"}):
        assert build(daemon, MIXED | {"metadata": same}) == build(daemon, MIXED)
    assert metadata_of(build(daemon, FOUR | {"metadata": {"format": "mlx"}})) == {"format": "mlx"}


def test_metadata_has_limits(daemon, tmp_path):
    assert_problem(post(daemon, FOUR | {"metadata": {"a": "x" * (8 << 20)}}), 400, "metadata")
    tensors = {str(k): {} for k in range(300)}
    manifest = FOUR | {"tensors": tensors, "metadata": {"a": "x" * (1 << 20)}, "shard_size": 1}
    done = cli("checkpoint", "-", "-o", tmp_path, input=json.dumps(manifest).encode(), status=2)
    assert b"300 shards" in done.stderr


def test_the_first_rule_that_matches_both_name_and_dtype_wins(daemon):
    rng = random.Random(15)
    dtypes = [name for name in STORED_NAMES if name != "bool"]
    for _ in range(20):
        tensors = {
            rng.choice("ab") + str(k): {"shape": 8, "dtype": rng.choice(dtypes)} for k in range(20)
        }
        rules = [
            {
                "match": rng.choice(["a*", "*1*", "b?", "zzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzz*"]),
                "match_dtype": rng.choice(["int*", "*int*", "*16", "float??", "[bc]*", "bool"]),
                "seed": k + 1,
            }
            for k in range(12)
        ]
        for rule in rules:
            rule.pop(rng.choice(["match", "match_dtype", "", ""]), None)
        explicit = {}
        for name, keys in tensors.items():
            seeds = (
                rule["seed"]
                for rule in rules
                if fnmatch.fnmatchcase(name, rule.get("match", "*"))
                and fnmatch.fnmatchcase(keys["dtype"], rule.get("match_dtype", "*"))
            )
            explicit[name] = keys | {"seed": next(seeds, 0)}
        got = build(daemon, {"rules": rules, "tensors": tensors})
        assert got == build(daemon, {"tensors": explicit})


@pytest.mark.parametrize(
    ("defaults", "own", "dtype"),
    [
        ({}, {}, "float32"),
        ({"dtype": "bf16"}, {}, "bfloat16"),
        ({"dtype": "bf16"}, {"dtype": "half"}, "float16"),
        ({}, {"dist": "randint", "high": 9}, "int64"),
        ({"dist": "permutation"}, {}, "int64"),
        ({"dist": "permutation"}, {"dist": "normal"}, "float32"),
    ],
)
def test_match_dtype_sees_the_dtype_before_any_rule(daemon, defaults, own, dtype):
    rules = [{"match_dtype": "float64", "dtype": "float64"}, {"match_dtype": dtype, "seed": 7}]
    manifest = {"defaults": defaults | {"shape": 9}}
    got = build(daemon, manifest | {"rules": rules, "tensors": {"w": own}})
    assert got == build(daemon, manifest | {"tensors": {"w": own | {"seed": 7}}})


def test_match_dtype_with_like(daemon, tmp_path):
    header = {
        "ids": {"dtype": "I64", "shape": [2], "data_offsets": [0, 16]},
        "w": {"dtype": "BF16", "shape": [2], "data_offsets": [16, 20]},
    }
    model = tmp_path / "real.safetensors"
    model.write_bytes(with_header(header, bytes(20)))
    rules = [{"match_dtype": "*int*", "dist": "range"}, {"match_dtype": "float16", "seed": 1}]
    done = cli("checkpoint", write_json(tmp_path / "m.json", {"rules": rules}), "--like", model)
    ids, w = {"shape": 2, "dtype": "int64", "dist": "range"}, {"shape": 2, "dtype": "bfloat16"}
    assert_holds(daemon, done.stdout, {"ids": ids, "w": w})
    (warning,) = done.stderr.decode().splitlines()
    assert "rule 2: '*' with match_dtype 'float16' matches no tensor" in warning


def test_parts_of_one_source_under_other_names_dtypes_and_shapes(daemon):
    file = build(daemon, PARTS)
    loaded = dict(safetensors.deserialize(file))
    assert (loaded["packed"]["dtype"], loaded["packed"]["shape"]) == ("I32", [4, 16])
    source = WEIGHT | {"name": "w.weight"}
    assert bytes(loaded["packed"]["data"]) == daemon.get(source).content
    assert bytes(loaded["scale"]["data"]) == daemon.get(source | {"part": "scales"}).content
    assert list(split_header(file)[0]) == ["packed", "scale", "a.byte"]  # so each is aligned


def test_rules_and_messages_go_by_a_tensors_own_name(daemon):
    rules = [{"match": "from", "seed": 1}, {"match": "own", "seed": 2}]
    keys = {"shape": 4, "dtype": "int32", "dist": "normal", "stddev": 0.01}
    manifest = {"rules": rules, "tensors": {"own": keys | {"source": "from"}}}
    done = cli("checkpoint", "-", input=json.dumps(manifest).encode())
    assert b"rule 1: 'from'" in done.stderr and b"tensor 'own'" in done.stderr
    manifest["tensors"]["own"] = {"shape": 4, "source": "from"}
    assert build(daemon, manifest)[-16:] == daemon.get("shape=4&seed=2&name=from").content


@pytest.mark.parametrize(
    ("dtype", "stored", "declared"),
    [
        ("float32", {}, ("F32", [2, 4])),
        ("float32", {"dtype": "int32", "shape": None}, ("I32", [2, 4])),
        ("float32", {" Shape": "8"}, ("F32", [8])),
        ("uint8", {"dtype": "int64", "shape": []}, ("I64", [])),
        ("uint8", {"dtype": "float4_e2m1fn_x2"}, ("F4", [2, 8])),
        ("complex128", {"dtype": "float64", "shape": [2, 4, 2]}, ("F64", [2, 4, 2])),
    ],
)
def test_stored_changes_the_header_alone(daemon, dtype, stored, declared):
    spec = {"shape": [2, 4], "dtype": dtype}
    file = build(daemon, {"tensors": {"w": spec | {"stored": stored}}})
    header, start = split_header(file)
    assert (header["w"]["dtype"], header["w"]["shape"]) == declared
    assert file[start:] == daemon.get(spec | {"name": "w"}).content


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_transposed_swaps_the_last_two_axes(back_end):
    specs = [
        {"shape": shape, "dtype": "bfloat16", "dist": dist}
        for shape in ([3, 70, 33], [64, 64], [2, 1, 5], [2, 0, 3], [2, 700, 900])
        for dist in ("normal", "uniform", "identity", "exponential")
    ]
    specs.append({"shape": [4, 8], "dtype": "bfloat16", "dist": "permutation"})
    with daemon_on(back_end) as daemon:
        for spec in specs:
            file = build(daemon, {"tensors": {"w": spec | {"transposed": True}}})
            header, start = split_header(file)
            whole = np.frombuffer(daemon.get(spec | {"name": "w"}).content, np.uint16)
            expected = whole.reshape(spec["shape"]).swapaxes(-1, -2)
            assert header["w"]["shape"] == list(expected.shape)
            assert file[start:] == expected.tobytes()


def test_a_transposed_square_is_another_file(tmp_path):
    for name, is_transposed in ("a", False), ("b", True):
        write_json(tmp_path / f"{name}.json", own(shape=[4, 4], transposed=is_transposed))
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        a, b = (daemon.request("GET", f"/v1/s3/{name}/model.safetensors") for name in "ab")
    assert a.headers["ETag"] != b.headers["ETag"]
    cli("verify", "-", "--manifest", tmp_path / "b.json", input=b.content)
    cli("verify", "-", "--manifest", tmp_path / "b.json", input=a.content, status=1)


def test_verify_expects_what_is_stored(daemon, tmp_path):
    manifest, file = write_json(tmp_path / "m.json", PARTS), build(daemon, PARTS)
    cli("verify", "-", "--manifest", manifest, input=file)
    damaged = bytearray(file)
    damaged[split_header(file)[1] + 5] ^= 1
    assert b"packed" in cli("verify", "-", "--manifest", manifest, input=damaged, status=1).stdout
    plain = build(
        daemon, PARTS | {"tensors": PARTS["tensors"] | {"packed": {"source": "w.weight"}}}
    )
    done = cli("verify", "-", "--manifest", manifest, input=plain, status=1)
    assert b"expected int32 [4, 16], found uint8" in done.stdout


def test_verify_expects_the_metadata(daemon, tmp_path):
    manifest = write_json(tmp_path / "m.json", FOUR | {"metadata": {"step": "7"}})
    more = build(daemon, FOUR | {"metadata": {"step": "7", "other": ""}})
    cli("verify", "-", "--manifest", manifest, input=more)
    for metadata in ({}, {"step": "8"}):
        file = build(daemon, FOUR | {"metadata": metadata})
        done = cli("verify", "-", "--manifest", manifest, input=file, status=1)
        assert b"'step' as '7'" in done.stdout


def own(**keys):
    return {"tensors": {"w": {"shape": [2, 4], **keys}}}


@pytest.mark.parametrize(
    ("manifest", "field", "words"),
    [
        ({"shard_size": -1}, "shard_size", "not a size"),
        ({"shard_size": 1.5}, "shard_size", "not a size"),
        ({"shard_size": "5 apples"}, "shard_size", "not a size"),
        ({"shard_size": True}, "shard_size", "number of bytes"),
        ({"shard_size": 1, "SHARD_SIZE": 2}, "shard_size", "twice"),
        ({"shard-size": 1}, "shard-size", "shard_size"),
        ({"metadata": ["a"]}, "metadata", "object of strings"),
        ({"metadata": {"step": 7}}, "metadata", "'step' must be a string"),
        ({"rules": [{"seed": 1}]}, "match", "match_dtype"),
        ({"rules": [{"match_dtype": ["int8"]}]}, "match_dtype", "rule 1"),
        ({"rules": [{"match": "*", "source": "w"}]}, "source", "own keys"),
        ({"defaults": {"stored": {}}}, "stored", "own keys"),
        (own(match_dtype="*"), "match_dtype", "for a rule"),
        (own(source=""), "source", "1 to 1024"),
        (own(source="n" * 1025), "source", "1 to 1024"),
        (own(source=5), "source", "a name"),
        (own(source="v", stream=1), "source", "only one"),
        (own(stored="int32"), "stored", "an object"),
        (own(stored={"dtype": "int8"}), "stored", "int8 [2, 4] does not have the 32 bytes"),
        (own(stored={"shape": [1 << 62, 4, 2]}), "stored", "32 bytes"),
        (own(stored={"dtype": "complex128", "shape": 2}), "stored", "no complex128"),
        (own(stored={"dtype": "wide"}), "stored", "wide"),
        (own(stored={"seed": 1}), "stored", "dtype, shape"),
        (own(transposed="yes"), "transposed", "true or false"),
        (own(transposed=True, shape=8), "transposed", "two axes"),
        (own(transposed=True, slice="1:"), "transposed", "no slice"),
        (own(transposed=True, quant="fp8"), "transposed", "no quant"),
        (own(transposed=True, triangle="lower"), "transposed", "overlay"),
        (own(transposed=True, generator="jax", seed=1), "transposed", "philox"),
        ({"defaults": {"transposed": True}}, "transposed", "own keys"),
    ],
)
def test_mistakes(daemon, manifest, field, words):
    assert words in assert_problem(post(daemon, FOUR | manifest), 400, field)["detail"]
