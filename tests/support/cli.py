"""Running commands, and putting objects in the state in which a controller or a kubelet would leave them."""

import contextlib
import io
import json
import os
import pty
import subprocess
import sys
import time
from typing import NamedTuple
from unittest import mock

from fencing.api import agent_lease, keys, times
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node
from fencing.cli.main import main
from fencing.kube.client import MERGE, STRATEGIC, path_of
from tests.support.wait import wait_for

FENCING = [sys.executable, "-m", "fencing"]
PROOF = {"kind": "PowerOff", "time": "2026-01-01T03:00:01Z", "message": "bmc read back Off"}
OFF_SENT = [{"device": "bmc", "state": "OffSent"}]


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        """The one line of a command that failed."""
        assert self.code != 0, self
        lines = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert lines == self.err.splitlines()[-1:], self.err
        return lines[0]

    def row(self, first):
        return next(line.split() for line in self.out.splitlines() if line.split()[:1] == [first])


def run(*words):
    """The command, in this process and off a terminal."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), mock.patch("sys.stdin", io.StringIO()):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.getvalue(), err.getvalue())


def run_on_terminal(*words, typed="", **environment):
    """The command as a process on a terminal. All that it shows is in `out`."""
    ours, theirs = pty.openpty()
    plain = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    argv, env = [*FENCING, *map(str, words)], {**plain, "TERM": "xterm", **environment}
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return Result(process.returncode, shown.decode(), "")


@contextlib.contextmanager
def started(directory, *words):
    """The command as a process, and a function that gives what it has printed so far."""
    path = directory / "printed"
    with path.open("w") as file:
        argv = [*FENCING, *map(str, words)]
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file) as process:
            try:
                yield process, path.read_text
            finally:
                process.kill()


def condition(name, status="True", reason="Test", message=""):
    return {"type": name, "status": status, "reason": reason, "message": message}


class Stage:
    """A real API server with no controller, on which a test plays the other parts."""

    def __init__(self, plane):
        self.plane, self.client = plane, plane.client
        self.admin = f"--kubeconfig={plane.kubeconfig}"

    def run(self, *words):
        return run(*words, self.admin)

    def as_holder_of(self, role):
        """The flag with which a command has only the rights of one shipped ClusterRole."""
        return f"--kubeconfig={self.kubeconfig_of(role, NodeFence)}"

    def kubeconfig_of(self, role, kind):
        """That of an account with one ClusterRole, once it may list `kind`."""
        rbac = "rbac.authorization.k8s.io"
        self.plane.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": role, "namespace": "default"}},
            {
                "apiVersion": f"{rbac}/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": f"test-{role}"},
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "ServiceAccount", "name": role, "namespace": "default"}],
            },
        )
        question = ("auth", "can-i", "list", kind.KIND.plural, f"--as=system:serviceaccount:default:{role}")
        wait_for(lambda: self.plane.kubectl(*question, check=False).returncode == 0, "the role to take effect")
        return self.plane.kubeconfig_for("default", role)

    def node(self, name, ready="True", conditions=(), spec=None, **metadata):
        self.plane.apply(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, **metadata}, "spec": spec or {}}
        )
        status = {"nodeInfo": {"bootID": f"boot-{name[:63]}"}, "conditions": [condition("Ready", ready), *conditions]}
        return self.client.patch(Node, name, {"status": status}, "status", STRATEGIC)

    def lease(self, namespace, name, age=0, holder="someone", seconds=40, **metadata):
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": seconds,
            "renewTime": times.micro_stamp(time.time() - age),
        }
        self.plane.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
            {
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": name, "namespace": namespace, **metadata},
                "spec": spec,
            },
        )

    def heartbeat(self, node, age=0, seconds=40, clock_behind=0):
        self.lease(keys.KUBELET_LEASES, node, age + clock_behind, node, seconds)
        if age:
            self.client.patch(Lease, f"{keys.KUBELET_LEASES}/{node}", {"metadata": {"managedFields": [{}]}})

    def leader(self, age=-600, namespace="node-fencing"):
        """By default a Lease that stays fresh however slowly the test runs."""
        self.lease(namespace, keys.LEADER_LEASE, age, "controller-1")

    def agent(self, node, **report):
        armed = {
            "armed": True,
            "boot_id": f"boot-{node}",
            "isolation_timeout": 20,
            "watchdog_timeout": 10,
            "watchdog_kind": "hardware",
            "witnesses": ("w-a", "w-b"),
        }
        annotations = {keys.AGENT_REPORT: agent_lease.encode(agent_lease.Report(**armed | report))}
        self.lease("node-fencing", agent_lease.lease_name(node), annotations=annotations)

    def resource(self, kind, name, spec, status=None, **metadata):
        about = kind.KIND
        body = {
            "apiVersion": about.api_version,
            "kind": about.name,
            "metadata": {"name": name, **metadata},
            "spec": spec,
        }
        self.plane.apply(body)
        key = f"{metadata['namespace']}/{name}" if about.namespaced else name
        return self.status(kind, key, **status) if status else self.client.get(kind, key)

    def status(self, kind, key, **status):
        return self.client.patch(kind, key, {"status": status}, "status", MERGE)

    def device(self, name, node, problem="", checked=True, identity="Match", **spec):
        status = {
            "observedGeneration": 1,
            "identity": identity,
            "failing": int(bool(problem)),
            "problems": [{"node": node, "reason": "Test", "message": problem}] if problem else [],
            "conditions": [condition("Ready", "False" if problem else "True")],
        }
        spec = {**({"nodeName": node} if node else {}), "address": "ipmi://127.0.0.1:9", **spec}
        return self.resource(FenceDevice, name, spec, status if checked else None)

    def fence(self, name, node, spec=None, **status):
        return self.resource(NodeFence, name, {"nodeName": node, **(spec or {})}, status)

    def fences(self):
        return self.client.list(NodeFence)

    def raw(self, kind, key):
        return self.client.request("GET", path_of(kind, key))
