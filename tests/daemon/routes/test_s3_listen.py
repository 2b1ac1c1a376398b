"""--s3-listen serves S3 at its root, by the rules of the main address."""

import http.client
import signal
import socket
import ssl
from functools import partial

import boto3
import botocore
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from buckets import (
    CHECKPOINT,
    TOKEN,
    assert_error,
    document,
    isolated,  # noqa: F401
    sign,
    write_recipe,
)
from harness import TIMEOUT, Daemon
from installed import certificate
from sharing import eventually
from wire import accepts, connect, head, metric, open_stream, read_reply, refusal

FILE = "/model/model.safetensors"
LARGE_BYTES = 64 << 20


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listen")
    write_recipe(folder / "model", CHECKPOINT)
    write_recipe(folder / "v1", CHECKPOINT, {"s3": b"in the bucket v1"})
    write_recipe(folder / "large", {"tensors": {"a": {"shape": [LARGE_BYTES // 4]}}})
    flags = "--device", "cpu", "--manifests", folder, "--s3-listen", "127.0.0.1:0"
    return lambda *more, **options: Daemon(*flags, *more, **options)


@pytest.fixture(scope="module")
def server(start):
    with start() as running:
        yield running


def test_the_root_is_what_the_path_is(server):
    for path in "/", "/model?list-type=2", "/model/", FILE, "/model/absent", "/absent":
        ours, theirs = server.s3.request("GET", path), server.request("GET", f"/v1/s3{path}")
        assert theirs.status == (404 if "absent" in path else 200)
        assert (ours.status, ours.body) == (theirs.status, theirs.body)
    eventually(lambda: metric(server, "requests_total", route="s3", status="404") >= 2, True)


def test_every_path_is_a_bucket_and_a_key(server):
    assert server.s3.request("GET", "/v1/s3").content == b"in the bucket v1"
    assert_error(server.s3.request("GET", "/v1/tensor?shape=1"), 404, "NoSuchKey")
    assert_error(server.s3.request("GET", "/metrics"), 404, "NoSuchBucket")
    assert_error(server.s3.request("PUT", FILE, b"x"), 403, "AccessDenied", "read-only")
    assert_error(server.s3.request("GET", "/%zz"), 400, "InvalidArgument")
    assert_error(server.s3.request("GET", "/" + "x" * 25000), 431, "RequestHeaderSectionTooLarge")


@pytest.mark.parametrize("endpoint", ["path", "root"])
def test_virtual_host_style_is_told_to_use_path_style(server, endpoint):
    client, base = (server, "/v1/s3") if endpoint == "path" else (server.s3, "")

    def get(target, host):
        return client.request("GET", base + target, headers={"Host": f"{host}:{client.port}"})

    for target in "/?list-type=2&encoding-type=url", "/?location", "/model.safetensors":
        assert_error(get(target, "model.localhost"), 400, "InvalidRequest", "path-style")
        assert_error(
            get(target, f"model.{socket.gethostname()}"), 403, "AccessDenied", "path-style"
        )
    # A host may happen to be named like a bucket.
    assert document(get("/", "model.localhost")).tag == "ListAllMyBucketsResult"
    assert get(FILE, "model.localhost").status == 200
    assert_error(get("/absent/key", "model.localhost"), 404, "NoSuchBucket")


def test_boto3_in_virtual_host_style_shows_the_error(server):
    def send_to_loopback(request, **_):
        """In place of a resolver that knows *.localhost."""
        request.headers["Host"] = host = f"model.localhost:{server.port}"
        assert request.url.startswith(f"http://{host}/")
        request.url = request.url.replace("model.localhost", "127.0.0.1")

    config = Config(signature_version=botocore.UNSIGNED, s3={"addressing_style": "virtual"})
    client = boto3.client("s3", endpoint_url=f"http://localhost:{server.port}/v1/s3", config=config)
    client.meta.events.register("before-send", send_to_loopback)
    for ask in (
        client.list_objects,
        client.list_objects_v2,
        partial(client.get_object, Key="model.safetensors"),
    ):
        with pytest.raises(ClientError, match="use path-style addressing"):
            ask(Bucket="model")
    with pytest.raises(ClientError, match="400"):
        client.head_bucket(Bucket="model")


@pytest.mark.parametrize("version", ["s3v4", botocore.UNSIGNED], ids=["signed", "unsigned"])
def test_a_client_at_the_root_of_the_main_address_is_told_where_to_go(server, version):
    keys = {"aws_access_key_id": "any", "aws_secret_access_key": "any"}
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=server.url, config=Config(signature_version=version), **keys
    )
    for ask in client.list_buckets, partial(client.list_objects_v2, Bucket="model"):
        with pytest.raises(ClientError, match=r"/v1/s3 .* --s3-listen"):
            ask()


@pytest.mark.parametrize(
    "header",
    [
        {"Authorization": "AWS key:signature"},
        {"X-Amz-Date": "20300131T235959Z"},
        {"amz-sdk-request": "attempt=1"},
    ],
)
def test_both_hints_know_an_s3_client_by_the_same_headers(server, header):
    assert_error(server.request("GET", "/", None, header), 400, "InvalidRequest", "--s3-listen")
    assert server.s3.request("HEAD", "/", None, header).status == 400
    assert server.s3.request("HEAD", "/").status == 200


def test_an_etag_may_lack_its_quotes(server):
    etag = server.s3.request("HEAD", FILE).headers["ETag"].strip('"')
    for headers, status in [
        ({"If-Match": etag}, 206),
        ({"If-Match": etag[:-1]}, 412),
        ({"If-None-Match": etag}, 304),
        ({"If-Range": etag}, 206),
    ]:
        reply = server.s3.request("GET", FILE, headers=headers | {"Range": "bytes=0-7"})
        assert reply.status == status, headers


def test_a_foreign_host_is_refused_though_the_main_address_takes_any(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with start(listen="unix:socket") as daemon:
        reply = daemon.s3.request("GET", FILE, headers={"Host": "site.example"})
        assert_error(reply, 403, "AccessDenied", "--allow-anonymous")


def test_an_address_that_cannot_be_used_stops_the_start():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for address, words in [
            (f"0.0.0.0:{port}", "--allow-anonymous"),
            (f"127.0.0.1:{port}", "in use"),
            ("9000", "not an address"),
        ]:
            message = refusal("--listen", "127.0.0.1:0", env={"TENSORWELL_S3_LISTEN": address})
            assert "--s3-listen: " in message and words in message


def test_the_token_and_tls_hold_there_too(start):
    cert, key = certificate()
    with start("--tls-cert", cert, "--tls-key", key, env={"TENSORWELL_TOKEN": TOKEN}) as daemon:
        s3, context = daemon.s3, ssl.create_default_context(cafile=cert)
        s3.connect = lambda: http.client.HTTPSConnection(
            "127.0.0.1", s3.port, timeout=TIMEOUT, context=context
        )
        assert s3.url.startswith("https://")
        assert_error(s3.request("GET", FILE), 403, "AccessDenied", "token")
        for headers in sign(s3, FILE), {"Authorization": f"Bearer {TOKEN}"}:
            assert s3.request("GET", FILE, headers=headers).status == 200


def test_both_addresses_share_the_limit_on_connections(start):
    with start("--max-connections", 1) as daemon, connect(daemon) as first:
        first.sendall(head("/healthz"))
        assert read_reply(first).status == 200
        assert_error(daemon.s3.request("GET", FILE), 503, "SlowDown", "--max-connections")


def test_a_stop_closes_the_address_and_finishes_its_replies(start):
    with start() as daemon, open_stream(daemon.s3, "/large/model.safetensors") as stream:
        daemon.process.send_signal(signal.SIGTERM)
        eventually(lambda: accepts(daemon.s3), False)
        assert len(stream.read()) > LARGE_BYTES
        assert daemon.process.wait(TIMEOUT) == 0
