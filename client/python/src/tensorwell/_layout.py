"""What a tensor's bytes mean: its shape, dtype and order."""

import importlib
from typing import Any, Literal, NamedTuple

import numpy as np

from ._errors import UnavailableError
from ._tables import DTYPES

Order = Literal["C", "F"]


def dtype_in(package: str, name: str) -> Any:  # noqa: ANN401 (each package has its own class)
    """The type of this name in ml_dtypes or PyTorch, whose older releases lack some."""
    module = importlib.import_module(package)
    if not hasattr(module, name):
        message = f"dtype: {package} {module.__version__} has no {name}; install a later release"
        raise UnavailableError(message, field="dtype")
    return getattr(module, name)


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    order: Order

    def numpy_dtype(self) -> np.dtype[Any]:
        """ml_dtypes is imported only for a type that needs it."""
        typestr = DTYPES[self.dtype].typestr
        if "V" not in typestr:
            return np.dtype(typestr)
        dtype: np.dtype[Any] = np.dtype(dtype_in("ml_dtypes", self.dtype))
        return dtype

    def interface(self, address: int, typestr: str) -> dict[str, Any]:
        """Version 3 of the array interface, on which NumPy's and CUDA's agree."""
        strides = [DTYPES[self.dtype].size]
        for extent in self.shape[:-1]:
            strides.append(strides[-1] * max(extent, 1))
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": typestr,
            "data": (address, False),
            "strides": tuple(strides) if self.order == "F" and self.shape else None,
        }
