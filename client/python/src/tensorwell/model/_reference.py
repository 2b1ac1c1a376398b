"""transformers' own model of a config. It is built on the meta device, with no memory."""

import contextlib
import copy
import functools
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import transformers
from transformers import PreTrainedConfig, PreTrainedModel, conversion_mapping, core_model_loading
from transformers.core_model_loading import Concatenate, WeightConverter, WeightRenaming

from . import _config, _depth, _names, _publishers, _trial, _values
from ._classes import INSTALLED
from ._joins import Joins
from ._messages import Refusal, cause
from ._model import Json, Modules, Shape, Tensor, Tensors


class Target(NamedTuple):
    """Where transformers loads a checkpoint's tensor."""

    name: str
    converter: str  # the pattern of the step that joins, splits or permutes it, if any does


@contextlib.contextmanager
def refusing(action: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # a model's code meets a bad config with errors of every type
        raise Refusal(f"{INSTALLED} cannot {action} this config: {cause(error)}") from error


def parse(config: Json) -> PreTrainedConfig:
    # transformers writes infinity as {"__float__": "Infinity"}.
    decoded = PreTrainedConfig._decode_special_floats(copy.deepcopy(config))
    return transformers.CONFIG_MAPPING[config["model_type"]].from_dict(decoded)


def build(model_class: type[PreTrainedModel], config: Json, dtype: str) -> PreTrainedModel:
    parsed = parse(config)
    # As from_pretrained does, give a text model its part of a composite config.
    text = getattr(parsed, "text_config", None)
    if type(text) is model_class.config_class:
        parsed = text
    # A config may name kernels on the Hub for these two, which would be fetched and imported.
    local = {"attn_implementation": "eager", "experts_implementation": "eager"}
    with torch.device("meta"):
        model = model_class._from_config(parsed, dtype=getattr(torch, dtype), **local)
    model.to("meta").eval().tie_weights()  # XLNet makes its tensors on the CPU all the same
    return model


def saved_tensors(model: PreTrainedModel) -> dict[str, torch.Tensor]:
    """What save_pretrained would keep, under the names in memory: one of each tied group."""
    copies = model.all_tied_weights_keys
    dropped = model._keys_to_ignore_on_save or ()
    state = model.state_dict(keep_vars=True)
    originals = {id(tensor) for name, tensor in state.items() if name not in copies}
    return {
        name: tensor
        for name, tensor in state.items()
        if name not in dropped and not (name in copies and id(tensor) in originals)
    }


def widen_kept_vectors(model: PreTrainedModel) -> None:
    """Makes float32 the vectors that the architecture keeps so, as published checkpoints do."""
    for pattern in model._keep_in_fp32_modules_strict or ():
        for name, tensor in model.state_dict(keep_vars=True).items():
            is_vector = tensor.is_floating_point() and tensor.dim() == 1
            if is_vector and re.search(pattern.replace("*", ".*"), name):
                tensor.data = tensor.data.float()


def layers_that_need_weight(model: PreTrainedModel) -> set[torch.nn.Module]:
    """The linear layers whose `weight` an initialiser asks for. It may change the small tensors.

    from_pretrained runs the initialisers on a loaded model too, where a packed layer has no weight.
    """
    linear = [module for module in model.modules() if type(module) is torch.nn.Linear]
    hidden: dict[Any, Any] = {layer: layer._parameters.pop("weight", None) for layer in linear}
    for module, owner in _values.modules_with_owners(model, model):
        while True:
            try:
                owner._init_weights(module)
                break
            except Exception as error:  # of any type, as most tensors have no data
                layer = getattr(error, "obj", None)  # an AttributeError has it
                if not isinstance(layer, torch.nn.Linear) or layer not in hidden:
                    break
                layer._parameters["weight"] = hidden.pop(layer)
    for layer, weight in hidden.items():
        layer._parameters["weight"] = weight
    return set(linear) - hidden.keys()


class Reference:
    def __init__(self, model_class: type[PreTrainedModel], config: Json, dtype: str) -> None:
        self.model_class, self.config, self.dtype = model_class, config, dtype
        with refusing("build"):
            self.parsed = parse(config)
            self.model = build(model_class, config, dtype)
            widen_kept_vectors(self.model)
            steps = conversion_mapping.get_model_conversion_mapping(self.model)
        self.renamings = [step for step in steps if isinstance(step, WeightRenaming)]
        self.converters = [step for step in steps if isinstance(step, WeightConverter)]
        self.state = self.model.state_dict(keep_vars=True)
        self.shapes: dict[str, Shape] = {
            name: tuple(tensor.shape) for name, tensor in saved_tensors(self.model).items()
        }
        self.target = functools.cache(self.find_target)
        if not self.shapes:
            raise Refusal(f"{model_class.__name__} has no tensors")

    def try_running(self, dtype: str | None = None) -> None:
        with refusing("run"):
            _trial.run(build(self.model_class, self.config, dtype or self.dtype))

    def saved(self) -> Tensors:
        """The tensors that save_pretrained would write, as they are published."""
        with refusing("save"), torch.no_grad():
            state = core_model_loading.revert_weight_conversion(
                self.model, saved_tensors(self.model)
            )
        tensors = {}
        for name, tensor in state.items():
            published = _publishers.published_name(name, self.parsed.model_type)
            loads = published == name or self.target(published) is not None
            dtype = str(tensor.dtype).removeprefix("torch.")
            if _names.ROUTER.search(name) and tensor.dim() == 2 and tensor.is_floating_point():
                dtype = self.dtype  # some versions hold a router in float32
            tensors[published if loads else name] = Tensor(tuple(tensor.shape), dtype)
        _publishers.lay_out_experts(tensors, self.parsed.model_type)
        return tensors

    def find_target(self, name: str) -> Target | None:
        prefix = self.model.base_model_prefix
        for steps in ((self.renamings, self.converters), ([], [])):
            target, pattern = core_model_loading.rename_source_key(name, *steps, prefix, self.state)
            if target in self.state:
                return Target(target, pattern or "")
        return None

    def targets(self, tensors: Tensors) -> dict[str, Target]:
        return {name: target for name in tensors if (target := self.target(name))}

    def missing(self, tensors: Tensors) -> set[str]:
        """The model's tensors that none of these is loaded into, and that it cannot do without."""
        targets = self.targets(tensors).values()
        loaded = {id(self.state[target.name]) for target in targets}
        optional = list(self.model._keys_to_ignore_on_load_missing or ())
        for step in self.converters:  # of a weight that is split, only the first target is known
            if len(step.target_patterns) > 1:
                optional += step.target_patterns
        absent = {name for name in self.shapes if id(self.state[name]) not in loaded}
        return {name for name in absent if not any(re.search(one, name) for one in optional)}

    def check_fit(self, tensors: Tensors) -> None:
        """Refuses headers that do not fit the model, as beside a config that was edited."""
        loaded = {name: target.name for name, target in self.targets(tensors).items()}
        try:
            _depth.check_layers(loaded, tensors, self.shapes, _config.mtp_layers(self.config))
            self.check_sizes(tensors)
        except Refusal as refusal:
            raise Refusal(
                f"the config does not fit the headers: {refusal}. "
                "To go by the config alone, give the path of config.json"
            ) from None

    def check_sizes(self, tensors: Tensors) -> None:
        sizes: Counter[str] = Counter()
        for name, target in self.targets(tensors).items():
            if not target.converter:
                sizes[target.name] = math.prod(tensors[name].shape)
            elif ".experts." in target.name:
                sizes[target.name] += math.prod(tensors[name].shape)
        for name, size in sizes.items():
            if size != (wanted := self.state[name].numel()):
                raise Refusal(f"{name} has {wanted:,} values by the config, and {size:,} stored")

    def advise(self, tensors: Tensors) -> dict[str, Json]:
        """The keys of those tensors' values for which the architecture has any."""
        with refusing("initialise"):
            random = _values.initialise(self.model)
        state = self.model.state_dict(keep_vars=True)
        initial = {name: _values.keys(one, id(one) in random) for name, one in state.items()}
        advice, first_names = {}, dict[int, str]()
        for name, target in self.targets(tensors).items():
            tensor, keys = state[target.name], initial[target.name]
            fits = tensors[name].shape == tensor.shape and not target.converter
            if keys is not None and (fits or keys.get("dist") in ("constant", "uniform")):
                advice[name] = keys
            if fits and (first := first_names.setdefault(id(tensor), name)) != name:
                advice[name] = advice.get(first, {}) | {"source": first}  # tied, and stored twice
        return advice

    def joins(self, tensors: Tensors) -> Joins:
        order = {
            pattern: index
            for step in self.converters
            if len(step.operations) == 1 and isinstance(step.operations[0], Concatenate)
            for index, pattern in enumerate(step.source_patterns)
            if step.operations[0].dim == 0 and pattern.endswith(".weight") and "*" not in pattern
        }
        members = [
            (order[to.converter], name, to)
            for name, to in self.targets(tensors).items()
            if to.converter in order
        ]
        joins: Joins = {}
        for _, name, target in sorted(members):
            joined = ".".join(name.split(".")[:-2] + target.name.split(".")[-2:])
            joins.setdefault(joined, []).append(name)
        return joins

    def modules(self, tensors: Tensors) -> Modules:
        model, found = self.model, Modules()
        tied = {*model.all_tied_weights_keys, *model.all_tied_weights_keys.values()}
        wide = {*(model._keep_in_fp32_modules or ()), *(model._keep_in_fp32_modules_strict or ())}
        with torch.no_grad(), torch.device("meta"):
            needy = layers_that_need_weight(model)

        for name, module in model.named_modules():
            is_experts = name.endswith(".experts") and any(True for _ in module.parameters(False))
            if is_experts or isinstance(module, torch.nn.Linear) or _names.ROUTER.search(name):
                found.replaced.append(name)
            is_kept = f"{name}.weight" in tied or any(f".{part}." in f".{name}." for part in wide)
            is_plain = type(module) is torch.nn.Linear or "GroupedLinear" in type(module).__name__
            if is_experts or (is_plain and not is_kept):
                found.quantisable.add(name)
            if module in needy:
                found.unpackable.add(name)

        found.splits_weights = any(
            len(step.target_patterns) > 1 and step.source_patterns[0].endswith(".weight")
            for step in self.converters
        )
        for name, target in self.targets(tensors).items():
            found.owners[name] = owner = _names.module_of(target.name)
            if target.converter and not owner.endswith(".experts"):
                found.quantisable.discard(owner)
            if target.converter.endswith(".weight") and not _names.EXPERT.match(name):
                found.converted.append(name)
            if name.endswith(".experts.down_proj") and not target.converter:
                one_expert = name.removesuffix("down_proj") + "0.down_proj.weight"
                found.splits_experts = self.target(one_expert) is not None
        return found
