import threading

import httpx
import pytest

from streamefs.service.dashboard import Dashboard
from tests.reports.browser import browser, page, problems

__all__ = ["browser", "page", "problems"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


# Set up first, so that it stops last: a page that is still open would ask a stopped server.
@pytest.fixture(autouse=True)
def serve(folder):
    """Start a dashboard on a free loopback port, and give a client for it."""
    started = []

    def start(**options):
        dashboard = Dashboard(folder, **options)
        thread = threading.Thread(target=dashboard.run)
        thread.start()
        headers = {"X-Requested-With": "test"}
        client = httpx.Client(base_url=dashboard.url, headers=headers, trust_env=False, timeout=120)
        started.append((dashboard, thread, client))
        return client

    yield start
    for dashboard, thread, client in started:
        client.close()
        dashboard.stop()
        thread.join()


@pytest.fixture
def client(serve):
    return serve()
