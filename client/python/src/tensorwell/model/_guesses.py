"""Values by a tensor's name and shape, where transformers has no advice."""

import re

from ._model import Json, Tensor, Tensors
from ._names import EMBEDDING, setting

ZERO = re.compile(r"(^|[._])(bias|beta|running_mean|A_log|sinks?)$")
ONE = re.compile(r"(^|[._])(weight|gamma|g|running_var|D|scale|norm)$")
EXPERT_COUNTS = ("n_routed_experts", "num_experts", "num_local_experts")


def constant(value: float) -> Json:
    return {"dist": "constant", "value": value}


def expert_table(name: str, tensor: Tensor, config: Json) -> Json | None:
    """For a table of each token's experts, which is trained and has no initial value."""
    experts = setting(config, *EXPERT_COUNTS)
    is_table = tensor.dtype.startswith("int") and len(tensor.shape) == 2
    if is_table and re.search(r"eid|expert|gate|router", name) and isinstance(experts, int):
        return {"dist": "permutation", "high": max(experts, tensor.shape[1])}
    return None


def guess(name: str, tensor: Tensor) -> Json:
    """The keys for a tensor's values. None at all stand for a normal weight."""
    shape = tensor.shape
    is_vector = sum(extent > 1 for extent in shape) <= 1
    if name.endswith(("bias", "mask")) and len(shape) == 4 and shape[-1] == shape[-2]:
        return constant(1) | {"triangle": "lower"}  # a causal mask
    if name.endswith("position_ids") and is_vector:
        return {"dist": "range"}
    if "float" not in tensor.dtype or ZERO.search(name):
        return constant(0)
    if tensor.dtype == "float8_e8m0fnu" or (len(shape) <= 1 and ONE.search(name)):
        return constant(1)
    if name.endswith("inv_freq"):
        return {"dist": "uniform"}
    return {}


def tie_head(tensors: Tensors) -> None:
    """Makes a stored head equal to the embedding that the config ties it to."""
    tables = {tensors[name].shape: name for name in tensors if EMBEDDING.search(name)}
    for name, tensor in tensors.items():
        if name.endswith("lm_head.weight") and tensor.shape in tables:
            tensor.values = {"source": tables[tensor.shape]}
