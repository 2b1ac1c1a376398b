"""CPU fill rates on one core, ours and the peers' in turns, as Markdown tables and a chart.

"In process" is the best fill of a warm buffer. "Whole process" is `tensorwell get` to /dev/null,
start-up included. The first table's ratio is "in process" over the fastest peer.
"""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from time import monotonic

import peers
from options import benchmark_parser
from results import check, print_row, ratio_of_cells
from servers import tool
from timing import (
    Trial,
    command_seconds,
    describe_machine,
    fill_rates,
    in_turns,
    instruction_sets,
    pin_to_one_core,
)

PROCESS_COUNT = 1 << 30
TURN_SECONDS = 0.5  # as long as `tensorwell bench` takes to find our best fill
WITH_PEERS = {
    "bits": "dist=bits",
    "uniform": "dist=uniform",
    "normal": "dist=normal",
    "bfloat16 normal": "dist=normal dtype=bfloat16",
    "float16 normal": "dist=normal dtype=float16",
    "float8 normal": "dist=normal dtype=e4m3",
    "float64 uniform": "dtype=float64",
    "float64 normal": "dist=normal dtype=float64",
    "int32 uniform": "dtype=int32 high=32000",
    "int64 uniform": "dtype=int64 high=32000",
    "exponential": "dist=exponential",
    "lognormal": "dist=lognormal",
    "truncated_normal": "dist=truncated_normal",
    "bernoulli": "dist=bernoulli dtype=int32",
}
WORK = WITH_PEERS | {
    "column shard": "slice=:,256:512",
    "order=F": "order=F",
    "tensorflow uniform": "generator=tensorflow",
    "tensorflow normal": "generator=tensorflow dist=normal",
    "jax uniform": "generator=jax",
    "jax normal": "generator=jax dist=normal",
}
OURS, PROCESS, TWO_THREADS, AVX2 = "in process", "whole process", "two threads", "AVX2"
ANY_PHILOX, ANY_PEER = "the fastest Philox peer", "the fastest peer"

# Our work, a peer, its work, and the least ratio that we aim for, if there is one.
AGAINST_PEERS: list[tuple[str, str, str, float | None]] = [
    ("uniform", "Julia Xoshiro", "uniform", None),
    ("uniform", "MKL ARS5", "uniform", 1.3),
    ("uniform", ANY_PHILOX, "uniform", 8),
    ("uniform", "MKL SFMT", "uniform", 1),
    ("uniform", "NumPy Philox", "uniform", 5),
    ("normal", "Julia Xoshiro", "normal", None),
    ("normal", "MKL ARS5", "normal", None),
    ("normal", ANY_PHILOX, "normal", 6),
    ("normal", ANY_PEER, "normal", 3.7),
    ("normal", "NumPy Philox", "normal", 7),
    ("bfloat16 normal", "PyTorch", "bfloat16 normal", 15),
    ("float64 uniform", ANY_PHILOX, "float64 uniform", 1),
    ("float64 normal", ANY_PHILOX, "float64 normal", 1),
    ("int32 uniform", ANY_PHILOX, "int32 uniform", 1),
    ("int64 uniform", ANY_PHILOX, "int64 uniform", 1),
    ("exponential", ANY_PHILOX, "exponential", 1),
    ("lognormal", ANY_PHILOX, "lognormal", 1),
    ("truncated_normal", ANY_PHILOX, "truncated_normal", 1),
    ("bernoulli", ANY_PHILOX, "bernoulli", 1),
    ("tensorflow uniform", "TensorFlow", "uniform", 4),
    ("jax uniform", "JAX", "uniform", 4),
    ("tensorflow normal", "TensorFlow", "normal", 4),
    ("jax normal", "JAX", "normal", 4),
]
# Our work, our own plainer work of four-byte elements, and the least ratio.
AGAINST_OURS = [
    ("uniform", "bits", 0.9),
    ("bfloat16 normal", "normal", 0.9),
    ("float16 normal", "normal", 0.9),
    ("float8 normal", "normal", 0.9),
    ("column shard", "uniform", 0.7),
    ("order=F", "uniform", 0.6),
]

Rates = dict[tuple[str, str], float]  # (who, work) -> 10^9 elements a second


def shape(work: str, count: int) -> str:
    if work == "order=F":
        return f"shape=4096,{count // 4096}"
    return f"shape={count // (256 if work == 'column shard' else 4096)},4096"


def in_process(build: Path, work: str, *flags: str) -> float:
    keys = [shape(work, peers.COUNT), *WORK[work].split()]
    return fill_rates(build, *keys, "--threads=1", *flags)[1]


def whole_process(build: Path, work: str, cores: list[int]) -> float:
    pinned = ["taskset", "-c", ",".join(map(str, cores)), tool(build)]
    keys = [shape(work, PROCESS_COUNT), *WORK[work].split(), "device=cpu"]
    return PROCESS_COUNT / command_seconds(*pinned, "get", *keys, f"--threads={len(cores)}") / 1e9


def peer_rate(peer: peers.Peer) -> float:
    """The rate of the peer's best fill in a turn."""
    stop = monotonic() + TURN_SECONDS
    least = peer.fill_seconds()
    while monotonic() < stop:
        least = min(least, peer.fill_seconds())
    return peers.COUNT / least / 1e9


def measure(build: Path, rivals: list[peers.Peer], cores: list[int], rounds: int) -> Rates:
    """The best rates."""
    trials: list[tuple[str, str, Trial]] = []
    for work in [*WORK, "memset"]:
        trials += [(p.name, work, partial(peer_rate, p)) for p in rivals if p.work == work]
        if work in WORK:
            trials.append((OURS, work, partial(in_process, build, work)))
            trials.append((PROCESS, work, partial(whole_process, build, work, cores[:1])))
        if work in ("uniform", "normal"):
            trials.append((TWO_THREADS, work, partial(whole_process, build, work, cores[:2])))
            if "avx2" in instruction_sets()[1:]:
                trials.append((AVX2, work, partial(in_process, build, work, "--cpu-isa=avx2")))
    figures = in_turns(rounds, *(trial for _, _, trial in trials))
    rates: Rates = {}
    for (who, work, _), found in zip(trials, figures, strict=True):
        rates[who, work] = max(rates.get((who, work), 0), *found)  # a peer may have two methods
    return rates


def fastest(rates: Rates, work: str, among: set[str]) -> tuple[float, str]:
    return max(((rates[who, work], who) for who in among if (who, work) in rates), default=(0, ""))


def print_rates(rates: Rates, everyone: set[str]) -> None:
    groups = {
        "fastest Philox": peers.PHILOX,
        "fastest that can seek": peers.SEEKING,
        "fastest peer": everyone,
    }
    print_row("10^9 elements/s", OURS, PROCESS, *groups, "ratio")
    print("|---|--:|--:|---|---|---|--:|")
    for work in WITH_PEERS:
        best = [fastest(rates, work, among) for among in groups.values()]
        cells = [f"{rate:.2f} {who}" if who else "" for rate, who in best]
        ours, whole = f"{rates[OURS, work]:.2f}", f"{rates[PROCESS, work]:.2f}"
        print_row(work, ours, whole, *cells, ratio_of_cells(ours, cells[-1]))
    print_row("memset, as float32", "", "", "", "", f"{rates['memset', 'memset']:.2f}", "")


def print_ratios(rates: Rates, everyone: set[str]) -> None:
    def compare(work: str, against: str, inside: float, whole: float, least: float | None) -> None:
        ratios = rates[OURS, work] / inside, rates[PROCESS, work] / whole
        print_row(work, against, f"{ratios[0]:.2f}", f"{ratios[1]:.2f}")
        if least:
            name = f"{work}, over {against}, the lower of its ratios"
            check(name, min(ratios), "at least", least)

    print("\n| Tensorwell | against | in process | whole process |\n|---|---|--:|--:|")
    groups = {ANY_PHILOX: peers.PHILOX, ANY_PEER: everyone}
    for work, peer, their_work, target in AGAINST_PEERS:
        rate, _ = fastest(rates, their_work, groups.get(peer, {peer}))
        compare(work, peer, rate, rate, target)
    for work, base, target in AGAINST_OURS:
        compare(work, f"our {base}", rates[OURS, base], rates[PROCESS, base], target)
    for work in ("uniform", "normal"):
        ratio = rates[TWO_THREADS, work] / rates[PROCESS, work]
        print_row(f"{work}, two threads", "one thread", "", f"{ratio:.2f}")
        check(f"{work}, two threads over one", ratio, "at least", 1.8)


def draw_chart(rates: Rates, everyone: set[str], machine: str, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fixed", "font.size": 9})
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    figure.supxlabel(f"Measured on {machine}", fontsize=8)
    names = {OURS: "Tensorwell", AVX2: "Tensorwell, AVX2 only"} | {who: who for who in everyone}
    for axis, work in zip(axes, ("uniform", "normal"), strict=True):
        found = sorted(
            (4 * rates[who, work], name) for who, name in names.items() if (who, work) in rates
        )
        colours = ["#1f6feb" if "Tensorwell" in name else "#a8b1bb" for _, name in found]
        bars = axis.barh([name for _, name in found], [rate for rate, _ in found], color=colours)
        axis.bar_label(bars, fmt="%.2f", padding=3)
        axis.set(title=f"float32 {work}, GB/s on one core", xticks=[], xmargin=0.15)
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(
        path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
    )


def main() -> None:
    parser = benchmark_parser(__doc__, rounds=3)
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--julia", default=os.environ.get("JULIA", "julia"), help="the program")
    arguments = parser.parse_args()
    machine, cores = describe_machine(), sorted(os.sched_getaffinity(0))
    pin_to_one_core()  # before any peer starts a thread
    with peers.all_peers(arguments.build, arguments.julia) as rivals:
        rates = measure(arguments.build, rivals, cores, arguments.rounds)
    everyone = {peer.name for peer in rivals}
    print_rates(rates, everyone)
    print_ratios(rates, everyone)
    if arguments.chart:
        draw_chart(rates, everyone, machine, arguments.chart)


if __name__ == "__main__":
    main()
