"""`tensorwell checkpoint`."""

import json

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from checkpoints import (
    LLAMA,
    LLAMA_CONFIG,
    MIXED,
    assert_holds,
    assert_same,
    build,
    cli,
    names,
    split_header,
    write_json,
)

REAL = {
    "embed": np.ones((30, 8), np.float16),
    "norm": np.ones(8, np.float32),
    "ids": np.ones((1, 6), np.int8),
    "steps": np.ones((), np.int64),
}
RULES = {
    "defaults": {"dist": "normal", "seed": 2},
    "rules": [{"match": "ids", "dist": "range"}, {"match": "*"}],
}


def real_specs(**keys):
    return {
        name: {"shape": array.shape, "dtype": array.dtype.name, **keys}
        for name, array in REAL.items()
    }


def ruled_specs():
    specs = real_specs(dist="normal", seed=2)
    return specs | {"ids": specs["ids"] | {"dist": "range"}}


def test_like_needs_only_the_header(daemon, tmp_path):
    file = safetensors.numpy.save(REAL, {"author": "someone"})
    real, rules = tmp_path / "real.safetensors", write_json(tmp_path / "rules.json", RULES)
    real.write_bytes(file[: split_header(file)[1]])
    made = cli("checkpoint", rules, "--like", real).stdout
    assert_holds(daemon, made, ruled_specs())
    assert cli("checkpoint", rules, "--like", "-", input=file).stdout == made
    floats = ["embed", "norm"]
    safetensors.numpy.save_file({name: REAL[name] for name in floats}, real)
    specs = {name: real_specs()[name] for name in floats}
    assert_holds(daemon, cli("checkpoint", real).stdout, specs)


@pytest.mark.parametrize("key", ["tensors", "Tensors"])
def test_like_keeps_the_manifests_own_tensors(daemon, tmp_path, key):
    safetensors.numpy.save_file(REAL, real := tmp_path / "real.safetensors")
    own = {"norm": {"shape": [3]}, "more": {"shape": [2]}}
    rules = write_json(
        tmp_path / "rules.json", {key: own | {"steps": None}, "rules": [{"match": "*"}]}
    )
    specs = real_specs() | own
    del specs["steps"]
    assert_holds(daemon, cli("checkpoint", rules, "--like", real).stdout, specs)


def test_like_an_index(daemon, tmp_path):
    shards = {"embed": "one.safetensors", "ids": "one.safetensors"}
    shards |= {"norm": "two.safetensors", "steps": "two.safetensors"}
    for file in set(shards.values()):
        part = {name: REAL[name] for name in shards if shards[name] == file}
        safetensors.numpy.save_file(part, tmp_path / file)
    index = write_json(tmp_path / "model.safetensors.index.json", {"weight_map": shards})
    rules = write_json(tmp_path / "rules.json", RULES)
    assert_holds(daemon, cli("checkpoint", rules, "--like", index).stdout, ruled_specs())

    write_json(index, {"weight_map": shards | {"lost": "two.safetensors"}})
    assert b"lacks 'lost'" in cli("checkpoint", rules, "--like", index, status=2).stderr
    (tmp_path / "two.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    message = cli("checkpoint", rules, "--like", index, status=2).stderr
    assert b"two.safetensors: the safetensors header is damaged" in message
    assert b"no weight_map" in cli("checkpoint", rules, "--like", rules, status=2).stderr


@pytest.mark.parametrize(("size", "limit"), [("1MiB", 1 << 20), ("1", 1), ("1GiB", 1 << 30)])
def test_shards_and_their_index(daemon, tmp_path, size, limit):
    cli("checkpoint", LLAMA, "--shard-size", size, "-o", tmp_path / "model.safetensors")
    index_path = tmp_path / "model.safetensors.index.json"
    index, files = json.loads(index_path.read_text()), sorted(tmp_path.glob("*.safetensors"))
    count = len(files)
    assert names(tmp_path) == [
        *(f"model-{k + 1:05}-of-{count:05}.safetensors" for k in range(count)),
        index_path.name,
    ]
    whole = build(daemon, LLAMA.read_bytes())
    want, got, homes, sizes = dict(safetensors.deserialize(whole)), {}, {}, []
    for file in files:
        part = dict(safetensors.deserialize(file.read_bytes()))
        sizes.append(sum(len(tensor["data"]) for tensor in part.values()))
        assert sizes[-1] <= limit or len(part) == 1
        got |= part
        homes |= dict.fromkeys(part, file.name)
    assert got == want
    assert all(a + b > limit for a, b in zip(sizes, sizes[1:], strict=False))
    total = len(whole) - split_header(whole)[1]
    assert index == {"metadata": {"total_size": total}, "weight_map": homes}
    assert sum(sizes) == total


def test_a_bad_manifest_writes_no_shard_and_keeps_the_old_file(tmp_path):
    tensors = {"a": {"shape": 9, "dtype": "int8"}, "z": {"shape": 1, "dtype": "complex128"}}
    path = write_json(tmp_path / "bad.json", {"tensors": tensors})
    old = [tmp_path / "model.safetensors", tmp_path / "model.safetensors.index.json"]
    for file in old:
        file.write_text("old")
    for flags in ([], ["--shard-size", 1]):
        cli("checkpoint", path, "-o", old[0], *flags, status=2)
    assert sorted(tmp_path.iterdir()) == [path, *old]
    assert [file.read_text() for file in old] == ["old", "old"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([], "one MANIFEST"),
        ([LLAMA, LLAMA], "one MANIFEST"),
        ([LLAMA, "--shard-size", "1MiB"], "-o model.safetensors"),
        ([LLAMA.with_name("absent.json")], "cannot read"),
        ([LLAMA_CONFIG], "is not a part of a manifest"),
        (["-", "--like", "-"], "cannot both be standard input"),
    ],
)
def test_misuse(given, words):
    assert words in cli("checkpoint", *given, input=b"{}", status=2).stderr.decode()


def test_the_numpy_loader_reads_what_the_command_writes(daemon, tmp_path):
    manifest = write_json(tmp_path / "mixed.json", MIXED)
    cli("checkpoint", manifest, "--cpu-isa", "scalar", "-o", tmp_path / "x.safetensors")
    loaded = safetensors.numpy.load_file(tmp_path / "x.safetensors")
    for name, spec in MIXED["tensors"].items():
        assert_same(loaded[name], daemon.tensor(**spec, seed=5, name=name))
