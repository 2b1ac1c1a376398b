"""What a benchmark reports: Markdown tables, and checks of its targets.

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


def ratio_of_cells(ours: str, peer: str) -> str:
    """Of two cells that start with a figure, or nothing if there is no peer."""
    if not peer:
        return ""
    times = float(ours) / float(peer.split()[0])
    return f"{times:.2f}" if times < 2 else f"{times:.1f}"  # so that no loss rounds to 1.0


def read_rows(text: str) -> list[list[str]]:
    """The cells of the first table in some Markdown, starting with its heading and its rule."""
    for paragraph in text.strip().split("\n\n"):
        if paragraph.startswith("|"):
            lines = paragraph.splitlines()
            return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]
    return []


def read_table(text: str) -> Table:
    """The first table of some Markdown, or an empty one."""
    rows = read_rows(text)
    return {row[0]: dict(zip(rows[0], row, strict=True)) for row in rows[2:]}
