"""What a manifest means, which ones are refused, and their limits."""

import hashlib
import json
import os
import random
import shutil

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from checkpoints import (
    LLAMA,
    LLAMA_CONFIG,
    MIXED,
    STORED_NAMES,
    assert_holds,
    build,
    cli,
    each_generator,
    named,
    need_generator,
    post,
    split_header,
    with_header,
    write_json,
)
from harness import Daemon, numpy_dtype
from specs import PAIRS, assert_problem, random_slice, random_spec


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "manifests"
    folder.mkdir()
    shutil.copy(LLAMA, folder)
    return folder


@pytest.fixture(scope="module")
def daemon(folder):
    with Daemon("--device", "cpu", "--manifests", folder) as running:
        yield running


def limits(daemon):
    return daemon.request("GET", "/v1/info").json()["limits"]


# What a manifest means.


@pytest.mark.parametrize("server", ["daemon", "standin"])
def test_each_tensor_equals_its_single_request(request, daemon, server):
    rng = random.Random(63)
    specs = {}
    for dist, dtype in PAIRS:
        if dtype != "complex128":
            spec = random_spec(rng, dist, dtype)
            if rng.random() < 0.3:
                spec["slice"] = random_slice(rng, spec["shape"])[0]
            specs[spec.pop("name", f'{dist}/"{dtype}"\\\n')] = spec
    specs["large"] = {"shape": [3000, 3001], "dtype": "bfloat16", "dist": "normal"}
    specs["no shape"] = {"dist": "range", "stop": 1, "step": 0.1}
    tensors = {
        name: {key: str(value) if isinstance(value, int) else value for key, value in spec.items()}
        for name, spec in specs.items()
    }
    assert_holds(daemon, build(request.getfixturevalue(server), {"tensors": tensors}), specs)


@pytest.mark.parametrize("server", ["daemon", "standin"])
@each_generator
def test_other_generators(request, server, keys):
    daemon = request.getfixturevalue(server)
    need_generator(daemon, keys["generator"])
    specs = {"a": {"shape": [231, 301], **keys}, "b": {"shape": [7], **keys}, "c": {"shape": [9]}}
    assert_holds(daemon, build(daemon, {"tensors": specs}), specs)


def test_the_example_is_the_model_that_its_config_describes(daemon, tmp_path):
    config = json.loads(LLAMA_CONFIG.read_text())
    hidden, inner, words = (config[f"{key}_size"] for key in ("hidden", "intermediate", "vocab"))
    shared = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        **dict.fromkeys(["input_layernorm", "post_attention_layernorm"], [hidden]),
        **dict.fromkeys(["self_attn.q_proj", "self_attn.o_proj"], [hidden, hidden]),
        **dict.fromkeys(["self_attn.k_proj", "self_attn.v_proj"], [shared, hidden]),
        **dict.fromkeys(["mlp.gate_proj", "mlp.up_proj"], [inner, hidden]),
        "mlp.down_proj": [hidden, inner],
    }
    shapes = {"model.embed_tokens": [words, hidden], "lm_head": [words, hidden]}
    shapes["model.norm"] = [hidden]
    for k in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{k}.{name}": shape for name, shape in layer.items()}
    weights, ones = {"dist": "normal", "stddev": 0.02, "seed": 1}, {"dist": "constant", "value": 1}
    specs = {
        f"{name}.weight": {"shape": shape, "dtype": "bf16", **(weights if shape[1:] else ones)}
        for name, shape in shapes.items()
    }
    file = named(daemon, "llama-tiny").content
    assert_holds(daemon, file, specs)

    cli("checkpoint", LLAMA, "-o", tmp_path / "model.safetensors")
    assert (
        (tmp_path / "model.safetensors").read_bytes() == file == build(daemon, LLAMA.read_bytes())
    )
    with safetensors.safe_open(tmp_path / "model.safetensors", "numpy") as opened:
        assert opened.metadata() == {"format": "pt"}
        first, second = (opened.get_tensor(f"model.layers.{k}.mlp.up_proj.weight") for k in (0, 1))
    assert np.mean(first == second) < 0.01


def test_the_bytes_never_change(daemon):
    header = (
        '{"__metadata__":{"format":"pt"},'
        '"a.9":{"dtype":"C64","shape":[],"data_offsets":[0,8]},'
        '"a.10":{"dtype":"F32","shape":[2,3],"data_offsets":[8,32]},'
        '"a.2":{"dtype":"U32","shape":[1],"data_offsets":[32,36]},'
        '"empty":{"dtype":"F32","shape":[0,4],"data_offsets":[36,36]},'
        '"Z":{"dtype":"BF16","shape":[5],"data_offsets":[36,46]},'
        '"b":{"dtype":"I8","shape":[3],"data_offsets":[46,49]},'
        '"é":{"dtype":"BOOL","shape":[0],"data_offsets":[49,49]}}'
    )
    file = build(daemon, MIXED)
    assert file[:-49] == with_header(header.encode().ljust(448 - 8))
    assert_holds(
        daemon, file, {name: {"seed": 5, **spec} for name, spec in MIXED["tensors"].items()}
    )
    assert (
        hashlib.sha256(file).hexdigest()
        == "5d632aa834154c0a0a608a5f31db8809c9157b6c3836ed1a28c1a650f095fcef"
    )


def test_one_tensor_is_the_single_safetensors_file(daemon):
    single = daemon.get({"shape": [3, 4], "name": "w", "format": "safetensors"})
    assert build(daemon, {"tensors": {"w": {"shape": [3, 4]}}}) == single.body


def test_no_tensors(daemon):
    assert safetensors.deserialize(build(daemon, {"tensors": {}})) == []


NORMAL = {"dist": "normal", "mean": 3, "stddev": 2, "int_scale": 2}
STANDARD = {"dist": "normal", "mean": 0, "stddev": 1, "int_scale": -1}
TORCH = {"generator": "torch-cuda"}
SMALL_GPU = {"sm_count": 1, "threads_per_sm": 256}


@pytest.mark.parametrize(
    ("defaults", "rule", "own", "want"),
    [
        ({"seed": 1}, {}, {}, {"seed": 1}),
        ({"seed": 1}, {"seed": 2}, {}, {"seed": 2}),
        ({"seed": 1}, {"seed": 2}, {"seed": 0}, {}),
        ({"seed": 1}, {"seed": None}, {"seed": None}, {"seed": 1}),
        ({"dtype": "f16", "seed": 1}, {"dtype": "f64"}, {}, {"dtype": "f64", "seed": 1}),
        ({"shape": [2, 2]}, {"shape": [3]}, {"shape": [4]}, {"shape": [4]}),
        ({"shape": [2, 2]}, {"shape": [3]}, {"shape": None}, {"shape": [3]}),
        ({"shape": [2, 2]}, {}, {"shape": []}, {"shape": []}),
        ({"seed": 1}, {}, {"stream": 7}, {"seed": 1, "stream": 7}),
        ({"seed": 1}, {}, {"seed_bytes": "ab" * 16}, {"seed_bytes": "ab" * 16}),
        # Setting dist discards inherited parameters.
        (NORMAL, {}, {}, NORMAL),
        (NORMAL, {"sigma": 5}, {"mu": 1}, NORMAL | {"stddev": 5, "mean": 1}),
        (NORMAL, {"stddev": 5}, {"std": 6}, NORMAL | {"stddev": 6}),
        (NORMAL, STANDARD, {}, {"dist": "normal"}),
        (NORMAL, STANDARD | {"mean": 1}, {"std": 4}, {"dist": "normal", "mu": 1, "std": 4}),
        (NORMAL, {"stddev": 5}, {"distribution": "uniform"}, {}),
        (NORMAL, {"dist": "constant", "value": 1}, {}, {"dist": "constant", "value": 1}),
        (
            NORMAL,
            {"dist": "constant", "value": 1},
            {"dist": "exponential"},
            {"dist": "exponential"},
        ),
        (NORMAL, {}, {"dist": None}, NORMAL),
        (NORMAL, {}, {"int_scale": -1}, NORMAL | {"int_scale": -1}),
        ({"low": -1}, {"high": 4}, {}, {"low": -1, "high": 4}),
        ({"low": -1}, {"dist": "randint", "high": 4}, {}, {"dtype": "int64", "high": 4}),
        ({"dist": "randint", "high": 9}, {}, {}, {"dtype": "int64", "high": 9}),
        ({"dist": "randint", "high": 9}, {}, {"dist": "uniform"}, {}),
        # A generator's keys are not a distribution's.
        (
            TORCH | SMALL_GPU | {"philox_offset": 4},
            {},
            {"dist": "normal"},
            TORCH | SMALL_GPU | {"philox_offset": 4, "dist": "normal"},
        ),
        (TORCH | {"gpu": "a100"}, SMALL_GPU, {}, TORCH | SMALL_GPU),
        (TORCH | SMALL_GPU, {}, {"gpu": "a100"}, TORCH | {"gpu": "a100"}),
    ],
)
def test_precedence(daemon, defaults, rule, own, want):
    manifest = {
        "defaults": defaults,
        "rules": [{"match": "w", **rule}],
        "tensors": {"w": {"shape": [2000]} | own},
    }
    assert_holds(daemon, build(daemon, manifest), {"w": {"shape": [2000]} | want})


def test_only_the_first_matching_rule_applies(daemon):
    globs = ["a.b", "a.?", "*.[0-3].*", "x[!0-9]", "\\*", "A*", "*.bias", "*.bias"]
    rule_of = {"a.b": 0, "a.c": 1, "a.bias": 6, "m/l.2.bias": 2, "l.4.bias": 6, "xy": 3, "*": 4}
    rule_of |= {"A": 5, ".bias": 6, "x1": None, "a.bc": None, "bias": None}
    rules = [{"match": glob, "seed": 10 + k} for k, glob in enumerate(globs)]
    rules[-1]["dtype"] = "float64"
    manifest = {"defaults": {"shape": 4}, "rules": rules, "tensors": dict.fromkeys(rule_of, {})}
    specs = {name: {"shape": 4, "seed": 0 if k is None else 10 + k} for name, k in rule_of.items()}
    assert_holds(daemon, build(daemon, manifest), specs)


def test_a_safetensors_header_is_valid_as_it_stands(daemon):
    real = {name: np.zeros((2, 3), numpy_dtype(name)) for name in STORED_NAMES}
    entries, offset = {"__metadata__": {"format": "np", "shape": "round"}}, 0
    for name, array in real.items():
        offsets = [offset, offset := offset + array.nbytes]
        entries[name] = {"dtype": STORED_NAMES[name], "shape": [2, 3], "data_offsets": offsets}
    assert len(safetensors.deserialize(with_header(entries, bytes(offset)))) == len(real)
    file = build(daemon, {"defaults": {"dtype": "f16", "seed": 4}, "tensors": entries})
    assert_holds(daemon, file, {name: {"shape": [2, 3], "dtype": name, "seed": 4} for name in real})


def shuffled(value, rng):
    if isinstance(value, list):
        return [shuffled(item, rng) for item in value]
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return value


SAVED = {
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "order": lambda text: json.dumps(shuffled(json.loads(text), random.Random(64))).encode(),
    "spelling": lambda text: (
        text.replace(b'"tensors"', b'" Tensors"')
        .replace(b'"match"', b'"MATCH"')
        .replace(b'"stddev": 0.02', b'"sigma": "2e-2", "format": "safetensors", "order": "C"')
        .replace(b"[256, 256]", b'"torch.Size([256, 256])"')
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved_it_gives_the_same_bytes(daemon, folder, way):
    text, want = SAVED[way](LLAMA.read_bytes()), named(daemon, "llama-tiny")
    assert text != LLAMA.read_bytes()
    (folder / f"{way}.json").write_bytes(text)
    got = named(daemon, way)
    assert (got.content, got.headers["ETag"]) == (want.content, want.headers["ETag"])
    assert post(daemon, text, {"Content-Type": "text/plain"}).content == want.content
    assert cli("checkpoint", "-", input=text).stdout == want.body


# Refusals.


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"shape": None}, "shape"),
        ({"colour": 1}, "colour"),
        ({"match": "*"}, "match"),
        ({"dtype": "complex128"}, "dtype"),
        ({"dtype": "U8"}, "dtype"),
        ({"dtype": "F6_E2M3", "data_offsets": [0, 3]}, "dtype"),
        ({"dtype": "F4", "data_offsets": [0, 1]}, "shape"),
        ({"dtype": "float32", "data_offsets": [0, 12]}, "dtype"),
        ({"dist": "normal", "stddev": -1}, "stddev"),
        ({"dist": "normal", "stddev": 1, "std": 1}, "stddev"),
        ({"stddev": 1}, "stddev"),
        ({"seed": "random"}, "seed"),
        ({"name": "other"}, "name"),
        ({"order": "F"}, "order"),
        ({"format": "npy"}, "format"),
    ],
    ids=str,
)
def test_an_error_names_the_tensor_and_the_key(daemon, keys, field):
    manifest = {"tensors": {"good": {"shape": 3}, "layers.7.w": {"shape": 3} | keys}}
    detail = assert_problem(post(daemon, manifest), 400, field)["detail"]
    assert detail.startswith(f"tensor 'layers.7.w': {field}: ")
    done = cli("checkpoint", "-", input=json.dumps(manifest).encode(), status=2)
    assert (done.stdout, done.stderr.decode()) == (b"", f"tensorwell: {detail}\n")


def test_an_inherited_key_is_refused_for_the_tensor_that_cannot_take_it(daemon):
    manifest = {"defaults": {"dist": "normal"}, "tensors": {"mask": {"shape": 3, "dtype": "bool"}}}
    assert "tensor 'mask'" in assert_problem(post(daemon, manifest), 400, "dtype")["detail"]


@pytest.mark.parametrize("section", ["defaults", "rule 2"])
@pytest.mark.parametrize(
    "keys",
    [
        {"stream": 1},
        {"seed_bytes": "00" * 16},
        {"seed": "random"},
        {"name": "w"},
        {"colour": 1},
        {"data_offsets": [0, 4]},
        {"dtype": "float"},
        {"": 1},
    ],
    ids=str,
)
def test_rules_and_defaults_are_checked_even_where_unused(daemon, section, keys):
    rules = [{"match": "*"}, {"match": "nothing", **keys}]
    manifest = {"defaults": keys} if section == "defaults" else {"rules": rules}
    reply = post(daemon, manifest | {"tensors": {"w": {"shape": 3}}})
    assert assert_problem(reply, 400, *filter(None, keys))["detail"].startswith(f"{section}: ")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "invalid JSON"),
        ("[]", "must be an object"),
        ('{"tensors": {}\n,}', "line 2"),
        ("{}", "tensors: is required"),
        ('{"tensors": []}', "tensors: is required"),
        ('{"tensors": {}, "default": {}}', "default: is not a part"),
        ('{"tensors": {}, "TENSORS": {}}', "twice"),
        ('{"tensors": {}, "defaults": []}', "defaults: must be an object"),
        ('{"tensors": {}, "rules": {}}', "rules: must be a list"),
        ('{"tensors": {}, "rules": ["*"]}', "rule 1: must be an object"),
        ('{"tensors": {}, "rules": [{"seed": 1}]}', "rule 1: match: "),
        ('{"tensors": {}, "rules": [{"match": ["a"]}]}', "rule 1: match: "),
        ('{"tensors": {"w": [3, 4]}}', "tensor 'w': must be an object"),
        ('{"tensors": {"w": {"shape": 1}, "w": {"shape": 1}}}', "'w': is given twice"),
        ('{"tensors": {"w": {"shape": 1, "shape": 1}}}', "'w': shape: is given twice"),
        ('{"tensors": {"w": {"shape": 1, "seed": 18446744073709551615}}}', "'w': seed: "),
        ('{"tensors": {"": {"shape": 1}}}', "tensor '': name: "),
        ('{"tensors": {"%s": {"shape": 1}}}' % ("n" * 1025), "name: "),  # noqa: UP031
        ('{"defaults": {"shape": "2e18"}, "tensors": {"a": {}, "b": {}}}', "under 2^63 bytes"),
    ],
    ids=lambda text: text[:50],
)
def test_malformed_manifests(daemon, text, words):
    assert words in assert_problem(post(daemon, text.encode()), 400)["detail"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('// a model\n{"tensors": {}}', 1, "no comments"),
        ('# note: a model\n{"tensors": {}}', 1, "no comments"),
        ('// note: a model\n{"tensors": {}}', 1, "no comments"),
        ('{"tensors": {\n"a": {"shape": 1} /* a 5" disk } */\n}}', 2, "no comments"),
        ('{\n// the "tensors": {a} part\n"tensors": {}}', 2, "no comments"),
        ('{"tensors": {}}\n# the end', 2, "no comments"),
        ('{"tensors": {},\n}', 2, "trailing comma"),
        ('{"tensors": {"a": {"shape": 1},\r\n  }}', 2, "trailing comma"),
        ('{"tensors": {"a": {"shape": [1, 2,]}}}', 1, "trailing comma"),
        ("{'tensors': {}}", 1, "single quotes"),
        ("tensors:\n  a: {shape: [1]}\n", 1, "YAML"),
        ("# a model\n\n---\ntensors: {}\n", 1, "YAML"),
        ('"tensors": {}', 1, "expected"),
        ("404: Not Found", 1, "expected"),
        ('{"tensors": {"a/', 1, "premature end"),
        ('{"tensors": {"' + "a" * 30 + "/", 1, "premature end"),
        ('{"tensors": {"a\\#": {}}}', 1, "invalid escape"),
    ],
)
def test_a_syntax_error_names_its_cause(daemon, text, line, cause):
    detail = assert_problem(post(daemon, text.encode()), 400)["detail"]
    assert f"line {line}," in detail and cause in detail


def test_the_command_names_yaml(tmp_path):
    (tmp_path / "model.yaml").write_text("tensors:\n  a:\n    shape: [1]\n")
    assert b"looks like YAML" in cli("ls", tmp_path / "model.yaml", status=2).stderr


@pytest.mark.parametrize(
    ("manifest", "meant"),
    [
        ({"tensor": {}}, "tensors"),
        ({"tensors": {"a": {"shape": 1, "stdev": 1}}}, "stddev"),
        ({"tensors": {"a": {"shape": 1, "transpose": True}}}, "transposed"),
        ({"tensors": {}, "rules": [{"mathc": "*"}]}, "match"),
        ({"tensors": {}, "defaults": {"dist": "nromal"}}, "normal"),
    ],
)
def test_a_misspelt_word_gets_a_suggestion(daemon, manifest, meant):
    reply = daemon.request("POST", "/v1/checkpoint", json.dumps(manifest))
    assert reply.json()["detail"].endswith(f"; did you mean {meant}?")


def test_an_absent_device_is_found_before_the_first_byte(daemon, tmp_path):
    manifest = {"tensors": {"a": {"shape": 10**6}, "z": {"shape": 1, "device": "cuda"}}}
    assert "tensor 'z'" in assert_problem(post(daemon, manifest), 501, "device")["detail"]
    path = write_json(tmp_path / "manifest.json", manifest)
    for output in ([], ["--shard-size", 8, "-o", tmp_path / "model.safetensors"]):
        done = cli("checkpoint", path, "--device", "cpu", *output, status=1)
        assert done.stdout == b"" and b"tensor 'z': device: " in done.stderr
    assert os.listdir(tmp_path) == ["manifest.json"]


def test_tensors_go_to_the_devices_that_they_name(daemon, standin):
    devices = ["cpu", "cuda:0", "cuda:1", "cuda"]
    tensors = {device: {"shape": 100_000, "device": device} for device in devices}
    file = build(standin, {"tensors": tensors})
    assert_holds(daemon, file, dict.fromkeys(devices, {"shape": 100_000}))
    assert_problem(post(standin, {"tensors": {"w": {"shape": 1, "device": "cuda:2"}}}), 501)


# Limits.


@pytest.mark.slow
def test_the_largest_manifest(daemon, folder):
    """As a file. test_limits.py has the same for a request's body."""
    most, want = limits(daemon)["max_manifest_bytes"], build(daemon, MIXED)
    text = json.dumps(MIXED).encode().ljust(most)
    (folder / "padded.json").write_bytes(text)
    assert named(daemon, "padded").content == want
    (folder / "padded.json").write_bytes(text + b" ")
    assert_problem(named(daemon, "padded"), 413)
    assert str(most).encode() in cli("checkpoint", folder / "padded.json", status=2).stderr
    (folder / "padded.json").unlink()


@pytest.mark.slow
def test_the_largest_models_as_a_real_header_lists_them(daemon, tmp_path):
    most = 500_000
    assert limits(daemon)["max_manifest_tensors"] >= 4 * most
    entry = {"dtype": "BF16", "shape": [2, 2], "data_offsets": [10**12, 10**12 + 8]}
    names = [f"model.layers.{k // 999}.mlp.experts.{k % 999}.up_proj.weight" for k in range(most)]
    tensors = {"__metadata__": {"format": "pt"}, **dict.fromkeys(names, entry)}
    rules = [{"match": f"lm_head.{k}"} for k in range(20)] + [{"match": "*.weight", "seed": 8}]
    path = tmp_path / "model.safetensors"
    path.write_bytes(build(daemon, {"rules": rules, "tensors": tensors}))
    with safetensors.safe_open(path, "numpy") as opened:
        assert len(opened.keys()) == most
        for name in random.Random(65).sample(names, 50):
            want = daemon.get({"shape": [2, 2], "dtype": "bf16", "seed": 8, "name": name})
            assert opened.get_tensor(name).tobytes() == want.body


@pytest.mark.slow
def test_the_heaviest_manifest_that_the_first_release_took(daemon):
    """It took 512 MiB of header, names and queries, with 96 bytes more for each tensor. Only empty
    tensors have queries long enough to reach that."""
    e18 = 10**18
    spec = {"shape": [0] + [9 * e18] * 31, "slice": ":" + f",{e18}:{9 * e18}:{4 * e18}" * 31}
    one = {"defaults": spec, "tensors": {"000000": {}}}
    query = daemon.get(spec | {"name": "000000"}).headers["Content-Location"].partition("?")[2]
    entry = json.dumps(split_header(build(daemon, one))[0], separators=(",", ":"))
    count = (512 << 20) // (len(entry) + len("000000") + len(query) + 96)
    assert count <= 200_000
    file = build(daemon, one | {"tensors": {f"{k:06}": {} for k in range(count)}})
    assert len(split_header(file)[0]) == count


def test_long_globs_times_long_names(daemon):
    tensors = {f"{k}".rjust(1000, "a"): {"shape": 1} for k in range(200)}
    rules = [{"match": "b" + "a" * 500 + "*"}] * 1600
    assert_problem(post(daemon, {"rules": rules, "tensors": tensors}), 400, "rules")


@pytest.mark.parametrize("item", [b"{}", b"[]", b"0"])
def test_json_that_would_swell_in_memory(daemon, item):
    assert_problem(post(daemon, b'{"rules": [%s]}' % b",".join([item] * 4_000_000)), 413)
