"""transformers loads what `python -m tensorwell.model` makes, from the daemon's Hub routes."""

import json
import math
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
import small_models
from checkpoints import cli, contents
from dummy_configs import DEEPSEEK, DENSE, EXAMPLES, MODELS, MOE, config
from dummy_hub import command, header, load, logits, weights
from harness import PYTHON_PACKAGE, ROOT

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")

OLDEST = ROOT / "build" / "transformers-oldest"
# The shapes of Kimi K2, under a type that only its remote code knows.
TRILLION = config(
    "kimi_k2",
    "DeepseekV3ForCausalLM",
    auto_map={"AutoConfig": "configuration_deepseek.DeepseekV3Config"},
    quantization_config={"quant_method": "fp8", "weight_block_size": [128, 128]},
    torch_dtype="bfloat16",
    vocab_size=163840,
    num_attention_heads=64,
    num_key_value_heads=64,
    n_routed_experts=384,
    n_group=1,
    topk_group=1,
    first_k_dense_replace=1,
)


def saved_shapes(name, folder):
    """The names and shapes that transformers itself saves, for a model of the same config."""
    import safetensors
    import transformers

    settings = transformers.AutoConfig.from_pretrained(f"tensorwell/{name}")
    getattr(transformers, settings.architectures[0])(settings).save_pretrained(folder)
    with safetensors.safe_open(folder / "model.safetensors", "pt") as file:
        return {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118


def chat(name, text):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(f"tensorwell/{name}")
    model = load(name)
    assert len(tokenizer) == model.config.vocab_size
    assert tokenizer.eos_token_id == model.config.eos_token_id
    assert tokenizer.decode(tokenizer(text).input_ids) == text
    messages = [{"role": "user", "content": text}]
    prompt = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    output = model.generate(**prompt, min_new_tokens=8, max_new_tokens=8, do_sample=False)
    return tokenizer.decode(output[0])


@pytest.mark.parametrize("name", ["dummy-dense", "dummy-moe"])
def test_the_examples_are_sharded_and_generate_text(hub, name):
    assert b"model-00002-of-" in cli("ls", EXAMPLES / name).stdout
    prompt = "user: Grüße, 世界!\nassistant:"
    text = hub.call(chat, name, "Grüße, 世界!")
    assert text.startswith(prompt) and len(text) > len(prompt)


@pytest.mark.parametrize(("name", "settings"), [("dummy-dense", DENSE), ("dummy-moe", MOE)])
def test_the_examples_have_the_tensors_that_the_command_makes(hub, name, settings):
    hub.make("again", settings)
    assert hub.call(header, "again") == hub.call(header, name)


@pytest.mark.parametrize("name", ["qwen2", "gpt2", "gemma3_text"])
def test_the_synthetic_tokenizer_suits_other_architectures(hub, name):
    hub.make(name, MODELS[name])
    assert hub.call(chat, name, "a b").startswith("user: a b\nassistant:")


@pytest.mark.parametrize("name", MODELS)
def test_an_architecture_has_the_tensors_that_transformers_saves_and_runs(hub, name, tmp_path):
    hub.make(name, MODELS[name], "--shard-size", "1MB")
    # Published towers have a prefix that transformers now drops.
    tensors = hub.call(header, name).items()
    shapes = {key.replace(".vision_model.", "."): shape for key, (_, shape) in tensors}
    assert shapes == hub.call(saved_shapes, name, tmp_path)
    output = hub.call(logits, name)
    assert np.isfinite(output).all() and output.std() > 0
    assert not cli("ls", hub.folder / name).stderr  # no rule is idle, and no spec is warned of


def test_each_kind_of_tensor_has_sensible_values(hub):
    def values(name, ending):
        hub.make(name, MODELS[name] | {"initializer_range": 0.05})
        found = [x.ravel() for key, x in hub.call(weights, name).items() if key.endswith(ending)]
        return np.concatenate(found)

    assert values("llama", "proj.weight").std() == pytest.approx(0.05, rel=0.01)
    assert values("qwen3_moe", "mlp.gate.weight").std() == pytest.approx(0.05, rel=0.1)
    assert (values("llama", "norm.weight") == 1).all()
    assert (values("gemma3_text", "norm.weight") == 0).all()
    assert (values("bert", "bias") == 0).all()
    assert (values("resnet", "running_var") == 1).all()
    assert np.allclose(np.exp(values("mamba", "A_log")).reshape(-1, 16), np.arange(1, 17))
    steps = np.log1p(np.exp(values("mamba", "dt_proj.bias")))
    assert steps.min() > 0.0009 and steps.max() < 0.11


@pytest.mark.parametrize(
    ("name", "old"), [("llama", "LLaMAForCausalLM"), ("t5", "T5WithLMHeadModel")]
)
def test_a_class_under_its_early_name(hub, name, old):
    hub.make("early", MODELS[name] | {"architectures": [old]})
    assert hub.read("early", "config.json")["architectures"] == MODELS[name]["architectures"]


def test_the_dtype_and_the_seed(hub):
    hub.make("half", MODELS["qwen2"], "--seed", 2**64 - 1)
    assert {dtype for dtype, _ in hub.call(header, "half").values()} == {"F16"}
    keys = "shape=512,256", "dtype=f16", "dist=normal", "stddev=0.02", "seed=-1"
    head = hub.call(weights, "half")["lm_head.weight"].astype(np.float16)
    assert head.tobytes() == cli("get", *keys, "name=lm_head.weight").stdout


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        (DENSE, ["--quant", "mxfp4"], "gpt-oss"),
        (MOE | {"moe_intermediate_size": 96}, ["--quant", "w4a16"], "has rows of 96"),
        (MODELS["gpt2"], ["--quant", "fp8"], "no linear layer"),
        (MODELS["t5"], ["--quant", "nvfp4"], "cannot load packed"),
        (MODELS["resnet"], ["--layers", "1"], "no single count of layers"),
        (DENSE | {"hidden_size": "wide"}, [], "hidden_size"),
        (small_models.MODELS["qwen3_5"], ["--layers", "2"], "least depth that works is --layers 4"),
        (
            DEEPSEEK | {"num_hidden_layers": 9, "first_k_dense_replace": 3},
            ["--layers", "2"],
            "--layers 4",
        ),
        ({"model_type": "llama", "num_layers": 2}, [], "set num_hidden_layers"),
        (DENSE | {"num_key_value_heads": 3}, [], "cannot run this config"),
        (DENSE | {"quantization_config": {"quant_method": "awq"}}, [], "quantised with awq"),
        (DENSE | {"dtype": "int8"}, [], "dtype is int8"),
        (config("novel", "NovelForCausalLM"), [], "remote code is never run"),
        ({"model_type": "novel"}, [], "remote code is never run"),
    ],
)
def test_a_refusal_leaves_the_old_recipe(hub, settings, flags, message):
    hub.make("kept", DENSE)
    before = contents(hub.folder / "kept")
    status, messages = hub.attempt("kept", settings, *flags)
    assert status == 1 and message in messages
    assert contents(hub.folder / "kept") == before


@pytest.mark.parametrize("layers", [1, 3, 8])
def test_layers_resizes_the_lists_of_a_config(hub, layers):
    kinds = ["sliding_attention", "full_attention"] * 4
    six = {"num_hidden_layers": 6, "layer_types": kinds[:6], "eos_token_id": [2, 3, 4, 5, 6, 7]}
    hub.make("cut", MODELS["gpt_oss"] | six, "--layers", layers)
    written = hub.read("cut", "config.json")
    assert written["layer_types"] == kinds[:layers] and len(written["eos_token_id"]) == 6
    assert np.isfinite(hub.call(logits, "cut")).all()


@pytest.mark.parametrize("name", ["gemma3", "t5", "bart", "gpt2", "vit", "mamba"])
def test_layers_cuts_the_text_model_or_both_stacks(hub, name):
    hub.make("cut", MODELS[name], "--layers", 1)
    names = [key for key in hub.read("cut", "manifest.json")["tensors"] if "vision" not in key]
    first_numbers = {
        next((word for word in key.split(".") if word.isdigit()), "0") for key in names
    }
    assert first_numbers == {"0"}
    assert np.isfinite(hub.call(logits, "cut")).all()


def test_a_cut_model_has_the_first_layers_of_the_whole(hub):
    hub.make("cut", MOE, "--layers", 1)
    hub.make("whole", MOE)
    cut, whole = hub.call(weights, "cut"), hub.call(weights, "whole")
    assert cut.keys() == {key for key in whole if ".layers.1." not in key}
    assert all(np.array_equal(cut[key], whole[key]) for key in cut)


def test_a_hub_name_brings_its_tokenizer_and_settings_but_no_code(hub):
    origin = hub.folder / "origin"
    shutil.copytree(EXAMPLES / "dummy-dense", origin)
    code = {"auto_map": {"AutoModelForCausalLM": "modeling.Model"}}
    (origin / "config.json").write_text(json.dumps(DENSE | code))
    (origin / "modeling.py").write_text("raise SystemExit")
    (origin / "generation_config.json").write_text('{"max_new_tokens": 3}')
    with (origin / "tokenizer.json").open("a") as file:
        file.write("\n")

    status, messages = hub.call(command, "tensorwell/origin", "-o", hub.folder / "copy")
    assert status == 0, messages
    copy = contents(hub.folder / "copy")
    assert copy.keys() == contents(origin).keys() - {"modeling.py"}
    assert json.loads(copy["config.json"]) == DENSE
    for name in ("tokenizer.json", "generation_config.json"):
        assert copy[name] == (origin / name).read_bytes()

    status, messages = hub.call(command, "tensorwell/absent", "-o", hub.folder / "none")
    assert status == 1 and "tensorwell/absent is no file or folder" in messages


def test_kimi_keeps_the_name_that_engines_know(hub):
    hub.make("kimi", small_models.MODELS["kimi_k25"])
    assert hub.read("kimi", "config.json")["architectures"] == ["KimiK25ForConditionalGeneration"]
    assert np.isfinite(hub.call(logits, "kimi")).all()


@pytest.mark.skipif(not OLDEST.exists(), reason="needs `scripts/deps overlays`")
def test_the_oldest_transformers_gives_the_same_recipes(hub, tmp_path):
    cases = {"deepseek_v3": "fp8", "gemma3": "w4a16", "qwen3_5_moe": "nvfp4", "gpt_oss": "mxfp4"}
    program = ["import transformers", "assert transformers.__version__ == '5.19.0'"]
    program += ["from tensorwell.model.__main__ import main"]
    for name, kind in cases.items():
        hub.make(name, small_models.MODELS[name], "--quant", kind)
        words = [f"{hub.folder.parent / name}.json", "-o", f"{tmp_path / name}", "--quant", kind]
        program.append(f"assert main({words}) == 0")
    env = os.environ | {"PYTHONPATH": f"{OLDEST}:{PYTHON_PACKAGE}"}
    subprocess.run([sys.executable, "-c", "\n".join(program)], env=env, check=True)
    for name in cases:
        assert json.loads((tmp_path / name / "manifest.json").read_text()) == hub.read(
            name, "manifest.json"
        )


def peak_bytes_of(*words):
    """In a process that has had no other child, the memory that the real command takes."""
    env = os.environ | {"PYTHONPATH": str(PYTHON_PACKAGE)}
    subprocess.run(
        [sys.executable, "-m", "tensorwell.model", *map(str, words)], env=env, check=True
    )
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024


def largest_allocation_of(*words):
    """The most bytes that one of PyTorch's operations takes during the command."""
    import torch

    with torch.profiler.profile(profile_memory=True) as profile:
        assert command(*words)[0] == 0
    return max(event.cpu_memory_usage for event in profile.events())


def test_a_mask_of_all_positions_is_not_computed(hub, tmp_path):
    settings = config("gpt_bigcode", "GPTBigCodeForCausalLM", n_layer=1, n_positions=8192)
    (tmp_path / "config.json").write_text(json.dumps(settings))
    assert hub.call(largest_allocation_of, tmp_path, "-o", hub.folder / "long") < 2**20


def test_a_trillion_parameters_take_little_memory(hub, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(TRILLION))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peak = pool.submit(peak_bytes_of, tmp_path, "-o", hub.folder / "huge").result()
    assert peak < 1.5 * 2**30

    written = hub.read("huge", "config.json")
    assert written["model_type"] == "deepseek_v3"
    assert "auto_map" not in written
    assert written["quantization_config"] == TRILLION["quantization_config"]
    tensors = hub.read("huge", "manifest.json")["tensors"]
    assert sum(math.prod(tensors[key]["shape"]) for key in tensors if "scale" not in key) > 10**12
    assert (hub.folder / "huge" / "manifest.json").stat().st_size < 150 * len(tensors)
    sizes = [int(line.split()[0]) for line in cli("ls", hub.folder / "huge").stdout.splitlines()]
    assert sum(sizes) > 10**12 and max(sizes) < 5.1 * 10**9
