"""libtensorwell-engine as it is installed, driven by examples/in_process.c."""

import hashlib
import os
import re
import subprocess
from urllib.parse import quote

import installed
import pytest
from harness import PROGRAMS, ROOT, TIMEOUT
from installed import build_users_project, configure_engine_alone, library_folder, prefix, run

import tensorwell

EXAMPLE = ROOT / "examples" / "in_process.c"
PACKAGE = "tensorwell-engine"
SPEC = "shape=300,501&dist=normal&seed=5"


def make(*arguments, program=None, **variables):
    command = [program or installed.build(EXAMPLE, PACKAGE), *map(str, arguments)]
    env = os.environ | variables
    return subprocess.run(command, env=env, capture_output=True, timeout=TIMEOUT)


def needed_by(library):
    return set(re.findall(r"\(NEEDED\).*\[([a-z+_]+)", run("readelf", "-d", library)))


def test_it_exports_just_what_its_header_declares():
    library = library_folder() / "libtensorwell-engine.so"
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    header = (prefix() / "include" / "tensorwell_engine.h").read_text()
    assert set(exported) == set(re.findall(r"\b(tw_\w+)\(", header))
    assert re.search(r"SONAME.*\[libtensorwell-engine\.so\.1\]", run("readelf", "-d", library))


def test_it_needs_only_the_c_library():
    if len(installed.compiler()) > 1:
        pytest.skip("a sanitizer brings libraries of its own")
    needed = needed_by(library_folder() / "libtensorwell-engine.so")
    assert {"libc"} <= needed <= {"libc", "libm", "libdl", "libpthread", "librt", "ld"}


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
@pytest.mark.parametrize("before", ["", "#include <tensorwell.h>\n"])
def test_the_header_stands_alone_and_beside_the_clients(tmp_path, language, standard, before):
    source = tmp_path / "user.c"
    source.write_text(before + "#include <tensorwell_engine.h>\ntw_description description;\n")
    flags = [*installed.WARNINGS[1:], f"-std={standard}"]
    flags += installed.pkg_config("--cflags", package=PACKAGE)
    run(installed.compiler()[0], "-fsyntax-only", *flags, "-x", language, source)


def test_find_package(daemon, tmp_path):
    program = build_users_project(tmp_path / "user", prefix(), " ".join(installed.compiler()))
    assert make(SPEC, program=program).stdout == daemon.get(SPEC).body


@pytest.mark.slow
def test_it_configures_without_the_daemons_libraries(tmp_path):
    """tests/optional/test_builds.py compiles it too."""
    configure_engine_alone(tmp_path)
    commands = run("ninja", "-C", tmp_path, "-t", "commands")
    assert "libtensorwell-engine.so" in commands and "/daemon/" not in commands
    assert not re.findall(
        r"(?:-l|/lib)(?:jansson|protobuf|gnutls|curl|microhttpd|systemd)", commands
    )


def test_some_of_every_kind_of_pinned_tensor():
    for line in (ROOT / "tests/pinned/tensors.txt").read_text().splitlines()[::7]:
        digest, query = line.split()
        assert hashlib.sha256(make(query).stdout).hexdigest() == digest, query


def test_a_range_that_cuts_elements(daemon):
    assert make(SPEC, 1001, 70_002).stdout == daemon.get(SPEC).body[1001:71_003]


NAMES = ["Gemm/a+b", "a&seed=1", "50%25 #é?", " padded "]


@pytest.mark.parametrize("name", NAMES)
def test_the_example_takes_a_name_as_python_does(name):
    expected = tensorwell.tensor(9, name=name).tobytes()
    assert make("shape=9", name).stdout == expected
    assert make("shape=9", name, 3, 5).stdout == expected[3:8]


@pytest.mark.parametrize(
    "packages", [["tensorwell"], [PACKAGE], ["tensorwell", PACKAGE], [PACKAGE, "tensorwell"]]
)
def test_escaping_works_with_either_library_and_with_both(tmp_path, packages):
    flags = ["-Wredundant-decls", f"-Wl,-rpath,{library_folder()}", "-Wl,--no-as-needed"]
    for package in packages:
        flags += installed.pkg_config("--cflags", "--libs", package=package)
    program = tmp_path / "escape"
    run(*installed.compiler(), *installed.WARNINGS, PROGRAMS / "escape.c", *flags, "-o", program)
    values = [*NAMES, "", "".join(map(chr, range(1, 128))), "é" * 5000]
    assert run(program, *values).splitlines() == [quote(value, safe="") for value in values]


def test_the_url_is_the_daemons_and_gives_the_same_bytes(daemon):
    done = make("SHAPE=30x7&dist=randn&seed=random&slice=3:")
    url = done.stderr.split()[-1].decode()
    reply = daemon.request("GET", url)
    assert (reply.headers["Content-Location"], reply.body) == (url, done.stdout)
    assert make(daemon.url + url.replace("format=raw", "format=npy")).stdout == done.stdout


@pytest.mark.parametrize("threads", ["", "1", " 3 "])
def test_threads_change_no_byte(daemon, threads):
    spec = "shape=3000001&dist=normal"
    assert make(spec, TENSORWELL_THREADS=threads).stdout == daemon.get(spec).body


@pytest.mark.parametrize("name", ["TENSORWELL_THREADS", "TENSORWELL_CPU_ISA"])
def test_a_bad_setting_is_named(name):
    done = make(SPEC, **{name: "many"})
    assert (done.returncode, done.stdout) == (1, b"")
    assert f"{name}: 'many'".encode() in done.stderr
