"""Small configs of text, image and multimodal models, for transformers to load as dummies."""

import json

import small_models
from harness import ROOT

EXAMPLES = ROOT / "examples"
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
