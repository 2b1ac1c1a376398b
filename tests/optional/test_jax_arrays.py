"""`verify` of JAX's arrays, on four CPU devices."""

import pytest
from exporters import run_python

pytest.importorskip("jax")

PROGRAM = """
import jax, numpy as np, pytest, tensorwell

whole = tensorwell.tensor((8, 6), dtype="bfloat16")
wrong = whole.copy()
wrong[5, 4] = wrong[7, 0] = 2
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("rows", "columns"))
for axes in None, ("rows", "columns"), ("columns",):
    place = axes and jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes))
    tensorwell.verify(jax.device_put(whole, place))
    with pytest.raises(AssertionError, match=r"2 elements are wrong, and the first is at .5, 4."):
        tensorwell.verify(jax.device_put(wrong, place))
tensorwell.verify(jax.numpy.asarray(tensorwell.tensor(())))
print("passed")
"""


def test_whole_and_sharded_arrays():
    devices = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    assert run_python("-c", PROGRAM, **devices) == "passed\n"
