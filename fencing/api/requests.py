"""Asking for a fence on the Node itself, with the FencingRequired condition or its taint."""

from typing import Literal

from fencing.api import keys
from fencing.api.objects import Node

# Our own FencingRequired marks carry these, so that one that is left over is never taken for a request.
OUR_REASON = "FenceUnderWay"
OUR_VALUE = "controller"


def request_on(node: Node) -> Literal["Condition", "Taint"] | None:
    """How someone else has asked on the Node for a fence, if at all."""
    condition = node.condition(keys.REQUIRED)
    if condition and condition.holds and condition.reason != OUR_REASON:
        return "Condition"
    return "Taint" if has_request_taint(node) else None


def has_request_taint(node: Node) -> bool:
    return any(taint.key == keys.REQUIRED_TAINT and taint.value != OUR_VALUE for taint in node.spec.taints)
