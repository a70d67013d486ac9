from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture(scope="session")
def flights():
    return pd.read_csv(ROOT / "streamefs/demo/flights.csv.gz", parse_dates=["time"])


@pytest.fixture(scope="session")
def postgres():
    # Imported here, so that a run without servers doesn't load their clients.
    from tests.connectors.servers import Postgres

    server = Postgres()
    server.start()
    yield server
    server.stop()
    server.remove()


@pytest.fixture(scope="session")
def mariadb():
    from tests.connectors.servers import MariaDb

    server = MariaDb()
    server.start()
    yield server
    server.stop()
    server.remove()
