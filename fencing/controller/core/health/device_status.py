"""Writing what the checks have found into each FenceDevice's status."""

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.device import PROBLEMS_KEPT, DeviceStatus, FenceDevice, Problem
from fencing.api.schema import with_conditions
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices
from fencing.controller.core.health.device_checks import DeviceChecks, edition_of
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.reconciler import Reconciler, its_name
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing.controller.core.runtime.steps import Announce, UpdateStatus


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
    """None until there is something to say of some node."""
    checks = ctx.memory.part(DeviceChecks).checks
    earlier = {problem.node: problem for problem in old.problems if problem.reason != "SharedDevice"}
    warned = {warning.node: warning.message for warning in old.warnings}
    problems, warnings, seen_on, shown, news = [], [], [], (old.power, old.identity), False
    for name in served:
        check, node = checks.get(name, {}).get(device.name), ctx.cache.nodes.get(name)
        check = check if check and check.subject[0] == edition_of(device, node) else None
        if node and devices.was_seen_on(ctx, node, device):
            seen_on.append(device.hash_for(node))
        problem, warning = earlier.get(name), warned.get(name, "")
        if check and (found := check.finding):
            why = found.problem or (
                None if node else WaitReason("NoNode", f"There is no Node {name}. Correct nodeName.")
            )
            problem, warning, shown, news = Problem(name, *why) if why else None, found.warning, found[:2], True
        if check and (overriding := check.refuted or check.shared):
            problem, news = Problem(name, *overriding), True
        problems += [problem] if problem else []
        warnings += [Problem(name, "Warning", warning)] if warning else []
    lapsed = len(earlier) < len(old.problems) or len(seen_on) < len(old.seen_on)
    if served and not (news or (old.conditions and lapsed)):
        return None
    if problems:
        ready = (False, problems[0].reason, problems[0].message)
    else:
        ready = (True, "Checked", "") if served else (False, "NoNode", "Its nodeSelector selects no Node.")
    return DeviceStatus(
        device.metadata.generation,
        *(shown if device.spec.node_name else ("", "")),
        len(served),
        len(problems),
        tuple(problems[:PROBLEMS_KEPT]),
        tuple(seen_on),
        with_conditions(device.status.conditions, [(keys.DEVICE_READY, *ready)], ctx.wall),
        tuple(warnings[:PROBLEMS_KEPT]),
    )


RECONCILER = Reconciler("device", report, {FenceDevice: its_name})
