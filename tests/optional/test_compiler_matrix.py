"""The stored digests with gcc and clang, at -O0 and -O3, natively and for aarch64."""

import pytest
from digests import check_aarch64, check_native

each_level = pytest.mark.parametrize("level", ["-O0", "-O3"])


@each_level
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_native(compiler, level):
    check_native(compiler, level)


@each_level
@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "clang"])
def test_aarch64_under_qemu(compiler, level):
    check_aarch64(compiler, level)
