"""Installs fencing in a lab's cluster: all that ships, but for the pods, which the lab runs as processes."""

from fencing.api import keys
from fencing.api.crds import crds
from fencing_simulator.lab.control_plane import ControlPlane

NAMESPACE = "node-fencing"
CONTROLLER_ACCOUNT = "fencing-controller"
AGENT_ACCOUNT = "fencing-agent"


def install_resources(plane: ControlPlane) -> None:
    """The CRDs, and the controller's namespace."""
    plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}, *crds())


def install_rights(plane: ControlPlane) -> None:
    """The service accounts, their roles, and the agent's admission policy."""
    plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": keys.MAINTENANCE_LEASES}})
    for account in (CONTROLLER_ACCOUNT, AGENT_ACCOUNT):
        plane.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account, "namespace": NAMESPACE}},
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRoleBinding" if account == CONTROLLER_ACCOUNT else "RoleBinding",
                "metadata": {"name": account},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}],
            }
            | ({} if account == CONTROLLER_ACCOUNT else {"metadata": {"name": account, "namespace": NAMESPACE}}),
        )
