"""The Redfish documents of a service with one computer system."""

from typing import Any

from fencing_simulator.bmc.device import Device, Reading
from fencing_simulator.bmc.faults import Faults

Document = dict[str, Any]

ROOT = "/redfish/v1"
SYSTEMS = f"{ROOT}/Systems"
SYSTEM = f"{SYSTEMS}/1"
ACTION_INFO = f"{SYSTEM}/ResetActionInfo"
SESSION_SERVICE = f"{ROOT}/SessionService"
SESSIONS = f"{SESSION_SERVICE}/Sessions"
TASKS = f"{ROOT}/TaskService/Tasks"
TASK_MONITORS = f"{ROOT}/TaskService/TaskMonitors"
SESSION_IDLE_LIMIT = 600


def reset_target(faults: Faults) -> str:
    return f"{ROOT}/Oem/Power/1/Switch" if faults.odd_reset_target else f"{SYSTEM}/Actions/ComputerSystem.Reset"


def root() -> Document:
    return _resource(ROOT, "ServiceRoot", "v1_5_0", "Simulated BMC") | {
        "RedfishVersion": "1.6.0",
        "Systems": _link(SYSTEMS),
        "SessionService": _link(SESSION_SERVICE),
        "Links": {"Sessions": _link(SESSIONS)},
    }


def systems(faults: Faults, page: str | None) -> Document:
    document = collection(SYSTEMS, "ComputerSystem", [SYSTEM])
    if faults.paged and page != "2":
        return document | {"Members": [], "Members@odata.nextLink": f"{SYSTEMS}?page=2"}
    return document


def system(device: Device, reading: Reading) -> Document:
    reset: Document = {"target": reset_target(device.faults)}
    if device.faults.action_info:
        reset["@Redfish.ActionInfo"] = ACTION_INFO
    else:
        reset["ResetType@Redfish.AllowableValues"] = device.faults.reset_types
    return _resource(SYSTEM, "ComputerSystem", "v1_5_0", device.name) | {
        "SystemType": "Physical",
        "UUID": str(device.uuid),
        "PowerState": reading,
        "Status": {"State": "StandbyOffline" if reading == "Off" else "Enabled", "Health": "OK"},
        "Actions": {"#ComputerSystem.Reset": reset},
    }


def action_info(faults: Faults) -> Document:
    parameter = {"Name": "ResetType", "Required": True, "DataType": "String", "AllowableValues": faults.reset_types}
    return _resource(ACTION_INFO, "ActionInfo", "v1_1_0", "Reset") | {"Parameters": [parameter]}


def session_service() -> Document:
    return _resource(SESSION_SERVICE, "SessionService", "v1_1_0", "Sessions") | {
        "ServiceEnabled": True,
        "SessionTimeout": SESSION_IDLE_LIMIT,
        "Sessions": _link(SESSIONS),
    }


def session(path: str, username: str) -> Document:
    return _resource(path, "Session", "v1_1_0", "Session") | {"UserName": username}


def task(number: str, done: bool) -> Document:
    return _resource(f"{TASKS}/{number}", "Task", "v1_4_0", "Reset") | {
        "TaskState": "Completed" if done else "Running",
        "TaskStatus": "OK",
        "TaskMonitor": f"{TASK_MONITORS}/{number}",
    }


def collection(path: str, kind: str, members: list[str]) -> Document:
    return {
        "@odata.id": path,
        "@odata.type": f"#{kind}Collection.{kind}Collection",
        "Name": f"{kind} collection",
        "Members@odata.count": len(members),
        "Members": [_link(member) for member in members],
    }


def error(code: str, message: str) -> Document:
    detail = {"MessageId": f"Base.1.8.{code}", "Message": message}
    return {"error": {"code": detail["MessageId"], "message": message, "@Message.ExtendedInfo": [detail]}}


def _resource(path: str, kind: str, version: str, name: str) -> Document:
    return {"@odata.id": path, "@odata.type": f"#{kind}.{version}.{kind}", "Id": path.rpartition("/")[2], "Name": name}


def _link(path: str) -> Document:
    return {"@odata.id": path}
