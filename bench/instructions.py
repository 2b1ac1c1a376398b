"""Counts the sm_90 instructions that our CUDA kernels and cuRAND's loops execute, under emulation.

It needs nvcc, but no GPU. tests/emulation/emulate/counts.py has the method.
"""

import subprocess

from results import Table, check, read_table
from servers import ROOT

MOST = {
    "float32 normal": 140,
    "bfloat16 normal": 295,
    "bfloat16 uniform": 160,
    "bfloat16 normal, `sparsity=0.5`": 550,
    "bfloat16 normal, `sparsity=2:4`": 550,
    "bfloat16 normal, `triangle=lower`": 350,
    "bfloat16 normal, `triangle=upper`": 350,
    "bfloat16 normal, `mxfp8`": 650,
    "bfloat16 normal, `fp8`, 128x128": 900,
    "bfloat16 normal, `mxfp4`": 1650,
    "bfloat16 normal, `nvfp4`": 2000,
    "bfloat16 normal, `int4`": 2000,
}
MOST_OVER_PLAIN = {
    "float32 uniform, column shard": 1.3,
    "float32 normal, column shard": 1.3,
    "bfloat16 normal, column shard": 1.3,
    "bfloat16 normal, padded rows": 1.15,
    "bfloat16 normal, unaligned shard": 2,
    "bfloat16 normal, unaligned address": 2,
}
MOST_OVER_BFLOAT16 = {"float16 normal": 1.1, "float8_e4m3fn normal": 2.2, "float8_e5m2 normal": 2.2}


def check_targets(table: Table) -> None:
    counts = {name: float(row["all"]) for name, row in table.items()}
    for name, most in MOST.items():
        check(f"{name}, instructions per 16 bytes", counts[name], "at most", most)
    for name, most_times in MOST_OVER_BFLOAT16.items():
        ratio = counts[name] / counts["bfloat16 normal"]
        check(f"{name}, over bfloat16 normal", ratio, "at most", most_times)
    for name, most_times in MOST_OVER_PLAIN.items():
        check(f"{name}, over plain", float(table[name]["over plain"]), "at most", most_times)
    for name, row in table.items():
        if row["cuRAND's loop"]:
            ratio = float(row["loop alone"]) / float(row["cuRAND's loop"])
            check(f"{name}, its loop over cuRAND's", ratio, "under", 1)


def main() -> None:
    table = subprocess.check_output([ROOT / "scripts" / "gpu-emulate", "--counts"], text=True)
    print(table, end="")
    check_targets(read_table(table))


if __name__ == "__main__":
    main()
