"""Removes our taints, conditions and finalizers from Nodes and pods, and nobody else's (safety rule 9)."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from fencing.api import keys, locks, out_of_service
from fencing.api.objects import Lease, Node, Object, Pod
from fencing.errors import FencingError
from fencing.kube.client import STRATEGIC, Client, path_of
from fencing.kube.errors import ApiError, NotInstalled

T = TypeVar("T", bound=Object)
_ATTEMPTS = 10


def _our_node_keys(sort: keys.Sort) -> set[str]:
    """The catalog says which keys the controller clears, so a new mark cannot be forgotten here."""
    return {each.name for each in keys.CATALOG if (each.sort, each.on, each.cleared_by) == (sort, "Node", keys.US)}


def listed(client: Client, kind: type[T], **scope: str) -> list[T]:
    """Like `client.list`, but empty if the CRD is gone, so that an interrupted uninstall can be run again."""
    try:
        return client.list(kind, **scope)
    except NotInstalled:
        return []


def _retry_on_conflict(client: Client, obj: T, write: Callable[[T], object]) -> None:
    """Repeats `write` on the newest version until it succeeds, or the object is gone."""
    for _ in range(_ATTEMPTS):
        try:
            write(obj)
            return
        except ApiError as error:
            if error.status == 404:
                return
            if error.status != 409:
                raise
        latest = client.get(type(obj), obj.key)
        if latest is None or latest.uid != obj.uid:
            return
        obj = latest
    raise FencingError(f"{obj.KIND.name} {obj.key} keeps changing. Run the command again")


def _our_finalizer(name: str) -> bool:
    return name.startswith(f"{keys.GROUP}/")


def drop_finalizers(client: Client, obj: Object) -> None:
    def write(latest: Object) -> None:
        meta = latest.metadata
        kept = [name for name in meta.finalizers if not _our_finalizer(name)]
        if len(kept) < len(meta.finalizers):
            patch = {"metadata": {"resourceVersion": meta.resource_version, "finalizers": kept}}
            client.patch(type(latest), latest.key, patch)

    _retry_on_conflict(client, obj, write)


def held_pods(client: Client) -> Iterator[Pod]:
    for page, _ in client.pages(Pod):
        yield from (pod for pod in page if any(map(_our_finalizer, pod.metadata.finalizers)))


def _node_patch(node: Node) -> dict[str, Any]:
    annotations = node.metadata.annotations
    taints, owned = _our_node_keys("taint"), out_of_service.ours(node)
    kept = [taint for taint in node.spec.taints if taint.key not in taints and taint != owned]
    spec: dict[str, Any] = {"taints": msgspec.to_builtins(kept)} if len(kept) < len(node.spec.taints) else {}
    if keys.OWNS_CORDON in annotations:
        spec["unschedulable"] = None
    metadata: dict[str, Any] = {}
    if keys.OWNS_NO_LOAD_BALANCERS in annotations:
        metadata["labels"] = {keys.NO_LOAD_BALANCERS: None}
    if ours := _our_node_keys("annotation") & annotations.keys():
        metadata["annotations"] = dict.fromkeys(ours)
    if not spec and not metadata:
        return {}
    return {"metadata": {**metadata, "resourceVersion": node.metadata.resource_version}, "spec": spec}


def _our_conditions(node: Node) -> set[str]:
    return _our_node_keys("condition") & {condition.type for condition in node.status.conditions}


def marked(node: Node) -> bool:
    return bool(_node_patch(node) or _our_conditions(node) or any(map(_our_finalizer, node.metadata.finalizers)))


def unmark(client: Client, node: Node) -> None:
    def write(latest: Node) -> None:
        if conditions := _our_conditions(latest):
            removals = [{"type": name, "$patch": "delete"} for name in sorted(conditions)]
            latest = client.patch(Node, latest.key, {"status": {"conditions": removals}}, "status", STRATEGIC)
        if patch := _node_patch(latest):
            latest = client.patch(Node, latest.key, patch)
        drop_finalizers(client, latest)

    _retry_on_conflict(client, node, write)


def can_be_deleted(lease: Lease, now: float) -> bool:
    """Whether we made this maintenance lease, and nobody else holds it."""
    return locks.holder(lease, now) in ("", locks.OUR_HOLDER) and keys.FORMAT in lease.metadata.annotations


def drop_maintenance_lease(client: Client, lease: Lease, now: float) -> None:
    """Deletes a lease that we made, and frees one that we only hold. Another holder's stays as it is."""

    def write(latest: Lease) -> None:
        if can_be_deleted(latest, now):
            unchanged = {"preconditions": {"resourceVersion": latest.metadata.resource_version}}
            client.request("DELETE", path_of(Lease, latest.key), unchanged)
        elif latest.spec.holder_identity == locks.OUR_HOLDER:
            client.update(locks.released(latest))

    _retry_on_conflict(client, lease, write)


def release_medik8s_leases(client: Client) -> None:
    """Those that we hold would keep medik8s away from their nodes for up to an hour."""

    def write(latest: Lease) -> None:
        if latest.spec.holder_identity == locks.OUR_HOLDER:
            client.update(locks.released_to_medik8s(latest))

    for lease in client.list(Lease, namespace=keys.MEDIK8S_LEASES):
        _retry_on_conflict(client, lease, write)
