"""Safety rule 1, no release without proof: getting it, level by level, and taking it back if the boot is seen alive."""

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.device import FenceDevice
from fencing.api.fence import Command, Proof, ProofKind
from fencing.api.objects import Node
from fencing.controller.core.fence.marking import mark
from fencing.controller.core.health import devices
from fencing.controller.core.methods import watchdog
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.power import levels as power_levels
from fencing.controller.core.methods.power import restore
from fencing.controller.core.policy import limits
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Step, Update

LONGEST_RETRY = 10.0
_WAY_OUT = "It keeps trying. If you know that the machine is off: fencing confirm {}"
_NO_RESET = watchdog.Waiting(WaitReason("NoDevice", "If the machine no longer exists, no device can prove it off."))


def seek(case: FenceContext) -> Step | None:
    node, progress = case.node, case.progress
    progress.proof_held = progress.alive_since = progress.marked = None
    if progress.admitted is None:
        progress.admitted = case.ctx.now
    if node is None or node.boot_id != case.spec.boot_id:
        return mark(case) or _after_the_boot(case, progress.admitted)
    if case.spec.confirmed_off:
        return _proven(case, "Confirmation", "An admin confirmed that the machine is off.")
    # The devices are read while the marks are written.
    found = _try_levels(case, node, progress.admitted)
    if step := mark(case) or (found if isinstance(found, Step) else None):
        return step
    return _wait_or_fall_back(case, node, found if isinstance(found, WaitReason) else None)


def _try_levels(case: FenceContext, node: Node, admitted: float) -> Step | WaitReason | None:
    """Each level in order until one is under way. Once all have failed, each is retried on its own."""
    ctx, progress = case.ctx, case.progress
    levels = devices.levels_of(ctx, case.name)
    progress.failures = {number: hold for number, hold in progress.failures.items() if number in levels}
    all_failed = len(progress.failures) == len(levels)
    waiting = None
    for number, level in levels.items():
        if number in progress.failures and not (all_failed and ctx.after(progress.retry_at[number])):
            continue
        standing = power_levels.examine(case, level, max(admitted, progress.retry_at.get(number, admitted)))
        if standing.failure:
            progress.failures[number] = standing.failure
            progress.retry_at[number] = ctx.now + min(2.0 ** min(progress.retries[number], 5), LONGEST_RETRY)
            progress.retries[number] += 1
            ctx.after(min(progress.retry_at.values()))
            continue
        if standing.proven:
            return _proven_off(case, level)
        if standing.refuted:
            return _refute(case, level)
        found = _cut(case, node, standing.live) if standing.live else standing.waiting
        # A level that may not be cut makes way for one that is off already, unless it is known to be this machine's.
        makes_way = standing.live and isinstance(found, WaitReason) and not power_levels.identified(case, standing.live)
        if isinstance(found, Step) or not (all_failed or makes_way):
            return found or waiting
        waiting = waiting or found
    if not all_failed and progress.failures:
        ctx.after(max(min(progress.retry_at.values()), ctx.now + 0.001))
    return waiting


def _cut(case: FenceContext, node: Node, live: tuple[FenceDevice, ...]) -> Step | WaitReason | None:
    ctx = case.ctx
    if blocked := limits.may_cut(ctx, node, case.fence) or mark(case) or ctx.read_lately(Node, case.name):
        return blocked
    commands = {command.device: command for command in case.status.commands}
    if unstored := [each for each in live if commands.get(each.name) != Command(each.name, "OffSent")]:
        commands.update({device.name: Command(device.name, "OffSent") for device in unstored})
        message = f"Cutting the power of {case.name} through {devices.names(unstored)}."
        limits.claim(ctx, case.fence)
        return case.record("PoweringOff", message, commands=tuple(commands.values()))
    for device in live:
        devices.operate(ctx, case.machine, device, "off")
    return None


def _wait_or_fall_back(case: FenceContext, node: Node, waiting: WaitReason | None) -> Step | None:
    failures = list(case.progress.failures.values())
    said = " ".join(hold.message for hold in failures)
    if len(failures) < len(devices.levels_of(case.ctx, case.name)) and not case.status.watchdog:
        hold = waiting or (
            WaitReason(failures[-1].reason, f"{said} The next level is being tried.") if failures else None
        )
        return hold and case.wait(hold, warning=bool(failures))
    found = _NO_RESET if case.spec.source == "Retirement" else watchdog.seek(case, node)
    if isinstance(found, watchdog.Deadline):
        return _proven(case, "WatchdogDeadline", found.message)
    if not isinstance(found, watchdog.Waiting):
        return found
    if not found.stalled:
        return case.wait(WaitReason(found.hold.reason, f"{said} {found.hold.message}".strip()), warning=False)
    said = said or f"{case.name} has no FenceDevice."
    reason = failures[-1].reason if failures else found.hold.reason
    hold = waiting or WaitReason(reason, f"No proof yet. {said} {found.hold.message} {_WAY_OUT.format(case.name)}")
    return case.wait(hold, all_levels_failed=True)


def _after_the_boot(case: FenceContext, admitted: float) -> Step | None:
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
        for level in devices.levels_of(case.ctx, case.name).values():
            if not sent.isdisjoint(device.name for device in level):
                standing = power_levels.examine(case, level, admitted)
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


def _proven_off(case: FenceContext, level: list[FenceDevice]) -> Step:
    message = f"{devices.names(level)} read back Off."
    return _proven(case, "PowerOff", message, tuple(device.name for device in level))


def _proven(case: FenceContext, kind: ProofKind, message: str, sources: tuple[str, ...] = ()) -> Step:
    stopped = case.node.boot_id if case.node and kind == "PowerOff" else case.spec.boot_id
    proof = Proof(kind, times.micro_stamp(case.ctx.wall), message, stopped, sources)
    return case.record("Fenced", message, phase="Fenced", proof=proof)


def _refute(case: FenceContext, level: list[FenceDevice]) -> Step:
    why = f"{devices.names(level)} reads Off while the kubelet of {case.name} goes on renewing its Lease."
    distrusted = (*case.status.distrusted, *(device.edition for device in level))
    return case.record("ProofVoid", f"{why} It is distrusted.", condition=keys.PROOF_VOID, distrusted=distrusted)


def void_if_alive(case: FenceContext) -> Step | None:
    """If the fenced boot is seen alive, stop releasing, distrust what gave the proof, and seek another."""
    ctx, node, progress, status = case.ctx, case.node, case.progress, case.status
    proof = status.proof
    if progress.proof_held is None:
        progress.proof_held = ctx.now
    if proof is None or node is None or node.boot_id != proof.boot_id:
        return None
    if proof.kind == "Confirmation" and not case.spec.confirmed_off:
        return _void(case, f"The confirmation that {case.name} is off was taken back, or its kubelet was seen alive.")
    heartbeats = ctx.heartbeats(case.name)
    if not heartbeats.renewed_after(progress.proof_held):
        return None
    if progress.alive_since is None:
        progress.alive_since = heartbeats.seen
    # A new boot's kubelet may renew its Lease before it reports its boot ID, so it is given time to do that.
    restarting = status.watchdog or any(command.state != "OffSent" for command in status.commands)
    if heartbeats.seen < progress.alive_since + min(case.heartbeat_late, 9.0 if restarting else 2.0):
        return None
    if step := ctx.read_since(Node, case.name, heartbeats.seen - 1.0):
        return step
    if proof.kind == "Confirmation":
        return Update(replace(case.fence, spec=replace(case.spec, confirmed_off=False)))
    return _void(case, f"The proof was false: the fenced boot of {case.name} goes on renewing its Lease.")


def _void(case: FenceContext, why: str) -> Step:
    status, known = case.status, case.ctx.cache.devices
    assert status.proof is not None
    liars = [known[name] for name in status.proof.devices if name in known]
    by_deadline = status.watchdog and status.proof.kind == "WatchdogDeadline"
    # The On that a rejoin sent to a machine found off is no licence to cut: such a fence is admitted afresh.
    has_cut = case.fence.step("PoweringOff") or any(command.state == "OffSent" for command in status.commands)
    case.progress.admitted = None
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
