"""Runs the C library, through programs/probe.c, and the Python client in processes of their own."""

import json
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import installed
from exporters import environment
from harness import PROGRAMS, TIMEOUT
from sharing import eventually

OK, ARGUMENT, SPEC, DENIED, UNAVAILABLE, BUSY, CONNECTION, CANCELLED = range(8)


def command(steps, program=None):
    """Each step is a call and its arguments, with spaces between them."""
    return [program or installed.build(PROGRAMS / "probe.c"), *" ".join(steps).split(" ")]


def result(line):
    return SimpleNamespace(**json.loads(line))


def probe(*steps, env=None, program=None):
    """The data, and the result of each call."""
    done = subprocess.run(command(steps, program), env=env, capture_output=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stderr
    return done.stdout, [result(line) for line in done.stderr.splitlines()]


def succeed(*steps, **options):
    """The data, and the result of the last call."""
    data, results = probe(*steps, **options)
    assert [(each.status, each.message) for each in results] == [(OK, "")] * len(steps)
    return data, results[-1]


def last(*steps, **options):
    return probe(*steps, **options)[1][-1]


PRELUDE = """
import ctypes, functools, os, sys
import framework
import numpy as np
sys.modules["ml_dtypes"] = None  # only a NumPy array of one of its types may need it
import tensorwell
share = functools.partial(tensorwell.share, socket=sys.argv[1])
client = tensorwell.Client(sys.argv[2])
def held():
    return sum(device["shared_bytes"] for device in client.info()["devices"])
def error_of(call):
    try:
        call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
"""


def in_process(daemon, code, env=None):
    """Runs code that has to end well and silently, and gives its output."""
    env = environment(base=env or os.environ)
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), daemon.socket, daemon.url]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, "")
    eventually(daemon.shared_bytes, 0)
    return done.stdout
