"""`python -m tensorwell.model` as far as it needs no transformers, and the recipes that ship.

tests/optional/test_dummy_recipes.py has the rest.
"""

import json
import math
import os
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from checkpoints import cli, contents, split_header
from harness import PYTHON_PACKAGE, ROOT, Daemon
from published import SCHEMES, headers_of, publish

from tensorwell.model import (
    _depth,
    _guesses,
    _manifest,
    _output,
    _packing,
    _quantise,
    _schemes,
    _source,
    _tokenizer,
)
from tensorwell.model.__main__ import main, size
from tensorwell.model._messages import Refusal
from tensorwell.model._model import Modules, Tensor

EXAMPLES = ROOT / "examples"
DENSE = EXAMPLES / "dummy-dense"


def python(*words):
    env = os.environ | {"PYTHONPATH": str(PYTHON_PACKAGE)}
    return subprocess.run([sys.executable, *words], env=env, capture_output=True, text=True)


def read(path):
    return _source.read(str(path), path)


def test_importing_the_package_or_the_command_imports_no_framework():
    code = (
        "import sys, tensorwell.model.__main__; print({'torch', 'transformers'} & {*sys.modules})"
    )
    assert python("-c", code).stdout == "set()\n"


def test_without_the_extra_it_says_what_to_install(tmp_path):
    code = (
        "import runpy, sys; sys.modules['transformers'] = None; "
        "runpy.run_module('tensorwell.model', run_name='__main__')"
    )
    result = python("-c", code, DENSE, "-o", tmp_path / "recipe")
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert "pip install 'tensorwell[model]'" in result.stderr
    assert not list(tmp_path.iterdir())


def test_an_old_transformers_is_told_the_version_that_is_needed(tmp_path):
    for package, version in ("transformers", "4.57.6"), ("torch", "2.4.0"):
        (tmp_path / f"{package}.py").write_text("raise SystemExit")
        (tmp_path / f"{package}-{version}.dist-info").mkdir()
        (tmp_path / f"{package}-{version}.dist-info/METADATA").write_text(f"Version: {version}")
    code = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
    code += "runpy.run_module('tensorwell.model', run_name='__main__')"
    result = python("-c", code, tmp_path, DENSE, "-o", tmp_path / "recipe")
    assert result.returncode == 1 and "transformers 5.19 or later, not 4.57.6" in result.stderr


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("absent.json", "new", "no file or folder"),
        ("./absent/model", "new", "no file or folder"),
        ("notes", "new", "has no config.json"),
        ("notes/text", "new", "is not JSON"),
        ("recipe/manifest.json", "new", "not a model's config"),
        ("recipe", "recipe", "holds SOURCE"),
        ("recipe/config.json", "link/", "holds SOURCE"),
        ("recipe", "notes", "neither empty nor a model's recipe"),
        ("recipe", ".", "neither empty nor a model's recipe"),
        ("recipe", "notes/text", "is a file"),
    ],
)
def test_a_refusal_changes_nothing(tmp_path, monkeypatch, capsys, source, output, message):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DENSE, "recipe")
    os.symlink("recipe", "link")
    os.mkdir("notes")
    (tmp_path / "notes" / "text").write_text("mine")
    (tmp_path / "notes" / "manifest.json").write_text('{"name": "a web app"}')
    before = contents(tmp_path)
    assert main([source, "-o", output]) == 1
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_recipe_is_not_made_from_its_own_dummy(tmp_path, monkeypatch, capsys):
    recipe = shutil.copytree(DENSE, tmp_path / "acme" / "chat")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:7470/v1/hub")
    assert main(["acme/chat", "-o", str(recipe)]) == 1
    assert "unset it" in capsys.readouterr().err


@pytest.mark.parametrize(
    "sizes",
    [{"n_layer": 10**9}, {"text_config": {"num_hidden_layers": 61, "n_routed_experts": 10**4}}],
)
def test_an_absurd_model_is_refused_before_it_is_built(tmp_path, capsys, sizes):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "any", **sizes}))
    assert main([str(tmp_path), "-o", str(tmp_path / "new")]) == 1
    assert "the limit is" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flag", ["--layers=0", "--layers=1.5", f"--seed={2**64}", "--shard-size=0", "--quant=awq"]
)
def test_a_bad_option_is_named(tmp_path, capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        main([str(DENSE), "-o", str(tmp_path / "new"), flag])
    assert f"argument {flag.partition('=')[0]}" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["700000", "7e5", "700 kb", "700K", "0.7MiB", "1_000_000B"])
def test_a_size_means_what_it_does_in_a_manifest(tmp_path, text):
    # A byte more or less moves a tensor to another shard.
    tensors = {"a": {"shape": [size(text) - 1]}, "b": {"shape": [1]}, "c": {"shape": [1]}}
    listings = []
    for spelling in (text, size(text)):
        manifest = {"shard_size": spelling, "defaults": {"dtype": "uint8"}, "tensors": tensors}
        (tmp_path / "m.json").write_text(json.dumps(manifest))
        listings.append(cli("ls", tmp_path / "m.json").stdout)
    assert listings[0] == listings[1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_an_editor_saves_it(tmp_path, encoding):
    text = (DENSE / "config.json").read_text()
    (tmp_path / "config.json").write_text(text, encoding=encoding, newline="\r\n")
    assert read(tmp_path / "config.json").config == json.loads(text)


def test_the_other_files_lose_their_bom(tmp_path):
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).write_text((DENSE / name).read_text(), encoding="utf-8-sig")
    files = read(tmp_path / "config.json").files
    assert files == read(DENSE / "config.json").files and len(files) == 2


def test_the_pointers_of_a_clone_without_git_lfs_are_left_out(tmp_path, capsys):
    clone = shutil.copytree(DENSE, tmp_path / "clone")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{64 * '0'}\nsize 9\n"
    (clone / "tokenizer.model").write_text(pointer)
    files = read(clone / "config.json").files
    assert files.keys() == {"tokenizer.json", "tokenizer_config.json"}
    assert "tokenizer.model is only a Git LFS pointer" in capsys.readouterr().err
    (clone / "tokenizer.json").write_text(pointer)
    source = read(clone / "config.json")
    assert not source.has_tokenizer and not source.files


def test_a_tokenizer_that_needs_code_is_left_behind(tmp_path):
    shutil.copy(DENSE / "config.json", tmp_path)
    (tmp_path / "vocab.txt").write_text("a\n")
    assert read(tmp_path / "config.json").files == {"vocab.txt": b"a\n"}
    (tmp_path / "tokenizer_config.json").write_text('{"auto_map": {"AutoTokenizer": ["a.B"]}}')
    source = read(tmp_path / "config.json")
    assert not source.has_tokenizer and not source.files


@pytest.mark.parametrize("count", [2, 100, 259, 5000])
@pytest.mark.parametrize("ids", [{}, {"bos": 1, "eos": 1, "pad": -1}, {"eos": 0, "bos": 50256}])
def test_the_synthetic_vocabulary_has_each_id_once(count, ids):
    config = {"vocab_size": count} | {f"{role}_token_id": id for role, id in ids.items()}
    files = {k: json.loads(v) for k, v in _tokenizer.synthetic(config).items()}
    tokens = files["tokenizer.json"]["model"]["vocab"]
    assert sorted(tokens.values()) == list(range(count))
    if ids:
        assert tokens[files["tokenizer_config.json"]["eos_token"]] == ids["eos"]


def test_a_new_recipe_drops_the_old_ones_files_and_keeps_the_users(tmp_path):
    recipe = tmp_path / "recipe"
    old = {"config.json": b"1", "vocab.txt": b"2", "merges.txt": b"3", "1_Pooling/a.json": b"4"}
    _output.write(recipe, old)
    (recipe / ".git").mkdir()
    mine = {"chat_template.jinja": b"a", "merges.txt": b"edited", ".git/config.json": b"b"}
    for name, content in mine.items():
        (recipe / name).write_bytes(content)
    _output.write(recipe, {"config.json": b"5"})
    assert contents(recipe) == mine | {"config.json": b"5"}
    assert os.listdir(tmp_path) == ["recipe"] and not (recipe / "1_Pooling").exists()


@pytest.mark.parametrize("name", ["config.json", "chat_template.jinja"])
def test_an_edited_or_added_file_is_replaced_only_by_force(tmp_path, name):
    recipe = tmp_path / "recipe"
    _output.write(recipe, {"config.json": b"1"})
    (recipe / name).write_text("mine")
    before, new = contents(recipe), {"config.json": b"2", "chat_template.jinja": b"3"}
    with pytest.raises(Refusal, match=f"{name}; --force"):
        _output.write(recipe, new)
    assert contents(recipe) == before
    _output.write(recipe, new, force=True)
    assert contents(recipe) == new


@pytest.mark.parametrize("exists", [False, True])
def test_a_full_disk_leaves_things_as_they_were(tmp_path, exists):
    if exists:
        shutil.copytree(DENSE, tmp_path / "recipe")
    before = contents(tmp_path), os.listdir(tmp_path)
    code = (
        "import pathlib, resource, sys; from tensorwell.model import _output; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
        "folder = pathlib.Path(sys.argv[1]); "
        "_output.write(folder, {'config.json': b'', 'vocab.txt': bytes(200)}, True)"
    )
    assert "File too large" in python("-c", code, tmp_path / "recipe").stderr
    assert (contents(tmp_path), os.listdir(tmp_path)) == before


def write_manifest(folder, tensors, stddev=0.02):
    defaults = {"dtype": "bfloat16", "dist": "normal", "stddev": stddev, "seed": 7}
    (folder / "m.json").write_bytes(_manifest.text(tensors, defaults, None, {}))
    return folder / "m.json"


def stored_tensors(folder, tensors, stddev=0.02):
    """Each tensor of a model's checkpoint, with 4-bit codes left as bytes."""
    result = cli("checkpoint", write_manifest(folder, tensors, stddev))
    assert not result.stderr or stddev != 0.02
    header, start = split_header(result.stdout)
    types = {"F8_E4M3": ml_dtypes.float8_e4m3fn, "F8_E8M0": ml_dtypes.float8_e8m0fnu}
    types |= {"BF16": ml_dtypes.bfloat16, "F32": np.float32, "I8": np.int8}
    data = result.stdout[start:]
    return {
        name: np.frombuffer(
            data[slice(*entry["data_offsets"])], types.get(entry["dtype"], np.uint8)
        )
        for name, entry in header.items()
        if name != "__metadata__"
    }


def dequantised(parts, shape):
    """A weight of this shape from its parts, by the formulas of the formats."""
    codes, scales, *_ = parts.values()
    if scales.dtype == np.uint8:
        scales = scales.view(ml_dtypes.float8_e8m0fnu)
    scales = scales.astype(np.float32)
    if "weight_global_scale" in parts:
        scales = scales / parts["weight_global_scale"]
    if codes.size < math.prod(shape):
        packed = codes.view(np.uint8)
        codes = np.stack([packed & 15, packed >> 4], axis=1)
        codes = codes - 8.0 if "weight_shape" in parts else codes.view(ml_dtypes.float4_e2m1fn)
    codes = codes.astype(np.float32).reshape(shape)
    if scales.size == codes.size // 128**2:
        return codes * np.kron(scales.reshape(shape[0] // 128, -1), np.ones((128, 128)))
    return codes * scales.repeat(codes.size // scales.size).reshape(shape)


def assert_twins(stored, stem, ends, weight, bound):
    error = dequantised({end: stored[stem + end] for end in ends}, weight.shape) - weight
    assert 0 < error.std() < bound * weight.std()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_published_weight_keeps_its_header_and_is_the_plain_weight(tmp_path, scheme):
    settings, bound, parts = SCHEMES[scheme]
    headers = {f"w.{end}": header for end, header in parts.items()}
    source = read(publish(tmp_path / "source", {}, headers))
    _schemes.check(settings, has_headers=True)
    tensors = _packing.unpack(source.headers, settings, "bfloat16")
    assert {name: tensor.shape for name, tensor in tensors.items()} == {"w.weight": (256, 384)}
    assert headers_of(write_manifest(tmp_path, tensors)) == headers

    stored = stored_tensors(tmp_path, tensors)
    _quantise.make_plain(tensors)
    weight = stored_tensors(tmp_path, tensors)["w.weight"].astype(np.float32).reshape(256, 384)
    assert_twins(stored, "w.", parts, weight, bound)


@pytest.mark.parametrize("kind", ["fp8", "fp8-ue8m0", "fp8-channel", "w4a16", "nvfp4"])
def test_split_experts_are_the_rows_of_the_fused_ones(tmp_path, kind):
    stem = "layers.0.mlp.experts."
    tensors = {f"{stem}gate_up_proj": Tensor((3, 512, 128), "bfloat16")}
    (fused,) = stored_tensors(tmp_path, tensors).values()
    weight = fused.astype(np.float32).reshape(3, 512, 128)[2, 256:]
    _quantise.apply(_schemes.KINDS[kind], {}, tensors, Modules(splits_experts=True), "bfloat16")
    stored, ends = (
        stored_tensors(tmp_path, tensors),
        tensors[f"{stem}2.up_proj.weight"].packing.parts,
    )
    assert_twins(stored, f"{stem}2.up_proj.", ends, weight, 0.03 if "fp8" in kind else 0.12)

    scales = stored[f"{stem}2.up_proj.{list(ends)[1]}"].astype(np.float32)
    if kind == "fp8-ue8m0":
        assert (np.log2(scales) % 1 == 0).all()
    if kind == "nvfp4":
        assert scales.min() >= 2**-6  # the least normal value


def test_nvfp4_takes_weights_that_are_nearly_zero(tmp_path):
    tensors = {"layers.0.a.weight": Tensor((16, 16), "bfloat16")}
    _quantise.apply(_schemes.KINDS["nvfp4"], {}, tensors, Modules(), "bfloat16")
    assert stored_tensors(tmp_path, tensors, 1e-30)["layers.0.a.weight_global_scale"] == 2**53


@pytest.mark.parametrize(
    ("files", "index", "chosen"),
    [
        ("model consolidated", None, "model"),
        ("a-1-of-2 a-2-of-2 consolidated adapter_model", None, "a-1-of-2 a-2-of-2"),
        ("a b c", "a b", "a b"),
        ("a-1-of-1", "gone", "a-1-of-1"),
        ("", "gone", ""),
    ],
)
def test_which_files_are_the_checkpoint(tmp_path, files, index, chosen):
    shutil.copy(DENSE / "config.json", tmp_path)
    for name in files.split():
        publish(tmp_path, None, {name: ("F32", [1])}, f"{name}.safetensors")
    if index:
        weight_map = {name: f"{name}.safetensors" for name in index.split()}
        (tmp_path / "model.safetensors.index.json").write_text(
            json.dumps({"weight_map": weight_map})
        )
    assert list(read(tmp_path).headers) == chosen.split()
    assert not read(tmp_path / "config.json").headers


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", b"", "whole safetensors header"),
        ("model.safetensors", b"\xff" * 20, "whole safetensors header"),
        ("model.safetensors", b'\x08\0\0\0\0\0\0\0{"a":[]}', "header of a is bad"),
        ("model-00001-of-00002.safetensors", b"", "only 1 of its 2 shards"),
        ("modules.json", b'[{"path": "../up"}]', "no plain subfolder"),
    ],
)
def test_a_damaged_source_is_refused(tmp_path, file, content, message):
    shutil.copy(DENSE / "config.json", tmp_path)
    (tmp_path / file).write_bytes(content)
    with pytest.raises(Refusal, match=message):
        read(tmp_path)


def test_a_dense_module_without_safetensors_has_the_weights_of_its_config(tmp_path):
    shutil.copy(DENSE / "config.json", tmp_path)
    (tmp_path / "modules.json").write_text('[{"path": "2_Dense"}]')
    (tmp_path / "2_Dense").mkdir()
    (tmp_path / "2_Dense/config.json").write_text('{"in_features": 4, "out_features": 2}')
    (tmp_path / "2_Dense/model.safetensors").write_text("version https://git-lfs.github.com")
    headers = read(tmp_path).modules["2_Dense/model.safetensors"]
    assert headers == {"linear.weight": ((2, 4), "float32"), "linear.bias": ((2,), "float32")}


def test_a_cut_names_the_depth_that_has_each_kind_of_layer():
    names = ["h.0.mlp.w", "h.1.mlp.w", "h.2.experts.0.w", "h.3.experts.5.w", "h.4.eh_proj.w"]
    tensors = {name: Tensor((1,), "float32") for name in [*names, "h.4.experts.0.w"]}
    assert _depth.first_lost(tensors, _depth.cut(tensors, {"h": 4}, 2)) == ("experts.0.w", 3)
    cut = _depth.cut(tensors, {"h": 4}, 3)
    assert list(cut) == [*names[:3], "h.3.eh_proj.w", "h.3.experts.0.w"]
    assert _depth.first_lost(tensors, cut) is None


def test_names_alone_give_neutral_values(tmp_path):
    shapes = {"ln.weight": (4,), "fc.bias": (4,), "bn.running_var": (4,), "attn.bias": (1, 1, 2, 2)}
    tensors = {name: Tensor(shape, "float32") for name, shape in shapes.items()}
    for name, tensor in tensors.items():
        tensor.values = _guesses.guess(name, tensor)
    stored = stored_tensors(tmp_path, tensors)
    assert [stored[name].tolist() for name in shapes] == [[1] * 4, [0] * 4, [1] * 4, [1, 0, 1, 1]]


@pytest.mark.parametrize("name", ["dummy-dense", "dummy-moe"])
def test_a_shipped_recipe_is_served_in_shards(name):
    listing = cli("ls", EXAMPLES / name)
    assert not listing.stderr
    with Daemon("--device", "cpu", env={"TENSORWELL_MANIFESTS": str(EXAMPLES)}) as daemon:
        files = {}
        for line in listing.stdout.decode().splitlines():
            length, path = line.split("\t")
            files[path] = daemon.request("GET", f"/v1/s3/{name}/{path}").content
            assert len(files[path]) == int(length)
    shards = set(json.loads(files["model.safetensors.index.json"])["weight_map"].values())
    assert len(shards) > 1 and shards < files.keys()
    assert files["tokenizer.json"] == (EXAMPLES / name / "tokenizer.json").read_bytes()
