"""The DTensor tests, on gloo ranks. The arguments: a folder, then each number of ranks to try.

The ranks are forked, so that PyTorch and its compiler are imported only once.
"""

import datetime
import gc
import itertools
import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.fx.experimental.proxy_tensor import make_fx

import tensorwell

IS_OLDEST = torch.__version__ < "2.5"  # which has no strided shards
if IS_OLDEST:
    import torch.distributed._tensor as dtensor
    from torch.distributed._tensor.placement_types import Partial, Replicate, Shard
else:
    import torch.distributed.tensor as dtensor
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
    from torch.distributed.tensor.placement_types import _StridedShard

SPEC = {"dist": "normal", "seed": 5, "name": "w"}


def check_shard(mesh, placements, whole_shape, **spec):
    """PyTorch itself cuts the whole into the shard that this rank should get."""
    whole = tensorwell.torch.tensor(**{"shape": whole_shape, **SPEC, **spec})
    expected = distribute_tensor(whole, mesh, placements, src_data_rank=None).to_local()
    out = distribute_tensor(torch.zeros(whole_shape), mesh, placements, src_data_rank=None)
    assert tensorwell.fill(out, **SPEC | spec) is out
    assert torch.equal(out.to_local(), expected), (mesh, placements, whole_shape)
    tensorwell.verify(out, **SPEC | spec)


def check_placements(ranks):
    choices = [Replicate(), Shard(0), Shard(1), Shard(-1)]
    line = DeviceMesh("cpu", list(range(ranks)))
    meshes = [line, DeviceMesh("cpu", list(reversed(range(ranks))))]
    meshes += [DeviceMesh("cpu", torch.arange(ranks).view(rows, -1)) for rows in (ranks // 2, 2)]
    for mesh, shape in itertools.product(meshes, [(8, 4), (7, 5, 3), (1, 9), (0, 3)]):
        for placements in itertools.product(choices, repeat=mesh.ndim):
            check_shard(mesh, placements, shape)
    check_shard(line, [Replicate()], ())
    check_shard(line, [Shard(0)], (5, 3), shape=(4, 10, 9), slice="2,::2,1::3")
    check_shard(line, [Shard(1)], (9, 35), generator="torch-cpu", name=None)
    for extent in 12, 13, 5:
        check_shard(line, [_StridedShard(0, split_factor=3)], (extent, 2))
        check_shard(meshes[-1], [_StridedShard(0, split_factor=2), Shard(0)], (extent, 2))

    alone = DeviceMesh("cpu", [0])
    out = dtensor.zeros(3, device_mesh=alone, placements=[Shard(0)])
    tensorwell.fill(out, **SPEC)
    if dist.get_rank() == 0:
        assert torch.equal(out.to_local(), tensorwell.torch.tensor(3, **SPEC))


def check_quantised(ranks):
    """Shards that cut through blocks and rows, and an iterator that several boxes read."""
    mesh = DeviceMesh("cpu", list(range(ranks)))
    for placement in Shard(0), Shard(1), _StridedShard(1, split_factor=2):
        for part, shape in ("scales", (3, 5)), ("dequantized", (7, 33)):
            check_shard(
                mesh, [placement], shape, shape=(7, 33), quant="fp8", block=(3, 8), part=part
            )
        for spec in {"quant": "mxfp4"}, {"dist": "zipf", "high": 99, "distinct": True}:
            whole = torch.from_numpy(tensorwell.tensor((5, 96), **spec))
            expected = distribute_tensor(whole, mesh, [placement], src_data_rank=None)
            out = tensorwell.fill(torch.zeros_like(expected), **spec)
            assert torch.equal(out.to_local(), expected.to_local()), (placement, spec)
        out = distribute_tensor(torch.zeros(5, 8), mesh, [placement], src_data_rank=None)
        assert tensorwell.fill(out, dist="list", values=iter([3])).to_local().eq(3).all()


def check_model(ranks):
    """FSDP over tensor parallelism, with rows that do not divide evenly."""
    mesh = DeviceMesh("cpu", torch.arange(ranks).view(2, -1), mesh_dim_names=("data", "tensor"))
    model = torch.nn.Linear(5, 7 * ranks // 2, bias=False, dtype=torch.bfloat16)
    parallelize_module(model, mesh["tensor"], ColwiseParallel())
    fully_shard(model, mesh=mesh["data"])
    version = model.weight._version
    tensorwell.fill(model.weight, **SPEC)
    whole = tensorwell.torch.tensor(model.weight.shape, dtype="bfloat16", **SPEC)
    assert torch.equal(model.weight.full_tensor(), whole)
    assert model.weight._version > version


def check_rows_that_tensor_parallelism_left_uneven(ranks):
    """FSDP cuts each rank's rows again, so the model's own weight shows which rows a rank has."""
    mesh = DeviceMesh("cpu", torch.arange(ranks).view(-1, 2), mesh_dim_names=("data", "tensor"))
    for rows in 5, 9, 50_257:
        model = torch.nn.Linear(2, rows, bias=False)
        tensorwell.fill(model.weight, **SPEC)
        parallelize_module(model, mesh["tensor"], ColwiseParallel())
        fully_shard(model, mesh=mesh["data"])
        expected = model.weight.to_local().clone()
        model.weight.detach().to_local().zero_()
        assert torch.equal(tensorwell.fill(model.weight, **SPEC).to_local(), expected), rows


def check_mode(ranks):
    """Each call gives a DTensor the values of a plain tensor, and takes one place as it does."""
    init, mesh = torch.nn.init, DeviceMesh("cpu", list(range(ranks)))
    calls = [
        init.normal_,
        init.kaiming_uniform_,
        init.trunc_normal_,
        torch.randn_like,
        lambda x: torch.randint_like(x, 9),
        lambda x: torch.bernoulli(x / 3),
        lambda x: torch.normal(x, x),
        lambda x: torch.nn.functional.dropout(x.requires_grad_()),
        lambda x: torch.native_dropout(x, 0.3, True)[0],
    ]
    for placement, call in itertools.product([Shard(0), Shard(1), Replicate()], calls):
        torch.manual_seed(0)
        expected = call(torch.ones(3, 50)), torch.rand(3)
        torch.manual_seed(0)
        made = call(dtensor.ones(3, 50, device_mesh=mesh, placements=[placement]))
        assert torch.equal(made.full_tensor(), expected[0]), (placement, call)
        assert torch.equal(torch.rand(3), expected[1]), (placement, call)
    torch.manual_seed(0)
    made = dtensor.randn(9, device_mesh=mesh, placements=[Shard(0)])
    torch.manual_seed(0)
    assert torch.equal(made.full_tensor(), torch.randn(9))
    whole = tensorwell.fill(made, **SPEC).full_tensor()
    assert torch.equal(whole, tensorwell.torch.tensor(9, **SPEC))


def check_verify(ranks):
    """Each rank counts its own wrong elements, in any of its boxes, and gives the whole's index."""
    mesh = DeviceMesh("cpu", list(range(ranks)))
    whole = tensorwell.torch.tensor((3, 2 * ranks), dist="range")
    whole[1, ranks:] = whole[2, :ranks] = -1
    out = distribute_tensor(whole, mesh, [_StridedShard(1, split_factor=2)], src_data_rank=None)
    wanted = rf"2 elements are wrong, and the first is at \[1, {ranks + dist.get_rank()}\]"
    with pytest.raises(AssertionError, match=wanted):
        tensorwell.verify(out, dist="range")


def check_graphs(ranks):
    def fill(out):
        return tensorwell.fill(out, **SPEC)

    mesh = DeviceMesh("cpu", list(range(ranks)))
    out = dtensor.zeros(9, device_mesh=mesh, placements=[Shard(0)])
    with pytest.raises(tensorwell.SpecError, match="out: is a DTensor"):
        make_fx(lambda: fill(out))()
    torch.compile(fill, backend="aot_eager")(out)
    assert torch.equal(out.full_tensor(), tensorwell.torch.tensor(9, **SPEC))


def check_refusals(ranks):
    mesh = DeviceMesh("cpu", list(range(ranks)))
    local = torch.zeros(3)
    sharded = dtensor.DTensor.from_local(local, mesh, [Shard(0)])
    odd = dtensor.DTensor.from_local(local, mesh, [Shard(0)], shape=(5 * ranks,), stride=(1,))
    for out, spec, message in [
        (dtensor.DTensor.from_local(local, mesh, [Partial()]), {}, "out: is placed as Partial"),
        (sharded, {"seed": " Random"}, "seed: cannot be random for a DTensor"),
        (sharded, {"shape": 3}, "out: has shape"),
        (sharded, {"order": "F"}, "order: is not for fill"),
        (odd, {}, r"its local part has shape \(3,\), but its placements give \(5,\)"),
    ]:
        with pytest.raises(tensorwell.SpecError, match=message):
            tensorwell.fill(out, **spec)
    assert not local.any()


def run_rank(rank, ranks):
    dist.init_process_group(
        "gloo",
        init_method=f"file://{sys.argv[1]}/meeting-of-{ranks}",
        rank=rank,
        world_size=ranks,
        timeout=datetime.timedelta(seconds=90),
    )
    with tensorwell.torch.mode():
        check_mode(ranks)
    check_refusals(ranks)
    if not IS_OLDEST:
        check_placements(ranks)
        check_quantised(ranks)
        check_model(ranks)
        check_rows_that_tensor_parallelism_left_uneven(ranks)
        check_verify(ranks)
        check_graphs(ranks)
    dist.barrier()
    dist.destroy_process_group()
    print("passed", flush=True)


torch.compile(lambda x: x + 1, backend="aot_eager")(torch.zeros(1))  # for its late imports
gc.freeze()  # or each rank's collections would copy the whole heap
for ranks in map(int, sys.argv[2:]):
    torch.multiprocessing.start_processes(run_rank, [ranks], ranks, start_method="fork")
