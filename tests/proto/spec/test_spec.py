"""The four decoders of a spec. specs.txt has the spellings and refusals that need no daemon."""

import json
import random
from urllib.parse import quote

import pytest
import reference
import safetensors.numpy
import xxhash
from messages import Problem, TensorRequest
from specs import DECODERS, FORM, JSON, PROTOBUF, assert_problem, post, random_slice, random_spec


def identity(reply):
    assert reply.status == 200, reply.body
    names = ("Content-Location", "ETag", "Tensor-Shape", "Tensor-Dtype", "Content-Type")
    return [*(reply.headers[name] for name in names), reply.body]


@pytest.mark.parametrize(
    ("keys", "body"),
    [
        ("shape=3", '{"shape": 3}'),
        ("shape=", '{"shape": []}'),
        ("shape=3,4", '{"shape": "3x4"}'),
        ("shape=3,4", '{"shape": [3.0, "4"]}'),
        ("shape=3,4", '\ufeff{" SHAPE ": [3, 4], "seed": null, "mean": null, "name": null}'),
        ("shape=3&seed=1000000", '{"shape": [3], "seed": 1e6}'),
        ("shape=3&seed=255", '{"shape": [3], "seed": "0xff"}'),
        ("shape=3&seed=-1", '{"shape": [3], "seed": "18446744073709551615"}'),
        ("shape=3&high=1e30&low=0.1", '{"shape": [3], "max": 1e30, "min": "0.1"}'),
        ("shape=3&name=%F0%9F%8E%B2", r'{"shape": [3], "name": "\ud83c\udfb2"}'),
    ],
)
@pytest.mark.parametrize("headers", [JSON, FORM, {"Content-Type": "text/plain"}, {}], ids=str)
def test_json_spellings_under_any_content_type(daemon, keys, body, headers):
    assert identity(post(daemon, body.encode(), headers)) == identity(daemon.get(keys))


@pytest.mark.parametrize("seed", range(20))
def test_decoders_agree(daemon, seed):
    rng = random.Random(seed)
    for _ in range(10):
        spec = random_spec(rng)
        spec |= rng.choice([{}, {"slice": random_slice(rng, spec["shape"])[0]}])
        spec |= rng.choice([{"format": "raw"}, {"format": "npy", "order": "F"}, {"format": "json"}])
        want = identity(daemon.get(spec))
        for name, send in DECODERS.items():
            assert identity(send(daemon, spec)) == want, (name, spec)


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("shape=3,4", "shape=3&shape=4"),
        ("shape=3,4", "shape=torch.Size%28%5B3,%204%5D%29"),
        ("shape=1000", "shape=1e+3"),
        ("shape=", "shape=%28%29"),
        ("shape=3&dist=normal", "shape=3&%20DIST%20=%20normal%20"),
        ("shape=3", "shape=3&generator=Philox&order=c&format=RAW&device=%20AUTO%20"),
    ],
)
def test_a_query_and_a_form_are_unescaped_alike(daemon, usual, other):
    want = identity(daemon.get(usual))
    assert identity(daemon.get(other)) == want
    assert identity(post(daemon, other, FORM)) == want


def test_query_keys_are_added_to_a_body(daemon):
    want = identity(daemon.get("shape=3&seed=4"))
    message = TensorRequest(seed=4).SerializeToString()
    for body, headers in (('{"seed": 4}', JSON), ("seed=4", FORM), (message, PROTOBUF)):
        assert identity(post(daemon, body, headers, "shape=3")) == want
        assert post(daemon, body, headers, "shape=3&seed=4").status == 400


def test_protobuf_tells_zero_from_absent(daemon):
    for fields, keys in (
        ({}, "shape="),
        ({"dist": "range", "stop": 3}, "shape=3&dist=range"),
        ({"shape": [9], "low": -1, "high": 0}, "shape=9&low=-1&high=0"),
        ({"shape": [9], "high": 8, "int_scale": 0}, "shape=9&high=8&int_scale=0"),
    ):
        reply = post(daemon, TensorRequest(**fields).SerializeToString(), PROTOBUF)
        assert identity(reply) == identity(daemon.get(keys))
    both = TensorRequest(shape=[9], name="w", stream=0).SerializeToString()
    refusal = post(daemon, both, PROTOBUF)
    assert refusal.status == 400 and b"since stream is given" in refusal.body


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ("dist=cauchy", "dist"),
        ("shape=5", "shape"),
        ("seed=1&SEED=1", "seed"),
        ("seed=random", "seed"),
        ("name=a%00b", "name"),
        ("name=%ff", "name"),
        ("dtype=complex128&format=safetensors", "dtype format"),
        *[(f"order=F&format={name}", "order") for name in ("json", "safetensors", "protobuf")],
    ],
)
def test_refusals(daemon, keys, field):
    assert_problem(daemon.get(f"shape=3,4&{keys}"), 400, *field.split())
    assert daemon.tensor(shape=[1], dtype="uint32", dist="bits")[0] == 0x6627E8D5


def test_shape_is_required(daemon):
    for reply in (daemon.get(""), daemon.get("dist=range"), post(daemon, '{"shape": null}')):
        assert_problem(reply, 400, "shape")


@pytest.mark.parametrize("dist", reference.DISTRIBUTIONS)
def test_parameters_of_other_distributions_are_refused(daemon, dist):
    others = {key for keys in reference.PARAMETERS.values() for key in keys} | {"sm_count"}
    for key in sorted(others - set(reference.PARAMETERS[dist])):
        assert_problem(daemon.get({"shape": [2, 2], "dist": dist, key: 1}), 400, key)
    for keys in "stream=2", "name=w":
        assert daemon.get(f"shape=2,2&dist={dist}&seed=1&{keys}").status == 200


@pytest.mark.parametrize("number", [2**63, 2**64 - 1, "9007199254740993.0", "1e16"])
def test_json_numbers_that_may_have_been_rounded_need_a_string(daemon, number):
    problem = assert_problem(post(daemon, f'{{"shape": 1, "seed": {number}}}'), 400)
    assert "string" in problem["detail"]
    assert post(daemon, f'{{"shape": 1, "seed": "{number}"}}').status == 200


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        (b'{"shape": 1, "seed": 1, "seed": 1}', []),
        (b'{"shape": 1, "std": 1, "sigma": 1, "dist": "normal"}', ["stddev"]),
        (b'{"shape": 1, "seed": 1.5}', ["seed"]),
        (b'{"shape": 1, "seed": true}', ["seed"]),
        (b'{"shape": 1, "seed": [1]}', ["seed"]),
        (b'{"shape": 1, "low": {}}', ["low"]),
        (b'{"shape": 1, "colour": 1}', ["colour"]),
        (b'{"shape": [[1]]}', ["shape"]),
        (b'{"shape": [1, null]}', ["shape"]),
        (b'{"shape": [-1]}', ["shape"]),
        (b'{"shape": 1, "high": 1e999}', []),
        (b'{"shape": 1, "low": 1e-999, "dtype": "float64"}', []),
        (b'{"shape": 1, "low": NaN}', []),
        (b'{"shape": 1, "name": "a\\u0000b"}', []),
        (b'{"shape": 1, "name": "\xff"}', []),
        (b'{"shape": 1} {}', []),
        (b'{"shape": 1', []),
        (b"[1]", []),
        pytest.param(b'{"shape": ' + b"[" * 30000, [], id="deep"),
    ],
)
def test_json_refusals(daemon, body, fields):
    assert_problem(post(daemon, body, JSON), 400, *fields)


def message(**fields):
    return TensorRequest(**fields).SerializeToString()


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (message(dtype="float"), "dtype"),
        (message(shape=[1] * 33), "shape"),
        (message(shape=[2**64 - 1]), "shape"),
        (message(low=float("nan")), "low"),
        (message(dtype="int64", high=2.0**53 + 2), "high"),
        (message(mean=0), "mean"),
        (message(seed_text="x"), "seed"),
        (message(name="a\0b"), "name"),
        (message(dtype="int8\0"), "dtype"),
        (message(seed=1) + message(seed=2), "seed"),
        (message(seed=1) + message(seed_text="1"), "seed"),
        (message(dtype="int8") * 2, "dtype"),
        (b"\x32\x01\xff", "name"),  # not UTF-8
        (b"\xf8\x07\x01", None),  # field 127
        (b"\x10\x01", None),  # dtype as a number
        (message(dtype="int8")[:-1], None),
        (b"\xff" * 20, None),
    ],
)
def test_protobuf_refusals_are_messages(daemon, body, field):
    reply = post(daemon, body, PROTOBUF)
    assert reply.status == 400
    assert reply.headers["Content-Type"] == "application/x-protobuf"
    problem = Problem.FromString(reply.body)
    assert problem.status == 400 and problem.title and problem.detail
    assert field in (None, problem.field)


TEXTS = [
    "a\r\nInjected: 1\r\n\r\n",
    '"},"x":{\\',
    "%s%n%00",
    "&seed=1#?+",
    " é🎲\t\x7f ",
    "é" * 512,
]


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("name", TEXTS, ids=range(len(TEXTS)))
def test_a_name_stays_text(daemon, decoder, name):
    reply = DECODERS[decoder](daemon, {"shape": [5], "name": name, "format": "safetensors"})
    assert reply.status == 200 and "Injected" not in reply.headers
    ((key, values),) = safetensors.numpy.load(reply.body).items()
    assert key == name
    stream = xxhash.xxh3_64_intdigest(name.encode())
    assert values.tolist() == daemon.tensor(shape=[5], stream=stream).tolist()
    assert daemon.request("GET", reply.headers["Content-Location"]).content == reply.content


def test_safetensors_own_key_is_not_a_name(daemon):
    assert_problem(daemon.get("shape=1&format=safetensors&name=__metadata__"), 400, "name")


@pytest.mark.parametrize(
    "text",
    [*map(str.encode, TEXTS), b"x" + "é".encode() * 999, b"\xff\xc3", b"\0", b"1\0"],
    ids=lambda text: repr(text[:9]),
)
def test_text_in_a_refusal_stays_text(daemon, text):
    """Whatever a problem quotes, and wherever it cuts it short, it is JSON in UTF-8."""
    text = quote(text)
    keys = ["dtype", "dist", "seed", "low", "slice", "device", "format", "seed_bytes"]
    for pairs in (f"shape={text}", f"shape=1&{text}=1", *(f"shape=1&{k}={text}" for k in keys)):
        for reply in (daemon.get(pairs), post(daemon, pairs, FORM)):
            assert_problem(reply, 400)
            assert "Injected" not in reply.headers


def test_a_nul_does_not_end_a_key_or_a_body(daemon):
    assert_problem(daemon.get("shape=1&seed%00x=1"), 400)
    assert_problem(post(daemon, b"shape=1\0&colour=red", FORM), 400)
    assert_problem(post(daemon, json.dumps({"shape": 1, "seed\0x": 1})), 400)


@pytest.mark.parametrize("seed", ["9007199254740990.5", "1.00000000000000001", '"1_e5"', '"1e_5"'])
def test_what_only_looks_like_an_integer_is_refused(daemon, seed):
    reply = daemon.request("POST", "/v1/tensor", f'{{"shape": 1, "seed": {seed}}}')
    assert (reply.status, reply.json()["field"]) == (400, "seed")
