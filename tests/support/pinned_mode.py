"""The values of tests/pinned/mode.txt, whose lines are a digest and an expression."""

import hashlib
from pathlib import Path

import torch

from tensorwell.torch import mode

FILE = Path(__file__).resolve().parents[1] / "pinned" / "mode.txt"


def digest(expression, device):
    torch.manual_seed(1)
    with mode(), torch.device(device):
        made = eval(expression, {"torch": torch, "F": torch.nn.functional, "mode": mode})
    assert made.device.type == torch.device(device).type, expression
    values = made.detach().cpu().contiguous().view(torch.uint8)
    return hashlib.sha256(values.numpy().tobytes()).hexdigest()


def check_pinned(device):
    for line in FILE.read_text().splitlines():
        expected, expression = line.split(" ", 1)
        assert digest(expression, device) == expected, expression
