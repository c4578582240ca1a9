"""The agent's /metrics, /healthz and /readyz. They only read, on a thread of their own."""

import socket
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fencing import serving
from fencing.agent.process import clock
from fencing.agent.shell import Shell


class _Figures(Collector):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def collect(self) -> Iterator[Metric]:
        shell, agent = self._shell, self._shell.agent
        witnesses, answering = agent.witnesses
        proof = max(0.0, agent.order.until - clock())
        info = GaugeMetricFamily("fencing_agent_info", "Always 1. It names the agent's node.", labels=["node"])
        info.add_metric([agent.identity.node], 1)
        yield info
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
    probes = {"/healthz": lambda: shell.healthy, "/readyz": lambda: shell.healthy and shell.agent.has_read}
    serving.serve(listener, registry, probes)
