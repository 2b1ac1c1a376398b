"""The programs in examples/."""

import os
import re
import runpy
import subprocess
import sys

import installed
import pytest
from harness import PYTHON_PACKAGE, ROOT, TIMEOUT
from sharing import ShareDaemon

GEMM_CHECK = ROOT / "examples" / "gemm_check.py"
SHARED_BUFFER = ROOT / "examples" / "shared_buffer.c"


def shared_buffer(*arguments):
    command, env = [installed.build(SHARED_BUFFER), *arguments], installed.standin_driver()
    return subprocess.run(command, env=env, capture_output=True, timeout=TIMEOUT)


def test_gemm_check(daemon):
    env = {"PYTHONPATH": os.fspath(PYTHON_PACKAGE)}
    output = installed.run(sys.executable, GEMM_CHECK, daemon.url, env=env)
    assert output == "all 12288 elements are exact\n"


def test_gemm_check_finds_the_smallest_error(daemon, monkeypatch):
    main = runpy.run_path(GEMM_CHECK)["main"]
    correct = main.__globals__["gemm"]

    def faulty(a, b):
        c = correct(a, b)
        c.view("u4")[5, 7] ^= 1
        return c

    monkeypatch.setitem(main.__globals__, "gemm", faulty)
    monkeypatch.setattr(sys, "argv", ["gemm_check.py", daemon.url])
    with pytest.raises(SystemExit, match="^1 of 12288 elements differ"):
        main()


# For each example of a kernel's test: a fault to put in its kernel, and the results without and
# with that fault.
KERNEL_TESTS = {
    "test_attention": ("is_causal=True", "is_causal=False", "." * 9, "...FFFFFF"),
    "test_paged_attention": ("< lengths[", "<= lengths[", "." * 6, "F" * 6),
    "test_moe_routing": (
        "== expert)",
        "== expert); tokens, slots = tokens[:64], slots[:64]",
        "...",
        ".FF",
    ),
    "test_mxfp4_gemm": ("pairs & 15, pairs >> 4", "pairs >> 4, pairs & 15", "...", "FFF"),
}


@pytest.fixture(scope="module")
def kernel_results(tmp_path_factory):
    """By file. They run outside the checkout, as their user's would, and all in one process."""
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("examples")
    for name, (right, wrong, _, _) in KERNEL_TESTS.items():
        source = (ROOT / "examples" / f"{name}.py").read_text()
        (folder / f"{name}.py").write_text(source)
        (folder / f"{name}_faulty.py").write_text(source.replace(right, wrong))
    env = os.environ | {"PYTHONPATH": os.fspath(PYTHON_PACKAGE)}
    command = [sys.executable, "-m", "pytest", "--tb=no", "-W", "error::tensorwell.SpecWarning"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    return dict(re.findall(r"^(\w+)\.py (\S+)", done.stdout, re.MULTILINE))


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNEL_TESTS)
def test_a_kernels_test_passes_and_finds_a_fault(kernel_results, name):
    assert (kernel_results[name], kernel_results[f"{name}_faulty"]) == KERNEL_TESTS[name][2:]


@pytest.mark.parametrize("device", ["cpu", "cuda:0", "cuda:1"])
def test_shared_buffer(device):
    specs = "shape=300,500&dist=normal", "shape=300,500&seed=2", "shape=600000&dtype=e4m3"
    with ShareDaemon(device=device) as daemon:
        done = shared_buffer(daemon.socket, *specs)
        assert done.returncode == 0, done.stderr
        assert done.stdout == b"".join(daemon.get(spec).body for spec in specs)
        assert done.stderr.startswith(f"600000 bytes of float32 on {device}\n".encode())

        done = shared_buffer(daemon.socket, "shape=0", "shape=1")
        assert (done.returncode, done.stdout) == (1, b"")
        assert b"the spec has 4 bytes, but the buffer has 0" in done.stderr
        assert daemon.shared_bytes() == 0
