import pytest
from harness import STANDIN_DAEMON
from served_datasets import Served, serving, write_declared


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    write_declared(folder)
    return folder


@pytest.fixture(scope="module")
def daemon(folder):
    with serving(folder, "--device=cpu", "--threads=3") as running:
        yield running


@pytest.fixture(scope="module")
def standin(folder):
    with serving(folder, "--device=cuda", program=STANDIN_DAEMON) as running:
        yield running


@pytest.fixture
def served(daemon, request):
    return Served(daemon, request.param)
