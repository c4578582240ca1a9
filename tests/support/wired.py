"""A lab on a real network: each machine in a network namespace, plugged into a bridge. It needs root.

The control plane and the bridges have a namespace too, so nothing here touches the host's network. None of the
namespaces has a name, so none can outlive this process.
"""

import contextlib
import ctypes
import ipaddress
import os
import subprocess
from unittest import mock

from fencing_simulator.lab import ControlPlane, Lab, Proxy, lab, machine, program

_CLONE_NEWNET = 0x40000000
_NETWORK = ipaddress.ip_network("192.0.2.0/24")
_CONTROL = str(_NETWORK[1])
_libc = ctypes.CDLL(None, use_errno=True)


def run_ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _call(function, *args):
    if function(*args):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def in_new_namespace():
    """Moves this thread, and with it the sockets, threads and children that it makes. Yields the two descriptors."""
    with open("/proc/thread-self/ns/net") as outer:
        _call(_libc.unshare, _CLONE_NEWNET)
        try:
            run_ip("link set lo up")
            yield outer.fileno(), os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        finally:
            _call(_libc.setns, outer.fileno(), _CLONE_NEWNET)


def namespace_path(descriptor):
    return f"/proc/{os.getpid()}/fd/{descriptor}"


class _Forwarder(Proxy):
    def cut(self):
        """Only the cable cuts a machine off."""


class Wiring:
    def __init__(self):
        self.namespaces = {}  # by IP address
        self._real_port, self._real_process = machine.KubeletPort, lab.Process

    def plug_in(self, ip):
        """Makes the machine's namespace, and its kubelet's port in there."""
        with in_new_namespace() as (control, self.namespaces[ip]):
            run_ip(
                f"link add name eth0 type veth peer name {_cable(ip)} netns {namespace_path(control)}",
                f"address add {ip}/{_NETWORK.prefixlen} dev eth0",
                "link set eth0 up",
            )
            port = self._real_port(ip)
        self.place(ip, None)
        return port

    def place(self, ip, side):
        run_ip(f"link set {_cable(ip)} master {'main' if side is None else 'island'} up")

    def launch(self, argv, log_path):
        ip = next(each for each in argv if each.startswith("--listen=")).removeprefix("--listen=").partition(":")[0]
        return self._real_process(["nsenter", f"--net={namespace_path(self.namespaces[ip])}", *argv], log_path)


def _cable(ip):
    return f"cable{ip.rpartition('.')[2]}"


@contextlib.contextmanager
def wired_lab():
    """`Machine.partition` moves a machine's cable to a second bridge, which all that are cut off share."""
    program("kube-apiserver")  # while it can still be fetched
    wiring = Wiring()
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, stack.enter_context(in_new_namespace())[1])
        stack.callback(lambda: [os.close(each) for each in wiring.namespaces.values()])
        for number, bridge in enumerate(("main", "island"), 1):
            # Without an address of its own, a bridge takes that of a cable, and loses it with the cable.
            run_ip(f"link add name {bridge} address 02:00:00:00:00:0{number} type bridge", f"link set {bridge} up")
        run_ip(f"address add {_CONTROL}/{_NETWORK.prefixlen} dev main")
        plane = stack.enter_context(ControlPlane(addresses=[_CONTROL]))
        forwarder = stack.enter_context(contextlib.closing(_Forwarder(("127.0.0.1", plane.port), _CONTROL)))
        made = stack.enter_context(Lab(plane))
        for target, name, value in (
            (made, "_first_ip", _NETWORK[2]),
            (made.network, "relay", lambda address: address),
            (made.network, "place", wiring.place),
            (plane, "proxy", lambda: forwarder),
            (machine, "KubeletPort", wiring.plug_in),
            (lab, "Process", wiring.launch),
        ):
            stack.enter_context(mock.patch.object(target, name, value))
        yield made
