import pytest
from markupsafe import Markup

from streamefs.reports import svg
from tests.reports.browser import browser, page, problems

__all__ = ["browser", "page", "problems"]


@pytest.fixture
def no_plots(monkeypatch):
    """For tests of a page's words, which would spend most of their time on its plots."""
    monkeypatch.setattr(svg, "inline", lambda *arguments: Markup())
