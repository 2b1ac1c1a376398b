"""The installed tree and the programs built against it, all outside the checkout."""

import atexit
import ctypes
import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, PROGRAMS, ROOT, TIMEOUT

WARNINGS = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]

USERS_PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)
find_package(tensorwell-engine 1.0 REQUIRED)
add_executable(user in_process.c)
target_link_libraries(user PRIVATE tensorwell::tensorwell-engine)
"""


def run(*command, env=None, cwd=None):
    """The output of a command that has to succeed."""
    done = subprocess.run(
        command,
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def compiler():
    """The build's own, with its sanitizers, which a program that loads the library needs too."""
    sanitize = _setting("TENSORWELL_SANITIZE")
    return [_setting("CMAKE_C_COMPILER"), *([f"-fsanitize={sanitize}"] if sanitize else [])]


@functools.cache
def workspace():
    path = Path(tempfile.mkdtemp(prefix="tensorwell-"))
    atexit.register(shutil.rmtree, path)
    return path


@functools.cache
def prefix():
    """Moved after it is installed, so that nothing can depend on where that was."""
    run("cmake", "--install", BUILD, "--prefix", workspace() / "staged")
    return (workspace() / "staged").rename(workspace() / "prefix")


def library_folder():
    return next(prefix().rglob("libtensorwell.so")).parent


def pkg_config(*options, package="tensorwell"):
    env = {"PKG_CONFIG_PATH": str(library_folder() / "pkgconfig")}
    return shlex.split(run("pkg-config", *options, package, env=env))


@functools.cache
def build(source, package="tensorwell"):
    """A C file as a program, through pkg-config."""
    copy, program = shutil.copy(source, workspace()), workspace() / source.stem
    flags = pkg_config("--cflags", "--libs", package=package)
    flags += [f"-Wl,-rpath,{library_folder()}", "-ldl"]
    run(*compiler(), *WARNINGS, copy, *flags, "-o", program, cwd=workspace())
    return program


def build_users_project(folder, installed_prefix, compiler):
    """The engine's example, through find_package."""
    folder.mkdir()
    (folder / "CMakeLists.txt").write_text(USERS_PROJECT)
    shutil.copy(ROOT / "examples" / "in_process.c", folder)
    found_at = f"-DCMAKE_PREFIX_PATH={installed_prefix}"
    run("cmake", "-S", folder, "-B", folder / "build", found_at, env={"CC": compiler})
    run("cmake", "--build", folder / "build")
    return folder / "build" / "user"


def configure_engine_alone(build):
    options = "-DTENSORWELL_ENGINE_ONLY=ON", "-DTENSORWELL_CUDA=OFF"
    no_lookups = "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON"
    run("cmake", "-GNinja", "-S", ROOT, "-B", build, *options, no_lookups)


@functools.cache
def _spy_driver():
    library = workspace() / "spy_driver.so"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-Wl,-soname,libcuda.so.1"]
    run(compiler()[0], *flags, PROGRAMS / "spy_driver.c", "-o", library)
    return library


def has_real_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def standin_driver(**variables):
    """The environment of a client process that can import the stand-in's GPU buffers."""
    asan = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    preload = {"LD_PRELOAD": _spy_driver(), "ASAN_OPTIONS": asan}
    return {name: str(value) for name, value in (os.environ | preload | variables).items()}


@functools.cache
def certificate():
    """A self-signed certificate for 127.0.0.1, and its key."""
    cert, key = workspace() / "cert.pem", workspace() / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    names = "subjectAltName=IP:127.0.0.1"
    run("openssl", *options.split(), "-addext", names, "-out", cert, "-keyout", key)
    return cert, key
