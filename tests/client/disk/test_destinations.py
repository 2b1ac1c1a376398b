"""What `-o` may name: descriptors, links, bad names and other users' files."""

import ctypes
import os
import resource
import subprocess

import pytest
from checkpoints import cli, contents
from harness import TENSORWELL, TIMEOUT

GET = ["get", "shape=4"]


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([TENSORWELL, *map(str, arguments)], timeout=TIMEOUT, **options)


def without_privilege():
    """Makes root obey permissions too: PR_CAPBSET_DROP of CAP_CHOWN and CAP_DAC_OVERRIDE."""
    for capability in (0, 1):
        ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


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
