"""The paths of the service's resources, and the parts that all their documents have."""

import datetime
from collections.abc import Iterable
from typing import Any

Document = dict[str, Any]

ROOT = "/redfish/v1"
SYSTEMS, CHASSIS_COLLECTION, MANAGERS = f"{ROOT}/Systems", f"{ROOT}/Chassis", f"{ROOT}/Managers"
SYSTEM, CHASSIS, MANAGER = f"{SYSTEMS}/1", f"{CHASSIS_COLLECTION}/1", f"{MANAGERS}/1"
ACCOUNT_SERVICE, SESSION_SERVICE, TASK_SERVICE = (f"{ROOT}/{name}Service" for name in ("Account", "Session", "Task"))
SESSIONS = f"{SESSION_SERVICE}/Sessions"

# The version of each of DMTF's schemas that the documents follow.
VERSIONS = {
    "AccountService": "v1_5_0",
    "ActionInfo": "v1_1_0",
    "Chassis": "v1_10_0",
    "ComputerSystem": "v1_13_0",
    "EthernetInterface": "v1_4_0",
    "LogEntry": "v1_4_0",
    "LogService": "v1_1_0",
    "Manager": "v1_5_0",
    "ManagerAccount": "v1_1_0",
    "Power": "v1_5_0",
    "Role": "v1_2_0",
    "ServiceRoot": "v1_5_0",
    "Session": "v1_1_0",
    "SessionService": "v1_1_0",
    "Task": "v1_4_0",
    "TaskService": "v1_1_0",
    "Thermal": "v1_5_0",
    "VirtualMedia": "v1_3_0",
}
COLLECTED = (
    "Chassis", "ComputerSystem", "EthernetInterface", "LogEntry", "LogService", "Manager", "ManagerAccount", "Role",
    "Session", "Task", "VirtualMedia",
)  # fmt: skip


def resource(path: str, kind: str, name: str, **properties: object) -> Document:
    head = {"@odata.id": path, "@odata.type": f"#{kind}.{VERSIONS[kind]}.{kind}", "Id": path.rpartition("/")[2]}
    return {**head, "Name": name, **properties}


def collection(path: str, kind: str, members: Iterable[str | Document]) -> Document:
    """A member is given by its path, or whole."""
    listed = [link(member) if isinstance(member, str) else member for member in members]
    return {
        "@odata.id": path,
        "@odata.type": f"#{kind}Collection.{kind}Collection",
        "Name": f"{kind} collection",
        "Members@odata.count": len(listed),
        "Members": listed,
    }


def link(path: str) -> Document:
    return {"@odata.id": path}


def status(state: str = "Enabled", health: str = "OK") -> Document:
    return {"State": state, "Health": health}


def date(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")
