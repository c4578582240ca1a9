"""The steps of an uninstall, in the order that resets and releases no node.

Fences and retirements end first, while the controller can still finish them. Agents stop while they still have the
right to record that they have disarmed. Taints and conditions come off after the CRDs have gone, when nothing would put
them back. Every step can be repeated, so an interrupted uninstall is simply run again.
"""

import time
from collections.abc import Callable

from fencing.api import agent_lease, keys
from fencing.api.agent_lease import AgentLease
from fencing.api.crds import RESOURCES
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node, Pod, Secret
from fencing.api.policy import FencingPolicy
from fencing.cli import cluster, output
from fencing.cli.heartbeat import Heartbeat
from fencing.cli.options import DEFAULT_NAMESPACE
from fencing.cli.output import count, listing
from fencing.cli.removal import marks, under_way
from fencing.cli.removal.objects import Json, Objects, label_selector, title
from fencing.errors import FencingError
from fencing.install import manifests, names
from fencing.kube.client import Client
from fencing.kube.errors import ApiError

_POLL = 0.25
# An agent reads its Lease every 5 s. It needs its rights for that long to learn that the Lease is gone, and disarm.
_AGENT_NOTICES = 8.0
_AGENTS_DISARM, _PODS_STOP = 20.0, 45.0
_HEARTBEAT_LATE = 15.0


class Uninstall:
    def __init__(self, client: Client, namespace: str, timeout: float, force: bool) -> None:
        self._client, self._timeout, self._force = client, timeout, force
        self._objects = Objects(client)
        self._given_up: set[str] = set()  # the nodes whose work has outlasted the time-out
        self._offset = cluster.clock_offset(client)
        self.namespace = self._find_namespace(namespace)
        self._shipped = manifests.every_object(self.namespace)
        self._logins = {f"Secret/{name}" for name in _secrets_of_devices(client)}

    def _find_namespace(self, given: str) -> str:
        """Finds where fencing is installed, so that its CRDs are never removed while its pods are left running."""
        binding = next(each for each in manifests.access(given) if each["kind"] == "ClusterRoleBinding")
        stored = self._objects.get(binding) or {}
        namespaces = [subject["namespace"] for subject in stored.get("subjects", ()) if "namespace" in subject]
        if not namespaces:
            return cluster.find_controller(self._client, given)[0]
        if given != DEFAULT_NAMESPACE and given not in namespaces:
            raise FencingError(f"fencing is installed in namespace {namespaces[0]}, not {given}. Leave out --namespace")
        return given if given in namespaces else str(namespaces[0])

    def describe(self) -> list[str]:
        """What would be done. It changes nothing."""
        client = self._client
        ours = [(kind.KIND, len(marks.listed(client, kind))) for kind in RESOURCES]
        stored = [count(number, kind.name.lower(), kind.plural) for kind, number in ours if number]
        marked = [node.name for node in client.list(Node) if marks.marked(node)]
        armed = self._armed()
        lines = [
            *map(under_way.describe, under_way.unfinished(client)),
            *(each.message for each in under_way.retirements(client)),
            *(each.message for each in under_way.power_changes(client)),
            *(f"End NodeMaintenance {name}, and uncordon its nodes." for name in under_way.maintenances(client)),
            f"Disarm the watchdogs of {listing(armed)}." if armed else "",
            f"Stop the controller and the agents in namespace {self.namespace}.",
            f"Remove our taints, conditions and finalizers from {listing(marked)}." if marked else "",
            f"Delete our CRDs, and with them {listing(stored, 10) or 'no object'}.",
            "Delete our accounts and roles.",
            f"Delete namespace {self.namespace} with the devices' Secrets, unless it holds anything else.",
        ]
        return [line for line in lines if line]

    def run(self) -> None:
        self._await_work()
        output.say("Ending automatic fencing.")
        # Deleting the policies lifts their limits, so the fences that those hold back are withdrawn first.
        self._withdraw_fences()
        for policy in marks.listed(self._client, FencingPolicy):
            self._client.delete(policy)
        self._withdraw_fences()
        self._await_work()
        output.say("Disarming the agents, and stopping the controller.")
        # With no policy left, a running controller tells the agents to disarm.
        self._wait(lambda: self._alive().isdisjoint(self._armed()) or not self._controller_runs(), _AGENTS_DISARM)
        self._stop("Deployment", "controller")
        self._refuse_what_is_unsafe()
        for fence in under_way.unfinished(self._client):
            output.warn(f"{under_way.left_behind(fence)} ({fence.name}, {fence.status.phase})")
        for retirement in under_way.retirements(self._client):
            output.warn(f"the retirement of {retirement.node} is abandoned")
        for change in under_way.power_changes(self._client):
            output.warn(f"planned work on {change.node} is abandoned. If its machine is off, switch it on yourself")
        for block in under_way.blocks(self._client):
            output.warn(block.message)
        output.say("Stopping the agents.")
        self._disarm()
        output.say("Deleting what was installed.")
        held = self._delete_installed()
        output.say("Removing our taints, conditions and finalizers.")
        self._unmark()
        marks.release_medik8s_leases(self._client)
        self._delete_namespaces()
        if held:
            raise FencingError(
                f"{listing(held)} cannot be deleted while other programs' finalizers hold its objects. "
                "See: kubectl get fencing -A"
            )

    def _now(self) -> float:
        return time.time() + self._offset

    def _wait(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL)
        return True

    def _controller_runs(self) -> bool:
        lease = self._client.get(Lease, f"{self.namespace}/{keys.LEADER_LEASE}")
        return not cluster.controller_trouble(lease, self.namespace, self._now())

    def _await_work(self) -> None:
        def left() -> list[str]:
            return sorted({each.node for each in under_way.obstacles(self._client)} - self._given_up)

        if (nodes := left()) and self._controller_runs():
            output.say(f"Waiting for the work on {listing(nodes)} to end.")
            self._wait(lambda: not left() or not self._controller_runs(), self._timeout)
            self._given_up.update(left())
        self._refuse_what_is_unsafe()

    def _refuse_what_is_unsafe(self) -> None:
        obstacles = under_way.obstacles(self._client)
        if not obstacles:
            return
        if not self._force:
            for each in obstacles:
                output.note(each.message)
            raise FencingError(
                f"stopped, since work is still under way. See: fencing why {obstacles[0].node}. "
                "To abandon it, add --force"
            )
        fences = [fence for fence in under_way.unfinished(self._client) if fence.acted]
        # A pod that vanishes from the API is replaced, so letting go of it would be a release without proof.
        unproven = {fence.spec.node_name for fence in fences if not (fence.status.proof or fence.spec.confirmed_off)}
        for pod in marks.held_pods(self._client):
            if pod.deleting and (name := pod.spec.node_name) in unproven:
                raise FencingError(
                    f"stopped, since going on would release pod {pod.key} with no proof that {name} is off. "
                    f"Switch the machine off, and then run: fencing confirm {name}"
                )

    def _withdraw_fences(self) -> None:
        waiting = [fence for fence in under_way.unfinished(self._client) if not (fence.acted or fence.spec.cancel)]
        for fence in waiting:
            output.say(f"Withdrawing the fence {fence.name} of {fence.spec.node_name}.")
            _cancel(self._client, fence)
        if waiting:
            self._wait(
                lambda: all(fence.acted for fence in under_way.unfinished(self._client)) or not self._controller_runs(),
                min(self._timeout, _PODS_STOP),
            )

    def _alive(self) -> set[str]:
        """The nodes whose kubelets send heartbeats, and so can still stop a pod."""
        leases, now = self._client.list(Heartbeat, namespace=keys.KUBELET_LEASES), self._now()
        return {lease.name for lease in leases if now - (lease.last or 0) < _HEARTBEAT_LATE}

    def _stop(self, kind: str, component: str) -> None:
        selector = label_selector(names.labels(component))

        def running() -> bool:
            alive = self._alive()
            pods = self._client.list(Pod, namespace=self.namespace, labels=selector)
            return any(pod.spec.node_name in alive for pod in pods)

        for obj in self._shipped:
            if obj["kind"] == kind:
                self._objects.delete(obj)
        if not self._wait(lambda: not running(), _PODS_STOP):
            output.warn(f"some pods of the {component} have not stopped yet")

    def _agent_leases(self) -> list[Lease]:
        return [each for each in self._client.list(Lease, namespace=self.namespace) if agent_lease.node_of(each.name)]

    def _armed(self) -> list[str]:
        return [agent.node for agent in map(AgentLease.parse, self._agent_leases()) if agent.armed]

    def _disarm(self) -> None:
        self._stop("DaemonSet", "agent")
        armed, alive = self._armed(), self._alive()
        for lease in self._agent_leases():
            self._client.delete(lease)
        if alive.intersection(armed):
            time.sleep(_AGENT_NOTICES)
        if silent := [name for name in armed if name not in alive]:
            output.warn(
                f"the armed agent of {listing(silent)} cannot be reached. If a machine still runs, its watchdog will "
                "reset it once"
            )

    def _unmark(self) -> None:
        client = self._client
        for node in client.list(Node):
            if marks.marked(node):
                marks.unmark(client, node)
        for pod in list(marks.held_pods(client)):
            marks.drop_finalizers(client, pod)

    def _delete_installed(self) -> list[str]:
        """Returns the CRDs that could not be deleted."""
        client, objects = self._client, self._objects
        crds = [obj for obj in self._shipped if obj["kind"] == "CustomResourceDefinition"]
        for obj in reversed(self._shipped):
            if obj["kind"] != "Namespace" and obj not in crds:
                objects.delete(obj)
        for obj in list(objects.within(self.namespace, label_selector(names.labels()))):
            objects.delete(obj)
        for crd in crds:
            objects.delete(crd)

        def crds_gone() -> bool:
            for kind in RESOURCES:
                for each in marks.listed(client, kind):
                    marks.drop_finalizers(client, each)
            return not any(objects.get(crd) for crd in crds)

        self._wait(crds_gone, max(self._timeout, _PODS_STOP))
        return [title(crd) for crd in crds if objects.get(crd)]

    def _delete_namespaces(self) -> None:
        client, objects = self._client, self._objects
        locks = client.list(Lease, namespace=keys.MAINTENANCE_LEASES)
        for lease in locks:
            marks.drop_maintenance_lease(client, lease, self._now())
        for kind, name in ((Lease.KIND, keys.LEADER_LEASE), (Secret.KIND, keys.CONTROLLER_KEYS_SECRET)):
            metadata = {"name": name, "namespace": self.namespace}
            objects.delete({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata})
        # A controller or an agent that is run by hand makes its Leases again.
        own = [keys.LEADER_LEASE, *(lease.name for lease in self._agent_leases())]
        free = [lease.name for lease in locks if marks.can_be_deleted(lease, self._now())]
        home, shared = manifests.namespaces(self.namespace)
        self._delete_namespace(home, self._logins | {f"Lease/{name}" for name in own})
        self._delete_namespace(shared, {f"Lease/{name}" for name in free})

    def _delete_namespace(self, namespace: Json, ours: set[str]) -> None:
        name = namespace["metadata"]["name"]
        if not self._objects.get(namespace):
            return
        if others := self._objects.others_in(name, ours):
            output.say(f"Namespace {name} stays, since it holds {listing(others)}.")
            if any(each.startswith("Secret/sh.helm.release.") for each in others):
                output.say(f"Helm still lists a release there. Find it with: helm list -n {name}")
        else:
            self._objects.delete(namespace)


def _secrets_of_devices(client: Client) -> set[str]:
    nodes, names = client.list(Node), set[str]()
    for device in marks.listed(client, FenceDevice):
        named = device.spec.node_name
        served = [named] if named else [node.name for node in nodes if device.serves(node)]
        names |= {device.spec.secret_name, *map(device.secret_for, served)}
    return names


def _cancel(client: Client, fence: NodeFence) -> None:
    try:
        client.patch(NodeFence, fence.name, {"spec": {"cancel": True}})
    except ApiError as error:
        if error.status != 404:
            raise
