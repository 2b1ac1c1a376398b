"""Small configs of published architectures, with the keys that their publishers use.

A width is a multiple of 128 where the real model's is. Those that are narrow or ragged in the real
model are so here too, since they decide what can be quantised.
"""

import json


def config(model_type, architecture, *bases, **settings):
    merged = {"model_type": model_type, "architectures": [architecture], "torch_dtype": "bfloat16"}
    for part in (*bases, settings):
        merged |= part
    return merged


def without(settings, *keys):
    return {key: value for key, value in settings.items() if key not in keys}


TEXT = {
    "vocab_size": 512,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 2048,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "tie_word_embeddings": False,
}
GROUPED = TEXT | {"num_key_value_heads": 1, "head_dim": 128}
# With a width of 384, an expert's matrices are not square even joined, so a transposition shows.
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 384}

QWEN_EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 384,
    "norm_topk_prob": True,
}
QWEN_SHARED_EXPERTS = QWEN_EXPERTS | {"shared_expert_intermediate_size": 128}
QWEN_HYBRID = GROUPED | {
    "num_hidden_layers": 4,
    "full_attention_interval": 4,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
}
QWEN3_5_TEXT = QWEN_HYBRID | {
    "layer_types": ["linear_attention"] * 3 + ["full_attention"],
    "attn_output_gate": True,
    "mtp_num_hidden_layers": 1,
    "mtp_use_dedicated_embeddings": False,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10000000,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [6, 5, 5],
    },
}
QWEN3_VL_TEXT = GROUPED | {
    "rope_theta": 5000000,
    "rope_scaling": {
        "rope_type": "default",
        "mrope_interleaved": True,
        "mrope_section": [24, 20, 20],
    },
}
QWEN_IMAGE_TOKENS = {
    "vision_start_token_id": 3,
    "vision_end_token_id": 4,
    "image_token_id": 5,
    "video_token_id": 6,
    "tie_word_embeddings": False,
}
# SigLIP's 4304, which many towers share, is a multiple of 16 and of no greater power of two.
TOWER_MLP = 272
QWEN3_TOWER = {
    "depth": 2,
    "hidden_size": 128,
    "intermediate_size": TOWER_MLP,
    "num_heads": 2,
    "out_hidden_size": 256,
    "patch_size": 16,
    "num_position_embeddings": 64,
    "deepstack_visual_indexes": [0],
}
TOWER = {
    "hidden_size": 128,
    "intermediate_size": TOWER_MLP,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 56,
    "patch_size": 14,
}

ROUTED_EXPERTS = {
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
}
DENSE_FIRST = ROUTED_EXPERTS | {"first_k_dense_replace": 1, "n_group": 1, "topk_group": 1}
# `kv_a_proj_with_mqa` has the published 576 rows, so its last tile of 128 is short.
LATENT = (TEXT | DENSE_FIRST) | {
    "num_key_value_heads": 2,
    "q_lora_rank": 128,
    "kv_lora_rank": 512,
    "qk_rope_head_dim": 64,
    "qk_nope_head_dim": 128,
    "v_head_dim": 128,
    "moe_layer_freq": 1,
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
}
INDEXER = {"index_head_dim": 128, "index_n_heads": 4, "index_topk": 128}
PREDICTOR = {"num_nextn_predict_layers": 1}
MAMBA2 = {"mamba_n_heads": 8, "mamba_d_head": 64, "mamba_d_state": 128, "mamba_n_groups": 1}


def qwen_with_tower(model_type, architecture, text, **tower):
    return config(
        model_type,
        architecture,
        QWEN_IMAGE_TOKENS,
        text_config=text | {"model_type": f"{model_type}_text"},
        vision_config=QWEN3_TOWER | {"model_type": model_type} | tower,
    )


# For Llama, Phi-3 and NeoX, vLLM has no class but one that puts its layers in transformers' model.
DENSE = {
    "llama": config("llama", "LlamaForCausalLM", GROUPED),
    "mistral": config("mistral", "MistralForCausalLM", GROUPED, sliding_window=None),
    "qwen3": config("qwen3", "Qwen3ForCausalLM", GROUPED, tie_word_embeddings=True),
    "gemma2": config("gemma2", "Gemma2ForCausalLM", GROUPED, tie_word_embeddings=True),
    "phi3": config("phi3", "Phi3ForCausalLM", TEXT, num_key_value_heads=2, pad_token_id=0),
    "gpt_neox": config("gpt_neox", "GPTNeoXForCausalLM", TEXT, rotary_pct=0.25),
    "opt": config(
        "opt",
        "OPTForCausalLM",
        without(TEXT, "intermediate_size", "tie_word_embeddings"),
        ffn_dim=512,
        word_embed_proj_dim=256,
        torch_dtype="float16",
    ),
}
WITH_EXPERTS = {
    "mixtral": config("mixtral", "MixtralForCausalLM", GROUPED, LOCAL_EXPERTS),
    "qwen3_moe": config("qwen3_moe", "Qwen3MoeForCausalLM", GROUPED, QWEN_EXPERTS),
    "granitemoe": config(
        "granitemoe",
        "GraniteMoeForCausalLM",
        TEXT,
        LOCAL_EXPERTS,
        num_key_value_heads=1,
        tie_word_embeddings=True,
    ),
    # The real widths, 2880, are multiples of 64 only.
    "gpt_oss": config(
        "gpt_oss",
        "GptOssForCausalLM",
        TEXT,
        LOCAL_EXPERTS,
        hidden_size=320,
        intermediate_size=320,
        head_dim=64,
        num_attention_heads=4,
        num_key_value_heads=2,
        layer_types=["sliding_attention", "full_attention"],
        swiglu_limit=7.0,
    ),
    "glm4_moe": config(
        "glm4_moe", "Glm4MoeForCausalLM", GROUPED, DENSE_FIRST, PREDICTOR, attention_bias=True
    ),
    "deepseek_v3": config("deepseek_v3", "DeepseekV3ForCausalLM", LATENT, PREDICTOR),
    "deepseek_v32": config("deepseek_v32", "DeepseekV32ForCausalLM", LATENT, INDEXER, PREDICTOR),
    "glm_moe_dsa": config(
        "glm_moe_dsa",
        "GlmMoeDsaForCausalLM",
        LATENT,
        INDEXER,
        PREDICTOR,
        qk_nope_head_dim=192,
        v_head_dim=256,
    ),
    "deepseek_v4": config(
        "deepseek_v4",
        "DeepseekV4ForCausalLM",
        without(TEXT, "intermediate_size"),
        ROUTED_EXPERTS,
        INDEXER,
        PREDICTOR,
        num_hidden_layers=3,
        compress_ratios=[0, 4, 128, 0],  # the last is the predictor's
        num_hash_layers=1,
        num_key_value_heads=1,
        head_dim=512,
        qk_rope_head_dim=64,
        q_lora_rank=128,
        o_lora_rank=128,
        o_groups=2,
        hc_mult=4,
        scoring_func="sqrtsoftplus",
        topk_method="noaux_tc",
    ),
}
HYBRID = {
    # transformers joins its three convolutions as it loads them.
    "olmo_hybrid": config(
        "olmo_hybrid",
        "OlmoHybridForCausalLM",
        TEXT,
        num_key_value_heads=2,
        pad_token_id=0,
        layer_types=["linear_attention", "full_attention"],
        linear_key_head_dim=128,
        linear_value_head_dim=128,
        linear_allow_neg_eigval=False,  # vLLM has only a GPU's kernel for it
    ),
    "qwen3_next": config("qwen3_next", "Qwen3NextForCausalLM", QWEN_HYBRID, QWEN_SHARED_EXPERTS),
    "falcon_h1": config("falcon_h1", "FalconH1ForCausalLM", GROUPED, MAMBA2, mamba_d_ssm=512),
    "nemotron_h": config(
        "nemotron_h",
        "NemotronHForCausalLM",
        GROUPED,
        ROUTED_EXPERTS,
        num_hidden_layers=4,
        hybrid_override_pattern="M-*E",
        mamba_num_heads=8,
        mamba_head_dim=64,
        ssm_state_size=128,
        n_groups=1,
        moe_shared_expert_intermediate_size=256,
    ),
    "granitemoehybrid": config(
        "granitemoehybrid",
        "GraniteMoeHybridForCausalLM",
        TEXT,
        LOCAL_EXPERTS,
        MAMBA2,
        num_key_value_heads=1,
        layer_types=["mamba", "attention"],
        shared_intermediate_size=128,
        position_embedding_type="nope",
        tie_word_embeddings=True,
    ),
}
MULTIMODAL = {
    "qwen2_5_vl": config(
        "qwen2_5_vl",
        "Qwen2_5_VLForConditionalGeneration",
        TEXT,
        QWEN_IMAGE_TOKENS,
        num_key_value_heads=1,
        rope_scaling={"type": "mrope", "mrope_section": [16, 24, 24]},
        vision_config={
            "depth": 2,
            "hidden_size": 128,
            "intermediate_size": 348,  # like the real 3420, a multiple of 4 only
            "num_heads": 2,
            "out_hidden_size": 256,
            "fullatt_block_indexes": [1],
        },
    ),
    "qwen3_vl": qwen_with_tower("qwen3_vl", "Qwen3VLForConditionalGeneration", QWEN3_VL_TEXT),
    "qwen3_vl_moe": qwen_with_tower(
        "qwen3_vl_moe",
        "Qwen3VLMoeForConditionalGeneration",
        QWEN3_VL_TEXT | QWEN_EXPERTS,
    ),
    "qwen3_5": qwen_with_tower(
        "qwen3_5", "Qwen3_5ForConditionalGeneration", QWEN3_5_TEXT, deepstack_visual_indexes=[]
    ),
    "qwen3_5_moe": qwen_with_tower(
        "qwen3_5_moe",
        "Qwen3_5MoeForConditionalGeneration",
        without(QWEN3_5_TEXT, "intermediate_size") | QWEN_SHARED_EXPERTS,
        deepstack_visual_indexes=[],
    ),
    "gemma3": config(
        "gemma3",
        "Gemma3ForConditionalGeneration",
        text_config=without(GROUPED, "tie_word_embeddings") | {"model_type": "gemma3_text"},
        vision_config=TOWER | {"model_type": "siglip_vision_model", "vision_use_head": False},
        mm_tokens_per_image=4,
        boi_token_index=3,
        eoi_token_index=4,
        image_token_index=5,
    ),
    "llama4": config(
        "llama4",
        "Llama4ForConditionalGeneration",
        text_config=(GROUPED | LOCAL_EXPERTS)
        | {
            "model_type": "llama4_text",
            "num_experts_per_tok": 1,
            "intermediate_size_mlp": 512,
            "interleave_moe_layer_step": 2,
        },
        vision_config=TOWER
        | {
            "model_type": "llama4_vision_model",
            "intermediate_size": 512,
            "projector_input_dim": 256,
            "projector_output_dim": 256,
            "vision_output_dim": 256,
        },
        boi_token_index=3,
        eoi_token_index=4,
        image_token_index=5,
    ),
    "kimi_k25": config(
        "kimi_k25",
        "KimiK25ForConditionalGeneration",
        text_config=config("kimi_k2", "DeepseekV3ForCausalLM", LATENT, num_nextn_predict_layers=0),
        vision_config={
            "vt_hidden_size": 128,
            "vt_intermediate_size": TOWER_MLP,
            "vt_num_hidden_layers": 2,
            "vt_num_attention_heads": 2,
            "mm_hidden_size": 128,
            "text_hidden_size": 256,
            "mm_projector_type": "patchmerger",
            "patch_size": 14,
            "merge_kernel_size": [2, 2],
            "init_pos_emb_height": 8,
            "init_pos_emb_width": 8,
            "init_pos_emb_time": 4,
        }
        # transformers and vLLM ignore those keys: their defaults for these are the published sizes.
        | without(TOWER, "image_size")
        | {"pos_emb_height": 8, "pos_emb_width": 8},
        projection_hidden_size=128,
        media_placeholder_token_id=5,
        tie_word_embeddings=False,
    ),
}
# transformers joins its gate_proj and up_proj as it loads them. vLLM's class needs CUDA.
MINIMAX_M3 = config(
    "minimax_m3_vl",
    "MiniMaxM3SparseForConditionalGeneration",
    text_config=(GROUPED | LOCAL_EXPERTS)
    | {
        "dense_intermediate_size": 512,
        "shared_intermediate_size": 128,
        "moe_layer_freq": [0, 1],
    },
    vision_config=TOWER,
    projector_hidden_size=256,
    image_token_index=5,
    video_token_index=6,
)
MODELS = DENSE | WITH_EXPERTS | HYBRID | MULTIMODAL

# What is published beside a config, where vLLM cannot build the model without it.
OTHER_FILES = {
    "kimi_k25": {
        "preprocessor_config.json": {
            "media_proc_cfg": {
                "patch_size": 14,
                "merge_kernel_size": 2,
                "temporal_merge_kernel_size": 4,
                "image_mean": [0.5, 0.5, 0.5],
                "image_std": [0.5, 0.5, 0.5],
            }
        }
    }
}


def write_source(name, folder):
    """Makes the folder a SOURCE for `python -m tensorwell.model`."""
    folder.mkdir()
    for file, content in ({"config.json": MODELS[name]} | OTHER_FILES.get(name, {})).items():
        (folder / file).write_text(json.dumps(content))
    return folder
