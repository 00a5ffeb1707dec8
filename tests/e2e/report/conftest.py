import pytest
from browser import Browser
from harness import tool


@pytest.fixture(scope="module")
def chromium():
    with Browser(tool("chromium")) as tab:
        yield tab


@pytest.fixture
def browser(chromium):
    """Fails the test if a page that it opens logs anything, or asks for anything."""
    chromium.problems, chromium.requests, chromium.opened = [], [], []
    yield chromium
    chromium.settle()
    assert chromium.problems == []
    assert [url for url in chromium.requests if url != "data:,"] == chromium.opened
