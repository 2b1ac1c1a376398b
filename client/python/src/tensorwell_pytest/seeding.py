"""Runs the tests under `tensorwell.torch.mode`, and reports what a failed test drew."""

import linecache
import os
import warnings
import zlib
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest
import torch

import tensorwell
from tensorwell import _mode, _mode_hooks
from tensorwell._mode_sampler import KEPT_DRAWS, Draw, Sampler

URLS_FOR_A_LINE = 4


class _Sampler(Sampler):
    def __init__(self, config: pytest.Config) -> None:
        seed = getattr(config, "workerinput", {}).get("tensorwell_seed")
        super().__init__(seed or config.option.tensorwell_seed or 0, config.option.tensorwell_randn)
        self._hooks = config.hook

    def warn(self, warning: Warning, file: str, line: int) -> None:
        """Straight to pytest's summary, since a test may count warnings, or make them errors."""
        message = warnings.WarningMessage(warning, UserWarning, file, line)
        kwargs = {"warning_message": message, "when": "runtest", "nodeid": "", "location": None}
        self._hooks.pytest_warning_recorded.call_historic(kwargs=kwargs)


@contextmanager
def _generators_restored() -> Iterator[None]:
    """Unlike torch.random.fork_rng, this does not start CUDA, and allows the block to start it."""
    seed, state = torch.initial_seed(), torch.get_rng_state()
    gpu_states = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    try:
        yield
    finally:
        torch.manual_seed(seed)
        torch.set_rng_state(state)
        torch.cuda.set_rng_state_all(gpu_states)


class Seeding:
    """A test, a module's import and a fixture that tests share are each seeded from their own id,
    so none of them depends on which tests ran before."""

    def __init__(self, config: pytest.Config) -> None:
        try:
            self._sampler = _Sampler(config)
        except tensorwell.Error as cause:
            raise pytest.UsageError(f"--tensorwell: {cause}") from cause
        self._folder = config.invocation_params.dir
        self._draws: dict[str, deque[Draw]] = {}  # by a node's id, or a shared fixture's
        _mode.enter(self._sampler)
        config.add_cleanup(lambda: _mode_hooks.leave(self._sampler))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:  # noqa: ANN401 (pytest-xdist's class)
        """Gives each worker the seed that `random` drew."""
        node.workerinput["tensorwell_seed"] = str(self._sampler.seed)

    def pytest_report_header(self) -> str:
        return f"tensorwell: seed {self._sampler.seed}"

    @contextmanager
    def _seeded(self, name: str, owner: str) -> Iterator[None]:
        torch.manual_seed(zlib.crc32(name.encode(errors="surrogatepass")))  # PyTorch keeps 32 bits
        outer = self._sampler.draws
        self._sampler.draws = self._draws[owner] = deque(maxlen=KEPT_DRAWS)
        try:
            yield
        finally:
            self._sampler.draws = outer

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        with self._seeded(collector.nodeid, collector.nodeid):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[object]", request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if request.scope == "function":
            return (yield)
        owner = f"{request.node.nodeid}::{fixturedef.argname}"
        # An indirect parameter's index depends on the test that asks first, so plain ones count by
        # value. The text of any other may differ between runs.
        parameter = getattr(request, "param", None)
        if not isinstance(parameter, str | int | float):
            parameter = getattr(request, "param_index", 0)
        with _generators_restored(), self._seeded(f"{owner}[{parameter}]", owner):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with self._seeded(item.nodeid, item.nodeid):
            result = yield
        del self._draws[item.nodeid]
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.failed:
            *collectors, test = (node.nodeid for node in item.listchain())
            fixtures = getattr(item, "fixturenames", [])
            shared = [f"{scope}::{name}" for scope in collectors for name in fixtures]
            owners = [*collectors, *shared, test]
            listing = self._listing(draw for name in owners for draw in self._draws.get(name, []))
            if listing:
                report.sections.append(("Tensorwell inputs", listing))
        return report

    def _listing(self, draws: Iterable[Draw]) -> str:
        by_line = defaultdict(list)
        for draw in draws:
            by_line[draw.file, draw.line].append(draw)
        lines = []
        for (file, line), made in by_line.items():
            source = linecache.getline(file, line).strip()
            lines.append(f"{os.path.relpath(file, self._folder)}:{line}: {source}")
            if len(made) > URLS_FOR_A_LINE:
                lines.append(f"    ({len(made) - URLS_FOR_A_LINE} earlier calls)")
            lines += [f"    {draw.url}" for draw in made[-URLS_FOR_A_LINE:]]
        return "\n".join(lines)
