"""Warning, before planned work is asked for, that taking a node down would cost the control plane its quorum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fencing.api import keys, quorum
from fencing.api.objects import Node
from fencing.cli import output

if TYPE_CHECKING:
    from fencing.kube.client import Client


def shortfalls(client: Client, nodes: Sequence[Node]) -> list[str]:
    """A sentence for each node that the control plane cannot spare. One that is drained may go down at any moment."""
    if not any(node.control_plane for node in nodes):
        return []
    members = [each for each in client.list(Node) if each.control_plane]

    def stays(other: Node) -> bool:
        return other.holds(keys.READY) and not (other.holds(keys.DRAINED) or other.holds(keys.REQUIRED))

    lost = ((node.name, quorum.shortfall(node, members, stays)) for node in nodes)
    return [f"Taking {name} down would cost the quorum. {why}" for name, why in lost if why]


def warn(client: Client, nodes: Sequence[Node], consequence: str) -> None:
    for said in shortfalls(client, nodes):
        output.warn(f"{said} {consequence}")
