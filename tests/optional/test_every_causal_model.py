"""A recipe that `python -m tensorwell.model` writes, runs: tried on every causal language model.

`pytest -s` shows the counts, and the reason for each refusal. The frameworks run in a child
process, because the command changes its signals and logging, and the Hub's client must be offline.
"""

import json
import multiprocessing
import re
import shutil
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

import pytest
import shrunk
from checkpoints import cli
from dummy_hub import command

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")

RUNS, RUNS_DEEPER, REFUSED, BROKEN = "runs", "runs at the depth named", "refused", "broken"


@pytest.fixture(scope="module")
def call():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        patch.setenv("USE_HUB_KERNELS", "0")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield lambda function, *arguments: pool.submit(function, *arguments).result()


def make(settings, folder, *flags):
    """Makes `folder`/recipe, and returns the command's status and messages."""
    source = folder / "source.json"
    source.write_text(json.dumps(settings))
    return command(source, "-o", folder / "recipe", *flags)


def draft_inputs(model, mask):
    """For a draft model, which reads the states and the cache of the model that it assists."""
    import torch

    rows, tokens = mask.shape
    text = model.config.text_config
    cache = {}
    for kind, layer in zip(text.layer_types, model.model.layers, strict=True):
        keys = torch.ones(rows, text.num_key_value_heads, tokens, layer.self_attn.head_dim)
        cache[kind] = (keys.to(model.dtype),) * 2
    return {
        "inputs_embeds": torch.ones(rows, 1, model.pre_projection.in_features, dtype=model.dtype),
        "position_ids": torch.full((rows, 1), tokens),
        "shared_kv_states": cache,
    }


def load_and_run(folder):
    import torch
    import transformers

    cli("write", folder / "recipe", "-o", folder / "model")
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder / "model", output_loading_info=True
    )
    assert not any(report.values()), report  # a missing weight would be initialised in silence
    ids = torch.arange(3, 27).reshape(2, 12)
    mask = torch.ones_like(ids)
    mask[1, :5] = 0
    with torch.no_grad():
        if model.config.model_type.endswith("_assistant"):
            logits = [model(attention_mask=mask, **draft_inputs(model, mask)).logits]
        else:
            # Only the padded row is continued, as RWKV's code cannot decode a batch.
            steps = model.generate(
                input_ids=ids[1:],
                attention_mask=mask[1:],
                max_new_tokens=2,
                eos_token_id=None,
                return_dict_in_generate=True,
                output_logits=True,
            )
            logits = [model(input_ids=ids, attention_mask=mask).logits, *steps.logits]
    assert all(part.isfinite().all() for part in logits), "the logits are not finite"


def causal_models():
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    return dict(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)


def outcome(model_type, architecture, folder, kind):
    """What becomes of one model at `--layers 2`, and why."""
    settings = shrunk.config(model_type, architecture)
    success = RUNS
    status, messages = make(settings, folder, "--layers", 2, "--quant", kind)
    if status and (depth := max(map(int, re.findall(r"--layers (\d+)", messages)), default=2)) > 2:
        success = RUNS_DEEPER
        status, messages = make(settings, folder, "--layers", depth, "--quant", kind)
    if status:
        assert status == 1 and messages and not (folder / "recipe").exists()
        return REFUSED, messages.strip()
    try:
        load_and_run(folder)
    except Exception as error:
        return BROKEN, repr(error)
    return success, ""


# The shrunk models are too narrow for the schemes that take groups of 128.
@pytest.mark.parametrize(("quant", "least"), [("none", 0.95), ("fp8-channel", 0.8), ("nvfp4", 0.8)])
def test_every_causal_model_runs_or_is_refused(call, tmp_path, quant, least):
    outcomes = {}
    for model_type, architecture in call(causal_models).items():
        folder = tmp_path / model_type
        folder.mkdir()
        outcomes[model_type] = call(outcome, model_type, architecture, folder, quant)
        shutil.rmtree(folder)

    counts = Counter(kind for kind, _ in outcomes.values())
    print(f"\n{len(outcomes)} causal language models, --quant {quant}: {dict(counts)}")
    for model_type, (kind, reason) in outcomes.items():
        if reason:
            print(f"{model_type}: {kind}: {reason}")
    assert not {name: reason for name, (kind, reason) in outcomes.items() if kind == BROKEN}
    assert counts[RUNS] >= (least - 0.25) * len(outcomes)
    assert counts[RUNS] + counts[RUNS_DEEPER] >= least * len(outcomes)


def bare(model_type, **settings):
    """A config of the type's real width, where the trial's tensors have no memory."""
    return {"model_type": model_type, "num_hidden_layers": 2, **settings}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (bare("llama", num_key_value_heads=5), "must match the size"),
        (bare("mixtral", num_local_experts=4, num_experts_per_tok=8), "out of range"),
        (bare("deepseek_v3", first_k_dense_replace=1, n_routed_experts=20), "is invalid"),
        (bare("qwen2_vl", hidden_size=1024), "split_sizes=[16, 24, 24"),
        (bare("qwen3_next", layer_types=["linear_attention"] * 2), "Attention layers"),
        (bare("gpt2", vocab_size=300, pad_token_id=50256), "pad_token_id is 50256"),
        (bare("bert", type_vocab_size=0), "index"),
        (bare("vit", architectures=["ViTForImageClassification"], image_size=8), "Kernel size"),
        ({"model_type": "llama", "num_layers": 2}, "set num_hidden_layers"),
        ({"model_type": "llama", "num_hiden_layers": 2}, "set num_hidden_layers"),
        (bare("llama", n_embd=64), "set hidden_size"),
        (bare("gpt2", intermediate_size=64), "set n_inner"),
        (bare("mixtral", n_routed_experts=4), "set num_local_experts"),
        (bare("granitemoe", num_experts=4), "set num_local_experts"),
        ({"model_type": "gemma3", "text_config": {"n_layers": 2}}, "text_config.num_hidden_layers"),
        (bare("gemma3"), "text_config.num_hidden_layers"),
    ],
)
def test_a_config_that_is_wrong_is_refused(call, tmp_path, settings, message):
    status, messages = call(make, settings, tmp_path)
    assert status == 1 and message in messages, messages


@pytest.mark.parametrize(
    "settings",
    [
        bare("llama", num_layers=32, max_sequence_length=2048, moe_intermediate_size=64),
        bare("bloom", n_embed=64),  # a former spelling, which the class converts
        bare("qwen2_vl", hidden_size=8192),  # the text model's sizes at the top, as published
        bare("llama4_text"),  # its rotations are complex numbers
        bare("llama", architectures=["LlamaForSequenceClassification"]),  # it has no pad token
        bare("bert", architectures=["BertForMultipleChoice"]),
        {"model_type": "blip", "text_config": {"num_hidden_layers": 2}},  # it needs an image
        {"model_type": "t5"},  # it has no decoder_start_token_id
    ],
)
def test_a_config_that_is_unusual_is_not_refused(call, tmp_path, settings):
    status, messages = call(make, settings, tmp_path)
    assert status == 0, messages
