"""`python -m tensorwell.model` as far as it needs no transformers, and the recipes that ship.

tests/optional/test_dummy_recipes.py has the rest.
"""

import json
import os
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from checkpoints import cli, contents, split_header
from harness import PYTHON_PACKAGE, ROOT, Daemon

from tensorwell.model import _manifest, _output, _quantise, _source, _tokenizer
from tensorwell.model.__main__ import main, size
from tensorwell.model._model import Layer, Model, Tensor, Vocabulary

EXAMPLES = ROOT / "examples"
DENSE = EXAMPLES / "dummy-dense"


def python(*words):
    env = os.environ | {"PYTHONPATH": str(PYTHON_PACKAGE)}
    return subprocess.run([sys.executable, *words], env=env, capture_output=True, text=True)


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
    assert _source.read_local(tmp_path / "config.json").config == json.loads(text)


def test_the_other_files_lose_their_bom(tmp_path):
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).write_text((DENSE / name).read_text(), encoding="utf-8-sig")
    files = _source.read_local(tmp_path / "config.json").files
    assert files == _source.read_local(DENSE / "config.json").files and len(files) == 2


def test_the_pointers_of_a_clone_without_git_lfs_are_left_out(tmp_path, capsys):
    clone = shutil.copytree(DENSE, tmp_path / "clone")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{64 * '0'}\nsize 9\n"
    (clone / "tokenizer.model").write_text(pointer)
    files = _source.read_local(clone / "config.json").files
    assert files.keys() == {"tokenizer.json", "tokenizer_config.json"}
    assert "tokenizer.model is only a Git LFS pointer" in capsys.readouterr().err
    (clone / "tokenizer.json").write_text(pointer)
    source = _source.read_local(clone / "config.json")
    assert not source.has_tokenizer and not source.files


def test_a_tokenizer_that_needs_code_is_left_behind(tmp_path):
    shutil.copy(DENSE / "config.json", tmp_path)
    (tmp_path / "vocab.txt").write_text("a\n")
    assert _source.read_local(tmp_path / "config.json").files == {"vocab.txt": b"a\n"}
    (tmp_path / "tokenizer_config.json").write_text('{"auto_map": {"AutoTokenizer": ["a.B"]}}')
    source = _source.read_local(tmp_path / "config.json")
    assert not source.has_tokenizer and not source.files


@pytest.mark.parametrize("count", [2, 100, 259, 5000])
@pytest.mark.parametrize("ids", [{}, {"bos": 1, "eos": 1, "pad": -1}, {"eos": 0, "bos": 50256}])
def test_the_synthetic_vocabulary_has_each_id_once(count, ids):
    files = {k: json.loads(v) for k, v in _tokenizer.synthetic(Vocabulary(count, ids)).items()}
    tokens = files["tokenizer.json"]["model"]["vocab"]
    assert sorted(tokens.values()) == list(range(count))
    if ids:
        assert tokens[files["tokenizer_config.json"]["eos_token"]] == ids["eos"]


def test_a_new_recipe_drops_the_old_ones_files_and_keeps_the_users(tmp_path):
    recipe = shutil.copytree(DENSE, tmp_path / "recipe")
    (recipe / "README.md").write_text("mine")
    (recipe / ".git").mkdir()
    (recipe / ".git" / "config.json").write_text("also mine")
    new = {"manifest.json": b"1", "config.json": b"2"}
    _output.write(_output.check_target(str(recipe), None), new)
    assert contents(recipe) == new | {"README.md": b"mine", ".git/config.json": b"also mine"}
    assert os.listdir(tmp_path) == ["recipe"]


@pytest.mark.parametrize("exists", [False, True])
def test_a_full_disk_leaves_things_as_they_were(tmp_path, exists):
    if exists:
        shutil.copytree(DENSE, tmp_path / "recipe")
    before = contents(tmp_path), os.listdir(tmp_path)
    code = (
        "import pathlib, resource, sys; from tensorwell.model import _output; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
        "_output.write(pathlib.Path(sys.argv[1]), {'config.json': b'', 'vocab.txt': bytes(200)})"
    )
    assert "File too large" in python("-c", code, tmp_path / "recipe").stderr
    assert (contents(tmp_path), os.listdir(tmp_path)) == before


def stored_tensors(folder, model, kind):
    """The bytes of each tensor of a model's manifest."""
    tensors = {name: tensor.keys() for name, tensor in model.tensors.items()}
    if kind:
        _quantise.apply(kind, model, tensors)
    (folder / "m.json").write_bytes(_manifest.text(model, tensors, 7, None))
    file = cli("checkpoint", folder / "m.json").stdout
    header, start = split_header(file)
    return {name: file[start:][slice(*header[name]["data_offsets"])] for name in tensors}


def dequantised(kind, part):
    def floats(suffix, dtype):
        return np.frombuffer(part(suffix), dtype).astype(np.float32)

    if kind == "fp8":
        return floats("", ml_dtypes.float8_e4m3fn) * floats("_scale_inv", np.float32)
    packed = np.frombuffer(part("_packed"), np.uint8)
    codes = np.stack([packed & 15, packed >> 4], axis=1).ravel()
    if kind == "w4a16":
        return (codes - 8.0) * floats("_scale", ml_dtypes.bfloat16).repeat(128)
    scales = floats("_scale", ml_dtypes.float8_e4m3fn) / floats("_global_scale", np.float32)
    return codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32) * scales.repeat(16)


@pytest.mark.parametrize(("kind", "bound"), [("fp8", 0.03), ("w4a16", 0.12), ("nvfp4", 0.11)])
def test_a_quantised_weights_source_is_the_weight_of_that_name(tmp_path, kind, bound):
    names = ["a.0.up.weight", "a.1.up.weight", "a.experts.0.up.weight"]
    tensors = {name: Tensor((64, 128), "bfloat16", 2) for name in names}
    model = Model("llama", "bfloat16", 0.02, tensors, [Layer(["a"], names)], None)
    plain, twin = stored_tensors(tmp_path, model, None), stored_tensors(tmp_path, model, kind)
    for name in names:
        weight = np.frombuffer(plain[name], ml_dtypes.bfloat16).astype(np.float32)
        error = dequantised(kind, lambda suffix, name=name: twin[name + suffix]) - weight
        assert error.std() < bound * weight.std()


def test_nvfp4_takes_weights_that_are_nearly_zero(tmp_path):
    tensors = {"a.weight": Tensor((16, 16), "bfloat16", 2)}
    model = Model("llama", "bfloat16", 1e-30, tensors, [Layer(["a"], ["a.weight"])], None)
    scale = stored_tensors(tmp_path, model, "nvfp4")["a.weight_global_scale"]
    assert scale == np.float32(2**53).tobytes()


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
