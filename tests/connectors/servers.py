"""Real servers on free loopback ports. `.ci/services` installs them."""

import ctypes
import getpass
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


def certificate(folder):
    """Write certificate.pem and key.pem, self-signed for the loopback address."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


class Mosquitto:
    """On loopback, with its default settings unless `start` is given a file and lines for it."""

    def __init__(self):
        self.port = free_port()

    def start(self, file=None, *settings):
        command = [_program("mosquitto", "/usr/sbin"), *(["-c", file] if file else ["-p", str(self.port)])]
        if file:
            listener = [
                f"user {getpass.getuser()}",
                f"listener {self.port} 127.0.0.1",
                "allow_anonymous true",
            ]
            file.write_text("\n".join([*listener, *settings, ""]))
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
    """librdkafka's mock cluster. The Python client doesn't offer its faults, so this calls the library."""

    def __init__(self):
        import confluent_kafka

        package = confluent_kafka.__path__[0]
        (library,) = glob.glob(f"{package}.libs/librdkafka*") + glob.glob(f"{package}/.dylibs/librdkafka*")
        self._library = ctypes.CDLL(library)
        settings = self._call("conf_new")
        self._call("conf_set", settings, b"log_level", b"3", None, ctypes.c_size_t(0))
        self._owner = self._call("new", 0, settings, None, ctypes.c_size_t(0))
        self._cluster = self._call("mock_cluster_new", self._owner, 1)
        self.brokers = ctypes.string_at(self._call("mock_cluster_bootstraps", self._cluster)).decode()
        self._producer = confluent_kafka.Producer({"bootstrap.servers": self.brokers, "log_level": 2})

    def _call(self, name, *arguments):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def publish(self, partition, payloads, topic="orders", **options):
        for payload in payloads:
            value = payload if isinstance(payload, bytes | None) else json.dumps(payload)
            self._producer.produce(topic, value, partition=partition, **options)
        assert self._producer.flush(30) == 0

    def freeze(self):
        self._call("mock_broker_set_rtt", self._cluster, 1, 3_600_000)

    def refuse(self, request, error, times=100):
        """Answer the next requests of a kind, given by its number in Kafka's protocol, with an error."""
        errors = (ctypes.c_int * times)(*[error] * times)
        self._call("mock_push_request_errors_array", self._cluster, request, ctypes.c_size_t(times), errors)

    def stop(self):
        if self._producer is not None:
            self._producer = None
            self._call("mock_cluster_destroy", self._cluster)
            self._call("destroy", self._owner)
