"""The event log as a LogService. Vendors put it under the system or under the manager, so both show the same one."""

from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.event_log import DEASSERTED, MAX_ENTRIES, SENSOR_TYPES, LogEntry
from fencing_simulator.bmc.redfish.documents import MANAGER, SYSTEM, Document, collection, date, link, resource, status
from fencing_simulator.bmc.redfish.handlers import DONE, Call, Reply, Routes, not_found

_CLEAR = "LogService.ClearLog"


def _service(call: Call) -> Document:
    return resource(
        call.path,
        "LogService",
        "System Event Log",
        LogEntryType="SEL",
        MaxNumberOfRecords=MAX_ENTRIES,
        OverWritePolicy="WrapsWhenFull",
        ServiceEnabled=True,
        Status=status(),
        Entries=link(f"{call.path}/Entries"),
        Actions={f"#{_CLEAR}": {"target": f"{call.path}/Actions/{_CLEAR}"}},
    )


def _entries(call: Call) -> Document:
    entries = [_document(f"{call.path}/{entry.id}", entry) for entry in call.device.chassis.log.entries]
    return collection(call.path, "LogEntry", entries)


def _entry(call: Call) -> Document:
    for entry in call.device.chassis.log.entries:
        if str(entry.id) == call.member:
            return _document(call.path, entry)
    raise not_found()


def _document(path: str, entry: LogEntry) -> Document:
    sensor_type, sensor, event_type = entry.record[10:13]
    return resource(
        path,
        "LogEntry",
        "Log entry",
        EntryType="SEL",
        Created=date(entry.time),
        Severity=entry.severity,
        Message=entry.message,
        MessageId=f"0x{entry.record[12:].hex().upper()}",
        SensorType=SENSOR_TYPES.get(sensor_type),
        SensorNumber=sensor,
        EntryCode="Deassert" if event_type & DEASSERTED else "Assert",
    )


def _clear(call: Call) -> Reply:
    call.require(Role.Operator)
    call.device.chassis.log.clear()
    return DONE


def _routes(logs: str) -> Routes:
    return {
        logs: {"GET": lambda call: collection(logs, "LogService", [f"{logs}/SEL"])},
        f"{logs}/SEL": {"GET": _service},
        f"{logs}/SEL/Entries": {"GET": _entries},
        f"{logs}/SEL/Entries/*": {"GET": _entry},
        f"{logs}/SEL/Actions/{_CLEAR}": {"POST": _clear},
    }


ROUTES = _routes(f"{SYSTEM}/LogServices") | _routes(f"{MANAGER}/LogServices")
