"""The gauges that name a node, so that an alert can. Only a node in trouble, or one that was lately fenced, has any.

Trouble can strike a whole cluster, so each gauge names only its worst few nodes. The gauges in `metrics.py` count all.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily

from fencing.api import keys, times
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.controller.core.planned import stuck
from fencing.controller.core.runtime.context import ReconcileContext

NODES_NAMED = 20
FENCED_SHOWN_FOR = 86400.0


class Finding(NamedTuple):
    node: str
    kind: str = ""  # the value of its gauge's second label
    value: float = 1.0


class Findings:
    """Everything that is amiss at the wall time `now`, node by node."""

    def __init__(self, ctx: ReconcileContext, now: float) -> None:
        cache, self._now = ctx.cache, now
        fences, editions = cache.all(NodeFence).values(), {device.edition for device in cache.devices.values()}
        lives = {name: life for name, life in cache.all(NodeLifecycle).items() if name in cache.nodes}
        self.in_phase = [
            Finding(fence.spec.node_name, fence.status.phase, self._age(_entered_phase(fence)))
            for fence in cache.unfinished.values()
            if not fence.holds(keys.LEFT_OFF)
        ]
        self.left_off = [
            Finding(fence.spec.node_name, _why_left_off(fence))
            for fence in cache.unfinished.values()
            if fence.holds(keys.LEFT_OFF)
        ]
        self.void = [
            Finding(fence.spec.node_name)
            for fence in fences
            if fence.holds(keys.PROOF_VOID) and not (fence.finished and editions.isdisjoint(fence.status.distrusted))
        ]
        self.fenced = [
            Finding(fence.spec.node_name, fence.spec.source, proved)
            for fence in fences
            if fence.status.proof and (proved := times.parse(fence.status.proof.time) or 0.0) > now - FENCED_SHOWN_FOR
        ]
        self.held = [Finding(name, reason) for name, reason in ctx.memory.held.items()]
        self.unfenceable = [
            Finding(name)
            for name, life in lives.items()
            if (health := ctx.memory.health.get(name)) and health.policy.name and not health.pause
            if life.condition(keys.FENCEABLE) and not (cache.nodes[name].excluded or life.holds(keys.FENCEABLE))
        ]
        self.failing = [
            Finding(problem.node, device.name)
            for device in cache.devices.values()
            if device.status.observed_generation == device.metadata.generation
            for problem in device.status.problems
        ]
        self.draining = [
            Finding(name, value=self._age(life.status.drain.began))
            for name, life in lives.items()
            if life.status.drain and not life.holds(keys.DRAINED)
        ]
        self.retiring = [
            Finding(name, value=self._age(life.status.retiring_since))
            for name, life in lives.items()
            if life.status.retiring_since
        ]
        self.stuck = [Finding(*each) for each in stuck.nodes(ctx, now)]

    def _age(self, stamp: str | None) -> float:
        return max(0.0, self._now - (times.parse(stamp) or self._now))


def _entered_phase(fence: NodeFence) -> str | None:
    entered = fence.step(fence.status.phase)
    return entered.time if entered else fence.metadata.creation_timestamp


def _why_left_off(fence: NodeFence) -> str:
    if fence.status.repeat_limit:
        return "RepeatLimit"
    return "PowerOff" if fence.status.action == "PowerOff" else "FoundOff"


def gauges(found: Findings) -> Iterator[GaugeMetricFamily]:
    yield _gauge("fencing_node_fenced_timestamp_seconds", "When it was last proved stopped.", found.fenced, "source")
    yield _gauge("fencing_node_phase_seconds", "How long its fence has been in its phase.", found.in_phase, "phase")
    yield _gauge("fencing_node_held", "1 while its fence is due, and held back by a limit.", found.held, "reason")
    yield _gauge("fencing_node_left_off", "1 while it stays out until an admin acts.", found.left_off, "reason")
    yield _gauge("fencing_node_proof_void", "1 while it has a void proof.", found.void)
    yield _gauge("fencing_node_unfenceable", "1 while it has no working device or watchdog.", found.unfenceable)
    yield _gauge("fencing_node_device_failing", "1 while this device fails its check for it.", found.failing, "device")
    yield _gauge("fencing_node_drain_seconds", "The age of its unfinished drain.", found.draining)
    yield _gauge("fencing_node_retirement_seconds", "The age of its retirement.", found.retiring)
    yield _gauge("fencing_node_roll_stuck", "1 while it holds up a roll.", found.stuck, "reason")


def _gauge(name: str, meaning: str, findings: list[Finding], label: str = "") -> GaugeMetricFamily:
    """Each phase, reason or source has places of its own, so a harmless one never hides one that an alert selects."""
    family = GaugeMetricFamily(name, meaning, labels=["node", label] if label else ["node"])
    named: set[tuple[str, str]] = set()
    taken: Counter[str] = Counter()
    # Equal values go by name, so that the same nodes are named from one scrape to the next.
    for node, kind, value in sorted(findings, key=lambda each: (-each.value, each)):
        group = "" if label == "device" else kind
        if taken[group] < NODES_NAMED and (node, kind) not in named:
            named.add((node, kind))
            taken[group] += 1
            family.add_metric([node, kind] if label else [node], value)
    return family
