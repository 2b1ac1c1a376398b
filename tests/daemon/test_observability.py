"""/metrics, the request log and /v1/openapi.json."""

import json
import os
import random
import re
import socket
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from urllib.parse import quote

import pytest
from harness import ROOT, TENSORWELL, TIMEOUT, Daemon
from installed import run
from messages import TensorRequest
from sharing import ShareDaemon, eventually
from wire import (
    ENDLESS,
    ask,
    connect,
    families,
    has_version_1,
    head,
    metric,
    open_stream,
    read_reply,
    until_closed,
)

import tensorwell

PAGE = (ROOT / "docs" / "daemon.md").read_text()


def settle(daemon):
    """A request is counted just after its last byte leaves."""
    eventually(lambda: metric(daemon, "requests_in_flight"), 1)


def test_the_docs_list_each_metric_with_its_labels(daemon):
    daemon.get("shape=1")
    settle(daemon)
    found = {}
    for family in families(daemon):
        assert family.documentation and family.type in ("counter", "gauge", "histogram")
        (labels,) = {frozenset(sample.labels) - {"le"} for sample in family.samples}
        found[family.name + "_total" * (family.type == "counter")] = labels
    rows = re.findall(r"^\| `(tensorwell_\w+)` \|([^|]*)\|", PAGE, re.M)
    assert found == {name: set(re.findall(r"\w+", labels)) for name, labels in rows}


def test_requests_bytes_and_latency_are_counted():
    route = {"route": "/v1/tensor"}
    with ShareDaemon(device="cuda") as daemon:
        replies = [
            daemon.get("shape=100&device=cpu"),
            daemon.get("shape=1e6&device=cuda:1"),
            daemon.get("shape=1e6&device=cuda:1", {"Range": "bytes=5-14"}),
            daemon.request("HEAD", "/v1/tensor?shape=1e6"),
            daemon.get("shape=-1"),
        ]
        settle(daemon)
        counts = [
            metric(daemon, "requests_total", **route, status=s) for s in ("200", "206", "400")
        ]
        assert counts == [3, 1, 1]
        assert metric(daemon, "sent_bytes_total", **route) == sum(len(r.body) for r in replies)
        devices = "cpu", "cuda:0", "cuda:1"
        made = [metric(daemon, "generated_bytes_total", device=name) for name in devices]
        assert made == [400, 0, 4_000_010]
        assert metric(daemon, "aborted_requests_total") == metric(daemon, "queue_depth") == 0

        (histogram,) = (family for family in families(daemon) if family.type == "histogram")
        *buckets, total, count = (s for s in histogram.samples if s.labels["route"] == "/v1/tensor")
        bounds, filled = [float(s.labels["le"]) for s in buckets], [s.value for s in buckets]
        assert bounds == sorted(set(bounds)) and bounds[-1] == float("inf")
        assert filled == sorted(filled) and filled[-1] == count.value == len(replies)
        assert 0 < total.value <= len(replies) * bounds[filled.index(count.value)]


def test_gauges_follow_streams_and_buffers():
    names = "requests_in_flight", "http_connections", "shared_buffers", "shared_bytes"
    with ShareDaemon("--max-shared-bytes", "1GiB") as daemon:

        def gauges():
            return [metric(daemon, name) for name in names]

        with open_stream(daemon, ENDLESS), tensorwell.share(1 << 18, socket=daemon.socket):
            eventually(gauges, [2, 2, 1, 1 << 20])
            assert metric(daemon, "requests_total", route="share", status="200") == 1
        eventually(gauges, [1, 1, 0, 0])
        assert metric(daemon, "aborted_requests_total", route="/v1/tensor") == 1
        assert metric(daemon, "max_shared_bytes", device="cpu") == 1 << 30


def test_clients_cannot_add_series():
    rng = random.Random(1)

    def series_after_noise(daemon):
        for _ in range(25):
            word = quote("".join(rng.choices('abcdefgh"\\{}\né', k=12)))
            for path in "/x", "/v1/tensor?shape=1&name=", "/v1/tensor?device=", "/v1/zarr/x":
                daemon.request("GET", path + word)
            daemon.request("GET", f"/v1/checkpoints/{word}/model.safetensors")
            daemon.request(f"M{rng.getrandbits(32)}", "/v1/info")
        families(daemon)
        settle(daemon)
        return {(s.name, *s.labels.items()) for family in families(daemon) for s in family.samples}

    with Daemon() as daemon:
        assert series_after_noise(daemon) == series_after_noise(daemon)


def logged(daemon, count):
    def lines():
        return daemon.log().split("listening on ")[1].split("\n")[1:-1]

    eventually(lambda: len(lines()), count)
    assert all(re.fullmatch("[ -~]+", line) for line in lines()), lines()
    return [json.loads(line) for line in lines()]


def test_requests_are_logged_only_on_demand(daemon):
    daemon.get("shape=4")
    settle(daemon)
    assert logged(daemon, 0) == []


def test_a_request_is_one_line_as_the_docs_show():
    example = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.S)[1])
    with Daemon("--log-requests", env={"TZ": "XYZ-9"}) as daemon, connect(daemon) as client:
        before = datetime.now(timezone.utc) - timedelta(milliseconds=1)
        client.sendall(head(example["target"], f"Range: {example['range']}"))
        (line,) = logged(daemon, 1)
        assert before <= datetime.fromisoformat(line["time"]) <= datetime.now(timezone.utc)
        assert line["seconds"] > 0 and len(line["time"]) == len(example["time"])
        peer = "{}:{}".format(*client.getsockname())
        assert line == example | {"time": line["time"], "peer": peer, "seconds": line["seconds"]}
        open_stream(daemon, ENDLESS).close()
        line = logged(daemon, 2)[1]
        assert {"status": 200, "complete": False}.items() <= line.items() and "range" not in line


def test_the_peer_on_a_unix_socket_is_a_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ShareDaemon("--log-requests", listen="unix:http") as daemon:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect("http")
            assert ask(client, "/healthz").status == 200
        with tensorwell.share(3, socket=daemon.socket):
            assert [line["peer"] for line in logged(daemon, 2)] == [f"pid {os.getpid()}"] * 2


def test_bytes_are_counted_as_they_leave():
    def sent():
        return metric(daemon, "sent_bytes_total", route="/v1/tensor")

    with Daemon("--device", "cpu", "--log-requests") as daemon:
        with open_stream(daemon, ENDLESS) as stream:
            for step in 1, 2:
                assert len(stream.read(8 << 20)) == 8 << 20
                eventually(lambda step=step: sent() >= step * (8 << 20), True)
        eventually(lambda: "shape=" in daemon.log().split("listening on")[1], True)
        line = json.loads(re.search(r"\{.*shape=.*", daemon.log())[0])
        assert line["bytes"] == sent() < 32 << 20


def test_bytes_that_were_made_and_never_sent_do_not_count():
    """The client takes nothing more until the daemon has hung up, so it gets all that was sent."""
    flags = "--device", "cpu", "--log-requests", "--stall-timeout", 1
    with Daemon(*flags) as daemon, connect(daemon) as client:
        client.sendall(head(ENDLESS))
        (line,) = logged(daemon, 1)
        received = len(until_closed(client).partition(b"\r\n\r\n")[2])
    assert received - (256 << 10) <= line["bytes"] <= received


def test_the_clients_text_is_escaped_in_the_log():
    targets = ['/"},{"status":200', "/\\", "/%0A%1B", "/\x1b[2J\x07", "/é\u2028\x85", "/\x7f"]
    with Daemon("--log-requests") as daemon, connect(daemon) as client:
        if not has_version_1(daemon):  # which redirects it, as it does a space
            targets.append("/a\tb")
        for target in targets:
            client.sendall(head(target, method='"\x1b'))
            assert read_reply(client).status == 404
        client.sendall(b"\xff /\xc3\x28\xff HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_reply(client).json()["status"] == 404
        client.sendall(head("/", 'Range: "\x1b[2J' + "é" * 999))
        assert read_reply(client).status == 200
        *lines, undecodable, ranged = logged(daemon, len(targets) + 2)
    assert ranged["range"].startswith('"\x1b[2J')
    assert [(line["method"], line["target"]) for line in lines] == [('"\x1b', t) for t in targets]
    assert "(" in undecodable["target"]


@pytest.fixture(scope="module")
def document(daemon):
    return daemon.request("GET", "/v1/openapi.json").json()


@pytest.mark.slow
def test_the_document_is_valid_openapi(document):
    import schemathesis  # here, since every worker of pytest imports this module

    schemathesis.openapi.from_dict(document).validate()
    assert run(TENSORWELL, "--version").split()[1] == document["info"]["version"]


def test_openapi_the_help_and_the_proto_have_the_same_keys(document):
    table = run(TENSORWELL, "get", "--help").split("defaults:\n")[1].split("\n\n")[0]
    keys = dict(line.split(maxsplit=1) for line in table.splitlines())
    assert {"shape", "seed", "philox_offset"} <= keys.keys()
    properties = document["components"]["schemas"]["Spec"]["properties"]
    assert {name: schema["description"] for name, schema in properties.items()} == keys
    parameters = document["paths"]["/v1/tensor"]["parameters"]
    assert {
        p["name"]: p["schema"] | {"description": p["description"]} for p in parameters
    } == properties
    fields = {field.name.removesuffix("_text") for field in TensorRequest.DESCRIPTOR.fields}
    assert fields - keys.keys() == {"query"}
    assert keys.keys() - fields == {  # these travel in `query`
        *("trials", "alpha", "beta", "df", "weights", "values", "exponent", "distinct"),
        *("specials", "special_rate", "sparsity", "triangle", "compress", "dedup", "dedup_bytes"),
        *("quant", "part", "block", "global_scale", "scale_rounding", "scale_dtype"),
    }


def test_the_daemon_knows_each_key_and_word_of_openapi(daemon, document):
    properties = document["components"]["schemas"]["Spec"]["properties"]
    assert "not a key" in daemon.get("shape=1&colour=%01").json()["detail"]
    for name, schema in properties.items():
        problem = daemon.get({"shape": 1, name: "\udcff".encode(errors="surrogateescape")}).json()
        assert problem["field"] == name and "not a key" not in problem["detail"]
        if name != "order":  # whose error is a sentence
            offered = re.split(r"[ ,;]+", problem["detail"])
            assert set(schema.get("enum", [])) <= set(offered), problem
    info = daemon.request("GET", "/v1/info").json()
    for key, listed in ("dtype", "dtypes"), ("format", "formats"), ("generator", "generators"):
        assert properties[key]["enum"] == list(info[listed])


def test_openapi_has_each_route_with_its_methods(daemon, document):
    routes = daemon.request("GET", "/x").json()["detail"].split("the routes are ")[1].split(", ")
    assert daemon.request("GET", "/v1/info").json()["routes"] == routes
    described = {path.split("{")[0]: item for path, item in document["paths"].items()}
    assert sorted(described) == sorted(routes)
    for path, item in described.items():
        refusal = daemon.request("DELETE", path)
        if path == "/v1/s3/":  # as S3 refuses a write
            assert refusal.status == 403 and b"it takes GET and HEAD" in refusal.body
            allowed = ["get", "head"]
        else:
            allowed = refusal.headers["Allow"].lower().split(", ")
        assert item.keys() - {"parameters"} == set(allowed), path


def test_info_is_as_openapi_describes_it(daemon, document):
    info, schemas = daemon.request("GET", "/v1/info").json(), document["components"]["schemas"]
    assert info.keys() == schemas["Info"]["properties"].keys()
    assert info["keys"] == schemas["Spec"]["properties"]
    generators = info["generators"].values()
    assert all(each.keys() == schemas["Generator"]["properties"].keys() for each in generators)
    dists = {name for each in generators for name in each["distributions"]}
    assert dists == set(info["keys"]["dist"]["enum"])


def test_info_says_where_each_parameter_applies(daemon):
    info = daemon.request("GET", "/v1/info").json()
    placed = set()
    for generator in info["generators"].values():
        placed.update(generator["overlays"], generator["quantisation"])
        placed.update(*(dist["parameters"] for dist in generator["distributions"].values()))
    assert placed ^ info["keys"].keys() == {
        *("shape", "dtype", "dist", "seed", "stream", "name", "seed_bytes", "generator"),
        *("slice", "order", "format", "device"),
    }
    sequences = {name for name, generator in info["generators"].items() if generator["sequence"]}
    assert sequences == {n for n in info["generators"] if n.startswith(("torch-cpu", "curand-"))}


def test_openapi_and_info_have_all_that_a_manifest_takes(daemon, document, tmp_path):
    def offered(manifest):
        """The list that ends the complaint about a word that is unknown."""
        (tmp_path / "m.json").write_text(json.dumps({"tensors": {"a": {"shape": 1}}} | manifest))
        done = subprocess.run(
            [TENSORWELL, "ls", tmp_path / "m.json"], capture_output=True, text=True, timeout=TIMEOUT
        )
        listed = re.search(r"((?:\w+(?:, | and | or ))+\$?\w+)$", done.stderr.strip())
        assert listed, done.stderr
        return set(re.split(", | and | or ", listed[1]))

    members = document["components"]["schemas"]["Manifest"]["properties"]
    dataset = members["dataset"]["properties"]
    assert offered({"colour": 1}) == members.keys()
    formats = daemon.request("GET", "/v1/info").json()["dataset_formats"]
    assert offered({"dataset": {"samples": 1, "per_file": 1, "format": "x"}}) == set(formats)
    assert dataset["format"]["enum"] == formats


def test_openapi_has_the_media_type_and_headers_of_each_format(daemon, document):
    described = document["components"]["responses"]["Tensor"]
    formats = document["components"]["schemas"]["Spec"]["properties"]["format"]["enum"]
    spec = "shape=1&seed=random&dtype=int32&dist=normal&stddev=0.02"  # it draws a warning too
    replies = [daemon.request("POST", f"/v1/tensor?{spec}&format={f}") for f in formats]
    assert {reply.headers["Content-Type"] for reply in replies} == described["content"].keys()
    assert all(name in reply.headers for reply in replies for name in described["headers"])


@pytest.mark.slow
def test_schemathesis_finds_no_500(tmp_path):
    """501 and 503 are proper answers, so the daemon's own count stands in for the check on 5xx."""
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests" / "0.json").write_text('{"tensors": {"a": {"shape": 3}}}')
    flags = "--max-response-bytes", "64KiB", "--manifests", tmp_path / "manifests"
    options = (
        "--seed 1 --max-examples 25 --phases examples,fuzzing --generation-database none"
        " --checks status_code_conformance,content_type_conformance,response_schema_conformance"
        " --suppress-health-check all --request-timeout 100 --no-color"
    )
    with Daemon("--device", "cpu", *flags) as daemon:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{daemon.url}/v1/openapi.json"]
        command += options.split()
        # Random keys seldom make a valid spec, so a second run starts from a valid shape.
        for config, paths in [
            ("", []),
            ('[parameters]\n"query.shape" = "2,32"\n', ["--include-path", "/v1/tensor"]),
        ]:
            (tmp_path / "schemathesis.toml").write_text(config)
            done = subprocess.run(
                [*command, *paths], cwd=tmp_path, capture_output=True, text=True, timeout=600
            )
            assert done.returncode == 0, done.stdout + done.stderr
        settle(daemon)
        assert metric(daemon, "requests_total", status="500") == 0
        assert metric(daemon, "requests_total", route="/v1/tensor", status="200") > 0
        assert metric(daemon, "requests_total", route="/v1/tensor", status="400") > 25
