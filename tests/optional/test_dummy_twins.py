"""A quantised dummy has its scheme's tensors, and is the twin of the plain one."""

from importlib.util import find_spec

import numpy as np
import pytest
import small_models
from checkpoints import cli
from dummy_configs import DENSE, MODELS, MOE
from dummy_hub import header, load, logits, relative_error, weights

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")


def weights_after_use(name):
    """compressed-tensors unpacks a model's weights in its first forward pass."""
    import torch

    model = load(name)
    model(input_ids=torch.arange(7, 11)[None])
    return {key: tensor.float().numpy() for key, tensor in model.state_dict().items()}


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


@pytest.mark.parametrize("kind", ["fp8", "w4a16"])
@pytest.mark.parametrize("settings", [small_models.MODELS["olmo_hybrid"], small_models.MINIMAX_M3])
def test_weights_that_transformers_joins_as_it_loads_them(hub, settings, kind):
    hub.make("plain", settings)
    hub.make("twin", settings, "--quant", kind)
    assert np.isfinite(hub.call(logits, "twin")).all()
    plain, twin = hub.call(weights, "plain"), hub.call(weights_after_use, "twin")
    joined = [key for key in plain if key.endswith(("conv1d.weight", "gate_up_proj.weight"))]
    assert max(relative_error(twin[key], plain[key]) for key in joined) < WEIGHT_ERROR[kind]
