"""A dummy mixture of experts spreads its tokens evenly, and keeps its logits in range."""

import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import small_models
from dummy_configs import MOE, config
from dummy_hub import load, logits, weights

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")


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


def test_deepseek_v4_sends_each_token_to_distinct_experts(hub):
    hub.make("v4", small_models.MODELS["deepseek_v4"])
    (table,) = (x for key, x in hub.call(weights, "v4").items() if key.endswith("tid2eid"))
    assert (table[:, 0] != table[:, 1]).all() and set(table.ravel()) == {0, 1, 2, 3}
    assert np.isfinite(hub.call(logits, "v4")).all()
