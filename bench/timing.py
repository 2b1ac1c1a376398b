"""Timing things in turns, so that a change in the machine's speed affects them all alike."""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from servers import tool

ISA_FLAGS = {"avx512": "avx512dq", "avx2": "avx2", "neon": "asimd"}

Task = Callable[[], object]
Trial = Callable[[], float]  # gives the figure that it measured


def instruction_sets() -> list[str]:
    """This CPU's vector instruction sets, widest first."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return [isa for isa, flag in ISA_FLAGS.items() if flag in flags]


def describe_machine() -> str:
    facts = dict(re.findall(r"^(.+?): +(.*)$", subprocess.check_output(["lscpu"], text=True), re.M))
    model = f"{facts['Model name']} (family {facts.get('CPU family')}, model {facts.get('Model')})"
    kind = "a virtual machine" if "Hypervisor vendor" in facts else "a machine"
    isa = [*instruction_sets(), "scalar"][0]
    return f"{kind} with {len(os.sched_getaffinity(0))} cores of an {model}, using {isa}"


def pin_to_one_core() -> None:
    """This thread, and the threads and processes that it starts from now on."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def seconds(task: Task, repeats: int = 1) -> float:
    """The mean time of one call."""
    start = time.perf_counter()
    for _ in range(repeats):
        result = task()
    taken = time.perf_counter() - start
    del result  # only now: freeing a large array is no part of getting it
    return taken / repeats


def command_seconds(*command: str | Path) -> float:
    """Of a whole process, with its output discarded."""
    return seconds(partial(subprocess.check_call, command, stdout=subprocess.DEVNULL))


def in_turns(rounds: int, *trials: Trial, warm_up: bool = False) -> list[tuple[float, ...]]:
    """Each trial's figures. `warm_up` adds a first round that does not count."""
    if warm_up:
        in_turns(1, *trials)
    return list(zip(*([trial() for trial in trials] for _ in range(rounds)), strict=True))


def medians(rounds: int, *trials: Trial, warm_up: bool = False) -> list[float]:
    return [statistics.median(figures) for figures in in_turns(rounds, *trials, warm_up=warm_up)]


def best_seconds(
    rounds: int,
    *tasks: Task | str,
    names: dict[str, Any] | None = None,
    calls: int = 1,
    clock: Callable[[], float] = time.process_time,
) -> list[float]:
    """Each task's least time for a call. A task may be a statement that uses the `names`."""
    trials = [partial(timeit.Timer(t, timer=clock, globals=names).timeit, calls) for t in tasks]
    return [min(times) / calls for times in in_turns(rounds, *trials)]


def fill_rates(build: Path, *arguments: str) -> tuple[float, float]:
    """GB/s and 10^9 elements a second, from `tensorwell bench` on the CPU."""
    words = subprocess.check_output([tool(build), "bench", *arguments, "--device=cpu"]).split()
    return float(words[0]), float(words[2])
