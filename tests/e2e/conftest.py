import pytest
from harness import STANDIN_DAEMON, Daemon


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--device", "cpu") as running:
        yield running


@pytest.fixture(scope="module")
def standin():
    """A daemon whose every fill goes to the stand-in CUDA runtime."""
    with Daemon("--device", "cuda", program=STANDIN_DAEMON) as running:
        yield running
