"""Metrics for Prometheus at /metrics, and a health check at /health."""

import json
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Annotated, Any, get_args
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from pydantic import Field

from streamefs.errors import InputError
from streamefs.service import Kind, Message, Sink, Status


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, handler: type[BaseHTTPRequestHandler]) -> None:
        found = socket.getaddrinfo(
            host.strip("[]") or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        # A name such as localhost may have addresses of both families. IPv4 sorts first.
        self.address_family, *_, address = min(found)
        super().__init__(address, handler)  # type: ignore[arg-type]


@dataclass(eq=False)
class PrometheusSink(Sink):
    """Counts the events that it is sent, and reads the rest from the service at each scrape."""

    port: Annotated[int, Field(ge=1, le=65535)] = 9464
    host: str = "127.0.0.1"

    def open(self, status: Callable[[], Status]) -> None:
        self._status = status
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self._events = Counter("streamefs_events", "Events.", ["monitor", "kind"], registry=self._registry)
        # A counter that first appears at 1 has not increased, as far as Prometheus can tell.
        for monitor in status().monitors:
            for kind in get_args(Kind):
                self._events.labels(monitor, kind)
        for kind in ("silent", "resumed"):
            self._events.labels("", kind)
        try:
            self._server = _Server(self.host, self.port, self._handler())
        except OSError as error:
            raise InputError(
                f"The prometheus sink can't listen on {self.host}:{self.port}: {error}."
            ) from None
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def send(self, message: dict[str, Any]) -> None:
        self._events.labels(message["monitor"] or "", message["kind"]).inc()

    def trial(self, alert: Message, resolution: Message) -> str:
        return f"can listen on port {self.port}; it is scraped, so nothing was sent"

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        yield GaugeMetricFamily(
            "streamefs_healthy", "1 if nothing is failing or silent.", not status.problems
        )
        yield CounterMetricFamily("streamefs_records", "Records read from the source.", status.records)
        yield CounterMetricFamily("streamefs_dead_letters", "Records that were refused.", status.dead_letters)
        moments = {
            "record": status.last_record,
            "checkpoint": status.last_checkpoint,
            "heartbeat": status.heartbeat,
        }
        for name, moment in moments.items():
            if moment is not None:
                yield GaugeMetricFamily(
                    f"streamefs_last_{name}_timestamp_seconds", f"The last {name}.", moment
                )
        places = [
            (None, "silent"),
            *((name, kind) for name in status.monitors for kind in ("spike", "silent")),
        ]
        incidents = (
            ([name or "", kind], status.open_incidents.get((name, kind), 0)) for name, kind in places
        )
        yield _gauges("open_incidents", "Incidents that are open.", ["monitor", "kind"], incidents)
        waiting = (([sink], count) for sink, count in status.waiting.items())
        yield _gauges("outbox_messages", "Messages that wait for a sink.", ["sink"], waiting)
        yield _gauges(
            "incident_excess",
            "What an open incident has cost so far, in each of its metrics.",
            ["monitor", "key", "incident", "metric"],
            _costs(status),
        )
        # A snapshot of all keys comes only with an incident, and would count their records twice.
        latest = [
            ([monitor, key or ""], snapshot)
            for (monitor, key), snapshot in status.latest.items()
            if not snapshot.get("all_keys")
        ]
        for name, meaning, measure in _OF_A_SNAPSHOT:
            values = ((labels, measure(snapshot)) for labels, snapshot in latest)
            yield _gauges(name, meaning, ["monitor", "key"], values)

    def _answer(self, path: str, accept: str) -> tuple[int, str, bytes]:
        if path == "/metrics":
            encode, content_type = choose_encoder(accept)
            return 200, content_type, encode(self._registry)
        if path in ("/health", "/healthz"):
            status = self._status()
            body = {
                "healthy": not status.problems,
                "problems": status.problems,
                "heartbeat": status.heartbeat,
                "last_record": status.last_record,
            }
            return 503 if status.problems else 200, "application/json", json.dumps(body).encode()
        return 404, "text/plain", b"Try /metrics or /health.\n"

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                code, content_type, body = answer(urlsplit(self.path).path, self.headers.get("Accept", ""))
                self.send_response(code)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: Any) -> None:
                """Scrapes are no news."""

        return Handler


_OF_A_SNAPSHOT: list[tuple[str, str, Callable[[dict[str, Any]], float]]] = [
    ("step", "The last closed step.", lambda snapshot: snapshot["step"]),
    ("window_records", "Records in the window.", lambda snapshot: snapshot["window"]["records"]),
    ("confirmed_rules", "Confirmed rules.", lambda s: sum(r["status"] == "confirmed" for r in s["rules"])),
]


def _costs(status: Status) -> Iterator[tuple[list[str], float]]:
    for (monitor, key), snapshot in (*status.latest.items(), *status.arrivals.items()):
        for incident in snapshot.get("incidents", ()):
            for part in () if incident["muted"] else incident.get("parts", ()):
                if part["excess"] is not None:
                    yield [monitor, key or "", incident["id"], part["metric"]], part["excess"]


def _gauges(name: str, meaning: str, labels: list[str], values: Iterable[tuple[list[str], float]]) -> Metric:
    family = GaugeMetricFamily(f"streamefs_{name}", meaning, labels=labels)
    for label_values, value in values:
        family.add_metric(label_values, value)
    return family
