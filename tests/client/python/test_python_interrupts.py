"""Whatever stops `share`, `refill` or `close`, nothing leaks and no buffer misleads."""

import os
import signal
import textwrap
import threading

import numpy as np
import pytest
from installed import standin_driver
from sharing import ShareDaemon, eventually, memfd_mappings

import tensorwell
from clients import in_process

SETUP = """
from interrupts import at_every_step, on_another_thread
def holdings():
    context = ctypes.c_void_p()
    if kept.gpu_uuid:
        tensorwell.collect()
        framework.call("cuCtxGetCurrent", ctypes.byref(context))
    maps = open("/proc/self/maps").read()
    return held(), len(os.listdir("/proc/self/fd")), maps.count("/memfd:"), context.value
def contents(buffer):
    if not buffer.gpu_uuid:
        return buffer.numpy().tobytes()
    ordinal, address = buffer.__dlpack_device__()[1], buffer.__cuda_array_interface__["data"][0]
    return framework.read(ordinal, address, buffer.nbytes)
def nothing_leaked():
    assert holdings() == before, (holdings(), before)
    on_another_thread(lambda: kept.refill(seed=1))
    assert (kept.seed, contents(kept)) == (1, first)
kept = share(64, seed=1)
first = contents(kept)
before = holdings()
"""

CALLS = {
    "share": """
        made = []
        def check():
            while made:
                made.pop().close()
            nothing_leaked()
        at_every_step(lambda: made.append(share(64)), check)
    """,
    "refill": """
        states = set()
        def check():
            states.add(kept.seed if kept.defined else None)
            if kept.defined:
                share(0).close()  # by its end, the daemon has done whatever it was asked
                assert contents(kept) == client.tensor(64, seed=kept.seed).tobytes()
            else:
                assert "undefined" in error_of(lambda: kept.url) and "undefined" in repr(kept)
            nothing_leaked()
        at_every_step(lambda: kept.refill(seed=2), check)
        assert states == {1, None, 2}
    """,
    "close": """
        made = []
        def check():
            if not made[-1].closed:
                made[-1].close()
            nothing_leaked()
        at_every_step(lambda: made[-1].close(), check, lambda: made.append(share(64)))
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
@pytest.mark.parametrize("call", CALLS)
def test_interrupt_at_every_step(call, device):
    with ShareDaemon(device=device) as daemon:
        env = standin_driver() if daemon.on_gpu else None
        in_process(daemon, SETUP + textwrap.dedent(CALLS[call]), env)


LONG = {"shape": 1 << 24, "dtype": "f64", "dist": "lognormal"}
SLOWLY = "--cpu-isa", "scalar", "--threads", 1


def when_filling(daemon, has_begun, act):
    """Stops the daemon in mid-fill, so that `act` is sure to come before the reply."""

    def watch():
        eventually(has_begun, True)
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitpid(daemon.process.pid, os.WUNTRACED)
        act()

    threading.Thread(target=watch, daemon=True).start()


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.fixture
def slow_daemon():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ShareDaemon(*SLOWLY) as daemon:
        yield daemon
        daemon.process.send_signal(signal.SIGCONT)
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_during_a_long_share_frees_it_with_no_further_call(slow_daemon):
    mappings = memfd_mappings()
    when_filling(slow_daemon, lambda: slow_daemon.shared_bytes() > 0, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        tensorwell.share(**LONG, socket=slow_daemon.socket)
    slow_daemon.process.send_signal(signal.SIGCONT)
    eventually(slow_daemon.shared_bytes, 0)
    assert memfd_mappings() == mappings


@pytest.mark.parametrize("failure", [KeyboardInterrupt, tensorwell.TransportError])
def test_refill_that_stops_partway_leaves_the_buffer_undefined(slow_daemon, failure):
    zeros = LONG | {"dist": "constant", "value": 0}
    with tensorwell.share(**zeros, socket=slow_daemon.socket) as buffer:
        view = buffer.numpy()
        act = press_ctrl_c if failure is KeyboardInterrupt else slow_daemon.kill
        when_filling(slow_daemon, lambda: bool(view[0]), act)
        with pytest.raises(failure):
            buffer.refill(dist="lognormal", seed=1)
        assert view[0] != 0 and view[-1] == 0 and not buffer.defined
        with pytest.raises(tensorwell.Error, match="undefined"):
            _ = buffer.seed
        if failure is KeyboardInterrupt:
            slow_daemon.process.send_signal(signal.SIGCONT)
            with pytest.raises(tensorwell.SpecError):
                buffer.refill(shape=1)
            assert not buffer.defined
            buffer.refill(value=3)
            assert buffer.defined and "value=3" in buffer.url and np.all(view == 3)
        else:
            eventually(lambda: slow_daemon.process.returncode, -signal.SIGKILL)


def test_refill_that_the_daemon_gives_up_leaves_the_buffer_undefined(monkeypatch):
    with ShareDaemon() as daemon, tensorwell.share(64, socket=daemon.socket) as buffer:
        unpack = tensorwell._channel.unpack_reply
        problem = tensorwell._wire.Problem(500, "the device failed", "")
        with monkeypatch.context() as patch, pytest.raises(tensorwell.Error, match="device failed"):
            patch.setattr(
                tensorwell._channel,
                "unpack_reply",
                lambda data: unpack(data)._replace(problem=problem),
            )
            buffer.refill(seed=1)
        assert not buffer.defined
        buffer.refill(seed=2)
        assert buffer.seed == 2
