"""What a storage fence would do for each node: which pods it covers, why not the others, and what is in its way.

Nothing is read for a node whose policy has no `storageFence`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from fencing.api import keys, storage_addresses, storage_coverage
from fencing.api.changes import pods_on
from fencing.api.csi_addons import CSIAddonsNode, NetworkFence, NetworkFenceClass
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node, PersistentVolume, PersistentVolumeClaim, Pod
from fencing.api.storage_addresses import Addresses
from fencing.api.storage_records import StorageFence
from fencing.cli.output import listing, sentence
from fencing.cli.reports.snapshot import Snapshot
from fencing.kube.errors import ApiError

if TYPE_CHECKING:
    from fencing.kube.client import Client

_NOT_INSTALLED = "The cluster does not have CSI-Addons' resources. Install CSI-Addons."
_NOT_RECORDED = (
    "The controller has not recorded its addresses. It needs the rights that the chart's storageFence.enabled grants."
)


class Coverage(Struct, frozen=True, rename="camel"):
    """`problem` is why a block would move no pod at all. `unknown` is why this report could not be made."""

    node: str
    addresses: tuple[str, ...] = ()
    problem: str = ""
    covered: tuple[str, ...] = ()
    not_covered: dict[str, str] = {}
    unknown: str = ""


class _Reader:
    """The snapshot may hold one Node only, and an address must be compared with those of all."""

    def __init__(self, client: Client, only: str) -> None:
        self._client, self._only = client, only

    @cached_property
    def classes(self) -> dict[str, NetworkFenceClass]:
        return {each.name: each for each in self._client.list(NetworkFenceClass)}

    @cached_property
    def network_fences(self) -> list[NetworkFence]:
        return self._client.list(NetworkFence)

    @cached_property
    def addresses(self) -> Addresses:
        nodes = {each.name: each for each in self._client.list(Node)}
        lives = {each.name: each for each in self._client.list(NodeLifecycle)}
        return Addresses(nodes, lives, storage_addresses.reports_by_node(self._client.list(CSIAddonsNode)))

    @cached_property
    def pods(self) -> dict[str, list[Pod]]:
        by_node: dict[str, list[Pod]] = {}
        for pod in self._client.list(Pod, fields=pods_on(self._only).fields if self._only else ""):
            by_node.setdefault(pod.spec.node_name, []).append(pod)
        return by_node

    @cached_property
    def volumes(self) -> dict[str, PersistentVolume | None]:
        """By the key of their claim."""
        volumes = {each.name: each for each in self._client.list(PersistentVolume)}
        return {each.key: volumes.get(each.spec.volume_name) for each in self._client.list(PersistentVolumeClaim)}


def coverage(client: Client, snapshot: Snapshot, nodes: Sequence[Node]) -> list[Coverage]:
    wanted = [(node, settings) for node in nodes if (settings := snapshot.policy(node).spec.storage_fence)]
    reader = _Reader(client, wanted[0][0].name if len(wanted) == 1 else "")
    try:
        return [_of_node(reader, snapshot, node, settings) for node, settings in wanted]
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        problem, unknown = (_NOT_INSTALLED, "") if error.status == 404 else ("", sentence(str(error)))
        return [Coverage(node.name, problem=problem, unknown=unknown) for node, _ in wanted]


def _of_node(reader: _Reader, snapshot: Snapshot, node: Node, settings: StorageFence) -> Coverage:
    backends = {reader.classes[name].backend for name in settings.classes if name in reader.classes}
    cidrs = sorted({cidr for each in reader.addresses.of_boot(node, settings.classes).cidrs.values() for cidr in each})
    verdicts = {
        pod.key: storage_coverage.judge(pod, settings.pod_selector, backends, reader.volumes.get).why_not
        for pod in reader.pods.get(node.name, ())
        if not pod.stopped
    }
    covered = tuple(key for key, why_not in verdicts.items() if not why_not)
    others = {key: why_not for key, why_not in verdicts.items() if why_not}
    return Coverage(node.name, tuple(cidrs), _problem(reader, snapshot, node, settings, cidrs), covered, others)


def _problem(reader: _Reader, snapshot: Snapshot, node: Node, settings: StorageFence, cidrs: list[str]) -> str:
    if snapshot.policy(node).spec.release == "None":
        return "Its policy has release: None, under which no pod is moved."
    life = reader.addresses.lifecycles.get(node.name)
    lifting = {block.network_fence for fence in snapshot.fences.get(node.name, ()) for block in fence.blocks}
    return (
        storage_addresses.missing_class(settings.classes, reader.classes)
        or reader.addresses.problem(node, settings.classes)
        or storage_addresses.rival(cidrs, (each for each in reader.network_fences if each.name not in lifting))
        or ("" if life and life.status.storage_clients else _NOT_RECORDED)
    )


def sentences(found: Sequence[Coverage]) -> Iterator[str]:
    """One for the covered pods, and one for each reason why others are not."""
    if unknown := next((each.unknown for each in found if each.unknown), ""):
        yield f"Which pods are covered is not known: {unknown}"
    if working := [each for each in found if not (each.problem or each.unknown)]:
        covered = [key for each in working for key in each.covered]
        yield f"Covered: {listing(covered) or 'no pod'}."
    reasons: dict[str, list[str]] = {}
    for key, why_not in (pair for each in working for pair in each.not_covered.items()):
        reasons.setdefault(why_not, []).append(key)
    for why_not, pods in reasons.items():
        yield f"Not covered, since {why_not}: {listing(pods)}."


def problem_of(found: Coverage) -> list[str]:
    return [f"A storage fence would move no pod. {found.problem}"] if found.problem else []


def standing_blocks(snapshot: Snapshot, names: Iterable[str]) -> list[str]:
    """The controller's words on the blocks that have outlasted their fences."""
    conditions = (each for name in names for fence in snapshot.fences.get(name, ()) for each in fence.status.conditions)
    return [each.message for each in conditions if (each.type, each.status) == (keys.BLOCK_LEFT, "True")]
