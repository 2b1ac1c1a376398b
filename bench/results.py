"""What a benchmark reports: Markdown tables for the manual, and checks of its targets.

The tables go to standard output, and never show a target. The checks go to standard error, or as
JSON lines to the file that CHECKS_VARIABLE names, where report.py collects them from any process.
"""

from __future__ import annotations

import json
import operator
import os
import sys
from dataclasses import asdict, dataclass
from typing import Literal

CHECKS_VARIABLE = "BENCH_CHECKS"
EXIT_MISSED = 3  # the table is complete, but a miss means that something is broken

Relation = Literal["at least", "at most", "over", "under"]
HOLDS = {
    "at least": operator.ge,
    "at most": operator.le,
    "over": operator.gt,
    "under": operator.lt,
}

Table = dict[str, dict[str, str]]  # cells, by the row's first cell and then by the column's name


@dataclass(frozen=True)
class Check:
    name: str
    figure: float
    target: str
    met: bool

    def line(self) -> str:
        verdict = "met" if self.met else "MISSED"
        return f"{verdict:6} {self.figure:8.4g}  {self.target:13} {self.name}"


def check(name: str, figure: float, relation: Relation, bound: float) -> bool:
    """Records whether the figure meets its target."""
    made = Check(name, figure, f"{relation} {bound:g}", HOLDS[relation](figure, bound))
    if path := os.environ.get(CHECKS_VARIABLE):
        with open(path, "a") as file:
            print(json.dumps(asdict(made)), file=file)
    else:
        print(made.line(), file=sys.stderr)
    return made.met


def format_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def print_row(*cells: str) -> None:
    print(format_row(*cells), flush=True)


def print_comparison_heading(subject: str) -> None:
    print_row(subject, "measured", "against", "its figure", "ratio")
    print("|---|--:|---|--:|--:|", flush=True)


def compare(
    name: str, ours: float, peer: str, theirs: float, form: str, relation: Relation, bound: float
) -> None:
    """Prints a row under that heading, and checks its ratio. `form` formats a figure."""
    print_row(name, form.format(ours), peer, form.format(theirs), f"{ours / theirs:.2f}")
    check(f"{name}, over {peer}", ours / theirs, relation, bound)


def read_table(text: str) -> Table:
    """The first table of some Markdown, or an empty one."""
    for paragraph in text.strip().split("\n\n"):
        if paragraph.startswith("|"):
            lines = paragraph.splitlines()
            names, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in lines)
            return {row[0]: dict(zip(names, row, strict=True)) for row in rows}
    return {}
