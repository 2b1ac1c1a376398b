"""Presigned URLs of both versions, as boto3 makes them, at both endpoints."""

import json
import re
from datetime import datetime, timedelta, timezone
from urllib.parse import quote

import botocore.auth
import pytest
from buckets import (
    ACCESS_KEY,
    CHECKPOINT,
    TOKEN,
    assert_error,
    boto,
    document,
    isolated,  # noqa: F401
    write_recipe,
)
from harness import Daemon
from sharing import eventually

KEY, CONTENT = "a b+c=d&%41é.txt", b"0123456789"
# boto3's default in us-east-1 is version 2.
VERSIONS = pytest.mark.parametrize("version", [None, "s3v4"], ids=["default", "v4"])


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("presigned")
    write_recipe(folder / "model", CHECKPOINT, {KEY: CONTENT, "other": b""})
    flags = "--manifests", folder, "--s3-listen", "127.0.0.1:0", "--log-requests"
    with Daemon("--device", "cpu", *flags, env={"TENSORWELL_TOKEN": TOKEN}) as running:
        yield running


@pytest.fixture(params=["path", "root"])
def server(request, guarded):
    return guarded if request.param == "path" else guarded.s3


def presign(server, version, operation="get_object", secret=TOKEN, seconds=3600, **parameters):
    if operation.endswith("_object"):
        parameters = {"Bucket": "model", "Key": KEY} | parameters
    client = boto(server, secret, signature=version)
    url = client.generate_presigned_url(operation, parameters, seconds)
    assert ("X-Amz-Signature" if version else "AWSAccessKeyId") in url
    return url.removeprefix(server.url)


@VERSIONS
def test_a_url_reads_what_it_was_made_for(server, version):
    url = presign(server, version, VersionId="null")
    assert server.request("GET", url).content == CONTENT
    assert server.request("GET", url, headers={"Range": "bytes=2-4"}).content == b"234"
    assert server.request("HEAD", presign(server, version, "head_object")).status == 200
    for operation, parameters, root in [
        ("list_buckets", {}, "ListAllMyBucketsResult"),
        ("list_objects_v2", {"Bucket": "model", "Prefix": "a "}, "ListBucketResult"),
        ("get_bucket_location", {"Bucket": "model"}, "LocationConstraint"),
    ]:
        reply = server.request("GET", presign(server, version, operation, **parameters))
        assert document(reply).tag == root


@VERSIONS
def test_a_url_reads_nothing_else(server, version):
    url = presign(server, version)
    path, query = url.split("?")
    for changed in [
        f"{path.rpartition('/')[0]}/other?{query}",
        f"{path.rpartition('/')[0]}?{query}",
        f"{url}&tagging",
        f"{url}&response-content-type=text/html",
        re.sub(r"Expires=\d", "Expires=4", url),
        presign(server, version, secret="wrong"),
    ]:
        assert_error(server.request("GET", changed), 403, "SignatureDoesNotMatch")
    assert server.request("HEAD", url).status == 403
    assert server.request("PUT", presign(server, version, "put_object")).status == 403


@VERSIONS
def test_no_part_of_the_signature_can_be_left_out_or_cut(guarded, version):
    path, query = presign(guarded, version).split("?")
    pairs = [pair for pair in query.split("&") if not pair.startswith("AWSAccessKeyId")]
    assert guarded.request("GET", f"{path}?{'&'.join(pairs)}").content == CONTENT
    for at, pair in enumerate(pairs):
        for part in "", pair.partition("=")[0], pair.removesuffix("%3D")[:-1]:
            changed = "&".join([*pairs[:at], part, *pairs[at + 1 :]])
            assert guarded.request("GET", f"{path}?{changed}").status == 403, changed


def test_the_url_of_version_2_expires(guarded):
    reply = guarded.request("GET", presign(guarded, None, seconds=-60))
    assert_error(reply, 403, "AccessDenied", "expired")


@pytest.mark.parametrize(
    ("age", "seconds", "refusal"),
    [
        (6 * 86400, 7 * 86400, None),
        (-600, 60, None),
        (120, 60, ("AccessDenied", "expired")),
        (-3600, 7200, ("RequestTimeTooSkewed", "clock")),
        (0, 7 * 86400 + 1, ("AccessDenied", "7 days")),
    ],
)
def test_the_url_of_version_4_holds_for_its_time(guarded, monkeypatch, age, seconds, refusal):
    then = datetime.now(timezone.utc) - timedelta(seconds=age)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: then)
    reply = guarded.request("GET", presign(guarded, "s3v4", seconds=seconds))
    if refusal:
        assert_error(reply, 403, *refusal)
    else:
        assert reply.content == CONTENT


@VERSIONS
def test_a_url_sets_the_headers_of_its_reply(server, version):
    headers = {
        "Cache-Control": "max-age=60",
        "Content-Disposition": 'attachment; filename="a&b +.txt"',
        "Content-Encoding": "identity",
        "Content-Language": "de",
        "Content-Type": "text/html; charset=utf-8",
    }
    parameters = {f"Response{name.replace('-', '')}": value for name, value in headers.items()}
    url = presign(server, version, ResponseExpires=datetime(2031, 1, 1), **parameters)
    reply = server.request("GET", url)
    headers |= {"Expires": "Wed, 01 Jan 2031 00:00:00 GMT", "Content-Security-Policy": "sandbox"}
    assert reply.content == CONTENT
    assert all(reply.headers.get_all(name) == [value] for name, value in headers.items())
    assert_error(server.request("GET", url, headers={"Range": "bytes=99-"}), 416, "InvalidRange")


@pytest.mark.parametrize("value", ["a\r\nSet-Cookie: b", "a" * 1025], ids=["newline", "long"])
def test_a_value_that_no_header_can_hold(guarded, value):
    reply = guarded.request("GET", presign(guarded, "s3v4", ResponseContentType=value))
    assert_error(reply, 400, "InvalidArgument", "response-content-type")


@VERSIONS
def test_no_signature_or_key_is_logged(server, version):
    mark = f"mark-{server.port}-{version}"
    url = presign(server, version, ResponseContentLanguage=mark)
    signature = re.search(r"Signature=([^&]*)", url)[1]
    for target in (
        url,
        quote(url, safe="/%"),
        f"/?{mark}&continuation-token=page2&token={quote(TOKEN)}",
    ):
        server.request("GET", target)
    eventually(lambda: server.log().count(mark), 3)
    log = server.log()
    assert not any(secret in log for secret in (signature, ACCESS_KEY, quote(TOKEN)))
    assert "continuation-token=page2" in log
    targets = [json.loads(line)["target"] for line in log.splitlines() if mark in line]
    assert re.sub(r"(Signature|Credential|KeyId)=[^&]*", r"\1=REDACTED", url) in targets
