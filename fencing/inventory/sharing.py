"""Notices a device that is given twice, however it is spelled: to two nodes, or to one."""

import msgspec

from fencing.inventory.model import Device, Findings, Unclear
from fencing_drivers.targets import targets_of


class SeenDevices:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._by_target: dict[str, Device] = {}
        self._by_level: dict[tuple[frozenset[str], str, int], Device] = {}
        self._for_every_node: list[Device] = []

    def add(self, device: Device) -> bool:
        """False if it only repeats an earlier device. It raises if another node has the same one."""
        targets = _targets(device)
        for target in sorted(targets):
            if (other := self._by_target.setdefault(target, device)).node != device.node:
                raise _shared(device.node, other)
        if device.node is None:
            self._for_every_node.append(device)
        # One BMC may be given once for each protocol, so that one of them stands in for the other.
        protocol = device.address if device.address.startswith("fence-agent:") else device.address.partition(":")[0]
        other = self._by_level.setdefault((targets, protocol, device.level or 1), device)
        if other is device:
            return True
        if msgspec.structs.replace(other, where=device.where, address=device.address) != device:
            raise Unclear(f"has the same device as {other.where}, with other settings. Keep one")
        self._findings.warn(device.where, f"not imported: it repeats {other.where}")
        return False

    def check_devices_for_every_node(self) -> None:
        """Such a device has `{node}` in it, and for one node that may spell the device of another."""
        nodes = dict.fromkeys(device.node for device in self._by_target.values() if device.node)
        for device in self._for_every_node:
            with self._findings.at(device.where):
                for node in nodes:
                    for target in _targets(msgspec.structs.replace(device, node=node)):
                        if (other := self._by_target.get(target)) and other.node not in (node, None):
                            raise _shared(node, other)


def _targets(device: Device) -> frozenset[str]:
    if device.address == "{providerID}":
        return frozenset([f"the cloud machine of {device.node}"])
    return targets_of(*device.resolved())


def _shared(node: str | None, other: Device) -> Unclear:
    both = f"{node or 'every node'} and {other.node or 'every node'}"
    return Unclear(f"has the same device as {other.where}, which is another node. One would fence the other: {both}")
