#!/usr/bin/env python3
"""Writes the Python package's copy of the engine's tables, which python_tables.c prints.

The copy is checked in, since the package installs without a compiler.
"""

import argparse
import json
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MODULE = ROOT / "client/python/src/tensorwell/_tables.py"

Row = dict[str, str]

TEMPLATE = '''\
"""The engine's tables. scripts/python_tables.py writes this file from the C source."""

from typing import NamedTuple


class DType(NamedTuple):
    size: int
    dlpack_code: int
    typestr: str  # as in the array interfaces, which have only "V" for the types of ml_dtypes
    lanes: int  # how many numbers an element holds


# fmt: off
MAX_LIST = {max_list}
DTYPES = {{
{dtypes}
}}
DIST_ALIASES = {{
{dist_aliases}
}}
KEY_ALIASES = {{
{key_aliases}
}}
# By role.
PARAMETERS = {{
{parameters}
}}
# Of the parameters that are not numbers.
SYNTAXES = {{
{syntaxes}
}}
# The generators that take no stream.
STREAMLESS = {{
{streamless}
}}
'''


def read_tables(program: Path) -> dict[str, list[Row]]:
    tables = defaultdict(list)
    for line in subprocess.check_output([program], text=True).splitlines():
        table, *cells = line.split("\t")
        tables[table].append(dict(cell.split("=", 1) for cell in cells))
    return tables


def wrapped(items: Iterable[str], first: str = "", last: str = ",") -> str:
    """The items of a literal, in lines that break only between items."""
    text = first + ", ".join(items).replace(": ", ":\0") + last
    lines = textwrap.wrap(text, 100 - 8, break_on_hyphens=False)
    indented = textwrap.indent(("\n    " if first else "\n").join(lines), "    ")
    return indented.replace("\0", " ")


def names(rows: Iterable[Row]) -> list[str]:
    return [json.dumps(row["name"]) for row in rows]


def aliases(rows: list[Row]) -> str:
    return wrapped(
        f'"{alias}": "{row["name"]}"' for row in rows for alias in row["aliases"].split()
    )


def render(tables: dict[str, list[Row]]) -> str:
    params = tables["params"]
    by_role = defaultdict(list)
    for row in params:
        by_role[row["role"]].append(row)
    dtype = '    "{name}": DType({size}, {dlpack_code}, "{npy}", {lanes}),'
    return TEMPLATE.format(
        max_list=tables["limits"][0]["max_list"],
        dtypes="\n".join(map(dtype.format_map, tables["dtypes"])),
        dist_aliases=aliases(tables["dists"]),
        key_aliases=aliases(tables["keys"]),
        parameters="\n".join(
            wrapped(names(rows), f'"{role}": {{', "},") for role, rows in by_role.items()
        ),
        syntaxes=wrapped(
            '"{name}": "{syntax}"'.format_map(row) for row in params if row["syntax"] != "number"
        ),
        streamless=wrapped(names(row for row in tables["generators"] if row["has_stream"] == "0")),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "quick")
    parser.add_argument("--check", action="store_true", help="build and write nothing")
    args = parser.parse_args()
    if not args.check:
        subprocess.run(["cmake", "--build", args.build, "--target", "python_tables"], check=True)
    text = render(read_tables(args.build / "tests" / "python_tables"))
    if not args.check:
        MODULE.write_text(text)
    elif MODULE.read_text() != text:
        sys.exit(f"{MODULE.name} is stale; run scripts/python_tables.py --build {args.build}")


if __name__ == "__main__":
    main()
