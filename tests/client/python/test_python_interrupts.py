"""Ctrl-C while `share`, `refill` or `close` waits: nothing leaks, and no buffer misleads."""

import os
import signal
import threading

import numpy as np
import pytest
from installed import standin_driver
from sharing import ShareDaemon, eventually, memfd_mappings

import tensorwell
from clients import in_process
from tensorwell._sharing import channel, wire


def test_ctrl_c_while_the_driver_waits():
    """Python raises KeyboardInterrupt once a call of the driver has returned."""
    code = """
        def interrupt(name, call):
            driver = tensorwell._sharing.cuda._driver()
            function = getattr(driver, name)
            def interrupted(*arguments):
                setattr(driver, name, function)
                function(*arguments)
                raise KeyboardInterrupt
            setattr(driver, name, interrupted)
            try:
                call()
                raise AssertionError("the interrupt was swallowed")
            except KeyboardInterrupt:
                assert framework.current_device() is None
            tensorwell.collect()
            assert held() == before and kept.seed == 1
        kept = share(64, seed=1)
        before = held()
        interrupt("cuIpcOpenMemHandle_v2", lambda: share(64))
        interrupt("cuCtxSynchronize", lambda: kept.refill(seed=2))
        interrupt("cuCtxSynchronize", share(64).close)
        interrupt("cuIpcCloseMemHandle", share(64).close)
        address = kept.__cuda_array_interface__["data"][0]
        assert framework.read(0, address, 256) == client.tensor(64, seed=1).tobytes()
    """
    with ShareDaemon(device="cuda") as daemon:
        in_process(daemon, code, standin_driver())


def test_ctrl_c_at_any_time_leaves_each_request_with_its_own_reply():
    code = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        buffer = share(64)
        for step in range(1, 1000):
            try:
                signal.setitimer(signal.ITIMER_REAL, step * 1e-6)
                while True:
                    buffer.refill(seed=0)
            except KeyboardInterrupt:
                buffer.refill(seed=step)
            assert buffer.seed == step and np.array_equal(buffer, tensorwell.tensor(64, seed=step))
    """
    with ShareDaemon() as daemon:
        in_process(daemon, code)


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
        problem = wire.Problem(500, "the device failed", "")
        with monkeypatch.context() as patch, pytest.raises(tensorwell.Error, match="device failed"):
            patch.setattr(
                channel,
                "unpack_reply",
                lambda data: wire.unpack_reply(data)._replace(problem=problem),
            )
            buffer.refill(seed=1)
        assert not buffer.defined
        buffer.refill(seed=2)
        assert buffer.seed == 2
