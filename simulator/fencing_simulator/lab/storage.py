"""Block storage as a CSI driver offers it: volumes that attach to one node at a time."""

import contextlib
from typing import Any

from fencing.api.changes import Change, Listed, Scope, Seen
from fencing.api.objects import Model, Object, VolumeAttachment
from fencing.kube.client import Client
from fencing.kube.errors import ApiError
from fencing.kube.watch import Watch

DRIVER = "disks.lab.example.com"
STORAGE_CLASS = "lab"


class _Status(Model, frozen=True):
    attached: bool = False


class _Attachment(VolumeAttachment, frozen=True):
    status: _Status = _Status()


def start_attacher(client: Client) -> Watch:
    """Does the work of CSI's external attacher. Detaching takes no time, so it needs no finalizer."""

    def attach(each: Object) -> None:
        if isinstance(each, _Attachment) and not each.status.attached:
            with contextlib.suppress(ApiError):
                client.patch(_Attachment, each.key, {"status": {"attached": True}}, "status")

    def deliver(change: Change) -> None:
        if isinstance(change, Listed):
            for each in change.objects:
                attach(each)
        elif isinstance(change, Seen):
            attach(change.obj)

    return Watch(client, Scope(_Attachment), deliver)


def bound_volume(claim: str, namespace: str) -> list[dict[str, Any]]:
    """A PersistentVolumeClaim of that name, its volume, and their driver."""
    name = f"{namespace}-{claim}"
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": STORAGE_CLASS}
    return [
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSIDriver",
            "metadata": {"name": DRIVER},
            "spec": {"attachRequired": True},
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {**common, "capacity": {"storage": "1Gi"}, "csi": {"driver": DRIVER, "volumeHandle": name}},
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": claim, "namespace": namespace},
            "spec": {**common, "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name},
        },
    ]
