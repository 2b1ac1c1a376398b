"""The blocks of the README and docs/ that hold measured figures.

A block is what stands between `<!-- NAME -->` and `<!-- end -->`.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from results import Check, format_row, ratio_of_cells, read_table
from servers import ROOT

HEADLINE_FILLS = {  # the README's names for rows of the block `fill`
    "uniform": "float32 uniform",
    "normal": "float32 normal",
    "bfloat16 normal": "bfloat16 normal",
}
HEADLINE_STREAM = "one stream of uniform, GB/s"  # a row of the block `serving`
CREDIT = re.compile(r"`(\w+)`(?: (\d+)/(\d+))?")  # a section, its targets met, and all its targets


class Credit(NamedTuple):
    machine: str
    met: int
    targets: int


def find(name: str) -> tuple[Path, re.Match[str]]:
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        if found := block.search(page.read_text()):
            return page, found
    raise LookupError(f"no page has <!-- {name} -->")


def read(name: str) -> str:
    return find(name)[1][0]


def write(name: str, text: str) -> None:
    page, found = find(name)
    before, after = found.string[: found.start()], found.string[found.end() :]
    page.write_text(f"{before}\n{text.strip()}\n\n{after}")


def read_credits() -> dict[str, Credit]:
    """The block `machine`, by section."""
    return {
        section: Credit(machine, int(met or 0), int(targets or 0))
        for machine, row in read_table(read("machine")).items()
        for section, met, targets in CREDIT.findall(row["benchmarks"])
    }


def credit_machine(section: str, machine: str, checks: list[Check]) -> None:
    """Moves the section to that machine's row of the block `machine`. The others stay put."""
    credits = read_credits()
    credits[section] = Credit(machine, sum(check.met for check in checks), len(checks))
    lines = ["| measured on | targets met | benchmarks |", "|---|--:|---|"]
    for place in sorted({credit.machine for credit in credits.values()}):
        own = {name: each for name, each in sorted(credits.items()) if each.machine == place}
        met = sum(each.met for each in own.values())
        targets = sum(each.targets for each in own.values())
        entries = [
            f"`{name}` {each.met}/{each.targets}" if each.targets else f"`{name}`"
            for name, each in own.items()
        ]
        lines.append(format_row(place, f"{met}/{targets}", ", ".join(entries)))
    write("machine", "\n".join(lines))


def measured_on(section: str) -> str:
    return read_credits()[section].machine


def write_headline() -> None:
    """From the published tables, each under its own machine, whichever were measured last."""
    fills, stream = read_table(read("fill")), read_table(read("serving"))[HEADLINE_STREAM]
    lines = [
        f"One core filling memory, on {measured_on('fill')}:",
        "",
        "| 10^9 elements/s | Tensorwell | fastest peer | ratio | fastest that can seek | ratio |",
        "|---|--:|---|--:|---|--:|",
    ]
    for name, label in HEADLINE_FILLS.items():
        ours, cells = fills[name]["in process"], []
        for peer in fills[name]["fastest peer"], fills[name]["fastest that can seek"]:
            cells += [peer, ratio_of_cells(ours, peer)]
        lines.append(format_row(label, ours, *cells))
    same = measured_on("serving") == measured_on("fill")
    lines += [
        "",
        f"One HTTP stream of uniform runs at {stream['Tensorwell']} GB/s, and nginx sends a ready "
        f"file at {stream['nginx']} GB/s,",
        f"on {'the same machine' if same else measured_on('serving')}.",
    ]
    write("headline", "\n".join(lines))
