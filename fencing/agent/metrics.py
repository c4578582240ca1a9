"""The agent's /metrics, /healthz and /readyz. They only read, on a thread of their own."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fencing.agent.process import clock
from fencing.agent.shell import Shell

_CLIENTS = 4


class _Figures(Collector):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def collect(self) -> Iterator[Metric]:
        shell, agent = self._shell, self._shell.agent
        witnesses, answering = agent.witnesses
        proof = max(0.0, agent.order.until - clock())
        yield GaugeMetricFamily("fencing_agent_armed", "Whether the watchdog is armed.", agent.armed)
        yield GaugeMetricFamily("fencing_agent_revoked", "Whether this boot is known to be revoked.", agent.revoked)
        yield GaugeMetricFamily("fencing_agent_proof_remaining_seconds", "How long the newest proof lasts.", proof)
        yield GaugeMetricFamily("fencing_agent_witnesses", "Witnesses that the Lease names.", witnesses)
        yield GaugeMetricFamily("fencing_agent_witnesses_answering", "Those of them that answer.", answering)
        yield CounterMetricFamily("fencing_agent_feeds_total", "Feeds of the watchdog.", shell.feeder.feeds)
        requests = CounterMetricFamily(
            "fencing_agent_api_requests_total", "Requests to the API server.", labels=["verb", "outcome"]
        )
        for labels, count in list(shell.requests.items()):
            requests.add_metric(labels, count)
        yield requests
        rejected = CounterMetricFamily(
            "fencing_agent_messages_rejected_total", "Witness messages that changed nothing.", labels=["reason"]
        )
        for reason, count in list(shell.rejected.items()):
            rejected.add_metric([reason], count)
        yield rejected


def serve(listener: socket.socket, shell: Shell) -> None:
    registry = CollectorRegistry()
    registry.register(_Figures(shell))
    ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = 2

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            checks = {"/healthz": shell.healthy, "/readyz": shell.healthy and shell.agent.has_read}
            if path == "/metrics":
                self._reply(200, generate_latest(registry), CONTENT_TYPE_LATEST)
            elif path in checks:
                self._reply(*((200, b"ok\n") if checks[path] else (503, b"not ok\n")))
            else:
                self._reply(404, b"not found\n")

        def _reply(self, code: int, body: bytes, content_type: str = "text/plain") -> None:
            self.send_response(code)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    def answer() -> None:
        while True:
            with contextlib.suppress(OSError):
                connection, source = listener.accept()
                with connection:
                    Handler(connection, source, None)  # type: ignore[arg-type]

    # A fixed number of threads, so that no crowd of clients can grow the agent.
    for _ in range(_CLIENTS):
        threading.Thread(target=answer, name="metrics", daemon=True).start()
