"""Quantised parts equal torchao's and compressed-tensors', and DeepGEMM's formula, bit for bit.

Run by scripts/test-optional. With WRITE_DIGESTS=1 it also writes tests/vectors/quantisers.txt, from
the libraries' results, for the tests that run without them.
"""

import hashlib
import os
from importlib.metadata import version
from urllib.parse import parse_qsl

import pytest
from harness import ROOT, Daemon

torch = pytest.importorskip("torch")
mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
ct = pytest.importorskip("compressed_tensors.quantization")

DIGESTS = ROOT / "tests" / "vectors" / "quantisers.txt"

QUANTS = [
    "shape=130,160&quant=mxfp4",
    "shape=130,160&quant=mxfp8",
    "shape=130,176&quant=nvfp4&global_scale=1",
    "shape=2,30,64&quant=nvfp4&global_scale=13107.3",
    "shape=2,150,300&quant=fp8",
    "shape=60,33&quant=fp8&block=row",
    "shape=60,33&quant=int8",
    "shape=61,35&quant=int8&block=2x3",
    "shape=40,256&quant=int4",
    "shape=60,40&quant=int4&block=1x8",
    "shape=2,130,96&quant=mxfp4&scale_rounding=ceil",
    "shape=130,160&quant=mxfp8&scale_rounding=ceil",
    "shape=2,3,9,80&quant=nvfp4&global_scale=auto",
    "shape=150,300&quant=fp8&scale_dtype=float32",
    "shape=60,33&quant=int8&scale_dtype=float32",
    "shape=60,40&quant=int4&block=1x8&scale_dtype=float32",
]
UE8M0 = [
    "shape=150,300&quant=fp8&block=128x128&scale_rounding=ceil&scale_dtype=float32",
    "shape=30,300&quant=fp8&block=1x128&scale_rounding=ceil&scale_dtype=float32",
    "shape=30,300&quant=fp8&block=1x128&scale_rounding=ceil",
]
# None of these has a block below DeepGEMM's floor.
UE8M0_SOURCES = [
    "dist=normal&stddev=0.02",
    "dist=lognormal&stddev=12",
    "dist=normal&specials=0,-0,subnormal,max,-max&special_rate=0.003",
    "dist=truncated_normal&stddev=999&low=-448.9&high=448.9&int_scale=0",
]
# The least subnormal, the least normal number, and a deviation at which some values saturate.
EXTREMES = {
    "float32": (2.0**-149, 2.0**-126, 2e38),
    "bfloat16": (2.0**-133, 2.0**-126, 2e38),
    "float16": (2.0**-24, 2.0**-14, 4e4),
}


def sources(dtype):
    subnormal, normal, huge = EXTREMES[dtype]
    return [
        "dist=normal&stddev=0.02",
        "dist=lognormal&stddev=12",
        f"dist=normal&stddev={3 * subnormal!r}",
        f"dist=normal&stddev={200 * subnormal!r}",
        f"dist=normal&stddev={5 * normal!r}",
        f"dist=normal&stddev={huge:f}",
        # Blocks of zeros, of either sign.
        "dist=normal&sparsity=0.97",
        "dist=constant&value=-0.0",
        "dist=normal&specials=0,-0,subnormal,max,-max&special_rate=0.03",
        # Ties: the window's ends are drawn often, and make the scale a power of two.
        *(
            f"dist=truncated_normal&stddev=999&low=-{end + 2.0**-bits * 0.99}"
            f"&high={end + 2.0**-bits * 0.99}&int_scale={bits}"
            for end, bits in [(6, 2), (7.5, 1), (127.5, 1), (448, 0)]
        ),
    ]


CASES = [
    (quant, f"dtype={dtype}&{source}")
    for quant in QUANTS
    for dtype in EXTREMES
    for source in sources(dtype)
] + [
    (quant, f"dtype={dtype}&{source}")
    for quant in UE8M0
    for dtype in EXTREMES
    for source in UE8M0_SOURCES
]


def by_torchao(x, quant, scale_rounding=None):
    element = torch.float4_e2m1fn_x2 if quant == "mxfp4" else torch.float8_e4m3fn
    mode = mx.ScaleCalculationMode.RCEIL if scale_rounding else mx.ScaleCalculationMode.FLOOR
    # It takes no float16, and widens the other types first too.
    scales, values = mx.to_mx(x.float() if x.dtype == torch.float16 else x, element, 32, mode)
    dequantized = mx.to_dtype(values, scales, element, 32, torch.float32)
    return {"values": values, "scales": scales, "dequantized": dequantized}


def arguments_for(quant, block):
    if quant == "nvfp4":
        return ct.preset_name_to_scheme("NVFP4A16", ["Linear"]).weights
    kind = {"num_bits": 4 if quant == "int4" else 8, "type": "float" if quant == "fp8" else "int"}
    if block == "row":
        return ct.QuantizationArgs(**kind, strategy="channel")
    rows, columns = map(int, block.split("x"))
    if rows == 1:
        return ct.QuantizationArgs(**kind, strategy="group", group_size=columns)
    return ct.QuantizationArgs(**kind, strategy="block", block_structure=[rows, columns])


def extremes(x, arguments):
    """The least and greatest value of each block, as a min-max observer gives them."""
    rows, columns = arguments.block_structure or (1, arguments.group_size or x.shape[1])
    x = torch.nn.functional.pad(x, (0, -x.shape[1] % columns, 0, -x.shape[0] % rows))
    blocks = x.reshape(x.shape[0] // rows, rows, -1, columns)
    return blocks.amin((1, 3)), blocks.amax((1, 3))


def as_deep_gemm(x, quant, block, scale_rounding, scale_dtype=None):
    """The steps of its casts with `use_ue8m0`. The library itself needs a GPU."""
    rows, columns = map(int, block.split("x"))
    least, greatest = extremes(x.float(), arguments_for(quant, block))
    exact = torch.maximum(-least, greatest).clamp(min=1e-4) / 448
    scales = torch.exp2(exact.double().log2().ceil()).float()
    each = torch.kron(scales, torch.ones(rows, columns))[: x.shape[0], : x.shape[1]]
    values = (x * (1 / each)).to(torch.float8_e4m3fn)
    stored = scales if scale_dtype else scales.to(x.dtype)
    return {"values": values, "scales": stored, "dequantized": values.float() * each}


def by_compressed_tensors(x, quant, block=None, global_scale="1", scale_dtype=None):
    from compressed_tensors.compressors.nvfp4.helpers import pack_fp4_to_uint8
    from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32

    if scale_dtype:
        x = x.float()
    if x.ndim > 2:
        matrices = [by_compressed_tensors(matrix, quant, block, global_scale) for matrix in x]
        return {part: torch.stack([matrix[part] for matrix in matrices]) for part in matrices[0]}
    default = {"fp8": "128x128", "int8": "row", "int4": "1x128"}.get(quant)
    arguments, outer = arguments_for(quant, block or default), None
    if quant == "nvfp4":
        x, outer = x.float(), torch.tensor([float(global_scale)])
    scales, zeros = ct.utils.calculate_qparams(*extremes(x, arguments), arguments, outer)
    dtype = None if quant == "nvfp4" else arguments.pytorch_dtype()
    values = ct.quantize(x, scales, zeros, arguments, dtype, outer)
    dequantized = ct.dequantize(values, scales.float(), None, arguments, torch.float32, outer)
    if quant == "nvfp4":
        values, scales = pack_fp4_to_uint8(values), scales.to(torch.float8_e4m3fn)
    elif quant == "int4":
        values = pack_to_int32(values, 4)
    return {"values": values, "scales": scales, "dequantized": dequantized}


def expected_parts(daemon, quant_keys, source_keys):
    """The bytes of each part, as its library makes them."""
    from torchao.prototype.mx_formats.utils import to_blocked

    keys = dict(parse_qsl(quant_keys))
    source = daemon.get(f"shape={keys.pop('shape')}&{source_keys}").array()
    x = torch.frombuffer(bytearray(source.tobytes()), dtype=getattr(torch, source.dtype.name))
    if keys.get("global_scale") == "auto":
        url = daemon.canonical_url(f"{quant_keys}&{source_keys}")
        keys["global_scale"] = dict(parse_qsl(url))["global_scale"]
    quantise = as_deep_gemm if "scale_rounding" in keys else by_compressed_tensors
    if keys["quant"].startswith("mx"):
        quantise = by_torchao
    parts = quantise(x.reshape(source.shape), **keys)
    if keys["quant"] in ("mxfp4", "mxfp8", "nvfp4"):
        matrices = parts["scales"].view(torch.uint8).reshape(-1, *parts["scales"].shape[-2:])
        parts["swizzled_scales"] = torch.cat([to_blocked(matrix) for matrix in matrices])
    return {
        name: part.contiguous().view(torch.uint8).numpy().tobytes() for name, part in parts.items()
    }


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--device", "cpu") as running:
        yield running


@pytest.mark.parametrize("quant_keys, source_keys", CASES)
def test_each_part_equals_the_librarys(daemon, quant_keys, source_keys):
    for part, expected in expected_parts(daemon, quant_keys, source_keys).items():
        assert daemon.get(f"{quant_keys}&{source_keys}&part={part}").content == expected, part


def test_the_stored_digests_are_the_libraries(daemon):
    made_by = ", ".join(f"{name} {version(name)}" for name in ("torchao", "compressed-tensors"))
    lines = [
        f"# Made with {made_by} by tests/optional/test_quantisers.py.",
        "# The first 64 bits of the SHA-256 of these parts in turn, the parts, and their spec.",
    ]
    for quant_keys, source_keys in CASES:
        parts = expected_parts(daemon, quant_keys, source_keys)
        digest = hashlib.sha256(b"".join(parts.values())).hexdigest()[:16]
        lines.append(f"{digest} {','.join(parts)} {quant_keys}&{source_keys}")
    if os.environ.get("WRITE_DIGESTS") == "1":
        DIGESTS.write_text("\n".join(lines) + "\n")
    assert DIGESTS.read_text().splitlines()[1:] == lines[1:]
