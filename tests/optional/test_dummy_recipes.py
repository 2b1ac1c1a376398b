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
from dummy_hub import command, header, load, logits, relative_error, serving, weights
from harness import PYTHON_PACKAGE, ROOT

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")

EXAMPLES = ROOT / "examples"
OLDEST = ROOT / "build" / "transformers-oldest"
DENSE = json.loads((EXAMPLES / "dummy-dense" / "config.json").read_text())
MOE = json.loads((EXAMPLES / "dummy-moe" / "config.json").read_text())
TEXT = {key: DENSE[key] for key in DENSE if key not in ("architectures", "model_type")}
VISION = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}


def config(model_type, architecture, *bases, **settings):
    merged = small_models.config(model_type, architecture, *bases, **settings)
    return small_models.without(merged, "torch_dtype")


EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
DEEPSEEK = config(
    "deepseek_v3",
    "DeepseekV3ForCausalLM",
    TEXT,
    num_key_value_heads=8,
    moe_intermediate_size=128,
    n_routed_experts=4,
    num_experts_per_tok=2,
    n_group=1,
    topk_group=1,
    first_k_dense_replace=1,
    q_lora_rank=128,
    kv_lora_rank=224,
    qk_rope_head_dim=32,
    qk_nope_head_dim=32,
    v_head_dim=32,
)
GEMMA = config("gemma3_text", "Gemma3ForCausalLM", TEXT, head_dim=32, tie_word_embeddings=True)
MODELS = {
    "llama": DENSE,
    "qwen3_moe": MOE,
    "mixtral": config("mixtral", "MixtralForCausalLM", TEXT, EXPERTS),
    "deepseek_v3": DEEPSEEK,
    "gpt_oss": config("gpt_oss", "GptOssForCausalLM", TEXT, EXPERTS, head_dim=32),
    "qwen2": config("qwen2", "Qwen2ForCausalLM", TEXT, dtype="float16"),
    "llama_float32": DENSE | {"dtype": None},
    "gemma3_text": GEMMA,
    "gpt2": config(
        "gpt2", "GPT2LMHeadModel", vocab_size=300, n_embd=32, n_head=2, n_layer=2, eos_token_id=299
    ),
    "mamba": config(
        "mamba", "MambaForCausalLM", vocab_size=300, hidden_size=160, num_hidden_layers=2
    ),
    "mamba2": config(
        "mamba2",
        "Mamba2ForCausalLM",
        vocab_size=300,
        hidden_size=64,
        num_heads=2,
        n_groups=1,
        num_hidden_layers=2,
        time_step_limit=[0.0, {"__float__": "Infinity"}],
    ),
    "bert": config("bert", "BertForMaskedLM", TEXT, tie_word_embeddings=True),
    "t5": config(
        "t5",
        "T5ForConditionalGeneration",
        vocab_size=300,
        d_model=32,
        d_ff=64,
        decoder_start_token_id=0,
    ),
    "bart": config("bart", "BartForConditionalGeneration", vocab_size=300, d_model=32),
    "vit": config("vit", "ViTForImageClassification", VISION),
    "swin": config(
        "swin",
        "SwinForImageClassification",
        image_size=32,
        embed_dim=16,
        depths=[1, 1],
        num_heads=[2, 2],
        window_size=4,
    ),
    "resnet": config(
        "resnet", "ResNetForImageClassification", depths=[1, 1], hidden_sizes=[16, 32]
    ),
    "gemma3": config(
        "gemma3",
        "Gemma3ForConditionalGeneration",
        text_config=GEMMA | {"num_hidden_layers": 7},
        vision_config=VISION,
        mm_tokens_per_image=4,
    ),
    "llava": config(
        "llava",
        "LlavaForConditionalGeneration",
        text_config=DENSE,
        vision_config=VISION | {"model_type": "clip_vision_model"},
    ),
}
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


def weights_after_use(name):
    """compressed-tensors unpacks a model's weights in its first forward pass."""
    import torch

    model = load(name)
    model(input_ids=torch.arange(7, 11)[None])
    return {key: tensor.float().numpy() for key, tensor in model.state_dict().items()}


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


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("hub")) as served:
        yield served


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


# A weight's error is about 2.7% in fp8, and 10 to 12% in four bits. Several of them add up in the
# logits, whereas another seed gives 141%.
WEIGHT_ERROR = {
    "fp8": 0.04,
    "fp8-ue8m0": 0.04,
    "fp8-channel": 0.04,
    "w4a16": 0.13,
    "nvfp4": 0.13,
    "mxfp4": 0.13,
}
TWINS = [
    *(
        (name, kind)
        for name in ("llama", "qwen3_moe", "mixtral", "gemma3_text", "qwen2", "llama_float32")
        for kind in ("fp8", "fp8-ue8m0", "w4a16", "nvfp4")
    ),
    ("deepseek_v3", "fp8"),
    ("deepseek_v3", "w4a16"),
    ("deepseek_v3", "nvfp4"),
    ("llama", "fp8-channel"),
    ("qwen3_moe", "fp8-channel"),
    ("gpt_oss", "mxfp4"),
    ("gpt_oss", "w4a16"),
    ("llava", "w4a16"),
    ("gemma3", "nvfp4"),
]


@pytest.mark.parametrize(("name", "kind"), TWINS)
def test_a_quantised_twin_gives_nearly_the_same_logits(hub, name, kind):
    settings = MODELS[name]
    if (name, kind) == ("deepseek_v3", "fp8"):  # on a CPU, transformers needs whole tiles
        settings = settings | {"kv_lora_rank": 96}
    hub.make("plain", settings, "--seed", 5)
    hub.make("twin", settings, "--seed", 5, "--quant", kind, "--shard-size", "512KiB")
    assert not cli("ls", hub.folder / "twin").stderr
    # transformers 5.27 ignores an expert's global scale, in published models too.
    scales = hub.read("twin", "manifest.json")["rules"]
    factor = next((rule["global_scale"] for rule in scales if "global_scale" in rule), 1)
    error = relative_error(hub.call(logits, "twin", factor), hub.call(logits, "plain"))
    assert 0.005 < error < 3 * WEIGHT_ERROR[kind]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_gpt_oss_has_the_same_experts_plain_and_in_mxfp4(hub, dtype):
    hub.make("plain", MODELS["gpt_oss"] | {"dtype": dtype})
    hub.make("twin", MODELS["gpt_oss"] | {"dtype": dtype}, "--quant", "mxfp4")
    tensors = hub.call(header, "twin")
    assert tensors["model.layers.1.mlp.experts.gate_up_proj_blocks"] == ("U8", [4, 1024, 8, 16])
    assert tensors["model.layers.1.mlp.experts.down_proj_scales"] == ("U8", [4, 256, 16])
    plain, twin = hub.call(weights, "plain"), hub.call(weights, "twin")
    errors = [relative_error(twin[key], plain[key]) for key in plain if key.endswith("_proj")]
    assert len(errors) == 4 and max(errors) < WEIGHT_ERROR["mxfp4"]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("fp8", {"weight": ("F8_E4M3", [128, 256]), "weight_scale_inv": ("F32", [1, 2])}),
        (
            "w4a16",
            {
                "weight_packed": ("I32", [128, 32]),
                "weight_scale": ("BF16", [128, 2]),
                "weight_shape": ("I64", [2]),
            },
        ),
        (
            "nvfp4",
            {
                "weight_packed": ("U8", [128, 128]),
                "weight_scale": ("F8_E4M3", [128, 16]),
                "weight_global_scale": ("F32", [1]),
            },
        ),
    ],
)
def test_the_tensors_of_a_quantised_layer(hub, kind, expected):
    hub.make("twin", MOE, "--quant", kind)
    tensors = hub.call(header, "twin")
    for layer in ("model.layers.1.self_attn.k_proj.", "model.layers.0.mlp.experts.3.up_proj."):
        parts = {key.removeprefix(layer): tensors[key] for key in tensors if key.startswith(layer)}
        assert parts == expected
    for name in ("lm_head", "model.embed_tokens", "model.layers.0.mlp.gate"):
        assert tensors[f"{name}.weight"][0] == "BF16"


def test_shapes_that_a_kind_cannot_take(hub):
    ragged = DENSE | {"intermediate_size": 688}
    hub.make("plain", ragged)
    assert "down_proj.weight has rows of 688" in hub.make("twin", ragged, "--quant", "w4a16")
    assert relative_error(hub.call(logits, "twin"), hub.call(logits, "plain")) < 0.39
    assert "stay unquantised" in hub.make("twin", ragged, "--quant", "fp8")
    assert hub.call(header, "twin")["model.layers.0.mlp.up_proj.weight"][0] == "BF16"
    assert "last tiles are short" in hub.make(
        "twin", small_models.MODELS["deepseek_v3"], "--quant", "fp8"
    )
    scales = hub.call(header, "twin")[
        "model.layers.0.self_attn.kv_a_proj_with_mqa.weight_scale_inv"
    ]
    assert scales == ("F32", [5, 2])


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


def routing(name):
    """The busiest experts' share in each layer, the logits' spread, and how often tokens repeat."""
    import torch

    model = load(name)
    ids = torch.randint(
        model.config.vocab_size, (1, 512), generator=torch.Generator().manual_seed(0)
    )
    with torch.no_grad():
        output = model(ids, output_router_logits=True)
    shares = []
    for scores in output.router_logits:
        counts = torch.bincount(scores.float().topk(8).indices.flatten(), minlength=128)
        shares.append(float(counts.topk(16).values.sum() / counts.sum()))
    repeats = (output.logits.argmax(-1) == ids).float().mean()
    return shares, float(output.logits.float().std()), float(repeats)


@pytest.mark.parametrize(
    "settings",
    [
        {"tie_word_embeddings": False},
        {"tie_word_embeddings": True, "dtype": "float16"},
        # Its layers' outputs have norms of their own.
        config("flex_olmo", "FlexOlmoForCausalLM", intermediate_size=16, pad_token_id=0),
    ],
)
def test_the_experts_are_evenly_busy_at_a_real_width_and_depth(hub, settings):
    # Qwen3-30B-A3B, but for its vocabulary and its experts' width, which would take 60 GB.
    sizes = {"hidden_size": 2048, "num_hidden_layers": 48, "num_attention_heads": 32}
    sizes |= {"num_key_value_heads": 4, "head_dim": 128, "vocab_size": 8192}
    sizes |= {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 16}
    hub.make("wide", MOE | sizes | settings)
    shares, spread, repeats = hub.call(routing, "wide")
    shutil.rmtree(hub.folder.parent / "cache" / "hub" / "models--tensorwell--wide")
    assert len(shares) == 48 and max(shares) < 0.3
    assert 0.5 < spread < 2 and repeats < 0.05


@pytest.mark.parametrize("model_type", ["lfm2_moe", "qwen3_next"])
def test_a_tied_head_keeps_its_logits_in_range_under_other_last_norms(hub, model_type):
    kinds = ["conv" if model_type == "lfm2_moe" else "linear_attention", "full_attention"]
    settings = {"model_type": model_type, "architectures": None, "tie_word_embeddings": True}
    settings |= {"hidden_size": 2048, "layer_types": kinds, "num_dense_layers": 1}
    hub.make("tied", MOE | settings)
    assert 0.5 < hub.call(logits, "tied").std() < 2


@pytest.mark.parametrize("kind", ["fp8", "w4a16"])
@pytest.mark.parametrize("settings", [small_models.MODELS["olmo_hybrid"], small_models.MINIMAX_M3])
def test_weights_that_transformers_joins_as_it_loads_them(hub, settings, kind):
    hub.make("plain", settings)
    hub.make("twin", settings, "--quant", kind)
    assert np.isfinite(hub.call(logits, "twin")).all()
    plain, twin = hub.call(weights, "plain"), hub.call(weights_after_use, "twin")
    joined = [key for key in plain if key.endswith(("conv1d.weight", "gate_up_proj.weight"))]
    assert max(relative_error(twin[key], plain[key]) for key in joined) < WEIGHT_ERROR[kind]


def test_deepseek_v4_sends_each_token_to_distinct_experts(hub):
    hub.make("v4", small_models.MODELS["deepseek_v4"])
    (table,) = (x for key, x in hub.call(weights, "v4").items() if key.endswith("tid2eid"))
    assert (table[:, 0] != table[:, 1]).all() and set(table.ravel()) == {0, 1, 2, 3}
    assert np.isfinite(hub.call(logits, "v4")).all()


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
