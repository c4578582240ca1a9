"""What some clusters need before they admit our pods, or let traffic reach them."""

from fencing.install import names
from fencing.install.names import manifest
from fencing.install.settings import SYSTEM_PRIORITY_CLASSES, Json

_RBAC = "rbac.authorization.k8s.io"


def quota(namespace: str) -> list[Json]:
    """GKE admits a pod of a system priority class only where a quota covers that class. This one limits nothing."""
    covered = {"scopeName": "PriorityClass", "operator": "In", "values": list(SYSTEM_PRIORITY_CLASSES)}
    spec = {"scopeSelector": {"matchExpressions": [covered]}}
    return [manifest("v1", "ResourceQuota", f"{names.APP}-critical-pods", namespace, spec=spec)]


def openshift_constraint(namespace: str, account: str, constraint: str) -> list[Json]:
    """Lets an account's pods use one of OpenShift's SecurityContextConstraints.

    It must not be a RoleBinding. The controller takes any RoleBinding of the agent's account as a sign that the agent
    is not being uninstalled, and a proof by watchdog rests on that.
    """
    name = f"{account}-scc"
    rule = {
        "apiGroups": ["security.openshift.io"],
        "resources": ["securitycontextconstraints"],
        "resourceNames": [constraint],
        "verbs": ["use"],
    }
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name}
    subject = {"kind": "ServiceAccount", "name": account, "namespace": namespace}
    return [
        manifest(f"{_RBAC}/v1", "ClusterRole", name, rules=[rule]),
        manifest(f"{_RBAC}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=[subject]),
    ]


def network_policy(namespace: str) -> list[Json]:
    """For the controller alone, since no NetworkPolicy applies to the agent on the host's network."""
    spec = {
        "podSelector": {"matchLabels": names.labels("controller")},
        "policyTypes": ["Ingress", "Egress"],
        # Agents send their reports to whichever UDP port the controller polls them from.
        "ingress": [{"ports": [{"protocol": "TCP", "port": names.CONTROLLER_METRICS_PORT}, {"protocol": "UDP"}]}],
        # A device may be at any address and port.
        "egress": [{}],
    }
    return [manifest("networking.k8s.io/v1", "NetworkPolicy", names.CONTROLLER, namespace, spec=spec)]
