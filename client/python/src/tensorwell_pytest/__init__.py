"""The options of Tensorwell's pytest plugin. Every run of pytest imports this module, so it stands
outside the package `tensorwell`, and imports nothing more until an option asks for it."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tensorwell", "the same random PyTorch tensors on every machine")
    group.addoption(
        "--tensorwell",
        action="store_true",
        help="give PyTorch's random calls Tensorwell's values, seeded from each test's id",
    )
    group.addoption(
        "--tensorwell-seed",
        metavar="N",
        help="draw other values throughout: a number, or random (0). Implies --tensorwell",
    )
    group.addoption(
        "--tensorwell-randn",
        metavar="QUERY",
        help="keys for each torch.randn, as in 'dist=student_t&df=3'. Implies --tensorwell",
    )


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    if options.tensorwell or options.tensorwell_seed or options.tensorwell_randn:
        try:
            from .seeding import Seeding
        except ImportError as cause:
            raise pytest.UsageError(f"--tensorwell needs PyTorch: {cause}") from cause
        config.pluginmanager.register(Seeding(config))
