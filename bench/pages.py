"""The blocks of the README and docs/ that hold measured figures.

A block is what stands between `<!-- NAME -->` and `<!-- end -->`.
"""

from __future__ import annotations

import re
from pathlib import Path

from results import format_row, read_table
from servers import ROOT

HEADLINE_FILLS = {  # the README's names for rows of the block `fill`
    "uniform": "float32 uniform",
    "normal": "float32 normal",
    "bfloat16 normal": "bfloat16 normal",
}
HEADLINE_STREAM = "one stream of uniform, GB/s"  # a row of the block `serving`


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


def credit_machine(section: str, machine: str) -> None:
    """Moves the section to that machine's row of the block `machine`. The others stay put."""
    sections = {
        name: [each for each in row["tables"].split(", ") if each != f"`{section}`"]
        for name, row in read_table(read("machine")).items()
    }
    sections.setdefault(machine, []).append(f"`{section}`")
    rows = [format_row(name, ", ".join(sorted(own))) for name, own in sections.items() if own]
    write("machine", "\n".join(["| measured on | tables |", "|---|---|", *rows]))


def write_headline() -> None:
    """From the published tables, so that it agrees with them whichever were measured last."""
    fills, stream = read_table(read("fill")), read_table(read("serving"))[HEADLINE_STREAM]
    lines = ["| | Tensorwell | fastest peer | fastest Philox peer |", "|---|--:|---|---|"]
    for name, label in HEADLINE_FILLS.items():
        cells = [fills[name][key] for key in ("in process", "fastest peer", "fastest Philox peer")]
        lines.append(format_row(f"{label} on one core, 10^9 elements/s", *cells))
    nginx = f"{stream['nginx']} nginx, sending a ready file"
    lines.append(format_row("one HTTP stream of uniform, GB/s", stream["Tensorwell"], nginx, ""))
    write("headline", "\n".join(lines))
