"""Puts into words what changed between two versions of an object. No I/O."""

from collections.abc import Iterator

from fencing.api.fence import NodeFence
from fencing.api.objects import Node, Object, Pod, VolumeAttachment

Fact = tuple[str, str]
"""A few fixed words that a scenario can wait for, and a sentence that goes with them."""
_STORAGE_STEPS = ("Blocking", "Isolated", "Unblocking", "Unblocked")


def describe(before: Object | None, after: Object | None) -> Iterator[Fact]:
    old, new = _facts(before), _facts(after)
    yield from ((fact, detail) for fact, detail in new.items() if fact not in old and _news(fact, old))
    if after is None:
        yield "deleted", ""
    elif isinstance(before, Node) and isinstance(after, Node):
        if before.boot_id != after.boot_id:
            yield "new boot ID", ""
        yield from ((f"un{fact}", "") for fact in old if fact not in new and fact.startswith(("tainted", "cordoned")))


def _news(fact: str, old: dict[str, str]) -> bool:
    """A condition that first appears as False says nothing."""
    name, _, status = fact.partition("=")
    return status != "False" or any(each.startswith(f"{name}=") for each in old)


def _facts(obj: Object | None) -> dict[str, str]:
    match obj:
        case Node():
            return {
                **{f"{each.type}={each.status}": each.message if each.holds else "" for each in obj.status.conditions},
                **{f"tainted {each.key}:{each.effect}": "" for each in obj.spec.taints},
                **({"cordoned": ""} if obj.spec.unschedulable else {}),
            }
        case NodeFence():
            storage = {step.name: step.message for step in obj.status.steps if step.name in _STORAGE_STEPS}
            return {obj.status.phase: obj.status.message or obj.spec.reason, **storage}
        case Pod():
            return {
                **({f"{obj.status.phase or 'Pending'} on {obj.spec.node_name}": ""} if obj.spec.node_name else {}),
                **({"terminating": ""} if obj.deleting else {}),
            }
        case VolumeAttachment():
            return {f"attaching to {obj.spec.node_name}": ""}
    return {}
