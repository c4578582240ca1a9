"""Checking every device now and then, without changing its power, so that an operator knows before it matters.

What a fence or a poll reads counts too, so a device's status always has the newest result. A suspect node's devices
are read at once, so that they are logged in and identified by the time of a decision.
"""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from fencing.api import keys, placeholders, readiness, waits
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.objects import Meta, Node, Secret
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices, wiring
from fencing.controller.core.health.devices import Machine
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import NEVER, NodeHealth, Reading
from fencing.controller.core.runtime.reconciler import Reconciler, Watches, its_name, its_node, nodes_it_serves
from fencing.controller.core.runtime.result import NOTHING, At, OnTopic, Result, Wake
from fencing_drivers import Power

PERIOD = 600.0
FIRST_RETRY = 5.0
CHECKS_PER_SECOND = 25
EARLY_LOGINS = 50  # suspects that we keep a login for; a node that is unhealthy needs no such place
_LOGIN_LASTS = 60.0


class Finding(NamedTuple):
    power: str
    identity: str
    problem: WaitReason | None
    warning: str = ""
    lasts: bool = False  # a plain read does not put it right


@dataclass(slots=True)
class Check:
    """One device for one node. It starts over when the device, its address, its Secret or the Node is another."""

    subject: tuple[str, str, str]
    began: float
    due: float
    turn: float | None = None
    judged: float = NEVER
    retries: int = 0
    repeat: bool = False  # as soon as the node is healthy
    off_since: float = math.inf  # when its run of Off readings began, within the node's present boot
    shared: WaitReason | None = None
    refuted: WaitReason | None = None  # it names the Node's UUID, and its Off has been false
    finding: Finding | None = None


@dataclass
class DeviceChecks:
    checks: dict[str, dict[str, Check]] = field(default_factory=dict)  # by node, then by device
    next_turn: float = NEVER
    reported: dict[str, float] = field(default_factory=dict)
    early_logins: dict[str, float] = field(default_factory=dict)  # when each node was last read as a suspect


def edition_of(device: FenceDevice, node: Node | None) -> str:
    return device.edition_for(node.metadata) if node else device.edition


def check_node(ctx: ReconcileContext, name: str) -> Result:
    state, node, health = ctx.memory.part(DeviceChecks), ctx.cache.nodes.get(name), ctx.memory.health.get(name)
    old, served_by = state.checks.pop(name, {}), ctx.cache.devices_of(name)
    fenced = ctx.cache.active_fence(name) is not None
    others = sorted(wiring.update(ctx, name))
    parts = list[Result | Wake | OnTopic](Wake(task, other) for other in others for task in ("check", "fence"))
    if node and health and health.suspect and health.late_at is None and not fenced:
        parts.append(_log_in_early(ctx, node, health, state))
    for device in served_by:
        secret, edition = ctx.cache.secret_of(device, name), edition_of(device, node)
        subject = (edition, secret.metadata.resource_version if secret else "", node.uid if node else "")
        check = old.pop(device.name, None)
        if check is None or check.subject != subject:
            check = _open_check(ctx, node, device, subject, first=check is None)
            check.refuted = devices.off_while_alive(name, device)
            parts.append(Wake("device", device.name))
        state.checks.setdefault(name, {})[device.name] = check
        parts.append(_keep_checking(ctx, node, name, device, check, fenced))
    if not (served_by or fenced):
        ctx.memory.devices.pop(name, None)
    return Result(*parts, *(Wake("device", each) for each in old))


def _log_in_early(ctx: ReconcileContext, node: Node, health: NodeHealth, state: DeviceChecks) -> Result:
    logins = state.early_logins = {name: at for name, at in state.early_logins.items() if at > ctx.now - _LOGIN_LASTS}
    if waits.only_on_request(node, health.policy) or (node.name not in logins and len(logins) >= EARLY_LOGINS):
        return NOTHING
    logins[node.name] = ctx.now
    return devices.poll(ctx, node, pause=devices.READING_LIFE - 2.0)


def _open_check(
    ctx: ReconcileContext, node: Node | None, device: FenceDevice, subject: tuple[str, str, str], first: bool
) -> Check:
    # What an earlier leader found good is checked again at its own point in the period, not all at once.
    status = device.status
    current = status.observed_generation == device.metadata.generation and not status.failing
    known_good = first and current and node is not None and device.hash_for(node) in device.seen_on
    return Check(subject, ctx.now, ctx.now + (zlib.crc32(subject[2].encode()) / 2**32 * PERIOD if known_good else 0.0))


def _keep_checking(
    ctx: ReconcileContext, node: Node | None, name: str, device: FenceDevice, check: Check, fenced: bool
) -> Result:
    health, machine = ctx.memory.health.get(name), Machine.of(node) if node else Machine(Meta(name), "", "")
    troubled = fenced or bool(health and (health.unhealthy or health.suspect))
    healthy = node is not None and not troubled and node.holds(keys.READY)
    state, reading = devices.state_of(ctx, machine, device), devices.reading_of(ctx, machine, device)
    before = (check.finding, state.seen_on, check.shared, check.refuted)
    check.shared = wiring.shared(ctx, name, device)
    if reading and reading.started >= check.began and reading.finished > check.judged:
        if node:
            _note_trust(ctx, node, device, check, reading, fenced)
        _judge(ctx, node, machine, device, check, reading, healthy)
    if node and readiness.distrust(device, ctx.cache.fences_of(name)):
        state.seen_on = (device.hash_for(node), False)
    after = (check.finding, state.seen_on, check.shared, check.refuted)
    news = None if before == after else Wake("device", device.name)
    watching = Result(news, OnTopic(("device", name)) if troubled or state.busy else None)
    if fenced or state.busy:
        return watching
    found = check.finding
    awaits_boot = found and (found.problem.reason == "NeverSeenOn" if found.problem else found.power != "On")
    if check.turn is None and (ctx.now >= check.due or (healthy and (awaits_boot or check.repeat))):
        checks = ctx.memory.part(DeviceChecks)
        check.turn = max(ctx.now, checks.next_turn)
        checks.next_turn = check.turn + 1 / CHECKS_PER_SECOND
    if check.turn is None or ctx.now < check.turn:
        return Result(watching, At(check.turn or check.due))
    check.turn, check.repeat = None, False
    return Result(watching, machine.operate(device, "read", routine=True))


def _note_trust(
    ctx: ReconcileContext, node: Node, device: FenceDevice, check: Check, reading: Reading, fenced: bool
) -> None:
    machine, boot_seen = Machine.of(node), ctx.memory.health[node.name].boot_seen
    state, identity = devices.state_of(ctx, machine, device), devices.identity_of(ctx, machine, device, reading)
    if reading.outcome.power is not Power.OFF or reading.started < boot_seen:
        check.off_since = math.inf
    elif not boot_seen <= check.off_since < math.inf:
        check.off_since = reading.finished
    # A machine that has just lost power still looks healthy. Only a kubelet that outlives the Off refutes it.
    outlived = ctx.heartbeats(node.name).running_after(check.off_since)
    if outlived or identity == "Mismatch":
        state.seen_on = (device.hash_for(node), False)
    elif devices.shows_on(ctx, node, device):
        state.seen_on = (device.hash_for(node), True)
    if reading.outcome.power is Power.ON:
        check.refuted = None
    elif outlived and identity == "Match" and not fenced:  # A fence judges its own readings.
        check.refuted = WaitReason(
            devices.OFF_WHILE_ALIVE,
            f"{device.name} read Off while {node.name} was running, so its Off is no proof until it has read On. "
            "It names the right system UUID: it may address a copy of the machine, or a host that it has left.",
        )


def _judge(
    ctx: ReconcileContext,
    node: Node | None,
    machine: Machine,
    device: FenceDevice,
    check: Check,
    reading: Reading,
    healthy: bool,
) -> None:
    power, old, check.judged = reading.outcome.power, check.finding, reading.finished
    identity, lie = (
        devices.identity_of(ctx, machine, device, reading),
        readiness.distrust(device, ctx.cache.fences_of(machine.name)),
    )
    problem = WaitReason("Distrusted", lie) if lie else devices.fault_in(ctx, machine, device, reading)
    unproven = node is not None and identity != "Match" and not devices.was_seen_on(ctx, node, device)
    if problem is None and healthy and reading.routine and power is not Power.ON:
        advice = (
            "Check that its address is that of this machine." + " Its Off is no proof until it has read On." * unproven
        )
        problem = WaitReason("NotOn", f"{device.name} reads {power.value} while {machine.name} is Ready. {advice}")
    elif problem is None and unproven:
        problem = WaitReason("NeverSeenOn", readiness.never_seen_on(device.name, machine.name))
    if reading.routine:
        lasts = reading.outcome.cause == "BadConfig"
        check.finding = Finding(power.value, identity, problem, reading.outcome.warning, lasts)
        check.due = ctx.now + (min(FIRST_RETRY * 2 ** min(check.retries, 10), PERIOD) if problem else PERIOD)
        check.retries = check.retries + 1 if problem else 0
        # A node that was in trouble could earn the device no trust.
        check.repeat = (
            problem is None and node is not None and not devices.was_seen_on(ctx, node, device) and not healthy
        )
    elif problem != (old and old.problem) and (problem or reading.operation != "read" or not (old and old.lasts)):
        # Only a change for the better or the worse is written, to keep writes out of a fence's way.
        check.finding = Finding(power.value, identity, problem, old.warning if old else "", reading.operation != "read")
        check.repeat = True


def nodes_that_use(cache: ClusterCache, old: Secret | None, new: Secret | None) -> Iterable[str]:
    secret = new or old
    if secret is None:
        return
    for device in cache.devices_using(secret.name):
        yield from nodes_it_serves(cache, None, device)
    for template in {device.spec.secret_name for device in cache.devices_using(placeholders.NODE)}:
        if name := placeholders.node_in(template, secret.name):
            yield name


_WATCHES: Watches = {Node: its_name, FenceDevice: nodes_it_serves, Secret: nodes_that_use, NodeFence: its_node}
RECONCILER = Reconciler("check", check_node, _WATCHES)
