"""libtensorwell's shared checkpoints, driven by programs/probe.c."""

import io

import pytest
from checkpoints import write_json
from installed import standin_driver
from sharing import ShareDaemon
from varied_checkpoint import MANIFEST, served_tensors

from clients import ARGUMENT, DENIED, OK, SPEC, probe, succeed


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    root = tmp_path_factory.mktemp("manifests")
    write_json(root / "varied.json", MANIFEST)
    write_json(root / "no-tensors.json", {"tensors": {}})
    return root


@pytest.fixture(scope="module")
def server(manifests):
    with ShareDaemon("--manifests", manifests, device="cuda") as daemon:
        yield daemon


def entries(data):
    """What the probe's `entries` wrote."""
    stream, found = io.BytesIO(data), []
    while line := stream.readline():
        name, dtype, size, *shape = line.decode().split()
        found.append((name, (dtype, tuple(map(int, shape)), stream.read(int(size)))))
    return found


@pytest.mark.parametrize(("device", "gpu"), [("cpu", -1), ("-", 0), ("cuda:0", 1)])
@pytest.mark.parametrize("name", ["varied", "no-tensors"])
def test_entries_are_the_files_tensors_by_name(server, name, device, gpu):
    steps = f"connect {server.socket}", f"share-checkpoint {name} {device} -", "entries", "release"
    data, last = succeed(*steps, env=standin_driver())
    assert entries(data) == sorted(served_tensors(server, name).items())
    assert (last.gpu, server.shared_bytes()) == (gpu, 0)


def test_a_write_stays_in_its_own_mapping(server):
    share = "share-checkpoint varied cpu -"
    steps = f"connect {server.socket}", share, "swap", share, "clear large", "entries"
    data, _ = succeed(*steps, "swap", "entries")
    expected = served_tensors(server, "varied")
    dtype, shape, large = expected["large"]
    written = expected | {"large": (dtype, shape, bytes(len(large)))}
    assert entries(data) == sorted(written.items()) + sorted(expected.items())


def test_errors(manifests):
    expected = {
        "share-checkpoint - - secret": (ARGUMENT, "NULL"),
        "share-checkpoint varied - -": (DENIED, "token"),
        "share-checkpoint absent - secret": (SPEC, "no manifest absent.json"),
        "share-checkpoint varied - secret": (OK, ""),
        "refill shape=4": (SPEC, "cannot be refilled"),
    }
    with ShareDaemon("--manifests", manifests, env={"TENSORWELL_TOKEN": "secret"}) as daemon:
        _, results = probe(f"connect {daemon.socket}", *expected)
    for got, (status, words) in zip(results[1:], expected.values(), strict=True):
        assert got.status == status and words in got.message
