"""The C and Python clients with proxy settings, and with a daemon that goes away."""

import itertools
import os
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import TENSORWELL, TIMEOUT, Daemon
from proxy import CuttingProxy, Fault
from sharing import eventually

import tensorwell
from clients import CONNECTION, OK, SPEC, command, probe, result, succeed

TOKEN = "0123456789abcdef"
PROXY_VARIABLES = "http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"
LOOPBACKS = ["127.0.0.1", "127.9.8.7", "127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1"]
LOOPBACKS += ["localhost", "LocalHost", "[::1]", "[0:0:0:0:0:0:0:1]", "[::ffff:127.0.0.1]"]


@pytest.fixture
def proxied(daemon):
    """An environment that names a proxy, which must get no connection."""
    with CuttingProxy(daemon, itertools.repeat(Fault(status=502))) as proxy:
        env = {name: value for name, value in os.environ.items() if name.lower() != "no_proxy"}
        yield env | dict.fromkeys(PROXY_VARIABLES, proxy.url)
    assert proxy.connections == 0


@pytest.mark.parametrize("host", LOOPBACKS)
def test_c_never_sends_loopback_to_a_proxy(daemon, proxied, host):
    for scheme in ("http://", "https://", "", "http://user@"):
        steps = f"open {scheme}{host}:{daemon.port}", f"token {TOKEN}", "timeout 1"
        _, results = probe(*steps, "describe shape=4", env=proxied)
        assert results[-1].status in (OK, CONNECTION)  # the daemon has one address, and no TLS


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:{}/http"])
def test_token_goes_to_the_daemon_alone(daemon, proxied, listen, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(TOKEN)
    flags, expected = ("--token-file", tmp_path / "token"), daemon.get("shape=4").content
    for name in PROXY_VARIABLES:
        monkeypatch.setenv(name, proxied[name])
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    with (
        tempfile.TemporaryDirectory() as folder,
        Daemon("--device", "cpu", *flags, listen=listen.format(folder)) as guarded,
    ):
        get = [TENSORWELL, "get", "shape=4", "--server", guarded.url, *flags]
        assert subprocess.check_output(get, env=proxied, timeout=TIMEOUT) == expected
        assert tensorwell.Client(guarded.url, token=TOKEN).tensor(4).tobytes() == expected


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_never_gets_a_token_in_the_clear(daemon, scheme):
    host = "x" * 64 + ".invalid"  # too long a label to be looked up
    env = {name: value for name, value in os.environ.items() if name.lower() != "no_proxy"}
    steps = f"open {scheme}{host}", "fetch shape=4 16", f"token {TOKEN}", "fetch shape=4 16"
    with CuttingProxy(daemon, itertools.repeat(Fault(status=404))) as proxy:
        _, results = probe(*steps, env=env | dict.fromkeys(PROXY_VARIABLES, proxy.url))
    assert [each.status for each in results] == [OK, SPEC, OK, CONNECTION]
    assert [headers["Authorization"] for _, _, headers in proxy.requests] == [None]


QUERY, SIZE = "shape=50000000&dtype=uint8&dist=bits", 50_000_000  # more than sockets hold
AWAY_S = 2.5


def kill_in_mid_download(first, client, timeout, pool):
    """Gives the future of the download's bytes and error message."""
    if client == "C":
        steps = f"open {first.url}", f"timeout {timeout}", f"stream {QUERY} 0 end"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(command(steps), bufsize=0, **pipes)
        head = process.stdout.read(1)
        first.kill()

        def finish():
            data, lines = process.communicate(timeout=TIMEOUT)
            return head + data, result(lines.splitlines()[-1]).message

        return pool.submit(finish)

    killed = threading.Event()

    class Fatal(np.ndarray):
        """The client looks at this once it has the reply's headers."""

        @property
        def flags(self):
            first.kill()
            killed.set()
            return super().flags

    def download():
        out = np.zeros(SIZE, np.uint8).view(Fatal)
        try:
            tensorwell.Client(first.url, timeout=timeout).tensor(f"/v1/tensor?{QUERY}", out=out)
        except tensorwell.TransportError as error:
            return b"", error.message
        return out.tobytes(), ""

    future = pool.submit(download)
    eventually(killed.is_set, True)
    return future


def for_both_clients(check):
    """At once, since the checks mostly wait."""
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, ["C", "Python"]))


@pytest.mark.slow
def test_download_outlasts_a_restart():
    def check(client):
        with ThreadPoolExecutor(1) as pool, Daemon("--device", "cpu") as first:
            download = kill_in_mid_download(first, client, 60, pool)
            time.sleep(AWAY_S)
            assert not download.done(), client
            with Daemon("--device", "cpu", listen=f"127.0.0.1:{first.port}") as second:
                data, message = download.result(TIMEOUT)
                assert (message, data == second.get(QUERY).content) == ("", True), client

    for_both_clients(check)


@pytest.mark.slow
def test_download_gives_up_after_its_timeout():
    def check(client):
        with ThreadPoolExecutor(1) as pool, Daemon("--device", "cpu") as first:
            _, message = kill_in_mid_download(first, client, 2, pool).result(TIMEOUT)
        assert "was cut at byte" in message and f"of {SIZE}" in message, client

    for_both_clients(check)


@pytest.mark.slow
def test_proxy_that_answers_for_an_absent_daemon(daemon):
    expected = daemon.get("shape=1000").content

    def check(client):
        outage = [Fault(cut=1001), *[Fault(status=502), Fault(status=503)] * 4]
        with CuttingProxy(daemon, outage) as proxy:
            if client == "C":
                assert succeed(f"open {proxy.url}", "fetch shape=1000 4000")[0] == expected
            else:
                assert tensorwell.Client(proxy.url).tensor(1000).tobytes() == expected

    for_both_clients(check)


@pytest.mark.slow
def test_proxy_whose_daemon_never_returns(daemon):
    words = "cut at byte 1001 of 4000: the server answered HTTP 502"

    def check(client):
        outage = itertools.chain([Fault(cut=1001)], itertools.repeat(Fault(status=502)))
        with CuttingProxy(daemon, outage) as proxy:
            if client == "C":
                failed = probe(f"open {proxy.url}", "timeout 2", "fetch shape=1000 4000")[1][-1]
                assert failed.status == CONNECTION and words in failed.message
            else:
                with pytest.raises(tensorwell.TransportError, match=words):
                    tensorwell.Client(proxy.url, timeout=2).tensor(1000)

    for_both_clients(check)
