"""Who is unhealthy, since when, and whether that makes a storm.

It is decided before anything else, so nodes that fail together are all counted before the first can be fenced.
A healthy node's heartbeat does not wake it: its timer comes, finds the newer heartbeat, and is set again.
"""

from fencing.api import keys
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.api.policy import ConditionTrigger, FencingPolicy, policy_for
from fencing.controller.core import marks
from fencing.controller.core.events import Quiet
from fencing.controller.core.memory import Chart
from fencing.controller.core.steps import Announce
from fencing.controller.core.view import Reconciler, View, every_node, its_name, its_node

LIMITS = "limits"
"""The topic that is notified when a limit may have lifted."""


def take_census(view: View, name: str) -> None:
    charts, node = view.memory.charts, view.world.nodes.get(name)
    chart = charts.get(name)
    before = (chart.policy, chart.unhealthy, chart.domain) if chart else None
    if node is None:
        charts.pop(name, None)
        after = None
    else:
        if chart is None or chart.uid != node.uid:
            chart = charts[name] = _open_chart(view, node)
        _examine(view, node, chart)
        after = (chart.policy, chart.unhealthy, chart.domain)
    if not (before and after and before[0] is after[0] and before[1:] == after[1:]):
        _recount(view, before, after)
        view.wake("fence", name)
        view.wake("check", name)
    elif after[1] or view.world.active_fence(name):
        view.wake("fence", name)


def _open_chart(view: View, node: Node) -> Chart:
    policy = policy_for(node, view.world.policies.values())
    chart = Chart(node.uid, policy, node.boot_id, boot_seen=view.now, restarted=view.now)
    # A node that an earlier leader found unwell stays so until we hear from it.
    unheard = view.now - view.pulse(node.name).seen >= seconds(policy.spec.triggers.heartbeat_late)
    if unheard and node.holds(keys.TRIAGED) and _has_lease(view, node):
        chart.late_at = view.now
    return chart


def _has_lease(view: View, node: Node) -> bool:
    return f"{keys.KUBELET_LEASES}/{node.name}" in view.world.leases


def _examine(view: View, node: Node, chart: Chart) -> None:
    name = node.name
    chart.policy = policy_for(node, view.world.policies.values())
    spec = chart.policy.spec
    if chart.boot_id != node.boot_id:
        chart.boot_id, chart.quiet = node.boot_id, None
        chart.boot_seen = chart.restarted = view.now
    chart.was_ready = chart.was_ready or node.holds(keys.READY)

    if chart.late_at is not None and view.pulse(name).seen >= chart.late_at:
        chart.late_at = None
    due = max(view.silent_since(name), chart.boot_seen) + seconds(spec.triggers.heartbeat_late)
    if chart.late_at is None and _has_lease(view, node) and view.seen_through(due):
        chart.late_at = view.now

    # By type, so that a condition that moves from one bad value to another keeps its start.
    bad = bad_conditions(node, chart)
    if bad or chart.bad_since:
        chart.bad_since = {trigger.type: chart.bad_since.get(trigger.type, view.now) for trigger in bad}

    fence = view.world.active_fence(name)
    requested = fence.spec.source != "Retirement" if fence else marks.request_on(node) is not None
    silent = quiet_of(view, node, chart) or (chart.quiet and chart.quiet.kernel_silent and _stands(view, node, chart))
    chart.unhealthy = bool(requested or bad or chart.late_at is not None or silent)
    key = spec.limits.topology_key
    chart.domain = node.metadata.labels.get(key, f"/{name}") if key else ""


def bad_conditions(node: Node, chart: Chart) -> list[ConditionTrigger]:
    return [
        trigger
        for trigger in chart.policy.spec.triggers.conditions
        if (condition := node.condition(trigger.type)) and condition.status.lower() == trigger.status.lower()
    ]


def quiet_of(view: View, node: Node, chart: Chart) -> Quiet | None:
    """The witnesses' report that the machine is quiet, if nothing speaks against it."""
    quiet = _stands(view, node, chart)
    return None if quiet and quiet.needs_late_heartbeat and chart.late_at is None else quiet


def _stands(view: View, node: Node, chart: Chart) -> Quiet | None:
    quiet = chart.quiet
    return quiet if quiet and quiet.boot_id == node.boot_id and view.pulse(node.name).seen <= quiet.through else None


_Count = tuple[FencingPolicy, bool, str] | None


def _recount(view: View, before: _Count, after: _Count) -> None:
    tallies = view.memory.tallies
    for entry, sign in ((before, -1), (after, 1)):
        if entry:
            policy, unhealthy, domain = entry
            tally = tallies[policy.name]
            tally.nodes += sign
            if unhealthy:
                tally.unhealthy += sign
                tally.domains[domain] += sign
                if not tally.domains[domain]:
                    del tally.domains[domain]
    for entry in (before, after):
        if entry:
            _judge_storm(view, view.world.policies.get(entry[0].name, entry[0]))


def _judge_storm(view: View, policy: FencingPolicy) -> None:
    tally, limits = view.memory.tallies[policy.name], policy.spec.limits
    if limits.topology_key:
        too_many = len(tally.domains) > limits.max_unhealthy_domains
    else:
        too_many = tally.unhealthy > limits.tolerated(tally.nodes)
    storm = too_many and tally.unhealthy > 1
    if storm != tally.storm:
        tally.storm = storm
        view.notify(LIMITS)
        if not storm:
            tally.storm_ended = view.now
        if policy.name and view.memory.began < view.now:
            count = f"{tally.unhealthy} of the {tally.nodes} nodes of policy {policy.name} are unhealthy"
            news = ("Storm", f"{count}, so it holds back.") if storm else ("StormOver", f"{count}. Waits start again.")
            view.also(Announce((policy,), *news, warning=storm))
    view.wake("policy", policy.name)


RECONCILER = Reconciler("census", take_census, {Node: its_name, NodeFence: its_node, FencingPolicy: every_node})
