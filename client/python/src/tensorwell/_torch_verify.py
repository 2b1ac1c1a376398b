"""Compares PyTorch's tensors with a spec. Imported only once the caller has imported PyTorch."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torch

from . import _shards, _torch
from ._errors import bad_key
from ._native import engine

if TYPE_CHECKING:
    from ._engine import Mismatches

_PIECE_BYTES = 2 << 20

_Corner = tuple[int, ...]


def compare(
    array: Any,  # noqa: ANN401 (DTensor's module is slow to import)
    spec: Mapping[str, object],
) -> Iterator[tuple["Mismatches | None", _Corner]]:
    """What was found in each part of the tensor, and the part's corner."""
    if _torch.is_traced():
        raise bad_key("out", "is being traced, and a graph cannot verify it")
    _torch.check_kind(type(array))
    origin = (0,) * array.ndim
    if _torch.is_plain(array):
        yield engine.compare(spec, *_torch.export(array)), origin
        return
    if _torch.is_dtensor(type(array)):
        local = array.detach().to_local()
        boxes = [(local[place], corner) for place, corner in _shards.local_boxes(array)]
    else:
        boxes = [(array, origin)]
    for box in boxes:
        for piece, corner in _plain_pieces(*box):
            yield (
                engine.compare_box(spec, *_torch.export(piece), tuple(array.shape), corner),
                corner,
            )


def _plain_pieces(box: torch.Tensor, corner: _Corner) -> Iterator[tuple[torch.Tensor, _Corner]]:
    """The box itself if it is plain, and otherwise copies of its values, a piece at a time."""
    if _torch.is_plain(box):
        yield box, corner
        return
    _torch.check_elements(box)
    try:
        for piece, at in _cut(box.detach(), corner, 0):
            yield torch.empty(piece.shape, dtype=box.dtype, device=box.device).copy_(piece), at
    except Exception as cause:  # a subclass may raise anything, even AssertionError
        reason = f"is a {type(box).__name__}, whose values cannot be copied out: {cause}"
        raise bad_key("out", reason) from cause


def _cut(box: torch.Tensor, corner: _Corner, axis: int) -> Iterator[tuple[torch.Tensor, _Corner]]:
    """Small views that cover the box, whose earlier axes have one position each."""
    size = box.numel() * box.element_size()
    if size <= _PIECE_BYTES:
        yield box, corner
        return
    extent = box.shape[axis]
    step = max(1, _PIECE_BYTES * extent // size)
    for start in range(0, extent, step):
        moved = (*corner[:axis], corner[axis] + start, *corner[axis + 1 :])
        yield from _cut(box.narrow(axis, start, min(step, extent - start)), moved, axis + 1)
