"""The tests of tensors and of the mode, under the oldest PyTorch that the manual names."""

import subprocess
import sys

from harness import ROOT

OLDEST = "torch==2.4.1"
TESTS = ["python_engine_torch", "python_mode", "python_verify", "pytest_plugin"]


def test_under_the_oldest_pytorch():
    folder = ROOT / "build" / "oldest-torch"  # kept, since it is some gigabytes
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    core = ROOT / "tests/requirements/core.txt"
    subprocess.run([python, "-m", "pip", "install", "-q", OLDEST, "-r", core], check=True)
    files = [f"tests/client/python/test_{name}.py" for name in TESTS]
    subprocess.run([python, "-m", "pytest", "-q", *files], cwd=ROOT, check=True)
