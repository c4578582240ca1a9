"""The model of fencing/controller/requests.py: an API step goes in, and its `Done` comes out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, assert_never

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.drain import PodDisruptionBudget
from fencing.api.objects import Condition, Node, Object, Pod
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.events import Done
from fencing.controller.core.runtime.steps import Job
from simulation.model.api import Api, Overtaken, Refused, with_meta


def carry_out(api: Api, job: Job) -> Done:
    step = job.step
    assert isinstance(step, steps.Request)
    try:
        match step:
            case steps.UpdateStatus():
                old: Any = api.current(step.obj)
                return _written(job, api.put(old, replace(old, status=step.obj.status), job))  # type: ignore[attr-defined]
            case steps.Read():
                return _found(job, step.cached, api.get(step.kind, step.key))
            case steps.ReadEach():
                return Done(job, seen=[found for key in step.keys if (found := api.get(step.kind, key))])
            case steps.Relist():
                return Done(job, listed=api.listed(step.scope))
            case steps.Create():
                return Done(job, seen=[api.create(step.obj, job)])
            case steps.Update():
                return _written(job, api.update(step.obj, job))
            case steps.Delete():
                return _deleted(job, step.obj, api.delete(step.obj, job))
            case steps.PatchNode():
                node = api.current(step.obj)
                return _written(job, api.put(node, api.admit(node, _patched(node, step)), job))
            case steps.SetConditions():
                node = api.current(step.obj)
                return _written(job, api.put(node, api.admit(node, with_conditions(node, step.conditions)), job))
            case steps.SetVolumesInUse():
                node = api.current(step.obj)
                freed = replace(node, status=replace(node.status, volumes_in_use=step.volumes))
                return _written(job, api.put(node, api.admit(node, freed), job))
            case steps.Unfence():
                old = api.current(step.obj)
                return _written(job, api.put(old, replace(old, spec=replace(old.spec, fence_state="Unfenced")), job))
            case steps.DeletePods():
                return _each(api, job, step.pods, lambda pod: api.delete(pod, job, force=True))
            case steps.EvictPods():
                return Done(job, refused={pod.uid: why for pod in step.pods if (why := _evict(api, job, pod))})
            case steps.SetPodFinalizer():
                return _each(api, job, step.pods, lambda pod: api.put(pod, _held(pod, step.present), job))
            case steps.MarkNotReady():
                return _each(api, job, step.pods, lambda pod: api.put(pod, with_conditions(pod, [step.condition]), job))
            case steps.FailPods():
                return _each(api, job, step.pods, lambda pod: api.put(pod, _failed(pod, step.condition), job))
            case _:
                assert_never(step)
    except Overtaken:
        return _overtaken(api, job, step.obj)  # type: ignore[union-attr]
    except Refused as refusal:
        return Done(job, error=str(refusal))


def with_conditions(obj: Any, conditions: Sequence[Condition]) -> Any:
    """A strategic merge by type."""
    merged = {each.type: each for each in (*obj.status.conditions, *conditions)}
    return replace(obj, status=replace(obj.status, conditions=tuple(merged.values())))


def _each(api: Api, job: Job, pods: Sequence[Pod], write: Callable[[Pod], Pod | None]) -> Done:
    results = []
    for pod in pods:
        try:
            results.append(_deleted(job, pod, write(api.current(pod, same_version=False))))
        except Overtaken:
            results.append(_overtaken(api, job, pod))
        except ValueError as refusal:
            unchanged = api.all(Pod)[pod.key].metadata.resource_version == pod.metadata.resource_version
            results.append(Done(job, error=str(refusal)) if unchanged else _overtaken(api, job, pod))
    return Done.merged(job, results)


def _evict(api: Api, job: Job, pod: Pod) -> str:
    """Why it is refused, if it is. A budget here allows every disruption or none."""
    stored = api.get(Pod, pod.key)
    if stored is None or stored.uid != pod.uid:
        return ""
    budgets = api.all(PodDisruptionBudget).values()
    if not (stored.stopped or stored.deleting) and any(
        b.guards(stored) and not b.status.disruptions_allowed for b in budgets
    ):
        return "Cannot evict pod as it would violate the pod's disruption budget."
    api.delete(stored, job)
    return ""


def _failed(pod: Pod, condition: Condition) -> Any:
    return with_conditions(replace(pod, status=replace(pod.status, phase="Failed")), [condition])


def _held(pod: Pod, present: bool) -> Pod:
    finalizers = pod.metadata.finalizers
    if present == (keys.POD_FINALIZER in finalizers):
        return pod
    if present and pod.deleting:
        raise ValueError("no new finalizers can be added if the object is being deleted")
    others = tuple(each for each in finalizers if each != keys.POD_FINALIZER)
    return with_meta(pod, finalizers=(keys.POD_FINALIZER, *others) if present else others)


def _patched(node: Node, step: steps.PatchNode) -> Node:
    meta, spec = node.metadata, node.spec
    meta = replace(
        meta,
        annotations=_merged(meta.annotations, step.annotations),
        labels=_merged(meta.labels, step.labels),
        finalizers=meta.finalizers if step.finalizers is None else step.finalizers,
    )
    spec = replace(
        spec,
        taints=spec.taints if step.taints is None else step.taints,
        unschedulable=spec.unschedulable if step.unschedulable is None else step.unschedulable,
    )
    return replace(node, metadata=meta, spec=spec)


def _merged(old: dict[str, str], patch: Mapping[str, str | None] | None) -> dict[str, str]:
    return {key: value for key, value in {**old, **patch}.items() if value is not None} if patch else old


def _overtaken(api: Api, job: Job, obj: Object) -> Done:
    return replace(_found(job, obj if obj.uid else None, api.get(type(obj), obj.key)), conflict=True)


def _found(job: Job, cached: Object | None, found: Object | None) -> Done:
    gone = [cached] if cached and (found is None or found.uid != cached.uid) else []
    return Done(job, seen=[found] if found else [], gone=gone)


def _deleted(job: Job, sent: Object, left: Object | None) -> Done:
    return _written(job, left) if left else Done(job, gone=[sent])


def _written(job: Job, obj: Object) -> Done:
    meta = obj.metadata
    if meta.deletion_timestamp and not (meta.finalizers or meta.deletion_grace_period_seconds):
        return Done(job, gone=[obj])
    return Done(job, seen=[obj])
