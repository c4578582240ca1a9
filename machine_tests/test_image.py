"""The image builds, and the program in it fences a node."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from fencing.api.fence import NodeFence
from fencing.api.objects import Pod
from fencing.install import names
from fencing_drivers._agent_input import NO_POWER
from fencing_simulator.lab import Lab
from fencing_simulator.lab.processes import Process
from machine_tests import images
from machine_tests.images import RUN, container_of
from tests.support.wait import wait_for
from tests.support.web import serve

# An agent that runs one of these programs has a parameter NAME_path.
TOOLS = {"telnet": "telnet", "ssh": "ssh", "ipmitool": "ipmitool", "snmpget": "snmpget", "gnutlscli": "gnutls-cli"}


def test_the_controller_in_the_image_fences_a_node(image, tmp_path):
    with Lab() as lab, container_of(image) as container:
        assert images.run(*RUN, container, "id", "-u") == "65532"
        machine, *_ = (lab.add_machine(f"worker-{number}", device="ipmi") for number in (1, 2, 3))
        lab.add_pod("db-0", machine.name)
        lab.add_policy(triggers={"conditions": [{"type": "Ready", "status": "False", "for": "1s"}]})

        # It finds the cluster as a pod does.
        account = images.fresh_directory(tmp_path / "account")
        (account / "token").write_text(lab.plane.token(names.APP, names.CONTROLLER))
        shutil.copy(lab.plane.ca_file, account / "ca.crt")
        pod = [
            f"--volume={account}:/run/secrets/kubernetes.io/serviceaccount:ro",
            "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
            f"--env=KUBERNETES_SERVICE_PORT={lab.plane.port}",
        ]
        controller = Process([*RUN, *pod, container, "fencing", "controller"], tmp_path / "controller.log")
        try:
            controller.wait_until(lambda: "This controller leads" in controller.log())
            machine.set_ready(False)
            (fence,) = wait_for(
                lambda: [each for each in lab.client.list(NodeFence) if each.finished], "the fence to end", 120
            )
        finally:
            controller.stop()
            print(controller.log())
        assert (fence.status.phase, fence.status.proof.kind, machine.boots) == ("Recovered", "PowerOff", 2)
        assert lab.client.get(Pod, "default/db-0") is None


@pytest.fixture(scope="module")
def with_extras(image):
    with container_of(images.build(f"{image}-extras", EXTRAS="aws,gce,azure,fence-agents")) as container:
        yield container


def test_the_extras_add_the_clouds_and_the_fence_agents(with_extras):
    images.run(*RUN, with_extras, "/opt/fencing/bin/python", "-c", "import botocore, google.auth, azure.mgmt.compute")
    switch = ("fencing", "power", "on", "fence-agent://dummy", "-O", "status_file=/tmp/power")
    assert images.run(*RUN, with_extras, *switch) == "on"


def agents_in_the_manual():
    """Those that it says are refused are left out, and so is a setting of Red Hat's kdump that looks like one."""
    manual = "".join(page.read_text() for page in (images.ROOT / "README.md", *images.ROOT.glob("docs/*.md")))
    return sorted(set(re.findall(r"(?:`fence_|fence-agent://)([a-z][a-z0-9_]*)", manual)) - NO_POWER - {"kdump_nodes"})


@pytest.mark.parametrize("agent", agents_in_the_manual())
def test_every_agent_that_the_manual_names_starts_and_has_its_tools(with_extras, agent):
    started = subprocess.run([*RUN, with_extras, f"fence_{agent}", "-o", "metadata"], capture_output=True, text=True)
    assert started.returncode == 0 and "ERROR" not in started.stderr, started.stderr
    usage = ElementTree.fromstring(started.stdout)
    names = {one.get("name", "").removesuffix("_path") for one in usage.iter("parameter")}
    for tool in {TOOLS[name] for name in names if name in TOOLS}:
        images.run(*RUN, with_extras, "test", "-x", f"/usr/bin/{tool}")


def test_fence_kubevirt_reads_a_virtual_machine(with_extras, tmp_path):
    """It imports its libraries only when it is asked to do something."""
    group = {"groupVersion": "kubevirt.io/v1", "version": "v1"}
    kind = {"name": "virtualmachineinstances", "kind": "VirtualMachineInstance", "namespaced": True, "verbs": ["get"]}
    pages = {
        "/apis": {
            "kind": "APIGroupList",
            "groups": [{"name": "kubevirt.io", "versions": [group], "preferredVersion": group}],
        },
        "/apis/kubevirt.io/v1": {"kind": "APIResourceList", "resources": [kind]},
        "/apis/kubevirt.io/v1/namespaces/vms/virtualmachineinstances/worker-1": {
            "kind": "VirtualMachineInstance",
            "status": {"phase": "Running"},
        },
    }
    with serve(lambda request: (200, pages.get(request.path, {"kind": "APIResourceList", "resources": []}))) as server:
        kubeconfig = {
            "current-context": "host",
            "contexts": [{"name": "host", "context": {"cluster": "host"}}],
            "clusters": [{"name": "host", "cluster": {"server": server.url}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        options = ("-Okubeconfig=/run/kubeconfig", "-Onamespace=vms", "-Oplug=worker-1")
        status = ("fencing", "power", "status", "fence-agent://kubevirt", *options)
        assert images.run(*RUN, f"--volume={tmp_path}/kubeconfig:/run/kubeconfig:ro", with_extras, *status) == "on"


def test_an_unknown_extra_stops_the_build(image, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        images.build(f"{image}-extras", EXTRAS="gcp")
    assert "but not gcp" in capfd.readouterr().err
