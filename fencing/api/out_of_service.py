"""Whose out-of-service taint a Node has. Admins and other tools set the same one, so a note on the Node claims ours."""

from fencing.api import keys
from fencing.api.objects import Node, Taint
from fencing.api.safety import upholds

TAINT = Taint(keys.OUT_OF_SERVICE, "NoExecute", "nodeshutdown")
_REMOVING = "removing/1 "


def removal_note(taint: Taint) -> str:
    """The note while our taint comes off. It names that very taint, so that one which is added meanwhile stays."""
    return f"{_REMOVING}{taint.time_added}"


@upholds("9: our out-of-service taint")
def ours(node: Node) -> Taint | None:
    """The note alone is not enough: a webhook may have stored it, and dropped our taint."""
    note = node.metadata.annotations.get(keys.OWNS_OUT_OF_SERVICE)
    if note is None:
        return None
    for taint in node.spec.taints:
        if (taint.key, taint.effect, taint.value) == (TAINT.key, TAINT.effect, TAINT.value):
            return None if note.startswith(_REMOVING) and note != removal_note(taint) else taint
    return None
