"""`tensor` and `fill` in code that PyTorch traces, compiles, exports, fakes or transforms."""

import gc

import numpy as np
import pytest
from exporters import run_python
from sharing import ShareDaemon

import tensorwell

torch = pytest.importorskip("torch")

from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.jit._trace import trace as jit_trace  # noqa: E402 (2.16 has no public name for it)
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*torch.jit.*")]


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """Tracing causes many collections, and each would walk all of PyTorch's objects."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def compiled(backend):
    return lambda function, *inputs: torch.compile(function, fullgraph=True, backend=backend)


def exported(strict):
    return lambda function, *inputs: torch.export.export(
        Module(function), inputs, strict=strict
    ).module()


def fx(**options):
    return lambda function, *inputs: make_fx(function, **options)(*inputs)


TRACERS = {
    "fx-real": fx(),
    "fx-fake": fx(tracing_mode="fake"),
    "fx-symbolic": fx(tracing_mode="symbolic"),
    "fx-pre-dispatch": fx(pre_dispatch=True),
    "jit": lambda function, *inputs: jit_trace(function, inputs, check_trace=False),
    "dynamo": compiled("eager"),
    "aot": compiled("aot_eager"),
    "export": exported(strict=False),
    "export-strict": exported(strict=True),
    "functionalize": lambda function, *inputs: torch.func.functionalize(function),
    "fx-functionalize": lambda f, *inputs: make_fx(torch.func.functionalize(f))(*inputs),
}


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def new_tensors(x):
    tensor = tensorwell.torch.tensor
    return (
        x + tensor(x.shape, dist="normal", stddev=0.02, seed=2**64 - 1, name="{0} a+b&é"),
        tensor((3, 5), dtype=torch.bfloat16, order="F", seed_bytes=b"0123456789abcdef"),
        tensor((9, 9), dtype=np.float64, slice=(2, slice(1, None, 3)), device=x.device),
        tensor("/v1/tensor?shape=7&seed=1&format=npy", dist="categorical", weights=[1, 2.5]),
        tensor((x.shape[0], 128), quant="int4"),
        tensor(dist="range", stop=x.shape[1]),
        tensor((), generator="torch-cpu"),
    )


def fills(x):
    new, partly = torch.empty_like(x), x + 1
    tensorwell.fill(new, dist="normal", seed=1)
    tensorwell.fill(partly[1:, ::2].T, name="view")
    before = x * 2
    tensorwell.fill(x[0], shape=(5, x.shape[1]), slice=3)
    codes = tensorwell.fill(x.new_empty(x.shape[0], 16, dtype=torch.uint8), quant="mxfp4")
    return new, partly, before, x * 2, codes


@pytest.mark.parametrize("function", [new_tensors, fills])
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_graph_gives_the_eager_values(tracer, function):
    graph = TRACERS[tracer](function, torch.ones(4, 6))
    shapes = [(4, 6), (4, 6)]
    if tracer in ("fx-symbolic", "jit", "dynamo", "aot") and function is fills:
        shapes += [(7, 3), (5, 8)]
    for shape in shapes:
        ours, eager = torch.full(shape, 3.0), torch.full(shape, 3.0)
        assert_same((graph(ours), ours), (function(eager), eager))


def test_inductor_gives_the_eager_values():
    def function(x):
        return new_tensors(x), fills(x)

    graph = torch.compile(function, fullgraph=True)
    for shape in (4, 6), (7, 3):
        ours, eager = torch.ones(shape), torch.ones(shape)
        assert_same((graph(ours), ours), (function(eager), eager))


def test_inductor_fills_a_view_of_an_input_that_has_an_offset():
    def function(x):
        tensorwell.fill(x.chunk(2, 1)[1], seed=1)
        tensorwell.fill(x.detach()[1:3], seed=2)
        return x * 2

    ours, eager = torch.ones(5, 6), torch.ones(5, 6)
    got = torch.compile(function, fullgraph=True)(ours[1:])
    assert_same((got, ours), (function(eager[1:]), eager))


def noise(x, seed):
    made = tensorwell.torch.tensor((x.shape[0], 2, x.shape[1]), dist="normal", seed=seed)
    return made.flatten() * 2, tensorwell.fill(torch.empty_like(x), stream=seed)


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_seed_that_is_a_tensor_is_read_at_each_run(tracer):
    graph = TRACERS[tracer](noise, torch.ones(4, 6), torch.tensor(1))
    for seed in 2, -3:
        assert_same(graph(torch.ones(4, 6), torch.tensor(seed)), noise(torch.ones(4, 6), seed))


@pytest.mark.parametrize("tracer", ["fx-symbolic", "jit"])
def test_a_traced_shape_follows_the_input(tracer):
    graph = TRACERS[tracer](noise, torch.ones(4, 6), torch.tensor(1))
    assert_same(graph(torch.ones(9, 5), torch.tensor(2)), noise(torch.ones(9, 5), 2))


def test_new_seeds_and_shapes_need_few_compilations():
    counter = CompileCounterWithBackend("aot_eager")
    graph = torch.compile(noise, fullgraph=True, backend=counter)
    for step in range(2, 14):
        x, seed = torch.ones(step, step + 20), step * 0x9E3779B97F4A7C15 % 2**64
        assert_same(graph(x, seed), noise(x, seed))
    assert counter.frame_count == 3  # the first call, and seeds below and from 2^63


def test_other_values_may_change_between_compiled_calls():
    def function(rows, stddev, name):
        keys = {"dist": "normal", "stddev": stddev, "name": name}
        return tensorwell.torch.tensor((99, 3), slice=slice(rows, 2 * rows), **keys)

    graph = torch.compile(function, fullgraph=True, backend="aot_eager")
    for arguments in (2, 0.1, "a"), (3, 0.2, "a"), (4, 0.3, "a"), (4, 0.7, "a"), (5, 0.7, "b"):
        assert_same(graph(*arguments), function(*arguments))


@pytest.mark.parametrize("array", [torch.tensor, np.array])
def test_parameters_may_be_arrays(array):
    def filled(weights):
        return tensorwell.fill(torch.empty(50, dtype=int), dist="categorical", weights=weights)

    def made(weights):
        return tensorwell.torch.tensor(50, dist="categorical", weights=weights)

    whole = torch.compile(filled, fullgraph=True, backend="aot_eager")
    broken = torch.compile(made, backend="aot_eager")
    for weights in array([1.0, 2.0]), array([9.0, 0.1]):
        assert_same((whole(weights), broken(weights)), (made(weights), made(weights)))
    with pytest.raises(tensorwell.SpecError, match="weights: cannot be a traced tensor"):
        make_fx(made, tracing_mode="fake")(torch.ones(2))


def test_a_new_process_may_begin_with_a_saved_program_or_with_compiled_code(tmp_path):
    inputs, rows = (torch.ones(4, 6), torch.tensor(1)), {0: torch.export.Dim("rows")}
    for strict in False, True:
        program = torch.export.export(
            Module(noise), inputs, dynamic_shapes=((rows, None),), strict=strict
        )
        saved = program.run_decompositions() if strict else program
        torch.export.save(saved, tmp_path / f"{strict}.pt2")
    jit_trace(noise, inputs).save(f"{tmp_path}/noise.pt")
    code = f"""
import gc
gc.disable()
import os, warnings, torch, torch._dynamo, tensorwell
if os.fork() == 0:  # a second new process, for one import of PyTorch
    def function(x):
        return tensorwell.fill(x, seed=1) + tensorwell.torch.tensor(3)
    got = torch.compile(function, fullgraph=True, backend="aot_eager")(torch.empty(3))
    print(torch.equal(got, function(torch.empty(3))), flush=True)
    os._exit(0)
os.wait()

import tensorwell.torch
from torch.jit._serialization import load
warnings.simplefilter("ignore")
graphs = [torch.export.load(f"{tmp_path}/{{strict}}.pt2").module() for strict in (False, True)]
for graph in *graphs, load("{tmp_path}/noise.pt"):
    print([each.tolist() for each in graph(torch.ones(3, 6), torch.tensor(5))])
"""
    expected = [each.tolist() for each in noise(torch.ones(3, 6), 5)]
    assert run_python("-c", code) == "True\n" + f"{expected}\n" * 3


@pytest.mark.parametrize("tracer", ["fx-real", "jit", "dynamo", "aot"])
def test_a_parameter_is_filled_and_autograd_notices(tracer):
    def initialise(weight):
        return tensorwell.fill(weight, seed=1) * 2

    graph = TRACERS[tracer](initialise, torch.nn.Parameter(torch.ones(3)))
    weight = torch.nn.Parameter(torch.ones(3))
    loss = (weight * weight).sum()
    graph(weight).sum().backward()
    assert_same((weight.data, weight.grad), (tensorwell.torch.tensor(3, seed=1), torch.ones(3) * 2))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_module_fills_its_own_tensors(strict):
    class Noisy(torch.nn.Linear):
        def forward(self, x):
            tensorwell.fill(self.weight, seed=1)
            return super().forward(x)

    x = torch.ones(3)
    program = torch.export.export(Noisy(3, 2, bias=False), (x,), strict=strict)
    assert_same(program.module()(x), Noisy(3, 2, bias=False)(x))


def test_grad_and_vmap_take_a_new_tensor():
    def weighted(x):
        return (x * tensorwell.torch.tensor(3) * tensorwell.fill(torch.empty(3), seed=1)).sum()

    weights = tensorwell.torch.tensor(3) * tensorwell.torch.tensor(3, seed=1)
    assert_same(torch.func.grad(weighted)(torch.ones(3)), weights)
    assert_same(torch.vmap(weighted)(torch.eye(3)), weights)
    assert_same(torch.vmap(torch.func.grad(weighted))(torch.eye(3)), weights.expand(3, 3))


def test_fake_tensors_cost_no_memory():
    with FakeTensorMode():
        made = tensorwell.torch.tensor((10**7, 10**7), dtype="bf16", order="F")
        assert tensorwell.fill(made) is made
        assert (made.dtype, made.stride()) == (torch.bfloat16, (1, 10**7))
        with pytest.raises(tensorwell.SpecError, match="sed"):
            tensorwell.torch.tensor(3, sed=1)
        with pytest.raises(tensorwell.SpecError, match="out: is on meta"):
            tensorwell.fill(torch.empty(3, device="meta"))


def draw(x):
    return tensorwell.torch.tensor(8, seed="random"), tensorwell.fill(x + 1, seed="random")


@pytest.mark.parametrize("tracer", TRACERS)
def test_no_graph_holds_a_random_seed(tracer):
    with pytest.raises(Exception, match="cannot be random in a graph|torch.compiler.disable"):
        TRACERS[tracer](draw, torch.ones(8))(torch.ones(8))


def test_a_random_seed_is_drawn_at_each_call_that_no_graph_holds():
    def watched(x):
        with FlopCounterMode(display=False):
            return draw(x)

    for function in torch.compile(draw, backend="aot_eager"), watched:
        first, second = function(torch.ones(8)), function(torch.ones(8))
        assert not any(map(torch.equal, first, second))


@pytest.mark.parametrize("tracer", ["fx-real", "jit", "aot"])
@pytest.mark.parametrize(
    "fill",
    [
        lambda x: tensorwell.fill(x[:1].expand(3)),
        lambda x: tensorwell.fill(x, shape=1),
        lambda x: tensorwell.fill(x, dtype="float64"),
    ],
)
def test_what_does_not_fit_is_refused_in_a_graph_too(tracer, fill):
    with pytest.raises(Exception, match="out: |single memory location"):
        TRACERS[tracer](fill, torch.ones(3))(torch.ones(3))


def test_a_numpy_view_of_a_traced_tensor_is_refused(daemon):
    with tensorwell.Client(daemon.url) as client:
        for write in tensorwell.fill, lambda out: client.tensor(2, out=out):

            def function(x, write=write):
                write(x.numpy()[1:])
                return x

            assert_same(function(torch.ones(3))[1:], tensorwell.torch.tensor(2))
            with pytest.raises(tensorwell.SpecError, match="out: is a NumPy view of a traced"):
                make_fx(lambda x: function(x))(torch.ones(3))


def test_a_graph_cannot_hold_a_daemons_work():
    with (
        ShareDaemon(device="cpu") as daemon,
        tensorwell.Client(daemon.url) as client,
        tensorwell.share(3, socket=daemon.socket) as buffer,
    ):
        view = torch.from_dlpack(buffer)

        def download(x, seed):
            return client.tensor(3, seed=seed, out=torch.empty_like(x)) + x

        def refill(x, seed):
            buffer.refill(seed=seed)
            return view + x

        def with_seed(function):
            return lambda x: function(x, 1)

        for function in download, refill:
            for tracer in "fx-real", "fx-fake", "jit", "export":
                with pytest.raises(tensorwell.Error, match="a graph cannot"):
                    TRACERS[tracer](with_seed(function), torch.zeros(3))
            broken = torch.compile(function, backend="aot_eager")
            for seed in range(3):
                assert_same(broken(torch.zeros(3), seed), tensorwell.torch.tensor(3, seed=seed))


def test_numpy_arrays_are_right_in_compiled_code():
    def function(x, seed):
        filled = tensorwell.fill(np.empty(3, np.float32), seed=seed)
        return x + torch.from_numpy(filled) + torch.from_numpy(tensorwell.tensor(3, stream=seed))

    graph = torch.compile(function, backend="aot_eager")
    for seed in range(3):
        assert_same(graph(torch.ones(3), seed), function(torch.ones(3), seed))
