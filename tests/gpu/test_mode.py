"""PyTorch's random calls under the mode, on a real GPU. The CPU is the reference."""

import pytest
from card import needs_gpu, torch_or_skip

import tensorwell

pytestmark = [needs_gpu, pytest.mark.filterwarnings("error:tensorwell")]


@pytest.fixture
def torch():
    torch = torch_or_skip()
    with tensorwell.torch.mode():
        yield torch


def test_the_pinned_values(torch):
    from pinned_mode import check_pinned

    check_pinned("cuda")


def test_a_generator_gives_the_same_values_on_either_device(torch):
    def draw(device):
        generator = torch.Generator(device).manual_seed(5)
        return torch.cat([torch.randn(99, generator=generator, device=device) for _ in range(3)])

    assert torch.equal(draw("cuda").cpu(), draw("cpu"))


def test_the_gpus_seed_alone_repeats_a_call(torch):
    torch.manual_seed(5)
    expected = torch.randn(99)
    torch.manual_seed(0)
    for _ in range(2):
        torch.cuda.manual_seed(5)
        assert torch.equal(torch.randn(99, device="cuda").cpu(), expected)


def test_fork_rng_repeats_a_call(torch):
    torch.manual_seed(0)
    with torch.random.fork_rng(devices=[0]):
        expected = torch.randn(99, device="cuda")
    assert torch.equal(torch.randn(99, device="cuda"), expected)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_draws_its_mask_again_on_autograds_thread(torch, use_reentrant):
    from torch.utils.checkpoint import checkpoint

    x = torch.ones(999, device="cuda", requires_grad=True)
    y = checkpoint(torch.nn.Dropout(0.5), x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_a_compiled_checkpoint_draws_its_mask_again(torch):
    from torch.utils.checkpoint import checkpoint

    @torch.compile(backend="aot_eager", fullgraph=True)
    def dropout(x):
        return checkpoint(torch.nn.functional.dropout, x, use_reentrant=False)

    x = torch.ones(999, device="cuda", requires_grad=True)
    y = dropout(x)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_pinned_memory(torch):
    assert torch.randn(9, pin_memory=True).is_pinned()


def test_each_replay_of_a_graph_draws_afresh(torch):
    graph = torch.cuda.CUDAGraph()
    with pytest.warns(UserWarning, match="leaves randn to PyTorch"), torch.cuda.graph(graph):
        out = torch.randn(99, device="cuda")
    graph.replay()
    first = out.clone()
    graph.replay()
    assert not torch.equal(out, first)
