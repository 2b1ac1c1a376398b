"""A URL as a spec."""

import socket

import pytest
from checkpoints import cli

QUERY = "shape=3,4&dist=normal&seed=7&name=a%26b&format=safetensors"


@pytest.mark.parametrize(
    "form", ["{url}", "{query}", "?{query}", "http://{host}{url}", "https://{host}/under{url}#end"]
)
def test_a_url_is_a_spec(daemon, tmp_path, form):
    reply = daemon.get(QUERY)
    url = reply.headers["Content-Location"]
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        host = f"127.0.0.1:{bystander.getsockname()[1]}"
        spec = form.format(url=url, query=url.partition("?")[2], host=host)
        assert cli("get", spec).stdout == reply.body
        assert cli("get", spec, "--server", daemon.url).stdout == reply.body
        assert daemon.request("POST", "/v1/tensor", spec).body == reply.body
        assert b"equal" in cli("verify", "-", spec, input=reply.body).stdout
        row = daemon.get(QUERY.replace("safetensors", "npy&slice=1")).body
        assert cli("get", "slice=1", spec, "format=npy").stdout == row
        assert b"seed: is given twice" in cli("get", spec, "seed=1", status=2).stderr
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()


def test_an_extension_outranks_the_format_of_a_url(daemon, tmp_path):
    url, npy = "/v1/tensor?shape=3,4&format=raw", daemon.get("shape=3,4&format=npy").body
    for options in ([], ["--server", daemon.url]):
        assert cli("get", url, "-o", path := tmp_path / "x.npy", *options).stderr == b""
        assert path.read_bytes() == npy
    assert cli("verify", path, url).stdout == b"equal: 12 elements\n"
    cli("get", url, "format=raw", "-o", path)
    assert path.read_bytes() == npy[-48:]
    cli("get", url.replace("raw", "npy"), "-o", path := tmp_path / "x.bin")
    assert path.read_bytes() == npy


def test_bench_takes_a_url():
    assert b"GB/s" in cli("bench", "/v1/tensor?shape=1000&dist=normal", "--device", "cpu").stdout


def test_another_url_is_refused():
    assert b"nor a tensor's URL" in cli("get", "/v1/info?shape=3", status=2).stderr
    assert b"shape: is required" in cli("get", "/v1/tensor", status=2).stderr


@pytest.mark.parametrize(("name", "warns"), [("a&b", False), ("/v1/?%", False), ("a&seed=1", True)])
def test_a_name_is_taken_as_it_is(daemon, name, warns):
    done = cli("get", "shape=4", f"name={name}")
    assert done.stdout == daemon.get({"shape": 4, "name": name}).body
    assert (b"warning: name:" in done.stderr) == warns
