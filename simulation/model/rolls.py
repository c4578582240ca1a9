"""What an admin does with NodeMaintenances that reboot, switch off or drill their nodes."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from fencing.api.maintenance import MaintenanceSpec, NodeMaintenance
from fencing.api.objects import Meta
from fencing.api.planned_power import Then
from fencing.api.selectors import Selector
from simulation.model.base import Base


def begin(base: Base, then: Then, nodes: str | Sequence[str] | None = None, **spec: Any) -> str:
    """For one node, a list of them, or all. Returns the maintenance's name."""
    if isinstance(nodes, str):
        spec["node_name"] = nodes
    else:
        spec |= {"node_names": tuple(nodes)} if nodes else {"node_selector": Selector()}
    spec.setdefault("shutdown_timeout", "15s")
    base.trace.note("admin", f"asks for {then} with {spec}")
    wanted = MaintenanceSpec(stage="Drain", then=then, **spec)
    return base.api.create(NodeMaintenance(Meta(f"roll-{base.api.version}"), wanted), "admin").name


def edit(base: Base, name: str, **spec: Any) -> None:
    if roll := base.api.get(NodeMaintenance, name):
        base.trace.note("admin", f"sets on {name} {spec}")
        base.api.update(replace(roll, spec=replace(roll.spec, **spec)), "admin")


def under_way(base: Base) -> list[NodeMaintenance]:
    return [each for each in base.api.all(NodeMaintenance).values() if each.rolls and each.under_way]
