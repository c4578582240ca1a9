"""Safety rule 7, quorum: whether the control plane survives the loss of one more node."""

from collections.abc import Callable, Collection

from fencing.api.objects import Node


def shortfall(node: Node, control_plane: Collection[Node], stays: Callable[[Node], bool]) -> str:
    """What would be lost with the node, as a sentence, or "" if nothing would."""
    if not node.control_plane:
        return ""
    left = sum(other.name != node.name and stays(other) for other in control_plane)
    if 2 * left > len(control_plane):
        return ""
    return f"Only {left} of the {len(control_plane)} control-plane nodes would stay Ready, which is no majority."
