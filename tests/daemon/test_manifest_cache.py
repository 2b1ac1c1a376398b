"""The cache of resolved manifests. tests/proto/manifest/test_manifest_cost.py checks its costs."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import Daemon
from sharing import eventually
from wire import assert_problem, metric, open_stream

MAX_ENTRIES = 512
FILE_BYTES = 1000  # far more than the daemon reads from its own event descriptors


@pytest.fixture
def server(tmp_path):
    with Daemon("--device", "cpu", "--manifests", tmp_path) as running:
        yield running


def write(folder, name, **tensor):
    text = json.dumps({"tensors": {"a": {"shape": 1} | tensor}})
    (folder / f"{name}.json").write_text(text.ljust(FILE_BYTES))


def target(name):
    return f"/v1/checkpoints/{name}/model.safetensors"


def is_cached(server, name):
    """Whether a request for it reads no file."""

    def bytes_read():
        return int(Path(f"/proc/{server.process.pid}/io").read_text().split()[1])

    before = bytes_read()
    assert server.request("GET", target(name)).status == 200
    return bytes_read() - before < FILE_BYTES


def test_the_least_recently_used_folder_is_evicted(server, tmp_path):
    for name in *range(MAX_ENTRIES), "hot", "cold":
        write(tmp_path, name)
    for name in "cold", "hot":
        eventually(lambda name=name: is_cached(server, name), True)
    for name in range(MAX_ENTRIES):
        assert not is_cached(server, name)
        if name % 16 == 0:
            server.request("GET", target("hot"))
    assert is_cached(server, "hot") and not is_cached(server, "cold")


def test_a_reply_keeps_its_folder_through_an_edit(server, tmp_path):
    write(tmp_path, "m", shape=4 << 20, seed=1)
    before = server.request("GET", target("m")).content
    with open_stream(server, target("m")) as stream:
        write(tmp_path, "m", shape=4 << 20, seed=2)
        assert server.request("GET", target("m")).content != before
        assert stream.read() == before


def test_an_edit_beside_a_manifest_does_not_resolve_it_again(server, tmp_path):
    (tmp_path / "m").mkdir()
    tensors = {str(k): {"shape": 4096} for k in range(100_000)}
    (tmp_path / "m/manifest.json").write_text(json.dumps({"tensors": tensors}))
    resident = []
    with ExitStack() as downloads:
        for edit in range(8):
            (tmp_path / "m/config.json").write_text(str(edit))
            downloads.enter_context(
                open_stream(server, "/v1/hub/tensorwell/m/resolve/main/model.safetensors")
            )
            resident.append(int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]))
    assert max(resident) < 1.5 * resident[0]


def test_all_who_wait_for_a_broken_manifest_get_its_error(server, tmp_path):
    tensors = {str(k): {"shape": 1} for k in range(20_000)} | {"last": {"shape": -1}}
    (tmp_path / "m.json").write_text(json.dumps({"tensors": tensors}))
    with ThreadPoolExecutor(8) as pool:
        for reply in pool.map(lambda _: server.request("GET", target("m")), range(8)):
            assert_problem(reply, 400, "'last'")
    eventually(lambda: metric(server, "working_bytes"), 0)
    write(tmp_path, "m")
    assert server.request("GET", target("m")).status == 200
