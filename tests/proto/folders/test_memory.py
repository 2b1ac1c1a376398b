"""What a reader of many fields keeps is charged, and refused before the first byte."""

from contextlib import ExitStack

import pytest
from buckets import dataset
from checkpoints import peak_memory, write_json
from harness import Daemon
from sharing import eventually
from wire import begin_reply, connect, head, metric

pytestmark = pytest.mark.slow


def serve(folder, format, count, **keys):
    """The second file starts far enough into each field that torch-cpu has to jump."""
    fields = {f"f{k}": {"seed": k, **keys} for k in range(count)}
    write_json(folder / "d.json", dataset(2**21, 2**20, format, **fields))
    return Daemon("--device", "cpu", "--manifests", folder, "--max-response-bytes", "64TiB")


def begin(stack, daemon, target):
    with connect(daemon) as client:
        client.sendall(head(target))
        return stack.enter_context(begin_reply(client))


@pytest.mark.parametrize("format", ["tar", "parquet"])
def test_readers_of_many_stateful_fields(tmp_path, format):
    target = f"/v1/s3/d/001.{format}"
    with serve(tmp_path, format, 1000, shape=[4], generator="torch-cpu") as daemon:
        before = peak_memory(daemon.process)
        with ExitStack() as stack:
            replies = [begin(stack, daemon, target) for _ in range(16)]
            served = [reply for reply in replies if reply.status == 200]
            assert {reply.status for reply in replies} == {200, 503} and len(served) >= 4
            charged = metric(daemon, "working_bytes")
            assert daemon.request("HEAD", target).status == 200
            assert daemon.request("GET", target, headers={"Range": "bytes=0-999"}).status == 206
            # A round of all the fields, and more.
            length = 2 << 20 if format == "tar" else 80 << 20
            assert len({hash(reply.read(length)) for reply in served[:2]}) == 1
            assert metric(daemon, "working_bytes") <= charged * 1.01
            assert peak_memory(daemon.process) - before < charged
        eventually(lambda: metric(daemon, "working_bytes"), 0)
        assert "cut short" not in daemon.log()


def test_plain_fields_are_charged_before_the_first_byte_too(tmp_path):
    with serve(tmp_path, "tar", 10_000, shape=[4]) as daemon, ExitStack() as stack:
        replies = [begin(stack, daemon, "/v1/s3/d/000.tar") for _ in range(64)]
        assert {reply.status for reply in replies} == {200, 503}
        assert len(replies[0].read(32 << 20)) == 32 << 20


def test_a_reader_of_one_torch_cpu_tensor_is_charged(daemon):
    with ExitStack() as stack:
        begin(stack, daemon, "/v1/tensor?shape=1e5,1e5&generator=torch-cpu")
        assert metric(daemon, "working_bytes") > 64 << 10
