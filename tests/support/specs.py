"""Seeded random specs, and the ways to send one."""

import json
import math

import reference
from harness import query
from messages import request_message

PAIRS = [(dist, dtype) for dist, dtypes in reference.DISTRIBUTIONS.items() for dtype in dtypes]
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def _real(rng, decades=(-2, 1.5)):
    size = 10 ** rng.uniform(*decades)
    return rng.choice([size, round(size, 2) or 1.0, float(math.ceil(size))])


def _signed(rng, decades=(-2, 1.5)):
    return rng.choice([-1, 1, 1]) * _real(rng, decades)


def _integer_parameters(rng, dist, dtype, shape):
    least, end = reference.integer_range(dtype)
    if dist == "uniform":
        n = rng.randint(1, 2 ** rng.randint(0, (end - least).bit_length() - 1))
        low = rng.randint(least, end - n)
        choices = [{}, {"low": low}, {"high": min(n, end)}, *[{"low": low, "high": low + n}] * 3]
        return rng.choice(choices)
    if dist == "constant":
        return {"value": rng.choice([least, end - 1, rng.randrange(least, end)])}
    middle = (least + end) // 2 + rng.randint(-9, 9)
    reach = (end - least) // 2 - 10
    if dist == "range":
        most = reach // math.prod(shape)
        return {"start": middle, "step": rng.randint(-most, most)}
    most = reach // sum(shape)
    deltas = {key: rng.randint(-most, most) for key in ("delta_row", "delta_column")}
    return {"offset": middle, **deltas}


def _parameters(rng, dist, dtype, shape):
    if dtype in ("bool", *reference.INTEGERS) and dist in (
        "uniform",
        "range",
        "linear",
        "constant",
    ):
        return _integer_parameters(rng, dist, dtype, shape)
    low, stddev = _signed(rng), _real(rng)
    full = {
        "uniform": {"low": low, "high": low + abs(low) * rng.uniform(0.6, 3) + _real(rng)},
        "normal": {"mean": low, "stddev": stddev},
        "lognormal": {"mean": _signed(rng, (-2, 0.5)), "stddev": _real(rng, (-2, 0.5))},
        "exponential": {"rate": stddev},
        "bernoulli": {"p": rng.random()},
        "range": {"start": low, "step": _signed(rng, (-3, 0)) / math.prod(shape) * 99},
        "linear": {key: _signed(rng, (-2, 0)) for key in reference.PARAMETERS["linear"]},
        "constant": {"value": low},
    }.get(dist, {})
    if dist == "truncated_normal":
        mean, a = stddev * rng.uniform(-1, 1), rng.uniform(-3, 1)
        bounds = {"low": mean + a * stddev, "high": mean + (a + rng.uniform(1, 4)) * stddev}
        full = {"mean": mean, "stddev": stddev}
        full |= {key: value for key, value in bounds.items() if rng.random() < 0.7}
    return full if rng.random() < 0.85 else {}


def random_spec(rng, dist=None, dtype=None, shape=None):
    """A valid spec of generator `philox`."""
    while True:
        pair = (dist, dtype) if dist else rng.choice(PAIRS)
        rank = rng.randint(2 if pair[0] == "identity" else 1, 3)
        extents = shape or [rng.randint(1, (70, 11, 5)[rank - 1]) for _ in range(rank)]
        spec = {"shape": extents, "dist": pair[0], "dtype": pair[1]}
        spec |= _parameters(rng, *pair, extents)
        if "int_scale" in reference.PARAMETERS[pair[0]] and rng.random() < 0.3:
            spec["int_scale"] = rng.choice([-1, 0, 1, 3, 8, 30])
        spec |= rng.choice(
            [
                {"seed": rng.randrange(100)},
                {"seed": rng.getrandbits(64), "stream": rng.getrandbits(64)},
                {"seed": -rng.getrandbits(63), "stream": -rng.randrange(9)},
                {"seed": rng.getrandbits(40), "name": f"größe {rng.random()}+&=%"},
                {"seed_bytes": rng.randbytes(rng.choice([16, 17, 32, 250])).hex()},
            ]
        )
        try:
            reference.Model(spec)
        except reference.Refused:
            continue
        return spec


def random_slice(rng, shape):
    """A slice as text, and as an index for NumPy."""
    texts, index = [], []
    for extent in shape[: rng.randint(1, len(shape))]:
        if rng.random() < 0.2:
            index.append(rng.randrange(-extent, extent))
            texts.append(str(index[-1]))
            continue
        start, stop = sorted(rng.randint(0, extent + 1) for _ in range(2))
        ends = [rng.choice([None, end, end - extent - 1]) for end in (start, stop)]
        step = rng.choice([None, None, 1, 2, 3, 17])
        index.append(slice(*ends, step))
        parts = [*ends, step] if step else ends
        texts.append(":".join("" if part is None else str(part) for part in parts))
    if rng.random() < 0.2 and len(index) == len(shape):
        at = rng.randrange(len(index))
        texts[at], index[at] = "...", ...
    return ",".join(texts), tuple(index)


def post(daemon, body, headers=None, keys=""):
    return daemon.request("POST", "/v1/tensor" + (keys and f"?{keys}"), body, headers)


def _json(spec):
    def fits(value):
        return not isinstance(value, int) or -(2**63) <= value < 2**63

    return json.dumps({key: value if fits(value) else str(value) for key, value in spec.items()})


DECODERS = {
    "query": lambda daemon, spec: daemon.get(spec),
    "form": lambda daemon, spec: post(daemon, query(spec), FORM),
    "json": lambda daemon, spec: post(daemon, _json(spec), JSON),
    "protobuf": lambda daemon, spec: post(
        daemon, request_message(spec).SerializeToString(), PROTOBUF
    ),
}


def assert_problem(reply, status, *fields):
    """Checks an error reply, which must blame one of `fields` if any are given."""
    assert reply.status == status, reply.body[:300]
    assert reply.headers.get_content_type() == "application/problem+json"
    problem = json.loads(reply.body.decode())
    assert problem["status"] == status and problem["title"] and problem["detail"]
    assert not fields or problem.get("field") in fields, problem
    return problem
