"""The two checkpoint routes: methods, limits, ranges, conditions and names."""

import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from checkpoints import (
    LLAMA,
    MIXED,
    build,
    cli,
    named,
    need_generator,
    peak_memory,
    post,
    split_header,
    write_json,
)
from harness import STANDIN_DAEMON, Daemon
from specs import assert_problem


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "manifests"
    folder.mkdir()
    shutil.copy(LLAMA, folder)
    write_json(folder / "mixed.json", MIXED)
    return folder


@pytest.fixture(scope="module")
def daemon(folder):
    with Daemon("--device", "cpu", "--manifests", folder) as running:
        yield running


def test_methods_and_queries(daemon):
    assert_problem(daemon.request("GET", "/v1/checkpoint"), 405)
    assert_problem(named(daemon, "mixed", method="POST"), 405)
    assert_problem(daemon.request("POST", "/v1/checkpoint?seed=1", json.dumps(MIXED)), 400)
    assert_problem(daemon.request("GET", "/v1/checkpoints/mixed/model.safetensors?seed=1"), 400)


def test_the_response_limit_spares_head_and_ranges(daemon, folder):
    flags = "--device", "cpu", "--manifests", folder, "--max-response-bytes", 1000
    want = named(daemon, "llama-tiny").content
    with Daemon(*flags) as limited:
        assert_problem(named(limited, "llama-tiny"), 400)
        assert_problem(post(limited, LLAMA.read_bytes()), 400)
        head = named(limited, "llama-tiny", method="HEAD")
        assert int(head.headers["Content-Length"]) == len(want)
        assert named(limited, "llama-tiny", {"Range": "bytes=-1000"}).content == want[-1000:]


def test_a_checkpoint_streams_in_bounded_memory():
    tensors = dict.fromkeys("abcd", {"shape": 1 << 28, "dtype": "uint8", "dist": "constant"})
    with Daemon("--device", "cpu", "--threads", 2) as daemon, closing(daemon.connect()) as link:
        before, buffer = peak_memory(daemon.process), bytearray(1 << 20)
        link.request("POST", "/v1/checkpoint", json.dumps({"tensors": tensors}))
        response = link.getresponse()
        assert sum(iter(lambda: response.readinto(buffer), 0)) > 1 << 30
        assert peak_memory(daemon.process) - before < 64 << 20


# The named route.


def test_a_range_can_start_and_end_at_any_byte(daemon):
    file = named(daemon, "mixed").content
    size, start = len(file), split_header(file)[1]
    ranges = [(first, last) for first in range(start - 3, size) for last in range(first, size)]
    ranges += [(first, size - 1) for first in range(start)]
    with closing(daemon.connect()) as connection:
        for first, last in ranges:
            headers = {"Range": f"bytes={first}-{last}"}
            connection.request("GET", "/v1/checkpoints/mixed/model.safetensors", headers=headers)
            response = connection.getresponse()
            assert (response.status, response.read()) == (206, file[first : last + 1])
            assert response.headers["Content-Range"] == f"bytes {first}-{last}/{size}"


def test_ranges_across_large_tensors_on_a_gpu(daemon, folder):
    file, rng = named(daemon, "llama-tiny").content, random.Random(66)
    with Daemon("--device", "cuda", "--manifests", folder, program=STANDIN_DAEMON) as gpu:
        for _ in range(12):
            first, last = sorted(rng.sample(range(len(file)), 2))
            reply = named(gpu, "llama-tiny", {"Range": f"bytes={first}-{last}"})
            assert reply.body == file[first : last + 1]


def test_the_end_of_a_petabyte_checkpoint(daemon, folder):
    spec = {"shape": [1 << 24, 1 << 23], "dist": "normal"}
    write_json(folder / "huge.json", {"defaults": spec, "tensors": {"a": {}, "b": {}}})
    assert int(named(daemon, "huge", method="HEAD").headers["Content-Length"]) > 1 << 50
    want = daemon.get({**spec, "name": "b", "slice": "-1,-9:"}).content
    assert named(daemon, "huge", {"Range": "bytes=-33"}).content == want[-33:]


@pytest.mark.parametrize("generator", ["curand-xorwow", "curand-mtgp32"])
def test_ranges_of_curand(daemon, folder, generator):
    need_generator(daemon, generator)
    spec = {"shape": 10**8, "generator": generator, "dist": "normal"}
    write_json(folder / "curand.json", {"tensors": {"a": {"shape": 3}, "b": spec}})
    start = split_header(named(daemon, "curand", {"Range": "bytes=0-999"}).body)[1] + 12
    part = named(daemon, "curand", {"Range": f"bytes={start + 4005}-{start + 7999}"})
    assert part.content == daemon.get(spec | {"slice": ":2000"}).content[4005:]
    end = named(daemon, "curand", {"Range": "bytes=-8"})
    if generator == "curand-mtgp32":
        assert "cannot seek" in assert_problem(end, 400)["detail"]
    else:
        assert end.content == daemon.get(spec | {"slice": "-2:"}).content


def test_conditions_follow_the_file(daemon, folder):
    write_json(folder / "edited.json", MIXED)
    old = named(daemon, "edited")
    etag, size = old.headers["ETag"], len(old.body)
    assert old.headers["Accept-Ranges"] == "bytes" and etag.startswith('"')
    assert named(daemon, "edited", {"If-None-Match": etag}).status == 304
    assert (
        named(daemon, "edited", {"Range": "bytes=9-", "If-Range": etag}).content == old.content[9:]
    )
    past = named(daemon, "edited", {"Range": f"bytes={size}-"})
    assert (past.status, past.headers["Content-Range"]) == (416, f"bytes */{size}")
    assert post(daemon, MIXED, {"Range": "bytes=0-9"}).content == old.content

    write_json(folder / "edited.json", edited := MIXED | {"defaults": {"seed": 6}})
    new = named(daemon, "edited", {"Range": "bytes=9-", "If-Range": etag})
    assert (new.status, new.body) == (200, build(daemon, edited))
    assert new.content != old.content and new.headers["ETag"] != etag


@pytest.mark.slow
def test_readers_of_several_manifests_at_once(daemon, folder):
    names = [f"layer.{k}.with.a.long.name.to.make.the.manifest.large" for k in range(5000)]
    files = []
    for seed in range(3):
        manifest = {"defaults": {"shape": 50, "seed": seed}, "tensors": dict.fromkeys(names, {})}
        files.append(cli("checkpoint", write_json(folder / f"many{seed}.json", manifest)).stdout)

    def read(turn):
        first = turn * 20_011
        reply = named(daemon, f"many{turn % 3}", {"Range": f"bytes={first}-"})
        return reply.body == files[turn % 3][first:]

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(read, range(48)))


def test_a_name_cannot_leave_the_folder(daemon, folder):
    outside = write_json(folder.parent / "outside.json", MIXED)
    sibling = folder.with_name(folder.name + "-private")
    for made in (sibling, folder / "inner", folder / "directory.json", folder / "..data"):
        made.mkdir()
        write_json(made / "mixed.json", MIXED)
    write_json(folder / ".hidden.json", MIXED)
    (folder / "link.json").symlink_to(outside)
    (folder / "sibling.json").symlink_to(sibling / "mixed.json")
    os.mkfifo(folder / "pipe.json")
    names = ["../outside", "..%2Foutside", "%2E%2E/outside", "..%252Foutside", "..%5Coutside"]
    names += [str(outside.with_suffix("")), "inner/../../outside", "inner/mixed", ".hidden", ""]
    names += ["link", "sibling", "pipe", "directory", "mixed.json", "absent", "n" * 300]
    for name in names:
        assert str(folder) not in assert_problem(named(daemon, name), 404)["detail"]
    assert_problem(named(daemon, "mixed.json%00"), 400)
    assert_problem(daemon.request("GET", "/v1/checkpoints/mixed/config.json"), 404)

    (folder / "my model.v2.json").symlink_to("..data/mixed.json")  # as a ConfigMap is mounted
    assert named(daemon, "my%20model.v2").body == build(daemon, MIXED)


def test_without_a_folder(standin):
    assert "--manifests" in assert_problem(named(standin, "mixed"), 404)["detail"]
