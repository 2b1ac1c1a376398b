"""The reference cases of tests/vectors, on each back end."""

import hashlib
import json

import numpy as np
import pytest
from harness import ROOT, Daemon, numpy_dtype

CASES = [
    json.loads(line)
    for path in sorted((ROOT / "tests" / "vectors").glob("*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]


def needs_curand(case):
    return case["spec"].get("generator", "").startswith("curand-")


@pytest.fixture(scope="module")
def scalar():
    with Daemon("--device", "cpu", "--cpu-isa", "scalar") as running:
        yield running


def test_there_are_cases():
    assert len({case["name"] for case in CASES}) == len(CASES) > 150


@pytest.mark.parametrize(
    ("server", "case"),
    [
        pytest.param(server, case, id=f"{server}-{case['name']}")
        for server in ("daemon", "scalar", "standin")
        for case in CASES
        if server == "daemon" or not needs_curand(case)
    ],
)
def test_case(request, server, case):
    reply = request.getfixturevalue(server).get(case["spec"])
    if reply.status == 501 and needs_curand(case):
        pytest.skip("cuRAND is not installed")
    assert reply.status == 200, reply.body
    got = np.frombuffer(reply.body, numpy_dtype(case["spec"]["dtype"]))[case["at"]]
    if got.dtype.kind == "c":
        got = np.stack([got.real, got.imag], axis=-1)
    if case["tolerance"] == 0:
        assert got.tolist() == case["values"]
        assert hashlib.sha256(reply.body).hexdigest() == case["sha256"]
    else:
        want = np.array(case["values"], np.float64)
        error = np.abs(got.astype(np.float64) - want) / np.maximum(1, np.abs(want))
        assert error.max() <= case["tolerance"]
