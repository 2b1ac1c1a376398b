"""A dummy made from a bare config takes text, images and audio as the real model does."""

import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from checkpoints import cli, contents
from harness import ROOT

from tensorwell.model import _tokenizer
from tensorwell.model.__main__ import main

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")
torch = pytest.importorskip("torch")

DENSE = json.loads((ROOT / "examples" / "dummy-dense" / "config.json").read_text())
LAYERS = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
TEXT = LAYERS | {
    "vocab_size": 512,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
VISION = LAYERS | {"image_size": 32, "patch_size": 8}
QWEN_TEXT = TEXT | {
    "rope_parameters": {
        "rope_type": "default",
        "mrope_section": [4, 6, 6],
        "partial_rotary_factor": 1.0,
    }
}
QWEN = {
    "text_config": QWEN_TEXT,
    "vision_config": {
        "depth": 2,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_heads": 2,
        "out_hidden_size": 64,
        "patch_size": 8,
        "deepstack_visual_indexes": [0],
    },
    "image_token_id": 500,
    "video_token_id": 501,
    "vision_start_token_id": 502,
    "vision_end_token_id": 503,
}
LLAVA = {
    "text_config": TEXT | {"model_type": "llama"},
    "vision_config": VISION | {"model_type": "clip_vision_model"},
    "image_token_index": 500,
}
SIGLIP = VISION | {"model_type": "siglip_vision_model"}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
CHAT_MODELS = {
    "gemma3": {
        "text_config": TEXT,
        "vision_config": VISION,
        "mm_tokens_per_image": 4,
        "image_token_index": 500,
        "boi_token_index": 501,
        "eoi_token_index": 502,
    },
    "llava": LLAVA,
    "llava_next": LLAVA | {"image_grid_pinpoints": [[32, 64], [64, 32]]},
    "llava_onevision": LLAVA
    | {"vision_config": SIGLIP, "image_grid_pinpoints": [[32, 64]], "video_token_index": 501},
    "qwen2_5_vl": QWEN,
    "qwen3_vl": QWEN,
    "qwen3_vl_moe": QWEN | {"text_config": QWEN_TEXT | EXPERTS},
    "qwen3_5": QWEN
    | {"text_config": QWEN_TEXT | {"layer_types": ["linear_attention", "full_attention"]}},
    "mistral3": LLAVA | {"vision_config": VISION | {"model_type": "pixtral", "head_dim": 32}},
    "paligemma": LLAVA | {"text_config": TEXT, "vision_config": SIGLIP, "projection_dim": 64},
    "internvl": {
        "text_config": TEXT,
        "vision_config": VISION,
        "image_token_id": 500,
        "image_seq_length": 4,
    },
    "llama4": {
        "dtype": "bfloat16",  # its processor makes no other pixels
        "text_config": TEXT | {"intermediate_size_mlp": 64, "num_local_experts": 2},
        "vision_config": VISION
        | {
            "intermediate_size": 256,
            "projector_input_dim": 64,
            "projector_output_dim": 64,
            "vision_output_dim": 64,
        },
        "image_token_index": 500,
    },
}
WHISPER = {
    "model_type": "whisper",
    "d_model": 48,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "num_mel_bins": 128,
    "max_source_positions": 100,
}
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 70, 100, 3), dtype=np.uint8)


def make_recipe(folder, config):
    (folder / "bare.json").write_text(json.dumps(config))
    assert main([str(folder / "bare.json"), "-o", str(folder / "recipe")]) == 0
    return folder / "recipe"


def load(folder, config):
    """The processor and the model of a config's dummy."""
    cli("write", make_recipe(folder, config), "-o", folder / "model")
    name = transformers.AutoConfig.from_pretrained(folder / "model").architectures[0]
    model = getattr(transformers, name).from_pretrained(folder / "model")
    return transformers.AutoProcessor.from_pretrained(folder / "model"), model


def chat_inputs(processor, part, **options):
    messages = [{"role": "user", "content": [part, {"type": "text", "text": "What is it?"}]}]
    return processor.apply_chat_template(
        messages,
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        **options,
    )


@pytest.mark.parametrize("size", [512, 32_000])
@pytest.mark.parametrize("model_type", ["llama", "qwen2"])  # Qwen2's class rebuilds the tokenizer
def test_random_ids_keep_their_number_as_text(tmp_path, model_type, size):
    recipe = make_recipe(tmp_path, TEXT | {"model_type": model_type, "vocab_size": size})
    tokenizer = transformers.AutoTokenizer.from_pretrained(recipe)
    alone = tokenizers.Tokenizer.from_file(str(recipe / "tokenizer.json"))
    assert len(tokenizer) == alone.get_vocab_size() == size
    ids = random.Random(0).choices(range(size), k=1024)
    for again in (tokenizer.encode(tokenizer.decode(ids)), alone.encode(alone.decode(ids)).ids):
        assert len(again) == pytest.approx(1024, rel=0.07)
        # The 128 bytes that are not ASCII mostly come back as the one token of U+FFFD.
        assert len(set(again)) > 0.95 * len(set(ids)) - 128 * len(set(ids)) / size


@pytest.mark.parametrize("size", [260, 261, 262, 263, 1000])
def test_any_text_survives_a_round_trip(size):
    config = {"vocab_size": size, "pad_token_id": 0, "eos_token_id": [7, 100, 259]}
    tokenizer = tokenizers.Tokenizer.from_buffer(_tokenizer.synthetic(config)["tokenizer.json"])
    text = "".join(map(chr, range(0x800))) + "  a ab\n世界 \ufffd 🙂 \U0010ffff"
    assert tokenizer.decode(tokenizer.encode(text).ids) == text
    assert tokenizer.decode([0, 7, 100, 259]) == ""


def test_the_ids_of_a_nested_config():
    text = {"vocab_size": 300, "eos_token_id": 9, "bos_token_id": 8, "pad_token_id": -1}
    config = {"eos_token_id": [5, 6], "vision_config": {"vocab_size": 7}, "llm_config": text}
    vocabulary = json.loads(_tokenizer.synthetic(config)["tokenizer.json"])["model"]["vocab"]
    assert (len(vocabulary), vocabulary["</s>"], vocabulary["<s>"]) == (300, 5, 8)
    assert _tokenizer.synthetic(VISION) == {}


def test_the_chat_template_takes_strings_parts_and_null(tmp_path):
    recipe = make_recipe(tmp_path, QWEN | {"model_type": "qwen3_vl"})
    parts = [{"type": "text", "text": "b"}, {"type": "image_url"}, {"type": "video"}]
    messages = [
        {"role": "system", "content": "a"},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": None},
    ]
    prompt = transformers.AutoTokenizer.from_pretrained(recipe).apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True
    )
    assert prompt == (
        "system: a\nuser: b<|vision_start|><|image_pad|><|vision_end|>"
        "<|vision_start|><|video_pad|><|vision_end|>\nassistant: \nassistant:"
    )


@pytest.mark.parametrize("model_type", CHAT_MODELS)
def test_an_image_in_a_chat_reaches_the_logits(tmp_path, model_type):
    processor, model = load(tmp_path, CHAT_MODELS[model_type] | {"model_type": model_type})
    logits = []
    for pixels in PIXELS:
        inputs = chat_inputs(processor, {"type": "image", "image": pixels})
        assert (inputs.input_ids == 500).any()
        logits.append(model(**inputs).logits[0, -1])
    assert logits[0].isfinite().all() and not torch.equal(*logits)


@pytest.mark.parametrize("model_type", ["qwen2_5_vl", "qwen3_vl"])
def test_a_video_in_a_chat_runs(tmp_path, model_type):
    processor, model = load(tmp_path, QWEN | {"model_type": model_type})
    inputs = chat_inputs(processor, {"type": "video", "video": PIXELS})
    assert (inputs.input_ids == 501).any() and model(**inputs).logits.isfinite().all()


@pytest.mark.parametrize(
    "config",
    [
        VISION | {"model_type": "vit"},
        {"model_type": "resnet", "depths": [1, 1], "hidden_sizes": [16, 32]},
    ],
)
def test_a_vision_model_takes_an_image_of_any_size(tmp_path, config):
    processor, model = load(tmp_path, config)
    assert model(**processor(PIXELS[0], return_tensors="pt")).last_hidden_state.isfinite().all()


def test_clip_tells_texts_apart(tmp_path):
    config = {"model_type": "clip", "text_config": TEXT, "vision_config": VISION}
    processor, model = load(tmp_path, config | {"text_config": TEXT | {"eos_token_id": 511}})
    inputs = processor(text=["a cat", "a dog"], images=PIXELS[0], padding=True, return_tensors="pt")
    cat, dog = model(**inputs).logits_per_image[0]
    assert cat.isfinite() and cat != dog


def test_whisper_takes_a_sound(tmp_path):
    processor, model = load(tmp_path, WHISPER)
    inputs = processor(np.sin(np.arange(8000.0)), sampling_rate=16000, return_tensors="pt")
    assert inputs.input_features.shape == (1, 128, 200)
    assert model(**inputs, decoder_input_ids=torch.tensor([[1]])).logits.isfinite().all()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (WHISPER | {"max_source_positions": 32}, "no processor: max_source_positions is 32"),
        (LLAVA | {"model_type": "llava", "image_token_index": 512}, "not among its 512 tokens"),
    ],
)
def test_an_input_that_cannot_work_is_noted(tmp_path, capsys, config, message):
    make_recipe(tmp_path, config)
    assert message in capsys.readouterr().err


def test_a_text_model_gets_no_processor(tmp_path, capsys):
    assert not list(make_recipe(tmp_path, DENSE).glob("*processor*"))
    assert "no processor" not in capsys.readouterr().err


def recipe_without(package, folder, config):
    """The recipe that the command makes where a package cannot be imported."""
    (folder / "bare.json").write_text(json.dumps(config))
    program = (
        f"import runpy, sys; sys.modules[{package!r}] = None;"
        "runpy.run_module('tensorwell.model', run_name='__main__')"
    )
    words = [sys.executable, "-c", program, folder / "bare.json", "-o", folder / "without"]
    subprocess.run(words, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True)
    return folder / "without"


def test_the_recipe_is_the_same_without_torchvision(tmp_path):
    config = QWEN | {"model_type": "qwen3_vl"}
    without = recipe_without("torchvision", tmp_path, config)
    assert contents(without) == contents(make_recipe(tmp_path, config))


def test_a_recipe_made_without_the_processors_class_fits_the_model(tmp_path):
    recipe = recipe_without("PIL", tmp_path, LLAVA | {"model_type": "llava"})
    processor = transformers.AutoProcessor.from_pretrained(recipe)
    inputs = chat_inputs(processor, {"type": "image", "image": PIXELS[0]})
    assert inputs.pixel_values.shape == (1, 3, 32, 32) and (inputs.input_ids == 500).sum() == 16
