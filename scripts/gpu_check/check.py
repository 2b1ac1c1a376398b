"""Checks the CUDA back end on this host's GPU, and then measures it.

Progress goes to standard error, and a Markdown table of speeds to standard output.
It exits with 0 if nothing failed, with 1 if something did, and with 77 on a host without a GPU.

Run it as root, on an idle GPU in the default compute mode. PYTHON names the interpreter (python3,
3.10 or later). A check is skipped if it lacks root, compute-sanitizer, NumPy, pytest, PyTorch, CuPy
or cuRAND. cuRAND is the file that TENSORWELL_CURAND names, else the interpreter's, else the
system's.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import host
from steps import Outcome, Step, run_together

ROOT = Path(__file__).resolve().parents[2]
EXIT_SKIP = 77
CHECKS_SHARE = 0.7  # of the time, so that a check that hangs does not cost the table too
SPARE_SECONDS = 5  # of the time limit, for starting and for clearing up


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-check",
        description=__doc__,
        epilog="scripts/gpu-check --emulated [ARGS] runs nvcc's output on the CPU, with no GPU.",
        allow_abbrev=False,
    )
    parser.add_argument("--rates", action="store_true", help="only measure")
    parser.add_argument(
        "--rehearse", action="store_true", help="run on the tests' stand-in for CUDA, with no GPU"
    )
    parser.add_argument(
        "--time-limit", type=int, default=300, metavar="SECONDS", help="for all the steps (300)"
    )
    return parser.parse_args()


def is_current(bundle: Path) -> bool:
    """Whether it was built from this checkout's sources."""
    check: list[str | Path] = ["sha256sum", "--check", bundle / "sources.sha256"]
    return subprocess.run(check, cwd=ROOT, capture_output=True).returncode == 0


def make_bundle(*arguments: str | Path) -> None:
    if subprocess.run([ROOT / "scripts/gpu-bundle", *arguments], stdout=sys.stderr).returncode:
        sys.exit("FAILED: no bundle could be built here; copy one from scripts/gpu-bundle")


def without(*modules: str) -> str:
    """Why a step that needs these cannot run, or nothing."""
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    if not missing:
        return ""
    return f"{sys.executable} has no {' or '.join(missing)}; set PYTHON to one that has"


def sanitizer_step(tool: str, bundle: Path, rehearsal: bool) -> Step:
    """On the program itself, since the sanitizer would attach to a wrapper's shell."""
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    cannot_run = ""
    if rehearsal:
        cannot_run = "it needs a real GPU"
    elif not program:
        cannot_run = "it is not installed"
    options = ["--tool", tool, "--error-exitcode", "1"]
    return Step(
        title=f"compute-sanitizer {tool}",
        command=[str(program), *options, bundle / "libexec/test_kernels", "--small"],
        env={"LD_LIBRARY_PATH": library_path(bundle / "lib")},
        cannot_run=cannot_run,
        unsupported="Device not supported",
    )


def library_path(first: Path) -> str:
    return ":".join(filter(None, [str(first), os.environ.get("LD_LIBRARY_PATH")]))


def pytest_step(title: str, name: str, bundle: Path) -> Step:
    options = ["-q", "-rsfE", "--tb=short", "-p", "no:cacheprovider"]
    options += ["--confcutdir", str(ROOT / "tests/gpu")]  # tests/conftest.py needs a build
    # The bundle's copy of the package comes first, since the checkout's has no extension.
    folders = [bundle / "python", ROOT / "client/python/src", ROOT / "tests/support"]
    options += ["-o", f"pythonpath={shlex.join(map(str, folders))}"]
    return Step(
        title=title,
        command=[sys.executable, "-m", "pytest", *options, ROOT / "tests/gpu" / name],
        env={"TENSORWELL_BIN": str(bundle / "bin"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        cannot_run=without("numpy", "pytest"),
        unsupported="every test was skipped",
    )


def checks(bundle: Path, rehearsal: bool) -> list[Step]:
    kernels: list[str | Path] = [bundle / "bin/test_kernels"]
    if rehearsal:
        kernels.append("--small")
    fills = pytest_step("Fills in the caller's process", "test_fills.py", bundle)
    if rehearsal:
        fills.env["STANDIN_STAYS_OPEN"] = "1"  # Python never closes its engine
    return [
        Step(title="Every kind, against the CPU", command=kernels),
        sanitizer_step("memcheck", bundle, rehearsal),
        sanitizer_step("initcheck", bundle, rehearsal),
        pytest_step("Pinned digests, HTTP, cuRAND and PyTorch", "test_peers.py", bundle),
        fills,
        pytest_step("PyTorch's random calls under the mode", "test_mode.py", bundle),
        pytest_step("CUDA IPC", "test_ipc.py", bundle),
        pytest_step("CUDA IPC between two users", "test_users.py", bundle),
        pytest_step("A shared checkpoint", "test_checkpoint_ipc.py", bundle),
    ]


def run(steps: list[Step], deadline: float) -> list[Outcome]:
    """Shows all the output of a failure, and otherwise only what was left out."""
    outcomes = []
    for outcome in run_together(steps, deadline):
        say(f"{outcome.verdict}: {outcome.title} ({outcome.note})")
        for line in outcome.output.splitlines():
            if outcome.verdict == "FAILED" or "SKIPPED" in line:
                say(f"    {line}")
        outcomes.append(outcome)
    return outcomes


def check_and_measure(bundle: Path, table: Path, arguments: argparse.Namespace) -> list[Outcome]:
    start, seconds = time.monotonic(), arguments.time_limit - SPARE_SECONDS
    # The program's own message names the cause: an old driver, or one that is not ready.
    driver = Step(
        title="The driver",
        command=[bundle / "bin/tensorwell", "get", "shape=1", "device=cuda:0", "format=json"],
    )
    outcomes = run([driver], start + seconds)
    if outcomes[0].verdict == "FAILED":
        return outcomes
    if not arguments.rates:
        outcomes += run(checks(bundle, arguments.rehearse), start + CHECKS_SHARE * seconds)

    measure: list[str | Path] = [sys.executable, ROOT / "bench/gpu_table.py", bundle, table]
    if arguments.rehearse:
        measure.append("--rehearsal")
    speeds = Step(title="Speeds", command=measure, cannot_run=without("numpy"))
    return outcomes + run([speeds], start + seconds)


def main() -> int:
    arguments = parse_arguments()
    if not arguments.rehearse and not host.has_gpu(Path("/")):
        say("skipped: this host has no NVIDIA GPU")
        return EXIT_SKIP
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the steps are stopped
    os.environ.update(host.curand_setting())

    with tempfile.TemporaryDirectory() as scratch:
        packed, bundle, table = ROOT / "bundle", Path(scratch, "bundle"), Path(scratch, "table.md")
        if arguments.rehearse:
            say("A rehearsal on the stand-in for CUDA: it says nothing about a GPU.")
            packed = Path(scratch, "packed")
            make_bundle("--standin", packed)
            os.environ["LD_LIBRARY_PATH"] = library_path(bundle / "driver")
        elif not is_current(packed):
            say("bundle/ is missing, or was built from other sources: building it.")
            make_bundle("--host")
        shutil.unpack_archive(packed / "files.tar.xz", bundle)
        counts = Counter(each.verdict for each in check_and_measure(bundle, table, arguments))
        say(f"{counts['passed']} passed, {counts['FAILED']} failed, {counts['skipped']} skipped\n")
        if table.exists():
            print(table.read_text(), end="")
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
