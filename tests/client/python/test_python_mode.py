"""PyTorch's random calls under `tensorwell.torch.mode`."""

import contextlib
import re
import threading
import warnings

import pytest
from exporters import run_python
from harness import PROGRAMS, STANDIN_PYTHON_PACKAGE

import tensorwell

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:tensorwell")]
F = torch.nn.functional


@pytest.fixture
def mode():
    with tensorwell.torch.mode() as active:
        torch.manual_seed(0)
        yield active


def seeded(call, seed=0):
    torch.manual_seed(seed)
    return call()


def replay(url):
    return tensorwell.torch.tensor(url)


def test_the_pinned_values():
    from pinned_mode import check_pinned

    check_pinned("cpu")


def test_the_pinned_values_on_the_stand_in_gpu():
    program = PROGRAMS / "standin_mode.py"
    assert run_python(program, package=STANDIN_PYTHON_PACKAGE, STANDIN_STAYS_OPEN="1") == "passed\n"


def images(**options):
    return torch.zeros(2, 3, 4, 5, **options).to(memory_format=torch.channels_last)


CALLS = [
    lambda: torch.randn(()),
    lambda: torch.randn(0, 3),
    lambda: torch.randn(3, 4, dtype=torch.half, requires_grad=True),
    lambda: torch.randn(3, 4, out=torch.empty(0, dtype=torch.double)),
    lambda: torch.rand(3, 4, out=torch.empty(4, 3).T, generator=torch.Generator()),
    lambda: torch.randn_like(images()),
    lambda: torch.rand_like(images(), dtype=torch.double, memory_format=torch.contiguous_format),
    lambda: torch.randint(1, (4,)),
    lambda: torch.randint(2, (4,), dtype=torch.bool),
    lambda: torch.randint(-3, 9, (4,), out=torch.empty(0, dtype=torch.int8)),
    lambda: torch.randint_like(images(), 2, 9),
    lambda: torch.randperm(0),
    lambda: torch.randperm(9, dtype=torch.float32),
    lambda: torch.randperm(9, out=torch.empty(0, dtype=torch.int32)),
    lambda: torch.normal(1, 0, (4,)),
    lambda: torch.normal(1, 2, (4,), out=torch.empty(0)),
    lambda: torch.empty(4).uniform_(2, 2),
    lambda: torch.empty(4, dtype=torch.cfloat).conj().normal_(),
    lambda: torch.empty(9, 9)[::2, 1:].exponential_(),
    lambda: torch.empty(4, dtype=torch.int64).random_(-(2**63), None),
    lambda: torch.empty(4, dtype=torch.bool).random_(),
    lambda: torch.empty(4).bernoulli_(1e-30),
    lambda: torch.bernoulli(images(), 0.5),
    lambda: torch.zeros(4, requires_grad=True).clone().log_normal_(),
    lambda: torch.nn.init.kaiming_uniform_(torch.nn.Parameter(torch.empty(3, 4))),
    lambda: torch.testing.make_tensor(3, 4, dtype=torch.bfloat16, device="cpu"),
]
WITH_TENSORS_AS_PARAMETERS = [
    lambda: torch.normal(images(requires_grad=True)),
    lambda: torch.normal(torch.zeros(3, 1), torch.ones(4), out=torch.empty(0)),
    lambda: torch.normal(0.5, torch.ones(4, dtype=torch.half)),
    lambda: torch.bernoulli(images(requires_grad=True)),
    lambda: torch.bernoulli(torch.ones(4), out=torch.empty(0, dtype=torch.bool)),
    lambda: images(dtype=torch.int8).bernoulli_(torch.tensor(0.5)),
]


def form(tensor):
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.requires_grad, tensor.is_leaf


@pytest.mark.parametrize("call", CALLS + WITH_TENSORS_AS_PARAMETERS)
def test_a_result_has_the_form_that_pytorch_gives_it(call):
    with tensorwell.torch.mode() as mode, warnings.catch_warnings():
        warnings.simplefilter("error", tensorwell.SpecWarning)
        made = call()
    assert len(mode.urls) == 1
    assert form(made) == form(call())


@pytest.mark.filterwarnings("ignore::tensorwell.SpecWarning")
@pytest.mark.parametrize("call", CALLS)
def test_a_url_replays_a_call(mode, call):
    made = call()
    assert torch.equal(made, replay(mode.urls[-1]).to(made.dtype))


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.randn(-1),
        lambda: torch.randn(3, dtype=torch.int32),
        lambda: torch.rand(3, dtype=torch.int32),
        lambda: torch.randint(5, 5, (3,)),
        lambda: torch.randint(257, (3,), dtype=torch.uint8),
        lambda: torch.randint(10**6, (3,), dtype=torch.half),
        lambda: torch.randperm(-1),
        lambda: torch.randperm(5000, dtype=torch.half),
        lambda: torch.empty(3).uniform_(1, 0),
        lambda: torch.empty(3).normal_(0, -1),
        lambda: torch.empty(3).exponential_(-1),
        lambda: torch.empty(3).bernoulli_(2),
        lambda: torch.bernoulli(torch.tensor([0.5, 1.5])),
        lambda: torch.normal(0, torch.tensor([1.0, -1.0])),
        lambda: torch.normal(torch.ones(3), 1.0, out=torch.empty(3, dtype=torch.int64)),
        lambda: torch.empty(3).expand(2, 3).normal_(),
        lambda: torch.empty(3, requires_grad=True).normal_(),
    ],
)
def test_a_bad_call_raises_pytorchs_error(call):
    with pytest.raises(RuntimeError) as own:
        call()
    message = re.escape(str(own.value)[:40])
    with tensorwell.torch.mode(), pytest.raises(RuntimeError, match=message):
        call()


def test_the_values_have_pytorchs_distributions(mode):
    count = 200_000
    for call, mean, variance in [
        (lambda x: torch.randn(count, dtype=torch.cfloat), 0, 1),
        (lambda x: torch.normal(x + 3, x + 2), 3, 4),
        (lambda x: torch.bernoulli(x + 0.2), 0.2, 0.16),
        (lambda x: x.exponential_(2), 0.5, 0.25),
        (lambda x: x.log_normal_().log(), 1, 4),
        (lambda x: torch.randint_like(x, -1, 2), 0, 2 / 3),
        (lambda x: F.dropout(x + 1, 0.2), 1, 0.25),
    ]:
        made = call(torch.zeros(count))
        assert abs(made.mean() - mean) < 0.02 and abs(made.var() / variance - 1) < 0.03


def test_integers_in_a_float_dtype_stay_within_their_bounds(mode):
    made = torch.randint(-1023, 1024, (100_000,), dtype=torch.bfloat16)
    assert (made.min(), made.max()) == (-1020, 1020)
    assert torch.empty(100_000, dtype=torch.bfloat16).random_().max() == 256


def test_parameters_get_a_gradient_of_zero(mode):
    mean, stddev = torch.ones(3, requires_grad=True), torch.ones(3, requires_grad=True)
    (torch.normal(mean, stddev) + torch.bernoulli(mean)).sum().backward()
    assert mean.grad.tolist() == stddev.grad.tolist() == [0, 0, 0]


def test_a_filled_tensor_has_a_tangent_of_zero(mode):
    with torch.autograd.forward_ad.dual_level():
        x = torch.autograd.forward_ad.make_dual(torch.ones(3), torch.ones(3)) * 1
        assert not torch.autograd.forward_ad.unpack_dual(x.normal_()).tangent.any()


def test_pytorchs_defaults_hold(mode):
    torch.set_default_dtype(torch.float64)
    try:
        assert torch.rand(3).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    state = torch.get_rng_state()
    with torch.device("meta"):
        assert torch.multinomial(torch.nn.Linear(3, 3).weight + torch.rand(3), 1).is_meta
    assert torch.equal(state, torch.get_rng_state())


def test_the_state_is_in_pytorchs_generators(mode):
    first, second = torch.randn(9), torch.randn(9)
    assert not torch.equal(first, second)
    torch.manual_seed(0)
    with torch.random.fork_rng(devices=[]):
        assert torch.equal(torch.randn(9), first)
    assert torch.equal(torch.randn(9, generator=torch.Generator().manual_seed(0)), first)
    torch.randint(5, (1000,), dtype=torch.float32)  # any call takes one place
    assert torch.equal(torch.randn(9), second)


def test_a_mode_nests_decorates_and_ends():
    def draw():
        return seeded(lambda: torch.randn(9))

    own, other = draw(), tensorwell.torch.mode(seed=1)(draw)
    with tensorwell.torch.mode():
        ours = draw()
        assert not torch.equal(other(), ours)
        assert torch.equal(draw(), ours)
        on_another_thread = []
        thread = threading.Thread(target=lambda: on_another_thread.append(draw()))
        thread.start()
        thread.join()
    with pytest.raises(KeyError), tensorwell.torch.mode():
        raise KeyError
    assert torch.equal(draw(), own) and torch.equal(on_another_thread[0], own)
    assert not torch.equal(ours, own)


def test_a_generator_function_is_decorated_and_a_class_is_refused():
    mode = tensorwell.torch.mode()

    @mode
    def batches():
        yield torch.randn(3)

    assert torch.equal(next(batches()), replay(mode.urls[0]))
    with pytest.raises(TypeError, match="no class or async function"):
        mode(dict)
    with pytest.raises(TypeError, match="with the parentheses"):
        tensorwell.torch.mode(batches)


def test_only_the_last_urls_are_kept(mode):
    for length in range(1030):
        torch.rand(length)
    assert [len(replay(url)) for url in mode.urls] == list(range(6, 1030))


@pytest.mark.parametrize("keys", [{"dist": "student_t", "df": 3}, "dist=student_t&DF=3"])
def test_keys_are_added_to_randn_alone(keys):
    with tensorwell.torch.mode(randn=keys) as mode:
        made = torch.randn(9), torch.randn_like(images()), torch.empty(9).normal_()
    assert ["dist=student_t" in url for url in mode.urls] == [True, True, False]
    assert all(map(torch.equal, made, map(replay, mode.urls)))


def test_randn_takes_dequantized_values_in_any_dtype():
    with tensorwell.torch.mode(randn="quant=mxfp4&part=dequantized") as mode:
        made = torch.randn(2, 64, dtype=torch.bfloat16)
    assert "quant=mxfp4" in mode.urls[0] and torch.equal(made.float(), replay(mode.urls[0]))


def test_randn_is_plain_where_its_keys_do_not_apply():
    plain = tensorwell.torch.mode()(seeded)(lambda: (torch.randn(3), torch.randn(3, 3)))
    warning = pytest.warns(UserWarning, match="makes a plain randn .*triangle")
    with tensorwell.torch.mode(randn="triangle=lower"), warning:
        vector, matrix = seeded(lambda: (torch.randn(3), torch.randn(3, 3)))
    assert torch.equal(vector, plain[0]) and torch.equal(matrix, plain[1].tril())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": "x"}, "seed: "),
        ({"randn": "dist=nromal"}, "dist: "),
        ({"randn": {"seed": 1}}, "seed: cannot be among the keys for randn"),
        ({"randn": "quant=mxfp8"}, "part=dequantized"),
        ({"randn": 3}, "randn: must be a dict or a query"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(tensorwell.SpecError, match=message):
        tensorwell.torch.mode(**arguments)


def test_another_operator_is_pytorchs_with_one_warning():
    def draw():
        return torch.multinomial(torch.ones(99), 9), torch.multinomial(torch.ones(99), 9)

    with pytest.warns(UserWarning) as caught, tensorwell.torch.mode():
        made = seeded(draw)
        F.rrelu(torch.ones(3), training=False)
        F.scaled_dot_product_attention(*torch.ones(3, 1, 1, 4, 8))
        torch.native_dropout(torch.ones(3), 0.5, False)
    assert all(map(torch.equal, made, seeded(draw)))
    assert [each.filename for each in caught] == [__file__]
    assert "leaves multinomial to PyTorch" in str(caught[0].message)


def test_every_operator_with_a_generator_is_known():
    from tensorwell._mode_calls import OPERATORS

    names = {
        schema.name.removeprefix("aten::")
        for schema in torch._C._jit_get_all_schemas()
        if schema.name.startswith("aten::") and "Generator? generator" in str(schema)
    }
    call_known_ones = {"cauchy", "geometric", "rrelu", "rrelu_", "rrelu_with_noise_functional"}
    call_known_ones |= {"_no_grad_normal_", "_no_grad_uniform_"}
    assert names - OPERATORS.keys() <= call_known_ones


def test_fused_dropout_equals_the_cpus(mode):
    x = torch.randn(99, 99, dtype=torch.bfloat16, requires_grad=True)
    plain = seeded(lambda: F.dropout(x, 0.1))
    fused, mask = seeded(lambda: torch.native_dropout(x, 0.1, True))
    assert torch.equal(fused, plain) and torch.equal(mask, plain != 0)
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (plain, fused)))


PASSES = ["forward", "backward", "forward backward"]


def during(step, in_mode):
    return tensorwell.torch.mode() if step in in_mode else contextlib.nullcontext()


@pytest.mark.parametrize("in_mode", PASSES)
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_changes_no_gradient(use_reentrant, in_mode):
    from torch.utils.checkpoint import checkpoint

    layers = torch.nn.Sequential(torch.nn.Linear(9, 9), torch.nn.Dropout(), torch.nn.Linear(9, 9))

    def gradients(run):
        with during("forward", in_mode):
            x = seeded(lambda: torch.randn(9, 9, requires_grad=True))
            loss = run(run(x)).square().sum()
        layers.zero_grad()
        with during("backward", in_mode):
            loss.backward()
        return [x.grad, *(parameter.grad for parameter in layers.parameters())]

    checkpointed = gradients(lambda x: checkpoint(layers, x, use_reentrant=use_reentrant))
    assert all(map(torch.equal, checkpointed, gradients(layers)))


class OwnCheckpoint(torch.autograd.Function):
    """Of dropout, as training frameworks write theirs."""

    @staticmethod
    def forward(ctx, x):
        ctx.state = torch.get_rng_state()
        return F.dropout(x)

    @staticmethod
    def backward(ctx, gradient):
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(ctx.state)
            return F.dropout(gradient)


def checkpointed_dropout(x):
    return torch.utils.checkpoint.checkpoint(
        lambda x: x * torch.rand_like(x).round(), x, use_reentrant=False
    )


@pytest.mark.parametrize("in_mode", PASSES)
@pytest.mark.parametrize("kind", ["own", "compiled"])
def test_any_checkpoint_draws_its_mask_again(kind, in_mode):
    compiled = torch.compile(checkpointed_dropout, backend="aot_eager", fullgraph=True)
    x = torch.ones(256, requires_grad=True)
    with during("forward", in_mode):
        y = OwnCheckpoint.apply(x) if kind == "own" else compiled(x)
    with during("backward", in_mode):
        y.sum().backward()
    assert torch.equal(x.grad, y) and 0 < y.count_nonzero() < 256


def test_a_function_from_outside_draws_the_modes_values_in_its_backward():
    class Noisy(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, gradient: torch.randn_like(gradient))

    x = torch.ones(9, requires_grad=True)
    y = Noisy.apply(x)
    with tensorwell.torch.mode() as mode:
        y.sum().backward()
    assert torch.equal(x.grad, replay(mode.urls[0]))


def test_calls_are_covered_wherever_they_are_made(mode):
    from torch.utils.flop_counter import FlopCounterMode

    def noisy(x):
        return x + torch.randn(9)

    def in_backward(x):
        x.requires_grad_().register_hook(noisy)
        return torch.autograd.grad((x * 0).sum(), x)[0]

    def counted(x):
        with FlopCounterMode(display=False):
            return noisy(x)

    expected = seeded(lambda: torch.randn(9))
    for run in [
        in_backward,
        counted,
        torch.inference_mode()(noisy),
        lambda x: torch.vmap(noisy, randomness="same")(x)[0],
        lambda x: torch.vmap(torch.randn_like, randomness="different")(x),
        lambda x: torch.func.vjp(noisy, x)[0],
        torch.compile(noisy, backend="eager", fullgraph=True),
        torch.compile(noisy, backend="aot_eager", fullgraph=True),
        torch.fx.experimental.proxy_tensor.make_fx(noisy)(torch.zeros(9)),
    ]:
        torch.manual_seed(0)
        assert torch.equal(run(torch.zeros(9)), expected), run


@pytest.mark.filterwarnings("error:Dynamo does not know")
def test_dynamo_does_not_trace_the_modes_patches(mode):
    x = torch.ones(256, requires_grad=True)
    y = OwnCheckpoint.apply(x)
    torch.compile(lambda: y.sum().backward(), backend="eager")()
    assert torch.equal(x.grad, y)


def test_a_higher_order_operator_runs(mode):
    x = torch.randn(3)
    assert torch.equal(torch.cond(x.sum() > -99, torch.sin, torch.cos, (x,)), x.sin())
