"""Fills on one pinned core, beside a peer, as a Markdown table. The argument names the table.

An engine keeps its instruction set, so each set is measured in a process of its own.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
import timeit
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from options import benchmark_parser
from results import check, print_row
from timing import best_seconds, fill_rates, in_turns, instruction_sets, pin_to_one_core

if TYPE_CHECKING:
    from torch import Tensor

Rows = Iterator[list[str]]
Shape = tuple[int, ...]


def speedup(name: str, peer: str, ours: float, theirs: float, target: float | None) -> float:
    """The ratio of two times, checked against the target if there is one."""
    if target:
        check(f"{name}, over {peer}", theirs / ours, "at least", target)
    return theirs / ours


def beside_numpy(
    run: Namespace, name: str, shape: Shape, dtype: str, keys: str, peer: str, target: float | None
) -> tuple[float, float, float]:
    """Our CPU time for an element and NumPy's, in ns, and their ratio. `peer` is a statement."""
    import numpy as np

    import tensorwell

    out, rng = np.ones(shape, dtype), np.random.default_rng(1)
    names = {"tensorwell": tensorwell, "np": np, "rng": rng, "out": out, "size": out.size}
    seconds = best_seconds(run.rounds, f"tensorwell.fill(out, {keys})", peer, names=names)
    ours, theirs = (each / out.size * 1e9 for each in seconds)
    return ours, theirs, speedup(f"{name}, {run.isa}", "NumPy", ours, theirs, target)


COLD = {  # the keys, and an element's bytes
    "bits": ("dist=bits dtype=uint32", 4),
    "float32 uniform": ("dtype=float32", 4),
    "float32 normal": ("dist=normal dtype=float32", 4),
    "bfloat16 uniform": ("dtype=bfloat16", 2),
    "bfloat16 normal": ("dist=normal dtype=bfloat16", 2),
    "float16 normal": ("dist=normal dtype=float16", 2),
    "float8 normal": ("dist=normal dtype=e4m3", 1),
    "float64 uniform": ("dtype=float64", 8),
    "int32 uniform": ("dtype=int32 high=32000", 4),
    "int64 uniform": ("dtype=int64 high=32000", 8),
}


def cold(run: Namespace) -> Rows:
    """1 GiB, which no cache holds. `tensorwell bench` gives the best of three or more fills."""

    def gigabytes_per_s(keys: str, size: int) -> float:
        flags = "--threads=1", f"--cpu-isa={run.isa}"
        return fill_rates(run.build, f"shape={2**30 // size}", *keys.split(), *flags)[0]

    trials = [partial(gigabytes_per_s, *case) for case in COLD.values()]
    rates = dict(zip(COLD, map(max, in_turns(run.rounds, *trials)), strict=True))
    for name, rate in rates.items():
        figures = rate / COLD[name][1], rate, rate / rates["bits"]
        yield [name, run.isa, *(f"{each:.2f}" for each in figures)]
    ratio = rates["float32 uniform"] / rates["bits"]
    check(f"float32 uniform, {run.isa}, over bits", ratio, "at least", 0.8)


class TorchFill(NamedTuple):
    name: str
    targets: dict[str, float] = {}  # by instruction set
    keys: str = 'dist="normal"'
    peer: str = "normal_"
    side: int = 2048
    dtype: str = "float32"
    transposed: bool = False


TORCH_CPU = 'generator="torch-cpu"'
TORCH_FILLS = [
    TorchFill("4 Mi normals", {"avx512": 5, "avx2": 3.5}),
    TorchFill("64x64 normals", {"avx512": 1, "avx2": 1}, side=64),
    TorchFill("4 Mi bfloat16 normals", dtype="bfloat16"),
    TorchFill("4 Mi normals, transposed", transposed=True),
    TorchFill(
        "4 Mi normals, `torch-cpu`", {"avx512": 1.5, "avx2": 1.5}, f'dist="normal", {TORCH_CPU}'
    ),
    TorchFill("4 Mi uniforms, `torch-cpu`", keys=TORCH_CPU, peer="uniform_"),
]


def python(run: Namespace) -> Rows:
    """Beside PyTorch's own fills of the same tensor, by the wall clock."""
    import torch

    import tensorwell

    torch.set_num_threads(1)
    times = {}
    for case in TORCH_FILLS:
        out = torch.zeros(case.side, case.side, dtype=getattr(torch, case.dtype))
        names = {"tensorwell": tensorwell, "out": out.T if case.transposed else out}
        fills = f"tensorwell.fill(out, seed=1, {case.keys})", f"out.{case.peer}()"
        ours, peer = best_seconds(
            run.rounds, *fills, names=names, calls=2**23 // out.numel(), clock=time.perf_counter
        )
        ratio = speedup(f"{case.name}, {run.isa}", "PyTorch", ours, peer, case.targets.get(run.isa))
        yield [case.name, run.isa, f"{ours * 1e6:,.1f}", f"{peer * 1e6:,.1f}", f"{ratio:.2f}"]
        times[case.name] = ours
    transposed, contiguous = times["4 Mi normals, transposed"], times["4 Mi normals"]
    speedup(f"a transposed fill, {run.isa}", "a contiguous one", transposed, contiguous, 0.6)


class ModeCall(NamedTuple):
    statement: str
    calls: int = 2000
    least_speedup: float | None = None
    most_us: float | None = None
    most_added_us: float | None = None


MODE_CALLS = [
    ModeCall("torch.randn(2048, 2048, out=large)", calls=2, least_speedup=4),
    ModeCall("torch.randn(16)", most_us=25),
    *(ModeCall(other, most_added_us=5) for other in ("x + x", "x.view(16)", "linear(x)")),
]


def mode(run: Namespace) -> Rows:
    """PyTorch's calls under the mode and without it, by the wall clock."""
    import torch

    import tensorwell

    torch.set_num_threads(1)
    names = {"torch": torch, "x": torch.ones(4, 4), "large": torch.ones(2048, 2048)}
    names["linear"] = torch.nn.Linear(4, 4)
    for case in MODE_CALLS:
        trial = partial(timeit.Timer(case.statement, globals=names).timeit, case.calls)
        times = in_turns(run.rounds, tensorwell.torch.mode()(trial), trial)
        inside, outside = (min(each) / case.calls * 1e6 for each in times)
        name = f"{case.statement} under the mode, {run.isa}"
        ratio = speedup(name, "PyTorch", inside, outside, case.least_speedup)
        if case.most_us:
            check(f"{name}, µs", inside, "at most", case.most_us)
        if case.most_added_us:
            check(f"{name}, µs more", inside - outside, "at most", case.most_added_us)
        yield [f"`{case.statement}`", run.isa, f"{inside:,.1f}", f"{outside:,.1f}", f"{ratio:.2f}"]


REJECTION = [  # dist, keys, dtype, and a method of NumPy's Generator
    *(
        ("poisson", f"rate={rate}", "int64", f"poisson({rate}, size)")
        for rate in ("0.1", "4", "100", "200", "1e4", "1e12")
    ),
    ("binomial", "trials=10, p=0.3", "int64", "binomial(10, 0.3, size)"),
    ("binomial", "trials=100000, p=0.3", "int64", "binomial(100000, 0.3, size)"),
    *(
        ("gamma", f"alpha={alpha}", dtype, f"standard_gamma({alpha}, dtype=out.dtype, out=out)")
        for dtype in ("float32", "float64")
        for alpha in (0.1, 1, 2, 100)
    ),
    ("beta", "alpha=0.5, beta=0.5", "float64", "beta(0.5, 0.5, size)"),
    ("beta", "alpha=2, beta=5", "float64", "beta(2, 5, size)"),
    ("student_t", "df=5", "float64", "standard_t(5, size)"),
]


def rejection(run: Namespace) -> Rows:
    for dist, keys, dtype, method in REJECTION:
        name, target = f"`{dist}` {keys}", 3 if dist in ("poisson", "gamma") else None
        calls = f"dist={dist!r}, {keys}", f"rng.{method}"
        ours, peer, ratio = beside_numpy(run, f"{name}, {dtype}", (2**18,), dtype, *calls, target)
        yield [name, dtype, run.isa, f"{ours:.2f}", f"{peer:.1f}", f"{ratio:.1f}"]


class Indices(NamedTuple):
    name: str
    keys: str
    peer: str  # the quickest way that NumPy has to much the same tensor
    shape: Shape = (2**20,)
    dtype: str = "int64"
    target: float | None = None


def zipf(exponent: float) -> Indices:
    keys = f'dist="zipf", high=2**32, exponent={exponent}'
    return Indices(f"Zipf, exponent {exponent}", keys, f"rng.zipf({exponent}, size)", target=3)


def distinct_zipf(
    name: str, high: int, shape: Shape, sort: str, target: float | None = None
) -> Indices:
    times = f"rng.standard_exponential((len(out), {high})) * np.arange(1, {high + 1})"
    keys = f'dist="zipf", high={high}, distinct="true"'
    return Indices(f"distinct Zipf, {name}", keys, sort.format(times), shape, target=target)


PERMUTATION, PERMUTED = 'dist="permutation"', "rng.permuted(out, axis=1, out=out)"
CATEGORICAL = f'dist="categorical", weights="{",".join(map(str, range(64)))}"'
LINSPACE = 'dist="linspace", start=-1, stop=1'
INDICES = [
    Indices("permutation of 2^24", PERMUTATION, "rng.permutation(size)", (2**24,), target=3),
    Indices("permutations of 1,000", PERMUTATION, PERMUTED, (1000, 1000)),
    Indices("permutations of 8", PERMUTATION, PERMUTED, (2**17, 8), target=1.5),
    zipf(1.1),
    zipf(2),
    Indices("categorical of 64", CATEGORICAL, "rng.choice(64, size, p=np.arange(64) / 2016)"),
    distinct_zipf("8 of 64", 64, (2**14, 8), "np.argpartition({}, range(8))"),
    distinct_zipf("8 of 256", 256, (2**14, 8), "np.argpartition({}, range(8))"),
    distinct_zipf("all 1,024", 1024, (256, 1024), "np.argsort({})", target=1),
    Indices("linspace, float64", LINSPACE, "np.linspace(-1, 1, size)", dtype="float64"),
    Indices("list of 3", 'dist="list", values="1,2,3"', "np.tile([1, 2, 3], size // 3)"),
]


def indices(run: Namespace) -> Rows:
    for name, keys, peer, shape, dtype, target in INDICES:
        ours, theirs, ratio = beside_numpy(run, name, shape, dtype, f"seed=1, {keys}", peer, target)
        yield [name, run.isa, f"{ours:.2f}", f"{theirs:.2f}", f"{ratio:.1f}"]


CHANGES = ["triangle=lower", "sparsity=2:4", "sparsity=0.5", "specials=nan,inf,-inf"]
STORAGE = ["compress=1.1", "compress=8", "dedup=2", "dedup=2 dedup_bytes=520"]
OVERLAYS: list[tuple[Any, str, str]] = [
    *(("normal", dtype, keys) for dtype in ("float32", "bfloat16") for keys in CHANGES),
    *(("bits", "uint32", keys) for keys in STORAGE),
]


def overlays(run: Namespace) -> Rows:
    """Overlays and storage bits, beside the plain tensor."""
    import tensorwell

    for dist, dtype, keys in OVERLAYS:
        out = tensorwell.tensor((512, 1024), dtype=dtype)
        fill = partial(tensorwell.fill, out, dist=dist)
        pairs = dict(pair.split("=") for pair in keys.split())
        seconds = best_seconds(run.rounds, partial(fill, **pairs), fill)
        changed, plain = (out.nbytes / each * 1e-9 for each in seconds)
        figures = f"{changed:.1f}", f"{plain:.1f}", f"{changed / plain:.2f}"
        yield [f"`dist={dist} {keys}`", dtype, run.isa, *figures]


class Quantised(NamedTuple):
    quant: str
    dtype: str = "float32"
    block: tuple[int, int] = (1, 32)
    scheme: str | None = None  # compressed-tensors' name for it; without one, the peer is torchao
    target: float | None = None


ROWS, COLUMNS = 1024, 4096
QUANTISED = [
    Quantised("mxfp4", target=10),
    Quantised("mxfp4", "bfloat16", target=10),
    Quantised("mxfp8"),
    Quantised("nvfp4", block=(1, 16), scheme="NVFP4A16"),
    Quantised("fp8", "bfloat16", (128, 128), "FP8_BLOCK"),
    Quantised("int8", "bfloat16", (1, COLUMNS), "W8A8"),
    Quantised("int4", "bfloat16", (1, 128), "W4A16"),
]


def by_torchao(case: Quantised, x: Tensor) -> object:
    import torch
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    return to_mx(x, torch.float4_e2m1fn_x2 if case.quant == "mxfp4" else torch.float8_e4m3fn, 32)


def by_compressed_tensors(case: Quantised, x: Tensor) -> object:
    """Without packing, which is a further step for the types of four bits."""
    from compressed_tensors.quantization import preset_name_to_scheme, quantize
    from compressed_tensors.quantization.utils import calculate_qparams

    arguments = preset_name_to_scheme(case.scheme, ["Linear"]).weights
    rows, columns = case.block
    blocks = x.reshape(ROWS // rows, rows, -1, columns)
    scales, zeros = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments)
    dtype = None if case.quant == "nvfp4" else arguments.pytorch_dtype()
    return scales, quantize(x, scales, zeros, arguments, dtype)


def quant(run: Namespace) -> Rows:
    """Values and scales of normals, beside torch.randn and the library whose bytes they equal."""
    import torch

    import tensorwell

    def make_ours(case: Quantised) -> None:
        keys: dict[str, Any] = {"dtype": case.dtype, "dist": "normal", "quant": case.quant}
        for part in ("values", "scales"):
            tensorwell.tensor((ROWS, COLUMNS), part=part, **keys)

    def make_theirs(case: Quantised) -> None:
        quantise = by_compressed_tensors if case.scheme else by_torchao
        quantise(case, torch.randn(ROWS, COLUMNS, dtype=getattr(torch, case.dtype)))

    torch.set_num_threads(1)
    for case in QUANTISED:
        ours, peer = best_seconds(run.rounds, partial(make_ours, case), partial(make_theirs, case))
        name = f"`{case.quant}` of {case.dtype}"
        library = "compressed-tensors" if case.scheme else "torchao"
        ratio = speedup(f"{name}, {run.isa}", library, ours, peer, case.target)
        yield [name, run.isa, f"{ours * 1e3:.1f}", library, f"{peer * 1e3:.1f}", f"{ratio:.1f}"]


class Table(NamedTuple):
    rows: Callable[[Namespace], Rows]
    rounds: int
    columns: str  # a colon after a name marks a column of figures


ISA, RATIO = "our instructions", "times as fast:"
TABLES = {
    "cold": Table(
        cold, 2, "fill of 1 GiB|instructions|10^9 elements/s:|GB/s:|over bits, in bytes:"
    ),
    "python": Table(python, 15, f"fill|{ISA}|ours, µs:|PyTorch, µs:|{RATIO}"),
    "mode": Table(mode, 15, f"call|{ISA}|under the mode, µs:|without, µs:|{RATIO}"),
    "laws": Table(rejection, 15, f"law|dtype|{ISA}|ours, ns each:|NumPy, ns:|{RATIO}"),
    "choices": Table(indices, 7, f"fill|{ISA}|ours, ns an element:|NumPy, ns:|{RATIO}"),
    "overlays": Table(overlays, 25, "keys|dtype|instructions|GB/s:|plain, GB/s:|ratio:"),
    "quant": Table(quant, 7, f"4 Mi normals|{ISA}|ours, ms:|peer|peer, ms:|{RATIO}"),
}


def main() -> None:
    parser = benchmark_parser(__doc__, rounds=0)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--isa", help="print the rows of this instruction set alone")
    run = parser.parse_args()
    table = TABLES[run.table]
    if run.isa:
        pin_to_one_core()
        os.environ["TENSORWELL_CPU_ISA"] = run.isa
        sys.path.insert(0, str(run.build / "python"))
        run.rounds = run.rounds or table.rounds
        for row in table.rows(run):
            print_row(*row)
        return

    columns = table.columns.split("|")
    print_row(*(name.removesuffix(":") for name in columns))
    print(
        "", *("--:" if name.endswith(":") else "---" for name in columns), "", sep="|", flush=True
    )
    for isa in instruction_sets():
        subprocess.run([sys.executable, *sys.argv, "--isa", isa], check=True)


if __name__ == "__main__":
    main()
