"""Reading a spec: spellings, the four decoders, and refusals."""

import json
import random
from urllib.parse import quote

import pytest
import reference
import safetensors.numpy
import xxhash
from messages import Problem, TensorRequest
from specs import DECODERS, FORM, JSON, PROTOBUF, assert_problem, post, random_slice, random_spec

STREAM_OF_W = xxhash.xxh3_64_intdigest(b"w")
# In each row, all spell the same spec.
SPELLINGS = [
    [f"shape={s}" for s in ("3,4", "3x4", "[3, 4]", "(3, 4)", "torch.Size([3, 4])", "3&shape=4")],
    [f"shape={s}" for s in ("3", "(3,)", "[3]", " 3 ", "3.0", "3e0", "torch.Size([3])")],
    [f"shape={s}" for s in ("", "()", "[]", "torch.Size([])")],
    [f"shape={s}" for s in ("1000,2", "1e3,2", "1_000x2", "1e+3,2", "1000.0,2")],
    ["shape=0,16", "shape=0x16"],
    [f"seed={s}" for s in ("1000000", "1e6", "1E6", "1e+6", "1000000.0", "1_000_000", "0xf4240")],
    [f"seed={s}" for s in ("9007199254740993", "9007199254740993.0", "9.007199254740993e15")],
    [f"seed={s}&stream={s}" for s in ("-1", 2**64 - 1, "0xffffffffffffffff")],
    [f"seed={-(2**63)}", f"seed={2**63}"],
    ["seed=1&stream=2", f"seed_bytes=01{'0' * 14}02{'0' * 14}"],
    [f"seed_bytes={'ab' * 20}", f"seed_bytes={'AB' * 20}"],
    ["name=w", f"stream={STREAM_OF_W}", f"name=w&stream={STREAM_OF_W}"],
    [f"dtype={s}" for s in ("float16", "f16", "fp16", "half", "torch.half", " FLOAT16 ")],
    [f"dtype={s}" for s in ("bfloat16", "bf16", "BF16", "jnp.bfloat16", "tf.bfloat16")],
    [f"dtype={s}" for s in ("float32", "f32", "fp32", "np.float32", "numpy.float32")],
    [f"dtype={s}" for s in ("float64", "f64", "fp64", "double", "Torch.Double")],
    [f"dtype={s}" for s in ("float8_e4m3fn", "e4m3", "torch.float8_e4m3fn")],
    ["dtype=float8_e5m2", "dtype=E5M2"],
    ["dist=normal", "dist=gaussian", "dist=randn", "distribution=Normal", " DIST = normal "],
    ["dist=range", "dist=arange", "dist=range&start=0&step=1"],
    ["dist=range&shape=5", "dist=range&shape=5&stop=5", "dist=range&stop=5", "dist=range&limit=5"],
    ["dist=range&step=0.5", "dist=range&delta=.5", "dist=range&step=5e-1"],
    ["dist=identity", "dist=eye"],
    ["dtype=int64&low=0&high=9", "dist=randint&high=9", "dist=randint&dtype=int64&max=9.0"],
    ["dtype=int8", "dtype=int8&low=-128&high=128", "dist=randint&dtype=int8"],
    ["dtype=uint8&high=255", "dtype=uint8&high=0xff"],
    ["dtype=bool", "dtype=bool&low=0&high=2"],
    ["low=-1&high=1000", "min=-1&max=1e+3", "minval=-1.0&maxval=1e3", "HIGH=1000&Low=-1"],
    [f"dist=normal&{s}" for s in ("mean=2&stddev=3", "mu=2&sigma=3", "loc=2&std=3")],
    ["dist=normal", "dist=normal&mean=0&stddev=1", "dist=normal&int_scale=-5"],
    [f"dist=exponential&{key}=2" for key in ("rate", "lambda", "lam")],
    ["dist=exponential", "dist=exponential&rate=1"],
    ["dist=bernoulli", "dist=bernoulli&p=0.5"],
    ["dist=truncated_normal", "dist=truncated_normal&mean=0&stddev=1&low=-2&high=2"],
    ["dist=truncated_normal&low=1", "dist=truncated_normal&low=1&high=inf"],
    ["dist=linear", "dist=linear&offset=0&delta_row=0&delta_column=0"],
    ["dist=constant", "dist=constant&value=0"],
    ["slice=1:3", "slice=1:", "slice=-2:99:1", "slice=1:,:", "slice=1:,..."],
    ["format=npy&order=F", "format= NPY &order=f"],
    [
        "dist=uniform",
        "dist=rand",
        "dtype=float32&low=0&high=1&seed=0&stream=0&int_scale=-1",
        "generator=Philox&order=c&format=RAW&device= AUTO ",
        "slice=:,:",
    ],
]

# Specs, and the fields that their refusal may name.
REFUSALS = {
    "shape": [
        *[f"shape={s}" for s in ("-1", "2.5", "a", "3,,4", "(3,4", "0xff", "1,000,000", "nan")],
        "shape=" + ",".join(["1"] * 33),
        "shape=3,4&shape=5",
        "shape=1e30",
    ],
    "shape stop": ["shape=4&dist=range&stop=5"],
    "shape dist": ["shape=4&dist=identity", "shape=&dist=identity"],
    "dtype": [
        *[f"dtype={s}" for s in ("float", "int", "i8", "u8", "f8", "float128", "torch.float", "")],
        "dtype=int8&dtype=int8",
    ],
    "dtype dist": [
        "dist=randint&dtype=float32",
        *[
            f"dist={dist}&dtype={dtype}"
            for dist, dtypes in reference.DISTRIBUTIONS.items()
            for dtype in reference.DTYPES
            if dtype not in dtypes
        ],
    ],
    "dtype format": ["dtype=complex128&format=safetensors"],
    "dist": ["dist=cauchy", "dist=normal&distribution=normal"],
    "seed": [
        *[f"seed={s}" for s in ("1.5", "1e-1", "x", "", "1 2", "nan", "inf", "1e20", "random")],
        *[f"seed={s}" for s in (2**64, -(2**63) - 1, "0x10000000000000000", "1e999999999999")],
        "seed=9007199254740992.5",
        "seed=1&SEED=1",
    ],
    "stream": [f"stream={2**64}", "stream=0.5"],
    "seed_bytes": [f"seed_bytes={s}" for s in ("00" * 15, "0" * 33, "zz" * 16, "")],
    "seed_bytes seed stream": [f"seed_bytes={'00' * 16}&{key}=1" for key in ("seed", "stream")],
    "name": ["name=", "name=" + "n" * 1025, "name=a%00b", "name=%ff", "name=%ed%a0%80"],
    "generator": ["generator=mt19937"],
    "slice": [
        f"slice={s}"
        for s in ("3", "-4", "::0", "::-1", "0,0,0", "1.5", "a", "1:2:3:4", "...,...", "0,,")
    ],
    "order": ["order=K", *[f"order=F&format={s}" for s in ("json", "safetensors", "protobuf")]],
    "format": ["format=csv"],
    "device": ["device=tpu", "device=cuda:-1", "device=cuda:x"],
    "colour": ["colour=red"],
    "scale": ["dist=normal&scale=2"],
    "low": [
        *[f"low={s}" for s in ("nan", "-inf", "-1e39", "1e-50", "-1e999", "0.5x", "")],
        "min=x",
        "low=0&minval=0",
        "dtype=float64&low=1e-999",
        "dtype=float16&low=-65505",
        "dtype=int32&low=0.5&high=9",
        "dist=truncated_normal&low=nan",
    ],
    "high": ["high=inf", "max=1e39", "dtype=e4m3&high=449", "dtype=int32&high=9.5"],
    "low high": [
        "low=2&high=1",
        "low=2",
        "dtype=int32&low=5&high=5",
        "dtype=int8&high=0",
        *[f"dist=truncated_normal&{s}" for s in ("low=1&high=1", "low=2&high=1", "low=inf")],
        *[f"dist=truncated_normal&{s}" for s in ("low=10.1", "high=-10.1", "mean=99&high=1")],
    ],
    "mean": [f"dist=normal&{s}" for s in ("mean=nan", "mu=inf", "loc=1e39", "mean=1e-50")],
    "stddev": [
        *[f"dist=normal&{s}" for s in ("stddev=-1", "sigma=inf", "std=1e-50")],
        "dist=normal&dtype=int16&stddev=1e39",
        "dist=lognormal&stddev=-1",
        "dist=truncated_normal&stddev=0",
    ],
    "rate": [f"dist=exponential&lam={s}" for s in ("0", "-1", "inf", "1e-50", "1e39")],
    "p": [f"dist=bernoulli&p={s}" for s in ("-0.1", "1.1", "nan")],
    "int_scale": ["int_scale=31", "int_scale=1.5", f"int_scale={2**32}"],
    "start": ["dist=range&dtype=int32&start=0.5", "dist=range&start=nan"],
    "step": ["dist=range&dtype=int32&step=0.5", "dist=range&delta=inf"],
    "stop": ["dist=range&stop=inf", "dist=range&dtype=int32&stop=2.5"],
    "stop step": ["dist=range&stop=3&step=0", "dist=range&dtype=int32&stop=3&step=0"],
    "stop step shape": ["dist=range&dtype=float64&stop=1e300&step=1e-300"],
    "delta_row": ["dist=linear&dtype=int8&delta_row=0.5"],
    "value": [
        f"dist=constant&dtype={s}"
        for s in (
            *["int8&value=128", "uint8&value=-1", "int8&value=0.5", "int32&value=nan"],
            *["bool&value=2", "float16&value=65505", "float32&value=1e39", "float64&value=1e999"],
        )
    ],
}


def escaped(keys):
    """A query string, with a shape unless it has one. Plus signs stay as they were typed."""
    if "shape" not in keys and "stop" not in keys and "limit" not in keys:
        keys += "&shape=3,4"
    return quote(keys, safe="=&+%,:")


def identity(reply):
    assert reply.status == 200, reply.body
    names = ("Content-Location", "ETag", "Tensor-Shape", "Tensor-Dtype", "Content-Type")
    return [*(reply.headers[name] for name in names), reply.body]


@pytest.mark.parametrize(
    ("usual", "other"), [(row[0], other) for row in SPELLINGS for other in row[1:]]
)
def test_spellings(daemon, usual, other):
    want = identity(daemon.get(escaped(usual)))
    assert identity(daemon.get(escaped(other))) == want
    assert identity(post(daemon, escaped(other), FORM)) == want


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
    ("fields", "keys"),
    [pytest.param(fields, keys, id=keys[:60]) for fields, row in REFUSALS.items() for keys in row],
)
def test_refusals(daemon, fields, keys):
    assert_problem(daemon.get(escaped(keys)), 400, *fields.split())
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


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ("dtype=float", "float32"),
        ("dist=cauchy", "truncated_normal"),
        ("format=csv", "safetensors"),
        ("generator=x", "philox"),
        ("device=tpu", "cuda"),
        ("int_scale=31", "30"),
        ("dist=normal&scale=2", "stddev"),
    ],
)
def test_a_refusal_says_what_is_accepted(daemon, keys, hint):
    assert hint in assert_problem(daemon.get(escaped(keys)), 400)["detail"]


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
def test_what_only_looks_whole_is_refused(daemon, seed):
    reply = daemon.request("POST", "/v1/tensor", f'{{"shape": 1, "seed": {seed}}}')
    assert (reply.status, reply.json()["field"]) == (400, "seed")


def test_a_whole_range_has_the_url_of_bits(daemon):
    spellings = ["", "dist=bits", "low=-128&high=128"]
    assert len({daemon.get(f"shape=2&dtype=int8&{s}").headers["ETag"] for s in spellings}) == 1
