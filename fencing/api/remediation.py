"""FencingRemediation and its template: how medik8s NodeHealthCheck and Cluster API MachineHealthCheck ask for a fence.

Both read a namespaced `<Kind>Template`, create a `<Kind>` from its `spec.template.spec` for an unhealthy node, and
delete that when the node is healthy again.
"""

from typing import Annotated

from msgspec import field

from fencing.api import keys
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

    def owner(self, kind: str) -> str:
        """The name of its owner of that kind, if it has one."""
        return next((owner.name for owner in self.metadata.owner_references if owner.kind == kind), "")


class Template(Model, frozen=True):
    spec: Annotated[RemediationSpec, doc("The spec of each FencingRemediation.")] = RemediationSpec()


class TemplateSpec(Model, frozen=True):
    template: Annotated[Template, doc("What the health checker copies.")] = Template()


class FencingRemediationTemplate(Resource, frozen=True):
    """What a NodeHealthCheck or a MachineHealthCheck names, so that its unhealthy nodes are fenced."""

    KIND = our_kind("FencingRemediationTemplate", "fencingremediationtemplates", namespaced=True)
    spec: Annotated[TemplateSpec, doc("The template.")] = TemplateSpec()
