"""A bad object is refused, or says on its status what is wrong, and stops nothing else."""

import base64
import json

import pytest

from fencing.api import keys
from fencing.api.device import FenceDevice
from fencing.api.objects import Secret
from fencing.api.policy import FencingPolicy
from fencing.errors import FencingError
from fencing_simulator.lab import manifests
from fencing_simulator.lab.install import NAMESPACE
from tests.support.fences import ask, wait_fence, wait_phase, wait_reason
from tests.support.wait import wait_for

DEVICE = {"nodeName": "a", "address": "ipmi://127.0.0.1"}


def complaint(lab, kind, name, condition):
    def message():
        conditions = lab.client.get(kind, name).status.conditions
        return next((each.message for each in conditions if (each.type, each.status) == (condition, "False")), None)

    return wait_for(message, f"{name} to say what is wrong")


@pytest.mark.parametrize(
    ("kind", "spec", "culprit"),
    [
        ("FenceDevice", {**DEVICE, "address": "bmc-1"}, "spec.address"),
        ("FenceDevice", {**DEVICE, "address": "ipmi://admin:x@127.0.0.1"}, "spec.address"),
        ("FenceDevice", {**DEVICE, "timeout": "soon"}, "spec.timeout"),
        ("FencingPolicy", {"triggers": {"heartbeatLate": "15"}}, "heartbeatLate"),
        ("FencingPolicy", {"triggers": {"conditions": [{"type": "Ready", "status": "True", "for": "1m"}]}}, "healthy"),
        ("FencingPolicy", {"limits": {"maxUnhealthy": "half"}}, "maxUnhealthy"),
        ("NodeFence", {"nodeName": "a", "action": "Reset"}, "spec.action"),
    ],
)
def test_the_api_server_refuses(running_lab, kind, spec, culprit):
    with pytest.raises(FencingError, match=culprit):
        running_lab.plane.apply(manifests.resource(kind, "bad", spec))


def test_a_bad_device_says_why_and_stops_no_other_fence(running_lab, add_node):
    lab, sound = running_lab, add_node()
    flaws = {
        "telepathy": {"address": "telepathy://127.0.0.1"},
        "port": {"address": "ipmi://127.0.0.1:port"},
        "no-such-secret": {"address": "redfish://127.0.0.1:9", "secretName": "no-such-secret"},
        "colour": {"address": "redfish://127.0.0.1:19", "options": {"colour": "red"}},
    }
    broken = {culprit: add_node(device=None) for culprit in flaws}
    for culprit, machine in broken.items():
        lab.add_device(f"{machine.name}-bmc", machine.name, **flaws[culprit])
        assert culprit in complaint(lab, FenceDevice, f"{machine.name}-bmc", keys.DEVICE_READY)
        ask(lab, machine.name)
        wait_fence(lab, machine.name, lambda fence, word=culprit: word in fence.status.message, f"to name {culprit}")

    ask(lab, sound.name)

    wait_phase(lab, sound.name, "Recovered")
    assert sound.bmc.power_commands == ["off", "on"]


def test_a_bad_policy_says_why_and_the_others_keep_working(running_lab, add_node):
    lab = running_lab
    lab.add_policy("bad", nodeSelector={"matchLabels": {"not a key": "x"}}, priority=100)
    machine = add_node(policy={"triggers": {"conditions": [{"type": "Ready", "status": "False", "for": "1s"}]}})
    wait_for(lambda: lab.client.get(FencingPolicy, machine.name).status.nodes == 1, "the policy to cover its node")
    assert "not a key" in complaint(lab, FencingPolicy, "bad", keys.POLICY_VALID)

    machine.set_ready(False)

    assert wait_phase(lab, machine.name, "Recovered").status.policy == machine.name


def test_a_changed_secret_is_used_without_a_restart_and_is_never_shown(running_lab, add_node):
    lab, machine, wrong = running_lab, add_node(device=None), "hunter-2-tango"
    (controller,) = lab.controllers
    lab.add_device("rotated", machine.name, machine.bmc.address("redfish"), (machine.bmc.username, wrong))
    ask(lab, machine.name)
    assert "Secret rotated" in wait_reason(lab, machine.name, "LoginRefused").status.message
    paths = [
        "/api/v1/events",
        "/api/v1/nodes",
        *(f"/apis/{keys.GROUP}/v1/{each}" for each in ("nodefences", "fencedevices")),
    ]
    shown = json.dumps([lab.client.request("GET", path) for path in paths]) + controller.metrics()

    lab.client.patch(Secret, f"{NAMESPACE}/rotated", {"stringData": {"password": machine.bmc.password}})

    wait_phase(lab, machine.name, "Recovered")
    for form in (
        wrong,
        base64.b64encode(wrong.encode()).decode(),
        base64.b64encode(f"admin:{wrong}".encode()).decode(),
    ):
        assert form not in shown + controller.log()
