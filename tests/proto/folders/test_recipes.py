"""Recipes: which files belong to one, how edits show, and what cannot be reached through one."""

import http.client
import json
import os
import random
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from checkpoints import MIXED, build, cli, contents, named, peak_memory, post, write_json
from harness import Daemon
from specs import assert_problem

SHARDED = {"shard_size": 200, "defaults": {"shape": [25]}, "tensors": dict.fromkeys("abcd", {})}
SHARDS = [f"model-0000{k}-of-00002.safetensors" for k in (1, 2)]
INDEX = "model.safetensors.index.json"
DATASET = {
    "dataset": {"samples": 2000, "per_file": 1, "format": "tar"},
    "tensors": {"x": {"shape": []}},
}
AT_REST = 0.25  # seconds after which the daemon trusts a small file's times


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("served") / "manifests"
    root.mkdir()
    return root


@pytest.fixture(scope="module")
def daemon(root):
    with Daemon("--device", "cpu", "--manifests", root) as running:
        yield running


@pytest.fixture
def recipe(root, request):
    recipe = root / re.sub(r"\W", "-", request.node.name)
    recipe.mkdir()
    write_json(recipe / "manifest.json", SHARDED)
    return recipe


def get(daemon, recipe, name, headers=None, method="GET"):
    """Through the Hub, since after an edit S3 waits for the second to end."""
    target = f"/v1/hub/tensorwell/{recipe.name}/resolve/main/{quote(name)}"
    return daemon.request(method, target, headers=headers)


def served(daemon, recipe):
    listing = daemon.request("GET", f"/v1/hub/api/models/tensorwell/{recipe.name}").content
    return [file["rfilename"] for file in json.loads(listing)["siblings"]]


def listed(recipe):
    return [line.split("\t")[1] for line in cli("ls", recipe).stdout.decode().splitlines()]


def test_only_regular_files_at_the_top_belong(daemon, recipe):
    files = {"A": b"", "model-00001z": b"between", "zz é.bin": bytes(range(256))}
    for name, content in files.items():
        (recipe / name).write_bytes(content)
    (recipe / ".hidden").write_text("no")
    (recipe / "nested").mkdir()
    (recipe / "nested" / "inner").write_text("no")
    os.mkfifo(recipe / "pipe")
    with socket.socket(socket.AF_UNIX) as unix:
        folder = os.open(recipe, os.O_PATH)
        unix.bind(f"/proc/self/fd/{folder}/socket")  # the full path would be too long
        os.close(folder)
    links = {"to-pipe": "pipe", "to-folder": "nested", "loop": "loop", "dangling": "none"}
    for name, target in (links | {"device": "/dev/zero"}).items():
        (recipe / name).symlink_to(target)
    want = sorted([*files, *SHARDS, INDEX])
    assert served(daemon, recipe) == want and listed(recipe) == want
    for name, content in files.items():
        assert get(daemon, recipe, name).content == content
    for name in ["manifest.json", ".hidden", "nested/inner", "pipe", "socket", "device", *links]:
        assert get(daemon, recipe, name).status == 404


def test_links_are_followed_only_within_the_folder(daemon, root, recipe):
    (root.parent / "secret").write_text("secret")
    (root / "blobs").mkdir()
    (root / "blobs" / "0a").write_text("shared")
    (recipe / "relative").symlink_to("../blobs/0a")
    (recipe / "absolute").symlink_to(root / "blobs" / "0a")
    (recipe / "leak").symlink_to("../../secret")
    (recipe / ".up").symlink_to(root.parent)
    (recipe / "leak2").symlink_to(".up/secret")
    want = ["absolute", *SHARDS, INDEX, "relative"]
    assert served(daemon, recipe) == want and listed(f"{recipe}/") == want
    assert get(daemon, recipe, "relative").content == b"shared"
    assert cli("ls", recipe).stderr.count(b"is left out") == 2

    time.sleep(AT_REST)
    assert get(daemon, recipe, "absolute").content == b"shared"
    (root / "blobs" / "0a").unlink()
    (root / "blobs" / "0a").symlink_to(root.parent / "secret")
    assert get(daemon, recipe, "absolute").status == 404


GENERATED = [*SHARDS, INDEX]


def put(path, mode=0o644, content="private"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    path.chmod(mode)
    return path


def assert_left_out(daemon, recipe, name, reason, tmp_path):
    assert served(daemon, recipe) == listed(recipe) == GENERATED
    assert get(daemon, recipe, name).status == 404
    assert daemon.request("GET", f"/v1/s3/{recipe.name}/{name}").status == 404
    line = f"{recipe.name}/{name} is left out: {reason}"
    assert line in cli("write", recipe, "-o", tmp_path / "out").stderr.decode()
    assert line in daemon.log() and not (tmp_path / "out" / name).exists()


MODES = [(0o644, 0o600), (0o644, 0o640), (0o640, 0o600)]  # of a manifest, and of a static file
HIDDEN_WAYS = ["../.ssh/id", "../.env", "../notes", "../.linked/id", "absolute", "long"]


@pytest.fixture(scope="module")
def withholding(tmp_path_factory):
    """A daemon whose recipes each have a file to leave out. They are all written at once, since
    after an edit S3 waits for the second to end."""
    root = tmp_path_factory.mktemp("withholding") / "home"

    def add_recipe(name, mode=0o644):
        return put(root / name / "manifest.json", mode, json.dumps(SHARDED)).parent

    for manifest, own in MODES:
        put(add_recipe(f"{manifest:o}-{own:o}", manifest) / "key.pem", own)
    key = put(add_recipe("group", 0o640) / "key.pem", 0o640)
    if os.geteuid() == 0:
        os.chown(key, -1, os.getegid() + 1)
    for name in ".ssh/id", ".env", "dotfiles/id":
        put(root / name)
    (root / "notes").symlink_to(".ssh/id")
    (root / ".linked").symlink_to("dotfiles")
    targets = {"absolute": root / ".ssh/id", "long": "./" * 2040 + "../.ssh/id"}
    for k, way in enumerate(HIDDEN_WAYS):
        (add_recipe(f"hidden{k}") / "README.md").symlink_to(targets.get(way, way))
    with Daemon("--device", "cpu", "--manifests", root) as running:
        yield running, root


@pytest.mark.parametrize(("manifest", "own"), MODES)
def test_a_less_readable_file_is_left_out(withholding, tmp_path, manifest, own):
    daemon, root = withholding
    recipe = root / f"{manifest:o}-{own:o}"
    key = recipe / "key.pem"
    assert_left_out(daemon, recipe, key.name, "it is less readable", tmp_path)
    key.chmod(own | 0o444)  # as the warning says
    assert get(daemon, recipe, key.name).content == b"private" and key.name in listed(recipe)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_a_file_of_another_group_is_left_out(withholding, tmp_path):
    daemon, root = withholding
    assert_left_out(daemon, root / "group", "key.pem", "it is less readable", tmp_path)


@pytest.mark.parametrize("rest", [0, pytest.param(AT_REST, marks=pytest.mark.slow)])
@pytest.mark.parametrize("changed", ["manifest", "file", "folder"])
def test_a_chmod_counts_at_once(daemon, root, recipe, changed, rest):
    file = put(root / f"{recipe.name}-blobs" / "0a", 0o600 if changed == "manifest" else 0o644)
    (recipe / "own").symlink_to(file)
    (recipe / "manifest.json").chmod(0o644)
    file.parent.chmod(0o755)
    path, shown, withheld = {
        "manifest": (recipe / "manifest.json", 0o600, 0o644),
        "file": (file, 0o444, 0o600),
        "folder": (file.parent, 0o711, 0o700),
    }[changed]
    for mode, status in [(shown, 200), (withheld, 404)] * 2:
        path.chmod(mode)
        assert get(daemon, recipe, "own").status == status
        time.sleep(rest)
        assert get(daemon, recipe, "own").status == status


@pytest.mark.parametrize("way", HIDDEN_WAYS)
def test_a_link_into_a_hidden_path_is_left_out(withholding, tmp_path, way):
    daemon, root = withholding
    recipe = root / f"hidden{HIDDEN_WAYS.index(way)}"
    assert_left_out(daemon, recipe, "README.md", "it is a link out of the recipe", tmp_path)
    (recipe / "README.md").unlink()
    put(recipe / "README.md")  # a copy, as the warning says
    assert get(daemon, recipe, "README.md").content == b"private"


def test_a_manifest_that_links_into_a_hidden_path_is_not_read(daemon, root, recipe):
    secret = put(root / ".docker" / "config.json", content='{"a-secret": 1}')
    (recipe / "manifest.json").unlink()
    (recipe / "manifest.json").symlink_to(secret)
    (root / "lone.json").symlink_to(secret)
    buckets = daemon.request("GET", "/v1/s3").content
    for name, label in (recipe.name, f"{recipe.name}/manifest.json"), ("lone", "lone.json"):
        assert "hidden path" in assert_problem(named(daemon, name), 404)["detail"]
        assert f"<Name>{name}<".encode() not in buckets and f"{label} is left out" in daemon.log()
    for command in "ls", "checkpoint":
        message = cli(command, recipe, status=2).stderr
        assert b"hidden path" in message and b"a-secret" not in message


def test_a_recipe_may_live_under_a_hidden_folder(tmp_path):
    root = tmp_path / ".cache" / "models"
    recipe = root / "r"
    recipe.mkdir(parents=True)
    (tmp_path / ".alias").symlink_to(".cache")
    put(root / "blobs" / "m", content=json.dumps(SHARDED))
    put(root / "blobs" / "0a")
    (recipe / "manifest.json").symlink_to("../blobs/m")
    (recipe / "a").symlink_to("../blobs/0a")
    (recipe / "b").symlink_to(tmp_path / ".alias/models/blobs/0a")
    (recipe / "c").symlink_to(put(recipe / ".store" / "c"))
    with Daemon("--device", "cpu", "--manifests", tmp_path / ".alias" / "models") as daemon:
        assert served(daemon, recipe) == listed(recipe) == ["a", "b", "c", *GENERATED]


def test_a_config_map_of_manifests_and_recipes(tmp_path):
    version = tmp_path / "..2027_01_01"
    for name in "lone.json", "r/manifest.json", "r/config.json":
        put(version / name, content=json.dumps(SHARDED))
    (tmp_path / "..data").symlink_to(version.name)
    for name in "lone.json", "r":
        (tmp_path / name).symlink_to(f"..data/{name}")
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        assert served(daemon, tmp_path / "lone") == GENERATED
        recipe = tmp_path / "r"
        assert served(daemon, recipe) == listed(recipe) == ["config.json", *GENERATED]


def test_a_recipe_outside_is_absent(daemon, root):
    (root.parent / "elsewhere").mkdir()
    manifest = write_json(root.parent / "elsewhere" / "manifest.json", MIXED)
    (root / "whole").symlink_to(manifest.parent)
    (root / "part").mkdir()
    (root / "part" / "manifest.json").symlink_to(manifest)
    (root / "piped").mkdir()
    os.mkfifo(root / "piped" / "manifest.json")
    buckets = daemon.request("GET", "/v1/s3").content
    for name in ("whole", "part", "piped"):
        assert_problem(named(daemon, name), 404)
        assert f"<Name>{name}<".encode() not in buckets
    assert b"no recipe" in cli("ls", root / "piped", status=2).stderr


def test_a_config_map_that_is_updated(daemon, recipe):
    (recipe / "manifest.json").unlink()
    for name in ("manifest.json", "config.json"):
        (recipe / name).symlink_to(f"..data/{name}")
    for seed in range(2):
        version = recipe / f"..{seed}"
        version.mkdir()
        write_json(version / "manifest.json", manifest := MIXED | {"defaults": {"seed": seed}})
        write_json(version / "config.json", seed)
        (recipe / "..new").symlink_to(version.name)
        (recipe / "..new").replace(recipe / "..data")
        for rest in (0, AT_REST):
            time.sleep(rest)
            assert get(daemon, recipe, "config.json").json() == seed
            assert get(daemon, recipe, "model.safetensors").content == build(daemon, manifest)


@pytest.mark.parametrize("rest", [0, pytest.param(AT_REST, marks=pytest.mark.slow)])
def test_every_kind_of_edit_shows_at_once(daemon, root, recipe, rest):
    def settled():
        time.sleep(rest)
        return served(daemon, recipe)

    config = recipe / "config.json"
    (recipe / "late").symlink_to(root / f"late{rest}")
    assert settled() == [*SHARDS, INDEX]
    (root / f"late{rest}").write_text("here")
    assert get(daemon, recipe, "late").content == b"here"
    etags = set()
    for content in (b"1", b"2"):
        settled()
        config.write_bytes(content)
        os.utime(config, (1, 1))
        reply = get(daemon, recipe, config.name)
        assert reply.content == content
        etags.add(reply.headers["ETag"])
    assert len(etags) == 2
    settled()
    config.rename(recipe / "other")
    assert served(daemon, recipe) == ["late", *SHARDS, INDEX, "other"]
    settled()
    winner = write_json(root / f"{recipe.name}.json", MIXED)
    assert served(daemon, recipe) == ["model.safetensors"]
    assert daemon.request("GET", "/v1/s3").content.count(f"<Name>{recipe.name}<".encode()) == 1
    settled()
    winner.unlink()
    assert INDEX in served(daemon, recipe)
    settled()
    (recipe / "manifest.json").unlink()
    assert get(daemon, recipe, "other").status == 404


@pytest.mark.parametrize("size", [1000, 1 << 16, (1 << 19) + 5])
def test_ranges_and_etags_go_by_the_content(daemon, recipe, tmp_path, size):
    rng = random.Random(size)
    content = rng.randbytes(size)
    (recipe / "file").write_bytes(content)
    (tmp_path / "copy").mkdir()
    write_json(tmp_path / "copy" / "manifest.json", MIXED)
    (tmp_path / "copy" / "renamed").write_bytes(content)
    whole = get(daemon, recipe, "file")
    assert whole.content == content
    with Daemon("--device", "cpu", "--manifests", tmp_path) as replica:
        assert get(replica, tmp_path / "copy", "renamed").headers["ETag"] == whole.headers["ETag"]
    edges = [edge for edge in (0, 65535, 65536, 65537, size - 1) if edge < size]
    for _ in range(30):
        first, last = sorted(rng.choices([*edges, rng.randrange(size)], k=2))
        part = get(daemon, recipe, "file", {"Range": f"bytes={first}-{last}"})
        assert (part.status, part.body) == (206, content[first : last + 1])


@pytest.mark.parametrize("change", ["overwrite", "backdate", "truncate", "replace"])
def test_a_file_that_changes_while_it_is_sent(daemon, recipe, change):
    size, path = 64 << 20, recipe / "large"
    with path.open("wb") as file:
        file.truncate(size)
    os.utime(path, (1, 1))
    time.sleep(0.02)  # a tick of the file system's clock
    with closing(daemon.connect()) as connection:
        connection.request("GET", f"/v1/hub/tensorwell/{recipe.name}/resolve/main/large")
        response = connection.getresponse()
        start = response.read(1)
        if change == "replace":
            write_json(recipe / ".new", "new").replace(path)
            assert start + response.read() == bytes(size)
            return
        with path.open("r+b") as file:
            file.seek(size - 1)
            if change == "truncate":
                file.truncate()
            else:
                file.write(b"x")
        if change == "backdate":
            os.utime(path, (1, 1))
        with pytest.raises(http.client.IncompleteRead) as cut:
            response.read()
    assert not any(cut.value.partial)
    assert get(daemon, recipe, "large", method="HEAD").headers["ETag"] != response.headers["ETag"]


def test_readers_of_a_file_that_keeps_changing(daemon, recipe):
    def read(_):
        reply = get(daemon, recipe, "config")
        return reply.headers["ETag"], reply.content

    (recipe / "config").write_text("start")
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(read, range(300))
        for edit in range(100):
            (recipe / "config").write_text(f"{edit:05}")
            assert read(None)[1] == b"%05d" % edit
        pairs = set(replies)
    assert len(dict(pairs)) == len(pairs)


@pytest.mark.slow
def test_an_unchanged_recipe_is_not_read_again_nor_held_whole(tmp_path):
    recipe = tmp_path / "large"
    recipe.mkdir()
    write_json(recipe / "manifest.json", SHARDED)
    with (recipe / "file").open("wb") as file:
        file.truncate(64 << 20)
    has_fine_times = (recipe / "file").stat().st_ctime_ns % 10**9 != 0
    time.sleep(1.6 if has_fine_times else 4.5)  # until the daemon trusts those times
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        counters, before = Path(f"/proc/{daemon.process.pid}/io"), peak_memory(daemon.process)
        for _ in range(100):
            assert get(daemon, recipe, "file", {"Range": "bytes=-3"}).content == bytes(3)
        assert int(counters.read_text().split()[1]) < 100 << 20
        assert peak_memory(daemon.process) - before < 56 << 20


@pytest.mark.slow
def test_limits(daemon, recipe):
    limits = daemon.request("GET", "/v1/info").json()["limits"]
    with (recipe / "vast").open("wb") as file:
        file.truncate(limits["max_recipe_bytes"] + 1)
    assert "'vast'" in assert_problem(named(daemon, recipe.name), 413)["detail"]
    assert b"8 GiB" in cli("ls", recipe, status=2).stderr
    (recipe / "vast").write_text("")
    for k in range(limits["max_recipe_files"] - 1):
        os.link(recipe / "vast", recipe / str(k))
    assert len(listed(recipe)) == limits["max_recipe_files"] + 3
    (recipe / "one more").touch()
    assert "at most 10000" in assert_problem(named(daemon, recipe.name), 413)["detail"]


@pytest.mark.parametrize(
    ("manifest", "name"),
    [(MIXED, "model.safetensors"), (SHARDED, SHARDS[1]), (SHARDED, INDEX), (DATASET, "001")],
)
def test_a_file_named_like_a_generated_one(daemon, root, recipe, manifest, name):
    write_json(recipe / "manifest.json", manifest)
    (recipe / name).touch()
    reply = get(daemon, recipe, "any")
    assert reply.status == 400 and name.encode() in reply.body
    assert str(root).encode() not in reply.body
    for command in ["ls"] if manifest is DATASET else ["ls", "checkpoint"]:
        assert f"'{name}' is named like" in cli(command, recipe, status=2).stderr.decode()


def test_the_checkpoint_route_and_commands_take_a_recipe(daemon, recipe, tmp_path):
    (recipe / "config.json").write_text("{}")
    (recipe / "model-00003-of-00002.safetensors").touch()
    whole = build(daemon, SHARDED)
    assert named(daemon, recipe.name).content == whole == cli("checkpoint", recipe).stdout
    cli("checkpoint", recipe, "-o", tmp_path)
    files = contents(tmp_path)
    assert files == {name: get(daemon, recipe, name).content for name in [*SHARDS, INDEX]}
    cli("verify", tmp_path / INDEX, "--manifest", recipe)
    cli("verify", "-", "--manifest", recipe, input=whole)
    assert b"no recipe" in cli("checkpoint", tmp_path, status=2).stderr


def test_what_gives_one_checkpoint_refuses_a_dataset(daemon, recipe):
    write_json(recipe / "manifest.json", DATASET)
    for reply in (post(daemon, DATASET), named(daemon, recipe.name)):
        assert "tensorwell write" in assert_problem(reply, 400, "dataset")["detail"]
    assert b"tensorwell write" in cli("checkpoint", recipe, status=2).stderr
    done = cli("verify", "-", "--manifest", recipe, input=build(daemon, MIXED), status=2)
    assert b"tensorwell write" in done.stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"order": "F"}, "order: a dataset's samples"),
        ({"format": "tar"}, 'format: belongs in "dataset"'),
        ({"Format": "safetensors"}, 'format: belongs in "dataset"'),
    ],
)
def test_each_level_of_a_dataset_is_refused_in_its_own_terms(keys, words):
    own = {"x": {"shape": [2, 2]} | keys}
    for level in {"defaults": keys}, {"rules": [{"match": "*"} | keys]}, {"tensors": own}:
        done = cli("ls", "-", input=json.dumps(DATASET | level).encode(), status=2)
        assert words in done.stderr.decode()


@pytest.mark.slow
def test_more_folders_than_the_daemon_keeps(daemon, root):
    manifests = [MIXED | {"metadata": {"k": str(k % 280)}} for k in range(300)]
    for k, manifest in enumerate(manifests):
        write_json(root / f"many{k}.json", manifest)

    def is_right(k):
        wanted = json.dumps(manifests[k]["metadata"]["k"])
        return f'"k":{wanted}'.encode() in named(daemon, f"many{k}").content

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, [*range(300)] * 2))
