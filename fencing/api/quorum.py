"""Safety rule 7, quorum: whether etcd keeps a majority, and the cluster an API server, without one more node."""

from collections.abc import Callable, Collection

from fencing.api import keys
from fencing.api.objects import Node


def shortfall(node: Node, control_plane: Collection[Node], stays: Callable[[Node], bool]) -> str:
    """What would be lost with the node, as a sentence, or "" if nothing would."""
    if not node.control_plane:
        return ""
    left = [other for other in control_plane if other.name != node.name and stays(other)]
    # Where no node has etcd's own label, etcd runs beside each API server.
    labelled = any(each.has_role(keys.ETCD_LABEL) for each in control_plane)
    roles = (keys.ETCD_LABEL, keys.ARBITER_LABEL) if labelled else keys.CONTROL_PLANE_LABELS
    members, ready = (sum(each.has_role(*roles) for each in nodes) for nodes in (control_plane, left))
    if node.has_role(*roles) and 2 * ready <= members:
        kind = "etcd" if labelled else "control-plane"
        return f"Only {ready} of the {members} {kind} nodes would stay Ready, which is no majority."
    if node.has_role(*keys.API_SERVER_LABELS) and not any(each.has_role(*keys.API_SERVER_LABELS) for each in left):
        return "None of the other nodes with an API server is Ready."
    return ""
