"""The Hub routes, by hand and through huggingface_hub."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import quote

import manual
import pytest
from checkpoints import cli, records, write_json
from harness import TIMEOUT, Daemon
from huggingface_hub import HfApi, HfFileSystem, constants, errors
from huggingface_hub.hf_api import RepoFolder

CONFIG = b'{"model_type": "llama"}\n'
TENSORS = {f"layers.{k}.weight": {"shape": [16, 16], "dist": "normal"} for k in range(4)}
SHARDS = [f"model-0000{k}-of-00002.safetensors" for k in (1, 2)]
INDEX = "model.safetensors.index.json"
FILES = ["config.json", "empty", *SHARDS, INDEX, "tökens & more.txt"]
MODEL = "tensorwell/tiny"


def write_recipe(recipe, **manifest):
    recipe.mkdir(exist_ok=True)
    write_json(recipe / "manifest.json", {"shard_size": 2048, "tensors": TENSORS} | manifest)
    (recipe / "config.json").write_bytes(CONFIG)
    (recipe / "empty").touch()
    (recipe / "tökens & more.txt").write_text("a b c")


@pytest.fixture
def recipe(tmp_path):
    manifests = tmp_path / "manifests"
    manifests.mkdir()
    write_recipe(manifests / "tiny")
    write_json(manifests / "whole.json", {"tensors": TENSORS})
    dataset = {"samples": 4, "per_file": 2, "format": "raw"}
    write_json(manifests / "data.json", {"dataset": dataset, "tensors": {"x": {"shape": 3}}})
    return manifests / "tiny"


@pytest.fixture
def server(recipe):
    with Daemon("--device", "cpu", "--manifests", recipe.parent) as daemon:
        yield daemon


def client_of(daemon, tmp_path, monkeypatch, token=False):
    endpoint = f"{daemon.url}/v1/hub"
    # Some calls of HfApi go by these, whatever its own endpoint is.
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", os.fspath(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    return HfApi(endpoint=endpoint, token=token)


@pytest.fixture
def api(server, tmp_path, monkeypatch):
    return client_of(server, tmp_path, monkeypatch)


def resolve(server, file, revision="main", model=MODEL, method="GET", headers=None):
    return server.request(method, f"/v1/hub/{model}/resolve/{revision}/{file}", headers=headers)


def contents(folder):
    paths = set(Path(folder).iterdir()) - set(records(Path(folder)))
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def written(recipe, folder):
    cli("write", recipe, "-o", folder)
    return contents(folder)


def test_a_snapshot_is_what_write_writes(api, recipe, tmp_path):
    expected = written(recipe, tmp_path / "written")
    assert sorted(expected) == FILES
    assert contents(api.snapshot_download(MODEL)) == expected
    assert contents(api.snapshot_download(MODEL, local_dir=tmp_path / "local")) == expected


def test_the_descriptions_agree_with_the_files(api, server):
    info = api.model_info(MODEL, files_metadata=True)
    assert info.id == MODEL and re.fullmatch("[0-9a-f]{40}", info.sha)
    sizes = {sibling.rfilename: sibling.size for sibling in info.siblings}
    assert list(sizes) == FILES == api.list_repo_files(MODEL, revision=info.sha)
    assert {file.path: file.size for file in api.list_repo_tree(MODEL, recursive=True)} == sizes
    named = api.get_paths_info(MODEL, ["absent", *FILES[-2:]], expand=True)
    assert [(file.path, file.size) for file in named] == list(sizes.items())[-2:]
    tags = set()
    for file in FILES[:-1]:
        headers = resolve(server, file, method="HEAD").headers
        assert (headers["X-Repo-Commit"], int(headers["Content-Length"])) == (info.sha, sizes[file])
        assert re.fullmatch('"[0-9a-f]{32}"', headers["ETag"])
        tags.add(headers["ETag"])
    assert len(tags) == len(FILES) - 1


def test_the_file_system(api, server):
    system = HfFileSystem(endpoint=api.endpoint, token=False, skip_instance_cache=True)
    assert system.glob(f"{MODEL}/*.safetensors") == [f"{MODEL}/{shard}" for shard in SHARDS]
    assert system.cat(f"{MODEL}/config.json") == CONFIG
    assert system.info(f"{MODEL}/config.json", expand_info=True)["size"] == len(CONFIG)
    assert system.info(MODEL, expand_info=True)["type"] == "directory"
    assert not system.exists(f"{MODEL}/absent") and not system.exists("tensorwell/absent/x")
    with system.open(f"{MODEL}/{SHARDS[1]}", block_size=16) as file:
        file.seek(1000)
        assert file.read(100) == resolve(server, SHARDS[1]).content[1000:1100]


@pytest.mark.parametrize(("model", "files"), [(MODEL, 2), ("tensorwell/whole", 1)])
def test_safetensors_metadata(api, model, files):
    metadata = api.get_safetensors_metadata(model)
    assert metadata.weight_map.keys() == TENSORS.keys() and len(metadata.files_metadata) == files
    assert metadata.parameter_count == {"F32": 4 * 16 * 16}


def edit_config(recipe):
    (recipe / "config.json").write_bytes(CONFIG.replace(b"llama", b"gemma"))  # of the same size


EDITS = {
    "seed": lambda recipe: write_recipe(recipe, defaults={"seed": 1}),
    "shards": lambda recipe: write_recipe(recipe, shard_size=None),
    "metadata": lambda recipe: write_recipe(recipe, metadata={"note": "new"}),
    "config": edit_config,
    "added": lambda recipe: (recipe / "absent").write_text("here now"),
    "removed": lambda recipe: (recipe / "empty").unlink(),
    "renamed": lambda recipe: (recipe / "empty").rename(recipe / "empty2"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_no_cache_hides_an_edit(api, recipe, tmp_path, edit):
    before = contents(api.snapshot_download(MODEL))
    old_commit = api.model_info(MODEL).sha
    with pytest.raises(errors.RemoteEntryNotFoundError):
        api.hf_hub_download(MODEL, "absent")
    EDITS[edit](recipe)
    expected = written(recipe, tmp_path / "written")
    assert expected != before
    for name, content in expected.items():
        assert Path(api.hf_hub_download(MODEL, name)).read_bytes() == content
    assert contents(api.snapshot_download(MODEL)) == expected
    with pytest.raises(errors.RevisionNotFoundError, match="only main is kept"):
        api.model_info(MODEL, revision=old_commit)


@pytest.mark.parametrize(
    ("keys", "hint"),
    [({"seed": "random"}, "cannot be random"), ({"device": "cuda"}, "no usable CUDA device")],
)
def test_no_cache_hides_an_edit_that_breaks_the_recipe(api, recipe, tmp_path, keys, hint):
    folders = None, tmp_path / "local"
    for folder in folders:
        api.snapshot_download(MODEL, local_dir=folder)
    write_recipe(recipe, defaults=keys)
    for folder in folders:
        with pytest.raises(errors.RevisionNotFoundError, match=hint):
            api.hf_hub_download(MODEL, SHARDS[0], local_dir=folder)
        with pytest.raises(errors.RevisionNotFoundError, match=hint):
            api.snapshot_download(MODEL, local_dir=folder)


@pytest.mark.parametrize("fate", ["deleted", "dataset"])
def test_no_cache_hides_that_a_model_is_gone(api, recipe, tmp_path, monkeypatch, fate):
    folders = None, tmp_path / "local"
    for folder in folders:
        api.snapshot_download(MODEL, local_dir=folder)
    if fate == "deleted":
        shutil.rmtree(recipe)
        assert not api.repo_exists(MODEL) and not api.file_exists(MODEL, "config.json")
        with pytest.raises(errors.RepositoryNotFoundError):
            api.list_repo_files(MODEL)
    else:
        shutil.copy(recipe.parent / "data.json", recipe / "manifest.json")
    hint = {"deleted": "no manifest", "dataset": "is a dataset"}[fate]
    with Daemon("--device", "cpu", "--manifests", recipe.parent) as daemon:
        api = client_of(daemon, tmp_path, monkeypatch)
        for folder in folders:
            with pytest.raises(errors.RevisionNotFoundError, match=hint):
                api.hf_hub_download(MODEL, "config.json", local_dir=folder)
            with pytest.raises(errors.RevisionNotFoundError, match=hint):
                api.snapshot_download(MODEL, local_dir=folder)


class Recorder(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.seen.append(str(self.headers))
        self.send_response_only(404)
        self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()


def settings_of_examples():
    """Each different line once, named after a page that has it."""
    pages = {
        line: manual.name_of(page)
        for page in manual.PAGES
        for block in manual.blocks(page.read_text())
        for line in re.findall(r"^(?:\$ )?(.*HF_ENDPOINT=.*)", block.text, re.M)
    }
    return [pytest.param(line, id=name) for line, name in pages.items()]


@pytest.mark.slow
@pytest.mark.parametrize("settings", settings_of_examples())
def test_no_example_sends_the_users_token(settings, tmp_path):
    (tmp_path / "token").write_text("hf_users_saved")
    env = {"HOME": tmp_path, "HF_HOME": tmp_path, "HF_HUB_DISABLE_TELEMETRY": "1"}
    # Some programs pass the token on by themselves.
    code = (
        "import huggingface_hub as h\n"
        f"for token in None, h.get_token(): h.file_exists('{MODEL}', 'x', token=token)"
    )
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        assert manual.ADDRESS in settings
        settings = settings.replace(manual.ADDRESS, f"http://127.0.0.1:{server.server_port}")
        command = ["/bin/sh", "-ec", f'{settings}\n"$0" -c "$1"', sys.executable, code]
        try:
            for more in {}, {"HF_TOKEN": "hf_users_exported"}:
                subprocess.run(command, env=env | more, check=True, timeout=TIMEOUT)
        finally:
            server.shutdown()
    assert len(server.seen) == 4 and "hf_users" not in "".join(server.seen)


def test_odd_names_of_files_stay_as_they_are(api, recipe):
    names = ["a\r\nb", "a\x01\x7f", 'a"\\b', "a%41?#+", "a b ", "x" * 255]
    for name in names:
        (recipe / name).write_bytes(name.encode())
    files = contents(api.snapshot_download(MODEL))
    assert [files[name].decode() for name in names] == names
    assert [file.path for file in api.get_paths_info(MODEL, names)] == names


def test_a_file_whose_name_is_not_utf8_is_named_as_the_fault(api, server, recipe):
    api.snapshot_download(MODEL)
    (recipe / os.fsdecode(b"caf\xe9")).write_text("Latin-1")
    with pytest.raises(errors.RevisionNotFoundError, match=r"'caf\?' is not UTF-8"):
        api.snapshot_download(MODEL)
    assert resolve(server, "caf%E9").content == b"Latin-1"


@pytest.mark.parametrize("name", [b"a b", b"a--b", "é".encode(), b"\xff", b'a"\r\nb', b"x" * 250])
def test_a_name_that_the_client_refuses_still_has_its_urls(server, recipe, name):
    write_json(recipe.parent / os.fsdecode(name + b".json"), {"tensors": TENSORS})
    model, file = f"tensorwell/{quote(name)}", "model.safetensors"
    description = server.request("GET", f"/v1/hub/api/models/{model}").json()
    assert description["id"] == "tensorwell/" + name.replace(b"\xff", b"?").decode()
    whole = resolve(server, file, model="tensorwell/whole").content
    assert resolve(server, file, description["sha"], model).content == whole


def test_replicas_agree_on_the_commit_and_the_tags(server, tmp_path):
    (tmp_path / "other").mkdir()
    write_recipe(tmp_path / "other" / "tiny")
    with Daemon("--device", "cpu", "--manifests", tmp_path / "other") as replica:
        for target in "", "/tree/main":
            target = f"/v1/hub/api/models/{MODEL}{target}"
            assert replica.request("GET", target).content == server.request("GET", target).content


def test_a_range_past_the_end_is_clamped(server):
    reply = resolve(server, SHARDS[0], headers={"Range": "bytes=0-100000"})
    assert (reply.status, reply.body) == (206, resolve(server, SHARDS[0]).content)


@pytest.mark.parametrize(
    ("target", "code", "hint"),
    [
        (f"{MODEL}/resolve/main/absent", "EntryNotFound", "no file 'absent'"),
        (f"{MODEL}/resolve/main/manifest.json", "EntryNotFound", "no file"),
        (f"{MODEL}/resolve/main/../whole.json", "EntryNotFound", "no file"),
        (f"{MODEL}/resolve/main/%0D%0AX:%20%FF", "EntryNotFound", "'??X: ?'"),
        (f"{MODEL}/resolve/main", "EntryNotFound", "no file"),
        (f"{MODEL}/resolve/v2/config.json", "RevisionNotFound", "'v2'"),
        (f"{MODEL}/resolve/{'0' * 40}/config.json", "RevisionNotFound", "only main"),
        ("tensorwell/absent/resolve/main/config.json", "RevisionNotFound", "absent"),
        ("api/models/tensorwell/absent", "RepoNotFound", "absent"),
        ("tensorwell/../resolve/main/config.json", "RevisionNotFound", ""),
        ("tensorwell/data/resolve/main/000.x.bin", "RevisionNotFound", "is a dataset"),
        ("datasets/tensorwell/tiny/resolve/main/config.json", "RevisionNotFound", "is a model"),
        ("api/datasets/tensorwell/tiny", "RepoNotFound", "is a model"),
        ("someone/tiny/resolve/main/config.json", "RevisionNotFound", "someone/tiny.json"),
        ("api/models/someone/tiny", "RepoNotFound", "someone/tiny.json"),
        ("api/models/absent", "RepoNotFound", "absent.json"),
        (f"api/models/{MODEL}/tree/main/config.json", "EntryNotFound", "no folder"),
        (f"api/models/{MODEL}/tree/main/{'x' * 1023}", "EntryNotFound", "no folder"),
        (f"api/models/{MODEL}/revision/v2", "RevisionNotFound", "'v2'"),
        (f"api/models/{MODEL}/tree/main/additional_chat_templates", "EntryNotFound", "no folder"),
        (f"api/models/{MODEL}/discussions", None, "only reads models"),
        ("api/models", None, "only reads models"),
        (f"api/spaces/{MODEL}", None, "only reads models"),
        ("", None, "only reads models"),
    ],
)
def test_what_is_absent_has_its_code_and_a_message(server, target, code, hint):
    for method in "HEAD", "GET":
        reply = server.request(method, f"/v1/hub/{target}")
        assert (reply.status, reply.headers["X-Error-Code"]) == (404, code)
        assert hint in reply.headers["X-Error-Message"] and "X" not in reply.headers


@pytest.mark.parametrize(
    ("method", "body", "kind"),
    [
        ("GET", None, "text/plain"),
        ("POST", "paths=%zz", "application/x-www-form-urlencoded"),
        ("POST", json.dumps({"paths": ["empty", 1]}), "application/json"),
        ("POST", json.dumps({"path": "empty"}), "application/json"),
        ("POST", "paths=empty", "application/json"),
    ],
)
def test_a_bad_question_about_paths_is_refused(server, method, body, kind):
    target = f"/v1/hub/api/models/{MODEL}/paths-info/main"
    assert server.request(method, target, body, {"Content-Type": kind}).status == 400


def test_paths_may_be_posted_as_json(server):
    target = f"/v1/hub/api/models/{MODEL}/paths-info/main"
    expected = server.request("POST", target, "paths=empty").json()
    assert [entry["path"] for entry in expected] == ["empty"]
    for paths in ["absent", "empty"], "empty":
        body = json.dumps({"paths": paths, "expand": False})
        reply = server.request("POST", target, body, {"Content-Type": "application/json"})
        assert reply.json() == expected


def test_refs_identity_and_access(api):
    info = api.model_info(MODEL)
    assert (info.downloads, info.likes, info.tags) == (0, 0, [])  # 0.23 requires these
    refs = api.list_repo_refs(MODEL, include_pull_requests=True)
    assert [(ref.name, ref.target_commit) for ref in refs.branches] == [("main", info.sha)]
    assert api.whoami("any")["name"] == "tensorwell"
    api.auth_check(MODEL)
    with pytest.raises(errors.RepositoryNotFoundError):
        api.auth_check("tensorwell/absent")
    with pytest.raises(errors.HfHubHTTPError, match="read-only"):
        api.auth_check(MODEL, write=True)


def test_subfolders(api, recipe):
    for name in "a/b/x", "a/b/y", "a/z", "a.txt":
        (recipe / name).parent.mkdir(parents=True, exist_ok=True)
        (recipe / name).write_text(name)
    write_recipe(recipe, include=["a", "a/b"])

    def shown(entries):
        return [entry.path + "/" * isinstance(entry, RepoFolder) for entry in entries]

    assert shown(api.list_repo_tree(MODEL)) == ["a.txt", "a/", *FILES]
    assert shown(api.list_repo_tree(MODEL, "a")) == ["a/b/", "a/z"]
    below = ["a/b/", "a/b/x", "a/b/y", "a/z"]
    assert shown(api.list_repo_tree(MODEL, "a/", recursive=True)) == below
    assert shown(api.list_repo_tree(MODEL, recursive=True)) == ["a.txt", "a/", *below, *FILES]
    assert shown(api.get_paths_info(MODEL, ["a/b", "a/b/x", "a/c", ""])) == below[:2]
    assert Path(api.snapshot_download(MODEL), "a/b/y").read_text() == "a/b/y"
    system = HfFileSystem(endpoint=api.endpoint, token=False, skip_instance_cache=True)
    assert system.info(f"{MODEL}/a/b", expand_info=True)["type"] == "directory"
    assert system.glob(f"{MODEL}/**/x") == [f"{MODEL}/a/b/x"]
    assert system.cat(f"{MODEL}/a/z") == b"a/z"


def test_a_model_may_have_any_owner_or_none(api, server, recipe):
    owner = recipe.parent / "meta-llama"
    owner.mkdir()
    write_recipe(owner / "Llama-3.1-8B")
    write_json(owner / "whole.json", {"tensors": TENSORS, "defaults": {"seed": 1}})
    expected = contents(api.snapshot_download(MODEL))
    for model in "meta-llama/Llama-3.1-8B", "tiny":
        assert api.model_info(model).id == model
        assert api.list_repo_refs(model).branches
        assert contents(api.snapshot_download(model)) == expected
    assert api.model_info("meta-llama/whole").sha != api.model_info("tensorwell/whole").sha
    # The cache, which now has it, does not lend it to the routes whose names have no owner.
    assert server.request("GET", "/v1/checkpoints/meta-llama/whole/model.safetensors").status == 404
    write_json(recipe.parent / "tree.json", {"tensors": TENSORS})
    assert api.list_repo_files("tensorwell/tree") == api.list_repo_files("tree")


def test_what_is_no_owner(server, recipe, tmp_path):
    root = recipe.parent
    for owner in recipe, root / ".hidden", tmp_path / "outside", root / "owner":
        owner.mkdir(exist_ok=True)
        write_recipe(owner / "inner")
        write_json(owner / "plain.json", {"tensors": TENSORS})
    (root / "out").symlink_to(tmp_path / "outside")
    (root / "shown").symlink_to(".hidden")

    def status(model):
        return server.request("GET", f"/v1/hub/api/models/{model}").status

    for owner in "tiny", ".hidden", "out", "..", ".", "%2E%2E%2Foutside", "":
        assert status(f"{owner}/inner") == status(f"{owner}/plain") == 404
    assert status("tiny/manifest") == status("tiny/config") == status("shown/plain") == 404
    time.sleep(0.25)  # until the daemon trusts the files' times
    assert status("owner/inner") == status("owner/plain") == 200
    write_recipe(root / "owner")
    assert status("owner/inner") == status("owner/plain") == 404


def test_the_default_owner_may_have_a_folder(api, server, recipe):
    owner = recipe.parent / "tensorwell"
    owner.mkdir()
    write_recipe(owner / "inner")
    write_json(owner / "tiny.json", {"tensors": TENSORS})
    assert api.list_repo_files("tensorwell/inner") == api.list_repo_files(MODEL) == FILES
    assert server.request("GET", "/v1/hub/api/models/inner").status == 404
    write_json(recipe.parent / "inner.json", {"tensors": TENSORS})
    assert api.list_repo_files("tensorwell/inner") == ["model.safetensors"]


@pytest.mark.parametrize("owner", ["someone", "tensorwell"])
def test_the_error_says_that_a_recipe_is_no_owner(server, recipe, owner):
    write_recipe(recipe.parent / owner)
    write_recipe(recipe.parent / owner / "inner")
    reply = server.request("GET", f"/v1/hub/api/models/{owner}/inner")
    assert reply.status == 404 and "cannot be an owner" in reply.headers["X-Error-Message"]


def test_the_branchs_ref_is_a_revision(api):
    (branch,) = api.list_repo_refs(MODEL).branches
    assert api.list_repo_files(MODEL, revision=branch.ref) == FILES
    assert Path(api.hf_hub_download(MODEL, "config.json", revision=branch.ref)).exists()
    assert sorted(contents(api.snapshot_download(MODEL, revision=branch.ref))) == FILES
    with pytest.raises(errors.RevisionNotFoundError):
        api.model_info(MODEL, revision="refs/heads/other")


def test_a_dataset(api, recipe, tmp_path):
    expected = written(recipe.parent / "data.json", tmp_path / "written")
    assert contents(api.snapshot_download("tensorwell/data", repo_type="dataset")) == expected
    assert [file.rfilename for file in api.dataset_info("data").siblings] == sorted(expected)
    system = HfFileSystem(endpoint=api.endpoint, token=False, skip_instance_cache=True)
    assert system.cat("datasets/tensorwell/data/001.x.bin") == expected["001.x.bin"]


def test_a_long_tree_has_pages_of_one_commit(api, server, recipe):
    def write_dataset(files):
        dataset = {"samples": files, "per_file": 1, "format": "raw"}
        write_json(
            recipe.parent / "data.json", {"dataset": dataset, "tensors": {"x": {"shape": 1}}}
        )

    write_dataset(10_500)
    paths = [
        entry.path for entry in api.list_repo_tree("data", recursive=True, repo_type="dataset")
    ]
    files = [f"{k // 1000:03}/{k % 1000:03}.x.bin" for k in range(10_500)]
    assert paths == sorted([*files, *(f"{k:03}" for k in range(11))])
    tree = "/v1/hub/api/datasets/tensorwell/data/tree/main"
    link = server.request("GET", f"{tree}?recursive=1", None, {"X-Forwarded-Proto": "https"})
    origin = server.url.replace("http:", "https:")
    (second,) = re.fullmatch(f'<{origin}(.*)>; rel="next"', link.headers["Link"]).groups()
    assert server.request("GET", second + "000000").json() == []
    assert server.request("GET", f"{tree}?cursor=7").status == 400
    write_dataset(10**12)
    assert server.request("GET", second).headers["X-Error-Code"] == "RevisionNotFound"
    assert api.dataset_info("data").siblings is None
    assert len(server.request("GET", f"{tree}/999/999").json()) == 1000


def test_the_token_is_the_clients_hub_token(recipe, tmp_path, monkeypatch):
    token = "a-token-for-this-test-alone"
    (tmp_path / "token").write_text(token)
    flags = "--device", "cpu", "--manifests", recipe.parent, "--token-file", tmp_path / "token"
    with Daemon(*flags) as daemon:
        for wrong in False, token + "x":
            with pytest.raises(errors.HfHubHTTPError, match="401"):
                client_of(daemon, tmp_path, monkeypatch, wrong).list_repo_files(MODEL)
            assert resolve(daemon, "config.json").status == 401
            assert daemon.request("GET", "/v1/hub/api/whoami-v2").status == 401
        api = client_of(daemon, tmp_path, monkeypatch, token)
        assert sorted(contents(api.snapshot_download(MODEL))) == FILES
