"""Where published checkpoints differ from what transformers saves. Engines follow the former."""

import re

from ._messages import Refusal
from ._model import Json, Tensors, transposed
from ._schemes import Layout

# By model type. transformers loads either name, but cannot reverse its own renaming.
RENAMINGS = {
    "deepseek_v4": [
        (r"^model\.", ""),
        (r"^embed_tokens", "embed"),
        (r"^hc_head\.hc_", "hc_head_"),
        (r"\.attn\.norm\.", ".attn.kv_norm."),
    ],
    "olmo_hybrid": [
        ("attention_layer_norm", "input_layernorm"),
        ("feedforward_layer_norm", "post_attention_layernorm"),
    ],
    "kimi_k25": [
        (r"^model\.mm_", "mm_"),
        (r"^language_model\.model\.blocks", "language_model.model.layers"),
        (r"encoder\.patch_embed", "patch_embed"),
    ],
}
# CLIP's and SigLIP's towers, in any model.
TOWER_RENAMING = (
    r"(vision_tower|vision_model)\.(?=embeddings|encoder|p\w+_lay|head)",
    r"\1.vision_model.",
)
FUSED_EXPERTS = re.compile(r"\.experts\.(gate_up|down)_proj$")


def published_name(name: str, model_type: str) -> str:
    for pattern, replacement in RENAMINGS.get(model_type, [TOWER_RENAMING]):
        name = re.sub(pattern, replacement, name, count=1)
    return name


def engine_module(module: str) -> str:
    """The name under which vLLM looks for a module in the list of plain ones. OLMo's differ."""
    return re.sub(r"linear_attn\.(?=[ab]_proj$)", "linear_attn.in_proj_ba.", module)


def lay_out_experts(tensors: Tensors, model_type: str) -> None:
    """For what transformers saves: Qwen3-VL's experts are published as [E, K, N]."""
    for name, tensor in tensors.items():
        if model_type.startswith("qwen3_vl_moe") and FUSED_EXPERTS.search(name):
            tensor.shape = transposed(tensor.shape)


def mark_transposed(tensors: Tensors, model_type: str) -> None:
    """gpt-oss's plain experts are [E, K, N], and those in mxfp4 are [E, N, K]."""
    for name, tensor in tensors.items():
        if model_type == "gpt_oss" and FUSED_EXPERTS.search(name):
            tensor.is_transposed = True


def deepseek_v4_layout(module: str, layout: Layout, settings: Json, config: Json) -> Layout:
    """DeepSeek-V4 has other names for fp8's scales, and by default four bits for its experts."""
    if settings["quant_method"] != "fp8":
        raise Refusal(f"deepseek_v4 does not load in {settings['quant_method']}; try --quant fp8")
    if config.get("expert_dtype", "fp4") != "fp4":
        return layout._replace(scales=("scale", "float32"))
    scales = ("scale", "float8_e8m0fnu")
    if ".experts." in module:
        return Layout("mxfp4", (1, 32), ("weight", "int8"), scales)
    return layout._replace(scales=scales)
