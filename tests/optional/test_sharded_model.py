"""A model of transformers under FSDP, set up by its own initialiser under the mode."""

import subprocess
import sys

import pytest
from exporters import environment
from harness import PROGRAMS, TIMEOUT

pytest.importorskip("transformers")


def test_every_sharding_gives_one_digest(tmp_path):
    digests = subprocess.check_output(
        [sys.executable, PROGRAMS / "sharded_model.py", tmp_path, "1", "2", "4", "0"],
        env=environment(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1"),
        text=True,
        timeout=4 * TIMEOUT,
    ).split()
    assert digests == digests[:1] * (1 + 2 + 4 + 1)
