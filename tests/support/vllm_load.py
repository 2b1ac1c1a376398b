"""Loads a model's folder into vLLM's own classes, on the CPU and with no kernel.

That checks names, shapes and config keys, but no arithmetic. Importing vLLM is slow and changes
PyTorch, so this module belongs in a child process, whose environment test_vllm.py sets.
"""

import importlib
import re
import sys
from unittest import mock

import torch
from vllm import config as configs
from vllm import distributed
from vllm.model_executor.layers.quantization.kv_cache import BaseKVCacheMethod
from vllm.model_executor.model_loader import get_model_loader
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models import registry
from vllm.platforms import current_platform
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.attention.backends.registry import AttentionBackendEnum

LINEAR = "vllm.model_executor.kernels.linear"
ORACLE = "vllm.model_executor.layers.fused_moe.oracle"


def replace(module, name, substitute):
    """Replaces a function, also in the modules that have already imported it."""
    original = getattr(importlib.import_module(module), name)
    for key, importer in list(sys.modules.items()):
        if key.startswith("vllm.") and vars(importer).get(name) is original:
            setattr(importer, name, substitute)


def choose_no_kernels():
    """No kernel suits a CPU without vLLM's extension, and none is run."""
    for name in (
        "init_fp8_linear_kernel",
        "init_wfp8_a16_linear_kernel",
        "init_nvfp4_linear_kernel",
    ):
        replace(LINEAR, name, mock.MagicMock())
    replace(LINEAR, "choose_mp_linear_kernel", lambda *_, **__: mock.MagicMock(__name__="none"))
    for module, name in [
        ("unquantized", "select_unquantized_moe_backend"),
        ("fp8", "select_fp8_moe_backend"),
        ("nvfp4", "select_nvfp4_moe_backend"),
        ("int_wna16", "select_wna16_moe_backend"),
        ("mxfp4", "select_mxfp4_moe_backend"),
        ("mxfp4", "select_deepseek_v4_mxfp4_moe_backend"),
    ]:
        replace(f"{ORACLE}.{module}", name, lambda *_, **__: (mock.MagicMock(), mock.MagicMock()))

    dense_attention = current_platform.get_attn_backend_cls

    def attention(selected, attn_selector_config, **rest):
        if attn_selector_config.use_sparse:  # which the CPU lacks; this one is all Triton
            return AttentionBackendEnum.XPU_MLA_SPARSE.get_path()
        return dense_attention(selected, attn_selector_config, **rest)

    current_platform.get_attn_backend_cls = attention


def start(scratch):
    """Call this once, before `unloaded`."""
    choose_no_kernels()
    # vLLM inspects each class in a new process, only to keep CUDA out of this one.
    registry._run_in_subprocess = lambda function: function()
    with configs.set_current_vllm_config(configs.VllmConfig()):
        distributed.init_distributed_environment(1, 0, f"file://{scratch}/group", 0, "gloo")
        distributed.initialize_model_parallel(1, 1)


def is_optional(module, name):
    """Whether checkpoints go without this parameter of the module."""
    method = getattr(module, "quant_method", None)
    # Only a checkpoint that asks for a quantised KV cache has the cache's scales.
    if isinstance(method, BaseKVCacheMethod):
        return re.fullmatch("(q|k|v|prob)_(scale|zero_point)", name)
    # NVFP4 experts get scales for their inputs even if those are not quantised.
    return getattr(method, "use_a16", False) and name.endswith("_input_global_scale")


def bytes_after_loading(settings, model_config, filling):
    with configs.set_current_vllm_config(settings), set_default_torch_dtype(model_config.dtype):
        model = initialize_model(settings, model_config=model_config)
        for parameter in model.parameters():
            parameter.data.fill_(filling)
        loader = get_model_loader(settings.load_config)
        model.load_weights(loader.get_all_weights(model_config, model))
    return {
        f"{path}.{name}": parameter.data.flatten().view(torch.uint8)
        for path, module in model.named_modules()
        for name, parameter in module.named_parameters(recurse=False)
        if not is_optional(module, name)
    }


def unloaded(folder, predictor=False):
    """The names of the parameters that the folder leaves unset, wholly or in part.

    vLLM reports a joined parameter as loaded once it has any one part, such as one expert. So the
    model is loaded over two different fillings, and whatever then differs was never written.
    With `predictor`, the class is that of multi-token prediction.
    """
    model_config = configs.ModelConfig(str(folder), max_model_len=256, enforce_eager=True)
    settings = {"model_config": model_config}
    if predictor:
        settings["speculative_config"] = configs.SpeculativeConfig(
            method="mtp",
            num_speculative_tokens=1,
            target_model_config=model_config,
            target_parallel_config=configs.ParallelConfig(),
        )
        model_config = settings["speculative_config"].draft_model_config
    ones, twos = (
        bytes_after_loading(configs.VllmConfig(**settings), model_config, filling)
        for filling in (1, 2)
    )
    return [name for name in ones if not torch.equal(ones[name], twos[name])]
