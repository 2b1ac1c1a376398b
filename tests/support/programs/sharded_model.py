"""Prints the digest of a mixture of experts that its own initialiser set up under the mode.

The arguments: a folder, then each number of gloo ranks over which FSDP shards it. 0 is no FSDP.
"""

import hashlib
import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torchao.float8 import Float8LinearConfig, convert_to_float8_training
from transformers import Qwen3MoeConfig, Qwen3MoeForCausalLM

import tensorwell

CONFIG = Qwen3MoeConfig(
    vocab_size=1001,
    hidden_size=64,
    intermediate_size=96,
    moe_intermediate_size=48,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    num_experts=6,
    num_experts_per_tok=2,
)


def digest_of_model(mesh):
    with torch.device("meta"):
        model = Qwen3MoeForCausalLM(CONFIG)
    if mesh:
        for module in *model.model.layers, model:
            fully_shard(module, mesh=mesh)
    model.to_empty(device="cpu")
    with tensorwell.torch.mode():
        torch.manual_seed(0)
        model.init_weights()
    digest = hashlib.sha256()
    for name, weight in model.named_parameters():
        whole = (weight.full_tensor() if mesh else weight).detach()
        if "norm" in name:
            assert whole.eq(1).all(), name
        else:
            assert abs(whole.std() / CONFIG.initializer_range - 1) < 0.2, name
        digest.update(whole.numpy())
    return digest.hexdigest()


def check_float8_weight(mesh):
    """Its local part is a wrapper subclass of torchao's."""
    model = torch.nn.Sequential(torch.nn.Linear(32, 48, bias=False))
    convert_to_float8_training(model, config=Float8LinearConfig(enable_fsdp_float8_all_gather=True))
    weight = fully_shard(model, mesh=mesh)[0].weight
    rows = tensorwell.torch.tensor((48, 32), seed=1).chunk(mesh.size())[dist.get_rank()]
    assert torch.equal(tensorwell.fill(weight, seed=1).to_local()._tensor, rows)
    tensorwell.verify(weight, seed=1)
    with tensorwell.torch.mode() as mode:
        model[0].reset_parameters()
    tensorwell.verify(weight, mode.urls[-1])


def run_rank(rank, ranks):
    meeting = f"file://{sys.argv[1]}/meeting-of-{ranks}"
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=ranks)
    mesh = dist.init_device_mesh("cpu", (ranks,))
    check_float8_weight(mesh)
    os.write(1, f"{digest_of_model(mesh)}\n".encode())  # one write, or ranks' lines could mix
    dist.destroy_process_group()


for ranks in map(int, sys.argv[2:]):
    if ranks:
        torch.multiprocessing.start_processes(run_rank, [ranks], ranks, start_method="fork")
    else:
        print(digest_of_model(None), flush=True)
