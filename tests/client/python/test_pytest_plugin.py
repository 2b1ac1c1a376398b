"""`pytest --tensorwell`, on a small suite of its own."""

import re
import subprocess
import sys

import pytest
from exporters import environment
from harness import TIMEOUT

import tensorwell

SUITE = """
import pytest, torch

AT_IMPORT = torch.rand(2)

@pytest.fixture(scope="module")
def shared(request):
    return torch.randint(1000, (3,))

@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shared", [1, 2], indirect=True)
def test_first(shared):
    torch.multinomial(torch.rand(9), 1)

@pytest.mark.parametrize("shared", [2], indirect=True)
def test_second(shared):
    x = torch.randn(4)
    [torch.rand(1) for _ in range(99)]
    assert not x.tolist()
"""


def run_pytest(folder, *options, suite=SUITE):
    (folder / "test_suite.py").write_text(suite)
    (folder / "pytest.ini").write_text("[pytest]\n")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tensorwell_pytest", "-vv", *options],
        env=environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    return done.stdout + done.stderr


def inputs_in(report):
    return re.findall(r"^test_suite.py:\d+: (.*)\n    (/v1/tensor\S+)$", report, re.MULTILINE)


def test_the_idle_plugin_imports_nothing(tmp_path):
    suite = "import sys\ndef test(): assert not {'numpy', 'torch', 'tensorwell'} & set(sys.modules)"
    assert "1 passed" in run_pytest(tmp_path, suite=suite)


@pytest.mark.slow
def test_a_failure_lists_inputs_that_do_not_depend_on_other_tests(tmp_path):
    pytest.importorskip("torch")
    report = run_pytest(tmp_path, "--tensorwell")
    assert "1 failed, 2 passed, 1 warning" in report and "(95 earlier calls)" in report
    calls, urls = zip(*inputs_in(report), strict=True)
    assert calls == (
        "AT_IMPORT = torch.rand(2)",
        "return torch.randint(1000, (3,))",
        "x = torch.randn(4)",
    )
    assert f"assert not {tensorwell.tensor(urls[-1]).tolist()}" in report
    assert urls[-1].endswith("&seed=0&stream=5605912995233373709&format=raw")  # pinned

    options = "--tensorwell-seed", "7", "--tensorwell-randn", "dist=student_t&df=3"
    alone = [url for _, url in inputs_in(run_pytest(tmp_path, "-k", "second", *options))]
    assert alone[:2] == [tensorwell.url(url, seed=7) for url in urls[:2]]
    assert alone[2] == tensorwell.url(urls[2], seed=7, dist="student_t", df=3)
