"""The stored digests from three more builds. tests/optional has the whole matrix."""

import pytest
from back_ends import NATIVE_ISAS
from digests import build_emit, check_aarch64, check_native, check_tensors

pytestmark = [pytest.mark.slow, pytest.mark.spread]


def test_clang():
    check_native("clang", "-O3")


def test_aarch64_under_qemu():
    check_aarch64("aarch64-linux-gnu-gcc", "-O3")


@pytest.mark.skipif("avx2" not in NATIVE_ISAS, reason="the emulation needs AVX2")
def test_avx512_through_simde_on_a_processor_without_it():
    emit = build_emit("simde", "gcc", "-O1", "-DEMULATE_AVX512=ON")
    check_tensors("qemu-x86_64", "-cpu", "Haswell", emit, "avx512")
