"""A cluster with one real node, in QEMU, and simulated ones whose agents are its witnesses.

It all runs in a network namespace of its own, where the API server has its usual cluster address. So the shipped pods
run unchanged, with no kube-proxy, and nothing reaches the host's network.
"""

import contextlib
import ctypes
import os
import secrets

from fencing.install import manifests, names
from fencing.install.settings import Controller, Settings
from fencing_simulator.lab import ControlPlane, Lab, program
from fencing_simulator.lab.processes import FENCING, Process
from machine_tests import guest_disk
from machine_tests.images import run
from machine_tests.qemu import Qemu

NODE = "guest"
HOST_IP, GUEST_IP, PODS = "10.96.0.1", "10.96.0.200", "10.244.0.0/24"
WITNESSES = ("witness-1", "witness-2")
_CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def private_network():
    """Moves this thread, and all that it starts, into a new network namespace with the guest's link in it."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as home:
        assert libc.unshare(_CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            commands = f"""link set lo up
                tuntap add tap0 mode tap
                address add {HOST_IP}/24 dev tap0
                link set tap0 up
                route add {PODS} via {GUEST_IP}"""
            run("ip", "-batch", "-", input=commands)
            yield
        finally:
            libc.setns(home.fileno(), _CLONE_NEWNET)


@contextlib.contextmanager
def start(image, directory):
    """Yields the lab and the guest, with the shipped manifests applied. The controller runs outside the guest."""
    boot_files = guest_disk.boot_files()
    image_disk = guest_disk.image_disk(image, directory / "images")
    for name in ("etcd", "kube-apiserver", "kubectl"):
        program(name)  # The private network has no way to conda-forge.
    strict = "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement"
    plane = ControlPlane(["--bind-address=0.0.0.0", strict], [HOST_IP])
    plane.disabled_admission = ()
    plane.port, plane.url = 443, "https://127.0.0.1:443"
    plane.kubeconfig = plane.write_kubeconfig()
    kubelet_token = secrets.token_hex(16)
    with (plane.directory / "tokens.csv").open("a") as tokens:
        tokens.write(f"{kubelet_token},system:node:{NODE},{NODE},system:nodes\n")

    with private_network(), contextlib.ExitStack() as stack:
        guest = Qemu(boot_files, image_disk, "tap0", directory)
        stack.callback(guest.process.kill)
        lab = stack.enter_context(Lab(stack.enter_context(plane)))
        stack.callback(lambda: [(directory / f"{name}.log").write_text(log) for name, log in lab.logs().items()])
        _install(plane, image)
        kubeconfig = plane.write_kubeconfig(kubelet_token, f"https://{HOST_IP}").read_text()
        guest.sh(f"echo '{kubeconfig}' >/etc/kubeconfig.new; mv /etc/kubeconfig.new /etc/kubeconfig; sync")
        plane.start_workload_controllers(node_monitor_grace=120)
        for number, name in enumerate(WITNESSES):
            stack.callback(_start_witness(lab, name, 9751 + number).kill)
        lab.start_controller()
        yield lab, guest


def _install(plane, image):
    # What kube-controller-manager would add, if the lab ran all of it.
    for namespace in ("default", names.APP):
        authority = {"kind": "ConfigMap", "data": {"ca.crt": plane.ca_file.read_text()}}
        for name, body in (("kube-root-ca.crt", authority), ("default", {"kind": "ServiceAccount"})):
            plane.apply({"apiVersion": "v1", "metadata": {"name": name, "namespace": namespace}, **body})
    nowhere_yet = Controller(replicas=0, node_selector={"kubernetes.io/hostname": NODE})
    plane.kubectl("apply", "--server-side", "--force-conflicts", "-f-", stdin=_yaml(image, nowhere_yet))


def _yaml(image, controller):
    return manifests.to_yaml(manifests.objects(settings=Settings(image=image, controller=controller)))


def _start_witness(lab, name, port):
    """An agent with no watchdog, on an address that the guest can reach."""
    machine = lab.add_machine(name, device=None, heartbeat=5)
    lab.add_pod(name, name, names.APP, serviceAccountName=names.AGENT, tolerations=[{"operator": "Exists"}])
    flags = {
        "node-name": name,
        "kubeconfig": lab.plane.kubeconfig_for(names.APP, names.AGENT, name),
        "listen": f"{HOST_IP}:{port}",
        "watchdog": lab.directory / "no-watchdog",
        "state-dir": lab.directory / name,
        "boot-id": machine.boot_id,
    }
    argv = [*FENCING, "agent", *(f"--{flag}={value}" for flag, value in flags.items())]
    return Process(argv, lab.directory / f"agent-{name}.log")
