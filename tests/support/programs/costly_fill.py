"""Sends itself SIGINT during a fill of 4 MiB of scales, each of which stands for 2^20 values."""

import os
import signal
import threading
import time

import numpy as np

import tensorwell

out = np.zeros((1 << 20, 1), np.float32)


def interrupt() -> None:
    while out[0, 0] == 0:
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)


signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
threading.Thread(target=interrupt, daemon=True).start()
try:
    tensorwell.fill(out, (1 << 20, 1 << 20), dist="normal", quant="int8", part="scales")
except KeyboardInterrupt:
    assert out[-1, 0] == 0
    print("interrupted")
