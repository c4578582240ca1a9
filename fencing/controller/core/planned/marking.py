"""What planned work puts on a Node. Safety rule 9: a cordon or a label comes off only if we put it there.

The note of ownership travels in the same write as its mark, so the two never disagree.
"""

from typing import NamedTuple

from fencing.api import keys
from fencing.api.drain import DRAINING
from fencing.api.objects import Node, Taint
from fencing.api.safety import upholds
from fencing.controller.core.runtime.steps import PatchNode, Step

RETIRING = Taint(keys.RETIRING_TAINT, "NoSchedule")


class Marks(NamedTuple):
    cordon: bool
    retiring: bool
    no_daemon_sets: bool


@upholds("9: our cordons")
def apply(node: Node, marks: Marks, *, may_add: bool) -> Step | None:
    """The write that gives the Node these marks, if one is needed.

    `may_add` is false while we do not hold the maintenance lease. Marks are then only removed, once no longer wanted.
    """
    meta = node.metadata
    notes: dict[str, str | None] = {}
    cordon: bool | None = None
    labels: dict[str, str | None] | None = None
    if marks.cordon and may_add and not node.spec.unschedulable:
        cordon, notes[keys.OWNS_CORDON] = True, "true"
    elif not marks.cordon and keys.OWNS_CORDON in meta.annotations:
        cordon, notes[keys.OWNS_CORDON] = False, None
    if marks.retiring and may_add and keys.NO_LOAD_BALANCERS not in meta.labels:
        labels, notes[keys.OWNS_NO_LOAD_BALANCERS] = {keys.NO_LOAD_BALANCERS: "true"}, "true"
    elif not marks.retiring and keys.OWNS_NO_LOAD_BALANCERS in meta.annotations:
        labels, notes[keys.OWNS_NO_LOAD_BALANCERS] = {keys.NO_LOAD_BALANCERS: None}, None
    taints = node.spec.taints
    for taint, wanted in ((RETIRING, marks.retiring), (DRAINING, marks.no_daemon_sets)):
        if not wanted:
            taints = tuple(each for each in taints if (each.key, each.effect) != (taint.key, taint.effect))
        elif may_add and not node.tainted(taint.key, taint.effect):
            taints = (*taints, taint)
    if not notes and taints == node.spec.taints:
        return None
    return PatchNode(node, taints, notes or None, labels, unschedulable=cordon)


def keep_finalizer(node: Node, wanted: bool) -> Step | None:
    if wanted == (keys.RETIRE_FINALIZER in node.metadata.finalizers) or (wanted and node.deleting):
        return None
    return PatchNode(node, finalizers=node.toggled(keys.RETIRE_FINALIZER))
