"""One lab and one controller for a whole module, whose tests each use nodes of their own."""

import pytest

from fencing.api.device import FenceDevice
from fencing.api.objects import Node
from fencing.api.policy import FencingPolicy
from fencing_simulator.lab import Lab
from tests.support.wait import wait_for


@pytest.fixture(scope="module")
def module_lab(request, shared_control_plane):
    request.addfinalizer(shared_control_plane.reset)
    with Lab(shared_control_plane) as lab:
        lab.start_controller()
        yield lab


@pytest.fixture
def running_lab(module_lab):
    """A lab whose controller runs. A module that uses it cannot use `lab` or `cluster`, which wipe the API server."""
    earlier = set(module_lab.machines)
    yield module_lab
    for name in module_lab.machines.keys() - earlier:
        module_lab.machines[name].close()
    for each in [*module_lab.client.list(Node), *module_lab.client.list(FenceDevice)]:
        module_lab.client.delete(each)


@pytest.fixture
def add_node(running_lab):
    """Adds a machine that runs the pod NAME-app. It has a policy of its own, so that no other node makes it a storm."""

    def add(name="", policy=None, **options):
        name = name or f"node-{len(running_lab.machines)}"
        running_lab.add_policy(name, nodeSelector={"matchLabels": {"kubernetes.io/hostname": name}}, **policy or {})
        machine = running_lab.add_machine(name, **options)
        running_lab.add_pod(f"{name}-app", name)
        # A node that fails before the controller has seen it Ready gets plannedGrace.
        wait_for(lambda: running_lab.client.get(FencingPolicy, name).status.nodes, f"its policy to cover {name}")
        return machine

    return add
