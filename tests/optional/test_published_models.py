"""`python -m tensorwell.model` on sources that have safetensors headers, which then decide."""

import json
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
from checkpoints import cli, contents
from dummy_hub import command, header, logits, relative_error, weights
from published import SCHEMES, headers_of, publish, with_predictor
from small_models import MODELS

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")

PUBLIC = [
    "openai-community/gpt2",
    "google-t5/t5-small",
    "google-bert/bert-base-uncased",
    "openai/whisper-tiny",
    "microsoft/resnet-50",
    "sentence-transformers/all-MiniLM-L6-v2",
]
REAL_ENVIRONMENT = dict(os.environ)


def use_real_hub(environment, cache):
    os.environ.clear()
    os.environ.update(environment, HF_HOME=str(cache), HF_HUB_DISABLE_TELEMETRY="1")


def public_header(name):
    import huggingface_hub

    (file,) = huggingface_hub.get_safetensors_metadata(name).files_metadata.values()
    return {key: (one.dtype, one.shape) for key, one in file.tensors.items()}


def use(name):
    """A model's output for an input that its own tokenizer or processor prepares."""
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(name)
    model, report = getattr(transformers, config.architectures[0]).from_pretrained(
        name, output_loading_info=True
    )
    assert not report["missing_keys"]
    prepare = transformers.AutoProcessor.from_pretrained(name)
    if model.main_input_name == "pixel_values":
        inputs = prepare(np.full((50, 60, 3), 99, np.uint8), return_tensors="pt")
    elif model.main_input_name == "input_features":
        inputs = prepare(np.sin(np.arange(16000)), sampling_rate=16000, return_tensors="pt")
    else:
        inputs = prepare("A well of tensors.", return_tensors="pt")
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.tensor([[0, 1]])
    with torch.no_grad():
        return model(**inputs)[0].numpy()


@pytest.fixture(scope="module")
def real_hub(tmp_path_factory):
    """A process whose Hub is the public one, and its cache."""
    cache = tmp_path_factory.mktemp("cache")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, use_real_hub, (REAL_ENVIRONMENT, cache)) as pool:
        yield (lambda *call: pool.submit(*call).result()), cache


@pytest.mark.parametrize("name", PUBLIC)
def test_a_hub_name_gives_the_published_model(hub, real_hub, name):
    call, cache = real_hub
    status, messages = call(command, name, "-o", hub.folder / name)
    assert status == 0 and messages.count("\n") == 1, messages
    assert max(map(len, contents(cache).values())) < 5 * 10**6  # no weights
    assert headers_of(hub.folder / name) == call(public_header, name)
    output = hub.call(use, name)
    assert np.isfinite(output).all() and output.std() > 0
    listing = cli("ls", hub.folder / name)
    assert not listing.stderr
    assert (b"1_Pooling/config.json" in listing.stdout) == name.startswith("sentence")


@pytest.fixture
def imitate(hub, tmp_path):
    """Makes the recipe "dummy" from headers, and returns the command's status and messages."""

    def imitate(config, headers, *flags):
        source = publish(tmp_path / "source", config, headers)
        return hub.call(command, source, "-o", hub.folder / "dummy", *flags)

    return imitate


def made(hub, config, *flags):
    """The config and headers of the recipe "made", from a bare config."""
    hub.make("made", config, *flags)
    return hub.read("made", "config.json"), headers_of(hub.folder / "made")


@pytest.mark.parametrize("kind", ["fp8", "fp8-ue8m0", "fp8-channel", "w4a16", "nvfp4", "mxfp4"])
def test_a_source_keeps_its_scheme_and_none_removes_it(hub, imitate, kind):
    model = MODELS["gpt_oss" if kind == "mxfp4" else "qwen3_moe"]
    config, headers = made(hub, model, "--quant", kind)
    original = cli("checkpoint", hub.folder / "made").stdout
    assert imitate(config, headers)[0] == 0
    assert hub.read("dummy", "config.json") == config
    assert cli("checkpoint", hub.folder / "dummy").stdout == original

    assert made(hub, config) == (config, headers)  # as a bare config too
    assert imitate(config, headers, "--quant", "none")[0] == 0
    assert (hub.read("dummy", "config.json"), headers_of(hub.folder / "dummy")) == made(hub, model)


@pytest.mark.parametrize("scheme", ["w8a8", "kimi_w4a16", "compressed_fp8", "compressed_mxfp4"])
def test_a_bare_config_in_another_scheme_loads(hub, scheme):
    settings = SCHEMES[scheme][0]
    added = {"quantization_status": "compressed", "ignore": ["lm_head"]}
    hub.make("plain", MODELS["llama"])
    hub.make("twin", MODELS["llama"] | {"quantization_config": settings})
    assert hub.read("twin", "config.json")["quantization_config"] == settings | added
    assert 0.005 < relative_error(hub.call(logits, "twin"), hub.call(logits, "plain")) < 0.39


def test_a_bare_deepseek_v4_in_a_scheme_that_nothing_loads_is_refused(hub):
    own = {"quantization_config": SCHEMES["compressed_fp8"][0]}
    status, messages = hub.attempt("v4", MODELS["deepseek_v4"] | own)
    assert status == 1 and "try --quant fp8" in messages


def test_an_unknown_scheme_is_named_and_none_gives_the_plain_model(hub, imitate):
    _, plain = made(hub, MODELS["llama"])
    headers = {key.replace("_proj.weight", "_proj.qweight"): one for key, one in plain.items()}
    config = MODELS["llama"] | {"quantization_config": {"quant_method": "gptq", "bits": 4}}
    status, messages = imitate(config, headers)
    assert status == 1 and "gptq" in messages and "--quant none" in messages
    assert imitate(config, headers, "--quant", "none")[0] == 0
    assert headers_of(hub.folder / "dummy") == plain


def test_fused_experts_stay_so_and_are_split_to_be_quantised(hub, imitate):
    config, split = made(hub, MODELS["qwen3_5_moe"])
    headers = {key: one for key, one in split.items() if ".experts." not in key}
    for layer in range(4):
        experts = f"model.language_model.layers.{layer}.mlp.experts"
        headers[f"{experts}.gate_up_proj"] = ("BF16", [4, 768, 256])
        headers[f"{experts}.down_proj"] = ("BF16", [4, 256, 384])
    assert imitate(config, headers)[0] == 0 and headers_of(hub.folder / "dummy") == headers
    plain = hub.call(weights, "dummy")
    assert imitate(config, headers, "--quant", "fp8")[0] == 0
    assert hub.call(header, "dummy")[f"{experts}.3.up_proj.weight"][0] == "F8_E4M3"
    name = f"{experts}.gate_up_proj"
    assert 0.01 < relative_error(hub.call(weights, "dummy")[name], plain[name]) < 0.04


@pytest.mark.parametrize("layers", [2, 4])
def test_layers_cuts_published_tensors_and_keeps_the_predictor(hub, imitate, layers):
    model = MODELS["deepseek_v3"] | {"num_hidden_layers": 4}
    _, headers = made(hub, model, "--quant", "none")
    assert imitate(model, with_predictor(headers, 4), "--layers", layers)[0] == 0
    _, cut = made(hub, model, "--layers", layers)
    assert headers_of(hub.folder / "dummy") == with_predictor(cut, layers)
    assert hub.read("dummy", "config.json") == model | {"num_hidden_layers": layers}

    assert imitate(model, headers)[0] == 0
    assert hub.read("dummy", "config.json")["num_nextn_predict_layers"] == 0


@pytest.mark.parametrize(
    ("edit", "flags", "message"),
    [
        ({"num_hidden_layers": 1}, [], "1 layers by the config, and 2 stored"),
        ({"hidden_size": 128}, [], "does not fit the headers"),
        ({"num_experts": 2}, [], "does not fit the headers"),
        ({"quantization_config": {"quant_method": "fp8"}}, [], "the config says fp8"),
        ({"quantization_config": {"quant_method": "fp8", "weight_block_size": 128}}, [], "are bad"),
    ],
)
def test_a_config_that_was_edited_beside_its_weights(hub, imitate, edit, flags, message):
    _, headers = made(hub, MODELS["qwen3_moe"])
    status, messages = imitate(MODELS["qwen3_moe"] | edit, headers, *flags)
    assert status == 1 and message in messages


def test_a_draft_models_headers_decide_though_it_names_a_known_class(hub, imitate):
    _, whole = made(hub, MODELS["llama"], "--layers", 1)
    headers = {key.replace("model.layers.0", "midlayer"): whole[key] for key in whole}
    headers["lm_head.weight"] = ("BF16", [100, 256])
    assert imitate(MODELS["llama"], headers)[0] == 0
    assert headers_of(hub.folder / "dummy") == headers


def test_whispers_timestamps_use_only_the_layers_that_are_kept(hub, real_hub):
    call, _ = real_hub
    assert call(command, "openai/whisper-tiny", "-o", hub.folder / "cut", "--layers", 2)[0] == 0
    heads = hub.read("cut", "generation_config.json")["alignment_heads"]
    assert {layer for layer, _ in heads} == {1}


def test_only_layers_that_are_alike_are_repeated(hub, imitate):
    assert imitate(*made(hub, MODELS["llama"], "--quant", "fp8"), "--layers", 5)[0] == 0
    assert np.isfinite(hub.call(logits, "dummy")).all()
    status, messages = imitate(*made(hub, MODELS["deepseek_v3"]), "--layers", 5)
    assert status == 1 and "published layers differ" in messages


def test_a_list_keeps_the_predictors_entry_at_its_end(hub):
    ratios = {"num_hidden_layers": 5, "compress_ratios": [0, 4, 128, 4, 128, 0]}
    config, _ = made(hub, MODELS["deepseek_v4"] | ratios, "--layers", 3)
    assert config["compress_ratios"] == [0, 4, 128, 0]
    _, headers = made(hub, MODELS["deepseek_v4"], "--layers", 6)
    assert [name for name in headers if "tid2eid" in name] == ["layers.0.ffn.gate.tid2eid"]


def test_a_class_keeps_its_published_letter_case(hub):
    named = {"model_type": "phimoe", "architectures": ["PhiMoEForCausalLM"]}
    config, _ = made(hub, MODELS["mixtral"] | named)
    assert config["architectures"] == named["architectures"]


def test_a_head_that_is_tied_and_stored_equals_the_embedding(hub, imitate):
    _, headers = made(hub, MODELS["llama"])
    assert imitate(MODELS["llama"] | {"tie_word_embeddings": True}, headers)[0] == 0
    loaded = hub.call(weights, "dummy")
    assert np.array_equal(loaded["lm_head.weight"], loaded["model.embed_tokens.weight"])


NOVEL = {
    "model_type": "novel",
    "architectures": ["NovelForCausalLM"],
    "auto_map": {"AutoModelForCausalLM": "modeling.Novel"},
}


def test_a_class_that_transformers_lacks(hub, imitate, tmp_path):
    model = MODELS["qwen3_moe"] | {"num_hidden_layers": 3, "mlp_only_layers": [0]}
    _, headers = made(hub, model)
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "modeling.py").write_text("raise SystemExit")
    assert imitate(model | NOVEL, headers)[0] == 0
    assert hub.read("dummy", "manifest.json") == hub.read("made", "manifest.json")
    assert contents(hub.folder / "dummy").keys() == contents(hub.folder / "made").keys()

    status, messages = imitate(model | NOVEL, headers, "--layers", 1)
    assert status == 1 and "--layers 2" in messages
    flags = "--layers", 2, "--quant", "fp8"
    assert imitate(model | NOVEL, headers, *flags, "--keep-code")[0] == 0
    assert headers_of(hub.folder / "dummy") == made(hub, model, *flags)[1]
    config = hub.read("dummy", "config.json")
    assert config["num_hidden_layers"] == 2 and config["auto_map"] == NOVEL["auto_map"]
    assert (hub.folder / "dummy" / "modeling.py").exists()


def test_a_sentence_embedders_last_projection_is_a_dummy_too(hub, imitate, tmp_path):
    from safetensors.numpy import load

    source = tmp_path / "source"
    source.mkdir()
    publish(source / "2_Dense", {"in_features": 256}, {"linear.weight": ("F32", [64, 256])})
    modules = [{"path": path} for path in ("", "2_Dense", "3_Normalize")]
    (source / "modules.json").write_text(json.dumps(modules))
    assert imitate(*made(hub, MODELS["qwen3"]))[0] == 0
    cli("write", hub.folder / "dummy", "-o", tmp_path / "written")
    files = contents(tmp_path / "written")
    assert {"modules.json", "2_Dense/config.json"} < files.keys()
    weight = load(files["2_Dense/model.safetensors"])["linear.weight"]
    assert weight.shape == (64, 256) and weight.std() == pytest.approx(0.02, rel=0.05)


def test_gemma_has_neutral_norms_under_its_published_names(hub, imitate):
    assert imitate(*made(hub, MODELS["gemma3"]))[0] == 0
    for name, values in hub.call(weights, "dummy").items():
        if re.search(r"norm\d?\.weight", name):
            assert (values == ("vision_tower" in name)).all()
