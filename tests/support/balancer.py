"""One real API server made to look like three behind a balancer, each of which a test can fail by itself."""

import itertools
import json

from fencing.kube.client import Client
from fencing_simulator.lab import Proxy
from fencing_simulator.lab.processes import free_port, loopback_block


class Balancer:
    """New connections go to the servers in turn, dead or alive."""

    def __init__(self, plane):
        self._plane, self._port, first = plane, free_port(), loopback_block()
        self.hosts = [str(first + number) for number in range(3)]
        self.servers = {
            f"{host}:{self._port}": Proxy(("127.0.0.1", plane.port), host, self._port) for host in self.hosts
        }
        self.order = itertools.cycle(self.hosts)
        self._front = Proxy(lambda: (next(self.order), self._port))
        self.url = self._front.url

    def server(self, number):
        return list(self.servers.values())[number]

    def publish(self, hosts=None):
        self._plane.apply(
            {
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": "kubernetes"},
                "addressType": "FQDN",
                "endpoints": [{"addresses": [host]} for host in hosts or self.hosts],
                "ports": [{"port": self._port}],
            }
        )

    def client(self, direct=False, **cluster):
        return Client(str(kubeconfig_with(self._plane, server=self.url, **cluster)), direct=direct)

    def close(self):
        for proxy in (self._front, *self.servers.values()):
            proxy.close()


def kubeconfig_with(plane, **cluster):
    """An admin's kubeconfig with these fields in its cluster. A `_` in a name stands for `-`, and None removes it."""
    path = plane.write_kubeconfig()
    config = json.loads(path.read_text())
    fields = config["clusters"][0]["cluster"] | {name.replace("_", "-"): value for name, value in cluster.items()}
    config["clusters"][0]["cluster"] = {name: value for name, value in fields.items() if value is not None}
    path.write_text(json.dumps(config))
    return path
