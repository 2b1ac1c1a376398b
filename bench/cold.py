"""One pinned core filling 1 GiB, which no cache holds, as a Markdown table.

`tensorwell bench` gives the best of at least three fills of one buffer. The first maps its pages.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

from options import benchmark_parser
from results import check, print_row
from timing import fill_rates, in_turns, instruction_sets, pin_to_one_core

BYTES = 1 << 30
WORK = {  # the keys, and an element's bytes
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
HEADING = """\
| fill of 1 GiB | instructions | 10^9 elements/s | GB/s | over bits, in bytes |
|---|---|--:|--:|--:|"""


def gigabytes_per_s(build: Path, work: str, isa: str) -> float:
    keys, size = WORK[work]
    flags = "--threads=1", f"--cpu-isa={isa}"
    return fill_rates(build, f"shape={BYTES // size}", *keys.split(), *flags)[0]


def main() -> None:
    arguments = benchmark_parser(__doc__, rounds=2).parse_args()
    pin_to_one_core()
    print(HEADING)
    for isa in instruction_sets():
        trials = [partial(gigabytes_per_s, arguments.build, work, isa) for work in WORK]
        rates = dict(zip(WORK, map(max, in_turns(arguments.rounds, *trials)), strict=True))
        for work, (_, size) in WORK.items():
            rate = rates[work]
            print_row(work, isa, f"{rate / size:.2f}", f"{rate:.2f}", f"{rate / rates['bits']:.2f}")
        ratio = rates["float32 uniform"] / rates["bits"]
        check(f"float32 uniform, {isa}, over bits", ratio, "at least", 0.8)


if __name__ == "__main__":
    main()
