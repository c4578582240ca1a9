"""What happened to a node without a fence: a dry run's wait ran out, or it rebooted and nobody had planned that.

Triage notes the first here. The node's planned work stores both, along with the rest of its NodeLifecycle's status.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from fencing.api import causes, keys, times
from fencing.api.durations import spoken
from fencing.api.lifecycle import LifecycleStatus, NodeLifecycle
from fencing.api.objects import Node
from fencing.api.records import INCIDENTS_KEPT, Evidence, Incident, LogRead, Symptoms
from fencing.controller.core.health import node_health
from fencing.controller.core.health.symptoms import symptoms_of
from fencing.controller.core.policy import intent, lock
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import Wake
from fencing.text import shortened

_LONGEST = 1000
_EVENTS_KEPT = 8
_CAUSE = " Likely cause: "
_BOOT_ID_FOLLOWS_WITHIN = 60.0  # the first heartbeat of a new boot


@dataclass
class _Verdict:
    node_uid: str
    incident: Incident
    over: bool = False


class _Verdicts(dict[str, _Verdict]):
    """Each node's last one."""


@dataclass
class _Trouble:
    node_uid: str
    boot_id: str
    symptoms: Symptoms
    ended: float | None = None  # by the wall clock
    next_boot: str = ""


class _Troubles(dict[str, _Trouble]):
    """What we saw of each node when it was last unhealthy, in case that ends in a reboot."""


class _Explained(dict[str, tuple[str, Incident]]):
    """Each node's UID, and its last unplanned reboot with what its devices logged."""


def note_would_fence(ctx: ReconcileContext, node: Node, finding: str) -> Wake | None:
    """Once for each time that the node falls ill, however long that lasts and whoever leads."""
    verdicts, health = ctx.memory.part(_Verdicts), ctx.memory.health[node.name]
    if (last := verdicts.get(node.name)) and last.node_uid == node.uid and not last.over:
        return None
    storm = " A storm would have held the fence back." if node_health.storm_count(ctx, node).storm else ""
    seen = " ".join(symptoms_of(ctx, node, health).sentences())
    message = shortened(f"Policy {health.policy.name} is a dry run. {finding}{storm} {seen}".strip(), _LONGEST)
    stored = None if last else _stored_verdict(ctx, node)
    verdicts[node.name] = _Verdict(node.uid, stored or Incident("WouldFence", times.micro_stamp(ctx.wall), message))
    return Wake("planned", node.name)


def _stored_verdict(ctx: ReconcileContext, node: Node) -> Incident | None:
    """The one that an earlier leader stored, if the node has been triaged ever since."""
    life, triaged = intent.lifecycle_of(ctx, node), node.condition(keys.TRIAGED)
    if not (life and triaged and triaged.holds):
        return None
    since = times.parse(triaged.last_transition_time) or ctx.wall
    verdicts = (each for each in life.status.incidents if each.kind == "WouldFence")
    return next((each for each in verdicts if (times.parse(each.time) or 0.0) >= since - 1.0), None)


def note_health(ctx: ReconcileContext, node: Node) -> Wake | None:
    """How soon the node recovered by itself is what a policy's waits are judged by."""
    _note_trouble(ctx, node)
    last = ctx.memory.part(_Verdicts).get(node.name)
    if last is None or last.over or ctx.memory.health[node.name].unhealthy:
        return None
    later = spoken(max(1, round(ctx.wall - (times.parse(last.incident.time) or ctx.wall))))
    if last.node_uid == node.uid:
        last.incident = replace(last.incident, message=f"{last.incident.message} It was healthy again {later} later.")
    last.over = True
    return Wake("planned", node.name)


def _note_trouble(ctx: ReconcileContext, node: Node) -> None:
    troubles, health = ctx.memory.part(_Troubles), ctx.memory.health[node.name]
    last = troubles.get(node.name)
    if last and not last.next_boot and last.boot_id != node.boot_id:
        last.next_boot = node.boot_id
    lasting = last if last and last.node_uid == node.uid and last.ended is None else None
    if lasting and (lasting.next_boot or not health.unhealthy):
        lasting.ended = ctx.wall
    elif lasting:
        # A machine that is booting answers again, so the worst that we saw is kept.
        old, new = lasting.symptoms, symptoms_of(ctx, node, health)
        lasting.symptoms = replace(
            old,
            heartbeat_late=old.heartbeat_late or new.heartbeat_late,
            conditions=old.conditions or new.conditions,
            agent="Silent" if old.agent == "Silent" else new.agent,
            kernel="Silent" if old.kernel == "Silent" else new.kernel or old.kernel,
            power="Off" if old.power == "Off" else new.power or old.power,
        )
    elif health.unhealthy and not (last and last.next_boot and _ended_near(last, ctx.wall)):
        troubles[node.name] = _Trouble(node.uid, node.boot_id, symptoms_of(ctx, node, health))


def _ended_near(trouble: _Trouble, wall: float) -> bool:
    return trouble.ended is None or wall < trouble.ended + _BOOT_ID_FOLLOWS_WITHIN


def seen_before(ctx: ReconcileContext, node: Node, reboot: Incident) -> Symptoms | None:
    """The symptoms of the boot that this one followed, if it ended in trouble."""
    last = ctx.memory.part(_Troubles).get(node.name)
    if last is None or (last.node_uid, last.next_boot) != (node.uid, node.boot_id):
        return None
    return last.symptoms if _ended_near(last, times.parse(reboot.time) or ctx.wall) else None


def is_explained(ctx: ReconcileContext, node_name: str, reboot: Incident) -> bool:
    last = ctx.memory.part(_Explained).get(node_name)
    return _CAUSE in reboot.message or (last is not None and last[1].time == reboot.time)


def explain(
    ctx: ReconcileContext, node: Node, reboot: Incident, reads: Sequence[LogRead], events: Sequence[Evidence]
) -> Wake:
    seen = seen_before(ctx, node, reboot)
    cause = causes.likely_cause(seen, events, reads)
    said = [*(seen.sentences() if seen else ())]
    said += [f'{each.source} logged "{each.message}".' for each in events[:_EVENTS_KEPT] if each.message not in cause]
    said += [
        f"The log of {each.device} could not be read: {each.message}." for each in reads if each.result == "Failed"
    ]
    more = shortened(" ".join([cause or "Unknown.", *said]), _LONGEST)
    explained = replace(reboot, message=f"{reboot.message}{_CAUSE}{more}") if cause or said else reboot
    ctx.memory.part(_Explained)[node.name] = (node.uid, explained)
    return Wake("planned", node.name)


def forget(ctx: ReconcileContext, node_name: str) -> None:
    ctx.memory.part(_Verdicts).pop(node_name, None)
    ctx.memory.part(_Troubles).pop(node_name, None)
    ctx.memory.part(_Explained).pop(node_name, None)


def added_to(ctx: ReconcileContext, node: Node, life: NodeLifecycle, status: LifecycleStatus) -> LifecycleStatus:
    """The boot ID is stored with the incident, so each reboot is judged once, even by a later leader."""
    old = life.status
    by_time = {(each.time, each.kind): each for each in old.incidents}
    if (last := ctx.memory.part(_Verdicts).get(node.name)) and last.node_uid == node.uid:
        by_time[last.incident.time, last.incident.kind] = last.incident
    if (explained := ctx.memory.part(_Explained).get(node.name)) and explained[0] == node.uid:
        by_time[explained[1].time, explained[1].kind] = explained[1]
    if rebooted(node, life) and not _was_planned(ctx, node, old):
        said = f"{node.name} is on a new boot, though it had no fence or maintenance and announced no shutdown."
        reboot = Incident("UnplannedReboot", times.micro_stamp(ctx.wall), said)
        by_time[reboot.time, reboot.kind] = reboot
    incidents = tuple(by_time[key] for key in sorted(by_time)[-INCIDENTS_KEPT:])
    return replace(status, boot_id=node.boot_id[:256] or old.boot_id, incidents=incidents)


def rebooted(node: Node, life: NodeLifecycle) -> bool:
    return bool(node.boot_id) and life.status.boot_id not in ("", node.boot_id[:256])


def _was_planned(ctx: ReconcileContext, node: Node, old: LifecycleStatus) -> bool:
    fenced = any(
        fence.acted and old.boot_id in (fence.spec.boot_id, fence.status.proof and fence.status.proof.boot_id)
        for fence in ctx.cache.fences_of(node.name)
    )
    ours = old.phase in ("Maintenance", "Retiring") or intent.in_maintenance(ctx, node)
    anothers = keys.KURED_REBOOT in node.metadata.annotations or lock.held_by_another(ctx, node.name) is not None
    return fenced or ours or anothers or old.shutdown_boot == old.boot_id
