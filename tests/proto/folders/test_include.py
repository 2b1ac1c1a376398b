"""A manifest's "include", and the members that are ignored."""

import os
import re
import shutil
import time

import pytest
from checkpoints import cli, contents, post, write_json
from harness import Daemon

MODEL = {"tensors": {"w": {"shape": [25]}}}
DATASET = {
    "dataset": {"samples": 1001, "per_file": 1, "format": "tar"},
    "tensors": {"x": {"shape": []}},
}
INCLUDE = ["1_Pooling", "1_Router/query_0", "2_Dense"]
STATIC = {
    "1_Pooling.txt": b"sorts before the folder",
    "1_Pooling/config.json": b"{}",
    "1_Router/query_0/manifest.json": b"only the recipe's own is left out",
    "2_Dense/model-00001-of-00002.safetensors": b"one",
    "2_Dense/model-00002-of-00002.safetensors": b"two",
    "2_Dense/vocabulary": b"after a family of two",
}
LEFT_OUT = ["1_Pooling/.hidden", "1_Pooling/deeper/file", "1_Router/file", "other/file"]
FILES = [*STATIC, "model.safetensors"]
AT_REST = 0.25  # seconds after which the daemon trusts a small file's times


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("manifests")


@pytest.fixture(scope="module")
def daemon(root):
    with Daemon("--device", "cpu", "--manifests", root) as running:
        yield running


def include(recipe, paths, manifest=MODEL):
    write_json(recipe / "manifest.json", manifest | {"include": paths})


@pytest.fixture
def recipe(root, request):
    recipe = root / re.sub(r"\W", "-", request.node.name)[:90]
    for name, content in (STATIC | dict.fromkeys(LEFT_OUT, b"no")).items():
        (recipe / name).parent.mkdir(parents=True, exist_ok=True)
        (recipe / name).write_bytes(content)
    include(recipe, INCLUDE)
    return recipe


def listed(recipe, *options):
    lines = cli("ls", recipe, *options).stdout.decode().splitlines()
    return [line.split("\t")[1] for line in lines]


def describe(daemon, recipe):
    return daemon.request("GET", f"/v1/hub/api/models/tensorwell/{recipe.name}")


def served(daemon, recipe):
    return [file["rfilename"] for file in describe(daemon, recipe).json()["siblings"]]


def get(daemon, recipe, name):
    return daemon.request("GET", f"/v1/hub/tensorwell/{recipe.name}/resolve/main/{name}")


def test_the_subfolders_files_are_listed_and_served(daemon, recipe):
    assert listed(recipe) == served(daemon, recipe) == FILES
    bucket = f"/v1/s3/{recipe.name}"
    for name, content in STATIC.items():
        assert get(daemon, recipe, name).content == content
        assert daemon.request("GET", f"{bucket}/{name}").content == content
    for name in LEFT_OUT:
        assert get(daemon, recipe, name).status == 404
    listing = daemon.request("GET", f"{bucket}?list-type=2&delimiter=/").content.decode()
    assert re.findall("<Prefix>([^<]+)", listing) == ["1_Pooling/", "1_Router/", "2_Dense/"]
    assert re.findall("<Key>([^<]+)", listing) == ["1_Pooling.txt", "model.safetensors"]


def test_spellings_and_repeats_make_no_difference(daemon, recipe):
    commit = describe(daemon, recipe).json()["sha"]
    include(recipe, ["2_Dense/", "./1_Pooling", "1_Router//./query_0", "1_Pooling"])
    assert listed(recipe) == FILES and describe(daemon, recipe).json()["sha"] == commit


def test_nodes_write_resume_and_verify_them(recipe, tmp_path):
    for node in range(3):
        cli("write", recipe, "-o", tmp_path, f"--node={node}/3")
    assert sorted(contents(tmp_path)) == FILES and STATIC.items() <= contents(tmp_path).items()
    cli("verify", tmp_path, "--manifest", recipe)
    kept, lost = tmp_path / "2_Dense/vocabulary", tmp_path / "1_Router"
    inode = kept.stat().st_ino
    shutil.rmtree(lost)
    assert b"1_Router/query_0/" in cli("verify", tmp_path, "--manifest", recipe, status=1).stdout
    cli("write", recipe, "-o", tmp_path, "--resume")
    cli("verify", tmp_path, "--manifest", recipe)
    assert kept.stat().st_ino == inode
    kept.write_text("edited")
    assert b"2_Dense/vocabulary" in cli("verify", tmp_path, "--manifest", recipe, status=1).stdout
    assert b"--force" in cli("write", recipe, "-o", tmp_path, status=2).stderr


@pytest.mark.parametrize("manifest", [MODEL, DATASET], ids=["model", "dataset"])
def test_write_replaces_its_own_files_and_removes_the_stale(recipe, tmp_path, manifest):
    include(recipe, INCLUDE, manifest)
    cli("write", recipe, "-o", tmp_path)
    (tmp_path / "1_Pooling/mine").write_text("stays")
    (recipe / "2_Dense/vocabulary").write_text("new")
    (recipe / "2_Dense/model-00002-of-00002.safetensors").unlink()
    include(recipe, ["2_Dense"], manifest)
    cli("write", recipe, "-o", tmp_path)
    assert sorted(contents(tmp_path)) == sorted([*listed(recipe), "1_Pooling/mine"])
    assert (tmp_path / "2_Dense/vocabulary").read_text() == "new"
    assert not (tmp_path / "1_Router").exists()


def test_write_harms_no_included_file(recipe, tmp_path):
    before = contents(recipe)
    assert b"recipe itself" in cli("write", recipe, "-o", recipe / "2_Dense", status=2).stderr
    (tmp_path / "1_Pooling").symlink_to(recipe / "2_Dense")
    assert b"--follow-links" in cli("write", recipe, "-o", tmp_path, "--force", status=2).stderr
    assert contents(recipe) == before


def test_a_copy_is_no_more_readable_than_its_source(recipe, tmp_path):
    for name in "manifest.json", "1_Pooling/config.json":
        (recipe / name).chmod(0o600)
    cli("write", recipe, "-o", tmp_path)
    assert (tmp_path / "1_Pooling/config.json").stat().st_mode & 0o077 == 0


def test_nor_than_the_folders_of_its_source(recipe, tmp_path):
    (recipe / "manifest.json").chmod(0o600)
    (recipe / "1_Router").chmod(0o700)
    (recipe / "1_Pooling").chmod(0o750)
    (tmp_path / "1_Pooling").mkdir()
    cli("write", recipe, "-o", tmp_path)

    def mode(name):
        return (tmp_path / name).stat().st_mode & 0o777

    assert mode("1_Router") == mode("1_Router/query_0") == 0o700
    assert mode("1_Router/query_0/manifest.json") == 0o600
    usual = mode("model.safetensors")
    assert mode("1_Pooling/config.json") == usual & 0o770 and mode("2_Dense/vocabulary") == usual


def test_checkpoint_harms_no_included_file(recipe):
    (recipe / "1_Pooling/extra.safetensors").write_text("mine")
    before = contents(recipe)
    for name in "1_Pooling/extra.safetensors", "2_Dense/model.safetensors":
        cli("checkpoint", recipe, "-o", recipe / name, "--force", status=2)
    assert contents(recipe) == before


@pytest.mark.parametrize(
    ("name", "manifest"), [("1_Pooling", MODEL), ("1_Router", MODEL), ("000", DATASET)]
)
def test_no_subfolder_of_the_output_may_be_the_recipe(recipe, tmp_path, name, manifest):
    include(recipe, INCLUDE, manifest)
    inner = shutil.copytree(recipe, tmp_path / name)
    before = contents(tmp_path)
    refusal = cli("write", inner, "-o", tmp_path, "--force", status=2).stderr.decode()
    assert f"{inner} is the recipe itself" in refusal and contents(tmp_path) == before


def test_nor_a_link_to_an_included_subfolder(recipe, tmp_path):
    (tmp_path / "1_Pooling").symlink_to(recipe / "2_Dense")
    for output in tmp_path, recipe / "2_Dense":
        refusal = cli("write", recipe, "-o", output, "--follow-links", status=2).stderr
        assert b"a subfolder that it includes" in refusal


@pytest.mark.parametrize("order", [1, -1], ids=["file-first", "folder-first"])
def test_write_says_what_to_delete_if_a_file_and_a_folder_trade_places(tmp_path, order):
    flat, nested, output = tmp_path / "flat", tmp_path / "nested", tmp_path / "out"
    for file, paths in (flat / "p", []), (nested / "p/c.json", ["p"]):
        file.parent.mkdir(parents=True)
        file.write_text("{}")
        include(nested if paths else flat, paths)
    first, second = [flat, nested][::order]
    cli("write", first, "-o", output)
    refusal = cli("write", second, "-o", output, "--force", status=1).stderr.decode()
    assert f"{output}/p: " in refusal and "delete it" in refusal
    cli("verify", output, "--manifest", first)


def test_the_rules_on_links_and_modes_hold(daemon, root, recipe, tmp_path):
    (tmp_path / "secret").write_text("outside")
    (root / ".env").write_text("hidden")
    (recipe / "1_Pooling/outside").symlink_to(tmp_path / "secret")
    (recipe / "1_Pooling/env").symlink_to(root / ".env")
    (recipe / "1_Pooling/inside").symlink_to("../other/file")
    (recipe / "1_Pooling/config.json").chmod(0o600)
    (recipe / "1_Router").chmod(0o700)
    os.mkfifo(recipe / "1_Pooling/pipe")
    (root / ".git").mkdir()
    (root / ".git/config").write_text("hidden")
    (recipe / "git").symlink_to(root / ".git")
    include(recipe, ["1_Pooling", "1_Router/query_0", "git"])
    want = ["1_Pooling.txt", "1_Pooling/inside", "model.safetensors"]
    assert listed(recipe) == served(daemon, recipe) == want
    assert cli("ls", recipe).stderr.count(b"is left out") == 5


def test_a_config_map_with_a_subfolder(daemon, recipe):
    data = recipe / "..2027_01_01"
    data.mkdir()
    (recipe / "..data").symlink_to(data.name)
    for name in "manifest.json", "1_Pooling", "1_Router", "2_Dense":
        (recipe / name).rename(data / name)
        (recipe / name).symlink_to(f"..data/{name}")
    assert listed(recipe) == served(daemon, recipe) == FILES


def swap_router(recipe):
    (recipe / "1_Router").rename(recipe / "old")
    (recipe / "1_Router/query_0").mkdir(parents=True)


def test_the_cache_notices_edits(daemon, recipe):
    edits = [
        lambda: (recipe / "1_Pooling/config.json").write_text("[]"),
        lambda: (recipe / "1_Pooling/added").touch(),
        lambda: (recipe / "2_Dense/vocabulary").unlink(),
        lambda: swap_router(recipe),
    ]
    for edit in edits:
        time.sleep(AT_REST)
        commit = describe(daemon, recipe).json()["sha"]
        edit()
        assert describe(daemon, recipe).json()["sha"] != commit
    assert get(daemon, recipe, "1_Pooling/config.json").content == b"[]"


@pytest.mark.parametrize(
    ("paths", "hint"),
    [
        ("1_Pooling", "must be a list"),
        ([1], "must be a list"),
        (["../x"], "has '..'"),
        (["1_Pooling/../2_Dense"], "has '..'"),
        (["/tmp"], "is absolute"),
        (["1_Pooling/.git"], "is hidden"),
        ([""], "names no subfolder"),
        (["./"], "names no subfolder"),
        (["x" * 513], "at most 512 bytes"),
        (["x"] * 1001, "at most 1000"),
        (["001"], "numbered folder"),
        (["./001/x"], "numbered folder"),
        (["0001"], "0001 does not exist"),
        (["absent"], "absent does not exist"),
        (["1_Pooling.txt"], "1_Pooling.txt is not a folder"),
        (["outside"], "outside is a link out of"),
        (["model.safetensors/x"], "named like one that its manifest generates"),
    ],
)
def test_a_bad_entry_is_refused(daemon, recipe, tmp_path, paths, hint):
    (recipe / "outside").symlink_to(tmp_path)
    (recipe / "model.safetensors/x").mkdir(parents=True)
    include(recipe, paths)
    assert hint in cli("ls", recipe, status=2).stderr.decode()
    reply = describe(daemon, recipe)
    assert reply.status == 400 and hint in reply.json()["detail"]


def test_a_manifest_alone_gives_only_its_tensors(daemon, root, recipe):
    alone = recipe / "manifest.json"
    assert b"only a recipe has subfolders" in cli("ls", alone, status=2).stderr
    shutil.copy(alone, root / "alone.json")
    assert "only a recipe has subfolders" in describe(daemon, root / "alone").json()["detail"]
    tensors = get(daemon, recipe, "model.safetensors").content
    assert cli("checkpoint", alone).stdout == tensors
    assert post(daemon, MODEL | {"include": INCLUDE}).content == tensors


@pytest.mark.parametrize("manifest", [MODEL, DATASET], ids=["model", "dataset"])
def test_a_description_and_a_schema_change_nothing(daemon, root, recipe, manifest):
    notes = {"description": "for the tests", "$schema": "schema.json", "include": []}
    name = "model.safetensors" if manifest is MODEL else "000/000.tar"
    replies = []
    for more in {}, notes:
        write_json(root / f"{recipe.name}.json", manifest | more)
        replies.append(daemon.request("GET", f"/v1/s3/{recipe.name}/{name}"))
    assert len({(reply.content, reply.headers["ETag"]) for reply in replies}) == 1
