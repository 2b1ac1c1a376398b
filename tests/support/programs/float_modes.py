"""Makes tensors from awkward floats in each rounding mode, with flush-to-zero on."""

import ctypes
import ctypes.util
import platform
from fractions import Fraction

import numpy as np

import tensorwell

libm = ctypes.CDLL(ctypes.util.find_library("m"))
# The bits of femode_t: MXCSR follows x87's control word, and FPCR stands alone.
if platform.machine() == "x86_64":
    ROUNDINGS, WORD, FLUSH = (0x400, 0x800, 0xC00), 1, 0x8040
else:
    ROUNDINGS, WORD, FLUSH = (1 << 22, 2 << 22, 3 << 22), 0, 1 << 24

VALUES = [0.1, 1 / 3, 1e23, 5e-324, 1e-310, 2.0**63, np.float32(1e-40), Fraction(1, 10), 2**70 + 1]
URL = "/v1/tensor?shape=2&dtype=float64&dist=constant"


def modes() -> list[int]:
    words = (ctypes.c_uint32 * 2)()
    libm.fegetmode(words)
    return list(words)


def make() -> list[bytes]:
    made = [tensorwell.tensor(1 << 20, dist="normal", mean=0.1, stddev=0.7)]
    for value in VALUES:
        made.append(tensorwell.fill(np.empty(2), dist="constant", value=value))
        made.append(tensorwell.tensor(URL, value=value))
    return [array.tobytes() for array in made]


expected = make()
for rounding in ROUNDINGS:
    libm.fesetround(rounding)
    odd = modes()
    odd[WORD] |= FLUSH
    libm.fesetmode((ctypes.c_uint32 * 2)(*odd))
    assert make() == expected
    assert libm.fegetround() == rounding and modes()[WORD] & FLUSH == FLUSH
print("the same")
