"""The addresses from which a node reaches its storage, and whether blocking them would cut off that node alone.

The controller and `fencing check` both ask here.
"""

import ipaddress
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from fencing.api.csi_addons import CSIAddonsNode, NetworkFence, NetworkFenceClass
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.storage_records import StorageClients

MAX_CIDRS = 32  # of one class and boot. One more is kept, which shows that the record is incomplete.
_LONGEST_CIDR = 64
_NODE_ADDRESSES_KEPT = 16
ByClass = dict[str, tuple[str, ...]]


@lru_cache(maxsize=32768)
def _span(cidr: str) -> tuple[int, int, int] | None:
    """The IP version, and the first and last address. None if it is no address."""
    try:
        network = ipaddress.ip_network(cidr, strict=False)
    except ValueError:
        return None
    return network.version, int(network.network_address), int(network.broadcast_address)


def overlap(ours: Iterable[str], theirs: Iterable[str]) -> str:
    """The first of `ours` that has an address in common with `theirs`, if one has."""
    spans = [span for each in theirs if (span := _span(each))]
    for cidr in ours if spans else ():
        if (a := _span(cidr)) and any(a[0] == b[0] and a[1] <= b[2] and b[1] <= a[2] for b in spans):
            return cidr
    return ""


def reports_by_node(objects: Iterable[CSIAddonsNode]) -> dict[str, ByClass]:
    found: dict[str, ByClass] = {}
    for each in objects:
        for status in each.status.network_fence_client_status:
            if cidrs := [_with_mask(cidr) for detail in status.details or () for cidr in detail.cidrs or ()]:
                known, name = found.setdefault(each.spec.driver.node_id, {}), status.network_fence_class_name
                known[name] = _union(known.get(name, ()), cidrs)
    return found


def _with_mask(cidr: str) -> str:
    span = None if "/" in cidr else _span(cidr[:_LONGEST_CIDR])
    return f"{cidr}/{32 if span[0] == 4 else 128}" if span else cidr[:_LONGEST_CIDR]


def _union(old: Iterable[str], new: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({*old, *new})[: MAX_CIDRS + 1])


def _own_addresses(node: Node) -> list[str]:
    return [each.address for each in node.status.addresses if each.type in ("InternalIP", "ExternalIP")]


class Addresses(NamedTuple):
    """What is known of every node's addresses."""

    nodes: Mapping[str, Node]
    lifecycles: Mapping[str, NodeLifecycle]
    reports: Mapping[str, ByClass]

    def _stored(self, node: Node) -> StorageClients | None:
        life = self.lifecycles.get(node.name)
        return life.status.storage_clients if life and life.belongs_to(node) else None

    @upholds("1: every address of the boot")
    def of_boot(self, node: Node, classes: Sequence[str]) -> StorageClients:
        """The record, brought up to date. It only grows during a boot, since an old connection keeps its address."""
        old, reported = self._stored(node) or StorageClients(""), self.reports.get(node.name, {})
        cidrs = dict(old.cidrs) if old.boot_id == node.boot_id else {}
        cidrs |= {name: _union(cidrs.get(name, ()), reported[name]) for name in classes if name in reported}
        own = dict.fromkeys([*_own_addresses(node), *old.node_addresses])
        return StorageClients(node.boot_id, cidrs, tuple(own)[:_NODE_ADDRESSES_KEPT])

    def problem(self, node: Node, classes: Sequence[str]) -> str:
        """Why blocking the node's addresses would be no proof, as a sentence, or "" if it would be."""
        record, name = self.of_boot(node, classes), node.name
        if not node.boot_id:
            return f"{name} reports no boot ID, so nothing would show when its block may be lifted."
        for each in classes:
            cidrs = record.cidrs.get(each, ())
            if not cidrs:
                return f"No CSIAddonsNode has reported an address of {name} for the class {each} during this boot."
            if len(cidrs) > MAX_CIDRS:
                return f"{name} has reported more than {MAX_CIDRS} addresses for the class {each}."
            if bad := [cidr for cidr in cidrs if _span(cidr) is None]:
                return f"{name} has reported {bad[0]!r} for the class {each}, which is not an address."
            if (old := overlap(cidrs, record.node_addresses)) and not overlap(cidrs, _own_addresses(node)):
                return f"{name} no longer has the address {old}, so its CSIAddonsNode is out of date."
        return self.shared(name, [cidr for each in classes for cidr in record.cidrs[each]])

    @upholds("5: no shared address")
    def shared(self, name: str, cidrs: Sequence[str]) -> str:
        for other, theirs in self._in_use():
            if other != name and (cidr := overlap(cidrs, theirs)):
                return f"{other} also uses the address {cidr} of {name}, so that is never blocked."
        return ""

    def _in_use(self) -> Iterator[tuple[str, list[str]]]:
        for name, node in self.nodes.items():
            stored = self._stored(node)
            recorded = stored.cidrs.values() if stored and stored.boot_id == node.boot_id else ()
            groups = (_own_addresses(node), *recorded, *self.reports.get(name, {}).values())
            yield name, [cidr for group in groups for cidr in group]
        # A watch that has stalled may hide the Node of a machine that has just joined.
        for name in sorted(self.reports.keys() - self.nodes.keys()):
            yield name, [cidr for group in self.reports[name].values() for cidr in group]


def missing_class(classes: Sequence[str], found: Mapping[str, NetworkFenceClass]) -> str:
    return next((f"There is no NetworkFenceClass {name}." for name in classes if name not in found), "")


@upholds("1: no rival unfence")
def rival(cidrs: Sequence[str], network_fences: Iterable[NetworkFence]) -> str:
    """CSI-Addons carries out every NetworkFence again when it restarts, so an old unfence would lift a new block."""
    for each in network_fences:
        if each.spec.fence_state == "Unfenced" and (cidr := overlap(cidrs, each.spec.cidrs)):
            return f"NetworkFence {each.name} unfences {cidr}, and could do so again at any time until it is deleted."
    return ""
