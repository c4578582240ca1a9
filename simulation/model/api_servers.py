"""What the clients notice of several API servers, which die with their machines, hang or lag, and of a restore.

The store itself is one, and never loses its majority.
"""

from collections.abc import Mapping, Sequence

from fencing.api import keys
from fencing.api.objects import Lease
from simulation.model.base import NAMESPACE, Base
from simulation.model.controller import Controller
from simulation.model.machine import Machine
from simulation.model.network import API, OUTSIDE
from simulation.model.watch import Watch

KUBELET_NOTICES_WITHIN = 45.0
_FAILOVER = 0.5, 4.0
_RESTORE_TAKES = 7.0, 20.0


class ApiServers:
    def __init__(self, base: Base, machines: Mapping[str, Machine], controllers: Sequence[Controller]) -> None:
        self._base, self._machines, self._controllers = base, machines, controllers
        self.hosts = [name for name, each in machines.items() if each.labels.keys() & set(keys.API_SERVER_LABELS)]
        places = (*machines, OUTSIDE) if self.hosts else ()
        self.used_by = {place: self.hosts[turn % len(self.hosts)] for turn, place in enumerate(reversed(places))}
        base.stopped.append(lambda machine: self.fail(machine.name))

    def fail(self, host: str) -> None:
        """Our own clients move to another server within seconds, and a kubelet takes much longer."""
        base = self._base
        others = [name for name in self.hosts if name != host and self._machines[name].up]
        for place in [place for place, used in self.used_by.items() if used == host and others]:
            base.reached["a client loses its API server"] += 1
            self.used_by[place] = base.random.choice(others)
            if place != host and (machine := self._machines.get(place)):
                machine.stuck_until = base.clock.now + base.between(0.0, KUBELET_NOTICES_WITHIN)
            if watches := self._watches(place):
                base.clock.after(base.between(*_FAILOVER), base.network.cut((place, API)))
                base.random.choice(watches).interrupt(expired=False)

    def watches_on(self, host: str) -> list[Watch]:
        return [watch for place, used in self.used_by.items() if used == host for watch in self._watches(place)]

    def back_up(self) -> dict[str, Lease]:
        """Only the kubelets' Leases and the leader's: no rule can hold for a fence whose record is lost."""
        leader = f"{NAMESPACE}/{keys.LEADER_LEASE}"
        leases = self._base.api.all(Lease).items()
        return {key: each for key, each in leases if key == leader or each.metadata.namespace == keys.KUBELET_LEASES}

    def restore(self, backup: Mapping[str, Lease]) -> None:
        base = self._base
        mend = base.network.isolate(API)

        def come_back() -> None:
            base.trace.note("api", "is back, from a snapshot")
            leases = base.api.all(Lease)
            leases |= {key: old for key, old in backup.items() if key in leases and leases[key].uid == old.uid}
            for controller in self._controllers:
                for watch in filter(None, (*controller.watches.values(), controller.election.watch)):
                    watch.find_restored()
            mend()

        base.clock.after(base.between(*_RESTORE_TAKES), come_back)

    def _watches(self, place: str) -> list[Watch]:
        return [watch for each in self._controllers if each.place == place for watch in each.watches.values()]
