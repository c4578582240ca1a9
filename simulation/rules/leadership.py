"""The election: two controllers never trust their terms at the same time."""

from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.rules.ledger import Ledger


class OneLeader:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster = cluster
        cluster.elected.append(self._elected)

    def _elected(self, new: Controller) -> None:
        for other in self._cluster.controllers:
            if other is not new and other.leads(other.term) and new.leads(new.term):
                raise Violation("one leader", f"{new.term} begins while {other.term} still leads")
