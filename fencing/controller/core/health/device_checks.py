"""Checking every device now and then, without changing its power, so that an operator knows before it matters."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.device import PROBLEMS_KEPT, DeviceStatus, FenceDevice, Problem
from fencing.api.objects import Node, Secret
from fencing.api.schema import with_conditions
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices
from fencing.controller.core.health.devices import Machine
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import NEVER, Reading
from fencing.controller.core.runtime.reconciler import Reconciler, its_name, nodes_it_serves
from fencing.controller.core.runtime.result import NOTHING, At, OnTopic, Result, Wake
from fencing.controller.core.runtime.steps import Announce, UpdateStatus
from fencing_drivers import Power

PERIOD = 600.0
FIRST_RETRY = 5.0
CHECKS_PER_SECOND = 25


class Finding(NamedTuple):
    power: str
    identity: str
    problem: WaitReason | None


@dataclass(slots=True)
class Check:
    """One device for one node. It starts over when the device, its Secret or the Node is another."""

    subject: tuple[str, str, str]
    began: float
    due: float
    seen_on: bool
    turn: float | None = None
    judged: float = NEVER
    retries: int = 0
    finding: Finding | None = None


@dataclass
class DeviceChecks:
    checks: dict[str, dict[str, Check]] = field(default_factory=dict)  # by node, then by device
    next_turn: float = NEVER
    reported: dict[str, float] = field(default_factory=dict)


def check_node(ctx: ReconcileContext, name: str) -> Result:
    state, node = ctx.memory.part(DeviceChecks), ctx.cache.nodes.get(name)
    old = state.checks.pop(name, {})
    served_by = ctx.cache.devices_of(name)
    fenced, parts = ctx.cache.active_fence(name) is not None, list[Result | Wake]()
    for device in served_by:
        secret = ctx.cache.secret_of(device)
        subject = (device.edition, secret.metadata.resource_version if secret else "", node.uid if node else "")
        check = old.pop(device.name, None)
        if check is None or check.subject != subject:
            check = _open_check(ctx, node, device, subject, first=check is None)
            parts.append(Wake("device", device.name))
        state.checks.setdefault(name, {})[device.name] = check
        if not fenced:
            parts.append(_keep_checking(ctx, node, Machine.of(node) if node else Machine(name, "", ""), device, check))
    if not (served_by or fenced):
        ctx.memory.devices.pop(name, None)
    return Result(*parts, *(Wake("device", each) for each in old))


def _open_check(
    ctx: ReconcileContext, node: Node | None, device: FenceDevice, subject: tuple[str, str, str], first: bool
) -> Check:
    seen_on = node is not None and device.was_seen_on(node)
    # What an earlier leader found good is checked again at its own point in the period, not all at once.
    known_good = first and seen_on and not device.status.failing
    spread = zlib.crc32(subject[2].encode()) / 2**32 * PERIOD if known_good else 0.0
    return Check(subject, ctx.now, ctx.now + spread, seen_on)


def was_seen_on(ctx: ReconcileContext, node: Node, device: FenceDevice) -> bool:
    """Whether the device read On while the node was healthy, which is what makes its Off worth acting on."""
    check = ctx.memory.part(DeviceChecks).checks.get(node.name, {}).get(device.name)
    if check and (check.subject[0], check.subject[2]) == (device.edition, node.uid):
        return check.seen_on
    return device.was_seen_on(node)


def _keep_checking(
    ctx: ReconcileContext, node: Node | None, machine: Machine, device: FenceDevice, check: Check
) -> Result:
    health = ctx.memory.health.get(machine.name)
    healthy = bool(node and health and not health.unhealthy and node.holds(keys.READY))
    reading, before = devices.reading_of(ctx, machine, device), (check.finding, check.seen_on)
    if reading and reading.operation == "read" and reading.started >= check.began and reading.finished > check.judged:
        _judge(ctx, machine, device, check, reading, healthy)
    news = None if before == (check.finding, check.seen_on) else Wake("device", device.name)
    if devices.state_of(ctx, machine, device).busy:
        return Result(news, OnTopic(("device", machine.name)))
    finding = check.finding
    outdated = healthy and finding and not finding.problem and not (check.seen_on and finding.power == "On")
    if check.turn is None and (outdated or ctx.now >= check.due):
        state = ctx.memory.part(DeviceChecks)
        check.turn = max(ctx.now, state.next_turn)
        state.next_turn = check.turn + 1 / CHECKS_PER_SECOND
    if check.turn is None or ctx.now < check.turn:
        return Result(news, At(check.turn or check.due))
    check.turn = None
    return Result(news, machine.operate(device, "read", routine=True))


def _judge(
    ctx: ReconcileContext, machine: Machine, device: FenceDevice, check: Check, reading: Reading, healthy: bool
) -> None:
    power = reading.outcome.power
    problem = devices.distrust(ctx, machine.name, device) or devices.fault_in(ctx, machine, device, reading)
    if problem is None and healthy:
        if power is Power.ON:
            check.seen_on = True
        else:
            advice = "Check that its address is that of this machine."
            problem = WaitReason("NotOn", f"{device.name} reads {power.value} while {machine.name} is Ready. {advice}")
            # A machine that has just lost power still looks healthy. Only a kubelet that outlives the Off refutes it.
            heartbeats = ctx.heartbeats(machine.name)
            if heartbeats.running_after(devices.state_of(ctx, machine, device).off_since):
                check.seen_on = False
    check.judged = reading.finished
    check.finding = Finding(power.value, devices.identity_of(ctx, machine, device, reading), problem)
    check.due = ctx.now + (min(FIRST_RETRY * 2 ** min(check.retries, 10), PERIOD) if problem else PERIOD)
    check.retries = check.retries + 1 if problem else 0


def report(ctx: ReconcileContext, name: str) -> Result:
    """Writes the findings to the device's status, if they have changed."""
    state, device = ctx.memory.part(DeviceChecks), ctx.cache.devices.get(name)
    if device is None:
        state.reported.pop(name, None)
        return NOTHING
    single = device.spec.node_name
    # A device of thousands of nodes has a large status, so its changes are gathered.
    if not single and ctx.now < (due := state.reported.get(name, NEVER) + len(ctx.cache.nodes) / 200):
        return Result(At(due))
    old = device.status if device.status.observed_generation == device.metadata.generation else DeviceStatus()
    served = [single] if single else [each for each, checks in state.checks.items() if name in checks]
    status = _summary(ctx, device, old, sorted(served))
    if not single:
        state.reported[name] = ctx.now
    if status is None or status == device.status:
        return NOTHING
    news = None
    if bool(status.failing) != bool(old.failing):
        message = status.problems[0].message if status.problems else f"{name} passes its check again."
        news = Announce((device,), "CheckFailed" if status.failing else "CheckPassed", message, bool(status.failing))
    state.reported.pop(name, None)
    return Result(UpdateStatus(replace(device, status=status), news=news))


def _summary(ctx: ReconcileContext, device: FenceDevice, old: DeviceStatus, served: list[str]) -> DeviceStatus | None:
    """None until some node has been checked."""
    checks = ctx.memory.part(DeviceChecks).checks
    earlier = {problem.node: problem for problem in old.problems}
    problems, seen_on, finding = [], [], None
    for name in served:
        check, node = checks.get(name, {}).get(device.name), ctx.cache.nodes.get(name)
        if node and was_seen_on(ctx, node, device):
            seen_on.append(device.hash_for(node))
        if check and check.finding and check.subject[0] == device.edition:
            finding = check.finding
            missing = None if node else WaitReason("NoNode", f"There is no Node {name}. Correct nodeName.")
            if why := finding.problem or missing:
                problems.append(Problem(name, *why))
        elif name in earlier:
            problems.append(earlier[name])
    if served and finding is None:
        return None
    if problems:
        ready = (False, problems[0].reason, problems[0].message)
    else:
        ready = (True, "Checked", "") if served else (False, "NoNode", "Its nodeSelector selects no Node.")
    shown = finding if device.spec.node_name else None
    return DeviceStatus(
        device.metadata.generation,
        shown.power if shown else "",
        shown.identity if shown else "",
        len(served),
        len(problems),
        tuple(problems[:PROBLEMS_KEPT]),
        tuple(seen_on),
        with_conditions(device.status.conditions, [(keys.DEVICE_READY, *ready)], ctx.wall),
    )


def nodes_that_use(cache: ClusterCache, old: Secret | None, new: Secret | None) -> Iterable[str]:
    secret = new or old
    users = cache.devices_using(secret.name) if secret else ()
    return [name for device in users for name in nodes_it_serves(cache, None, device)]


NODES = Reconciler("check", check_node, {Node: its_name, FenceDevice: nodes_it_serves, Secret: nodes_that_use})
DEVICES = Reconciler("device", report, {FenceDevice: its_name})
