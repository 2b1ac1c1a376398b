"""Fills of GPU memory from Python, on the stand-in CUDA runtime."""

from exporters import run_python
from harness import PROGRAMS, STANDIN_PYTHON_PACKAGE


def test_on_the_standin():
    """The program runs all its checks, since opening the stand-in's GPUs takes a second."""
    program = PROGRAMS / "standin_fills.py"
    assert run_python(program, package=STANDIN_PYTHON_PACKAGE, STANDIN_STAYS_OPEN="1") == "passed\n"
