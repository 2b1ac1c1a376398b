"""A daemon for each way of computing that this machine can run."""

from pathlib import Path

from harness import STANDIN_DAEMON, Daemon

NEEDED_FLAGS = {
    "scalar": [],
    "avx2": ["avx2", "fma"],
    "avx512": ["avx512dq", "avx512bw"],
    "neon": ["asimd"],
}
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
NATIVE_ISAS = [isa for isa, needed in NEEDED_FLAGS.items() if CPU_FLAGS.issuperset(needed)]
BACK_ENDS = [*NATIVE_ISAS, "cuda"]


def daemon_on(back_end):
    if back_end == "cuda":
        return Daemon("--device", "cuda", program=STANDIN_DAEMON)
    return Daemon("--device", "cpu", env={"TENSORWELL_CPU_ISA": back_end})
