"""The HTTP side of /v1/tensor, and the small routes."""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import reference
from harness import Daemon, query
from messages import Problem, Tensor, TensorRequest
from specs import DECODERS, FORM, PROTOBUF, assert_problem, post, random_slice, random_spec

SPEC = "shape=10,25&dist=normal&seed=5"
FORMATS = ["raw", "npy", "safetensors", "json", "protobuf"]


def location_keys(reply):
    return parse_qs(urlsplit(reply.headers["Content-Location"]).query, keep_blank_values=True)


@pytest.mark.parametrize("name", FORMATS)
def test_headers_of_get_and_head(daemon, name):
    target = f"/v1/tensor?shape=6,7,8&dtype=bf16&slice=1:4,2,::2&format={name}"
    get = daemon.request("GET", target)
    want = {"Tensor-Shape": "3,4", "Tensor-Dtype": "bfloat16", "Tensor-Device": "cpu"}
    want |= {"Content-Length": str(len(get.body)), "Vary": "Accept"}
    assert {key: get.headers[key] for key in want} == want
    assert re.fullmatch(r'"[!#-~]+"', get.headers["ETag"])
    assert (location_keys(get)["format"], location_keys(get)["stream"]) == ([name], ["0"])

    # A body after HEAD would spoil the next reply on the connection.
    connection = daemon.connect()
    for method, body in (("HEAD", b""), ("GET", get.body)):
        connection.request(method, target)
        response = connection.getresponse()
        assert (response.status, response.read()) == (200, body)
        for key in (*want, "ETag", "Content-Location", "Content-Type"):
            assert response.headers[key] == get.headers[key]
    connection.close()


def test_a_scalar_has_an_empty_shape_header(daemon):
    reply = daemon.get("shape=")
    assert (reply.headers["Tensor-Shape"], len(reply.body)) == ("", 4)


def test_different_bodies_have_different_etags(daemon):
    changes = ["", "stream=1", "mean=1", "mean=1.0000002", "stddev=2", "dtype=f64", "int_scale=1"]
    changes += ["slice=1:", "slice=:-1", "order=F", *(f"format={name}" for name in FORMATS[1:])]
    changes += [f"format=safetensors&stream=0&name={name}" for name in "ab"]
    replies = [daemon.get(f"{SPEC}&{change}".rstrip("&")) for change in changes]
    assert len({reply.content for reply in replies}) == len(changes)
    assert len({reply.headers["ETag"] for reply in replies}) == len(changes)


def test_replicas_agree_whatever_their_device(daemon, standin):
    here, there = daemon.get(SPEC), standin.get(SPEC)
    assert here.content == there.content
    for key in ("ETag", "Content-Location"):
        assert here.headers[key] == there.headers[key]


def test_if_none_match(daemon):
    whole = daemon.get(SPEC)
    etag = whole.headers["ETag"]
    for value in (etag, f"W/{etag}", f'"other", {etag}', "*"):
        for method in ("GET", "HEAD"):
            headers = {"If-None-Match": value, "Range": "bytes=1-2"}
            reply = daemon.request(method, f"/v1/tensor?{SPEC}", headers=headers)
            assert (reply.status, reply.body, reply.headers["ETag"]) == (304, b"", etag)
            assert reply.headers["Vary"] == "Accept"
    for value in ('"other"', etag[:-2] + '"'):
        assert daemon.get(SPEC, {"If-None-Match": value}).content == whole.content


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("0-0", 0, 0),
        ("1-6", 1, 6),
        ("0-", 0, 999),
        ("999-", 999, 999),
        ("990-5000", 990, 999),
        (f"990-{2**64 - 1}", 990, 999),
        ("-3", 997, 999),
        ("-5000", 0, 999),
    ],
)
def test_range_forms(daemon, text, first, last):
    whole, part = daemon.get(SPEC), daemon.get(SPEC, {"Range": f"bytes={text}"})
    assert whole.headers["Accept-Ranges"] == "bytes"
    assert (part.status, part.body) == (206, whole.body[first : last + 1])
    assert part.headers["Content-Range"] == f"bytes {first}-{last}/1000"
    for key in ("ETag", "Tensor-Shape", "Content-Location"):
        assert part.headers[key] == whole.headers[key]


@pytest.mark.parametrize("text", ["1000-", "1000-1001", "-0", f"{2**63}-"])
def test_unsatisfiable_ranges(daemon, text):
    reply = daemon.get(SPEC, {"Range": f"bytes={text}"})
    assert_problem(reply, 416)
    assert reply.headers["Content-Range"] == "bytes */1000"


@pytest.mark.parametrize("text", ["bytes=0-1,5-6", "bytes=5-1", "bytes=x", f"bytes={2**64 + 1}-"])
def test_a_range_that_is_not_honoured_never_gives_a_part(daemon, text):
    """HTTP lets a server either ignore or reject these."""
    reply = daemon.get(SPEC, {"Range": text})
    assert reply.status == 416 or (reply.status, reply.body) == (200, daemon.get(SPEC).body)


def test_range_is_for_a_get_in_bytes_of_a_binary_format(daemon):
    headers = {"Range": "bytes=1-2"}
    assert post(daemon, SPEC, FORM | headers).content == daemon.get(SPEC).content
    assert daemon.get(SPEC, {"Range": "rows=1-2"}).content == daemon.get(SPEC).content
    assert len(daemon.get(f"{SPEC}&format=json", headers).json()["data"]) == 250


def test_if_range(daemon):
    whole = daemon.get(SPEC)
    etag = whole.headers["ETag"]
    reply = daemon.get(SPEC, {"Range": "bytes=5-9", "If-Range": etag})
    assert (reply.status, reply.body) == (206, whole.body[5:10])
    for stale in ('"other"', f"W/{etag}", "Sat, 01 Jan 2000 00:00:00 GMT"):
        for text in ("bytes=5-9", "bytes=5000-"):
            reply = daemon.get(SPEC, {"Range": text, "If-Range": stale})
            assert (reply.status, reply.body) == (200, whole.body)


@pytest.mark.parametrize("server", ["daemon", "standin"])
@pytest.mark.parametrize("name", FORMATS[:3])
def test_a_range_is_that_part_of_the_whole(request, server, name):
    server, rng = request.getfixturevalue(server), random.Random(name)
    for shape in [[9, 11], [3, 50, 7]] * 10 + [[1201, 1301]] * 2:
        spec = random_spec(rng, shape=shape) | {"format": name}
        if name == "safetensors" and spec["dtype"] == "complex128":
            continue
        spec |= rng.choice([{}, {"slice": random_slice(rng, shape)[0]}])
        spec |= {} if name == "safetensors" else {"order": rng.choice("CF")}
        whole = server.get(spec)
        assert whole.status == 200, (spec, whole.body)
        size = len(whole.body)
        for _ in range(6 if size else 0):
            first = rng.randrange(rng.choice([size, min(size, 150)]))
            last = min(size - 1, first + rng.randrange(rng.choice([3, 40, size])))
            part = server.get(spec, {"Range": f"bytes={first}-{last}"})
            same = (part.status, part.body) == (206, whole.body[first : last + 1])
            assert same, (spec, first, last)


@pytest.mark.parametrize(
    ("accept", "keys", "name"),
    [
        ("application/json", "", "json"),
        ("application/x-protobuf", "", "protobuf"),
        ("application/json", "&format=npy", "npy"),
        ("application/json", "&format=raw", "raw"),
        ("application/json, text/plain, */*", "", "raw"),
        ("*/*", "", "raw"),
    ],
)
def test_accept(daemon, accept, keys, name):
    got, want = daemon.get(SPEC + keys, {"Accept": accept}), daemon.get(f"{SPEC}&format={name}")
    assert got.content == want.content
    assert got.headers["ETag"] == want.headers["ETag"]
    assert location_keys(got)["format"] == [name]
    assert name not in ("json", "protobuf") or got.headers.get_content_type() == accept


@pytest.mark.parametrize("seed", range(10))
def test_the_canonical_url_returns_the_same_bytes(daemon, seed):
    rng = random.Random(seed)
    for _ in range(30):
        spec = random_spec(rng)
        spec |= rng.choice([{}, {"slice": random_slice(rng, spec["shape"])[0]}])
        spec["format"] = "npy" if spec["dtype"] == "complex128" else rng.choice(FORMATS)
        spec["order"] = rng.choice("CF") if spec["format"] in ("raw", "npy") else "C"
        first = daemon.get(spec)
        assert first.status == 200, (spec, first.body)
        url = first.headers["Content-Location"]
        again = daemon.request("GET", url, headers={"Accept": "application/json"})
        assert again.content == first.content, (spec, url)
        for key in ("Content-Location", "ETag", "Tensor-Shape"):
            assert again.headers[key] == first.headers[key], spec


@pytest.mark.parametrize(
    "keys",
    [
        "shape=",
        "shape=0,3&slice=:,1",
        "dist=range&start=0.6&stop=0.9&step=0.1",
        "shape=3&dist=constant&value=-0.0",
        "shape=3&dist=constant&value=nan",
        "shape=3&dist=truncated_normal&low=-inf&high=inf",
        "shape=3&dtype=float64&low=5e-324&high=1.7976931348623157e308",
        f"shape=3&dtype=uint64&low=1&high={2**64}",
        f"shape={2**62}&dtype=uint8&slice=5::{2**63 - 1}",
        f"shape={'3,' * 31}3&slice={'1:2,' * 31}::2",
    ],
)
def test_the_canonical_url_of_odd_specs(daemon, keys):
    first = daemon.get(keys + "&format=npy")
    assert first.status == 200, first.body
    assert daemon.request("GET", first.headers["Content-Location"]).content == first.content


@pytest.mark.parametrize("decoder", ["form", "json", "protobuf"])
def test_a_random_seed_is_named_in_the_reply(daemon, decoder):
    replies = [DECODERS[decoder](daemon, {"shape": [9], "seed": "random"}) for _ in range(2)]
    assert replies[0].content != replies[1].content
    for reply in replies:
        (seed,) = location_keys(reply)["seed"]
        assert daemon.get({"shape": [9], "seed": int(seed)}).content == reply.content


def test_head_refuses_a_random_seed(daemon):
    assert daemon.request("HEAD", "/v1/tensor?shape=1&seed=random").status == 400


@pytest.mark.parametrize("path", ["/v1", "/v1/tensors", "/v1/tensor/x", "/v2/tensor", "/%ff%0d%0a"])
def test_unknown_paths(daemon, path):
    assert_problem(daemon.request("GET", path), 404)


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [
        ("PUT", "/v1/tensor", {"GET", "HEAD", "POST"}),
        ("DELETE", "/v1/tensor", {"GET", "HEAD", "POST"}),
        ("POST", "/v1/info", {"GET"}),
    ],
)
def test_wrong_methods(daemon, method, path, allowed):
    reply = daemon.request(method, path)
    assert_problem(reply, 405)
    listed = set(re.findall(r"\w+", reply.headers["Allow"]))
    assert allowed <= listed and method not in listed


@pytest.mark.parametrize("chunked", [False, True])
def test_the_limit_on_request_bodies(daemon, chunked):
    limit = daemon.request("GET", "/v1/info").json()["limits"]["max_body_bytes"]
    assert limit == 64 * 1024

    def send(size):
        body = b'{"shape": 3}'.ljust(size)
        if not chunked:
            return post(daemon, body)
        # One write, so that an early refusal cannot interrupt the sending.
        pieces = (body[:5], body[5:], b"")
        framed = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
        return post(daemon, framed, {"Transfer-Encoding": "chunked"})

    assert_problem(send(limit + 1), 413)
    assert send(limit).content == daemon.get("shape=3").content


def test_an_absent_device_is_never_a_fallback(daemon, standin):
    assert_problem(daemon.get(f"{SPEC}&device=cuda:99"), 501, "device")
    assert_problem(standin.get(f"{SPEC}&device=cuda:2"), 501, "device")
    reply = post(standin, TensorRequest(device="cuda:2").SerializeToString(), PROTOBUF)
    assert (reply.status, Problem.FromString(reply.body).status) == (501, 501)


@pytest.mark.parametrize(
    ("device", "used"),
    [("auto", "cuda:[01]"), ("CUDA", "cuda:[01]"), ("cuda:0",) * 2, ("cuda:1",) * 2, ("cpu",) * 2],
)
def test_a_named_device_is_used(daemon, standin, device, used):
    for _ in range(2):  # GPUs take turns unless one is named
        reply = standin.get(f"{SPEC}&device={device}")
        assert re.fullmatch(used, reply.headers["Tensor-Device"])
        assert reply.content == daemon.get(SPEC).content


def test_the_limit_on_replies():
    with Daemon("--device", "cpu", "--max-response-bytes", 1000) as small:
        assert small.request("GET", "/v1/info").json()["limits"]["max_response_bytes"] == 1000
        whole = small.get("shape=250").content
        assert len(whole) == 1000
        for keys in ("shape=251", "shape=250&format=npy", "shape=200&format=json"):
            assert_problem(small.get(keys), 400)
        assert small.get("shape=1e9&slice=:250").body == whole
        assert small.get("shape=1e9", {"Range": "bytes=0-999"}).body == whole
        assert_problem(small.get("shape=1e9", {"Range": "bytes=0-1000"}), 400)
        head = small.request("HEAD", "/v1/tensor?shape=1e9")
        assert (head.status, head.headers["Content-Length"]) == (200, "4000000000")


def test_a_tensor_over_the_default_limit_can_be_read_in_parts(daemon):
    keys = f"shape={2**59}&dtype=int64&dist=range"
    assert_problem(daemon.get(keys), 400)
    tail = daemon.get(keys, {"Range": "bytes=-8"})
    assert int.from_bytes(tail.body, "little") == 2**59 - 1
    assert tail.headers["Content-Range"] == f"bytes {2**62 - 8}-{2**62 - 1}/{2**62}"


def test_healthz(daemon):
    assert daemon.request("GET", "/healthz").status == 200


def test_info(daemon):
    reply = daemon.request("GET", "/v1/info")
    assert reply.headers.get_content_type() == "application/json"
    info = reply.json()
    assert re.match(r"\d+\.\d+", info["version"])
    narrow = ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"]
    assert sorted(info["dtypes"]) == sorted(reference.DTYPES + narrow)
    assert info["limits"]["max_response_bytes"] == 4 * 2**40
    counts = [*reference.INTEGERS, "float16", "bfloat16", "float32", "float64"]
    reals = reference.FLOATS + narrow
    expected = {
        dist: (dtypes + narrow, reference.PARAMETERS[dist])
        for dist, dtypes in reference.DISTRIBUTIONS.items()
    } | {
        "bits": (reference.DISTRIBUTIONS["bits"] + narrow, ["compress", "dedup", "dedup_bytes"]),
        "permutation": (counts, ["low", "high"]),
        "categorical": (counts, ["weights", "distinct"]),
        "zipf": (counts, ["high", "exponent", "distinct"]),
        "poisson": (counts, ["rate"]),
        "binomial": (counts, ["trials", "p"]),
        "gamma": (reals, ["alpha", "rate"]),
        "beta": (reals, ["alpha", "beta"]),
        "student_t": (reals, ["df", "mean", "stddev"]),
        "linspace": (reals, ["start", "stop"]),
        "list": (reference.DTYPES + narrow, ["values"]),
    }
    listed = info["generators"]["philox"]["distributions"]
    assert listed.keys() == expected.keys()
    for dist, (dtypes, parameters) in expected.items():
        assert sorted(listed[dist]["dtypes"]) == sorted(dtypes)
        assert sorted(listed[dist]["parameters"]) == sorted(parameters)


def test_info_lists_the_devices(standin):
    devices = standin.request("GET", "/v1/info").json()["devices"]
    assert sorted(device["name"] for device in devices) == ["cpu", "cuda:0", "cuda:1"]
    assert all(device["model"] for device in devices)


@pytest.mark.parametrize("server", ["daemon", "standin"])
def test_concurrent_clients_get_their_own_tensors(request, server):
    server = request.getfixturevalue(server)
    specs = [{"shape": [300_001], "seed": seed, "format": "protobuf"} for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(server.get, specs))
    for spec, reply in zip(specs, replies, strict=True):
        same = Tensor.FromString(reply.content).data == server.get(spec | {"format": "raw"}).content
        assert same, spec


def cpu_ticks(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def comes_to_rest(server):
    for _ in range(100):
        before = cpu_ticks(server)
        time.sleep(0.3)
        if cpu_ticks(server) == before:
            return True
    return False


@pytest.mark.parametrize("server", ["daemon", "standin"])
def test_generation_stops_when_the_client_pauses_or_leaves(request, server):
    server = request.getfixturevalue(server)
    spec = {"shape": [2**38], "dtype": "float64", "dist": "truncated_normal"}
    for pause in (False, True):
        connection = server.connect()
        connection.request("GET", f"/v1/tensor?{query(spec)}")
        response = connection.getresponse()
        start = response.read(2**20)
        assert not pause or comes_to_rest(server)
        response.close()
        connection.close()
        assert comes_to_rest(server)
        assert server.get(spec | {"slice": f":{2**17}"}).body == start
