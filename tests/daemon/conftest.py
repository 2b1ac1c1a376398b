import pytest
from browser import Page, start_chromium


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as running:
        yield running


@pytest.fixture
def page(chromium):
    """No test may raise an exception in it, or break its policy."""
    page = Page(chromium)
    yield page
    assert page.complaints() == []
