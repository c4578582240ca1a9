"""One watch on Nodes and one on pods, shared by all the simulated kubelets."""

import threading
from collections import defaultdict

from fencing.api.changes import Change, Gone, Listed, Scope, Seen
from fencing.api.objects import Node
from fencing.kube.client import Client
from fencing.kube.watch import Watch
from fencing_simulator.lab.pods import KubeletPod


class View:
    def __init__(self, client: Client) -> None:
        self.nodes: dict[str, Node] = {}
        self.wakers: dict[str, threading.Event] = {}
        self._pods: defaultdict[str, dict[str, KubeletPod]] = defaultdict(dict)
        self.restores = 0  # how often a list has shown that resource versions went back
        self._watches = [
            Watch(client, Scope(Node), self._on_node),
            Watch(client, Scope(KubeletPod, fields="spec.nodeName!="), self._on_pod),
        ]

    def pods_on(self, node_name: str) -> dict[str, KubeletPod]:
        """By UID."""
        return self._pods[node_name].copy()

    def close(self) -> None:
        for watch in self._watches:
            watch.stop()

    def _on_node(self, change: Change) -> None:
        match change:
            case Listed(objects=objects):
                self.nodes = {node.name: node for node in objects if isinstance(node, Node)}
                self.restores += change.restored
                self._wake(*self.wakers)
            case Seen(obj=Node() as node):
                self.nodes[node.name] = node
                self._wake(node.name)
            case Gone(obj=gone):
                self.nodes.pop(gone.name, None)

    def _on_pod(self, change: Change) -> None:
        match change:
            case Listed(objects=objects):
                listed: defaultdict[str, dict[str, KubeletPod]] = defaultdict(dict)
                for each in objects:
                    assert isinstance(each, KubeletPod)
                    listed[each.spec.node_name][each.uid] = each
                self._pods = listed
                self.restores += change.restored
                self._wake(*self.wakers)
            case Seen(obj=KubeletPod() as pod):
                self._pods[pod.spec.node_name][pod.uid] = pod
                self._wake(pod.spec.node_name)
            case Gone(obj=KubeletPod() as pod):
                self._pods[pod.spec.node_name].pop(pod.uid, None)
                self._wake(pod.spec.node_name)

    def _wake(self, *node_names: str) -> None:
        for name in node_names:
            if waker := self.wakers.get(name):
                waker.set()
