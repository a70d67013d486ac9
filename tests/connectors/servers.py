"""Real servers on free loopback ports. `.ci/services` installs them."""

import glob
import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.service.harness import free_port, wait_for


def _program(name, *places):
    found = shutil.which(name, path=os.pathsep.join([*places, os.environ["PATH"]]))
    return found or pytest.fail(f"{name} is not installed; run .ci/services")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    """With its default settings: no configuration file, so loopback only."""

    def __init__(self):
        self.port = free_port()

    def start(self):
        command = [_program("mosquitto", "/usr/sbin"), "-p", str(self.port)]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_for(lambda: _listens(self.port))

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def publish(self, payloads, topic="orders", **options):
        from paho.mqtt import publish

        texts = [payload if isinstance(payload, bytes) else json.dumps(payload) for payload in payloads]
        messages = [{"topic": topic, "payload": text, "qos": 1} | options for text in texts]
        publish.multiple(messages, hostname="127.0.0.1", port=self.port)


class Postgres:
    def __init__(self):
        self._port = free_port()
        self.url = f"postgresql://tester@127.0.0.1:{self._port}/postgres"
        self._folder = Path(tempfile.mkdtemp(prefix="streamefs-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._call(
            "initdb", "--username=tester", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale"
        )

    def _call(self, name, *arguments):
        command = [_program(name, *glob.glob("/usr/lib/postgresql/*/bin")), "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder} -c fsync=off"
        self._call("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self):
        self._call("pg_ctl", "-w", "-m", "fast", "stop")

    def remove(self):
        shutil.rmtree(self._folder)

    @contextmanager
    def connect(self):
        import psycopg

        with psycopg.connect(self.url) as connection:
            yield connection


class MariaDb:
    """On Berlin time, with no accounts."""

    def __init__(self):
        self._port = free_port()
        self.url = f"mysql+pymysql://tester@127.0.0.1:{self._port}/shop"
        self._folder = Path(tempfile.mkdtemp(prefix="streamefs-mariadb-"))
        (self._folder / "shop").mkdir()

    def start(self):
        command = [_program("mariadbd", "/usr/sbin"), "--no-defaults", f"--datadir={self._folder}"]
        command += ["--bind-address=127.0.0.1", f"--port={self._port}", f"--socket={self._folder}/socket"]
        command += ["--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0", "--innodb-log-file-size=8M"]
        command += ["--character-set-server=utf8mb4", *["--user=root"] * (os.geteuid() == 0)]
        environment = os.environ | {"TZ": "Europe/Berlin"}
        self.process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
        wait_for(lambda: _listens(self._port))

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def remove(self):
        shutil.rmtree(self._folder)


class Kafka:
    """librdkafka's mock cluster, which lives as long as the producer that asked for it."""

    def __init__(self):
        from confluent_kafka import Producer

        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
        (broker,) = self._producer.list_topics(timeout=10).brokers.values()
        self.brokers = f"{broker.host}:{broker.port}"

    def publish(self, partition, payloads, topic="orders"):
        for payload in payloads:
            value = payload if isinstance(payload, bytes | None) else json.dumps(payload)
            self._producer.produce(topic, value, partition=partition)
        assert self._producer.flush(30) == 0

    def stop(self):
        self._producer = None
