"""Who may ask: the address, the token and TLS."""

import http.client
import re
import shutil
import socket
import ssl
import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, TENSORWELLD, TIMEOUT, Daemon
from installed import certificate, run
from sharing import eventually
from wire import (
    LARGE,
    LARGE_BYTES,
    assert_problem,
    connect,
    hang_up,
    head,
    read_reply,
    refusal,
    until_closed,
)

TOKEN = "Sesame-4f1c9a7e2b"
GRANTED = {"Authorization": f"Bearer {TOKEN}"}
ROUTES = [
    ("GET", "/v1/tensor?shape=1", None, 200),
    ("POST", "/v1/tensor", "shape=1", 200),
    ("GET", "/v1/zarr/shape=1/zarr.json", None, 200),
    ("POST", "/v1/checkpoint", '{"tensors": {"a": {"shape": 1}}}', 200),
    ("GET", "/v1/checkpoints/a/model.safetensors", None, 404),
    ("GET", "/v1/info", None, 200),
    ("GET", "/v1/openapi.json", None, 200),
    ("GET", "/metrics", None, 200),
    ("GET", "//", None, 404),
    ("GET", "/absent", None, 404),
    ("GET", "/healthz/../v1/info", None, 404),
    ("GET", "/healthz%00", None, 400),
    ("DELETE", "/v1/tensor", None, 405),
]


@pytest.fixture(scope="module")
def token_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("access") / "token"
    path.write_text(f"\ufeff {TOKEN}\r\n", encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def guarded(token_file):
    with Daemon("--device", "cpu", "--token-file", token_file) as running:
        yield running


@pytest.mark.parametrize(("method", "target", "body", "status"), ROUTES)
def test_every_route_needs_the_token(guarded, method, target, body, status):
    refused = guarded.request(method, target, body)
    assert_problem(refused, 401)
    assert refused.headers["WWW-Authenticate"] == "Bearer"
    assert guarded.request(method, target, body, GRANTED).status == status


def test_the_page_needs_none_and_holds_no_data(guarded, daemon):
    assert guarded.request("GET", "/").content == daemon.request("GET", "/").content


def test_health_needs_none(guarded):
    assert guarded.request("GET", "/healthz").body == b"ok\n"


@pytest.mark.parametrize(
    ("credentials", "status"),
    [
        (f"bearer {TOKEN}", 200),
        (f"Bearer   {TOKEN} ", 200),
        (f"Bearer {TOKEN[:-1]}", 401),
        (f"Bearer {TOKEN[:-1]}c", 401),
        (f"Bearer {TOKEN}x", 401),
        (f"Bearer {TOKEN} x", 401),
        (f"Bearer {TOKEN.lower()}", 401),
        (f"Bearer {TOKEN * 100}", 401),
        (f"Basic {TOKEN}", 401),
        (f"Bearer{TOKEN}", 401),
        (TOKEN, 401),
        ("Bearer ", 401),
        ("", 401),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_the_token_itself_passes(guarded, credentials, status):
    assert guarded.get("shape=1", {"Authorization": credentials}).status == status


def test_a_token_does_not_carry_over_to_the_connections_next_request(guarded):
    with connect(guarded) as client:
        client.sendall(head("/v1/info", f"Authorization: Bearer {TOKEN}"))
        assert read_reply(client).status == 200
        client.sendall(head("/v1/info"))
        assert read_reply(client).status == 401


def test_the_token_is_never_logged_or_sent(token_file):
    with Daemon("--token-file", token_file, "--log-requests") as daemon:
        replies = [
            daemon.request(method, target, body, headers)
            for method, target, body, _ in ROUTES
            for headers in [GRANTED, {"Authorization": f"Bearer {TOKEN}x"}]
        ]
        eventually(lambda: daemon.log().count('"status"'), len(replies))
        assert TOKEN not in daemon.log()
    assert not any(TOKEN in f"{reply.headers}{reply.body}" for reply in replies)


@pytest.mark.parametrize(
    "content",
    ["", " \n", f"{TOKEN} two", f"{TOKEN}\ntwo", f"{TOKEN}\0", TOKEN * 70, TOKEN * 700, None],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_token_file_stops_the_start_and_is_not_quoted(tmp_path, content):
    path = tmp_path / "token"
    if content is not None:
        path.write_text(content)
    message = refusal("--listen", "127.0.0.1:0", "--token-file", path)
    assert str(path) in message
    assert TOKEN not in message


def test_the_variable_is_the_token():
    with Daemon("--log-requests", env={"TENSORWELL_TOKEN": f"{TOKEN}\n"}) as daemon:
        hang_up(daemon, "SIGHUP")
        for method, target, body, status in ROUTES:
            assert daemon.request(method, target, body).status == 401
            assert daemon.request(method, target, body, GRANTED).status == status
        assert daemon.request("GET", "/v1/s3").status == 403
        assert daemon.request("GET", "/v1/s3", headers=GRANTED).status == 200
        assert TOKEN not in daemon.log() and "warning" not in daemon.log()


def test_a_token_file_outranks_the_variable(token_file):
    with Daemon("--token-file", token_file, env={"TENSORWELL_TOKEN": "another"}) as daemon:
        assert daemon.get("shape=1", GRANTED).status == 200
        assert daemon.get("shape=1", {"Authorization": "Bearer another"}).status == 401
        assert "TENSORWELL_TOKEN gives way" in daemon.log() and "another" not in daemon.log()


@pytest.mark.parametrize("value", ["", " ", f"{TOKEN} two", TOKEN * 70], ids=lambda v: v[:20])
def test_a_bad_variable_stops_the_start_and_is_not_quoted(value):
    message = refusal("--listen", "127.0.0.1:0", env={"TENSORWELL_TOKEN": value})
    assert "TENSORWELL_TOKEN" in message and TOKEN not in message


@pytest.mark.parametrize("name", ["TOKNE", "token", "TOKENFILE", "API_TOKEN"])
def test_a_misspelt_variable_does_not_leave_the_daemon_open(name):
    message = refusal("--listen", "127.0.0.1:0", env={f"TENSORWELL_{name}": TOKEN})
    assert f"TENSORWELL_{name} sets no token" in message and TOKEN not in message


def test_beyond_loopback_is_refused_before_binding():
    """The port is taken, so a daemon that tried to bind would say that instead."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for host in ["0.0.0.0", "0", "[::]", "192.0.2.1", "[::ffff:192.0.2.1]", "[2001:db8::1]"]:
            message = refusal("--listen", f"{host}:{taken.getsockname()[1]}")
            assert "--token-file" in message and "--allow-anonymous" in message


def in_private_network(script, *arguments):
    """Runs Python in a network namespace that has only its own loopback device."""
    unshare = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("ip") or subprocess.run([*unshare, "true"], timeout=TIMEOUT).returncode:
        pytest.skip("cannot make a network namespace")
    shell = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command = [*unshare, *shell, sys.executable, "-c", script, *arguments]
    return run(*command, env={"PYTHONPATH": str(ROOT / "tests" / "support")})


def test_a_token_or_the_flag_allows_any_address(token_file):
    script = """
import sys, harness
for flags in ["--allow-anonymous"], ["--token-file", sys.argv[1]]:
    with harness.Daemon(*flags, listen="0.0.0.0:7470") as daemon:
        print(daemon.url, daemon.get("shape=1").status)
with harness.Daemon(env={"TENSORWELL_TOKEN": "x"}, listen="0.0.0.0:7470") as daemon:
    print(daemon.url, daemon.get("shape=1").status)
"""
    lines = in_private_network(script, token_file).splitlines()
    assert lines == [f"http://0.0.0.0:7470 {status}" for status in (200, 401, 401)]


def test_the_default_address_is_loopback():
    script = """
import subprocess, sys
with subprocess.Popen(sys.argv[1], stderr=subprocess.PIPE, text=True) as daemon:
    print(next(line for line in daemon.stderr if "listening" in line))
    print(open("/proc/net/tcp").read())
    daemon.terminate()
"""
    output = in_private_network(script, TENSORWELLD)
    assert "listening on http://127.0.0.1:7470\n" in output
    assert re.findall(r"\d: (\w+:\w+) ", output) == [f"0100007F:{7470:X}"]


def tls_flags():
    cert, key = certificate()
    return "--tls-cert", cert, "--tls-key", key


def trusting():
    return ssl.create_default_context(cafile=certificate()[0])


@pytest.fixture(scope="module")
def secure(token_file):
    with Daemon("--device", "cpu", "--token-file", token_file, *tls_flags()) as running:
        running.connect = lambda: http.client.HTTPSConnection(
            "127.0.0.1", running.port, timeout=TIMEOUT, context=trusting()
        )
        yield running


def test_tls_serves_the_same_bytes(secure, daemon):
    assert secure.url.startswith("https://")
    assert (
        secure.get("shape=99&dist=normal", GRANTED).content
        == daemon.get("shape=99&dist=normal").content
    )
    large = secure.request("GET", LARGE, headers=GRANTED).content
    assert np.array_equal(np.frombuffer(large, "<u4"), np.arange(LARGE_BYTES // 4))


def test_refusals_arrive_over_tls(secure):
    assert_problem(secure.get("shape=1"), 401)
    assert_problem(secure.request("GET", "/v1/zarr/shape=x/zarr.json", headers=GRANTED), 400)
    assert_problem(secure.get("shape=1", GRANTED | {"X": "x" * 26_000}), 431)


def test_plain_http_gets_nothing_from_a_tls_port(secure):
    with connect(secure) as client:
        client.sendall(head("/healthz"))
        assert b"HTTP" not in until_closed(client)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1_1 is deprecated")
@pytest.mark.parametrize(("name", "taken"), [("TLSv1_1", False), ("TLSv1_2", True)])
def test_tls_starts_at_1_2(secure, name, taken):
    context = trusting()
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion[name]
    with connect(secure) as client:
        try:
            context.wrap_socket(client, server_hostname="127.0.0.1").close()
        except (ssl.SSLError, ConnectionResetError):
            assert not taken
        else:
            assert taken


def test_the_request_deadline_covers_the_handshake():
    with Daemon("--request-timeout", 1, *tls_flags()) as daemon, connect(daemon) as client:
        client.sendall(b"\x16\x03\x01")
        assert b"HTTP" not in until_closed(client)


def test_unusable_keys_stop_the_start(tmp_path):
    cert, key = certificate()
    other = tmp_path / "other.pem"
    run("openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out", other)
    listen = "--listen", "127.0.0.1:0"
    assert "go together" in refusal(*listen, "--tls-cert", cert, status=2)
    assert "go together" in refusal(*listen, "--tls-key", key, status=2)
    for pair in [(key, cert), (cert, other), (cert, tmp_path / "absent")]:
        assert str(pair[1]) in refusal(*listen, "--tls-cert", pair[0], "--tls-key", pair[1])
