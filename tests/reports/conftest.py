from tests.reports.browser import browser, page, problems

__all__ = ["browser", "page", "problems"]
