"""Carrying out API steps. Each ends in one `Done`, and none is retried here: the task is decided afresh instead."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, assert_never

import msgspec

from fencing.api import keys
from fencing.api.objects import Condition, Meta, Node, Object, Pod
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.events import Done
from fencing.controller.core.runtime.steps import Job
from fencing.kube.client import MERGE, METADATA_ONLY, STRATEGIC, Client, path_of
from fencing.kube.errors import ApiError, NotInstalled
from fencing.kube.watch import list_scope

S = TypeVar("S")
T = TypeVar("T")
PODS_AT_ONCE = 16
NODE_WRITE_TIMEOUT = 40.0
"""A webhook may hang for 30 s. Only then does the server go on without it, or name it in an error."""


class _Deleted(msgspec.Struct):
    kind: str = ""
    metadata: Meta = msgspec.field(default_factory=Meta)


class Requests:
    """`leads(term)` is asked before every request. `failed(status)` hears of every error."""

    def __init__(
        self, client: Client, leads: Callable[[str], bool], failed: Callable[[int], object] = lambda status: None
    ) -> None:
        self._client, self._leads, self._failed = client, leads, failed

    def carry_out(self, job: Job) -> Done:
        return self._guarded(job, getattr(job.step, "obj", None), lambda: self._send(job))

    def _send(self, job: Job) -> Done:
        client, step = self._client, job.step
        assert isinstance(step, steps.Request)
        match step:
            case steps.Read(kind, key, cached):
                return _found(job, cached, client.get(kind, key))
            case steps.ReadEach(kind, wanted):
                reads = _side_by_side(wanted, lambda key: self._guarded(job, None, partial(self._read, job, kind, key)))
                return Done.merged(job, reads)
            case steps.Relist(scope):
                return Done(job, listed=list_scope(client, scope))
            case steps.Create(obj):
                return Done(job, seen=[client.create(obj)])
            case steps.Update(obj):
                return _written(job, client.update(obj))
            case steps.UpdateStatus(obj):
                return _written(job, client.update(obj, "status"))
            case steps.Delete(obj):
                return self._delete(job, obj, {})
            case steps.PatchNode():
                return _written(job, self._patch_node(path_of(Node, step.obj.name), _node_patch(step), MERGE))
            case steps.SetConditions(node, conditions):
                patch = {"metadata": _unchanged(node), "status": _conditions(conditions, "lastHeartbeatTime")}
                return _written(job, self._patch_node(f"{path_of(Node, node.name)}/status", patch, STRATEGIC))
            case steps.SetVolumesInUse(node, volumes):
                patch = {"metadata": _unchanged(node), "status": {"volumesInUse": volumes}}
                return _written(job, self._patch_node(f"{path_of(Node, node.name)}/status", patch, MERGE))
            case steps.Unfence(obj):
                patch = {"metadata": _unchanged(obj), "spec": {"fenceState": "Unfenced"}}
                return _written(job, client.patch(type(obj), obj.key, patch))
            case steps.DeletePods(pods):
                return self._each(job, pods, lambda pod: self._delete(job, pod, {"gracePeriodSeconds": 0}))
            case steps.EvictPods(pods):
                said = _side_by_side(pods, lambda pod: self._evict(job, pod))
                return Done(job, refused={pod.uid: why for pod, why in zip(pods, said, strict=True) if why})
            case steps.SetPodFinalizer(pods, present):
                field = "finalizers" if present else "$deleteFromPrimitiveList/finalizers"
                return self._each(job, pods, lambda pod: self._patch_pod(job, pod, {field: [keys.POD_FINALIZER]}))
            case steps.MarkNotReady(pods, condition):
                status = _conditions([condition], "lastProbeTime")
                return self._each(job, pods, lambda pod: self._patch_pod(job, pod, {}, status))
            case steps.FailPods(pods, condition):
                status = {"phase": "Failed", **_conditions([condition], "lastProbeTime")}
                return self._each(job, pods, lambda pod: self._patch_pod(job, pod, {}, status))
            case _:
                assert_never(step)

    def _guarded(self, job: Job, obj: Object | None, send: Callable[[], Done]) -> Done:
        if not self._leads(job.term):
            return Done(job, error="this controller no longer leads")
        try:
            try:
                return send()
            except ApiError as error:
                # A patch that names the UID of a pod that has been replaced is answered 422.
                if obj is None or error.status not in (404, 409, 422) or isinstance(error, NotInstalled):
                    raise
                found = self._client.get(type(obj), obj.key)
                overtaken = (found.metadata if found else type(obj.metadata)()).resource_version
                if overtaken == obj.metadata.resource_version:
                    raise
                return msgspec.structs.replace(_found(job, obj if obj.uid else None, found), conflict=True)
        except ApiError as error:
            self._failed(error.status)
            return Done(job, error=str(error), retry_after=error.retry_after)

    def _read(self, job: Job, kind: type[Object], key: str) -> Done:
        return _found(job, None, self._client.get(kind, key))

    def _each(self, job: Job, pods: Sequence[Pod], send: Callable[[Pod], Done]) -> Done:
        return Done.merged(job, _side_by_side(pods, lambda pod: self._guarded(job, pod, lambda: send(pod))))

    def _delete(self, job: Job, obj: Object, options: dict[str, Any]) -> Done:
        body = {"preconditions": {"uid": obj.uid}, **options}
        accept = METADATA_ONLY if isinstance(obj, Pod) else "application/json"
        data = self._client.open("DELETE", path_of(type(obj), obj.key), body, accept=accept).data
        deleted = msgspec.json.decode(data, type=_Deleted)
        if deleted.kind == "Status":
            return Done(job, gone=[obj])
        if isinstance(obj, Pod):
            kept = deleted.metadata.finalizers or deleted.metadata.deletion_grace_period_seconds
            return _found(job, obj, self._client.get(Pod, obj.key) if kept else None)
        reply = msgspec.json.decode(data, type=type(obj))
        return _written(job, reply) if reply.deleting else Done(job, gone=[reply])

    def _evict(self, job: Job, pod: Pod) -> str:
        """Why the pod was not evicted, if it was not."""
        return self._guarded(job, None, lambda: self._post_eviction(job, pod)).error

    def _post_eviction(self, job: Job, pod: Pod) -> Done:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            self._client.open("POST", f"{path_of(Pod, pod.key)}/eviction", body)
        except ApiError as error:
            # A budget answers 429, which is no fault. That a pod is gone, the watch will show.
            if error.status not in (404, 429):
                raise
            return Done(job, error=str(error) if error.status == 429 else "")
        return Done(job)

    def _patch_node(self, path: str, patch: Any, content_type: str) -> Node:
        return self._client.typed(Node, "PATCH", path, patch, content_type=content_type, timeout=NODE_WRITE_TIMEOUT)

    def _patch_pod(self, job: Job, pod: Pod, metadata: dict[str, Any], status: Any = None) -> Done:
        patch = {"metadata": {"uid": pod.uid, **metadata}, **({"status": status} if status else {})}
        return _written(job, self._client.patch(Pod, pod.key, patch, "status" if status else "", STRATEGIC))


def _side_by_side(items: Sequence[S], send: Callable[[S], T]) -> list[T]:
    """Each step has threads of its own, so that requests which hang for one node hold up no other node."""
    with ThreadPoolExecutor(PODS_AT_ONCE, "pods") as threads:
        return list(threads.map(send, items))


def _found(job: Job, cached: Object | None, found: Object | None) -> Done:
    replaced = cached is not None and (found is None or found.uid != cached.uid)
    return Done(job, seen=[found] if found else [], gone=[cached] if cached and replaced else [])


def _written(job: Job, obj: Object) -> Done:
    """The reply to the write that removes a deleted object's last finalizer is that object, though it is gone."""
    meta = obj.metadata
    gone = obj.deleting and not meta.finalizers and not meta.deletion_grace_period_seconds
    return Done(job, gone=[obj]) if gone else Done(job, seen=[obj])


def _unchanged(obj: Object) -> dict[str, Any]:
    return {"uid": obj.uid, "resourceVersion": obj.metadata.resource_version}


def _node_patch(step: steps.PatchNode) -> dict[str, Any]:
    metadata = {"annotations": step.annotations, "labels": step.labels, "finalizers": step.finalizers}
    spec = {"taints": step.taints, "unschedulable": step.unschedulable}
    return {
        "metadata": _unchanged(step.obj) | {name: value for name, value in metadata.items() if value is not None},
        "spec": {name: value for name, value in spec.items() if value is not None},
    }


def _conditions(conditions: Sequence[Condition], other_time: str) -> dict[str, Any]:
    """A strategic patch merges a condition field by field, so every field is sent, the empty ones too."""
    return {
        "conditions": [
            {
                "type": each.type,
                "status": each.status,
                "reason": each.reason,
                "message": each.message,
                "lastTransitionTime": each.last_transition_time,
                other_time: each.last_transition_time,
            }
            for each in conditions
        ]
    }
