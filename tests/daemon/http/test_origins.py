"""--allow-origin: which pages of other origins may read from the daemon."""

import contextlib
import http.server
import json
import threading

import pytest
from browser import start_chromium
from harness import Daemon
from sharing import eventually
from wire import ask, assert_problem, connect, metric, refusal

TOKEN = "Sesame"
GRANTED = {"Authorization": f"Bearer {TOKEN}"}
ORIGIN = "https://app.example"
PREFLIGHT = {"Access-Control-Request-Method": "GET"}


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    root = tmp_path_factory.mktemp("origins")
    (root / "token").write_text(TOKEN)
    manifest = {"tensors": {"a": {"shape": 3}}}
    (root / "m.json").write_text(json.dumps(manifest))
    dataset = {"samples": 10_500, "per_file": 1, "format": "raw"}
    (root / "long.json").write_text(json.dumps(manifest | {"dataset": dataset}))
    return "--device", "cpu", "--token-file", root / "token", "--manifests", root


@pytest.fixture(scope="module")
def opened(flags):
    with Daemon(*flags, "--allow-origin", f"http://other.example,{ORIGIN}") as running:
        yield running


def grants(reply):
    return {name: value for name, value in reply.headers.items() if name.startswith("Access-")}


def allowed(daemon):
    return daemon.request("GET", "/v1/info").json()["allowed_origins"]


def test_it_is_off_by_default(daemon):
    reply = daemon.get("shape=1", {"Origin": ORIGIN})
    preflight = daemon.request("OPTIONS", "/v1/tensor", headers={"Origin": ORIGIN} | PREFLIGHT)
    assert (reply.status, preflight.status) == (200, 405)
    assert grants(reply) == grants(preflight) == {}
    assert reply.headers.get_all("Vary") == ["Accept"]
    assert allowed(daemon) == []


def test_origins_are_read_as_people_type_them():
    typed = {
        "HTTP://LocalHost:3000/": "http://localhost:3000",
        "https://a.example:443": "https://a.example",
        "http://b.example:80/": "http://b.example",
        "http://c.example:443": "http://c.example:443",
        "http://[::1]:8080": "http://[::1]:8080",
        "chrome-extension://abcdef": "chrome-extension://abcdef",
    }
    first, *rest = typed
    with Daemon("--allow-origin", first, "--allow-origin", ", ".join(rest) + ",") as daemon:
        assert allowed(daemon) == list(typed.values())
        for origin in typed.values():
            reply = daemon.get("shape=1", {"Origin": origin})
            assert reply.headers["Access-Control-Allow-Origin"] == origin


def test_an_argument_replaces_the_variable():
    env = {"TENSORWELL_ALLOW_ORIGIN": "*"}
    with Daemon(env=env) as daemon:
        assert (
            grants(daemon.get("shape=1", {"Origin": "null"}))["Access-Control-Allow-Origin"] == "*"
        )
    with Daemon("--allow-origin", ORIGIN, env=env) as daemon:
        assert allowed(daemon) == [ORIGIN]


NOT_ORIGINS = [
    "localhost:3000",
    "https://*.example",
    "*/",
    "null",
    "file:///home/a.html",
    "http://",
    "http://user:word@a.example",
    "http://bücher.example",
    "http://[::1",
    "http://[::g]",
    "http://a.example:",
    "http://a.example:0",
    "http://a.example:0443",
    "http://a.example:65536",
    "http://a.example:80x",
    "http://a.example/app",
    "http://a.example?x",
]


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("", "needs an origin"),
        (" , ", "needs an origin"),
        *((value, f"'{value}' is not an origin: write") for value in NOT_ORIGINS),
        ("http://" + "a" * 400, "too long"),
        (",".join(f"http://a:{k}" for k in range(1, 66)), "at most 64"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_origins(value, complaint):
    message = refusal("--listen", "127.0.0.1:0", "--allow-origin", value, status=2)
    assert "--allow-origin: " in message and complaint in message


@pytest.mark.parametrize(
    "origin", ["http://app.example", f"{ORIGIN}:8443", f"{ORIGIN}.net", ORIGIN[:-1], "null", "*"]
)
def test_only_the_very_origin_is_allowed(opened, origin):
    reply = opened.get("shape=1", GRANTED | {"Origin": origin})
    preflight = opened.request("OPTIONS", "/v1/tensor", headers={"Origin": origin} | PREFLIGHT)
    assert_problem(preflight, 403, "--allow-origin")
    assert reply.status == 200 and grants(reply) == grants(preflight) == {}


def test_every_reply_varies_by_origin(opened):
    for headers in {}, GRANTED, {"Origin": ORIGIN}:
        assert opened.get("shape=1", headers).headers.get_all("Vary") == ["Accept, Origin"]


@pytest.mark.parametrize("path", ["/v1/tensor?shape=1", "/v1/s3/m/model.safetensors", "/absent"])
def test_a_preflight_needs_no_token_and_gets_no_data(opened, path):
    reply = opened.request("OPTIONS", path, headers={"Origin": ORIGIN} | PREFLIGHT)
    assert (reply.status, reply.body) == (204, b"")
    assert reply.headers["Access-Control-Allow-Origin"] == ORIGIN
    assert "Access-Control-Allow-Credentials" not in reply.headers
    assert opened.request("GET", path, headers={"Origin": ORIGIN} | PREFLIGHT).status in (401, 403)
    assert opened.request("OPTIONS", path, headers={"Origin": ORIGIN}).status in (401, 403)


def test_a_preflight_is_counted_under_its_route(opened):
    opened.request("OPTIONS", "/v1/info", headers={"Origin": ORIGIN} | PREFLIGHT)
    eventually(lambda: metric(opened, "requests_total", GRANTED, route="/v1/info", status="204"), 1)


def test_a_page_can_tell_that_a_hub_listing_goes_on(opened):
    tree = "/v1/hub/api/datasets/long/tree/main?recursive=true"
    reply = opened.request("HEAD", tree, None, GRANTED | {"Origin": ORIGIN})
    assert 'rel="next"' in reply.headers["Link"]
    assert "Link" in reply.headers["Access-Control-Expose-Headers"].split(", ")


def test_a_page_can_tell_that_the_daemon_is_busy():
    with Daemon("--allow-origin", "*", "--max-connections", 1) as daemon, connect(daemon) as other:
        assert ask(other, "/healthz").status == 200
        headers = {"Origin": ORIGIN}
        assert daemon.request("OPTIONS", "/v1/info", headers=headers | PREFLIGHT).status == 204
        busy = daemon.request("GET", "/v1/info", headers=headers)
        assert (busy.status, busy.headers["Access-Control-Allow-Origin"]) == (503, "*")


class EmptyPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!DOCTYPE html><title>Another origin</title>")


@contextlib.contextmanager
def another_origin():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), EmptyPage) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


FETCH = """
    const [url, method, body, headers] = arguments;
    return fetch(url, {method, body, headers, cache: "no-store"}).then(
        async (reply) => ({
            status: reply.status,
            names: [...reply.headers.keys()],
            bytes: [...new Uint8Array(await reply.arrayBuffer())],
        }),
        () => "blocked");
"""
DOUBTFUL = json.dumps({"shape": 1, "seed": "random", "dist": "randint", "high": 1})
REQUESTS = [
    (206, "GET", "/v1/tensor?shape=9", None, GRANTED | {"Range": "bytes=-8"}),
    (200, "POST", "/v1/tensor", DOUBTFUL, GRANTED | {"Content-Type": "application/json"}),
    (200, "HEAD", "/v1/tensor?shape=9", None, GRANTED | {"If-Match": "*"}),
    (206, "GET", "/v1/s3/m/model.safetensors?partNumber=1", None, GRANTED | {"x-amz-any": "1"}),
    (200, "GET", "/v1/hub/tensorwell/m/resolve/main/model.safetensors", None, GRANTED),
    (200, "GET", "/v1/zarr/shape=4/tensor/c/0", None, GRANTED),
    (400, "GET", "/v1/zarr/shape=-4/zarr.json", None, GRANTED),
    (401, "GET", "/v1/info", None, {}),
    (403, "GET", "/v1/s3/m", None, {}),
    (404, "GET", "/v1/hub/api/models/tensorwell/absent", None, GRANTED),
    (404, "GET", "/absent", None, GRANTED),
    (405, "POST", "/v1/info", "", GRANTED),
    (413, "POST", "/v1/tensor", " " * 70_000, GRANTED),
    (416, "GET", "/v1/tensor?shape=9", None, GRANTED | {"Range": "bytes=99-"}),
]


@pytest.mark.slow
def test_a_browser_reads_all_that_any_client_does(daemon, flags, opened):
    with (
        another_origin() as origin,
        Daemon(*flags, "--allow-origin", origin) as named,
        Daemon(*flags, "--allow-origin", "*") as anyone,
        start_chromium() as chromium,
    ):
        chromium.get(origin)
        for server in named, anyone:
            for status, method, target, body, headers in REQUESTS:
                seen = chromium.execute_script(FETCH, server.url + target, method, body, headers)
                direct = server.request(method, target, body, headers | {"Origin": origin})
                assert seen != "blocked" and seen["status"] == direct.status == status, target
                assert bytes(seen["bytes"]) == direct.body
                hidden = {name.lower() for name in direct.headers} - set(seen["names"])
                assert hidden <= {"vary", "connection", *map(str.lower, grants(direct))}, target
        for server in daemon, opened:
            for headers in {}, GRANTED:
                url = f"{server.url}/healthz"
                assert chromium.execute_script(FETCH, url, "GET", None, headers) == "blocked"
