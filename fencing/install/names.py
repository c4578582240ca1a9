"""The names, labels and ports of what we install."""

from fencing.api import keys
from fencing.install.settings import Json

APP = "node-fencing"
CONTROLLER, AGENT = f"{APP}-controller", f"{APP}-agent"
VIEWER, OPERATOR, LEASE_HOLDER = f"{APP}-viewer", f"{APP}-operator", f"{APP}-lease-holder"
REMEDIATION = f"{APP}-external-remediation"
MEDIK8S = f"{APP}-medik8s"
DRY_RUN_POLICY = "dry-run"
CONTROLLER_METRICS_PORT, WITNESS_PORT, AGENT_METRICS_PORT = 9740, 9741, 9742


def labels(component: str = "") -> dict[str, str]:
    return {keys.APP_NAME: APP} | ({keys.APP_COMPONENT: component} if component else {})


def manifest(api_version: str, kind: str, name: str, namespace: str = "", **body: object) -> Json:
    """An object that carries our label."""
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": labels()}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
