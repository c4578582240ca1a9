"""A reconciler, and the common ways to map a changed object to the keys that it must reconcile."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from fencing.api.objects import Object
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import Result

KeysOf = Callable[[ClusterCache, Any, Any], Iterable[str]]
"""Takes an object's old and new version, of which one may be None."""
Watches = dict[type[Object], KeysOf]


class Reconciler(NamedTuple):
    name: str
    reconcile: Callable[[ReconcileContext, str], Result]
    watches: Watches  # kubelets' heartbeats are too many for this: see `node_health`
    urgent: bool = False
    observes: bool = False  # it runs on a standby too, where its steps and announcements are dropped


def its_name(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return ((new or old).name,)


def its_node(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return ((new or old).spec.node_name,)


def edited(old: Object | None, new: Object | None) -> bool:
    """Whether it was made or deleted, or its spec has changed."""
    return not (old and new and old.uid == new.uid and old.metadata.generation == new.metadata.generation)


def every_node(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return cache.nodes if edited(old, new) else ()


def nodes_it_serves(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    """For a FenceDevice."""
    names = [device.spec.node_name for device in (old, new) if device and edited(old, new)]
    return [*filter(None, names), *(cache.nodes if None in names else ())]
