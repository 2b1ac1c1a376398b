"""A benchmark's table, with rows for each instruction set of this CPU.

An engine keeps its instruction set, so each one is measured in a process of its own.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from options import benchmark_parser
from results import print_row
from timing import instruction_sets, pin_to_one_core

Case = TypeVar("Case")


def print_table(
    docstring: str,
    heading: str,
    cases: Sequence[Case],
    measure: Callable[[Case, str, int], list[str]],
    *,
    rounds: int,
) -> None:
    """Is a script's main. `measure` makes a row's cells from a case, an ISA and the rounds."""
    parser = benchmark_parser(docstring, rounds=rounds)
    parser.add_argument("--isa", help="print the rows of this instruction set alone")
    args = parser.parse_args()
    if args.isa:
        pin_to_one_core()
        os.environ["TENSORWELL_CPU_ISA"] = args.isa
        sys.path.insert(0, str(args.build / "python"))
        for case in cases:
            print_row(*measure(case, args.isa, args.rounds))
        return

    print(heading, flush=True)
    for isa in instruction_sets():
        subprocess.run([sys.executable, *sys.argv, "--isa", isa], check=True)
