"""No mode of the process changes an answer."""

import json
import os
import subprocess

import pytest
from harness import ROOT, TENSORWELL, TIMEOUT, Daemon

MODES_LINE = b"odd modes: 0,6\n"  # 0.51 with a decimal comma, rounded upward
SPECS = [
    "shape=9&DIST=UNIFORM&low=0.1&high=0.3&dtype=float64&format=json",
    "shape=9&low=-1e-40&high=1e-39&format=json",
    "shape=9&dist=normal&mean=1e-310&stddev=0.7&dtype=float64&format=npy",
    "shape=9&dtype=INT8&name=Ié&format=safetensors",
    "shape=9&seed=0.3",
    "shape=9&low=0,5",
]


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, timeout=600, **options).stdout


@pytest.fixture(scope="module")
def odd_modes(tmp_path_factory):
    """The environment of a process with a Turkish locale, upward rounding and flush-to-zero."""
    folder = tmp_path_factory.mktemp("modes")
    source = ROOT / "tests/support/programs/odd_modes.c"
    run("cc", "-shared", "-fPIC", f"-I{ROOT}", source, "-lm", "-o", folder / "modes.so")
    run("localedef", "-i", "tr_TR", "-f", "ISO-8859-9", folder / "tr_TR.ISO-8859-9")
    return {
        "LD_PRELOAD": str(folder / "modes.so"),
        "LOCPATH": str(folder),
        "LC_ALL": "tr_TR.ISO-8859-9",
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


def test_the_daemon_answers_alike_in_any_mode(daemon, odd_modes):
    def answers(server):
        body = json.dumps({"shape": [9], "low": 0.3, "high": 0.7, "dtype": "float64"})
        replies = [server.request("POST", "/v1/tensor", spec.encode()) for spec in SPECS]
        replies.append(server.request("POST", "/v1/tensor", body))
        return [
            (r.status, r.headers["ETag"], r.headers["Content-Location"], r.body) for r in replies
        ]

    expected = answers(daemon)
    assert [answer[0] for answer in expected] == [200, 200, 200, 200, 400, 400, 200]
    with Daemon("--device", "cpu", env=odd_modes) as odd:
        assert MODES_LINE.decode() in odd.log()
        assert answers(odd) == expected


@pytest.mark.parametrize("spec", SPECS)
def test_the_command_line_answers_alike_in_any_mode(odd_modes, spec):
    def get(env):
        command = [TENSORWELL, "get", *spec.split("&")]
        return subprocess.run(command, capture_output=True, timeout=TIMEOUT, env=os.environ | env)

    plain, odd = get({}), get(odd_modes)
    assert plain.stdout or plain.stderr
    assert (odd.returncode, odd.stdout) == (plain.returncode, plain.stdout)
    assert odd.stderr == MODES_LINE + plain.stderr
