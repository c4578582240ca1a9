"""A real Kubernetes control plane on loopback: etcd, the API server and, when asked for, the workload controllers."""

import base64
import functools
import http.client
import itertools
import json
import os
import secrets
import shutil
import ssl
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from fencing.errors import FencingError
from fencing.kube.client import Client
from fencing_simulator.lab import certificates
from fencing_simulator.lab.etcd import Etcd, Snapshot
from fencing_simulator.lab.processes import Process, free_port
from fencing_simulator.lab.programs import program
from fencing_simulator.lab.proxy import Proxy

# Those that take part in moving a workload off a node, or in draining one. The rest would only burn CPU.
_CONTROLLERS = (
    "clusterrole-aggregation,daemonset,deployment,disruption,endpointslice,garbagecollector,namespace,nodelifecycle,"
    "taint-eviction-controller,attachdetach,persistentvolume-binder,podgc,pv-protection,pvc-protection,replicaset,"
    "statefulset"
)

# Memory is traded for CPU, which is what several labs on one machine run short of.
_GO = {"GOGC": "300"}


class ControlPlane:
    """Use it as a context manager. It needs no root, and its files go when it stops.

    `addresses` are more IP addresses for its certificate, for clients that reach it through a forwarder.
    """

    # Each of these leaves work for a controller that may not be running.
    disabled_admission: Sequence[str] = ("ServiceAccount", "TaintNodesByCondition")

    def __init__(self, apiserver_args: Sequence[str] = (), addresses: Sequence[str] = ()) -> None:
        self._apiserver_args = tuple(apiserver_args)
        self.directory = Path(tempfile.mkdtemp(prefix="fencing-lab-"))
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca_file = self.directory / "ca.crt"
        self.admin_token = secrets.token_hex(16)
        self._serial = itertools.count()
        self._etcd: Etcd | None = None
        self._api: Process | None = None
        self._workload_controllers: list[Process] = []
        self._proxies: list[Proxy] = []
        self._checkpoint: Snapshot | None = None
        self._checkpoint_crds: list[Mapping[str, Any]] = []
        certificates.write_server_certificate(self.directory, ["127.0.0.1", *addresses])
        certificates.write_key(self.directory / "accounts.key")
        (self.directory / "tokens.csv").write_text(f"{self.admin_token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig()

    def __enter__(self) -> Self:
        try:
            program("kube-apiserver")
            self._etcd = Etcd(self.directory)
            self.start_api()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close_proxies()
        self.stop_workload_controllers()
        self.stop_api()
        if self._etcd:
            self._etcd.process.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    @functools.cached_property
    def client(self) -> Client:
        """An admin's client."""
        return Client(str(self.kubeconfig))

    def start_api(self) -> None:
        """Start the API server if it is not running, on the same port and data as before, and wait for it."""
        if self._etcd is None:
            raise FencingError("the control plane is not started: use it in a `with` statement")
        if self._api is None:
            self._api = Process(
                [
                    program("kube-apiserver"),
                    f"--etcd-servers={self._etcd.url}",
                    "--bind-address=127.0.0.1",
                    "--advertise-address=127.0.0.1",
                    "--endpoint-reconciler-type=none",
                    f"--secure-port={self.port}",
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
                ],
                self.directory / "kube-apiserver.log",
                _GO,
            )
        self._etcd.process.wait_until(self._etcd.answers)
        self._api.wait_until(lambda: self._answers("/readyz") and self._answers("/api/v1/namespaces/default"))

    def stop_api(self) -> None:
        """An outage in which connections are refused."""
        if self._api:
            self._api.kill()
            self._api = None

    def pause_api(self) -> None:
        """An outage in which nothing answers."""
        if self._api:
            self._api.pause()

    def resume_api(self) -> None:
        if self._api:
            self._api.resume()

    def start_workload_controllers(self, node_monitor_grace: float = 50.0) -> None:
        """Start kube-controller-manager and kube-scheduler, unless they run already."""
        if self._workload_controllers:
            return
        common = [
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]
        manager = [
            f"--controllers={_CONTROLLERS}",
            f"--node-monitor-grace-period={node_monitor_grace}s",
            f"--node-monitor-period={min(5.0, node_monitor_grace / 5)}s",
            f"--flex-volume-plugin-dir={self.directory / 'flex-volumes'}",
            "--pvclaimbinder-sync-period=1s",
        ]
        for name, flags in (("kube-controller-manager", manager), ("kube-scheduler", [])):
            self._workload_controllers.append(
                Process([program(name), *common, *flags], self.directory / f"{name}.log", _GO)
            )

    def stop_workload_controllers(self) -> None:
        while self._workload_controllers:
            self._workload_controllers.pop().kill()

    def proxy(self) -> Proxy:
        """A new way to the API server, which can be cut or slowed without harm to the other clients."""
        self._proxies.append(Proxy(("127.0.0.1", self.port)))
        return self._proxies[-1]

    def write_kubeconfig(self, token: str | None = None, server: str | None = None) -> Path:
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "lab", "cluster": {"server": server or self.url, "certificate-authority-data": authority}}
            ],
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
        self._checkpoint = self._etcd.snapshot() if self._etcd else None
        listed = self._request("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
        self._checkpoint_crds = [crd["spec"] for crd in listed["items"]]

    def reset(self) -> None:
        """Go back to the checkpoint, with the API server up and nothing else. Far quicker than a new start."""
        if self._etcd is None or self._checkpoint is None:
            raise FencingError("the control plane has no checkpoint to go back to")
        self._close_proxies()
        self.stop_workload_controllers()
        self.resume_api()
        self._etcd.restore(self._checkpoint)
        self.start_api()
        for crd in self._checkpoint_crds:
            self._wait_until_served(crd)

    def _wait_until_served(self, crd: Mapping[str, Any]) -> None:
        root, plural = f"/apis/{crd['group']}/{crd['versions'][0]['name']}", crd["names"]["plural"]
        deadline = time.monotonic() + 120
        while not (self._answers(f"{root}/{plural}?resourceVersion=0") and self._answers(root, f'"{plural}"')):
            if time.monotonic() > deadline:
                raise FencingError(f"the API server does not serve {plural}.{crd['group']}")
            time.sleep(0.05)

    def _close_proxies(self) -> None:
        while self._proxies:
            self._proxies.pop().close()

    def _answers(self, path: str, containing: str = "") -> bool:
        try:
            status, body = self._send("GET", path)
        except (OSError, http.client.HTTPException):
            return False
        return status == 200 and containing.encode() in body

    def _request(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> Any:
        status, reply = self._send(method, path, body, content_type)
        if status >= 300:
            raise FencingError(f"{method} {path} failed with {status}: {reply.decode().strip()}")
        return json.loads(reply)

    def _send(self, method: str, path: str, body: object = None, content_type: str = "") -> tuple[int, bytes]:
        context = ssl.create_default_context(cafile=self.ca_file)
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=context)
        try:
            headers = {"Authorization": f"Bearer {self.admin_token}", "Content-Type": content_type}
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()
