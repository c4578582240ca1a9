"""Installs fencing in a lab's cluster: all that ships, but for the pods, which the lab runs as processes."""

from fencing.api.crds import crds
from fencing.install import manifests, names, rbac
from fencing_simulator.lab.control_plane import ControlPlane

NAMESPACE = names.APP
CONTROLLER_ACCOUNT, AGENT_ACCOUNT = names.CONTROLLER, names.AGENT


def install_resources(plane: ControlPlane) -> None:
    """The CRDs, and the controller's namespace."""
    plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}, *crds())


def install_rights(plane: ControlPlane) -> None:
    """The shipped service accounts, their roles, with those for a storage fence, and the agent's admission policy."""
    plane.apply(*manifests.access(), *rbac.storage_fence(NAMESPACE))
