"""minio-py and mc, which take no endpoint with a path, on --s3-listen: signed and unsigned."""

import json
import subprocess

import manual
import minio
import pytest
from buckets import (
    ACCESS_KEY,
    CHECKPOINT,
    TOKEN,
    dataset,
    isolated,  # noqa: F401
    write_recipe,
)
from harness import ROOT, TIMEOUT, Daemon

pytestmark = pytest.mark.slow

ODD = "a b+c=d,e&%41é.txt"
OWN = {ODD: b"0123456789", "empty": b""}
MANY = [f"{k // 1000:03}/{k % 1000:03}.x.bin" for k in range(1203)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
    write_recipe(folder / "model", CHECKPOINT, OWN)
    write_recipe(folder / "many", dataset(len(MANY)))
    return folder


@pytest.fixture(scope="module")
def files(daemon):
    weights = daemon.request("POST", "/v1/checkpoint", json.dumps(CHECKPOINT)).content
    return OWN | {"model.safetensors": weights}


@pytest.fixture(scope="module", params=[TOKEN, None], ids=["signed", "unsigned"])
def secret(request):
    return request.param


@pytest.fixture(scope="module")
def server(root, secret):
    flags = "--device", "cpu", "--manifests", root, "--s3-listen", "127.0.0.1:0"
    with Daemon(*flags, env={"TENSORWELL_TOKEN": secret} if secret else {}) as running:
        yield running.s3


def fetch(server, url):
    return server.request("GET", url.removeprefix(server.url))


def test_minio_py(server, secret, files, tmp_path):
    keys = {"access_key": ACCESS_KEY, "secret_key": secret} if secret else {}
    client = minio.Minio(f"127.0.0.1:{server.port}", secure=False, **keys)
    assert [bucket.name for bucket in client.list_buckets()] == ["many", "model"]
    assert client.bucket_exists("model") and not client.bucket_exists("absent")
    assert [item.object_name for item in client.list_objects("many")] == ["000/", "001/"]
    for is_v1 in False, True:
        listed = client.list_objects("many", recursive=True, use_api_v1=is_v1)
        assert [item.object_name for item in listed] == MANY
    assert [item.object_name for item in client.list_objects("model")] == sorted(files)
    for name, content in files.items():
        assert client.stat_object("model", name).size == len(content)
        client.fget_object("model", name, str(tmp_path / "copy"))
        assert (tmp_path / "copy").read_bytes() == content
    assert client.get_object("model", ODD, offset=2, length=3).read() == b"234"
    headers = {"response-content-type": "text/csv"}
    reply = fetch(server, client.presigned_get_object("model", ODD, response_headers=headers))
    assert (reply.content, reply.headers["Content-Type"]) == (OWN[ODD], "text/csv")
    with pytest.raises(minio.S3Error, match="NoSuchKey"):
        client.stat_object("model", "absent")
    with pytest.raises(minio.S3Error, match="read-only"):
        client.remove_object("model", ODD)


@pytest.fixture(scope="module")
def mc_folder():
    command = ROOT / "scripts" / "conda", "minio-client", "minio-client"
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr
    return f"{done.stdout.strip()}/bin"


@pytest.fixture
def mc(mc_folder, tmp_path):
    """Its configuration starts empty, without the public servers that mc would put there."""
    config = tmp_path / "config"
    config.mkdir()
    (config / "config.json").write_text('{"version": "10", "aliases": {}}')
    env = {"PATH": mc_folder, "HOME": tmp_path, "MC_CONFIG_DIR": config, "MC_UPDATE": "off"}

    def run(*arguments, status=0):
        done = subprocess.run(
            ["mc", *arguments], env=env, cwd=tmp_path, capture_output=True, timeout=TIMEOUT
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def test_mc(mc, server, secret, files, tmp_path):
    def records(*arguments):
        return [json.loads(line) for line in mc("--json", *arguments).splitlines()]

    mc("alias", "set", "well", server.url, *((ACCESS_KEY, secret) if secret else ("", "")))
    assert b"is ready" in mc("ready", "well")
    assert [item["key"] for item in records("ls", "well")] == ["many/", "model/"]
    assert [item["key"] for item in records("ls", "--recursive", "well/many")] == MANY
    assert records("stat", f"well/model/{ODD}")[0]["size"] == len(OWN[ODD])
    assert mc("cat", "--offset", "7", f"well/model/{ODD}") == b"789"
    mc("mirror", "well/model", "copy")
    assert {path.name: path.read_bytes() for path in (tmp_path / "copy").iterdir()} == files
    assert not any("source" in item for item in records("mirror", "well/model", "copy"))
    assert b"read-only" in mc("rm", "well/model/empty", status=1)
    if secret:  # mc presigns only with keys
        (shared,) = records("share", "download", "--expire", "1h", f"well/model/{ODD}")
        assert fetch(server, shared["share"]).content == OWN[ODD]


def test_the_manuals_commands_for_mc(mc, tmp_path):
    lines = (ROOT / "docs" / "datasets.md").read_text().splitlines()
    flags = "--device", "cpu", "--manifests", ROOT / "examples", "--s3-listen", "127.0.0.1:0"
    with Daemon(*flags) as daemon:
        for line in (line for line in lines if line.startswith("mc ")):
            mc(*line.replace(f"http://{manual.S3_ADDRESS}", daemon.s3.url).split()[1:])
    assert (tmp_path / "llama" / "model.safetensors").exists()
