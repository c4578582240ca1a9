"""The shipped pods, as far as they can be checked without a kubelet. `make qemu-test` runs them."""

import re

import pytest

from fencing.cli.main import parse
from fencing.install import manifests
from fencing.install.settings import Controller, Settings


def started(part, node_ip="192.0.2.1", settings=manifests.DEFAULTS):
    """The container's ports, and its arguments as the program reads them once a kubelet has filled them in."""
    (container,) = manifests.parts("fence", settings)[part][0]["spec"]["template"]["spec"]["containers"]
    fields = {"spec.nodeName": "worker-1", "metadata.namespace": "fence", "status.hostIP": node_ip}
    values = {each["name"]: fields[each["valueFrom"]["fieldRef"]["fieldPath"]] for each in container["env"]}
    words = [re.sub(r"\$\((\w+)\)", lambda found: values[found[1]], word) for word in container["args"]]
    return {port["name"]: port["containerPort"] for port in container["ports"]}, parse(words, "fencing")


def test_the_controller_knows_its_node_and_serves_the_port_that_is_probed():
    settings = Settings(controller=Controller(extra_args=("--startup-taints=example.com/booting",)))
    ports, args = started("controller", settings=settings)
    assert (args.node_name, args.namespace, args.metrics_address) == ("worker-1", "fence", ("", ports["metrics"]))
    assert list(args.startup_taints) == ["example.com/booting"]


@pytest.mark.parametrize("node_ip", ["192.0.2.1", "2001:db8::1"])
def test_the_agent_listens_on_its_nodes_address_alone(node_ip):
    ports, args = started("agent", node_ip)
    assert (args.node_name, args.namespace) == ("worker-1", "fence")
    assert (args.listen, args.metrics_address) == ((node_ip, ports["witness"]), (node_ip, ports["metrics"]))
