import pytest

from tests.connectors.servers import Kafka, MariaDb, Mosquitto


@pytest.fixture
def mosquitto():
    server = Mosquitto()
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def mariadb():
    server = MariaDb()
    server.start()
    yield server
    server.stop()
    server.remove()


@pytest.fixture
def kafka():
    cluster = Kafka()
    yield cluster
    cluster.stop()
