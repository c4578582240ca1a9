"""FencingRemediation and its template: how medik8s NodeHealthCheck and Cluster API MachineHealthCheck ask for a fence.

Both read a namespaced `<Kind>Template`, create a `<Kind>` from its `spec.template.spec` for an unhealthy node, and
delete that when the node is healthy again.
"""

import hashlib
from typing import Annotated

from msgspec import field

from fencing.api import keys
from fencing.api.fence import Source
from fencing.api.objects import Model
from fencing.api.policy import Action
from fencing.api.schema import Conditions, Resource, column, doc, our_kind


class RemediationSpec(Model, frozen=True):
    action: Annotated[Action | None, doc("The fence's action. Unset means that of the node's policy.")] = None


class RemediationStatus(Model, frozen=True):
    node_name: Annotated[str, doc("The node that it is about.")] = ""
    node_uid: Annotated[str, doc("That Node's UID.")] = field(default="", name="nodeUID")
    boot_id: Annotated[str, doc("The boot that it is about.")] = field(default="", name="bootID")
    fence: Annotated[str, doc("The NodeFence that serves it, once there is one.")] = ""
    conditions: Conditions = ()


class FencingRemediation(Resource, frozen=True):
    """A health checker's request to fence a node. Deleting it withdraws a fence that has not acted yet."""

    KIND = our_kind("FencingRemediation", "fencingremediations", namespaced=True)
    COLUMNS = (
        column("Node", ".status.nodeName"),
        column("Fence", ".status.fence"),
        column("Succeeded", '.status.conditions[?(@.type=="Succeeded")].status'),
        column("Reason", '.status.conditions[?(@.type=="Succeeded")].reason'),
        column("Message", '.status.conditions[?(@.type=="Succeeded")].message', wide=True),
    )
    spec: Annotated[RemediationSpec, doc("The request, copied from the template.")] = RemediationSpec()
    status: Annotated[RemediationStatus, doc("What became of it.")] = RemediationStatus()

    @property
    def settled(self) -> bool:
        """It has succeeded or failed, which is final."""
        return any(each.type == keys.SUCCEEDED and each.status != "Unknown" for each in self.status.conditions)

    @property
    def timed_out(self) -> bool:
        return keys.NHC_TIMED_OUT in self.metadata.annotations

    @property
    def from_cluster_api(self) -> bool:
        return any(owner.api_version.startswith("cluster.x-k8s.io/") for owner in self.metadata.owner_references)

    def owner(self, kind: str) -> str:
        """The name of its owner of that kind, if it has one."""
        return next((owner.name for owner in self.metadata.owner_references if owner.kind == kind), "")

    @property
    def fence_name(self) -> str:
        """Of the one NodeFence that it may open."""
        suffix = hashlib.sha256(self.uid.encode()).hexdigest()[:8]
        return f"{self.status.node_name[:244].rstrip('.-')}-{suffix}"

    @property
    def source(self) -> Source:
        # medik8s also serves OpenShift's MachineHealthChecks. It annotates those too, and takes its lease first.
        if self.owner("NodeHealthCheck") or keys.NHC_NODE_NAME in self.metadata.annotations:
            return "NodeHealthCheck"
        return "MachineHealthCheck" if self.owner("Machine") else "Admin"


class Template(Model, frozen=True):
    spec: Annotated[RemediationSpec, doc("The spec of each FencingRemediation.")] = RemediationSpec()


class TemplateSpec(Model, frozen=True):
    template: Annotated[Template, doc("What the health checker copies.")] = Template()


class FencingRemediationTemplate(Resource, frozen=True):
    """What a NodeHealthCheck or a MachineHealthCheck names, so that its unhealthy nodes are fenced."""

    KIND = our_kind("FencingRemediationTemplate", "fencingremediationtemplates", namespaced=True)
    spec: Annotated[TemplateSpec, doc("The template.")] = TemplateSpec()
