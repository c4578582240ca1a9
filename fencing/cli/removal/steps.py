"""The steps of an uninstall, in the one order that hurts nothing.

Fences end first, while the controller can still finish them. Agents stop while they may still record that they have
disarmed. Marks come off once no controller would put them back, and rights and CRDs go last. Every step may be
repeated, so an uninstall that was cut short is simply run again.
"""

import time
from collections.abc import Callable

from fencing.api import agent_lease, keys, times
from fencing.api.agent_lease import AgentLease
from fencing.api.crds import RESOURCES
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node, Pod
from fencing.api.policy import FencingPolicy
from fencing.cli import cluster, output
from fencing.cli.options import DEFAULT_NAMESPACE
from fencing.cli.output import count, listing
from fencing.cli.removal import marks
from fencing.cli.removal.objects import Json, Objects, label_selector, title
from fencing.errors import FencingError
from fencing.install import manifests, names
from fencing.kube.client import Client
from fencing.kube.errors import ApiError

_POLL = 0.25
# An agent reads its Lease every 5 s, and must still have the right to when it is to learn that the Lease is gone.
_AGENT_NOTICES = 8.0
_PODS_STOP = 45.0
_HEARTBEAT_LATE = 15.0


class Uninstall:
    def __init__(self, client: Client, namespace: str, timeout: float, force: bool) -> None:
        self._client, self._timeout, self._force = client, timeout, force
        self._objects = Objects(client)
        self._offset = cluster.clock_offset(client)
        self.namespace = self._find_namespace(namespace)
        self._shipped = manifests.objects(self.namespace)
        self._logins = {f"Secret/{device.spec.secret_name}" for device in marks.listed(client, FenceDevice)}

    def _find_namespace(self, given: str) -> str:
        """Removing the CRDs under a controller and agents that run elsewhere would be no uninstall."""
        binding = next(each for each in manifests.access(given) if each["kind"] == "ClusterRoleBinding")
        stored = self._objects.get(binding) or {}
        homes = [subject["namespace"] for subject in stored.get("subjects", ()) if "namespace" in subject]
        if not homes:
            return cluster.find_controller(self._client, given)[0]
        if given != DEFAULT_NAMESPACE and given not in homes:
            raise FencingError(f"fencing is installed in namespace {homes[0]}, not {given}. Leave out --namespace")
        return given if given in homes else str(homes[0])

    def describe(self) -> list[str]:
        """What would be done. It changes nothing."""
        client = self._client
        ours = [(kind.KIND, len(marks.listed(client, kind))) for kind in RESOURCES]
        stored = [count(number, kind.name.lower(), kind.plural) for kind, number in ours if number]
        marked = [node.name for node in client.list(Node) if marks.marked(node)]
        lines = [
            *(f"Under way: {_about(fence)}" for fence in self._unfinished()),
            f"Stop the controller and disarm {count(len(self._armed()), 'agent')} in namespace {self.namespace}.",
            f"Take our conditions, taints and finalizers off {listing(marked)}." if marked else "",
            f"Delete our CRDs, and with them {listing(stored, 10) or 'no object'}.",
            "Delete our accounts and roles.",
            f"Delete namespace {self.namespace} with the devices' Secrets, unless it holds anything else.",
        ]
        return [line for line in lines if line]

    def run(self) -> None:
        self._await_fences()
        output.say("Ending automatic fencing.")
        # Before the policies too, or a request that only their limits hold back would go ahead.
        self._withdraw_fences()
        for policy in marks.listed(self._client, FencingPolicy):
            self._client.delete(policy)
        self._withdraw_fences()
        self._await_fences()
        output.say("Stopping the controller.")
        self._stop("Deployment", "controller")
        self._refuse_what_is_unsafe()
        for fence in self._unfinished():
            output.warn(f"{_left_behind(fence)} ({fence.name}, {fence.status.phase})")
        output.say("Disarming the agents.")
        self._disarm()
        output.say("Removing our marks.")
        self._unmark()
        output.say("Deleting what was installed.")
        self._delete_installed()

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

    def _unfinished(self) -> list[NodeFence]:
        return [fence for fence in marks.listed(self._client, NodeFence) if not fence.finished]

    def _in_the_way(self) -> list[NodeFence]:
        """Fences that have acted, but for those that have done their work and wait only for an admin."""
        return [fence for fence in self._unfinished() if fence.acted and not _at_rest(fence)]

    def _await_fences(self) -> None:
        if (fences := self._in_the_way()) and self._controller_runs():
            output.say(f"Waiting for the fences of {listing([fence.spec.node_name for fence in fences])} to end.")
            self._wait(lambda: not self._in_the_way() or not self._controller_runs(), self._timeout)
        self._refuse_what_is_unsafe()

    def _refuse_what_is_unsafe(self) -> None:
        fences = self._in_the_way()
        if not fences:
            return
        if not self._force:
            for fence in fences:
                output.note(_about(fence))
            raise FencingError(
                f"stopped, since {count(len(fences), 'fence')} under way did not end. "
                f"See: fencing why {fences[0].spec.node_name}. To abandon what is under way, add --force"
            )
        # A pod that vanishes from the API is replaced, so letting go of it would be a release without proof.
        unproven = {fence.spec.node_name for fence in fences if not (fence.status.proof or fence.spec.confirmed_off)}
        for pod in marks.held_pods(self._client):
            if pod.deleting and (name := pod.spec.node_name) in unproven:
                raise FencingError(
                    f"stopped, since going on would release pod {pod.key} with no proof that {name} is off. "
                    f"Switch the machine off, and then run: fencing confirm {name}"
                )

    def _withdraw_fences(self) -> None:
        waiting = [fence for fence in self._unfinished() if not (fence.acted or fence.spec.cancel)]
        for fence in waiting:
            output.say(f"Withdrawing the fence {fence.name} of {fence.spec.node_name}.")
            _cancel(self._client, fence)
        if waiting:
            self._wait(
                lambda: all(fence.acted for fence in self._unfinished()) or not self._controller_runs(),
                min(self._timeout, _PODS_STOP),
            )

    def _alive(self) -> set[str]:
        """The nodes whose kubelets could stop a pod."""
        leases, now = self._client.list(Lease, namespace=keys.KUBELET_LEASES), self._now()
        return {lease.name for lease in leases if now - (times.parse(lease.spec.renew_time) or 0) < _HEARTBEAT_LATE}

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
            output.warn(f"no word from the armed agent of {listing(silent)}. A machine that is only cut off will reset")

    def _unmark(self) -> None:
        client = self._client
        for node in client.list(Node):
            if marks.marked(node):
                marks.unmark(client, node)
        for pod in list(marks.held_pods(client)):
            marks.drop_finalizers(client, pod)

    def _delete_installed(self) -> None:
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

        gone = self._wait(crds_gone, max(self._timeout, _PODS_STOP))
        for lease in client.list(Lease, namespace=keys.MAINTENANCE_LEASES):
            marks.drop_maintenance_lease(client, lease, self._now())
        for kind, name in (("Lease", keys.LEADER_LEASE), ("Secret", keys.CONTROLLER_KEYS_SECRET)):
            version = Lease.KIND.api_version if kind == "Lease" else "v1"
            objects.delete(
                {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": self.namespace}}
            )
        for namespace in manifests.namespaces(self.namespace):
            self._delete_namespace(namespace)
        if not gone:
            left = listing([title(crd) for crd in crds if objects.get(crd)])
            raise FencingError(f"{left} cannot go while others' finalizers hold its objects: kubectl get fencing -A")

    def _delete_namespace(self, namespace: Json) -> None:
        name = namespace["metadata"]["name"]
        if not self._objects.get(namespace):
            return
        if others := self._objects.foreign(name, self._logins if name == self.namespace else set()):
            output.say(f"Namespace {name} stays, since it holds {listing(others)}.")
            if any(each.startswith("Secret/sh.helm.release.") for each in others):
                output.say(f"Helm still lists a release there. Find it with: helm list -n {name}")
        else:
            self._objects.delete(namespace)


def _cancel(client: Client, fence: NodeFence) -> None:
    try:
        client.patch(NodeFence, fence.name, {"spec": {"cancel": True}})
    except ApiError as error:
        if error.status != 404:
            raise


def _at_rest(fence: NodeFence) -> bool:
    status = fence.status
    owed_on = any(command.state != "On" for command in status.commands) and not fence.holds(keys.LEFT_OFF)
    return status.phase == "Released" and not owed_on and (fence.holds(keys.LEFT_OFF) or status.rejoin == "Manual")


def _about(fence: NodeFence) -> str:
    return f"the fence {fence.name} of {fence.spec.node_name} is {fence.status.phase}. {fence.status.message}"


def _left_behind(fence: NodeFence) -> str:
    name = fence.spec.node_name
    if not fence.acted:
        return f"{name} was not fenced"
    if not fence.status.proof:
        return f"{name} may be on or off, and its pods were not released"
    pods = "" if fence.status.phase == "Released" else ", and its pods may not all be released"
    return f"{name} was fenced and has not rejoined{pods}. If its machine is off, switch it on yourself"
