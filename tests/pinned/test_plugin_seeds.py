"""What `pytest --tensorwell` draws at each kind of place in a suite.

A line of plugin.txt is a digest and a place. The ids in SUITE are its seeds, so they never change.
"""

import subprocess
import sys

import pytest
from digests import pinned
from exporters import environment
from harness import TIMEOUT

SUITE = """
import hashlib, pytest, torch

def draw(place):
    with open("drawn.txt", "a") as drawn:
        print(hashlib.sha256(torch.randn(99).numpy().tobytes()).hexdigest(), place, file=drawn)

draw("import")

@pytest.fixture(scope="session")
def of_session():
    draw("session-fixture")

@pytest.fixture(scope="module", params=["text", 2.5, None])
def of_module(request):
    draw(f"module-fixture[{request.param}]")

@pytest.fixture(scope="class")
def of_class():
    draw("class-fixture")

@pytest.fixture
def of_test():
    draw("test-fixture")

def test_plain():
    draw("test")

def test_parameters(request, of_module):
    draw(request.node.name)

class TestClass:
    def test_fixtures(self, of_session, of_class, of_test):
        draw("test-after-its-fixtures")
"""


def test_the_plugins_seeds(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "test_größe.py").write_text(SUITE)
    subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tensorwell_pytest", "--tensorwell"],
        env=environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        cwd=tmp_path,
        check=True,
        timeout=TIMEOUT,
    )
    drawn = [line.split() for line in (tmp_path / "drawn.txt").read_text().splitlines()]
    assert sorted(drawn) == sorted(pinned("plugin.txt"))
