"""Safety rule 1, no release without proof: getting it, level by level, and taking it back if the boot is seen alive."""

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.device import FenceDevice
from fencing.api.fence import Command, Proof, ProofKind
from fencing.api.objects import Node
from fencing.controller.core import devices, limits
from fencing.controller.core.fence import power, restore, watchdog
from fencing.controller.core.fence.case import Case
from fencing.controller.core.fence.marking import mark
from fencing.controller.core.memory import Hold
from fencing.controller.core.steps import Step, Update

LONGEST_RETRY = 10.0
_WAY_OUT = "It keeps trying. If you know that the machine is off: fencing confirm {}"
_NO_RESET = watchdog.Waiting(Hold("NoDevice", "If the machine no longer exists, no device can prove it off."))


def seek(case: Case) -> Step | None:
    node, effort = case.node, case.effort
    effort.proof_held = effort.alive_since = effort.marked = None
    if effort.admitted is None:
        effort.admitted = case.view.now
    if node is None or node.boot_id != case.spec.boot_id:
        return mark(case) or _after_the_boot(case, effort.admitted)
    if case.spec.confirmed_off:
        return _proven(case, "Confirmation", "An admin confirmed that the machine is off.")
    # The devices are read while the marks are written.
    found = _try_levels(case, node, effort.admitted)
    if step := mark(case) or (found if isinstance(found, Step) else None):
        return step
    return _wait_or_fall_back(case, node, found if isinstance(found, Hold) else None)


def _try_levels(case: Case, node: Node, admitted: float) -> Step | Hold | None:
    """Each level in order until one is under way. Once all have failed, each is retried on its own."""
    view, effort = case.view, case.effort
    levels = devices.levels_of(view, case.name)
    effort.failures = {number: hold for number, hold in effort.failures.items() if number in levels}
    all_failed = len(effort.failures) == len(levels)
    waiting = None
    for number, level in levels.items():
        if number in effort.failures and not (all_failed and view.after(effort.retry_at[number])):
            continue
        standing = power.examine(case, level, max(admitted, effort.retry_at.get(number, admitted)))
        if standing.failure:
            effort.failures[number] = standing.failure
            effort.retry_at[number] = view.now + min(2.0 ** min(effort.retries[number], 5), LONGEST_RETRY)
            effort.retries[number] += 1
            view.after(min(effort.retry_at.values()))
            continue
        if standing.proven:
            return _proven_off(case, level)
        if standing.refuted:
            return _refute(case, level)
        found = _cut(case, node, standing.live) if standing.live else standing.waiting
        # A level that may not be cut makes way for one that is off already, unless it is known to be this machine's.
        makes_way = standing.live and isinstance(found, Hold) and not power.identified(case, standing.live)
        if isinstance(found, Step) or not (all_failed or makes_way):
            return found or waiting
        waiting = waiting or found
    if not all_failed and effort.failures:
        view.after(max(min(effort.retry_at.values()), view.now + 0.001))
    return waiting


def _cut(case: Case, node: Node, live: tuple[FenceDevice, ...]) -> Step | Hold | None:
    view = case.view
    if blocked := limits.may_cut(view, node, case.fence) or mark(case) or view.read_lately(Node, case.name):
        return blocked
    commands = {command.device: command for command in case.status.commands}
    if unstored := [each for each in live if commands.get(each.name) != Command(each.name, "OffSent")]:
        commands.update({device.name: Command(device.name, "OffSent") for device in unstored})
        message = f"Cutting the power of {case.name} through {devices.names(unstored)}."
        limits.claim(view, case.fence)
        return case.record("PoweringOff", message, commands=tuple(commands.values()))
    for device in live:
        devices.operate(view, case.machine, device, "off")
    return None


def _wait_or_fall_back(case: Case, node: Node, waiting: Hold | None) -> Step | None:
    failures = list(case.effort.failures.values())
    said = " ".join(hold.message for hold in failures)
    if len(failures) < len(devices.levels_of(case.view, case.name)) and not case.status.watchdog:
        hold = waiting or (Hold(failures[-1].reason, f"{said} The next level is being tried.") if failures else None)
        return hold and case.wait(hold, warning=bool(failures))
    found = _NO_RESET if case.spec.source == "Retirement" else watchdog.seek(case, node)
    if isinstance(found, watchdog.Deadline):
        return _proven(case, "WatchdogDeadline", found.message)
    if not isinstance(found, watchdog.Waiting):
        return found
    if not found.stalled:
        return case.wait(Hold(found.hold.reason, f"{said} {found.hold.message}".strip()), warning=False)
    said = said or f"{case.name} has no FenceDevice."
    reason = failures[-1].reason if failures else found.hold.reason
    hold = waiting or Hold(reason, f"No proof yet. {said} {found.hold.message} {_WAY_OUT.format(case.name)}")
    return case.wait(hold, all_levels_failed=True)


def _after_the_boot(case: Case, admitted: float) -> Step | None:
    """We have acted, and the boot or the Node has gone without proof. What runs now gets no Off from this fence."""
    node, status = case.node, case.status
    if (
        node
        and status.watchdog
        and node.tainted(keys.REQUIRED_TAINT, "NoExecute")
        and not watchdog.new_boot_is_lost(case)
    ):
        return _proven(case, "NewBoot", f"{case.name} is on a new boot, so the fenced one has ended.")
    if not case.later_node and all(command.state == "OffSent" for command in status.commands):
        sent = {command.device for command in status.commands}
        for level in devices.levels_of(case.view, case.name).values():
            if not sent.isdisjoint(device.name for device in level):
                standing = power.examine(case, level, admitted)
                if standing.proven:
                    return _proven_off(case, level)
                if not (standing.failure or standing.live or standing.refuted):
                    return standing.waiting and case.wait(standing.waiting)
    done, step = restore.restore(case, patient=False)
    if not done:
        return step
    if node is None:
        # Waiting longer would hold a place for ever where a cloud has deleted the machine along with its Node.
        why = f"Node {case.name} went away before there was proof.{restore.unpaid(case)}"
        return case.record("Cancelling", why, ending="Cancelled")
    why = f"{case.name} rebooted before there was proof. Nothing is released: its pods start again where they are."
    return case.record("Rejoining", why, ending="Recovered")


def _proven_off(case: Case, level: list[FenceDevice]) -> Step:
    message = f"{devices.names(level)} read back Off."
    return _proven(case, "PowerOff", message, tuple(device.name for device in level))


def _proven(case: Case, kind: ProofKind, message: str, sources: tuple[str, ...] = ()) -> Step:
    stopped = case.node.boot_id if case.node and kind == "PowerOff" else case.spec.boot_id
    proof = Proof(kind, times.micro_stamp(case.view.wall), message, stopped, sources)
    return case.record("Fenced", message, phase="Fenced", proof=proof)


def _refute(case: Case, level: list[FenceDevice]) -> Step:
    why = f"{devices.names(level)} reads Off while the kubelet of {case.name} goes on renewing its Lease."
    distrusted = (*case.status.distrusted, *(device.edition for device in level))
    return case.record("ProofVoid", f"{why} It is distrusted.", condition=keys.PROOF_VOID, distrusted=distrusted)


def void_if_alive(case: Case) -> Step | None:
    """If the fenced boot is seen alive, stop releasing, distrust what gave the proof, and seek another."""
    view, node, effort, status = case.view, case.node, case.effort, case.status
    proof = status.proof
    if effort.proof_held is None:
        effort.proof_held = view.now
    if proof is None or node is None or node.boot_id != proof.boot_id:
        return None
    if proof.kind == "Confirmation" and not case.spec.confirmed_off:
        return _void(case, f"The confirmation that {case.name} is off was taken back, or its kubelet was seen alive.")
    pulse = view.pulse(case.name)
    if not pulse.stirred_after(effort.proof_held):
        return None
    if effort.alive_since is None:
        effort.alive_since = pulse.seen
    # A new boot's kubelet may renew its Lease before it reports its boot ID, so it is given time to do that.
    restarting = status.watchdog or any(command.state != "OffSent" for command in status.commands)
    if pulse.seen < effort.alive_since + min(case.heartbeat_late, 9.0 if restarting else 2.0):
        return None
    if step := view.read_since(Node, case.name, pulse.seen - 1.0):
        return step
    if proof.kind == "Confirmation":
        return Update(replace(case.fence, spec=replace(case.spec, confirmed_off=False)))
    return _void(case, f"The proof was false: the fenced boot of {case.name} goes on renewing its Lease.")


def _void(case: Case, why: str) -> Step:
    status, known = case.status, case.view.world.devices
    assert status.proof is not None
    liars = [known[name] for name in status.proof.devices if name in known]
    by_deadline = status.watchdog and status.proof.kind == "WatchdogDeadline"
    # The On that a rejoin sent to a machine found off is no licence to cut: such a fence is admitted afresh.
    has_cut = case.fence.step("PoweringOff") or any(command.state == "OffSent" for command in status.commands)
    case.effort.admitted = None
    return case.record(
        "ProofVoid",
        f"{why} Pods that were released may be running twice."
        + (f" {devices.names(liars)} is distrusted." if liars else ""),
        condition=keys.PROOF_VOID,
        phase="Fencing",
        proof=None,
        commands=status.commands if has_cut else (),
        distrusted=(*status.distrusted, *(device.edition for device in liars)),
        watchdog=replace(status.watchdog, void=True) if status.watchdog and by_deadline else status.watchdog,
    )
