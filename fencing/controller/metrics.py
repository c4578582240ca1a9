"""The controller's metrics. Their number does not grow with the cluster. `node_metrics.py` has those that name a node.

Counters are counted as things happen. The cluster's gauges are read at each scrape, and only the leader has them.
"""

import threading
import time
from collections import Counter as Tally
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fencing.api import waits
from fencing.api.witness_seal import REASONS
from fencing.controller import drill_metrics, node_metrics
from fencing.controller.core.engine import Engine
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.node_metrics import Findings

_PHASES = ("Pending", "Fencing", "Fenced", "Released")
_HOLDS = (*waits.SKIPPED_BY_FORCE, "OwnNode")
_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)


class Metrics(Collector):
    """`lock` is held by whoever uses the engine."""

    def __init__(self, engine: Engine, lock: threading.Lock) -> None:
        self._engine, self._lock = engine, lock
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.steps = Counter("fencing_steps", "Steps taken, by the reason of their Event.", ["step"], registry=registry)
        self.power = Counter(
            "fencing_power_operations", "Reads and switches of devices.", ["operation", "result"], registry=registry
        )
        self.api_errors = Counter(
            "fencing_api_errors", "Failed requests, by HTTP status. 0 is no reply.", ["code"], registry=registry
        )
        self.rejected = Counter(
            "fencing_witness_messages_rejected", "Datagrams that changed nothing.", ["reason"], registry=registry
        )
        for reason in REASONS:
            self.rejected.labels(reason)
        self.crashes = Counter("fencing_internal_errors", "Decisions and steps that raised.", registry=registry)
        self.release = Histogram(
            "fencing_release_seconds", "From a fence's request to its release.", buckets=_BUCKETS, registry=registry
        )
        self.blind = Gauge("fencing_blind", "1 while this controller cannot see the cluster.", registry=registry)
        self.other_install = Gauge(
            "fencing_other_install", "1 while it does nothing, since an older install acts.", registry=registry
        )
        registry.register(self)

    def collect(self) -> list[GaugeMetricFamily]:
        with self._lock:
            ctx, live = self._engine.ctx, self._engine.freshness.live(time.monotonic())
            return [
                _gauge("fencing_leader", "1 if this controller leads.", ctx is not None),
                _gauge("fencing_watch_live", "1 if the leader knows that its watch is live.", bool(ctx and live)),
                *(_of_the_leader(ctx) if ctx else ()),
            ]


def _gauge(name: str, meaning: str, value: float | Mapping[str, float], label: str = "") -> GaugeMetricFamily:
    if not isinstance(value, Mapping):
        return GaugeMetricFamily(name, meaning, float(value))
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, each in value.items():
        family.add_metric([key], float(each))
    return family


def _of_the_leader(ctx: ReconcileContext) -> list[GaugeMetricFamily]:
    found = Findings(ctx, time.time())
    return [
        *_fences(ctx, found),
        *_nodes(ctx, found),
        *_planned_work(found),
        *node_metrics.gauges(found),
        *drill_metrics.gauges(ctx, time.time()),
    ]


def _fences(ctx: ReconcileContext, found: Findings) -> Iterator[GaugeMetricFamily]:
    active = dict.fromkeys(_PHASES, 0) | Tally(str(fence.status.phase) for fence in ctx.cache.unfinished.values())
    oldest = {phase: max((x.value for x in found.in_phase if x.kind == phase), default=0.0) for phase in _PHASES}
    left_off = dict.fromkeys(("RepeatLimit", "PowerOff", "FoundOff"), 0) | Tally(each.kind for each in found.left_off)
    void = len(found.void)
    yield _gauge("fencing_active_fences", "Fences that have not ended.", active, "phase")
    yield _gauge("fencing_oldest_fence_seconds", "The longest stay in a phase, LeftOff aside.", oldest, "phase")
    yield _gauge("fencing_nodes_left_off", "Nodes that stay out until an admin acts.", left_off, "reason")
    yield _gauge("fencing_void_proofs", "Void proofs whose fence is active, or whose device is unchanged.", void)


def _planned_work(found: Findings) -> Iterator[GaugeMetricFamily]:
    drains, retirements = found.draining, found.retiring
    for name, meaning, ages in (
        ("fencing_oldest_drain_seconds", "The age of the oldest drain that has not finished.", drains),
        ("fencing_oldest_retirement_seconds", "The age of the oldest retirement, whatever holds it up.", retirements),
    ):
        yield _gauge(name, meaning, max((each.value for each in ages), default=0.0))


def _nodes(ctx: ReconcileContext, found: Findings) -> Iterator[GaugeMetricFamily]:
    cache, memory = ctx.cache, ctx.memory
    policy_health = {name: tally for name, tally in memory.policy_health.items() if name in cache.policies}
    for name, meaning, field in (
        ("fencing_nodes", "Nodes that a policy covers.", "nodes"),
        ("fencing_unhealthy_nodes", "Unhealthy nodes that a policy covers.", "unhealthy"),
        ("fencing_storm", "1 while a storm holds a policy back.", "storm"),
    ):
        yield _gauge(
            name, meaning, {policy: getattr(tally, field) for policy, tally in policy_health.items()}, "policy"
        )
    held = dict.fromkeys(_HOLDS, 0) | Tally(memory.held.values())
    yield _gauge("fencing_held_nodes", "Nodes whose fence is due, and held back by a limit.", held, "reason")
    paused = sum(health.pause is not None for health in memory.health.values())
    yield _gauge("fencing_paused_nodes", "Nodes whose automatic fencing a FencingPause holds back.", paused)
    unfenceable = len(found.unfenceable)
    yield _gauge("fencing_unfenceable_nodes", "Nodes of a policy with no working device or watchdog.", unfenceable)
    states = dict.fromkeys(("ready", "failing", "unchecked"), 0)
    for device in cache.devices.values():
        checked = device.status.observed_generation == device.metadata.generation
        states["unchecked" if not checked else "failing" if device.status.failing else "ready"] += 1
    yield _gauge("fencing_devices", "FenceDevices, by the result of their last check.", states, "state")
