"""What pip calls to build the package, from this folder or from the top of the checkout.

It is scikit-build-core, with one more config setting: `engine`, a key of ENGINES.
"""

import platform
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, list[str] | str]

DLPACK_HEADER = "apache-tvm-ffi>=0.1.16,<0.2"
ENGINES: dict[str, Settings] = {
    "auto": {"wheel.py-api": "cp310", "cmake.define.TENSORWELL_CUDA": "ON"},
    "cuda": {"wheel.py-api": "cp310", "cmake.define.TENSORWELL_CUDA": "REQUIRED"},
    "cpu": {"wheel.py-api": "cp310", "cmake.define.TENSORWELL_CUDA": "OFF"},
    "none": {"wheel.py-api": "py3", "wheel.cmake": "false"},
}
BUILD_FAILED = """tensorwell: the build failed, for the reason above.
If no compiler or Python.h was found, Debian and Ubuntu have build-essential and python3-dev.
You can also install less:
  without CUDA                 add --config-settings engine=cpu
  without the two programs     install the subdirectory client/python, which needs no library
  only the client of a daemon  add --config-settings engine=none, which needs no compiler"""
UNSUPPORTED = """tensorwell: the engine and the programs need 64-bit Linux on x86-64 or aarch64,
with glibc 2.28 or later, and CPython with the GIL. For only the Python client of a daemon, give pip
  --config-settings engine=none"""


def _supported() -> bool:
    libc, version = platform.libc_ver()
    return (
        libc == "glibc"
        and tuple(int(part) for part in version.split(".")[:2]) >= (2, 28)
        and platform.machine() in ("x86_64", "aarch64")
        and sys.maxsize > 2**32
        and sys.implementation.name == "cpython"
        and not sysconfig.get_config_var("Py_GIL_DISABLED")
    )


def _default_engine() -> str:
    if _supported():
        return "auto"
    wants_programs = Path.cwd() != Path(__file__).resolve().parent
    if wants_programs or platform.system() == "Linux":
        sys.exit(UNSUPPORTED)
    return "none"


def _settings(config_settings: Settings | None) -> Settings:
    """The settings for scikit-build-core."""
    given = dict(config_settings or {})
    engine = given.pop("engine", None) or _default_engine()
    if not isinstance(engine, str) or engine not in ENGINES:
        sys.exit(f"tensorwell: engine={engine} is not one of {', '.join(ENGINES)}")
    return ENGINES[engine] | given


def _build(hook: Callable[[str, Settings], str], folder: str, given: Settings | None) -> str:
    settings = _settings(given)
    try:
        return hook(folder, settings)
    except SystemExit:  # how scikit-build-core reports that CMake or the compiler failed
        sys.exit(BUILD_FAILED)


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    settings = _settings(config_settings)
    requirements = build.get_requires_for_build_wheel(settings)
    if settings.get("wheel.cmake") != "false":
        requirements.append(DLPACK_HEADER)
    return requirements


get_requires_for_build_editable = get_requires_for_build_wheel


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings | None = None
) -> str:
    return build.prepare_metadata_for_build_wheel(metadata_directory, _settings(config_settings))


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    return _build(build.build_wheel, wheel_directory, config_settings)


def build_editable(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    return _build(build.build_editable, wheel_directory, config_settings)
