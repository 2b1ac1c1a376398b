"""The default config of any model type, made narrow but left as deep as it is."""

import json
import re

VOCABULARY = 512
# The most that each size may be. They keep the proportions that architectures assume: the heads
# fill the width, and a state-space layer's heads fill twice the width.
LIMITS = {
    r"(\w+_)?vocab(_size\w*)?": VOCABULARY,
    r"(backbone_)?hidden_size|d_model|n_embd|emb(edding)?_dim|word_embed_proj_dim|lru_width": 64,
    r"(\w+_)?embedding_size|ple_embed_dim|adapter_\w+_(dim|size)|hidden_size_global": 64,
    r"\w*(intermediate_size\w*|ffn_dim|ffn_hidden_size)|d_inner|dff|dim_ff|mamba_d_ssm": 128,
    r"mamba_(n|num)_heads|n_mamba_heads": 8,
    r"\w*heads(_per_layer)?|n_head|num_query_groups": 4,
    r"qk_head_dim": 32,
    r"rotary_dim": 8,
    r"\w*head_?dim|\w*d_head|dim_head|kv_channels": 16,
    r"\w*_(low)?rank|\w*state_size|mamba_d_state|(mamba_)?chunk_size": 16,
    r"\w*_experts|zero_expert_num|num_centroids": 8,
    r"num_experts_per_tok(en)?|moe_(top_?)?k|n_groups?|num_expert_group": 2,
    r"topk_group": 1,
}
UNSAVED = ("_name_or_path", "output_attentions")  # keys of every config that DBRX's parts refuse
ASSISTANT = {
    "backbone_hidden_size": 64,
    "text_config": {
        "hidden_size": 64,
        "intermediate_size": 128,
        "vocab_size": VOCABULARY,
        "hidden_size_per_layer_input": 0,
        "vocab_size_per_layer_input": 0,
    },
}
ZAMBA = {"attention_head_dim": 32, "attention_hidden_size": 128}
INDEXER = {
    "indexer_n_heads": 4,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 16,
    "indexer_budget": 8,
    "indexer_compress_ratio": 4,
}
# What the limits get wrong, and what a default config lacks but a published one has.
SETTINGS = {
    "bamba": {"attn_layer_indices": [9, 18, 27]},
    "blt": {"use_cache": False},  # transformers cannot make its cache
    "cohere_compass_text": {
        "rope_parameters": {
            "full_attention": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "mrope_section": [2, 2, 4],
            }
        }
    },
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "falcon_h1": {"mamba_d_head": 16},
    "dots3_note": {"text_config": {"head_dim": 32}},
    "dots3_note_text": {"head_dim": 32},
    "dots1": {"n_routed_experts": 8, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "gemma4_assistant": ASSISTANT,
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 16},
    "hunyuan_v1_dense": {"head_dim": 16},
    "hunyuan_v1_moe": {"head_dim": 16},
    "kolibri1_1": {"num_key_value_heads": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 16},
    "mamba2": {"num_heads": 8},
    "mimo_v2_flash": {"num_key_value_heads": 2, "head_dim": 24},
    "ministral": {"head_dim": 16},
    "nemotron": {"num_key_value_heads": 4},
    "qwen4_exp": {"text_config": INDEXER},
    "qwen4_exp_text": INDEXER,
    "reformer": {"is_decoder": True, "axial_pos_embds_dim": [16, 48], "dtype": "float32"},
    "rwkv": {"attention_hidden_size": 64},
    "xlnet": {"dtype": "float32"},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},
    "xmod": {"default_language": "en_XX"},
    "zamba": ZAMBA,
    "zamba2": ZAMBA,
}


def shrink(value, key=""):
    if isinstance(value, dict):
        return {name: shrink(item, name) for name, item in value.items() if name not in UNSAVED}
    if isinstance(value, list):
        return [shrink(item, key) for item in value]
    if type(value) is not int:
        return value
    if re.search(r"token_(id|index)$", key) and value >= VOCABULARY:
        return VOCABULARY - 1 - value % 64
    for pattern, limit in LIMITS.items():
        if re.fullmatch(pattern, key):
            return min(value, limit)
    return value


def merged(settings, changes):
    result = dict(settings)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            result[key] = merged(settings[key], value)
        else:
            result[key] = value
    return result


def config(model_type, architecture):
    """The content of a config.json."""
    import transformers

    try:
        default = json.loads(transformers.CONFIG_MAPPING[model_type]().to_json_string(False))
    except Exception:  # a few types have no default
        default = {}
    names = {"model_type": model_type, "architectures": [architecture], "dtype": "bfloat16"}
    return merged(shrink(default) | names, SETTINGS.get(model_type, {}))
