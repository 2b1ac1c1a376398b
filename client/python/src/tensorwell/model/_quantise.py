"""Chooses the weights to quantise as publishers do, and lists the rest in the config."""

import copy
import functools
import re
from collections import defaultdict

from . import _names, _packing, _publishers, _schemes
from ._guesses import constant
from ._messages import Refusal, note
from ._model import Header, Json, Modules, Packing, Rows, Shape, Tensor, Tensors
from ._names import module_of
from ._schemes import Layout

SOURCE_DTYPES = ("float32", "bfloat16", "float16")
NARROW_ROWS = 128
# Engines join each of these into one matrix, so all of its members are quantised or none.
JOINED = (
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("in_proj_qkv", "in_proj_z"),
    ("in_proj_b", "in_proj_a"),
)
JOINED_UNLESS_TILED = ("wk", "weights_proj")
# These are published with a short last tile, as DeepSeek's 576 rows and Mamba's input are.
SHORT_TILED = ("kv_a_proj_with_mqa.weight", "mamba.in_proj.weight")
COMPRESSOR = re.compile(r"\.compressor\.w(kv|gate)\.")  # DeepSeek-V4's, which engines keep plain
# With compressed-tensors, transformers gives Llama 4 other modules, and mixes the dtypes of CTRL
# and HY-V4.
FP8_ONLY = ("llama4", "llama4_text", "ctrl", "hy_v4")
CACHE_SCALES = re.compile(r"\.(k|v|kv|q|prob)_scale$")


def make_plain(tensors: Tensors) -> None:
    for name in list(filter(CACHE_SCALES.search, tensors)):
        del tensors[name]
    for tensor in tensors.values():
        tensor.packing = None


def is_matrix(name: str, tensor: Tensor) -> bool:
    return name.endswith(".weight") and len(tensor.shape) == 2 and "float" in tensor.dtype


def candidates(tensors: Tensors, modules: Modules) -> list[str]:
    """The linear layers' weights in the main stacks of layers, and their like in MTP layers."""
    stacks = _names.depths(tensors)
    others = (_names.ROUTER, _names.HEAD, _names.EMBEDDING, COMPRESSOR)
    chosen, unknown = [], []
    for name, tensor in tensors.items():
        at = _names.place(name)
        if not at or not is_matrix(name, tensor) or any(other.search(name) for other in others):
            continue
        if at.stack not in stacks or at.rest.startswith("eh_proj"):
            if not _names.TOWER.search(at.stack):
                unknown.append((name, _names.kind(at.rest)))
        elif not modules.owners or modules.owners.get(name) in modules.quantisable:
            chosen.append((name, _names.kind(at.rest)))
        elif name not in modules.owners:
            unknown.append((name, _names.kind(at.rest)))
    kinds = {kind for _, kind in chosen}
    return [name for name, kind in chosen + unknown if kind in kinds]


def split_experts(tensors: Tensors, modules: Modules) -> None:
    """Stores each expert's matrices apart, as quantised checkpoints do."""
    members = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}
    for name in [name for name in tensors if module_of(name).endswith(".experts")]:
        if not (parts := members.get(name.rpartition(".")[2])):
            continue
        fused = tensors.pop(name)
        experts, rows, columns = fused.shape
        rows //= len(parts)
        for expert in range(experts):
            for number, part in enumerate(parts):
                new = f"{module_of(name)}.{expert}.{part}.weight"
                window = Rows(name, fused.shape, number * rows, expert)
                tensors[new] = Tensor((rows, columns), fused.dtype, fused.values, rows=window)
                if name in modules.owners:
                    modules.owners[new] = modules.owners[name]


def is_tiled(layout: Layout) -> bool:
    return bool(layout.block and layout.block[0] > 1)


def misfit(name: str, shape: Shape, layout: Layout) -> str | None:
    """Why a weight cannot have this layout."""
    rows, columns = layout.block or (1, 1)
    if shape[1] % (columns or (8 if layout.quant == "int4" else 1)):
        return f"has rows of {shape[1]}, and the scheme takes groups of {columns or 8}"
    if shape[0] % rows and not name.endswith(SHORT_TILED):
        return f"has {shape[0]} rows, and the scheme takes tiles of {rows}"
    return None


def why_plain(name: str, shape: Shape, layout: Layout, modules: Modules) -> str | None:
    reason = misfit(name, shape, layout)
    if reason and _names.EXPERT.fullmatch(name):  # transformers cannot load them plain
        raise Refusal(f"{name} {reason}; --quant fp8-channel takes any shape")
    if layout.codes[0] != "weight" and modules.owners.get(name) in modules.unpackable:
        reason = "is one of those that transformers cannot load packed"
    return f"{name} {reason}" if reason else None


def is_narrow(names: list[str], tensors: Tensors) -> bool:
    """Whether these joined weights are a projection to a few values, such as one for each head."""
    if _names.EXPERT.fullmatch(names[0]):
        return False
    shapes = (tensors[name].shape for name in names)
    return all(rows < min(NARROW_ROWS, columns / 2) for rows, columns in shapes)


def joined_with(name: str, layout: Layout) -> str:
    """A name for the matrix that engines make of this weight and its siblings."""
    if expert := _names.EXPERT.fullmatch(name):
        return expert[1]
    parent, _, leaf = module_of(name).rpartition(".")
    groups = JOINED if is_tiled(layout) else (*JOINED, JOINED_UNLESS_TILED)
    return next((f"{parent}.{group[0]}" for group in groups if leaf in group), module_of(name))


def choose_layouts(
    tensors: Tensors, settings: Json, config: Json, modules: Modules, dtype: str
) -> dict[str, Layout]:
    _, exempt = _schemes.exempt_list(settings)

    @functools.cache
    def layout_of(module: str, owner: str) -> Layout | None:
        if any(_schemes.matches(settings, exempt, one) for one in (module, owner)):
            return None
        layout = _schemes.layout_for(settings, [module, owner], dtype)
        if layout and config.get("model_type") == "deepseek_v4":
            return _publishers.deepseek_v4_layout(module, layout, settings, config)
        return layout

    layouts = {}
    for name in candidates(tensors, modules):
        module = re.sub(r"\.experts\.\d+\.", ".experts.0.", module_of(name))
        if layout := layout_of(module, modules.owners.get(name, module)):
            layouts[name] = layout
    return layouts


def drop_unfit(layouts: dict[str, Layout], tensors: Tensors, modules: Modules) -> list[str]:
    """Takes out the weights that cannot be quantised. Returns reasons that a user should hear."""
    if not layouts:
        return []
    groups = defaultdict(list)
    some_layout = next(iter(layouts.values()))
    for name, tensor in tensors.items():
        if is_matrix(name, tensor):
            groups[joined_with(name, some_layout)].append(name)

    reasons: list[str] = []
    for names in groups.values():
        stays = not all(name in layouts for name in names) or is_narrow(names, tensors)
        if not stays:
            found = [why_plain(name, tensors[name].shape, layouts[name], modules) for name in names]
            reasons += filter(None, found)
            stays = any(found)
        if stays:
            for name in names:
                layouts.pop(name, None)
    return reasons


def pack_gpt_oss(tensors: Tensors, settings: Json) -> None:
    experts = {name: tensor for name, tensor in tensors.items() if tensor.is_transposed}
    if not experts:
        raise Refusal(
            "mxfp4 is the layout of gpt-oss's experts; --quant nvfp4 and w4a16 have 4 bits too"
        )
    for name, tensor in experts.items():
        count, columns, rows = tensor.shape
        if columns % 32:
            raise Refusal(f"{name} has rows of {columns}, and mxfp4 takes blocks of 32")
        parts = {
            "_blocks": Header((count, rows, columns // 32, 16), "uint8"),
            "_scales": Header((count, rows, columns // 32), "uint8"),
        }
        _, tensor.packing = _packing.recognise(name, parts, settings)


def loading_fault(settings: Json, model_type: str, modules: Modules) -> str | None:
    """Why the model would not load in this scheme, and what would."""
    if modules.splits_weights:
        return (
            f"transformers splits weights of {model_type} as it loads them, and so loads no "
            "quantised one; give --quant none"
        )
    if model_type in FP8_ONLY and settings["quant_method"] == _schemes.COMPRESSED:
        return f"{model_type} does not load in compressed-tensors; try --quant fp8"
    if modules.converted and _schemes.is_packed(settings):
        return (
            f"beside packed weights, transformers cannot load {modules.converted[0]}; "
            "try --quant fp8 or fp8-channel"
        )
    return None


def plain_modules(tensors: Tensors, modules: Modules) -> list[str]:
    """The modules that a loader must not quantise, by their names in memory and in the files."""
    packed = {modules.owners.get(name) for name, tensor in tensors.items() if tensor.packing}
    names = [module for module in modules.replaced if module not in packed]
    exempt = set(names)
    for name, tensor in tensors.items():
        if name in modules.owners:
            is_listed = modules.owners[name] in exempt
        else:
            is_listed = is_matrix(name, tensor) and not _names.EMBEDDING.search(name)
        if is_listed and not tensor.packing:
            names += [module_of(name), _publishers.engine_module(module_of(name))]
    return list(dict.fromkeys(names if modules.owners else [*names, "lm_head"]))


def list_exempt(settings: Json, tensors: Tensors, modules: Modules) -> None:
    key, exempt = _schemes.exempt_list(settings)
    more = [m for m in plain_modules(tensors, modules) if not _schemes.matches(settings, exempt, m)]
    is_compressed = settings["quant_method"] == _schemes.COMPRESSED
    if fused := [module for module in more if module.endswith(".experts")]:
        note(f"experts such as {fused[0]} stay unquantised: they are stored as one tensor")
        if is_compressed:  # engines ask for experts.0.gate_proj
            more.append(r"re:.*\.experts(\..*)?$")
    # With no list at all, fp8's loaders leave the head and the routers plain.
    are_usual = all(_names.HEAD.search(name) or _names.ROUTER.search(name) for name in more)
    if is_compressed or key in settings or not are_usual:
        settings[key] = exempt + more


def note_misreadings(layouts: dict[str, Layout], tensors: Tensors) -> None:
    """Tells of published layouts that engines take, and that transformers gets wrong."""
    for name, layout in layouts.items():
        if layout.block and tensors[name].shape[0] % layout.block[0]:
            note(f"{name}'s last tiles are short, which transformers refuses or misreads on a CPU")
            return
        if not layout.block and layout.scales[1] == "float32":
            note("engines need each weight's one scale, which transformers 5.27 ignores")
            return
        if layout.quant == "nvfp4" and _names.EXPERT.match(name):
            note("engines need the experts' global scales, which transformers 5.27 ignores")
            return


def add_cache_scales(tensors: Tensors) -> None:
    for name in [name for name in tensors if name.endswith((".k_proj.weight", ".v_proj.weight"))]:
        scale = name.removesuffix("_proj.weight") + "_scale"
        tensors[scale] = Tensor((1,), tensors[name].dtype, constant(1))


def apply(settings: Json, config: Json, tensors: Tensors, modules: Modules, dtype: str) -> Json:
    """Gives weights their packing, and returns the `quantization_config`."""
    if dtype not in SOURCE_DTYPES:
        raise Refusal(f"a quantised model is made from {', '.join(SOURCE_DTYPES)}, not {dtype}")
    settings = copy.deepcopy(settings)
    if settings["quant_method"] == "mxfp4":
        pack_gpt_oss(tensors, settings)
        return settings

    if modules.splits_experts:
        split_experts(tensors, modules)
    layouts = choose_layouts(tensors, settings, config, modules, dtype)
    reasons = drop_unfit(layouts, tensors, modules)
    if not layouts:
        because = f": {reasons[0]}; --quant fp8-channel takes it" if reasons else ""
        raise Refusal(f"this model has no linear layer that the scheme can take{because}")
    if reasons:
        note(f"some layers stay unquantised: {reasons[0]}")

    @functools.cache
    def packing(layout: Layout, shape: Shape) -> Packing:
        return _packing.recognise("a weight", _schemes.parts(layout, shape), settings)[1]

    for name, layout in layouts.items():
        tensors[name].packing = packing(layout, tensors[name].shape)
    note_misreadings(layouts, tensors)
    if settings["quant_method"] == _schemes.COMPRESSED:
        settings["quantization_status"] = "compressed"
    if settings.get("kv_cache_scheme"):
        add_cache_scales(tensors)
    list_exempt(settings, tensors, modules)
    return settings
