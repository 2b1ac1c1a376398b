"""Counts the sm_90 instructions that our CUDA kernels and cuRAND's loops execute, under emulation.

It needs nvcc, but no GPU. docs/emulation.md has the method.
"""

import subprocess

from results import Table, check, read_table
from servers import ROOT

MOST = {"float32 normal": 140, "bfloat16 normal": 295, "bfloat16 uniform": 160}
MOST_OVER_BFLOAT16 = {"float16 normal": 1.1, "float8_e4m3fn normal": 2.2, "float8_e5m2 normal": 2.2}


def check_targets(table: Table) -> None:
    counts = {name: float(row["all"]) for name, row in table.items()}
    for name, most in MOST.items():
        check(f"{name}, instructions per 16 bytes", counts[name], "at most", most)
    for name, most_times in MOST_OVER_BFLOAT16.items():
        ratio = counts[name] / counts["bfloat16 normal"]
        check(f"{name}, over bfloat16 normal", ratio, "at most", most_times)
    for name, row in table.items():
        if row["over contiguous"]:
            check(f"{name}, over contiguous", float(row["over contiguous"]), "at most", 1.3)
        if row["cuRAND's loop"]:
            ratio = float(row["loop alone"]) / float(row["cuRAND's loop"])
            check(f"{name}, its loop over cuRAND's", ratio, "under", 1)


def main() -> None:
    table = subprocess.check_output([ROOT / "scripts" / "gpu-emulate", "--counts"], text=True)
    print(table, end="")
    check_targets(read_table(table))


if __name__ == "__main__":
    main()
