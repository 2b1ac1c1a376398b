#!/usr/bin/env python3
"""Writes the Python package's copy of the engine's tables, which python_tables.c prints, and
the types of its calls' keys.

Both are checked in, since the package installs without a compiler.
"""

import argparse
import json
import keyword
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "client/python/src/tensorwell"

Row = dict[str, str]

TABLES = '''\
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
KEY_HELP = {{
{key_help}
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

KEYS = '''\
"""The types of a spec's keys. scripts/python_tables.py writes this file from the C source."""

from typing import Literal, TypedDict

from ._keywords import Bytes, Device, DTypeObject, Number, Numbers, Slices

# fmt: off
{literals}
# fmt: on
# As in NumPy, any text passes for a dtype, and the names are for an editor to offer.
DType = DTypeName | str | DTypeObject


class Keys(TypedDict, total=False):
    """The keys of a spec, as in `tensorwell.tensor(shape, **keys)`.

    It lacks `shape`, `device` and `order`, which some calls take apart or refuse.
    """

{common}


class KeysWithDevice(Keys, total=False):
{device}


class KeysWithOrder(Keys, total=False):
{order}


class ArrayKeys(KeysWithDevice, KeysWithOrder, total=False):
    pass


class RefillKeys(ArrayKeys, total=False):
{shape}
'''

# What _spec.py encodes. A parameter that is not named here has the type of its syntax.
KEY_TYPES = {
    "shape": "Numbers",
    "dtype": "DType",
    "dist": "Dist",
    "seed": "Number",
    "stream": "Number",
    "name": "str",
    "seed_bytes": "Bytes",
    "generator": "Generator",
    "slice": "Slices",
    "order": 'Literal["C", "F"]',
    "device": "Device",
    "gpu": "str | int",
    "scale_dtype": "DType",
}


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


def spellings(row: Row) -> list[str]:
    return [row["name"], *row.get("aliases", "").split()]


def word_lists(tables: dict[str, list[Row]]) -> dict[str, list[str]]:
    """By the name of their type."""
    lists = {
        name: [word for row in tables[table] for word in spellings(row)]
        for name, table in (("Dist", "dists"), ("Generator", "generators"), ("DTypeName", "dtypes"))
    }
    lists["Dist"].append("randint")  # this and "none" are known only to the parser
    for row in tables["params"]:
        if row["syntax"] == "word" and row["name"] not in KEY_TYPES:
            none = ["none"] if row["role"] == "overlay" else []
            lists[parameter_type(row)] = row["words"].split() + none
    return lists


def parameter_type(row: Row) -> str:
    if row["syntax"] == "word":
        return row["name"].title().replace("_", "")
    return "Number" if row["syntax"] in ("number", "truth") else "Numbers"


def fields(row: Row, annotation: str) -> str:
    """A key and its aliases in a TypedDict. An editor shows the docstring under each."""
    return "\n".join(
        f'    {name}: {annotation} | None\n    """{row["help"]}"""'
        for name in spellings(row)
        if not keyword.iskeyword(name)
    )


def render_keys(tables: dict[str, list[Row]]) -> str:
    types = {row["name"]: parameter_type(row) for row in tables["params"]} | KEY_TYPES
    rows = (row for row in tables["keys"] if row["name"] != "format")  # an array is always raw
    keys = {row["name"]: fields(row, types[row["name"]]) for row in rows}
    apart = {name: keys.pop(name) for name in ("shape", "device", "order")}
    return KEYS.format(
        literals="\n".join(
            f"{name} = Literal[\n{wrapped(map(json.dumps, words))}\n]"
            for name, words in word_lists(tables).items()
        ),
        common="\n".join(keys.values()),
        **apart,
    )


def render_tables(tables: dict[str, list[Row]]) -> str:
    params = tables["params"]
    by_role = defaultdict(list)
    for row in params:
        by_role[row["role"]].append(row)
    dtype = '    "{name}": DType({size}, {dlpack_code}, "{npy}", {lanes}),'
    return TABLES.format(
        max_list=tables["limits"][0]["max_list"],
        dtypes="\n".join(map(dtype.format_map, tables["dtypes"])),
        dist_aliases=aliases(tables["dists"]),
        key_aliases=aliases(tables["keys"]),
        key_help="\n".join(map('    "{name}": "{help}",'.format_map, tables["keys"])),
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
    tables = read_tables(args.build / "tests" / "python_tables")
    for name, text in ("_tables.py", render_tables(tables)), ("_keys.py", render_keys(tables)):
        if not args.check:
            (PACKAGE / name).write_text(text)
        elif (PACKAGE / name).read_text() != text:
            sys.exit(f"{name} is stale; run scripts/python_tables.py --build {args.build}")


if __name__ == "__main__":
    main()
