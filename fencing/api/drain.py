"""What a drain plan means for a pod: whether it goes, in which turn, and which budgets guard it.

The controller and the dry run both ask here, so that they cannot disagree.
"""

from collections.abc import Iterable
from typing import NamedTuple, get_args

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.agent_lease import AgentLease
from fencing.api.maintenance import DrainEntry, PodNote, PodType
from fencing.api.objects import Kind, Lease, Model, Object, Pod, Taint
from fencing.api.selectors import Selector

DRAINING = Taint(keys.DRAINING_TAINT, "NoSchedule")
_AGENT_LABELS = {keys.APP_NAME: "node-fencing", keys.APP_COMPONENT: "agent"}
_TYPES: tuple[PodType, ...] = get_args(PodType)


class BudgetSpec(Model, frozen=True):
    selector: Selector | None = None


class BudgetStatus(Model, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class PodDisruptionBudget(Object, frozen=True):
    KIND = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", namespaced=True)
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()

    def guards(self, pod: Pod) -> bool:
        selector, meta = self.spec.selector, pod.metadata
        return selector is not None and meta.namespace == self.metadata.namespace and selector.matches(meta.labels)

    @property
    def standing(self) -> str:
        status = self.status
        return (
            f"PodDisruptionBudget {self.key} needs {status.desired_healthy} healthy pods "
            f"and has {status.current_healthy}"
        )


def type_of(pod: Pod) -> PodType:
    if pod.mirror:
        return "Static"
    return "DaemonSet" if any(owner.kind == "DaemonSet" for owner in pod.metadata.owner_references) else "Default"


def covers(entry: DrainEntry, pod: Pod) -> bool:
    selector = entry.pod_selector
    return (
        pod.spec.priority <= entry.pod_priority
        and type_of(pod) == entry.pod_type
        and (selector is None or selector.matches(pod.metadata.labels))
    )


def advancement(entry: DrainEntry) -> tuple[int, int, bool]:
    """The order of a plan's entries, and of plans by the entries that they have reached."""
    return _TYPES.index(entry.pod_type), entry.pod_priority, entry.pod_selector is None


class Turn(NamedTuple):
    """A place in one plan. Pods of the same turn go together."""

    place: tuple[int, int, int]
    entry: DrainEntry


class Plan:
    def __init__(self, entries: Iterable[DrainEntry] = ()) -> None:
        self._entries = sorted(entries, key=advancement)

    def turn_of(self, pod: Pod) -> Turn | None:
        """None for a pod that the plan leaves where it is."""
        for index, entry in enumerate(self._entries):
            if covers(entry, pod):
                return Turn((_TYPES.index(entry.pod_type), index, 0), entry)
        if type_of(pod) != "Default":
            return None
        return Turn((0, len(self._entries), pod.spec.priority), DrainEntry(pod.spec.priority))


def first(turns: Iterable[Turn | None]) -> Turn | None:
    return min(filter(None, turns), key=lambda turn: turn.place, default=None)


def is_our_agent(pod: Pod, namespace: str, agent_lease: Lease | None) -> bool:
    """Our agent is never drained: its node's peers need it as a witness."""
    if pod.metadata.namespace != namespace:
        return False
    named = agent_lease is not None and AgentLease.parse(agent_lease).pod == pod.name
    return named or _AGENT_LABELS.items() <= pod.metadata.labels.items()


def why_it_stays(pod: Pod) -> PodNote | None:
    """For a pod that a plan names. Without changes to Kubernetes, an eviction cannot stop these."""
    kind = type_of(pod)
    if kind == "Static":
        return PodNote(pod.key, "StaticPod", f"{pod.key} is a static pod. Only removing its file on the node stops it.")
    if kind == "DaemonSet" and pod.tolerates(DRAINING):
        why = f"{pod.key} tolerates the taint {DRAINING.key}, so its DaemonSet would start it again at once."
        return PodNote(pod.key, "ToleratesTaint", why)
    return None


def is_due(reached: Iterable[DrainEntry], pod: Pod) -> bool:
    return any(covers(entry, pod) for entry in reached)


def within(entry: DrainEntry, other: DrainEntry) -> bool:
    """Whether `other` covers every pod that `entry` does."""
    wider = replace(entry, pod_priority=max(entry.pod_priority, other.pod_priority))
    return other in (wider, replace(wider, pod_selector=None))
