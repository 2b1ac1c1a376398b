"""Real S3 clients list and read, signed and unsigned, directly and through nginx."""

import hashlib
import io
import json
import shutil
from contextlib import ExitStack

import numpy as np
import pyarrow.fs
import pyarrow.parquet
import pytest
from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ClientError
from buckets import (
    CHECKPOINT,
    TOKEN,
    arrow,
    assert_error,
    boto,
    dataset,
    fsspec,
    fsspec_options,
    isolated,  # noqa: F401
    rclone,
    write_recipe,
)
from harness import Daemon
from nginx import NGINX, Nginx, replicas
from wire import connect, head, read_reply

pytestmark = pytest.mark.slow

OWN = {"config.json": b"{}", "a b+c=d,e&%41é.txt": b"odd", "empty": b""}
MANY = [f"{k // 1000:03}/{k % 1000:03}.x.bin" for k in range(1203)]
needs_nginx = pytest.mark.skipif(not NGINX, reason="nginx is not installed")
needs_rclone = pytest.mark.skipif(not shutil.which("rclone"), reason="rclone is not installed")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buckets")
    write_recipe(folder / "model", CHECKPOINT, OWN)
    write_recipe(folder / "many", dataset(len(MANY)))
    write_recipe(folder / "table", dataset(2500, 1000, "parquet", x={"shape": []}))
    (folder / ".token").write_text(TOKEN)
    return folder


@pytest.fixture(scope="module")
def files(daemon):
    return OWN | {
        "model.safetensors": daemon.request(
            "POST", "/v1/checkpoint", json.dumps(CHECKPOINT)
        ).content
    }


@pytest.fixture(scope="module")
def last_sample(daemon):
    return daemon.tensor(shape=[len(MANY), 4], name="x")[-1].tobytes()


@pytest.fixture(
    scope="module",
    params=["unsigned", "ignored", "signed", pytest.param("nginx", marks=needs_nginx)],
)
def access(request, root, tmp_path_factory):
    """A server, and the secret key to use."""
    has_token = request.param in ("signed", "nginx")
    flags = ["--token-file", root / ".token"] if has_token else []
    with ExitStack() as stack:
        server = stack.enter_context(Daemon("--device", "cpu", "--manifests", root, *flags))
        if request.param == "nginx":
            prefix = tmp_path_factory.mktemp("nginx")
            server = stack.enter_context(Nginx(prefix, server.port, server.port))
        yield server, None if request.param == "unsigned" else TOKEN


def test_boto3(access, files, last_sample):
    s3 = boto(*access)
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["many", "model", "table"]
    s3.head_bucket(Bucket="many")
    assert s3.get_bucket_location(Bucket="many")["LocationConstraint"] is None
    assert "Status" not in s3.get_bucket_versioning(Bucket="many")
    assert s3.get_object_tagging(Bucket="many", Key=MANY[0])["TagSet"] == []
    for operation in "list_objects", "list_objects_v2":
        pages = s3.get_paginator(operation).paginate
        assert list(pages(Bucket="many").search("Contents[].Key")) == MANY
        folders = pages(Bucket="many", Delimiter="/", PaginationConfig={"PageSize": 1})
        assert list(folders.search("CommonPrefixes[].Prefix")) == ["000/", "001/"]
        listed = pages(Bucket="model", PaginationConfig={"PageSize": 1}).search("Contents[].Key")
        assert list(listed) == sorted(files)
    parts = TransferConfig(multipart_threshold=9000, multipart_chunksize=9000)
    for key, content in files.items():
        s3.download_fileobj("model", key, copy := io.BytesIO(), Config=parts)
        assert copy.getvalue() == content
    with_slash = boto(*access, end="/")
    assert with_slash.get_object(Bucket="many", Key=MANY[-1])["Body"].read() == last_sample
    with pytest.raises(s3.exceptions.NoSuchKey, match="there is no file"):
        s3.get_object(Bucket="many", Key="000")
    with pytest.raises(s3.exceptions.NoSuchBucket):
        s3.list_objects_v2(Bucket="absent")
    with pytest.raises(ClientError, match=r"AccessDenied.*read-only"):
        s3.put_object(Bucket="many", Key="new", Body=bytes(40 << 20))


def test_s3fs(access, files, last_sample, tmp_path):
    fs = fsspec(*access)
    assert fs.ls("many") == ["many/000", "many/001"]
    assert fs.glob("many/001/20*") == [f"many/{key}" for key in MANY[-3:]]
    assert fs.find("many") == [f"many/{key}" for key in MANY]
    assert fs.isdir("many/001") and not fs.exists("many/002") and not fs.exists("absent/key")
    with fs.open(f"many/{MANY[-1]}") as file:
        file.seek(4)
        assert file.read() == last_sample[4:]
    fs.get("model/", str(tmp_path), recursive=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
    with pytest.raises(PermissionError, match="read-only"):
        fs.pipe("many/new", b"1")


def test_pyarrow(access, files, daemon):
    fs = arrow(*access)
    found = fs.get_file_info(pyarrow.fs.FileSelector("many", recursive=True))
    assert sorted(info.path for info in found if info.is_file) == [f"many/{key}" for key in MANY]
    kinds = [info.type.name for info in fs.get_file_info(["many", "many/001", "many/002"])]
    assert kinds == ["Directory", "Directory", "NotFound"]
    for key, content in files.items():
        with fs.open_input_file(f"model/{key}") as file:
            assert file.read() == content
    column = pyarrow.parquet.read_table("table", filesystem=fs)["x"].to_numpy()
    np.testing.assert_array_equal(column, daemon.tensor(shape=2500, name="x"))


@needs_rclone
@pytest.mark.parametrize("provider", ["Other", "Minio"])
def test_rclone(access, provider, files, last_sample, tmp_path):
    def run(*arguments):
        done = rclone(*access, provider, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("lsf", "well:") == b"many/\nmodel/\ntable/\n"
    assert sorted(run("lsf", "-R", "--files-only", "well:many").decode().split()) == MANY
    assert run("lsf", "--s3-list-chunk=1", "well:many") == b"000/\n001/\n"
    assert run("cat", f"well:many/{MANY[-1]}") == last_sample
    run("copy", "well:model", tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


@needs_rclone
def test_rclone_copies_again_what_an_edit_has_changed(tmp_path):
    manifest, copy = tmp_path / "edited.json", tmp_path / "copy"
    with Daemon("--device", "cpu", "--manifests", tmp_path) as server:
        for seed in 1, 2:
            manifest.write_text(json.dumps(CHECKPOINT | {"defaults": {"seed": seed}}))
            assert rclone(server, None, "Other", "sync", "well:edited", copy).returncode == 0
            want = server.request("POST", "/v1/checkpoint", manifest.read_text()).content
            assert (copy / "model.safetensors").read_bytes() == want


@needs_rclone
@pytest.mark.parametrize("secret", [None, "wrong"])
def test_no_client_reads_without_the_token(root, secret):
    path = "model/config.json"
    with Daemon("--device", "cpu", "--manifests", root, "--token-file", root / ".token") as server:
        with pytest.raises(ClientError, match="token"):
            boto(server, secret).get_object(Bucket="model", Key="config.json")
        with pytest.raises(PermissionError):
            fsspec(server, secret).cat_file(path)
        with pytest.raises(OSError, match="ACCESS_DENIED"):
            arrow(server, secret).open_input_file(path)
        done = rclone(server, secret, "Other", "cat", "well:model")
        assert done.returncode != 0 and not done.stdout and b"token" in done.stderr


@needs_nginx
def test_nginx_spools_no_body_of_any_size_and_takes_a_request_without_host(daemon, tmp_path):
    with Nginx(tmp_path, daemon.port, daemon.port) as nginx:
        with connect(nginx) as client:
            client.sendall(head("/v1/s3/b/k", "Content-Length: 5368709120", method="PUT"))
            words = daemon.request("PUT", "/v1/s3/b/k").body.split(b"\n")[1]
            assert_error(reply := read_reply(client), 403, "AccessDenied")
            assert reply.body == words
        with connect(nginx) as client:
            client.sendall(head("/v1/s3/b/k", "Content-Length: 5368709120") + b"x")
            assert_error(read_reply(client), 413, "EntityTooLarge")
        with connect(nginx) as client:
            client.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            assert read_reply(client).status == 200


def files_served(replica):
    return replica.log().count(".x.bin")


@needs_nginx
def test_dask_reads_a_dataset_while_a_replica_is_killed(daemon, tmp_path):
    import dask.bytes  # here, since every worker of pytest imports this module
    import distributed

    class Killer(distributed.SchedulerPlugin):
        """Runs inside the scheduler, which can hand out no further task meanwhile."""

        def transition(self, *details, **more):
            if victim.process.returncode is None and files_served(victim) >= 6:
                victim.kill()

    write_recipe(tmp_path / "manifests" / "set", dataset(6400, 100, x={"shape": [512]}))
    (tmp_path / "token").write_text(TOKEN)
    flags = "--manifests", tmp_path / "manifests", "--token-file", tmp_path / "token"
    with (
        replicas(tmp_path, *flags) as (nginx, victim, survivor),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        _, blocks = dask.bytes.read_bytes(
            "s3://set/*.bin", blocksize=None, sample=False, **fsspec_options(nginx, TOKEN)
        )
        sums = [dask.delayed(lambda data: hashlib.sha256(data).digest())(b) for (b,) in blocks]
        cluster.scheduler.add_plugin(Killer())
        got = client.compute(sums, retries=3, sync=True)
        assert victim.process.returncode is not None
        assert 6 <= files_served(victim) < files_served(survivor)
    want = daemon.tensor(shape=[6400, 512], name="x").reshape(64, -1)
    assert got == [hashlib.sha256(file).digest() for file in want]
