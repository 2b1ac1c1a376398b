"""Views of one tensor in shared memory: NumPy's, DLPack's and CUDA's array interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from numpy.typing import DTypeLike, NDArray

from .._layout import Layout
from .._tables import DTYPES
from . import cuda, dlpack
from .memory import Memory
from .owner import Owner


class Placement(NamedTuple):
    owner: Owner
    layout: Layout
    offset: int  # in the owner's memory


class Exporter(ABC):
    @abstractmethod
    def _placement(self) -> Placement: ...

    @property
    def shape(self) -> tuple[int, ...]:
        return self._placement().layout.shape

    @property
    def dtype(self) -> str:
        """Its name, such as "bfloat16"."""
        return self._placement().layout.dtype

    def _exported_memory(self) -> Memory:
        owner = self._placement().owner
        memory = owner._open_memory()
        if owner._gpu:
            cuda.refuse_after_fork()
        return memory

    def numpy(self) -> NDArray[Any]:
        """A view of a buffer on the CPU."""
        owner, layout, offset = self._placement()
        if owner._gpu:
            raise TypeError(
                f"the buffer is on {owner.device}; use torch.from_dlpack or cupy.from_dlpack, "
                'or share with device="cpu"'
            )
        return self._exported_memory().opaque_array(layout, offset).view(layout.numpy_dtype())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        view = self.numpy()
        array = view if dtype is None else view.astype(dtype, copy=False)
        if copy is False and array is not view:
            raise ValueError(f"the buffer holds {self.dtype}, so {array.dtype} needs a copy")
        return array.copy("K") if copy and array is view else array

    def __dlpack_device__(self) -> tuple[int, int]:
        gpu = self._placement().owner._gpu
        return (dlpack.CUDA, gpu.ordinal) if gpu else (dlpack.CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:  # noqa: ANN401 (the capsule type has no name before Python 3.13)
        """A fill is complete when it returns, so no `stream` has anything to wait for."""
        owner, layout, offset = self._placement()
        device = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != device:
            raise BufferError(f"the buffer is on {owner.device}, and cannot be exported elsewhere")
        if copy and owner._gpu:
            raise BufferError("a buffer on a GPU is not copied on export; copy the imported tensor")
        array = self._exported_memory().opaque_array(layout, offset)
        return dlpack.capsule(array, DTYPES[layout.dtype], device, max_version, bool(copy))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        owner, layout, offset = self._placement()
        if not owner._gpu:
            raise AttributeError("a buffer on the CPU has no __cuda_array_interface__")
        # This interface has no deleter. Its consumers hold the exporter, so the memory has to
        # last as long as the exporter, whatever `close` does.
        self._lent = memory = self._exported_memory()
        address = 0 if 0 in layout.shape else memory.address + offset
        return layout.interface(address, DTYPES[layout.dtype].typestr) | {"stream": None}
