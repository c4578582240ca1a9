"""A real Kubernetes control plane on loopback: etcd, the API server and, when asked for, the workload controllers."""

import base64
import contextlib
import functools
import http.client
import itertools
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from fencing.errors import FencingError, UsageError
from fencing.kube.client import Client
from fencing_simulator.lab import certificates, etcd, service
from fencing_simulator.lab.member import API_SERVER, CONTROLLER_MANAGER, SCHEDULER, Member, Shared
from fencing_simulator.lab.processes import free_port, loopback_block
from fencing_simulator.lab.programs import program
from fencing_simulator.lab.proxy import Proxy

MOST_NODES = 5

# Those that take part in moving a workload off a node, or in draining one. The rest would only burn CPU.
_CONTROLLERS = (
    "clusterrole-aggregation,daemonset,deployment,disruption,endpointslice,garbagecollector,namespace,nodelifecycle,"
    "taint-eviction-controller,attachdetach,persistentvolume-binder,podgc,pv-protection,pvc-protection,replicaset,"
    "statefulset,job"
)


class ControlPlane:
    """Use it as a context manager. It needs no root, and its files go when it stops.

    By default it has one of each program, which run on no node. With `nodes`, it has so many `members` behind a
    Service, named control-1 and so on. `addresses` are more IP addresses for its certificate, for clients that reach it
    through a forwarder.
    """

    # Each of these leaves work for a controller that may not be running.
    disabled_admission: Sequence[str] = ("ServiceAccount", "TaintNodesByCondition")

    def __init__(self, apiserver_args: Sequence[str] = (), addresses: Sequence[str] = (), nodes: int = 0) -> None:
        if not 0 <= nodes <= MOST_NODES:
            raise UsageError(f"a control plane can have up to {MOST_NODES} nodes, not {nodes}")
        self._apiserver_args = tuple(apiserver_args)
        self.directory = Path(tempfile.mkdtemp(prefix="fencing-lab-"))
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca_file = self.directory / "ca.crt"
        self.admin_token = secrets.token_hex(16)
        self.members: dict[str, Member] = {}
        first_ip = loopback_block()
        self._node_ips = {f"control-{number + 1}": str(first_ip + number) for number in range(nodes)}
        self._serial = itertools.count()
        self._members: list[Member] = []  # those of `members`, or the one on no node
        self._service: service.Service | None = None
        self._halted = False
        self._node_monitor_grace: float | None = None  # None while the workload controllers are not to run
        self._own_kubeconfigs: dict[Member, Path] = {}
        self._proxies: list[Proxy] = []
        self._checkpoint: etcd.Contents | None = None
        self._checkpoint_crds: list[Mapping[str, Any]] = []
        ips = ["127.0.0.1", *addresses, *self._node_ips.values()]
        certificates.write_server_certificate(self.directory, ips, service.DOMAIN)
        certificates.write_key(self.directory / "accounts.key")
        (self.directory / "tokens.csv").write_text(f"{self.admin_token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig()

    def __enter__(self) -> Self:
        try:
            program(API_SERVER)
            shared = Shared(self.directory, self.admin_token, self._programs)
            ips = self._node_ips or {"": "127.0.0.1"}
            for (name, ip), store in zip(ips.items(), etcd.cluster(self.directory, list(ips)), strict=True):
                member = Member(shared, name, ip, store, None if name else self.port)
                self._members.append(member)
                self._own_kubeconfigs[member] = self.write_kubeconfig(server=f"https://127.0.0.1:{member.api_port}")
            self.start_api()
            if self._node_ips:
                self.members = {member.name: member for member in self._members}
                self._service = service.Service(self._members, self.port)
                self._service.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close_proxies()
        if self._service:
            self._service.close()
        self._set_halted(True)
        for member in self._members:
            member.link.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    @functools.cached_property
    def client(self) -> Client:
        """An admin's client."""
        return Client(str(self.kubeconfig), direct=bool(self._node_ips))

    def start_api(self) -> None:
        """Start each API server that is not running, on the same port and data as before, and wait for it."""
        if not self._members:
            raise FencingError("the control plane is not started: use it in a `with` statement")
        for member in self._members:
            member.start_api()
        for member in self._members:
            member.wait_until_ready()

    def stop_api(self) -> None:
        """An outage in which connections are refused."""
        for member in self._members:
            member.stop_api()

    def pause_api(self) -> None:
        """An outage in which nothing answers."""
        for member in self._members:
            member.pause_api()

    def resume_api(self) -> None:
        for member in self._members:
            member.resume_api()

    def start_workload_controllers(self, node_monitor_grace: float = 50.0) -> None:
        """Start kube-controller-manager and kube-scheduler, unless they run already."""
        if self._node_monitor_grace is None:
            self._node_monitor_grace = node_monitor_grace
            self._sync()

    def stop_workload_controllers(self) -> None:
        self._node_monitor_grace = None
        self._sync()

    def move_etcd_leader(self, to: str) -> None:
        """Make the etcd member of this node the leader."""
        for member in self._members:
            if member.name != to and member.etcd.leads:
                member.etcd.hand_lead_to(self.members[to].etcd)

    def back_up_etcd(self) -> Path:
        """A copy of etcd's data as it is now, for `restore_etcd`. etcd stands still for the moment that it takes."""
        backup = self.directory / f"etcd-backup-{next(self._serial)}"
        with contextlib.ExitStack() as stack:
            for member in self._members:
                stack.enter_context(member.etcd_paused())
            for member in self._members:
                member.etcd.copy_data_to(backup)
        return backup

    def restore_etcd(self, backup: Path) -> None:
        """Stop the control plane, and start it on the backup. Later changes are lost, and resource versions go back."""
        self._set_halted(True)
        for member in self._members:
            member.etcd.take_data_from(backup)
        self._set_halted(False)
        self.start_api()
        if self._service:
            self._service.publish_again()

    def _set_halted(self, halted: bool) -> None:
        self._halted = halted
        self._sync()

    def _sync(self) -> None:
        for member in self._members:
            member.sync()

    def _programs(self, member: Member) -> dict[str, Sequence[str]]:
        """What should run on a member, with its flags. As with kubeadm, each uses the local etcd or API server."""
        if self._halted:
            return {}
        api_server = [
            f"--etcd-servers={member.etcd.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={member.api_port}",
            "--permit-address-sharing",
            f"--tls-cert-file={self.directory / 'server.crt'}",
            f"--tls-private-key-file={self.directory / 'server.key'}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=Node,RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.directory / 'accounts.key'}",
            f"--service-account-signing-key-file={self.directory / 'accounts.key'}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            f"--disable-admission-plugins={','.join(self.disabled_admission)}",
            "--profiling=false",
            *self._apiserver_args,
        ]
        if (grace := self._node_monitor_grace) is None:
            return {API_SERVER: api_server}
        common = [
            f"--kubeconfig={self._own_kubeconfigs[member]}",
            f"--leader-elect={'true' if member.name else 'false'}",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]
        manager = [
            f"--controllers={_CONTROLLERS}",
            f"--node-monitor-grace-period={grace}s",
            f"--node-monitor-period={min(5.0, grace / 5)}s",
            f"--flex-volume-plugin-dir={self.directory / 'flex-volumes'}",
            "--pvclaimbinder-sync-period=1s",
        ]
        return {API_SERVER: api_server, CONTROLLER_MANAGER: [*common, *manager], SCHEDULER: common}

    def proxy(self) -> Proxy:
        """A new way to the API server, which can be cut or slowed without harm to the other clients."""
        self._proxies.append(self._service.new_link() if self._service else Proxy(("127.0.0.1", self.port)))
        return self._proxies[-1]

    def write_kubeconfig(self, token: str | None = None, server: str | None = None) -> Path:
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        if self._service and (name := self._service.tls_name_of(server or "")):
            cluster["tls-server-name"] = name
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token or self.admin_token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        path = self.directory / f"kubeconfig-{next(self._serial)}"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def token(self, namespace: str, account: str, pod: str | None = None) -> str:
        """A token of an existing service account. One bound to a pod names its node, and ends with the pod."""
        spec: dict[str, Any] = {"expirationSeconds": 7 * 86400}
        if pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return str(self._request("POST", path, {"spec": spec})["status"]["token"])

    def kubeconfig_for(self, namespace: str, account: str, pod: str | None = None, server: str | None = None) -> Path:
        return self.write_kubeconfig(self.token(namespace, account, pod), server)

    def kubectl(self, *args: str, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [program("kubectl"), *args],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=180,
            env={**os.environ, "KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.directory / "kubectl")},
        )
        if check and done.returncode:
            raise FencingError(f"kubectl {' '.join(args)} failed: {done.stderr.strip()}")
        return done

    def apply(self, *objects: Mapping[str, Any]) -> None:
        """Create or update objects of any kind, as `kubectl apply --server-side` does, and wait for new CRDs."""
        for each in objects:
            group = each["apiVersion"]
            root = f"/apis/{group}" if "/" in group else f"/api/{group}"
            kinds = [kind for kind in self._request("GET", root)["resources"] if kind["kind"] == each["kind"]]
            if not kinds:
                raise FencingError(f"the API server has no kind {each['kind']} in {group}")
            if kinds[0]["namespaced"]:
                root += f"/namespaces/{each['metadata'].get('namespace', 'default')}"
            path = f"{root}/{kinds[0]['name']}/{each['metadata']['name']}?fieldManager=lab&force=true"
            self._request("PATCH", path, each, "application/apply-patch+yaml")
        for each in objects:
            if each["kind"] == "CustomResourceDefinition":
                self._wait_until_served(each["spec"])

    def checkpoint(self) -> None:
        """Remember everything that the cluster holds now, for `reset`."""
        self._checkpoint = self._healthiest().etcd.contents()
        listed = self._request("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
        self._checkpoint_crds = [crd["spec"] for crd in listed["items"]]

    def reset(self) -> None:
        """Go back to the checkpoint, with the API server up and nothing else. Far quicker than a new start."""
        if self._checkpoint is None:
            raise FencingError("the control plane has no checkpoint to go back to")
        self._close_proxies()
        self.stop_workload_controllers()
        self.resume_api()
        for member in self._members:
            member.set_connected(True)
            member.set_powered(True)
        self._healthiest().etcd.wait_until_it_answers()
        self._healthiest().etcd.undo_changes_since(self._checkpoint)
        self.start_api()
        if self._service:
            self._service.publish_again()
        for crd in self._checkpoint_crds:
            self._wait_until_served(crd)

    def _wait_until_served(self, crd: Mapping[str, Any]) -> None:
        root, plural = f"/apis/{crd['group']}/{crd['versions'][0]['name']}", crd["names"]["plural"]
        deadline = time.monotonic() + 120
        for member in [each for each in self._members if each.serving] or self._members[:1]:
            while not (member.answers(f"{root}/{plural}?resourceVersion=0") and member.answers(root, f'"{plural}"')):
                if time.monotonic() > deadline:
                    raise FencingError(f"the API server does not serve {plural}.{crd['group']}")
                time.sleep(0.05)

    def _close_proxies(self) -> None:
        while self._proxies:
            self._proxies.pop().close()

    def _healthiest(self) -> Member:
        return max(self._members, key=lambda member: member.serving)

    def _request(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> Any:
        deadline = time.monotonic() + (60 if self.members else 0)  # A member may die, or etcd be electing a leader.
        while True:
            try:
                status, reply = self._healthiest().send(method, path, body, content_type)
                if status < 500 or time.monotonic() > deadline:
                    break
            except (OSError, http.client.HTTPException):
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.2)
        if status >= 300:
            raise FencingError(f"{method} {path} failed with {status}: {reply.decode().strip()}")
        return json.loads(reply)
