"""Safety rule 9: we remove only the taints, cordons and leases that we placed, or that asked us to fence."""

from fencing.api import keys, locks
from fencing.api.objects import Lease, Node, Pod
from simulation.model.admin import FOREIGN_FINALIZER
from simulation.model.api import Actor
from simulation.model.clock import EPOCH, Violation
from simulation.model.cluster import Cluster
from simulation.rules.ledger import Ledger

OWN_MARKS = "9 own marks"
_CLOCK_SKEW = 1.0


class OwnMarks:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster = cluster
        self._foreign: set[tuple[str, object]] = set()  # the Node's UID, and a taint or "cordon"
        cluster.api.listeners[Node].append(self._node_stored)
        cluster.api.listeners[Lease].append(self._lease_stored)
        cluster.api.listeners[Pod].append(self._pod_stored)

    def _node_stored(self, old: Node | None, new: Node | None, by: Actor) -> None:
        if old is None or new is None:
            return
        if not isinstance(by, str) and old.condition(keys.READY) != new.condition(keys.READY):
            raise Violation(OWN_MARKS, f"it writes the Ready condition of {new.name}")
        if old.spec is new.spec:
            return
        before, after = _marks(old), _marks(new)
        if isinstance(by, str):
            self._foreign = (self._foreign - before | (self._foreign & after)) | (after - before)
            # While our note stands, a cordon that is lifted and set again looks like one that was never lifted.
            if keys.OWNS_CORDON in new.metadata.annotations and not old.spec.unschedulable:
                self._foreign.discard((new.uid, "cordon"))
        elif taken := (before - after) & self._foreign:
            raise Violation(OWN_MARKS, f"it removes from {new.name} what someone else put there: {taken}")

    def _pod_stored(self, old: Pod | None, new: Pod | None, by: Actor) -> None:
        held = old and FOREIGN_FINALIZER in old.metadata.finalizers
        if old and held and not isinstance(by, str) and not (new and FOREIGN_FINALIZER in new.metadata.finalizers):
            raise Violation(OWN_MARKS, f"it removes someone else's finalizer from {old.name}")

    def _lease_stored(self, old: Lease | None, new: Lease | None, by: Actor) -> None:
        if isinstance(by, str) or old is None or new is None or old.metadata.namespace != keys.MAINTENANCE_LEASES:
            return
        holder = locks.holder(old, EPOCH + self._cluster.clock.now + _CLOCK_SKEW)
        if holder not in ("", locks.OUR_HOLDER, new.spec.holder_identity):
            raise Violation(OWN_MARKS, f"it takes the lease of {old.name} away from {holder}")


def _marks(node: Node) -> set[tuple[str, object]]:
    taints = {(node.uid, taint) for taint in node.spec.taints if taint.key != keys.REQUIRED_TAINT}
    return {*taints, *([(node.uid, "cordon")] if node.spec.unschedulable else [])}
