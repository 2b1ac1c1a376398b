"""Fills of GPU memory from Python, on the stand-in CUDA runtime."""

import pytest
from exporters import run_python
from harness import PROGRAMS, STANDIN_PYTHON_PACKAGE


@pytest.mark.parametrize(
    "check",
    [
        "a_fill_is_queued_on_the_frameworks_stream",
        "a_fill_waits_if_the_framework_names_no_stream",
        "a_sequence_is_filled_too",
        "a_quantised_part_is_filled_too",
        "cupy_is_asked_for_the_stream_of_the_arrays_gpu",
        "cupys_negative_strides_are_understood",
        "another_device_than_the_arrays_is_refused",
        "a_gpu_is_touched_only_when_it_is_asked_for",
    ],
)
def test_on_the_standin(check):
    program = PROGRAMS / "standin_fills.py"
    printed = run_python(program, check, package=STANDIN_PYTHON_PACKAGE, STANDIN_STAYS_OPEN="1")
    assert printed == "passed\n"
