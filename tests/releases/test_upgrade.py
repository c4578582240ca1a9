"""Release 1 is upgraded to the working tree in the middle of a fence and a maintenance, as the manual says to."""

import json
from pathlib import Path

import pytest

from fencing.api.crds import crds
from fencing.api.device import FenceDevice
from fencing_simulator.lab import Lab, install
from tests.support import planned
from tests.support.clone import example, follow_in
from tests.support.decided import wait_decided
from tests.support.fences import (
    ask,
    assert_off_release_on,
    fences_of,
    metric,
    pods_on,
    record_switching,
    unmarked,
    wait_checked,
    wait_phase,
)
from tests.support.self_fencing import RESET_WITHIN, resets, times, wait_armed
from tests.support.wait import stays, wait_for
from tools.releases import unpacked

pytestmark = pytest.mark.system
CHECKOUT = Path(__file__).parents[2]
# Words from the manual's examples that install, and that upgrade.
WAYS = {"manifests": ("fencing manifests --image",) * 2, "helm": ("helm install", "helm upgrade")}


@pytest.fixture(scope="module")
def old():
    with unpacked() as release:
        yield release


@pytest.fixture(params=WAYS)
def way(request):
    return WAYS[request.param]


@pytest.fixture
def lab(private_cluster, old, way, monkeypatch):
    """A lab that has release 1's CRDs and rights, and none of the working tree's."""
    follow_in(old.root, private_cluster, example(way[0], old.root / "docs/installing.md"), **old.environment)
    private_cluster.kubectl("wait", "--for=condition=Established", "crds", "--all")
    for step in ("install_resources", "install_rights"):
        monkeypatch.setattr(install, step, lambda *_, **__: None)
    with Lab(private_cluster) as made:
        assert schemas(made) == schemas_of(json.loads(old.fencing("manifests", "--crds", "-o", "json").stdout)["items"])
        yield made


def schemas_of(definitions):
    return {each["metadata"]["name"]: each["spec"]["versions"][0]["schema"] for each in definitions}


def schemas(lab):
    return schemas_of(lab.client.request("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")["items"])


def runs(release, process):
    return str(release.root) in Path(f"/proc/{process.pid}/environ").read_text()


def old_command(lab, old, *args):
    done = old.fencing(*args, f"--kubeconfig={lab.plane.kubeconfig}")
    assert done.returncode == 0, done.stderr


def test_a_fence_and_a_maintenance_go_on_across_an_upgrade_with_old_and_new_agents(lab, old, way):
    lab.add_policy(selfFence=times(), limits={"maxUnhealthy": "100%"})
    with old.in_use():
        # These two have no agent, so that neither a watchdog nor a witness has a part in their stories.
        fenced, drained = lab.add_machine("fenced"), lab.add_machine("drained")
        with_agents = [lab.add_machine(name, agent=True, device=None) for name in ("kept", "upgraded", "witness")]
        old_controller = lab.start_controller()
    kept, upgraded, _ = with_agents
    wait_armed(lab, with_agents)
    wait_checked(lab, "fenced")
    for name in ("fenced", "drained", "kept", "upgraded"):
        planned.add_pod(lab, f"on-{name}", name)

    planned.set_budget(lab, "last-one", "on-drained", allowed=0)
    old_command(lab, old, "maintain", "drained")
    planned.wait_lifecycle(lab, "drained", reason="DisruptionBudget")
    record = record_switching(lab, fenced)
    lab.client.patch(FenceDevice, "fenced-bmc", {"spec": {"timeout": "4s"}})
    fenced.bmc.set_faults(ignore_off=True)
    old_command(lab, old, "node", "fenced")
    wait_for(lambda: fenced.bmc.power_commands, "release 1 to send its Off")

    follow_in(CHECKOUT, lab.plane, example(way[1]))
    assert schemas(lab) == schemas_of(json.loads(json.dumps(crds())))
    wait_decided(lab)  # by release 1, under the new CRDs and rights
    new_controller = lab.start_controller()
    assert runs(old, old_controller) and not runs(old, new_controller)
    assert old_controller.stop() == 0
    assert upgraded.agent.stop() == 0
    upgraded.start_agent()
    wait_armed(lab, with_agents)
    assert runs(old, kept.agent) and not runs(old, upgraded.agent)
    assert pods_on(lab, "fenced") == ["on-fenced"] and planned.untouched(lab, "on-drained")

    fenced.bmc.clear_faults()
    planned.set_budget(lab, "last-one", "on-drained", allowed=1)
    assert wait_phase(lab, "fenced", "Recovered").status.proof.kind == "PowerOff"
    assert_off_release_on(record, "on-fenced")
    assert len(fences_of(lab, "fenced")) == 1 and unmarked(lab, "fenced")
    planned.wait_lifecycle(lab, "drained", phase="Maintenance", reason="Drained")
    assert pods_on(lab, "drained") == [] and planned.cordoned(lab, "drained")
    old_command(lab, old, "resume", "drained")
    wait_for(lambda: not (planned.cordoned(lab, "drained") or planned.holder(lab, "drained")), "the maintenance to end")
    assert drained.bmc.power_commands == []

    for machine in (kept, upgraded):
        machine.uplinks[0].cut()
    stays(lambda: not resets(lab), "old and new agents give each other proof", RESET_WITHIN)
    assert all(machine.watchdog_armed for machine in with_agents)

    # With no API server, each can learn that it is revoked only from its witnesses.
    for machine in (kept, upgraded):
        ask(lab, machine.name)
    for machine in (kept, upgraded):
        assert wait_phase(lab, machine.name, "Recovered").status.proof.kind in ("NewBoot", "WatchdogDeadline")
    assert resets(lab) == {"kept": 1, "upgraded": 1}
    assert metric(new_controller, "fencing_internal_errors_total") == 0
