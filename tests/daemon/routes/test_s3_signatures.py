"""With a token, /v1/s3 gives nothing to a request that lacks it. botocore and curl sign."""

import json
import subprocess

import pytest
from buckets import (
    ACCESS_KEY,
    CHECKPOINT,
    REGION,
    TOKEN,
    assert_error,
    isolated,  # noqa: F401
    sign,
)
from harness import TIMEOUT, Daemon
from wire import connect, hang_up, head, read_reply

FILE = "/v1/s3/private/model.safetensors"
PATHS = ["/v1/s3", "/v1/s3/private", "/v1/s3/private?location", FILE, "/v1/s3/absent/key"]


def guard(folder):
    (folder / "private.json").write_text(json.dumps(CHECKPOINT))
    (folder / ".token").write_text(TOKEN)
    return Daemon("--device", "cpu", "--manifests", folder, "--token-file", folder / ".token")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with guard(tmp_path_factory.mktemp("signatures")) as running:
        yield running


def get(server, path, headers):
    return server.request("GET", path, None, headers)


def test_the_token_as_a_bearer_or_a_secret_key(server):
    for path in PATHS:
        want = get(server, path, {"Authorization": f"Bearer {TOKEN}"})
        reply = get(server, path, sign(server, path))
        assert want.status == (404 if "absent" in path else 200)
        assert (reply.status, reply.body) == (want.status, want.body)


@pytest.mark.parametrize(
    "how",
    [
        {"key": "a/b/20300101/c"},
        {"region": "auto"},
        {"region": ""},
        {"minutes": 14},
        {"minutes": -14},
    ],
    ids=str,
)
def test_any_access_key_and_region_and_some_skew(server, how):
    assert get(server, FILE, sign(server, FILE, **how)).status == 200


def test_what_is_signed_is_the_canonical_form(server):
    signed = "/v1/s3/private?a-b=1&a=2&a=1&prefix=m%20%2F%C3%A9~&%C3%A9=&z="
    sent = "/v1/s3/private?z&prefix=m+/%c3%a9%7E&&a=1&a-b=1&%c3%a9&a=2"
    lines = [("X-Note", "a   b"), ("X-Note", "c"), ("Host", "localhost")]
    headers = [f"{name}:  {value}" for name, value in sign(server, signed, *lines).items()]
    headers = [line.replace(", ", ",") for line in headers if not line.startswith("Host")]
    with connect(server) as client:
        client.sendall(head(sent, *headers))
        assert read_reply(client).status == 200


@pytest.mark.parametrize("path", [FILE, "/v1/s3/private?prefix=m&list-type=2"])
def test_curl_signs(server, path):
    signing = "--aws-sigv4", f"aws:amz:{REGION}:s3", "--user", f"{ACCESS_KEY}:{TOKEN}"
    body = subprocess.check_output(["curl", "-qsf", *signing, server.url + path], timeout=TIMEOUT)
    assert body == get(server, path, sign(server, path)).content


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        (lambda server, path: {}, "AccessDenied"),
        (lambda server, path: {"Authorization": "Bearer wrong"}, "AccessDenied"),
        (lambda server, path: {"Authorization": f"AWS {ACCESS_KEY}:{TOKEN}"}, "AccessDenied"),
        (lambda server, path: {"Authorization": "AWS4-HMAC-SHA256"}, "AccessDenied"),
        (lambda server, path: sign(server, path, secret="wrong"), "SignatureDoesNotMatch"),
        (lambda server, path: sign(server, path, secret="", key=TOKEN), "SignatureDoesNotMatch"),
        (lambda server, path: sign(server, path, minutes=16), "RequestTimeTooSkewed"),
        (lambda server, path: sign(server, path, minutes=-16), "RequestTimeTooSkewed"),
        (lambda server, path: sign(server, path, omit="host"), "AccessDenied"),
    ],
    ids=["none", "bearer", "v2", "empty", "secret", "key", "early", "late", "no host"],
)
def test_a_refusal_is_the_same_whatever_exists(server, headers, code):
    messages = set()
    for path in PATHS:
        reply = get(server, path, headers(server, path))
        assert_error(reply, 403, code)
        assert server.request("HEAD", path, None, headers(server, path)).status == 403
        messages.add(reply.body.translate(None, b"0123456789"))
    assert len(messages) == 1 and TOKEN.encode() not in reply.body


def test_a_signature_holds_for_its_own_request_only(server):
    headers = dict(sign(server, FILE, ("Range", "bytes=0-9")))
    assert get(server, FILE, headers).status == 206
    for path in "/v1/s3/private", f"{FILE}?tagging", FILE.replace("/private", "//private"):
        assert_error(get(server, path, headers), 403, "SignatureDoesNotMatch")
    assert server.request("HEAD", FILE, None, headers).status == 403
    assert get(server, FILE, headers | {"Host": "other"}).status == 403
    for name in headers:
        assert get(server, FILE, {k: v for k, v in headers.items() if k != name}).status == 403
    assert get(server, "/v1/info", sign(server, "/v1/info")).status == 401


def test_no_change_to_a_signed_header_is_taken(server):
    headers = dict(sign(server, FILE, ("Range", "bytes=0-9")))
    for name, value in headers.items():
        unsigned = range(value.find(ACCESS_KEY), value.find(ACCESS_KEY) + len(ACCESS_KEY))
        for at in range(len(value)):
            changes = [value[:at]]
            if name != "Authorization" or at not in unsigned:
                changes.append(value[:at] + ("1" if value[at] == "0" else "0") + value[at + 1 :])
            for changed in changes:
                assert get(server, FILE, headers | {name: changed}).status == 403, changed


def test_a_new_token_is_the_new_secret_key(tmp_path):
    def statuses():
        return [get(daemon, FILE, sign(daemon, FILE, secret=s)).status for s in (TOKEN, longest)]

    longest = "t" * 1023
    with guard(tmp_path) as daemon:
        (tmp_path / ".token").write_text(longest)
        assert statuses() == [200, 403]
        hang_up(daemon, "read the token again")
        assert statuses() == [403, 200]


def test_without_a_token_signatures_are_ignored(daemon):
    for headers in sign(daemon, "/v1/s3", minutes=999), {"Authorization": "AWS4-HMAC-SHA256 ?"}:
        assert get(daemon, "/v1/s3?X-Amz-Signature=0", headers).status == 200
