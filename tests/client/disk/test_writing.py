"""Where the commands write, and what becomes of the files that were there."""

import ctypes
import os
import re
import resource
import shutil
import signal
import subprocess

import pytest
from checkpoints import cli, contents, names, write_json
from harness import TENSORWELL, TIMEOUT, Daemon
from sharing import eventually

GET = ["get", "shape=4"]
INDEX = "model.safetensors.index.json"
LAYOUTS = {
    "single": [],
    "one": ["--shard-size", "1MB"],
    "two": ["--shard-size", "8kB"],
    "four": ["--shard-size", "4kB"],
}


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([TENSORWELL, *map(str, arguments)], timeout=TIMEOUT, **options)


def without_privilege():
    """Makes root obey permissions too: PR_CAPBSET_DROP of CAP_CHOWN and CAP_DAC_OVERRIDE."""
    for capability in (0, 1):
        ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)


def manifest(folder, seed, last=1000):
    tensors = {name: {"shape": 1000} for name in "abc"} | {"d": {"shape": last}}
    return write_json(folder / f"{seed}.json", {"defaults": {"seed": seed}, "tensors": tensors})


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("old", LAYOUTS)
@pytest.mark.parametrize("new", LAYOUTS)
def test_a_checkpoint_replaces_the_old_one_and_nothing_else(tmp_path, out, old, new):
    cli("checkpoint", manifest(tmp_path, 1), "-o", out / "model.safetensors", *LAYOUTS[old])
    before = contents(out)
    others = dict.fromkeys(
        [
            "config.json",
            "model.bin",
            "Model.safetensors",
            "model.fp16.safetensors",
            "model2-00001-of-00002.safetensors",
            "my-model-00001-of-00002.safetensors",
            "model-v2-00001-of-00002.safetensors",
            "model-1-of-2.safetensors",
            "model-00009-of-00002.safetensors",
            "model-00001-of-00002.safetensors.bak",
            f"{INDEX}.old",
        ],
        b"other",
    )
    for name, data in others.items():
        (out / name).write_bytes(data)
    (out / "model-00001-of-00007.safetensors").mkdir()
    (fresh := tmp_path / "fresh").mkdir()
    cli("checkpoint", manifest(tmp_path, 2), "-o", fresh, *LAYOUTS[new])
    done = cli("checkpoint", manifest(tmp_path, 2), "-o", out / "model.safetensors", *LAYOUTS[new])
    assert contents(out) == contents(fresh) | others
    assert (out / "model-00001-of-00007.safetensors").is_dir()
    named = re.findall(r"tensorwell: removed \S+/(\S+),", done.stderr.decode())
    assert sorted(named) == sorted(before.keys() - contents(fresh).keys())


@pytest.mark.parametrize("old", LAYOUTS)
@pytest.mark.parametrize("new", LAYOUTS)
def test_a_failure_in_the_last_shard_leaves_the_old_checkpoint(tmp_path, out, old, new):
    cli("checkpoint", manifest(tmp_path, 1), "-o", out, *LAYOUTS[old])
    before = contents(out)
    done = run(
        *("checkpoint", manifest(tmp_path, 2, last=100_000), "-o", out, *LAYOUTS[new]),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (done.returncode, b"File too large" in done.stderr) == (1, True)
    assert contents(out) == before


def test_a_signal_leaves_the_old_checkpoint(tmp_path, out):
    cli("checkpoint", manifest(tmp_path, 1), "-o", out, *LAYOUTS["four"])
    before = contents(out)
    slow = write_json(
        tmp_path / "slow.json",
        {
            "tensors": {name: {"shape": 1000} for name in "abc"}
            | {"d": {"shape": 2e8, "dist": "beta", "alpha": 2, "beta": 3}}
        },
    )
    command = [TENSORWELL, "checkpoint", slow, "-o", out, *LAYOUTS["four"], "--threads=1"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: len(list(out.glob(".tensorwell-*"))), 4)
        finally:
            process.terminate()
        assert process.wait(TIMEOUT) == -signal.SIGTERM
    assert contents(out) == before


def test_outdated_links_go_but_not_what_they_lead_to(tmp_path, out):
    (blob := tmp_path / "blob").write_text("weights")
    (out / INDEX).symlink_to(blob)
    (out / "model.safetensors").symlink_to("model-00001-of-00001.safetensors")
    path = manifest(tmp_path, 1)
    cli("checkpoint", path, "-o", out, "--force")
    assert (blob.read_text(), names(out)) == ("weights", ["model.safetensors"])
    assert (out / "model.safetensors").read_bytes() == cli("checkpoint", path).stdout


@pytest.mark.parametrize("end", ["", "/", "/."])
def test_a_folder_stands_for_model_in_it(tmp_path, out, end):
    cli("checkpoint", manifest(tmp_path, 1), "-o", f"{out}{end}")
    assert names(out) == ["model.safetensors"]
    cli("checkpoint", manifest(tmp_path, 1), "-o", f"{out}{end}", *LAYOUTS["one"])
    assert names(out) == ["model-00001-of-00001.safetensors", INDEX]


def test_shards_may_be_named_by_their_index(tmp_path, out):
    cli("checkpoint", manifest(tmp_path, 1), "-o", out)
    done = cli("checkpoint", manifest(tmp_path, 2), "-o", out / INDEX, *LAYOUTS["one"])
    assert names(out) == ["model-00001-of-00001.safetensors", INDEX]
    assert b"warning" not in done.stderr


@pytest.mark.parametrize("layout", ["single", "one"])
@pytest.mark.parametrize("name", ["x.gguf", "pytorch_model.bin"])
def test_a_checkpoint_with_a_misleading_extension(tmp_path, out, layout, name):
    command = "checkpoint", manifest(tmp_path, 1), "-o", out / name, *LAYOUTS[layout]
    assert b"give --format=safetensors " in cli(*command, status=2).stderr
    assert not contents(out)
    assert not cli(*command, "--format=safetensors").stderr
    assert cli(*command[:2]).stdout in contents(out).values()


def test_shards_do_not_go_to_a_descriptor(tmp_path):
    (link := tmp_path / "link").symlink_to("/proc/self/fd/1")
    done = cli("checkpoint", manifest(tmp_path, 1), "-o", link, *LAYOUTS["two"], status=2)
    assert b"shards cannot go to" in done.stderr


@pytest.mark.parametrize(
    "target", ["/proc/self/fd/1", "/dev/stdout", "/dev/fd/{fd}", "/proc/{pid}/fd/{fd}"]
)
def test_a_descriptor_is_appended_to(tmp_path, target):
    log, link = tmp_path / "log", tmp_path / "link"
    log.write_bytes(b"earlier")
    with log.open("ab") as file:
        link.symlink_to(target.format(fd=file.fileno(), pid=os.getpid()))
        assert run(*GET, "-o", link, stdout=file, pass_fds=[file.fileno()]).returncode == 0
    assert (log.read_bytes(), link.is_symlink()) == (b"earlier" + cli(*GET).stdout, True)


def test_a_descriptor_for_reading_is_refused(tmp_path):
    (path := tmp_path / "input").write_text("kept")
    with path.open() as file:
        assert b"Bad file descriptor" in cli(*GET, "-o", "/dev/fd/0", stdin=file, status=1).stderr
    assert path.read_text() == "kept"


def test_a_dangling_link_is_followed(tmp_path, out):
    (tmp_path / "first").symlink_to("out/second")
    (out / "second").symlink_to("x")
    cli(*GET, "-o", tmp_path / "first")
    assert (tmp_path / "first").is_symlink() and (out / "second").is_symlink()
    assert (out / "x").read_bytes() == cli(*GET).stdout


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("x" * 256, "too long"),
        ("x/" * 2100, "too long"),
        ("locked", "Is a directory"),
        ("absent/", "No such file"),
        ("absent/x", "No such file"),
        ("astray", "No such file"),
        ("loop", "Too many levels"),
        ("kept/x", "Not a directory"),
        ("locked/x", "Permission denied"),
        ("kept", "Permission denied"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_name_fails_before_the_work(tmp_path, name, cause):
    (tmp_path / "locked").mkdir(0o555)
    (tmp_path / "kept").touch(0o444)
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "astray").symlink_to("absent/x")

    def restrict():  # the first byte written would fail for another cause
        without_privilege()
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    done = run(*GET, "-o", name, cwd=tmp_path, preexec_fn=restrict)
    assert done.returncode == 1 and cause in done.stderr.decode(), done.stderr
    assert sorted(os.listdir(tmp_path)) == ["astray", "kept", "locked", "loop"]


def test_other_hard_links_keep_the_old_contents(tmp_path):
    (path := tmp_path / "x").write_text("old")
    os.link(path, tmp_path / "twin")
    message = cli(*GET, "-o", path, "--force").stderr
    assert b"warning: " + bytes(path) + b" has other hard links" in message
    assert contents(tmp_path) == {"x": cli(*GET).stdout, "twin": b"old"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept_or_a_warning_says_so(tmp_path):
    (path := tmp_path / "x").touch()
    path.chmod(0o666)
    os.chown(path, 1234, 4321)
    assert cli(*GET, "-o", path).stderr == b""
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 4321)
    assert b"cannot keep its owner" in run(*GET, "-o", path, preexec_fn=without_privilege).stderr


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_the_order_of_syncs_renames_and_removals(tmp_path, out):
    def calls(*arguments):
        trace = ["strace", "-o", tmp_path / "trace", "-e", "trace=/^(fsync|rename|unlink)"]
        env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # it cannot run while traced
        subprocess.run([*trace, TENSORWELL, *arguments], check=True, timeout=TIMEOUT, env=env)
        return " ".join(
            re.findall("^fsync|^rename|^unlink", (tmp_path / "trace").read_text(), re.M)
        )

    assert calls(*GET, "-o", out / "model.safetensors") == "fsync rename fsync"
    sharded = "checkpoint", manifest(tmp_path, 1), "-o", out, *LAYOUTS["two"]
    sharded += ("--threads=1",)
    # The record and three files; the old file; the shards; the index.
    naming = "rename rename fsync rename fsync"
    assert calls(*sharded) == f"fsync fsync fsync fsync unlink fsync {naming}"
    # The same bytes cannot make a mixture, so only the old record is removed.
    assert calls(*sharded) == f"fsync fsync fsync fsync {naming} unlink"
    reseeded = "checkpoint", manifest(tmp_path, 2), *sharded[2:]
    assert calls(*reseeded) == f"fsync fsync fsync fsync unlink unlink unlink fsync {naming} unlink"


@pytest.mark.parametrize(
    ("size", "count"),
    [
        ("5GB", 5 * 10**9),
        ("500 MB", 500 * 10**6),
        ("1.1kb", 1100),
        ("1.5GiB", 3 << 29),
        ("5Gi", 5 << 30),
        ("5G", 5 << 30),
        ("4096B", 4096),
        ("0xFFB", 0xFFB),
    ],
)
def test_sizes(size, count):
    with Daemon("--device", "cpu", "--max-response-bytes", size) as daemon:
        reply = daemon.get("shape=1e12")
    assert f"--max-response-bytes of {count};" in reply.body.decode()


@pytest.mark.parametrize(
    "size", ["1.5", "0.5B", "-1GB", "-0.5G", "GB", "5iB", "5GBB", "nanG", "infG", "2e10GB", "1e-9K"]
)
def test_what_is_no_size(size):
    done = cli("checkpoint", "-", f"--shard-size={size}", status=2)
    assert b"is not a size" in done.stderr
