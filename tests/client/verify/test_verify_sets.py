"""`verify` of an index, of several shards, and with --like."""

import json

import numpy as np
import pytest
import safetensors.numpy
from checkpoints import cli, with_header, write_json

MANIFEST = {"tensors": {name: {"shape": [4]} for name in "abcdefgh"}}


@pytest.fixture
def model(tmp_path):
    """The manifest's option, the index, and four shards of two tensors."""
    manifest = write_json(tmp_path / "manifest.json", MANIFEST)
    cli("checkpoint", manifest, "--shard-size", 32, "-o", tmp_path / "model.safetensors")
    index = tmp_path / "model.safetensors.index.json"
    return ["--manifest", manifest], index, sorted(tmp_path.glob("*.safetensors"))


def faults(*given):
    findings = json.loads(cli("verify", *given, "--json", status=1).stdout)["findings"]
    return sorted((finding["kind"], finding["tensor"] or "") for finding in findings)


def test_a_right_set(model, tmp_path):
    manifest, index, shards = model
    no_tensors = ["--manifest", write_json(tmp_path / "rules.json", {})]
    for files in ([index], shards, [*shards, index]):
        assert cli("verify", *files, *manifest).stdout == b"equal: 32 elements\n"
        assert cli("verify", *files, *no_tensors).stdout == b"equal: 32 elements\n"
    assert cli("verify", *shards[:2], *manifest, "--shard").stdout == b"equal: 16 elements\n"
    assert faults(*shards[1:], *manifest) == [("missing", "a"), ("missing", "b")]
    for files in ([index], shards):
        assert b"--manifest" in cli("verify", *files, status=2).stderr


def test_every_fault_is_named_in_one_run(model):
    manifest, index, shards = model
    one, two = map(safetensors.numpy.load_file, shards[:2])
    safetensors.numpy.save_file({"a": one["a"], "c": two["c"], "x": one["a"]}, shards[0])
    safetensors.numpy.save_file({"b": one["b"], "c": two["c"], "d": two["d"] + 1}, shards[1])
    shards[2].unlink()
    shards[3].write_bytes(shards[3].read_bytes()[:-1])
    assert faults(index, *manifest) == [
        ("extra", "x"),
        ("length", "h"),
        ("misplaced", "b"),
        ("misplaced", "x"),
        ("missing", "e"),
        ("missing", "f"),
        ("missing_shard", ""),
        ("repeated", "c"),
        ("values", "d"),
    ]
    text = cli("verify", index, *manifest, status=1).stdout.decode()
    assert f"{shards[1]}: d: 4 of 4 elements differ\n{shards[2]}: the shard is missing\n" in text


def test_faults_of_the_index(model):
    manifest, index, shards = model
    document = json.loads(index.read_text())
    document["metadata"]["total_size"] += 1
    document["weight_map"] |= {"a": 7, "y": shards[0].name}
    write_json(index, document)
    assert faults(index, *manifest) == [("index", "a"), ("misplaced", "y"), ("total_size", "")]
    for text in ("{", "[]", '{"weight_map": 1}'):
        index.write_text(text)
        assert faults(index, *manifest) == [("index", "")]


def test_a_file_with_no_tensors(model, tmp_path):
    (path := tmp_path / "empty.safetensors").write_bytes(with_header({}))
    rules = write_json(tmp_path / "rules.json", {})
    for given in ([*model[0], "--shard"], ["--manifest", rules]):
        done = cli("verify", path, *given, status=2)
        assert not done.stdout and b"nothing was checked" in done.stderr


def test_like_with_a_rule_that_slices(tmp_path):
    real, made = tmp_path / "real.safetensors", tmp_path / "made.safetensors"
    safetensors.numpy.save_file({"w": np.zeros((8, 6), np.float32)}, real)
    rules = write_json(tmp_path / "rules.json", {"rules": [{"match": "w", "slice": "2:4,1:"}]})
    cli("checkpoint", rules, "--like", real, "-o", made)
    assert (
        cli("verify", made, "--manifest", rules, "--like", real).stdout == b"equal: 10 elements\n"
    )
    cli("checkpoint", real, "-o", made)
    assert cli("verify", made, "--like", real).stdout == b"equal: 48 elements\n"


def test_a_shard_under_two_spellings_is_one(model, tmp_path):
    manifest, index, shards = model
    (tmp_path / "alias").symlink_to(".")
    others = [f"{tmp_path}/./{shards[0].name}", tmp_path / "alias" / shards[1].name]
    for files in ([index, *others], [*others, index], [*shards, *others]):
        assert cli("verify", *files, *manifest).stdout == b"equal: 32 elements\n"


def test_a_folder_of_shards_that_the_manifest_does_not_ask_for(model, tmp_path):
    manifest, index, _ = model
    assert faults(tmp_path, *manifest) == [*[("extra", "")] * 5, ("hint", ""), ("missing", "")]
    sharded = write_json(tmp_path / "manifest.json", MANIFEST | {"shard_size": 32})
    for given in (tmp_path, f"{tmp_path}/", index):
        assert cli("verify", given, "--manifest", sharded).stdout.startswith(b"equal")


def test_safetensors_named_json_is_no_index(model, tmp_path):
    manifest, _, _ = model
    cli("checkpoint", manifest[1], "-o", path := tmp_path / "weights.json", "--format=safetensors")
    assert cli("verify", path, *manifest).stdout == b"equal: 32 elements\n"


def test_like_a_model_with_no_tensors(tmp_path):
    safetensors.numpy.save_file({}, path := tmp_path / "empty.safetensors")
    assert b"nothing was checked" in cli("verify", path, "--like", path, status=2).stderr


def test_manifest_warnings_reach_both_commands(tmp_path):
    manifest = write_json(tmp_path / "m.json", MANIFEST | {"rules": [{"match": "z", "seed": 1}]})
    path = tmp_path / "m.safetensors"
    assert b"matches no tensor" in cli("checkpoint", manifest, "-o", path).stderr
    assert b"matches no tensor" in cli("verify", path, "--manifest", manifest).stderr
