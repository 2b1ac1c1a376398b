"""A daemon with no token keeps other sites' pages out, by Host and by Origin."""

import socket

import pytest
from harness import TIMEOUT, Daemon
from nginx import NGINX, Nginx
from wire import assert_problem, connect, head, read_reply

SITE = {"Host": "site.example:7470"}
PAGE = {"Origin": "https://site.example"}
PATHS = [
    "/",
    "/v1/tensor?shape=1",
    "/v1/zarr/shape=1/zarr.json",
    "/v1/s3",
    "/v1/s3/b/k",
    "/v1/hub/api/models/tensorwell/m",
    "/v1/checkpoints/m/model.safetensors",
    "/v1/info",
    "/metrics",
    "/absent",
]


def post(daemon, headers):
    return daemon.request("POST", "/v1/tensor", "shape=1", headers)


@pytest.mark.parametrize("path", PATHS)
def test_every_route_refuses_a_foreign_host(daemon, path):
    reply = daemon.request("GET", path, headers=SITE)
    assert reply.status == 403 and b"--allow-anonymous" in reply.body


def test_a_probe_may_use_any_name(daemon):
    assert daemon.request("GET", "/healthz", headers=SITE).status == 200


def test_the_daemons_own_names(daemon):
    own = socket.gethostname()
    names = ["127.0.0.1", "192.0.2.1", "[::1]", "LocalHost", "localhost.", "a.localhost", own]
    for name in names:
        for port in "", ":80":
            assert daemon.get("shape=1", {"Host": name + port}).status == 200, name
    lookalikes = ["localhost.example", "127.0.0.1.example", "xlocalhost", f"{own}.example"]
    for name in [*lookalikes, "[x]", "[", ":", ".", "x" * 999]:
        assert_problem(daemon.get("shape=1", {"Host": name}), 403)
    with connect(daemon) as client:
        client.sendall(b"GET /v1/info HTTP/1.0\r\n\r\n")
        assert read_reply(client).status == 200


def test_the_name_that_it_listens_on():
    """The resolver takes 127.1, but in Host it is no address."""
    with Daemon("--device", "cpu", listen="127.1:0") as daemon:
        assert daemon.get("shape=1", {"Host": f"127.1:{daemon.port}"}).status == 200
        assert daemon.get("shape=1", {"Host": f"127.2:{daemon.port}"}).status == 403


@pytest.mark.parametrize(
    "origin", [PAGE["Origin"], "null", "http://127.0.0.1:1", "http://localhost"]
)
def test_a_page_of_another_origin_cannot_post(daemon, origin):
    for path in "/v1/tensor", "/v1/checkpoint", "/v1/hub/api/models/tensorwell/m/paths-info/main":
        reply = daemon.request("POST", path, "shape=1", {"Origin": origin})
        assert_problem(reply, 403, "--allow-origin")


def test_its_own_origin_and_allowed_ones_can_post(daemon):
    assert post(daemon, {"Origin": daemon.url}).status == 200
    for allowed in PAGE["Origin"], "*":
        with Daemon("--device", "cpu", "--allow-origin", allowed) as opened:
            assert post(opened, PAGE).content == post(daemon, {}).content
            assert post(opened, PAGE | SITE).status == 403


@pytest.mark.parametrize("env", [{"TENSORWELL_TOKEN": "x"}, {"TENSORWELL_ALLOW_ANONYMOUS": "yes"}])
def test_a_token_or_the_option_lifts_both_checks(daemon, env):
    with Daemon("--device", "cpu", env=env) as opened:
        headers = SITE | PAGE | {"Authorization": "Bearer x"}
        assert post(opened, headers).content == post(daemon, {}).content


def test_a_unix_socket_takes_any_host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Daemon("--device", "cpu", listen="unix:http"), socket.socket(socket.AF_UNIX) as client:
        client.settimeout(TIMEOUT)
        client.connect("http")
        client.sendall(b"GET /v1/info HTTP/1.1\r\nHost: tensorwell\r\n\r\n")
        assert read_reply(client).status == 200


def assert_never_sniffed(server):
    replies = [server.request("GET", path, headers=h) for path in PATHS for h in ({}, SITE)]
    replies += [
        server.request("GET", "/healthz"),
        server.request("PUT", "/v1/s3/b/k"),
        server.request("GET", "/v1/zarr/shape=-1/zarr.json"),
        server.get("shape=1e6"),
        server.get("shape=1", {"If-None-Match": "*"}),
        server.get("shape=1", {"Range": "bytes=9-"}),
    ]
    with connect(server) as client:
        client.sendall(head("/v1/info", *[f"X-{k}: y" for k in range(400)]))
        replies.append(read_reply(client))
    assert {reply.status for reply in replies} == {200, 304, 400, 403, 404, 416, 431}
    for reply in replies:
        assert reply.headers.get_all("X-Content-Type-Options") == ["nosniff"], reply.status


def test_every_reply_has_nosniff(daemon):
    assert_never_sniffed(daemon)


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_the_same_holds_behind_nginx(daemon, tmp_path):
    with Nginx(tmp_path, daemon.port, daemon.port) as nginx:
        assert_never_sniffed(nginx)
        assert nginx.get("shape=1", SITE).status == post(nginx, PAGE).status == 403
        assert post(nginx, {"Origin": nginx.url}).status == 200
