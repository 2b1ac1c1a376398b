"""Fills and verifies the stand-in's GPU memory from Python.

The stand-in runs a stream's work only when told to, so a test sees which stream a fill is on.
"""

import contextlib
import ctypes
import sys
import types

import numpy as np
import pytest
from exporters import (
    CUDA,
    MANAGED,
    READ_ONLY,
    Exporter,
    LegacyExporter,
    UnsignedExporter,
    standin_module,
)

import tensorwell

standin = standin_module()

SPEC = {"dist": "normal", "seed": 3}
BYTES = 4096


def on_gpu(gpu, size=BYTES):
    """Memory and a stream of this GPU. The other is left as the current one."""
    standin.set_device(gpu)
    memory = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(standin.allocate(size)))
    stream = standin.create_stream()
    standin.set_device(1 - gpu)
    return memory, stream


def view(memory, offset=0, strides=(28, 4)):
    return np.ndarray((5, 7), np.float32, memory, offset, strides)


def filled(memory, *place, **spec):
    """A copy of the memory as a fill should leave it."""
    expected = memory.copy()
    view(expected, *place)[...] = tensorwell.tensor((5, 7), **SPEC, **spec)
    return expected.tobytes()


def a_fill_is_queued_on_the_frameworks_stream():
    places = [(0, (28, 4)), (1, (28, 4)), (6, (4, 20)), (2003, (-96, 8))]
    for gpu, device_type, kind in (0, CUDA, Exporter), (1, MANAGED, LegacyExporter):
        for place in places:
            memory, stream = on_gpu(gpu)
            before, expected = memory.tobytes(), filled(memory, *place)
            out = kind(view(memory, *place), device=(device_type, gpu))
            out.__cuda_array_interface__ = {"stream": stream}
            assert tensorwell.fill(out, **SPEC) is out
            assert standin.current() == 1 - gpu
            assert out.streams == [stream]
            assert memory.tobytes() == before
            standin.run(stream)
            assert memory.tobytes() == expected


def a_fill_waits_if_the_framework_names_no_stream():
    memory, _ = on_gpu(1)
    expected = filled(memory, 3)
    out = tensorwell.fill(Exporter(view(memory, 3), device=(CUDA, 1)), **SPEC)
    assert standin.current() == 0
    assert out.streams == [1]
    assert memory.tobytes() == expected


def a_sequence_is_filled_too():
    memory, stream = on_gpu(1)
    place = 5, (4, 24)
    expected = filled(memory, *place, generator="torch-cpu")
    out = Exporter(view(memory, *place), device=(CUDA, 1))
    out.__cuda_array_interface__ = {"stream": stream}
    tensorwell.fill(out, generator="torch-cpu", **SPEC)
    assert standin.current() == 0
    standin.run(stream)
    assert memory.tobytes() == expected


def a_quantised_part_is_filled_too():
    memory, _ = on_gpu(1)
    for offset, strides in (0, (32, 1)), (3, (1, 21)):
        out = np.ndarray((20, 32), np.uint8, memory, offset, strides)
        tensorwell.fill(Exporter(out, (CUDA, 1), code=17, bits=4, lanes=2), quant="nvfp4", **SPEC)
        assert out.tobytes() == tensorwell.tensor((20, 64), quant="nvfp4", **SPEC).tobytes()


def cupy_is_asked_for_the_stream_of_the_arrays_gpu():
    memory, own_stream = on_gpu(1)
    entered = []

    @contextlib.contextmanager
    def device(ordinal):
        entered.append(ordinal)
        yield
        entered.pop()

    for stream in own_stream, 0:
        streams = {(1,): types.SimpleNamespace(ptr=stream)}
        cuda = types.SimpleNamespace(
            Device=device, get_current_stream=lambda streams=streams: streams[tuple(entered)]
        )
        sys.modules["cupy"] = types.SimpleNamespace(ndarray=Exporter, cuda=cuda)
        memory[:] = 0
        expected = filled(memory)
        out = tensorwell.fill(Exporter(view(memory), device=(CUDA, 1)), **SPEC)
        assert out.streams == [stream or 1]
        assert not memory.any()
        standin.set_device(1)
        standin.run(stream)
        assert memory.tobytes() == expected
    del sys.modules["cupy"]


def cupys_negative_strides_are_understood():
    memory, _ = on_gpu(0)
    place = 2000, (-96, -8)
    expected = filled(memory, *place)
    tensorwell.fill(UnsignedExporter(view(memory, *place), device=(CUDA, 0)), **SPEC)
    assert memory.tobytes() == expected


def complaint(array, **spec):
    with pytest.raises(AssertionError) as caught:
        tensorwell.verify(array, **spec)
    return str(caught.value)


def verify_follows_the_work_on_the_frameworks_stream():
    for spec in SPEC, SPEC | {"generator": "torch-cpu"}, SPEC | {"sparsity": 0.5}:
        memory, stream = on_gpu(1)
        array = view(memory, 2003, (-8, 96))
        out = Exporter(array, device=(CUDA, 1))
        out.__cuda_array_interface__ = {"stream": stream}
        tensorwell.verify(tensorwell.fill(out, **spec), **spec)
        assert standin.current() == 0
        array[3, 0] = array[2, 6] = 9
        before = memory.tobytes()
        assert complaint(out, **spec) == complaint(array, **spec)
        assert memory.tobytes() == before


def verify_takes_a_read_only_broadcast_view_larger_than_the_scratch_memory():
    memory, _ = on_gpu(0, 8000)
    row = memory.view(np.float64)
    out = Exporter(np.broadcast_to(row, (300, 1000)), device=(CUDA, 0), flags=READ_ONLY)
    row[:] = 2
    row[7] = 3
    wanted = "300 elements are wrong, and the first is at [0, 7]: it is 3.0, and should be 2.0"
    assert complaint(out, dist="constant", value=2) == wanted


def verify_refuses_the_hosts_memory_as_a_gpus():
    with pytest.raises(tensorwell.SpecError, match="array: is not all in the memory of cuda:0"):
        tensorwell.verify(Exporter(np.zeros(3), device=(CUDA, 0)))


def another_device_than_the_arrays_is_refused():
    memory, _ = on_gpu(1)
    before = memory.tobytes()
    for device in "cpu", "cuda:0":
        with pytest.raises(tensorwell.SpecError, match="the destination is on cuda:1"):
            tensorwell.fill(Exporter(view(memory), device=(CUDA, 1)), device=device)
    with pytest.raises(tensorwell.UnavailableError):
        tensorwell.fill(Exporter(view(memory), device=(CUDA, 2)))
    assert memory.tobytes() == before


def a_gpu_is_touched_only_when_it_is_asked_for():
    expected = tensorwell.tensor((5, 7), **SPEC)
    assert not standin.has_context(0) and not standin.has_context(1)
    assert tensorwell.tensor((5, 7), device="cuda:1", **SPEC).tobytes() == expected.tobytes()
    assert not standin.has_context(0) and standin.has_context(1)


a_gpu_is_touched_only_when_it_is_asked_for()  # first, while no GPU is open
a_fill_is_queued_on_the_frameworks_stream()
a_fill_waits_if_the_framework_names_no_stream()
a_sequence_is_filled_too()
a_quantised_part_is_filled_too()
cupy_is_asked_for_the_stream_of_the_arrays_gpu()
cupys_negative_strides_are_understood()
another_device_than_the_arrays_is_refused()
verify_follows_the_work_on_the_frameworks_stream()
verify_takes_a_read_only_broadcast_view_larger_than_the_scratch_memory()
verify_refuses_the_hosts_memory_as_a_gpus()
print("passed")
