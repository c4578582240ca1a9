"""Safety rules 7 and 8: the one place where a fence is allowed to act.

The engine decides one task at a time, so checking and claiming cannot race. A claim counts from the moment at which
its write is handed out, since a write whose reply is lost may still have happened.
"""

from fencing.api import keys, times
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.controller.core import lock
from fencing.controller.core.census import LIMITS
from fencing.controller.core.memory import Chart, Hold
from fencing.controller.core.planned import wishes
from fencing.controller.core.sight import LONGEST_GAP
from fencing.controller.core.steps import HandOver
from fencing.controller.core.view import View

_OVERRIDE = "To fence it all the same: fencing node {} --force"


def admit(view: View, node: Node, chart: Chart, fence: NodeFence | None, *, harmless: bool) -> Hold | None:
    """What holds the node's fence back, if anything. A harmless fence cuts no power: the machine is off already."""
    hold = None
    if not (fence and fence.spec.force):
        asked_by_medik8s = fence is not None and fence.spec.source == "NodeHealthCheck"
        hold = lock.held_by_another(view, node.name, honour_medik8s=not asked_by_medik8s)
        hold = hold or wishes.holds_fence(view, node, chart, fence)
        if hold is None and not harmless:
            hold = _too_many(view, node, chart, fence)
        hold = hold and Hold(hold.reason, f"{hold.message} {_OVERRIDE.format(node.name)}")
    # With no fence yet there is nothing for a successor to take up, so the fence is opened first.
    hold = hold or (_own_node(view, node) if fence else None)
    chart.held = hold.reason if hold else ""
    return hold


def may_cut(view: View, node: Node, fence: NodeFence) -> Hold | None:
    """What must hold before every command, since a fence that has acted may go on trying for a long time.

    A fence that was admitted as harmless meets the limits here, should one of its devices read On after all.
    """
    if (hold := _own_node(view, node)) or fence.spec.force:
        return hold
    if fence.status.commands or fence.status.watchdog:
        return _quorum(view, node)
    hold = _too_many(view, node, view.memory.charts[node.name], fence)
    return hold and Hold(hold.reason, f"{hold.message} {_OVERRIDE.format(node.name)}")


def _too_many(view: View, node: Node, chart: Chart, fence: NodeFence | None) -> Hold | None:
    view.wait_for(LIMITS)
    return (
        _storm(view, chart)
        or _control_plane_turn(view, node)
        or _quorum(view, node)
        or _concurrency(view, node, chart, fence)
    )


def claim(view: View, fence: NodeFence) -> None:
    view.memory.claims[fence.uid] = fence.metadata.resource_version


def claim_on_its_way(view: View, fence: NodeFence) -> bool:
    return view.memory.claims.get(fence.uid) == fence.metadata.resource_version


def _may_be_claiming(view: View, fence: NodeFence) -> bool:
    return view.memory.inherited.get(fence.uid) == fence.metadata.resource_version or claim_on_its_way(view, fence)


def _claimed(view: View, fence: NodeFence) -> bool:
    return fence.status.phase != "Pending" or _may_be_claiming(view, fence)


def _may_have_cut(view: View, fence: NodeFence) -> bool:
    status = fence.status
    return bool(status.commands or status.watchdog) or (status.phase == "Fencing" and _may_be_claiming(view, fence))


def _others(view: View, node: Node) -> list[NodeFence]:
    fences = view.world.unfinished.values()
    return [fence for fence in fences if fence.spec.node_name != node.name and _claimed(view, fence)]


def _own_node(view: View, node: Node) -> Hold | None:
    if node.name != view.settings.node_name:
        return None
    view.also(HandOver())
    view.after(view.now + 1.0)
    return Hold(
        "OwnNode",
        f"The leader runs on {node.name}, and waits for a controller on another node to take over. "
        "Start one, if there is none.",
    )


def _storm(view: View, chart: Chart) -> Hold | None:
    if not view.memory.tallies[chart.policy.name].storm:
        return None
    limits = chart.policy.spec.limits
    nodes = f"the nodes of policy {chart.policy.name}" if chart.policy.name else "the nodes that have no policy"
    extent = (
        f"Failures among {nodes} span more than {limits.max_unhealthy_domains} of {limits.topology_key}"
        if limits.topology_key
        else f"More than {limits.max_unhealthy} of {nodes} are unhealthy"
    )
    return Hold("Storm", f"{extent}, which is a storm. It waits until enough of them recover, or it is found off.")


def _control_plane_turn(view: View, node: Node) -> Hold | None:
    members = view.world.control_plane
    if node.name in members:
        for other in _others(view, node):
            if other.spec.node_name in members and not other.holds(keys.LEFT_OFF):
                return Hold("Quorum", f"One control-plane node is fenced at a time, and {other.spec.node_name} is.")
    return None


def _quorum(view: View, node: Node) -> Hold | None:
    members = view.world.control_plane
    if node.name not in members:
        return None
    fenced = {other.spec.node_name for other in _others(view, node)}
    ready = sum(_surely_ready(view, name) for name in members - fenced - {node.name})
    if 2 * ready > len(members):
        return None
    view.after(view.now + 1.0)
    return Hold(
        "Quorum",
        f"Only {ready} of the {len(members)} control-plane nodes would stay Ready, which is no majority. "
        "It waits until more of them are.",
    )


def _surely_ready(view: View, name: str) -> bool:
    chart, pulse = view.memory.charts.get(name), view.pulse(name)
    if chart is None or chart.late_at is not None or chart.quiet or not view.world.nodes[name].holds(keys.READY):
        return False
    # A heartbeat that a watch delivers as it catches up may be of any age.
    heard = min(pulse.seen, pulse.stored_after + LONGEST_GAP)
    return view.sight.live(view.now) and view.now - heard < seconds(chart.policy.spec.triggers.heartbeat_late)


def _concurrency(view: View, node: Node, chart: Chart, fence: NodeFence | None) -> Hold | None:
    limit = chart.policy.spec.limits.max_concurrent
    if (fence and fence.status.all_levels_failed) or len(view.world.unfinished) < limit:
        return None
    # One that is past Pending may have got there as harmless, so it still yields to those that have cut.
    placed = fence is not None and fence.status.phase != "Pending"
    charts = view.memory.charts
    places = sum(
        other.status.phase != "Released"
        and not other.status.all_levels_failed
        and (not placed or _may_have_cut(view, other))
        and (theirs.policy.name if (theirs := charts.get(other.spec.node_name)) else other.status.policy)
        == chart.policy.name
        for other in _others(view, node)
    )
    if places < limit:
        return None
    return Hold("Concurrency", f"maxConcurrent is {limit}, and it waits for one of those fences to release its node.")


def is_last_allowed(view: View, node: Node, chart: Chart) -> bool:
    """Whether one more fence reaches maxFencesPerNode, so that a node that cannot recover is not rebooted for ever."""
    limit = chart.policy.spec.limits.max_fences_per_node
    since = view.wall - seconds(limit.within)
    starts = (fence.step("Fencing") for fence in view.world.fences_of(node.name) if fence.finished and fence.acted)
    return 1 + sum((times.parse(start.time) or 0) >= since for start in starts if start) >= limit.count
