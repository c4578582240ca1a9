"""The seeds that have a storage fence, and what can go wrong with one."""

from functools import partial
from random import Random
from typing import Any

from msgspec.structs import replace

from fencing.api.csi_addons import NetworkFence, NetworkFenceSpec
from fencing.api.objects import Meta
from simulation.faults import Mend, fault
from simulation.model.storage import CLASS, SETTINGS, Storage
from simulation.story import Story

ONE_SEED_IN = 8
_PODS = (("db",), ("db", "nfs"), ("db", "local", "daemon"), ("sudden", "west", "unwilling"))


def with_storage(setup: dict[str, Any], random: Random) -> dict[str, Any]:
    """Half of these clusters have no device, so that the block is all that a fence achieves for a while."""
    if setup["policy"] is None:
        return setup
    wiring = random.choice((setup["wiring"], "none"))
    policy = replace(setup["policy"], storage_fence=SETTINGS)
    return setup | {"policy": policy, "pods": random.choice(_PODS), "wiring": wiring}


def _storage(story: Story) -> Storage:
    assert story.storage is not None
    return story.storage


@fault(harmless=True, needs="storage")
def storage_driver_is_silent(story: Story, name: str) -> Mend:
    _storage(story).trouble = "silent"
    return partial(setattr, story.storage, "trouble", "")


@fault(harmless=True, needs="storage")
def storage_driver_fails(story: Story, name: str) -> Mend:
    _storage(story).trouble = "failing"
    return partial(setattr, story.storage, "trouble", "")


@fault(harmless=True, needs="storage")
def storage_results_go_stale(story: Story, name: str) -> Mend:
    """Each answer takes long, and the last one stays in the status meanwhile."""
    storage = _storage(story)
    storage.slowness = 25.0
    return partial(setattr, storage, "slowness", 0.3)


@fault(harmless=True, needs="storage")
def csi_addons_restarts(story: Story, name: str) -> Mend:
    _storage(story).restart()
    return None


@fault(harmless=True, needs="storage")
def network_fences_are_deleted(story: Story, name: str) -> Mend:
    story.admin.delete_all(NetworkFence)
    return None


@fault(cause=1, needs="storage")
def an_old_unfence_is_left_behind(story: Story, name: str) -> Mend:
    """By another tool, and then the node is cut off.

    One that is made while a block stands would be an admin's word, so none is.
    """
    storage = _storage(story)
    if story.unfinished or storage.blocklist or not storage.reported[name] or story.api.get(NetworkFence, "old"):
        return None
    story.api.create(NetworkFence(Meta("old"), NetworkFenceSpec(CLASS, (storage.reported[name],), "Unfenced")), "admin")
    for delay in range(5, 90, 10):
        story.clock.after(delay, storage.restart)
    heal = story.network.isolate(name)

    def mend() -> None:
        heal()
        story.admin.delete_all(NetworkFence, "old")

    return mend


@fault(cause=1, needs="storage")
def two_nodes_lose_power(story: Story, name: str) -> Mend:
    """Their fences pass the limits as harmless, which gives them no right to block."""
    for each in (name, story.random.choice([other for other in story.machines if other != name])):
        story.machines[each].lose_power()
    return None


@fault(harmless=True, needs="storage")
def storage_address_changes(story: Story, name: str) -> Mend:
    _storage(story).report(name, story.random.choice(("", f"10.9.1.{name[1:]}/32", f"10.9.2.{name[1:]}/32")))
    return None


@fault(harmless=True, needs="storage")
def storage_address_is_shared(story: Story, name: str) -> Mend:
    """As behind NAT. It lasts, and has been so for a while when anything else happens."""
    storage = _storage(story)
    if not (story.unfinished or storage.blocklist):
        for each in (name, story.random.choice(list(story.machines))):
            storage.report(each, "10.9.9.9/32")
    return None
