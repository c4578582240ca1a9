"""A real kernel, watchdog and kubelet run the shipped pods, and the node is fenced by watchdog and by crash kernel."""

import time

import pytest

from fencing.api import keys, times
from fencing.api.agent_lease import AgentLease, lease_name
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node, Pod
from fencing.install import names
from machine_tests import guest_disk, kdump, real_node
from machine_tests.qemu import PATIENCE
from machine_tests.real_node import NODE
from tests.support.wait import stays, wait_for

ISOLATION, WATCHDOG = 40, 15
POLICY = {
    "triggers": {"heartbeatLate": "30s", "machineSilent": "30s", "conditions": []},
    "limits": {"maxFencesPerNode": {"count": 10}},
    "selfFence": {"isolationTimeout": f"{ISOLATION}s", "watchdogTimeout": f"{WATCHDOG}s", "witnesses": 2},
}
DRIVERS_OWN_TIMEOUT = 30


class Rig:
    def __init__(self, lab, guest):
        self.lab, self.guest, self.client, self.kubectl = lab, guest, lab.client, lab.plane.kubectl

    def wait(self, probe, what):
        began = time.monotonic()
        value = wait_for(probe, what, PATIENCE)
        print(f"{time.monotonic() - began:5.0f} s  {what}")
        return value

    def lease(self, node=NODE):
        lease = self.client.get(Lease, f"{names.APP}/{lease_name(node)}")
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
        lab.add_policy(**POLICY)
        yield Rig(lab, guest)


@pytest.fixture
def bmc(rig, request):
    """A BMC for the guest, whose NMI is real. Its power switches nothing."""
    bmc = rig.lab.bmcs.add(request.node.name[:60])
    bmc.on_interrupt(rig.guest.interrupt)
    rig.lab.add_device("guest-bmc", NODE, bmc.address("ipmi"), bmc.secret("ipmi"), checkIdentity=False)
    rig.wait(lambda: rig.client.get(FenceDevice, "guest-bmc").status.seen_on, "the BMC to read On")
    yield bmc
    rig.kubectl("delete", "fencedevice", "guest-bmc")
    rig.lab.add_policy(**POLICY)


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


def test_a_node_that_is_briefly_cut_off_is_suspended_and_lives_on(rig):
    boot_id, resets = rig.wait_until_armed(), len(rig.guest.resets)
    rig.guest.set_link(up=False)
    try:
        rig.wait(lambda: rig.lease().suspended, "its Lease to be suspended")
    finally:
        rig.guest.set_link(up=True)
    rig.wait(lambda: not rig.lease().suspended, "the suspension to end")
    stays(lambda: len(rig.guest.resets) == resets, "the machine is not reset", ISOLATION + WATCHDOG)
    assert rig.wait_until_armed() == boot_id
    assert not [fence for fence in rig.client.list(NodeFence) if fence.spec.boot_id == boot_id]


def test_a_node_that_is_cut_off_resets_before_its_release_and_rejoins(rig):
    boot_id, writers = rig.wait_until_armed(), {"patient": 30, "hasty": 0}
    for name, grace in writers.items():
        rig.start_writer(name, grace)
    rig.guest.set_link(up=False)
    try:
        reset = rig.wait_for_reset(writers)
        fence, lease = rig.wait_for_fence(boot_id, "Released"), rig.lease()
    finally:
        rig.guest.set_link(up=True)
    proved = times.parse(fence.status.proof.time)
    waited = proved - times.parse(fence.step("Revoking").time)
    print(f"         the proof came {proved - reset:.0f} s after the reset, and {waited:.0f} s after the revocation")
    assert fence.status.proof.kind == "WatchdogDeadline" and reset < proved
    assert "last had leave to feed it" in fence.status.proof.message
    assert lease.suspended and waited < lease.wait(), "the watchdog's wait did not overlap the trigger's"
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


def prepare_for_a_crash(rig, self_fence, **crash_dump):
    """Returns the boot ID, once the witnesses know what its notice would be."""
    boot_id = rig.wait_until_armed()
    rig.lab.add_policy(**{**POLICY, "selfFence": self_fence}, crashDump={"noticeWithin": "10m", **crash_dump})
    kdump.install(rig.guest)

    def known():
        digest = rig.lease().report.crash_digest
        peers = (peer for name in real_node.WITNESSES for peer in rig.lease(name).assignment.peers)
        return digest and {peer.crash_digest for peer in peers if peer.name == NODE} == {digest}

    rig.wait(known, "the witnesses to learn the notice's digest")
    return boot_id


def wait_for_release_in_the_crash_kernel(rig, boot_id, writer):
    assert rig.wait_for_fence(boot_id, "Released").status.proof.kind == "CrashKernel"
    assert not rig.pod_exists(writer)
    assert kdump.is_held_before_the_dump(rig.guest)


def test_a_kernel_that_panics_is_released_first_and_then_finishes_its_dump(rig, bmc):
    # The emulated crash kernel takes long to reach the watchdog's driver.
    boot_id = prepare_for_a_crash(rig, {**POLICY["selfFence"], "watchdogTimeout": "120s"})
    rig.wait(lambda: rig.lease().armed and rig.lease().watchdog_timeout == 120, "the agent to arm again")
    rig.start_writer("crashing", 0)
    assert "this is no crash kernel" in rig.guest.sh("! /usr/local/sbin/node-fencing-notify 2>&1")
    resets = len(rig.guest.resets)

    rig.guest.leave_kernel("echo c >/proc/sysrq-trigger")
    wait_for_release_in_the_crash_kernel(rig, boot_id, "crashing")
    assert (rig.watchdog("state"), rig.watchdog("timeout")) == ("active", str(DRIVERS_OWN_TIMEOUT))
    stays(lambda: len(rig.guest.resets) == resets, "the notifier feeds the watchdog", 1.5 * DRIVERS_OWN_TIMEOUT)

    assert "sysrq triggered crash" in kdump.finish(rig.guest)
    rig.assert_rejoins(boot_id, ["crashing"])
    assert (bmc.power_commands, len(rig.guest.resets)) == ([], resets)


def test_a_machine_that_hangs_gets_one_nmi_and_dumps_too(rig, bmc):
    boot_id = prepare_for_a_crash(rig, {"enabled": False}, interrupt=True)
    rig.wait(lambda: rig.watchdog("state") == "inactive", "the agent to disarm")
    rig.start_writer("hanging", 30)
    rig.guest.sh("sync; ip link set eth0 down")

    wait_for_release_in_the_crash_kernel(rig, boot_id, "hanging")
    assert "NMI: Not continuing" in kdump.finish(rig.guest)
    rig.wait_for_fence(boot_id, "Recovered")
    rig.lab.add_policy(**POLICY)
    rig.assert_rejoins(boot_id, ["hanging"])
    assert bmc.power_commands == ["interrupt"]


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
