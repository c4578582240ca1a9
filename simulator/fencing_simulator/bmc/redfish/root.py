"""The service root, and the two documents that describe the service to an OData client."""

from uuid import UUID, uuid5

from fencing_simulator.bmc.redfish import documents
from fencing_simulator.bmc.redfish.documents import ROOT, Document, link, resource
from fencing_simulator.bmc.redfish.handlers import Call, Reply, Routes

SCHEMAS = "http://redfish.dmtf.org/schemas/v1"  # only ever named, never fetched
_SERVICES = {
    "Systems": documents.SYSTEMS,
    "Chassis": documents.CHASSIS_COLLECTION,
    "Managers": documents.MANAGERS,
    "AccountService": documents.ACCOUNT_SERVICE,
    "SessionService": documents.SESSION_SERVICE,
    "Tasks": documents.TASK_SERVICE,
}


def service_uuid(call: Call) -> str:
    return str(uuid5(UUID(call.device.chassis.uuid), call.device.name))


def _root(call: Call) -> Document:
    return resource(
        ROOT,
        "ServiceRoot",
        "Simulated BMC",
        RedfishVersion="1.6.0",
        UUID=service_uuid(call),
        Links={"Sessions": link(documents.SESSIONS)},
        **{name: link(path) for name, path in _SERVICES.items()},
    )


def _service_document(call: Call) -> Document:
    entries = {"Service": f"{ROOT}/", **_SERVICES, "Sessions": documents.SESSIONS}
    value = [{"name": name, "kind": "Singleton", "url": url} for name, url in entries.items()]
    return {"@odata.context": f"{ROOT}/$metadata", "value": value}


def _metadata(call: Call) -> Reply:
    namespaces = {kind: [kind, f"{kind}.{version}"] for kind, version in documents.VERSIONS.items()}
    namespaces |= {f"{kind}Collection": [f"{kind}Collection"] for kind in documents.COLLECTED}
    container = f"ServiceRoot.{documents.VERSIONS['ServiceRoot']}.ServiceContainer"
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<edmx:Edmx xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx" Version="4.0">',
        f'<edmx:Reference Uri="{SCHEMAS}/RedfishExtensions_v1.xml">',
        '<edmx:Include Namespace="RedfishExtensions.v1_0_0" Alias="Redfish"/></edmx:Reference>',
    ]
    for kind, included in namespaces.items():
        includes = "".join(f'<edmx:Include Namespace="{namespace}"/>' for namespace in included)
        lines.append(f'<edmx:Reference Uri="{SCHEMAS}/{kind}_v1.xml">{includes}</edmx:Reference>')
    lines += [
        '<edmx:DataServices><Schema xmlns="http://docs.oasis-open.org/odata/ns/edm" Namespace="Service">',
        f'<EntityContainer Name="Service" Extends="{container}"/>',
        "</Schema></edmx:DataServices></edmx:Edmx>",
    ]
    return Reply(200, "\n".join(lines).encode())


ROUTES: Routes = {
    "/redfish": {"GET": lambda call: {"v1": f"{ROOT}/"}},
    ROOT: {"GET": _root},
    f"{ROOT}/odata": {"GET": _service_document},
    f"{ROOT}/$metadata": {"GET": _metadata},
}
