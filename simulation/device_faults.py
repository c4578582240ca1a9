"""What can be wrong with a BMC or an outlet, and with its address."""

from collections.abc import Callable
from functools import partial
from typing import get_args

from simulation.faults import FAULTS, Fault, Mend, fault
from simulation.model import power
from simulation.model.machine import Machine
from simulation.story import Story


def _device_fault(kind: power.Fault, story: Story, name: str) -> Mend:
    devices = story.devices_of(name)
    struck = devices if story.random.random() < 0.5 else story.random.sample(devices, min(len(devices), 1))
    for device in struck:
        device.fail(kind, story.between(0.0, 2.5 * story.setup.device_timeout))

    def mend() -> None:
        for device in struck:
            if device.fault == kind:
                device.fail("")

    return mend


FAULTS += [
    Fault(f"device: {kind}", partial(_device_fault, kind), 0, False, "") for kind in get_args(power.Fault) if kind
]


@fault()
def device_has_the_wrong_address(story: Story, name: str) -> Mend:
    return _miswire(story, name, story.random.choice(list(story.machines.values())))


def _miswire(story: Story, name: str, other: Machine) -> Mend:
    devices = story.devices_of(name)
    for device in devices:
        device.miswire(other)

    def mend() -> None:
        for device in devices:
            device.miswire(device.owner)

    return mend


@fault()
def two_nodes_name_one_device(story: Story, name: str) -> Mend:
    others = [device for device in story.devices.values() if device.owner.name != name]
    if not (others and (own := story.devices_of(name))):
        return None
    device, other = own[0], story.random.choice(others)
    story.readdress(device, other)
    return partial(story.readdress, device, device)


def _address_is_on_the_node(story: Story, name: str, source: str, edit: Callable[[str], object]) -> Mend:
    """The node's first device takes its address from the Node. A little later, `edit` gets the device's name."""
    if not (devices := story.devices_of(name)):
        return None
    device, mended = devices[0], list[bool]()
    story.admin.address_through_node(device.name, name, device.name, source)
    story.clock.after(story.between(0.0, 6.0), lambda: mended or edit(device.name))

    def mend() -> None:
        mended.append(True)
        story.readdress(device, device)

    return mend


@fault()
def label_is_mistyped(story: Story, name: str) -> Mend:
    return _address_is_on_the_node(
        story, name, "label", lambda device: story.admin.address_through_node(device, name, power.EMPTY + device)
    )


@fault(harmless=True)
def kubelet_edits_its_address(story: Story, name: str) -> Mend:
    edit = story.machines[name].annotate_itself
    return _address_is_on_the_node(
        story, name, "annotation", lambda device: edit(f"example.com/{device}", power.KUBELETS_CHOICE)
    )


@fault(harmless=True)
def device_is_edited(story: Story, name: str) -> Mend:
    for device in story.devices_of(name)[:1]:
        story.admin.edit_device(device.name)
    return None


@fault(cause=1)
def device_leads_to_a_machine_that_is_off(story: Story, name: str) -> Mend:
    """Its own machine hangs, so no heartbeat speaks against the reading."""
    other = story.random.choice([each for each in story.machines.values() if each.name != name])
    other.lose_power()
    story.machines[name].hang()
    return _miswire(story, name, other)
