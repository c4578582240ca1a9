"""What `check` finds: whether each node can be fenced, and what in the configuration needs a look."""

import math
from collections.abc import Iterator

from msgspec import Struct

from fencing.api import durations, keys, quorum, waits
from fencing.api.device import FenceDevice
from fencing.api.objects import Node
from fencing.api.policy import FencingPolicy, PolicySpec
from fencing.cli.output import sentence
from fencing.cli.reports import means, pauses
from fencing.cli.reports.snapshot import Snapshot

_CRASH_KERNEL_STARTS_WITHIN = 30.0  # an assumption, which the manual states
_WEAKER = {
    "software": "The watchdog is software, which does not fire in a panicked kernel.",
    "virtual": "The watchdog is virtual, so it stands still while the VM is paused.",
    "simulated": "The watchdog is simulated. That is for labs only.",
}


class Readiness(Struct, frozen=True, rename="camel"):
    name: str
    fenceable: bool
    how: list[str]
    automatic: bool
    policy: str
    devices: tuple[means.Device, ...]
    watchdog: means.Watchdog
    problems: list[str]
    warnings: list[str]
    drills: list[means.Drill]


def readiness(snapshot: Snapshot, node: Node) -> Readiness:
    devices, watchdog = means.devices_of(snapshot, node), means.watchdog_of(snapshot, node)
    how = means.how(snapshot, node, watchdog)
    policy = snapshot.policy(node)
    faults = [f"FenceDevice {each.name} is {each.state}: {sentence(each.problem)}" for each in devices if each.problem]
    if any(each.state == "unchecked" for each in devices):
        faults.append("The controller has not checked its FenceDevice since that was made or changed.")
    if not how and not devices:
        faults.append("No FenceDevice serves it. Add one, or make them from an inventory with: fencing import FILE")
    drills = means.drills_of(snapshot, node, watchdog)
    faults += [
        f"FenceDevice {each.device} failed its last drill: {each.failure}"
        for each in drills
        if each.device and each.failure
    ]
    if watchdog.state == "failed drill":
        faults.append("Its watchdog gives no proof until it passes: fencing drill NAME --through watchdog")
    elif not watchdog.usable and (not how or (watchdog.state != "no agent" and wants_watchdog(policy))):
        faults.append(f"The watchdog is not armed: {sentence(watchdog.problem)}")
    manual = why_not_automatic(node, policy) or pauses.why_paused(snapshot, node)
    warnings = [*(faults if how else ()), *filter(None, [manual]), *_weaknesses(snapshot, node, watchdog)]
    return Readiness(
        node.name, bool(how), how, not manual, policy.name, devices, watchdog, [] if how else faults, warnings, drills
    )


def wants_watchdog(policy: FencingPolicy) -> bool:
    return bool(policy.name) and policy.spec.self_fence.enabled and not policy.spec.dry_run


def why_not_automatic(node: Node, policy: FencingPolicy) -> str:
    why = waits.only_on_request(node, policy)
    return f"It is fenced only on request, since {why.message}." if why else ""


def _weaknesses(snapshot: Snapshot, node: Node, watchdog: means.Watchdog) -> Iterator[str]:
    for device in snapshot.devices(node):
        status = device.status
        for warning in (each for each in status.warnings if each.node == node.name):
            yield f"FenceDevice {device.name}: {sentence(warning.message)}"
        if not device.spec.check_identity or (status.identity == "Unknown" and not status.failing):
            yield (
                f"Nothing shows that FenceDevice {device.name} switches this machine and no other, "
                "so its Off counts only once the kubelet is silent too."
            )
    if watchdog.usable and watchdog.kind in _WEAKER:
        yield _WEAKER[watchdog.kind]
    if watchdog.usable and not watchdog.witnesses:
        yield "It has no witnesses, so losing the API server alone resets it."
    if lost := quorum.shortfall(node, snapshot.control_plane, lambda other: other.holds(keys.READY)):
        yield f"{lost} Its fence waits until more of them are, or for --force."


def configuration_warnings(snapshot: Snapshot, policies: list[FencingPolicy], devices: list[FenceDevice]) -> list[str]:
    found = [f"FencingPolicy {policy.name}: {text}" for policy in policies for text in _policy_warnings(policy)]
    for device in devices:
        if device.spec.node_name and not snapshot.get(Node, device.spec.node_name):
            found.append(f"FenceDevice {device.name}: there is no node {device.spec.node_name}.")
        low = _too_low("timeout", device.spec.timeout, "10s", "a real BMC may need that long to cut the power")
        found += [f"FenceDevice {device.name}: {text}" for text in low]
    return found


def _policy_warnings(policy: FencingPolicy) -> Iterator[str]:
    for condition in policy.status.conditions:
        if (condition.type, condition.status) in ((keys.POLICY_VALID, "False"), (keys.HOLDING_BACK, "True")):
            yield sentence(condition.message or condition.reason)
    yield from filter(None, [policy.spec.lost_triggers])
    triggers, watchdog = policy.spec.triggers, policy.spec.self_fence
    yield from _too_low("heartbeatLate", triggers.heartbeat_late, "12s", "a healthy kubelet renews every 10 s")
    for trigger in triggers.conditions:
        name = f"the wait for {trigger.type}={trigger.status}"
        yield from _too_low(name, trigger.wait, "30s", "a restart of the kubelet or the runtime leads to a fence")
    yield from _too_low("plannedGrace", triggers.planned_grace, "5m", "a server is fenced while it reboots")
    within = policy.spec.limits.max_fences_per_node.within
    yield from _too_low("maxFencesPerNode.within", within, "10m", "a reboot loop is never noticed")
    if watchdog.enabled:
        yield from _too_low("isolationTimeout", watchdog.isolation_timeout, "10s", "a short network fault resets nodes")
        yield from _too_low("watchdogTimeout", watchdog.watchdog_timeout, "5s", "a short stall resets the node")
        yield from _crash_dump_warnings(policy.spec)


def _crash_dump_warnings(spec: PolicySpec) -> Iterator[str]:
    """An armed watchdog runs on through a crash, until the crash kernel's notifier feeds it."""
    if spec.crash_dump is None:
        return
    least, until = _CRASH_KERNEL_STARTS_WITHIN, "its crash kernel has started"
    if spec.crash_dump.interrupt:
        least += durations.seconds(spec.triggers.machine_silent)
        until = f"the NMI, which waits for machineSilent, has been sent and {until}"
    timeout = spec.self_fence.watchdog_timeout
    if durations.seconds(timeout) < least:
        yield (
            f"watchdogTimeout is {timeout}, too low for crashDump: the watchdog may reset a machine before {until}. "
            f"Use {math.ceil(least)}s or more."
        )


def _too_low(field: str, value: str, least: str, danger: str) -> Iterator[str]:
    if durations.seconds(value) < durations.seconds(least):
        yield f"{field} is {value}, too low for real use: {danger}. Use {least} or more."
