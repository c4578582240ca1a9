"""The three conditions and their taints. Safety rule 9 is here: we remove only our own marks, and those that asked.

A condition and its taint are two writes, so both are derived afresh from what is stored, and a crash between them
does no harm. The writes run beside the fence's own steps, so that a webhook on Nodes holds up only what needs them.
"""

from typing import NamedTuple

from fencing.api import keys, out_of_service
from fencing.api.objects import Condition, Node, Taint
from fencing.api.requests import OUR_REASON, OUR_VALUE
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import At, Mark, Result
from fencing.controller.core.runtime.steps import MARKS, Announce, PatchNode, SetConditions, Step

PATIENCE = 2.0  # a write that has had no answer for this long is taken to hang
NO_EXECUTE = Taint(keys.REQUIRED_TAINT, "NoExecute", OUR_VALUE)
_REQUIRED = Taint(keys.REQUIRED_TAINT, "NoSchedule", OUR_VALUE)
_COMPLETE = Taint(keys.COMPLETE_TAINT, "NoSchedule")


class Marks(NamedTuple):
    """What a Node should carry. The default is nothing."""

    triaged: WaitReason | None = None
    triaged_effect: str = "None"
    required: str = ""  # the condition's message
    no_execute: bool = False
    complete: WaitReason | None = None
    out_of_service: bool = False


def apply(ctx: ReconcileContext, node: Node, marks: Marks, *, urgent: bool = True) -> Result | None:
    """The next write that brings the Node closer to `marks`, or None if it has them."""
    required = WaitReason(OUR_REASON, marks.required) if marks.required else None
    wanted = {keys.TRIAGED: marks.triaged, keys.REQUIRED: required, keys.COMPLETE: marks.complete}
    news = None if marks.required else _triage_news(node, marks.triaged)
    step = set_conditions(ctx, node, wanted, news)
    # A webhook may stand in the way of the conditions alone.
    if step is None or ctx.keeps_failing((MARKS, node.name), step):
        step = _taints(ctx, node, marks) or step
    if step is None:
        ctx.memory.failing.pop((MARKS, node.name), None)
        return None
    return Result(Mark(step, urgent))


def obstacle(ctx: ReconcileContext, node_name: str) -> tuple[str, At]:
    """What keeps our writes from the Node, if anything does yet, and when to ask again."""
    hangs_at = ctx.memory.marking.get(node_name, ctx.now) + PATIENCE
    _, error = ctx.memory.failing.get((MARKS, node_name), (None, ""))
    if error:
        return f"A write to the Node failed, and is being repeated: {error[:500].rstrip('.')}.", At(hangs_at)
    return "A write to the Node gets no answer, as when a webhook hangs." * (ctx.now >= hangs_at), At(hangs_at)


def set_conditions(
    ctx: ReconcileContext, node: Node, wanted: dict[str, WaitReason | None], news: Announce | None = None
) -> Step | None:
    """Each is True with its sentence, or False. While all are to be False, missing ones are not added."""
    if all(_says(node.condition(name), why) for name, why in wanted.items()):
        return None
    conditions = []
    for name, why in wanted.items():
        old, status = node.condition(name), "True" if why else "False"
        since = old.last_transition_time if old and old.status == status else None
        conditions.append(Condition(name, status, *(why or ("Clear", "")), since or ctx.stamp(ctx.now)))
    return SetConditions(node, tuple(conditions), news=news)


def _says(condition: Condition | None, why: WaitReason | None) -> bool:
    if why is None:
        return condition is None or not condition.holds
    return condition is not None and (condition.status, condition.reason, condition.message) == ("True", *why)


def _triage_news(node: Node, why: WaitReason | None) -> Announce | None:
    old = node.condition(keys.TRIAGED)
    if why and not (old and old.holds and old.reason == why.reason):
        return Announce((node,), "Triaged", why.message, warning=True)
    if not why and old and old.holds and not node.holds(keys.REQUIRED):
        return Announce((node,), "Healthy", f"{node.name} is no longer triaged.")
    return None


@upholds("9: our taints")
def _taints(ctx: ReconcileContext, node: Node, marks: Marks) -> Step | None:
    note = node.metadata.annotations.get(keys.OWNS_OUT_OF_SERVICE)
    if not (node.spec.taints or note is not None or marks.triaged or marks.required):
        return None
    owned = out_of_service.ours(node)
    taints_if = {
        Taint(keys.TRIAGED_TAINT, marks.triaged_effect): marks.triaged and marks.triaged_effect != "None",
        _REQUIRED: marks.required,
        NO_EXECUTE: marks.no_execute,
        _COMPLETE: marks.complete,
        out_of_service.TAINT: marks.out_of_service,
    }
    wanted = [taint for taint, on in taints_if.items() if on]
    places = {(taint.key, taint.effect) for taint in wanted}

    def stays(taint: Taint) -> bool:
        if (taint.key, taint.effect) in places:
            return True
        if taint.key == keys.OUT_OF_SERVICE:
            return taint != owned
        if taint.key == keys.REQUIRED_TAINT:
            return bool(marks.required) and taint.value != OUR_VALUE
        return taint.key not in (keys.TRIAGED_TAINT, keys.COMPLETE_TAINT)

    added = [taint for taint in wanted if not node.tainted(taint.key, taint.effect)]
    taints = (
        *filter(stays, node.spec.taints),
        *(Taint(t.key, t.effect, t.value, ctx.stamp(ctx.now) if t.effect == "NoExecute" else None) for t in added),
    )
    # The note of ownership comes with the taint, and goes one write after it, since a webhook may put the taint back.
    if marks.out_of_service:
        wanted_note = "true" if owned or out_of_service.TAINT in added else None
    else:
        wanted_note = out_of_service.removal_note(owned) if owned else None
    if taints == node.spec.taints and wanted_note == note:
        return None
    return PatchNode(node, taints, {keys.OWNS_OUT_OF_SERVICE: wanted_note})
