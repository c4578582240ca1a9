"""A list of machines, from flags or a YAML file, and how it is put into a simulator."""

import contextlib
from typing import Annotated, Any, Literal

import msgspec
import yaml

from fencing import userfiles
from fencing.errors import FencingError
from fencing_simulator.bmc import faults
from fencing_simulator.bmc.errors import SimulatorError
from fencing_simulator.bmc.simulator import MAX_SUPPLIES, BmcSimulator

MAX_MACHINES = 5000
_MAX_MEGABYTES = 2
_PORTS = ("ipmi_port", "redfish_port", "ssh_port")


class Entry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One machine, or `count` of them with numbered names and ports that count up."""

    name: str = "machine"
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_MACHINES)] | None = None
    uuid: str | None = None
    power: Literal["on", "off"] = "on"
    supplies: Annotated[int, msgspec.Meta(ge=1, le=MAX_SUPPLIES)] = 1
    username: str = "admin"
    password: str = "password"
    protocols: tuple[str, ...] = ("ipmi", "redfish", "ssh")
    tls: bool = False
    host: str = "127.0.0.1"
    ipmi_port: int = 0
    redfish_port: int = 0
    ssh_port: int = 0
    on_command: str | None = None
    off_command: str | None = None
    mockup: str | None = None
    faults: dict[str, Any] = {}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    machines: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    version: Literal[1] = 1
    defaults: dict[str, Any] = {}


def entry(fields: dict[str, Any]) -> Entry:
    try:
        checked = msgspec.convert(fields, Entry, strict=False)
    except msgspec.ValidationError as error:
        raise SimulatorError(str(error)[:200]) from None
    if checked.uuid and (checked.count or 1) > 1:
        raise SimulatorError("several machines cannot share one uuid. Leave it out, and each gets its own")
    faults.changed(faults.Faults(), checked.faults)
    return checked


def read(path: str, flags: dict[str, Any]) -> list[Entry]:
    """A machine's own fields override the flags, which override the file's defaults."""
    where = path
    try:
        text = userfiles.read_text(path, _MAX_MEGABYTES)
        _check_length(text)
        documents = userfiles.yaml_documents(text)
        if len(documents) != 1:
            raise SimulatorError("must hold one YAML document, with a list of `machines`")
        file = msgspec.convert(documents[0], _File, strict=False)
        entries = []
        for number, own in enumerate(file.machines, 1):
            where = f"{path}: machine {number}"
            layers = [faults.expanded(entry(layer).faults) for layer in (file.defaults, flags, own)]
            entries.append(entry(file.defaults | flags | own | {"faults": layers[0] | layers[1] | layers[2]}))
    except (FencingError, msgspec.ValidationError) as error:
        raise SimulatorError(f"{where}: {str(error)[:400]}") from None
    return entries


def _check_length(text: str) -> None:
    """Stops at the first machine too many. Reading the whole of a long file would take seconds."""
    depth = listed = 0
    with contextlib.suppress(yaml.YAMLError):  # the full reading names the cause
        for event in yaml.parse(text, yaml.CBaseLoader):
            if depth == 1:
                listed = 0
            elif depth == 2 and isinstance(event, yaml.NodeEvent):
                _check_count(listed := listed + 1)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > userfiles.MAX_DEPTH:
                return


def _check_count(machines: int) -> None:
    if machines > MAX_MACHINES:
        raise SimulatorError(f"one simulator runs {MAX_MACHINES} machines at most")


def fill(simulator: BmcSimulator, entries: list[Entry]) -> None:
    _check_count(sum(entry.count or 1 for entry in entries))
    for entry in entries:
        shared = msgspec.structs.asdict(entry)
        for field in ("name", "count", "power", "supplies", "faults"):
            del shared[field]
        for index in range(entry.count or 1):
            ports = {field: shared[field] + index for field in _PORTS if shared[field]}
            name = entry.name if entry.count is None else f"{entry.name}-{index + 1}"
            machine = simulator.add(name, on=entry.power == "on", **shared | ports)
            for device in [machine, *(simulator.add_supply(machine) for _ in range(entry.supplies - 1))]:
                if entry.faults:
                    device.set_faults(**entry.faults)
