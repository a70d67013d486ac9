import pytest


@pytest.fixture(scope="module")
def spark(request, tmp_path_factory):
    """A session on this machine alone. A module may name its own `MASTER`."""
    from tests.spark.running import session

    master = getattr(request.module, "MASTER", "local[2]")
    with session(master, tmp_path_factory.mktemp("spark")) as started:
        yield started
