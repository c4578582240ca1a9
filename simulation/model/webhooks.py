"""What a webhook on Nodes can do to a write: each takes the old and the new Node, and gives the one to store."""

from collections.abc import Callable

from msgspec.structs import replace

from fencing.api.objects import Node
from simulation.model.api import Refused, with_meta


def down(old: Node, new: Node) -> Node:
    raise Refused('failed calling webhook "nodes.example.com"')


def down_for_status(old: Node, new: Node) -> Node:
    return new if new.status == old.status else down(old, new)


def lets_all_pass(old: Node, new: Node) -> Node:
    return new


def keeps_the_taints(old: Node, new: Node) -> Node:
    """It also stamps the Node, so that every write makes a new version."""
    stamps = {**new.metadata.annotations, "example.com/reviewed": old.metadata.resource_version}
    return with_meta(replace(new, spec=replace(new.spec, taints=old.spec.taints)), annotations=stamps)


def rewords_conditions(old: Node, new: Node) -> Node:
    said = old.status.conditions
    conditions = tuple(each if each in said else replace(each, message="Reviewed.") for each in new.status.conditions)
    return replace(new, status=replace(new.status, conditions=conditions))


REWRITING: tuple[Callable[[Node, Node], Node], ...] = (keeps_the_taints, rewords_conditions)
