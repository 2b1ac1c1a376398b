"""Runs the benchmarks named, or all, prints their tables, and writes excerpts into the manual.

It ends with a summary of the targets. The exit status is 1 if a section failed. A missed speed
is no failure, since that depends on the machine.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import one_core
import pages
from excerpts import EXCERPTS, WHOLE
from results import CHECKS_VARIABLE, EXIT_MISSED, Check
from servers import BUILD, ROOT
from timing import describe_machine


def script(name: str, *arguments: str) -> list[str]:
    return [sys.executable, str(ROOT / "bench" / f"{name}.py"), *arguments]


SECTIONS = {
    "fill": script("fill", "--chart", str(ROOT / "docs" / "speed.svg")),
    **{name: script("one_core", name) for name in one_core.TABLES},
    "serving": script("serving"),
    "s3": script("s3"),
    "models": script("models"),
    "datasets": script("datasets"),
    "clients": script("clients"),
    "cluster": script("cluster"),
    "folders": script("folders"),
    "mount": script("mount"),
    "soak": script("soak"),
    "gpu": [str(ROOT / "scripts" / "gpu-check"), "--rates"],
    "instructions": script("instructions"),
    "sweep": [str(BUILD / "bench" / "sweep")],
}
UNTIMED = {"instructions", "sweep"}  # their figures are the same on any machine, however busy


@dataclass
class Outcome:
    section: str
    seconds: float = 0
    table: str = ""  # empty unless it is complete
    checks: list[Check] = field(default_factory=list)
    skipped: str = ""  # why
    failure: str = ""

    def line(self) -> str:
        if self.skipped:
            return f"{self.section}: skipped, {self.skipped}"
        if self.failure:
            return f"{self.section}: FAILED after {self.seconds:.0f} s, {self.failure}"
        return f"{self.section}: {self.seconds:.0f} s"


def why_skipped(section: str) -> str:
    if section == "gpu" and not Path("/dev/nvidiactl").exists():
        return "for want of a GPU"
    if section in ("gpu", "instructions") and shutil.which("nvcc") is None:
        return "for want of nvcc"
    return ""


def run(section: str) -> Outcome:
    outcome = Outcome(section, skipped=why_skipped(section))
    if outcome.skipped:
        return outcome
    start = time.monotonic()
    with tempfile.NamedTemporaryFile("r") as checks:
        environment = os.environ | {CHECKS_VARIABLE: checks.name}
        try:
            done = subprocess.run(
                SECTIONS[section], stdout=subprocess.PIPE, text=True, env=environment
            )
        except OSError as error:
            return Outcome(section, failure=str(error))
        outcome.checks = [Check(**json.loads(line)) for line in checks]
    outcome.seconds = time.monotonic() - start
    print(done.stdout, flush=True)
    if done.returncode in (0, EXIT_MISSED):
        outcome.table = done.stdout
    if done.returncode != 0:
        outcome.failure = f"with exit status {done.returncode}"
    return outcome


def publish(outcome: Outcome, machine: str) -> None:
    """Of a section that is neither in EXCERPTS nor in WHOLE, only the count of targets met."""
    section = outcome.section
    if outcome.table:
        try:
            if section in EXCERPTS:
                pages.write(section, EXCERPTS[section].of(outcome.table))
            elif section in WHOLE:
                pages.write(section, outcome.table)
            pages.credit_machine(section, machine, outcome.checks)
            if section in ("fill", "serving"):
                pages.write_headline()
        except (LookupError, ValueError) as error:
            outcome.failure = f"in writing the pages: {error!r}"
    print(f"{outcome.line()}\n", flush=True)


def print_summary(outcomes: list[Outcome], seconds: float) -> None:
    """The misses come last, where a terminal still shows them."""
    checks = [(outcome.section, check) for outcome in outcomes for check in outcome.checks]
    for section, check in sorted(checks, key=lambda pair: not pair[1].met):
        print(f"{section:13}{check.line()}")
    print()
    for outcome in outcomes:
        print(outcome.line())
    met = sum(check.met for _, check in checks)
    failed = sum(bool(outcome.failure) for outcome in outcomes)
    print(f"\nTargets met: {met} of {len(checks)}. Sections failed: {failed}. {seconds:.0f} s.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS))
    sections = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    machine, start = describe_machine(), time.monotonic()
    outcomes: list[Outcome] = []
    try:
        for section in sections:
            if section not in UNTIMED:
                outcomes.append(run(section))
                publish(outcomes[-1], machine)
        with ThreadPoolExecutor() as pool:
            for outcome in pool.map(run, [each for each in sections if each in UNTIMED]):
                outcomes.append(outcome)
                publish(outcome, "any machine")
    finally:
        print_summary(outcomes, time.monotonic() - start)
    return 1 if any(outcome.failure for outcome in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main())
