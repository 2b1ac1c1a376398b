"""Runs each test under `tensorwell.torch.mode`, and reports what a failed test drew."""

import linecache
import os
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest
import torch

import tensorwell
from tensorwell._mode import Draw, mode

LISTED_DRAWS = 40


class Seeding:
    """A test, a module's import and a fixture that tests share are each seeded from their own id,
    so none of them depends on which tests ran before."""

    def __init__(self, config: pytest.Config) -> None:
        self._root = config.invocation_params.dir
        seed = getattr(config, "workerinput", {}).get("tensorwell_seed")
        try:
            chosen = mode(
                seed or config.option.tensorwell_seed or 0, config.option.tensorwell_randn
            )
        except tensorwell.Error as cause:
            raise pytest.UsageError(f"--tensorwell: {cause}") from cause
        self._seed, self._randn = chosen.seed, chosen.randn
        self._test = chosen
        self._shared: dict[str, list[Draw]] = {}  # by collector or fixture
        # A suite that turns warnings into errors must still pass.
        config.addinivalue_line("filterwarnings", "default:tensorwell.torch.mode")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:  # noqa: ANN401 (pytest-xdist's class)
        """Gives each worker the seed that `random` drew."""
        node.workerinput["tensorwell_seed"] = str(self._seed)

    def pytest_report_header(self) -> str:
        return f"tensorwell: seed {self._seed}"

    @contextmanager
    def _seeded(self, name: str) -> Iterator[mode]:
        torch.manual_seed(zlib.crc32(name.encode(errors="surrogatepass")))  # PyTorch keeps 32 bits
        with mode(self._seed, self._randn) as active:
            yield active

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        with self._seeded(collector.nodeid) as active:
            report = yield
        self._keep(collector.nodeid, active)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[object]", request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if request.scope == "function":
            return (yield)
        name = f"{request.node.nodeid}::{fixturedef.argname}[{getattr(request, 'param_index', 0)}]"
        test_seed, test_state = torch.initial_seed(), torch.get_rng_state()
        try:
            with self._seeded(name) as active:
                value = yield
        finally:
            torch.manual_seed(test_seed)
            torch.set_rng_state(test_state)
        self._keep(fixturedef.argname, active)
        return value

    def _keep(self, owner: str, active: mode) -> None:
        self._shared[owner] = list(active.draws)[-LISTED_DRAWS:]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with self._seeded(item.nodeid) as self._test:
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.failed:
            owners = [node.nodeid for node in item.listchain()] + getattr(item, "fixturenames", [])
            draws = [draw for owner in owners for draw in self._shared.get(owner, [])]
            draws += self._test.draws
            if draws:
                report.sections.append(("Tensorwell inputs", self._listing(draws)))
        return report

    def _listing(self, draws: list[Draw]) -> str:
        lines = [f"Only the last {LISTED_DRAWS} are listed."] if len(draws) > LISTED_DRAWS else []
        for draw in draws[-LISTED_DRAWS:]:
            source = linecache.getline(draw.file, draw.line).strip()
            lines += [f"{os.path.relpath(draw.file, self._root)}:{draw.line}: {source}"]
            lines += [f"    {draw.url}"]
        return "\n".join(lines)
