"""Tries a forward pass of a model that has no weights, to find a config that cannot run.

Meta tensors alone cannot do it, as routing and masks depend on values. So small tensors are real,
and a large one is hollow: a single zero, expanded to its shape.
"""

import re
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from transformers import PreTrainedModel
from transformers.models.auto import modeling_auto

from ._model import Json

Args = tuple[Any, ...]

MAX_REAL = 1 << 15  # elements of a tensor that has memory
# Rows and tokens. Even counts would let a reshape into groups that do not fit succeed by chance.
BATCH = (5, 7)
IMAGE_SIZE = 224  # for a config that has none
TEXT_TYPES = {
    *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    *modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    *modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    *modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
}
# Types that take more than tokens or pixels, such as a language or another model's cache.
NEED_MORE = {
    "gemma4_assistant",
    "gemma4_unified_assistant",
    "idefics",
    "imagegpt",
    "pi05",
    "siglip2",
    "udop",
    "voxtral_realtime",
    "xmod",
}
# Where these are installed, transformers 5.19 calls their GPU kernels even for tensors on a CPU.
GPU_PACKAGES = {"causal_conv1d", "fla", "mamba_ssm"}


def is_large(values: object) -> bool:
    return any(torch.is_tensor(x) and x.numel() > MAX_REAL for x in tree_leaves(values))


def zeros(like: torch.Tensor) -> torch.Tensor:
    if like.numel() > MAX_REAL:
        return torch.zeros((), dtype=like.dtype).expand(like.shape)
    return torch.zeros(like.shape, dtype=like.dtype)


def to_meta(value: torch.Tensor | torch.device) -> torch.Tensor | torch.device:
    if isinstance(value, torch.device):
        return torch.device("meta")
    return torch.empty(value.shape, dtype=value.dtype, device="meta")


def signature(value: object) -> object:
    if isinstance(value, torch.Tensor):
        return value.shape, value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(signature, value))
    return type(value), value


def large_result(operation: Callable[..., Any], args: Args, kwargs: Json) -> object:
    """The result as meta tensors, or None if the operation is to be run for real."""
    meta_args, meta_kwargs = tree_map_only((torch.Tensor, torch.device), to_meta, (args, kwargs))
    try:
        result = operation(*meta_args, **meta_kwargs)
    except Exception:  # it needs values, or it is wrong and the real kernel says so best
        return None
    return result if is_large((args, kwargs, result)) else None


class Hollow(TorchDispatchMode):  # type: ignore[misc]
    """Answers with zeros each operation that takes or gives a large tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.plans: dict[object, Any] = {}  # kept because layers repeat, and meta kernels are slow

    def __torch_dispatch__(
        self,
        operation: Callable[..., Any],
        types: object,
        args: Args = (),
        kwargs: Json | None = None,
    ) -> object:
        kwargs = kwargs or {}
        key = operation, signature(args), signature(list(kwargs.items()))
        if key not in self.plans:
            self.plans[key] = large_result(operation, args, kwargs)
        if self.plans[key] is None:
            return operation(*args, **kwargs)
        return tree_map_only(torch.Tensor, zeros, self.plans[key])


def widen_kept_tensors(model: PreTrainedModel) -> None:
    """Makes float32 the tensors that from_pretrained would."""
    for pattern, dtype in model._get_dtype_plan(model.dtype).items():
        for name, tensor in model.state_dict(keep_vars=True).items():
            if tensor.is_floating_point() and re.search(pattern.replace("*", ".*"), name):
                tensor.data = tensor.data.to(dtype)


def materialise(model: PreTrainedModel) -> None:
    """Puts zeros in place of all tensors, and then computes the buffers as from_pretrained does."""
    for module in model.modules():
        for name, tensor in module._parameters.items():
            if tensor is not None:
                module._parameters[name] = torch.nn.Parameter(zeros(tensor), requires_grad=False)
                module._parameters[name]._is_hf_initialized = True  # transformers then skips it
        for name, tensor in module._buffers.items():
            if tensor is not None:
                module._buffers[name] = zeros(tensor)
    model.initialize_weights()


def text_model(model: PreTrainedModel) -> PreTrainedModel | None:
    """The model or its language model, if that runs on tokens alone."""
    if model.config.model_type not in TEXT_TYPES:
        return None
    config = getattr(model.config, "text_config", None) or model.config
    for part in model.modules():
        if isinstance(part, PreTrainedModel) and type(part.config) is type(config):
            return part if part.main_input_name == "input_ids" else None
    return None


def text_inputs(model: PreTrainedModel) -> Json:
    pad = getattr(model.config, "pad_token_id", None)
    size = getattr(model.config, "vocab_size", None)
    if isinstance(pad, int) and size and pad >= size:
        raise ValueError(f"pad_token_id is {pad}, but vocab_size is only {size}")
    ids = torch.zeros(BATCH, dtype=torch.long)
    mask = torch.ones_like(ids)
    mask[1, :2] = 0
    inputs = {"input_ids": ids, "attention_mask": mask}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = ids
    return inputs


def image_inputs(model: PreTrainedModel) -> Json:
    size = getattr(model.config, "image_size", None) or IMAGE_SIZE
    height, width = (size, size) if isinstance(size, int) else size
    channels = getattr(model.config, "num_channels", 3)
    return {"pixel_values": torch.zeros((), dtype=model.dtype).expand(1, channels, height, width)}


def attempt(model: PreTrainedModel, inputs: Json) -> None:
    widen_kept_tensors(model)
    with torch.no_grad(), Hollow():
        materialise(model)
        if model.can_generate():
            model(**inputs)
        else:  # other heads have needs of their own, such as a list of choices
            model.base_model(**inputs)


def needs_gpu(error: Exception) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return any(module.partition(".")[0] in GPU_PACKAGES for module in modules)


def run(model: PreTrainedModel) -> None:
    """Raises the error, of any type, that a forward pass would. It spoils `model`'s tensors.

    Only text models and image classifiers are tried. Others pass.
    """
    if model.config.model_type in NEED_MORE:
        return
    classifiers = modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES
    try:
        if (text := text_model(model)) is not None:
            attempt(text, text_inputs(text))
        elif type(model).__name__ == classifiers.get(model.config.model_type):
            attempt(model, image_inputs(model))
    except Exception as error:
        if not needs_gpu(error):
            raise
