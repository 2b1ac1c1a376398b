"""/v1/s3 on the wire: objects, errors, writes and subresources."""

import json
import re
import socket
import subprocess
from datetime import timedelta
from email.utils import format_datetime, parsedate_to_datetime

import botocore.session
import pytest
from buckets import CHECKPOINT, assert_error, document, target, write_recipe
from harness import Daemon
from wire import connect, head, open_stream, read_reply

FILE = "/v1/s3/plain/model.safetensors"
FILES = {"config.json": b'{"a": 1}', "empty": b"", "a b+c=d,%41&<é>.txt": b"odd"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    outside = tmp_path_factory.mktemp("s3")
    (outside / "secret").write_text("not for clients")
    (outside / "secret.json").write_text(json.dumps(CHECKPOINT))
    folder = outside / "manifests"
    write_recipe(folder / "recipe", CHECKPOINT, FILES | {".hidden": b"not for clients"})
    write_recipe(folder / "recipe" / "nested", CHECKPOINT, {"file": b"not for clients"})
    (folder / "plain.json").write_text(json.dumps(CHECKPOINT))
    (folder / "broken.json").write_text('{"tensors": {"<a>": {"shape": [3], "dist": "&\\u0001"}}}')
    return folder


@pytest.fixture(scope="module")
def server(root):
    with Daemon("--device", "cpu", "--manifests", root) as running:
        yield running


def get(server, path, **headers):
    return server.request("GET", path, None, {k.replace("_", "-"): v for k, v in headers.items()})


@pytest.mark.parametrize("path", ["/v1/s3", "/v1/s3/", "/v1/s3//", "/v1/s3?x-id=ListBuckets"])
def test_the_buckets_are_the_folders(server, path):
    buckets = document(get(server, path)).findall("Buckets/Bucket")
    assert [bucket.findtext("Name") for bucket in buckets] == ["broken", "plain", "recipe"]
    assert all(bucket.findtext("CreationDate") for bucket in buckets)


def test_without_manifests_there_are_no_buckets(daemon):
    assert not document(get(daemon, "/v1/s3")).findall("Buckets/Bucket")
    assert_error(get(daemon, FILE), 404, "NoSuchBucket", "--manifests")
    assert get(daemon, "/v1/s3x").json()["status"] == 404


@pytest.mark.parametrize(
    ("path", "status"),
    [("plain", 200), ("plain/", 200), ("absent", 404), ("broken", 400), ("recipe/nested/", 404)],
)
def test_head_of_a_bucket(server, path, status):
    reply = server.request("HEAD", f"/v1/s3/{path}")
    assert (reply.status, reply.body) == (status, b"")


def test_an_object_is_the_checkpoint_and_agrees_with_its_listing(server):
    want = get(server, "/v1/checkpoints/plain/model.safetensors").content
    reply, headed = get(server, f"{FILE}?x-id=GetObject"), server.request("HEAD", FILE)
    (entry,) = document(get(server, "/v1/s3/plain")).findall("Contents")
    assert reply.content == want
    for headers in reply.headers, headed.headers:
        assert re.fullmatch(r'"[0-9a-f]{32}-1"', headers["ETag"])
        assert headers["ETag"] == entry.findtext("ETag")
        assert headers["Content-Length"] == entry.findtext("Size") == str(len(want))
        date = parsedate_to_datetime(headers["Last-Modified"])
        assert f"{date:%Y-%m-%dT%H:%M:%S}.000Z" == entry.findtext("LastModified")


@pytest.mark.parametrize("name", FILES)
def test_a_recipes_own_files(server, name):
    assert get(server, target("recipe", name)).content == FILES[name]


def test_ranges_and_parts(server):
    whole = get(server, FILE).content
    size = len(whole)
    for asked, first, end in ("5-9", 5, 10), ("9-", 9, size), ("-7", size - 7, size):
        reply = get(server, FILE, Range=f"bytes={asked}")
        assert (reply.status, reply.body) == (206, whole[first:end])
        assert reply.headers["Content-Range"] == f"bytes {first}-{end - 1}/{size}"
    assert get(server, FILE, Range="bytes=0-52428799").content == whole
    headed = server.request("HEAD", FILE, None, {"Range": "bytes=5-9"})
    assert (headed.status, headed.headers["Content-Length"]) == (206, "5")
    past = get(server, FILE, Range=f"bytes={size}-")
    assert_error(past, 416, "InvalidRange", str(size))
    assert past.headers["Content-Range"] == f"bytes */{size}"

    part = get(server, f"{FILE}?partNumber=1")
    assert (part.status, part.body, part.headers["x-amz-mp-parts-count"]) == (206, whole, "1")
    assert get(server, "/v1/s3/recipe/empty?partNumber=1").content == b""
    assert_error(get(server, f"{FILE}?partNumber=2"), 416, "InvalidPartNumber")
    for bad in "0", "-1", "one", "":
        assert_error(get(server, f"{FILE}?partNumber={bad}"), 400, "InvalidArgument", "partNumber")
    assert_error(get(server, f"{FILE}?partNumber=1", Range="bytes=0-1"), 400, "InvalidArgument")


def test_conditions(server):
    headers = server.request("HEAD", FILE).headers
    etag, date = headers["ETag"], headers["Last-Modified"]
    earlier, later = (
        format_datetime(parsedate_to_datetime(date) + timedelta(seconds=step), usegmt=True)
        for step in (-1, 1)
    )
    for status, conditions in [
        (200, {"If_Match": etag, "If_Unmodified_Since": earlier}),
        (412, {"If_Match": '"other"'}),
        (304, {"If_None_Match": etag}),
        (200, {"If_None_Match": '"other"', "If_Modified_Since": date}),
        (304, {"If_Modified_Since": date}),
        (200, {"If_Modified_Since": earlier}),
        (304, {"If_Modified_Since": later}),
        (200, {"If_Unmodified_Since": date}),
        (200, {"If_Unmodified_Since": "no date"}),
        (412, {"If_Unmodified_Since": earlier}),
        (206, {"Range": "bytes=1-2", "If_Range": etag}),
        (206, {"Range": "bytes=1-2", "If_Range": date}),
        (200, {"Range": "bytes=1-2", "If_Range": later}),
    ]:
        reply = get(server, FILE, **conditions)
        assert reply.status == status, conditions
        if status == 412:
            assert_error(reply, 412, "PreconditionFailed", etag)


def test_an_edit_changes_the_etag_and_replicas_agree(server, tmp_path):
    def version(daemon):
        return daemon.request("HEAD", FILE).headers["ETag"]

    (tmp_path / "plain.json").write_text(json.dumps(CHECKPOINT, indent=1))
    with Daemon("--device", "cpu", "--manifests", tmp_path) as replica:
        assert version(replica) == version(server)
        (tmp_path / "plain.json").write_text(json.dumps(CHECKPOINT | {"defaults": {"seed": 2}}))
        assert version(replica) != version(server)


def test_errors_have_s3s_codes_and_our_messages(server):
    assert_error(get(server, "/v1/s3/absent"), 404, "NoSuchBucket", "absent")
    assert_error(get(server, "/v1/s3/absent/key"), 404, "NoSuchBucket")
    assert_error(get(server, "/v1/s3/plain/%3C/a%3E%26%01%FF%0D"), 404, "NoSuchKey", "</a>&��\r")
    assert_error(get(server, f"{FILE}/"), 404, "NoSuchKey")
    assert_error(get(server, "/v1/s3/broken?list-type=2"), 400, "InvalidArgument", "<a>")
    assert_error(get(server, "/v1/s3/broken/model.safetensors"), 400, "InvalidArgument", "dist")
    assert_error(get(server, f"{FILE}?versionId=7"), 404, "NoSuchVersion")
    assert get(server, f"{FILE}?versionId=null").content == get(server, FILE).content


def test_a_device_that_the_server_lacks_is_not_implemented(tmp_path):
    write_recipe(tmp_path / "gpu", {"tensors": {"a": {"shape": [3], "device": "cuda"}}})
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        for path in "/v1/s3/gpu", "/v1/s3/gpu/model.safetensors":
            assert_error(get(daemon, path), 501, "NotImplemented", "device")


@pytest.mark.parametrize(
    "path",
    [
        "recipe/manifest.json",
        "recipe/.hidden",
        "recipe/nested/file",
        "recipe/nested%2Ffile",
        "recipe/../plain.json",
        "recipe/../../secret",
        "recipe/%2E%2E/%2E%2E/secret",
        "recipe/./config.json",
        "recipe//config.json",
        "../secret/model.safetensors",
        "..%2Fsecret/model.safetensors",
        "./plain.json",
        "//etc/passwd",
        "x" * 5000,
        "recipe/" + "x" * 5000,
    ],
    ids=lambda path: path[:40],
)
def test_only_a_folders_files_can_be_reached(server, path):
    reply = get(server, f"/v1/s3/{path}")
    assert reply.status == 404 and document(reply).findtext("Code").startswith("NoSuch")


@pytest.mark.parametrize("method", ["PUT", "POST", "DELETE", "PATCH", "OPTIONS", "MKCOL"])
def test_writes_are_refused(server, method):
    for path in "/v1/s3", "/v1/s3/new", FILE, f"{FILE}?uploads", "/v1/s3/plain?delete", "/v1/s3/%":
        for body in None, bytes(100_000):
            assert_error(server.request(method, path, body), 403, "AccessDenied", "read-only")


@pytest.mark.parametrize(
    "headers", [["Content-Length: 5368709120"], ["Content-Length: 9", "Expect: 100-continue"]]
)
def test_an_upload_is_refused_before_its_body(server, headers):
    with connect(server) as client:
        client.sendall(head(FILE, *headers, method="PUT"))
        assert_error(read_reply(client), 403, "AccessDenied")


@pytest.mark.slow
def test_an_upload_of_unknown_length_is_refused_without_its_end(server):
    chunk = b"100000\r\n" + bytes(1 << 20) + b"\r\n"
    with connect(server) as client:
        client.sendall(head(FILE, "Transfer-Encoding: chunked", method="PUT"))
        for _ in range(512):  # as much as is read and dropped
            client.sendall(chunk)
        client.sendall(b"1\r\nx\r\n")
        assert_error(read_reply(client), 403, "AccessDenied")


before_mhd_1 = pytest.mark.skipif(
    subprocess.run(["pkg-config", "--atleast-version=1", "libmicrohttpd"]).returncode == 0,
    reason="libmicrohttpd 1 refuses this request itself, in HTML",
)


@pytest.mark.parametrize(
    ("request_", "status", "code"),
    [
        (head("/v1/s3/plain/%zz"), 400, "InvalidArgument"),
        (head("/v1/s3/plain/a%00"), 400, "InvalidArgument"),
        (head("/v1/s3/plain?prefix=%"), 400, "InvalidArgument"),
        pytest.param(
            head(FILE, "Transfer-Encoding: gzip"), 400, "InvalidArgument", marks=before_mhd_1
        ),
        (head(FILE, "Content-Length: 70000") + bytes(70000), 413, "EntityTooLarge"),
        (head(FILE, "Long: " + "x" * 25000), 431, "RequestHeaderSectionTooLarge"),
        (head("/v1/s3?" + "a&" * 400), 431, "RequestHeaderSectionTooLarge"),
    ],
    ids=range(7),
)
def test_errors_of_the_transport_are_xml_too(server, request_, status, code):
    with connect(server) as client:
        client.sendall(request_)
        assert_error(read_reply(client), status, code)


def test_a_busy_server_says_slow_down(root):
    with (
        Daemon("--device", "cpu", "--manifests", root, "--max-connections", 1) as daemon,
        open_stream(daemon),
    ):
        reply = get(daemon, FILE)
        assert_error(reply, 503, "SlowDown", "--max-connections")
        assert reply.headers["Retry-After"]


@pytest.mark.slow
def test_a_late_request_times_out_in_xml():
    with (
        Daemon("--device", "cpu", "--request-timeout", 1) as daemon,
        socket.create_connection(("127.0.0.1", daemon.port), 30) as client,
    ):
        client.sendall(head(FILE)[:-2])
        assert_error(read_reply(client), 408, "RequestTimeout")


def test_no_subresource_is_answered_with_a_listing_or_an_object(server):
    model = botocore.session.get_session().get_service_model("s3")
    calls = [model.operation_model(name).http for name in model.operation_names]
    uris = {call["requestUri"] for call in calls if call["method"] == "GET"}
    uris = {uri for uri in uris if re.search(r"\?[\w-]+$", uri)} | {"/{Bucket}/{Key+}?uploadId=1"}
    assert len(uris) > 30
    for uri in uris:
        path = "/v1/s3" + uri.replace("{Bucket}", "plain").replace("{Key+}", "model.safetensors")
        for spelling in path, f"{path}=":
            reply = get(server, spelling)
            assert reply.status in (200, 404, 501), uri
            assert document(reply).tag != "ListBucketResult", uri
        assert_error(get(server, path.replace("plain", "absent")), 404, "NoSuchBucket")
    assert_error(get(server, "/v1/s3/plain/absent?tagging"), 404, "NoSuchKey")
    assert_error(get(server, "/v1/s3/plain?versions"), 501, "NotImplemented", "?versions")
    assert_error(get(server, "/v1/s3/plain?policy"), 404, "NoSuchBucketPolicy")
