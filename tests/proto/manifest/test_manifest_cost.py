"""What a manifest may cost, how it is cached, and what it is warned of.

Nothing is timed: a cost that is not linear would outlast the timeout many times over.
"""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from checkpoints import build, cli, named, peak_memory, post, split_header, with_header, write_json
from harness import Daemon
from sharing import eventually
from wire import assert_problem, connect, head, metric


@pytest.fixture
def daemon(tmp_path):
    with Daemon("--device", "cpu", "--threads", 1, "--manifests", tmp_path) as running:
        yield running


def many(count, **defaults):
    tensors = {f"layers.{k}.weight": {} for k in range(count)}
    return {"defaults": {"shape": 4, **defaults}, "tensors": tensors}


def bytes_read(daemon):
    """From files. What it receives on sockets does not count."""
    return int(Path(f"/proc/{daemon.process.pid}/io").read_text().split()[1])


def test_the_largest_globs(daemon):
    name = "[" * 64 + "*" * 960
    escaped = "".join("\\" + character for character in name).ljust(4096, "*")
    rules = [{"match": ("*" + "[" * 64).ljust(4096, "b"), "seed": 2}, {"match": escaped, "seed": 1}]
    want = build(daemon, {"tensors": {name: {"shape": 4, "seed": 1}}})
    assert build(daemon, {"rules": rules, "tensors": {name: {"shape": 4}}}) == want


@pytest.mark.parametrize("key", ["match", "match_dtype"])
@pytest.mark.parametrize("glob", ["*" * 4097, "[a]" * 65], ids=["bytes", "brackets"])
def test_a_glob_over_the_limits_is_refused(daemon, key, glob):
    reply = post(daemon, {"rules": [{key: glob}], "tensors": {}})
    assert_problem(reply, 400, f"rule 1: {key}: a glob may have at most 4096 bytes, and at most 64")


def test_the_environment_does_not_change_a_glob(daemon, monkeypatch):
    manifest = many(2) | {"rules": [{"match": "layers.[^0].*", "seed": 1}]}
    monkeypatch.setenv("POSIXLY_CORRECT", "1")
    done = cli("checkpoint", "-", input=json.dumps(manifest).encode())
    assert (done.stdout, done.stderr) == (build(daemon, manifest), b"")


@pytest.mark.parametrize("section", ["defaults", "rules"])
def test_shared_keys_are_decoded_once(daemon, section):
    keys = {"seed" + " " * 8_000_000: " " * 8_000_000 + "7"}
    manifest = many(30_000)
    if section == "defaults":
        manifest["defaults"] |= keys
    else:
        manifest["rules"] = [{"match": "*", **keys}]
    assert build(daemon, manifest) == build(daemon, many(30_000, seed=7))


def test_a_long_key_before_many_numbers(daemon):
    keys = {"data_offsets": [], "shape": 1, "low" + " " * 4_000_000: [1.0] * 100_000}
    assert_problem(post(daemon, {"tensors": {"w": keys}}), 400, "low")


@pytest.mark.slow
def test_json_that_swells_stays_within_the_working_memory(daemon):
    def send(k):
        body = b'{"tensors":{"%d":{"shape":[%s]}}}' % (k, b",".join([b"{}"] * 87_000))
        return post(daemon, body).status

    limit = daemon.request("GET", "/v1/info").json()["limits"]["max_working_bytes"]
    with ThreadPoolExecutor(150) as pool:
        statuses = set(pool.map(send, range(150)))
    assert 400 in statuses and statuses <= {400, 503}
    assert peak_memory(daemon.process) < limit + (256 << 20)


def test_a_costly_manifest_blocks_no_other_and_stops_with_its_client(daemon):
    rules = [{"match": "*[[.a.]]" + "a" * 20 + "[b]"}] * 40
    tensors = {str(k).rjust(1000, "a"): {"shape": 1} for k in range(1000)}
    body = json.dumps({"rules": rules, "tensors": tensors}).encode()
    with connect(daemon) as client:
        client.sendall(head("/v1/checkpoint", f"Content-Length: {len(body)}", method="POST") + body)
        assert len(split_header(build(daemon, many(12_000)))[0]) == 12_000
        assert metric(daemon, "requests_in_flight") >= 2
    eventually(lambda: metric(daemon, "requests_in_flight"), 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"layers.900.weight"', '"layers.3.weight"'),
        ('"layers.900.weight": {}', '"layers.3.weight": null'),
    ],
)
def test_a_name_given_twice_far_apart(daemon, old, new):
    text = json.dumps(many(1000)).replace(old, new)
    assert_problem(post(daemon, text.encode()), 400, "'layers.3.weight': is given twice")


@pytest.mark.parametrize("typo", ["{},,", "{}", "{,", '{"a: 1},', "{]},", "[{},"])
def test_a_syntax_error_among_many_tensors_is_placed_on_its_line(daemon, typo):
    text = json.dumps(many(1000), indent=1).replace('900.weight": {},', f'900.weight": {typo}')
    with pytest.raises(json.JSONDecodeError) as caught:
        json.loads(text)
    assert_problem(post(daemon, text.encode()), 400, f"line {caught.value.lineno},")


@pytest.mark.slow
def test_ranges_of_unchanged_manifests_cost_their_own_size(daemon, tmp_path):
    write_json(tmp_path / "a.json", many(50_000, device="cpu"))
    write_json(tmp_path / "b.json", many(50_000, device="cpu", seed=1))
    has_fine_times = (tmp_path / "b.json").stat().st_ctime_ns % 10**9 != 0
    time.sleep(0.5 if has_fine_times else 3.5)  # until the daemon trusts the files' times
    with ThreadPoolExecutor(8) as pool:
        before = bytes_read(daemon)
        files = list(pool.map(lambda name: named(daemon, name), "abababab"))
    assert bytes_read(daemon) - before < 3 * (tmp_path / "a.json").stat().st_size
    before = bytes_read(daemon)
    with closing(daemon.connect()) as connection:
        for k in range(3000):
            target = f"/v1/checkpoints/{'ab'[k % 2]}/model.safetensors"
            connection.request("GET", target, headers={"Range": "bytes=-16"})
            reply = connection.getresponse()
            assert reply.read() == files[k % 2].body[-16:]
            assert reply.headers["ETag"] == files[k % 2].headers["ETag"]
    assert bytes_read(daemon) - before < (tmp_path / "a.json").stat().st_size


@pytest.mark.parametrize(("rest", "edits"), [(0, 200), (0.3, 3)])
def test_an_edit_that_keeps_the_size_and_the_time_counts_at_once(daemon, tmp_path, rest, edits):
    for edit in range(edits):
        manifest = many(1, seed=100 + edit)
        os.utime(write_json(tmp_path / "m.json", manifest), (1, 1))
        assert named(daemon, "m").body == build(daemon, manifest)
        time.sleep(rest)
        assert named(daemon, "m").body == build(daemon, manifest)


def write_model(path, names, dtype="U8", metadata=None):
    header = {"__metadata__": metadata or {"format": "pt"}}
    for k, name in enumerate(names):
        header[name] = {"dtype": dtype, "shape": [1], "data_offsets": [k, k + 1]}
    path.write_bytes(with_header(header, bytes(len(names))))
    return path


@pytest.mark.slow
def test_like_an_index_of_the_largest_models(tmp_path):
    files = {}
    for shard in range(100):
        file = f"model-{shard:05}-of-00100.safetensors"
        stem = f"language_model.model.layers.{shard}.block_sparse_moe.experts"
        names = [f"{stem}.{k}.down_proj.weight_scale_inv" for k in range(5000)]
        write_model(tmp_path / file, names)
        files |= dict.fromkeys(names, file)
    index = write_json(tmp_path / "model.safetensors.index.json", {"weight_map": files})
    assert index.stat().st_size > 60e6
    (tmp_path / "out").mkdir()
    output = ["--shard-size", 100_000, "-o", tmp_path / "out" / "model.safetensors"]
    rules = b'{"rules": [{"match": "*", "high": 1}]}'  # which earns each tensor a warning
    done = cli("checkpoint", "-", "--like", index, *output, input=rules)
    assert b"and 499999 more" in done.stderr and done.stderr.count(b"\n") == 1
    written = json.loads((tmp_path / "out" / index.name).read_text())
    assert written["weight_map"].keys() == files.keys()


def test_warnings_leave_the_result_alone(daemon):
    manifest = many(300, dtype="int32", dist="normal", stddev=0.02)
    manifest["rules"] = [{"match": "*.weight"}, {"match": "weight"}]
    done = cli("checkpoint", "-", input=json.dumps(manifest).encode())
    assert done.stdout == build(daemon, manifest)
    rule, tensors = done.stderr.decode().splitlines()
    assert "rule 2: 'weight' matches no tensor" in rule
    assert "'layers.0.weight' and 299 more" in tensors and "stddev" in tensors


def test_like_refuses_integers_with_no_rule_and_warns_of_metadata(tmp_path):
    model = write_model(tmp_path / "m.safetensors", ["ids"], metadata={"step": "7"})
    metadata, integers = cli("checkpoint", model, status=2).stderr.decode().splitlines()
    assert "metadata" in metadata and "'ids': rules: none matches" in integers
    write_model(model, ["ids"])
    rules = b'{"rules": [{"match": "ids", "dist": "range"}]}'
    assert cli("checkpoint", "-", "--like", model, input=rules).stderr == b""
