"""Which elements of a DTensor a rank holds."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._errors import bad_key

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

Runs = list[range]
"""Indices along one axis of the whole, in the order in which a rank stores them."""


def _chunk(runs: Runs, count: int, index: int) -> Runs:
    """As torch.chunk splits: the size is rounded up, so the last chunks are short or empty."""
    size = -(-sum(map(len, runs)) // count)
    start, stop = index * size, (index + 1) * size
    kept = []
    for run in runs:
        kept.append(run[max(start, 0) : max(stop, 0)])
        start, stop = start - len(run), stop - len(run)
    return [run for run in kept if run]


def local_runs(tensor: "DTensor") -> list[Runs] | None:
    """For each axis, at least one run, which may be empty. None on a rank outside the mesh."""
    mesh = tensor.device_mesh
    for placement in tensor.placements:
        if placement.is_partial():
            raise bad_key("out", f"is placed as {placement!r}; a partial sum has no values to fill")
        if type(placement).__name__ not in ("Replicate", "Shard", "_StridedShard"):
            raise bad_key("out", f"is placed as {placement!r}, which is not Shard or Replicate")
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        return None
    runs = [[range(extent)] for extent in tensor.shape]
    for placement, count, index in zip(tensor.placements, mesh.shape, coordinate, strict=True):
        axis = getattr(placement, "dim", None)
        if axis is None:
            continue
        # FSDP's strided shard cuts the axis into segments first, and takes its chunk of each.
        factor = getattr(placement, "split_factor", 1)
        segments = [_chunk(runs[axis], factor, at) for at in range(factor)]
        runs[axis] = [run for segment in segments for run in _chunk(segment, count, index)]
    return [axis_runs or [range(0)] for axis_runs in runs]


def placed(runs: Runs) -> Iterator[tuple[slice, range]]:
    """For each run: its place along the local tensor's axis, and the run."""
    start = 0
    for run in runs:
        yield slice(start, start + len(run)), run
        start += len(run)
