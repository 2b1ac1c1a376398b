"""Usage: emit.py DEVICE <queries >tensors

What emit.c writes, through the Python package's own engine.
"""

import sys
import warnings

import tensorwell

warnings.simplefilter("ignore")  # some lines are meant to saturate or underflow

for query in sys.stdin.read().splitlines():
    data = tensorwell.tensor(f"/v1/tensor?{query}", device=sys.argv[1]).tobytes(order="A")
    sys.stdout.buffer.write(len(data).to_bytes(8, "little") + data)
