"""A FencingPause's status: whether it is active, and whether every agent of its nodes has disarmed.

`Disarmed` tells an admin that the API server may go. So it rests on each agent's own record, in a Lease that also
holds our order not to arm: every write to that Lease is a compare-and-swap, so no arming can still be on its way.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.agent_lease import AgentLease
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node, Object
from fencing.api.pause import NAMES_KEPT, FencingPause, PauseStatus
from fencing.api.safety import upholds
from fencing.api.schema import with_conditions
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.reconciler import Reconciler, Watches, its_name
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing.controller.core.runtime.steps import Announce, UpdateStatus

SETTLE = 2.0
"""An agent closes its watchdog only when it learns that its record is stored, which is a moment after we may."""
_LOOK_AGAIN = 60.0  # the wall clock may be set meanwhile


@dataclass
class _Looks:
    """By the pause's name."""

    last: dict[str, float] = field(default_factory=dict)
    armed: dict[str, float] = field(default_factory=dict)  # the last look that followed one with an agent armed


def report(ctx: ReconcileContext, name: str) -> Result:
    pause, looks = ctx.cache.all(FencingPause).get(name), ctx.memory.part(_Looks)
    if pause is None:
        looks.last.pop(name, None)
        looks.armed.pop(name, None)
        return NOTHING
    # A look costs time for every node, so a large cluster's changes are gathered.
    if ctx.now < (due := looks.last.get(name, NEVER) + len(ctx.cache.nodes) / 1000):
        return Result(At(due))
    looks.last[name] = ctx.now
    if not pause.active(ctx.wall):
        ended = WaitReason("Ended", f"It ended at {times.stamp(pause.ends)}, and the waits of its nodes started again.")
        return _store(ctx, pause, 0, 0, (False, *ended), (False, *ended))
    nodes = [node.name for node in ctx.cache.nodes.values() if pause.selects(node)]
    armed = sorted(each for each in nodes if _may_be_armed(ctx, each))
    was_armed = pause.status.armed or not pause.condition(keys.DISARMED)
    if was_armed and any(map(ctx.cache.agent_lease, nodes)):
        looks.armed[name] = ctx.now
    settled = looks.armed.get(name, NEVER) + SETTLE
    if armed:
        disarmed = (False, "AgentsArmed", _still_armed(ctx, armed))
    elif ctx.now < settled:
        disarmed = (False, "Disarming", "The agents are closing their watchdogs.")
    else:
        disarmed = (True, "Disarmed", f"No watchdog is armed on the nodes that it selects: {len(nodes)}.")
    again = Result(At(settled), At(min(pause.ends - ctx.wall_offset + 1e-3, ctx.now + _LOOK_AGAIN)))
    return Result(_store(ctx, pause, len(nodes), len(armed), (True, *pause.why), disarmed), again)


@upholds("pause: Disarmed")
def _may_be_armed(ctx: ReconcileContext, node_name: str) -> bool:
    lease, fence = ctx.cache.agent_lease(node_name), ctx.cache.active_fence(node_name)
    if lease is None:
        return False
    agent, proof = AgentLease.parse(lease), fence.status.proof if fence else None
    if agent.assignment and not agent.assignment.hold:
        return True
    # The agent of a boot that has stopped will never say so.
    return agent.armed and not (proof and proof.boot_id == agent.boot_id)


def _still_armed(ctx: ReconcileContext, names: list[str]) -> str:
    more = f", and {len(names) - NAMES_KEPT} more" if len(names) > NAMES_KEPT else ""
    silent = [name for name in names if (health := ctx.memory.health.get(name)) and health.unhealthy]
    advice = f" An agent that is down or cut off cannot disarm. See: fencing why {silent[0]}" if silent else ""
    return f"The agents of these nodes have not disarmed: {', '.join(names[:NAMES_KEPT])}{more}.{advice}"


def _store(
    ctx: ReconcileContext,
    pause: FencingPause,
    nodes: int,
    armed: int,
    active: tuple[bool, str, str],
    disarmed: tuple[bool, str, str],
) -> Result:
    old = pause.status.conditions
    conditions = with_conditions(old, [(keys.PAUSE_ACTIVE, *active), (keys.DISARMED, *disarmed)], ctx.wall)
    status = PauseStatus(pause.metadata.generation, nodes, armed, conditions)
    if status == pause.status:
        return NOTHING
    known = any((each.type, each.message) == (keys.PAUSE_ACTIVE, active[2]) for each in old)
    news = None if known else Announce((pause,), "Paused" if active[0] else "PauseEnded", active[2])
    return Result(UpdateStatus(replace(pause, status=status), news=news))


def _every_pause(cache: ClusterCache, old: Object | None, new: Object | None) -> Iterable[str]:
    """Those that have not been reported as ended."""
    pauses = cache.all(FencingPause).values()
    return [each.name for each in pauses if not (said := each.condition(keys.PAUSE_ACTIVE)) or said.status == "True"]


def _if_an_agents(cache: ClusterCache, old: Lease | None, new: Lease | None) -> Iterable[str]:
    lease = new or old
    ours = lease and lease.metadata.namespace == cache.namespace and lease.name != keys.LEADER_LEASE
    return _every_pause(cache, old, new) if ours else ()


_WATCHES: Watches = {FencingPause: its_name, Node: _every_pause, NodeFence: _every_pause, Lease: _if_an_agents}
RECONCILER = Reconciler("pause", report, _WATCHES)
