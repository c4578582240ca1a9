"""A real kernel, watchdog and kubelet run the shipped pods from the image, and the node is fenced by watchdog."""

import time

import pytest

from fencing.api import keys, times
from fencing.api.agent_lease import AgentLease, lease_name
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node, Pod
from fencing.install import names
from machine_tests import guest_disk, real_node
from machine_tests.qemu import PATIENCE
from machine_tests.real_node import NODE
from tests.support.wait import stays, wait_for

ISOLATION, WATCHDOG = 40, 15


class Rig:
    def __init__(self, lab, guest):
        self.lab, self.guest, self.client, self.kubectl = lab, guest, lab.client, lab.plane.kubectl

    def wait(self, probe, what):
        began = time.monotonic()
        value = wait_for(probe, what, PATIENCE)
        print(f"{time.monotonic() - began:5.0f} s  {what}")
        return value

    def lease(self):
        lease = self.client.get(Lease, f"{names.APP}/{lease_name(NODE)}")
        return lease and AgentLease.parse(lease)

    def wait_until_armed(self):
        boot_id = self.guest.sh("cat /proc/sys/kernel/random/boot_id")
        self.wait(lambda: (lease := self.lease()) and lease.armed and lease.boot_id == boot_id, "the agent to arm")
        return boot_id

    def watchdog(self, attribute):
        return self.guest.sh(f"cat /sys/class/watchdog/watchdog0/{attribute}")

    def start_writer(self, name, grace):
        """A pod that notes on the node's disk each boot in which it starts."""
        script = f"/bin/busybox cat /proc/sys/kernel/random/boot_id >>/out/{name}; /bin/busybox sync; exec $0 $@"
        container = {
            "name": "writer",
            "image": guest_disk.BUSYBOX,
            "imagePullPolicy": "Never",
            "command": ["/bin/busybox", "sh", "-c", script, "/bin/busybox", "sleep", "1000000"],
            "volumeMounts": [{"name": "out", "mountPath": "/out"}],
        }
        spec = {
            "nodeName": NODE,
            "terminationGracePeriodSeconds": grace,
            "containers": [container],
            "volumes": [{"name": "out", "hostPath": {"path": "/var/log"}}],
        }
        self.lab.plane.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
        self.wait(lambda: self.boots_of(name), f"pod {name} to run")

    def boots_of(self, writer):
        return self.guest.sh(f"cat /var/log/{writer} 2>/dev/null || true").split()

    def pod_exists(self, name):
        return self.client.get(Pod, f"default/{name}") is not None

    def wait_for_fence(self, boot_id, *phases):
        def found():
            fences = self.client.list(NodeFence)
            return next((each for each in fences if each.spec.boot_id == boot_id and each.status.phase in phases), None)

        return self.wait(found, f"the fence to be {phases[0]}")

    def wait_for_reset(self, held):
        """Until it comes, the pods in `held` must stay in the API."""
        before = len(self.guest.resets)

        def reset():
            gone = [name for name in held if not self.pod_exists(name)]
            assert len(self.guest.resets) > before or not gone, f"{gone} left the API while the node still ran"
            return self.guest.resets[before:]

        return self.wait(reset, "the watchdog to reset the machine")[0]

    def assert_rejoins(self, old_boot, writers):
        fence = self.wait_for_fence(old_boot, "Recovered")
        for step in fence.status.steps:
            print(f"         {step.time} {step.name}: {step.message}")
        assert self.wait_until_armed() != old_boot
        node = self.client.get(Node, NODE)
        assert not [taint for taint in node.spec.taints if "fencing" in taint.key or taint.key == keys.OUT_OF_SERVICE]
        for name in writers:
            assert not self.pod_exists(name)
            assert self.boots_of(name) == [old_boot], "the rebooted kubelet started an old pod again"
        return fence


@pytest.fixture(scope="module")
def rig(image, tmp_path_factory):
    directory = tmp_path_factory.mktemp("qemu")
    print(f"\nThe guest's console and the logs go to {directory}")
    with real_node.start(image, directory) as (lab, guest):
        lab.add_policy(
            triggers={"heartbeatLate": "30s", "machineSilent": "30s", "conditions": []},
            limits={"maxFencesPerNode": {"count": 10}},
            selfFence={"isolationTimeout": f"{ISOLATION}s", "watchdogTimeout": f"{WATCHDOG}s", "witnesses": 2},
        )
        yield Rig(lab, guest)


def test_the_shipped_daemon_set_arms_the_real_watchdog(rig):
    rig.wait_until_armed()
    lease = rig.lease()
    assert (lease.watchdog_kind, sorted(lease.witnesses)) == ("virtual", list(real_node.WITNESSES))
    assert (rig.watchdog("state"), rig.watchdog("timeout")) == ("active", str(WATCHDOG))
    rig.kubectl("wait", "-n", names.APP, f"pod/{lease.pod}", "--for=condition=Ready", "--timeout=170s")
    assert rig.guest.sh("ls /var/lib/node-fencing"), "the agent keeps its state on the host"
    assert not rig.guest.resets


def test_a_clean_stop_disarms_the_watchdog(rig):
    rig.wait_until_armed()
    resets = len(rig.guest.resets)
    selector = '{"spec": {"template": {"spec": {"nodeSelector": {"absent": %s}}}}}'
    rig.kubectl("patch", "-n", names.APP, "daemonset", names.AGENT, "-p", selector % '"true"')
    try:
        rig.wait(lambda: rig.lease().report.stopped and rig.watchdog("state") == "inactive", "the agent to disarm")
        stays(lambda: len(rig.guest.resets) == resets, "the machine is not reset", 3 * WATCHDOG)
    finally:
        rig.kubectl("patch", "-n", names.APP, "daemonset", names.AGENT, "-p", selector % "null")
    rig.wait_until_armed()


def test_a_node_that_is_cut_off_resets_before_its_release_and_rejoins(rig):
    boot_id, writers = rig.wait_until_armed(), {"patient": 30, "hasty": 0}
    for name, grace in writers.items():
        rig.start_writer(name, grace)
    rig.guest.set_link(up=False)
    try:
        reset = rig.wait_for_reset(writers)
        proof = rig.wait_for_fence(boot_id, "Released").status.proof
    finally:
        rig.guest.set_link(up=True)
    print(f"         the reset came {times.parse(proof.time) - reset:.0f} s before the proof")
    assert proof.kind == "WatchdogDeadline" and reset < times.parse(proof.time)
    rig.assert_rejoins(boot_id, writers)


def test_a_node_whose_kubelet_hangs_is_revoked_and_starts_no_old_pod_after_its_reset(rig):
    boot_id, writers = rig.wait_until_armed(), {"old": 30, "old-and-hasty": 0}
    for name, grace in writers.items():
        rig.start_writer(name, grace)
    rig.guest.sh("kill -STOP $(busybox pidof kubelet)")
    done = rig.lab.fencing("node", NODE, "--yes")
    assert done.returncode == 0, done.stderr
    reset = rig.wait_for_reset(writers)
    assert reset < times.parse(rig.assert_rejoins(boot_id, writers).status.proof.time)


def test_the_shipped_deployment_runs_the_controller(rig):
    rig.kubectl("scale", "-n", names.APP, "deployment", names.CONTROLLER, "--replicas=1")
    path = f"/apis/apps/v1/namespaces/{names.APP}/deployments/{names.CONTROLLER}"
    rig.wait(lambda: rig.client.request("GET", path)["status"].get("readyReplicas"), "the controller's pod to be ready")

    def leader():
        return rig.client.get(Lease, f"{names.APP}/{keys.LEADER_LEASE}").spec.holder_identity

    outside = leader()
    rig.lab.controllers[0].stop()
    rig.wait(lambda: leader() not in (outside, None, ""), "it to lead")


def test_an_uninstall_disarms_the_watchdog(rig):
    rig.wait_until_armed()
    resets = len(rig.guest.resets)
    done = rig.lab.fencing("uninstall", "--yes")
    assert done.returncode == 0, done.stderr
    rig.wait(lambda: rig.watchdog("state") == "inactive", "the agent to disarm")
    assert len(rig.guest.resets) == resets
