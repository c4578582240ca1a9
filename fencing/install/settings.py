"""The settings of an installation. These types are also the Helm chart's values, with their defaults and schema."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from fencing import __version__
from fencing.api import keys

Json = dict[str, Any]
SYSTEM_PRIORITY_CLASSES = ("system-cluster-critical", "system-node-critical")
RUNBOOKS = "docs/runbooks.md"
IMAGE_PATTERN = r"^[A-Za-z0-9\[][A-Za-z0-9._:/@\[\]-]{0,511}$"


class _Values(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


def _linux() -> dict[str, str]:
    return {keys.OPERATING_SYSTEM: "linux"}


class _Pod(_Values, frozen=True, kw_only=True):
    pod_annotations: Annotated[dict[str, str], Meta(description="More annotations for its pods.")] = {}
    pod_labels: Annotated[dict[str, str], Meta(description="More labels for its pods. Ours cannot be replaced.")] = {}
    affinity: Annotated[Json, Meta(description="Each kind of affinity given here replaces ours of that kind.")] = {}
    extra_args: Annotated[tuple[str, ...], Meta(description="More flags for its command.")] = ()
    extra_env: Annotated[tuple[Json, ...], Meta(description="More environment variables.")] = ()
    extra_volumes: Annotated[tuple[Json, ...], Meta(description="More volumes for its pods.")] = ()
    extra_volume_mounts: Annotated[tuple[Json, ...], Meta(description="Where its container mounts them.")] = ()


class Controller(_Pod, frozen=True):
    replicas: Annotated[int, Meta(description="One leads. Each needs a node of its own.", ge=1, le=9)] = 2
    resources: Annotated[Json, Meta(description="A limit can stop the controller when it is needed most.")] = field(
        default_factory=lambda: {"requests": {"cpu": "50m", "memory": "192Mi"}}
    )
    node_selector: Annotated[
        dict[str, str], Meta(description="Whoever has root on these nodes can read the devices' logins.")
    ] = field(default_factory=_linux)
    extra_tolerations: Annotated[
        tuple[Json, ...], Meta(description="Never tolerate every taint: a fenced replica would not be replaced.")
    ] = ()
    host_network: Annotated[bool, Meta(description="For BMCs that only the nodes' own addresses can reach.")] = False
    priority_class_name: Annotated[str, Meta(description="A lower one lets other pods push it out.")] = (
        SYSTEM_PRIORITY_CLASSES[0]
    )
    service_account_annotations: Annotated[dict[str, str], Meta(description="For a cloud's workload identity.")] = {}


class Agent(_Pod, frozen=True):
    enabled: Annotated[bool, Meta(description="Without it there is no fast detection and no fence by watchdog.")] = True
    watchdog: Annotated[str, Meta(description="The watchdog device on each node.", pattern="^/")] = "/dev/watchdog"
    resources: Annotated[Json, Meta(description="Set no limit: an agent that is starved resets its node.")] = field(
        default_factory=lambda: {"requests": {"cpu": "10m", "memory": "48Mi"}}
    )
    node_selector: Annotated[dict[str, str], Meta(description="The nodes that run it.")] = field(default_factory=_linux)
    priority_class_name: Annotated[str, Meta(description="A lower one lets a kubelet evict it.")] = (
        SYSTEM_PRIORITY_CLASSES[1]
    )


class NetworkPolicy(_Values, frozen=True):
    enabled: Annotated[bool, Meta(description="Allow the controller's traffic, and refuse other traffic to it.")] = (
        False
    )


class StorageFence(_Values, frozen=True):
    enabled: Annotated[bool, Meta(description="Grant the rights that a policy with storageFence needs.")] = False


class Monitoring(_Values, frozen=True):
    prometheus_operator: Annotated[bool, Meta(description="Add a PodMonitor, and the alerts as a PrometheusRule.")] = (
        False
    )
    dashboard: Annotated[bool, Meta(description="Add the dashboard, as a ConfigMap for Grafana's sidecar.")] = False
    labels: Annotated[dict[str, str], Meta(description="The labels by which your Prometheus selects them.")] = {}
    runbook_url: Annotated[
        str,
        Meta(
            description="Where you publish the runbooks. Each alert's runbook_url is this, and #its-name.",
            pattern=r"^[A-Za-z0-9/][A-Za-z0-9._~:/?&=%+@-]{0,511}$",
        ),
    ] = RUNBOOKS


class Settings(_Values, frozen=True):
    enabled: Annotated[bool, Meta(description="For a parent chart's condition. If false, only CRDs are left.")] = True
    image: Annotated[str, Meta(description="The image that you built and pushed.", pattern=IMAGE_PATTERN)] = (
        f"node-fencing:{__version__}"
    )
    image_pull_policy: Annotated[
        Literal["IfNotPresent", "Always", "Never"], Meta(description="Always makes a restart depend on the registry.")
    ] = "IfNotPresent"
    image_pull_secrets: Annotated[tuple[dict[str, str], ...], Meta(description="Each is {name: SECRET}.")] = ()
    log_format: Annotated[Literal["text", "json"], Meta(description="text or json.")] = "text"
    dry_run_policy: Annotated[bool, Meta(description="Add the FencingPolicy that only reports.")] = True
    openshift: Annotated[bool, Meta(description="Let OpenShift pick the user ID, and admit the agent.")] = False
    extra_objects: Annotated[tuple[Json, ...], Meta(description="More objects to install, exactly as written.")] = ()
    controller: Controller = field(default_factory=Controller)
    agent: Agent = field(default_factory=Agent)
    network_policy: NetworkPolicy = field(default_factory=NetworkPolicy)
    storage_fence: StorageFence = field(default_factory=StorageFence)
    monitoring: Monitoring = field(default_factory=Monitoring)
