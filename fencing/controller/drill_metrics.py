"""The gauges that say how lately drills have proven the cluster's devices and watchdogs."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from fencing.api import times
from fencing.api.planned_power import DrillResult
from fencing.controller.core.policy import intent
from fencing.controller.core.runtime.context import ReconcileContext

_PATHS, _RESULTS = ("device", "watchdog"), ("passed", "failed", "never")


def gauges(ctx: ReconcileContext, now: float) -> Iterator[GaugeMetricFamily]:
    counts = {(path, result): 0 for path in _PATHS for result in _RESULTS}
    oldest = dict.fromkeys(_PATHS, 0.0)
    for each in _results(ctx):
        path, proven = "device" if each.device else "watchdog", times.parse(each.proven)
        counts[path, "failed" if each.failure else "passed" if proven else "never"] += 1
        oldest[path] = max(oldest[path], now - (proven or now))
    ages = GaugeMetricFamily("fencing_oldest_drill_seconds", "The age of the oldest proof by a drill.", labels=["path"])
    for path, age in oldest.items():
        ages.add_metric([path], age)
    paths = GaugeMetricFamily(
        "fencing_drilled_paths", "Each node's devices and watchdog, by their last drill.", labels=["path", "result"]
    )
    for labels, count in counts.items():
        paths.add_metric(labels, count)
    yield from (ages, paths)


def _results(ctx: ReconcileContext) -> Iterator[DrillResult]:
    for node in ctx.cache.nodes.values():
        life = intent.lifecycle_of(ctx, node)
        stored = {each.device: each for each in life.status.drills} if life else {}
        for device in ctx.cache.devices_of(node.name):
            yield stored.get(device.name) or DrillResult(device.name)
        if "" in stored or ctx.cache.agent_lease(node.name):
            yield stored.get("") or DrillResult()
