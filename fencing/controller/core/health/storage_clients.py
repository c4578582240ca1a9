"""Watching CSI-Addons while some policy or fence needs it, and recording each boot's storage addresses.

A node's CSIAddonsNode is deleted once the node is dead, so its addresses are stored in its NodeLifecycle beforehand.
That is deleted with its Node, which may be made again in the same boot, so each controller also remembers the record.
Until the resources exist and we may read them, their watches keep trying, and everything here answers "not listed".
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from fencing.api import keys, storage_addresses
from fencing.api.changes import Scope
from fencing.api.csi_addons import CSIAddonsNode, NetworkFence, NetworkFenceClass
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node
from fencing.api.policy import FencingPolicy
from fencing.api.storage_addresses import Addresses, ByClass
from fencing.api.storage_records import StorageClients
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler, edited
from fencing.controller.core.runtime.result import NOTHING, Notify, Result, Wake, Watch
from fencing.controller.core.runtime.steps import UpdateStatus

CSI_ADDONS = "CSI-Addons"  # the topic that is notified when one of its objects changes
CLASSES, CLIENTS, NETWORK_FENCES = Scope(NetworkFenceClass), Scope(CSIAddonsNode), Scope(NetworkFence)
_TASKS = ("clients", "fences")
_DELETED_NODES_KEPT = 256


@dataclass
class _Reports:
    by_node: dict[str, ByClass] = field(default_factory=dict)


@dataclass
class _Records:
    by_node: dict[str, StorageClients] = field(default_factory=dict)  # the last that was seen in its NodeLifecycle


def listed(ctx: ReconcileContext, scope: Scope) -> dict[str, Any] | None:
    """The objects of one of CSI-Addons' kinds by key, or None if they have not been listed."""
    table = ctx.cache.tables.get(scope)
    return table.objects if table and table.position else None


def addresses(ctx: ReconcileContext) -> Addresses:
    return Addresses(ctx.cache.nodes, ctx.cache.all(NodeLifecycle), ctx.memory.part(_Reports).by_node)


def lost_addresses(ctx: ReconcileContext, node: Node) -> bool:
    """Whether its NodeLifecycle lacks an address that was once recorded for this boot."""
    life = ctx.cache.all(NodeLifecycle).get(node.name)
    stored = life.status.storage_clients if life and life.belongs_to(node) else None
    kept = stored.cidrs if stored and stored.boot_id == node.boot_id else {}
    return any(set(cidrs) - set(kept.get(name, ())) for name, cidrs in _remembered(ctx, node).items())


def _remembered(ctx: ReconcileContext, node: Node) -> ByClass:
    known = ctx.memory.observed.part(_Records).by_node.get(node.name)
    return known.cidrs if known and known.boot_id == node.boot_id else {}


def _with_remembered(ctx: ReconcileContext, node: Node, record: StorageClients) -> StorageClients:
    both = {name: {*cidrs, *record.cidrs.get(name, ())} for name, cidrs in _remembered(ctx, node).items()}
    merged = {name: tuple(sorted(cidrs)[: storage_addresses.MAX_CIDRS + 1]) for name, cidrs in both.items()}
    return replace(record, cidrs=record.cidrs | merged)


def _remember(ctx: ReconcileContext, name: str, record: StorageClients) -> None:
    known, nodes = ctx.memory.observed.part(_Records).by_node, ctx.cache.nodes
    known[name] = record
    if len(known) > len(nodes) + _DELETED_NODES_KEPT:
        del known[next(each for each in known if each not in nodes)]


def asked_for(cache: ClusterCache) -> bool:
    return any(policy.spec.storage_fence for policy in cache.policies.values())


def _watch(ctx: ReconcileContext, task: str) -> Result:
    """Two tasks, so that a NetworkFence's answer does not have every node's report read again."""
    ours = [each for each in (listed(ctx, NETWORK_FENCES) or {}).values() if keys.BLOCKS in each.metadata.annotations]
    if not (asked_for(ctx.cache) or ours or any(fence.blocks for fence in ctx.cache.all(NodeFence).values())):
        return NOTHING
    if task == "fences":
        nodes = sorted({each.metadata.annotations[keys.BLOCKS] for each in ours})
        return Result(Watch(CLASSES), Watch(NETWORK_FENCES), Notify(CSI_ADDONS), *(Wake("storage", n) for n in nodes))
    reports = ctx.memory.part(_Reports)
    old, reports.by_node = reports.by_node, storage_addresses.reports_by_node((listed(ctx, CLIENTS) or {}).values())
    changed = (name for name, found in reports.by_node.items() if old.get(name) != found)
    return Result(Watch(CLIENTS), Notify(CSI_ADDONS), *(Wake(RECORDER.name, name) for name in changed))


def _record(ctx: ReconcileContext, name: str) -> Result:
    node, life, health = ctx.cache.nodes.get(name), ctx.cache.all(NodeLifecycle).get(name), ctx.memory.health.get(name)
    settings = health.policy.spec.storage_fence if health else None
    if not (settings and node and life and life.belongs_to(node)):
        return NOTHING
    if (old := life.status.storage_clients) and not lost_addresses(ctx, node):
        _remember(ctx, name, old)
    record = _with_remembered(ctx, node, addresses(ctx).of_boot(node, settings.classes))
    if record == old or not (old or record.cidrs):
        return NOTHING
    write = UpdateStatus(replace(life, status=replace(life.status, storage_clients=record)))
    # Our copy of the Node may be older than the record, which would then be lost.
    read = ctx.read_lately(Node, name) if old and old.boot_id != record.boot_id else None
    return Result(read or write)


def _its_name_if_asked_for(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return (new.name,) if new and asked_for(cache) else ()


def _nodes_of_policy(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return cache.nodes if edited(old, new) and asked_for(cache) else ()


def _tasks_of_fence(cache: ClusterCache, old: NodeFence | None, new: NodeFence | None) -> Iterable[str]:
    return _TASKS if bool(old and old.blocks) != bool(new and new.blocks) else ()


WATCHER = Reconciler(
    "csi-addons",
    _watch,
    {FencingPolicy: lambda cache, old, new: _TASKS if edited(old, new) else (), NodeFence: _tasks_of_fence},
)
RECORDER = Reconciler(
    "storage-addresses",
    _record,
    {Node: _its_name_if_asked_for, NodeLifecycle: _its_name_if_asked_for, FencingPolicy: _nodes_of_policy},
    observes=True,
)
