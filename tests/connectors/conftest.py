import pytest

from tests.connectors.servers import Kafka, Mosquitto


@pytest.fixture
def mosquitto():
    server = Mosquitto()
    server.start()
    yield server
    server.stop()


@pytest.fixture
def kafka():
    cluster = Kafka()
    yield cluster
    cluster.stop()
