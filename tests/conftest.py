import contextlib
import sys

import pytest
from back_ends import BACK_ENDS, daemon_on
from harness import PYTHON_PACKAGE, STANDIN_DAEMON, Daemon

# Ahead of client/python/src, which has no extension.
sys.path.insert(0, str(PYTHON_PACKAGE))


def pytest_collection_modifyitems(items):
    """A module's tests go to one worker, so that its fixtures are set up once."""
    for item in items:
        if not item.get_closest_marker("spread"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--device", "cpu") as running:
        yield running


@pytest.fixture(scope="module")
def standin():
    """A daemon whose every fill goes to the stand-in CUDA runtime."""
    with Daemon("--device", "cuda", program=STANDIN_DAEMON) as running:
        yield running


@pytest.fixture(scope="module")
def back_ends():
    """A daemon on each back end that this machine can run, by name."""
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(daemon_on(name)) for name in BACK_ENDS}
