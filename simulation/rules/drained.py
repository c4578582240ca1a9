"""Which pods a drained node may still run."""

from collections import Counter

from fencing.api import keys
from fencing.api.changes import pods_on
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Pod
from simulation.model.api import Actor, Api
from simulation.model.controller import Controller

_RETURNS_THAT_END_A_DRAIN = 3


class DrainedPods:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._slipped_in: dict[str, int] = {}  # the version at which a pod came to a node that was stored as drained
        self._returns: Counter[str] = Counter()  # how often each pod has come back in its node's present drain
        api.listeners[Pod].append(self._pod_stored)

    def may_stay(self, controller: Controller, pod: Pod) -> bool:
        """Someone who lifts our cordon lets pods in, which the controller learns of only through its watch."""
        watch = controller.watches.get(pods_on(pod.spec.node_name))
        unseen = watch is not None and self._slipped_in.get(pod.uid, 0) > watch.told
        keeps_returning = self._returns[pod.name] >= _RETURNS_THAT_END_A_DRAIN
        return bool(pod.spec.tolerations) or pod.deleting or unseen or keeps_returning

    def _pod_stored(self, old: Pod | None, new: Pod | None, by: Actor) -> None:
        if new and not old:
            life = self._api.get(NodeLifecycle, new.spec.node_name)
            self._returns[new.name] = self._returns[new.name] + 1 if life and life.status.drain else 0
            if life and life.holds(keys.DRAINED):
                self._slipped_in[new.uid] = self._api.version
