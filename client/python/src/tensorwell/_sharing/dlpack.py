"""DLPack capsules for any dtype and device, with no compiled code.

A deleter written in Python is unsafe during an exception and at exit. So NumPy makes the capsule,
with its own deleter in C, for an array of the right element size. The capsule's dtype and device
are then overwritten.
"""

import ctypes
from ctypes import c_char_p, c_int32, c_uint8, c_uint16, c_void_p, py_object
from typing import Any

from numpy.typing import NDArray

from .._tables import DType

CPU, CUDA = 1, 2

_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}

# Prototypes of our own, since those of ctypes.pythonapi are shared with every other package.
_name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
    ]


def capsule(
    array: NDArray[Any],
    dtype: DType,
    device: tuple[int, int],
    max_version: tuple[int, int] | None,
    copy: bool,
) -> object:
    try:
        made = array.__dlpack__(max_version=max_version, copy=copy)
    except TypeError:  # before 2.1, NumPy makes only the legacy kind, which is always allowed
        made = (array.copy("K") if copy else array).__dlpack__()
    name = _name_of(made)
    head = _TensorHead.from_address(_pointer_of(made, name) + _TENSOR_OFFSETS[name])
    head.device_type, head.device_id = device
    head.code, head.bits, head.lanes = dtype.dlpack_code, 8 * dtype.size // dtype.lanes, dtype.lanes
    if array.size == 0 and device[0] == CUDA:
        head.data = None
    return made
