"""The Debian package, installed by dpkg into a scratch root, and the man pages."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import BUILD, ROOT, TENSORWELL, TENSORWELLD, TIMEOUT, Daemon
from installed import run

needs_dpkg = pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs dpkg-dev")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (path,) = folder.glob("*.deb")
    return path


def depends(package):
    return re.findall(r"(?:^|, )([\w.+-]+)", run("dpkg-deb", "--field", package, "Depends"))


def dpkg(root, *arguments):
    """Maintainer scripts run outside the root, and find it in DPKG_ROOT."""
    as_root = [] if os.geteuid() == 0 else ["fakeroot"]
    options = [f"--root={root}", f"--log={root}/dpkg.log", "--force-script-chrootless"]
    return subprocess.run(
        [*as_root, "dpkg", *options, "--path-include=*", *arguments],
        env=os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )


def scratch_root(root, present):
    """An empty root whose database lists these packages, as this system has them."""
    database = root / "var" / "lib" / "dpkg"
    for folder in [database / "info", database / "updates", root / "etc"]:
        folder.mkdir(parents=True)
    fields = "Package", "Status", "Version", "Architecture", "Maintainer"
    entry = "".join(f"{name}: ${{{name}}}\n" for name in fields) + "Description: -\n\n"
    native = run("dpkg", "--print-architecture").strip()
    names = [f"{name}:{native}" for name in present]
    (database / "status").write_text(run("dpkg-query", "--show", "--showformat", entry, *names))
    return root


def install(package, root):
    done = dpkg(root, "--install", package)
    assert done.returncode == 0, done.stdout + done.stderr
    return root


@pytest.fixture(scope="module")
def root(package, tmp_path_factory):
    return install(package, scratch_root(tmp_path_factory.mktemp("root"), depends(package)))


@needs_dpkg
def test_the_package_holds_everything(root):
    assert "Status: install ok installed" in dpkg(root, "--status", "tensorwell").stdout
    for pattern in [
        "bin/tensorwell",
        "bin/tensorwelld",
        "include/tensorwell.h",
        "lib/**/libtensorwell.so.1",
        "lib/**/pkgconfig/tensorwell.pc",
        "include/tensorwell_engine.h",
        "lib/**/libtensorwell-engine.so.1",
        "lib/systemd/system/tensorwelld.socket",
        "lib/systemd/system/tensorwelld-share.socket",
        "lib/systemd/system/tensorwelld-nvidia.service",
        "share/man/man1/tensorwell.1*",
        "share/man/man8/tensorwelld.8*",
        "share/doc/tensorwell/CHANGELOG.md",
        "share/doc/tensorwell/daemon.md",
        "share/tensorwell/tensorwell.proto",
        "share/bash-completion/completions/tensorwell",
        "share/bash-completion/completions/tensorwelld",
        "share/zsh/vendor-completions/_tensorwell",
    ]:
        assert len(list((root / "usr").glob(pattern))) == 1, pattern
    service = (root / "usr/lib/systemd/system/tensorwelld.service").read_text()
    assert '\nExecStart="/usr/bin/tensorwelld"\n' in service


@needs_dpkg
def test_its_files_are_roots_and_readable_by_all(package):
    for line in run("dpkg-deb", "--contents", package).splitlines():
        mode, owner, *_, name = line.split(" -> ")[0].split()
        assert mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"), line
        assert owner == "root/root" and name.startswith("./usr/"), line


@needs_dpkg
def test_installing_makes_the_share_sockets_group(root):
    unit = (root / "usr/lib/systemd/system/tensorwelld-share.socket").read_text()
    group = re.search(r"^SocketGroup=(.*)$", unit, re.M)[1]
    assert re.search(rf"^{group}:", (root / "etc/group").read_text(), re.M)


@needs_dpkg
def test_the_installed_programs_serve_and_fetch_a_tensor(root, daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    programs = root / "usr" / "bin"
    for program in programs.iterdir():
        assert not re.search("RPATH|RUNPATH", run("readelf", "--dynamic", program))
    with Daemon(program=programs / "tensorwelld") as installed:
        spec = "shape=30,40", "dist=normal", "seed=5"
        run(programs / "tensorwell", "get", *spec, "--server", installed.url, "-o", "x.npy")
        assert installed.request("GET", "/v1/openapi.json").json()["info"]["title"] == "Tensorwell"
    assert np.array_equal(np.load("x.npy"), daemon.get("&".join(spec)).array())


@needs_dpkg
def test_it_depends_on_its_libraries_and_not_on_a_driver(package, tmp_path):
    names = depends(package)
    for library in "libcurl", "libjansson", "libmicrohttpd", "libprotobuf-c", "libsystemd":
        assert any(name.startswith(library) for name in names), library
    assert "fuse3" in names and any(name.startswith("libfuse3") for name in names)
    assert not any(re.search("cuda|curand|nvidia", name) for name in names)
    lacking = scratch_root(tmp_path, [name for name in names if "microhttpd" not in name])
    done = dpkg(lacking, "--install", package)
    assert done.returncode != 0 and "depends on libmicrohttpd" in done.stderr


@needs_dpkg
def test_an_upgrade_keeps_the_service_enabled_and_a_purge_leaves_nothing(package, tmp_path):
    root = install(package, scratch_root(tmp_path, depends(package)))
    link = root / "etc/systemd/system/multi-user.target.wants/tensorwelld.service"
    assert not link.is_symlink()
    run("systemctl", f"--root={root}", "enable", "tensorwelld.service")
    install(package, root)
    assert link.is_symlink()
    assert dpkg(root, "--purge", "tensorwell").returncode == 0
    assert not list(root.rglob("*tensorwell*"))


def manual(name):
    command = ["man", "--warnings", "--no-hyphenation", "--local-file", ROOT / "docs/man" / name]
    env = os.environ | {"MANWIDTH": "200", "LC_ALL": "C"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def section(text, title):
    """The lines under a heading, as far as the next one that is indented no deeper."""
    return re.search(rf"^( *){title}\n((?:\1 .*\n|\n)*)", text, re.M)[2]


def options(text):
    """Each option that starts a line, with the name of its argument."""
    argument = r"[A-Z](?![a-z])\S*|\w+\|\S+"  # not the first word of a description
    return set(re.findall(rf"^ +((?:-\w, )?--[\w-]+(?: (?:{argument})(?=\s))?)", text, re.M))


def help_of(*command):
    return run(*command, "--help")


def test_the_daemons_page_has_the_options_and_defaults_of_its_help():
    listed = section(help_of(TENSORWELLD), "Options:")
    page = section(manual("tensorwelld.8"), "OPTIONS")
    assert len(options(listed)) > 15
    assert options(page) == options(listed)
    assert re.findall(r"\((.*?)\)", page) == re.findall(r"\((.*?)\)", listed)


def test_the_daemons_page_has_each_route(daemon):
    listed = re.findall(r"^ {1,8}(/\S*)", section(manual("tensorwelld.8"), "ROUTES"), re.M)
    assert sorted(listed) == sorted(daemon.request("GET", "/v1/info").json()["routes"])


def test_the_tools_page_has_the_commands_options_and_keys_of_its_help():
    page = manual("tensorwell.1")
    commands = re.findall(r"^  (\w+)", section(help_of(TENSORWELL), "Commands:"), re.M)
    assert re.findall(r"^   (\w+)$", section(page, "COMMANDS"), re.M) == commands
    for command in commands:
        listed = options(section(help_of(TENSORWELL, command), "Options:"))
        assert options(section(page, command) + section(page, "OPTIONS")) == listed, command
    text = help_of(TENSORWELL, "get")
    expected = "Defaults are in parentheses." + section(text, "Keys, with their defaults:")
    for title in "Distributions", "Generators", "Types":
        expected += title + section(text, f"{title}:")
    assert section(page, "KEYS").split() == expected.split()
