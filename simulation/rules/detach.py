"""Planned work stops no running machine, and deletes no Node, while a drained pod's volume is attached to it."""

from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node, Pod, VolumeAttachment
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.rules.ledger import Ledger


class DetachFirst:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger = cluster, ledger
        cluster.decided.append(self._decided)

    def _decided(self, controller: Controller, job: Job) -> None:
        match job.step:
            case steps.Create(NodeFence() as fence) if fence.spec.source == "Retirement":
                self._judge(fence.spec.node_name, "switches off the retiring")
            case steps.Delete(Node() as node) if job.task[0] == "planned":
                self._judge(node.name, "deletes the retiring")
            case steps.UpdateStatus(NodeLifecycle() as life) if life.status.power and life.status.power.active:
                stored = self._cluster.api.get(NodeLifecycle, life.name)
                current = stored and stored.metadata.resource_version == life.metadata.resource_version
                if stored and current and not (stored.status.power and stored.status.power.active):
                    self._judge(life.name, "begins to take down")

    def _judge(self, name: str, deed: str) -> None:
        """After a fence a pod may linger on a finalizer, and go before the controller knows."""
        api, volume = self._cluster.api, f"db-{name}"
        left_behind = api.get(VolumeAttachment, volume) and not api.get(Pod, f"apps/{volume}")
        if left_behind and api.get(Node, name) and not self._ledger.last_acted(name):
            raise Violation("planned work", f"it {deed} {name} while {volume} is attached")
