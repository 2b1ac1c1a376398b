"""The mode in which PyTorch's random calls get Tensorwell's values."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import TypeVar

from torch.utils._contextlib import context_decorator

from . import _mode_hooks
from ._keys import Keys
from ._mode_sampler import Sampler

_Function = TypeVar("_Function", bound=Callable[..., object])
_INSTALLING = threading.Lock()


@functools.cache
def _installed() -> object:
    from . import _mode_patches  # late, since it imports Dynamo

    _mode_patches.patch()
    return _mode_hooks.register_kernels()


def enter(sampler: Sampler) -> None:
    with _INSTALLING:
        _installed()
    _mode_hooks.enter(sampler)


class mode:  # noqa: N801 (named as torch.no_grad is)
    """Gives PyTorch's random calls Tensorwell's values, in a `with` block or a decorated function.

    After `torch.manual_seed(s)`, the k-th such call gives the same values on any CPU and CUDA GPU,
    and for a DTensor under any sharding. Like `torch.no_grad`, it holds for the calling thread.

    Another `seed` gives other values throughout. `randn` holds keys for each `torch.randn` and
    `randn_like`, as in `dict(dist="student_t", df=3)` or `"specials=nan,inf"`.

    >>> with mode() as recorded:
    ...     x = torch.randn(3)
    >>> torch.equal(x, tensorwell.torch.tensor(recorded.urls[-1]))
    True
    """

    def __init__(self, seed: int | str = 0, randn: Keys | str | None = None) -> None:
        if callable(seed):
            raise TypeError("write @tensorwell.torch.mode(), with the parentheses")
        self._sampler = Sampler(seed, randn)

    @property
    def urls(self) -> list[str]:
        """The canonical URLs of the last 1,024 calls, oldest first."""
        return [draw.url for draw in list(self._sampler.draws)]

    def __enter__(self) -> "mode":
        enter(self._sampler)
        return self

    def __exit__(self, *exception: object) -> None:
        _mode_hooks.leave(self._sampler)

    def __call__(self, function: _Function) -> _Function:
        is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
        if is_async or inspect.isclass(function):
            raise TypeError("a mode decorates no class or async function; use `with` inside it")
        decorated: _Function = context_decorator(lambda: self, function)
        return decorated
