"""Which elements of a DTensor a rank holds."""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ._errors import bad_key

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

Runs = list[range]
"""Indices along one axis of the whole, in the order in which a rank stores them."""


class Box(NamedTuple):
    place: tuple[slice, ...]  # in the local tensor
    corner: tuple[int, ...]  # in the whole


class _Cut(NamedTuple):
    """What one dimension of the mesh does to an axis. A strided shard first cuts the axis into
    segments, and then takes its chunk of each."""

    chunks: int
    chunk: int
    segments: int


def _chunk(runs: Runs, count: int, index: int) -> Runs:
    """As torch.chunk splits: the size is rounded up, so the last chunks are short or empty."""
    size = -(-sum(map(len, runs)) // count)
    start, stop = index * size, (index + 1) * size
    kept = []
    for run in runs:
        kept.append(run[max(start, 0) : max(stop, 0)])
        start, stop = start - len(run), stop - len(run)
    return [run for run in kept if run]


def _runs(extent: int, cuts: list[_Cut]) -> Runs:
    """At least one run, which may be empty."""
    runs = [range(extent)]
    for cut in cuts:
        segments = [_chunk(runs, cut.segments, at) for at in range(cut.segments)]
        runs = [run for segment in segments for run in _chunk(segment, cut.chunks, cut.chunk)]
    return runs or [range(0)]


def _in_fsdp_order(cuts: list[_Cut]) -> list[_Cut]:
    """FSDP shards what tensor parallelism left on a rank, and records that as a strided shard with
    a segment for each such rank. The two differ where the rows do not divide evenly."""
    for at, cut in enumerate(cuts):
        later = cuts[at + 1 :]
        if cut.segments > 1 and cut.segments == math.prod(each.chunks for each in later):
            return [*cuts[:at], *_in_fsdp_order(later), cut._replace(segments=1)]
    return cuts


def _placed(runs: Runs) -> Iterator[tuple[slice, int]]:
    """For each run: its place along the local tensor's axis, and its start in the whole."""
    start = 0
    for run in runs:
        yield slice(start, start + len(run)), run.start
        start += len(run)


def local_boxes(tensor: "DTensor") -> list[Box]:
    """There are none on a rank outside the mesh, and otherwise at least one, which may be empty."""
    mesh, local_shape = tensor.device_mesh, tuple(tensor._local_tensor.shape)
    for placement in tensor.placements:
        if placement.is_partial():
            raise bad_key("out", f"is placed as {placement!r}; a partial sum has no values to fill")
        if type(placement).__name__ not in ("Replicate", "Shard", "_StridedShard"):
            raise bad_key("out", f"is placed as {placement!r}, which is not Shard or Replicate")
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        return []
    cuts: list[list[_Cut]] = [[] for _ in tensor.shape]
    for placement, count, index in zip(tensor.placements, mesh.shape, coordinate, strict=True):
        if hasattr(placement, "dim"):
            cuts[placement.dim].append(_Cut(count, index, getattr(placement, "split_factor", 1)))
    for ordered in map(_in_fsdp_order, cuts), cuts:
        runs = list(map(_runs, tensor.shape, ordered))
        expected = tuple(sum(map(len, axis)) for axis in runs)
        if expected == local_shape:
            return [
                Box(tuple(place for place, _ in axes), tuple(start for _, start in axes))
                for axes in itertools.product(*map(_placed, runs))
            ]
    reason = f"its local part has shape {local_shape}, but its placements give {expected}"
    raise bad_key("out", reason)
