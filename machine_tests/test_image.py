"""The image builds, and the program in it fences a node."""

import shutil
import subprocess

import pytest

from fencing.api.fence import NodeFence
from fencing.api.objects import Pod
from fencing.install import names
from fencing_simulator.lab import Lab
from fencing_simulator.lab.processes import Process
from machine_tests import images
from machine_tests.images import RUN, container_of
from tests.support.wait import wait_for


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


def test_the_extras_add_the_clouds_and_the_fence_agents(image):
    with container_of(images.build(f"{image}-extras", EXTRAS="aws,gce,azure,fence-agents")) as container:
        images.run(*RUN, container, "/opt/fencing/bin/python", "-c", "import botocore, google.auth, azure.mgmt.compute")
        switch = ("fencing", "power", "on", "fence-agent://dummy", "-O", "status_file=/tmp/power")
        assert images.run(*RUN, container, *switch) == "on"


def test_an_unknown_extra_stops_the_build(image, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        images.build(f"{image}-extras", EXTRAS="gcp")
    assert "but not gcp" in capfd.readouterr().err
