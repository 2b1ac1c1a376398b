"""Quantised operands beside torch.randn and the library whose bytes they equal, on one core.

Each side makes the values and the scales of a matrix of normals. The times are CPU times.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from each_isa import print_table
from results import check
from timing import best_seconds

if TYPE_CHECKING:
    from torch import Tensor

ROWS, COLUMNS = 1024, 4096


@dataclass(frozen=True)
class Case:
    quant: str
    dtype: str = "float32"
    block: tuple[int, int] = (1, 32)
    scheme: str | None = None  # compressed-tensors' name for it; without one, the peer is torchao
    target: float | None = None


CASES = [
    Case("mxfp4", target=10),
    Case("mxfp4", "bfloat16", target=10),
    Case("mxfp8"),
    Case("nvfp4", block=(1, 16), scheme="NVFP4A16"),
    Case("fp8", "bfloat16", (128, 128), "FP8_BLOCK"),
    Case("int8", "bfloat16", (1, COLUMNS), "W8A8"),
    Case("int4", "bfloat16", (1, 128), "W4A16"),
]


def by_torchao(case: Case, x: Tensor) -> object:
    import torch
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    return to_mx(x, torch.float4_e2m1fn_x2 if case.quant == "mxfp4" else torch.float8_e4m3fn, 32)


def by_compressed_tensors(case: Case, x: Tensor) -> object:
    """Without packing, which is a further step for the types of four bits."""
    from compressed_tensors.quantization import preset_name_to_scheme, quantize
    from compressed_tensors.quantization.utils import calculate_qparams

    arguments = preset_name_to_scheme(case.scheme, ["Linear"]).weights
    rows, columns = case.block
    blocks = x.reshape(ROWS // rows, rows, -1, columns)
    scales, zeros = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments)
    dtype = None if case.quant == "nvfp4" else arguments.pytorch_dtype()
    return scales, quantize(x, scales, zeros, arguments, dtype)


def measure(case: Case, isa: str, rounds: int) -> list[str]:
    import torch

    import tensorwell

    torch.set_num_threads(1)
    quantise = by_compressed_tensors if case.scheme else by_torchao

    def make_ours() -> None:
        for part in ("values", "scales"):
            tensorwell.tensor(
                (ROWS, COLUMNS), dtype=case.dtype, dist="normal", quant=case.quant, part=part
            )

    def make_theirs() -> None:
        quantise(case, torch.randn(ROWS, COLUMNS, dtype=getattr(torch, case.dtype)))

    ours, peer = (each * 1e3 for each in best_seconds(rounds, make_ours, make_theirs))
    name = f"`{case.quant}` of {case.dtype}"
    library = "compressed-tensors" if case.scheme else "torchao"
    if case.target:
        check(f"{name}, {isa}, over {library}", peer / ours, "at least", case.target)
    return [name, isa, f"{ours:.1f}", library, f"{peer:.1f}", f"{peer / ours:.1f}"]


HEADING = """\
| 4 Mi normals | our instructions | ours, ms | peer | peer, ms | times as fast |
|---|---|--:|---|--:|--:|"""

if __name__ == "__main__":
    print_table(__doc__, HEADING, CASES, measure, rounds=7)
