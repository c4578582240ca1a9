"""Confines each agent to its own report in its own Lease. The API server enforces it, with no webhook.

All agents share one account, so RBAC cannot tell them apart. A pod's token names its node, and this policy can.
Two smaller policies follow it.
"""

from fencing.api import keys
from fencing.api.agent_lease import LONGEST_PREFIXED
from fencing.install import names
from fencing.install.names import manifest
from fencing.install.settings import Json

_API = "admissionregistration.k8s.io/v1"
# An object's annotations share 256 KiB. A report that filled them would leave no room for a revocation.
MAX_REPORT = 16384

_VARIABLES = {
    "node": "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')",
    "new": "object.metadata.?annotations.orValue({})",
    "old": "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})",
}
_RULES = {
    "an agent needs the token of a pod on its node": "variables.node != ''",
    "an agent may write only its own node's Lease": (
        f"object.metadata.name == (size(variables.node) > {LONGEST_PREFIXED} && "
        f"!variables.node.startsWith('{keys.AGENT_LEASE_PREFIX}') ? '' : '{keys.AGENT_LEASE_PREFIX}') + variables.node"
    ),
    "an agent may not write a Lease that is revoked": f"!('{keys.REVOKED_BOOT}' in variables.old)",
    "an agent may change no annotation but its report": (
        f"variables.new.all(k, k == '{keys.AGENT_REPORT}' || k in variables.old && "
        f"variables.old[k] == variables.new[k]) && variables.old.all(k, k in variables.new)"
    ),
    f"an agent's report may have at most {MAX_REPORT} bytes": (
        f"size(bytes(variables.new[?'{keys.AGENT_REPORT}'].orValue(''))) <= {MAX_REPORT}"
    ),
    "an agent may change no label, finalizer or owner": " && ".join(
        f"(oldObject == null ? !has(object.metadata.{part}) : object.metadata.?{part} == oldObject.metadata.?{part})"
        for part in ("labels", "finalizers", "ownerReferences")
    ),
    "an agent's Lease names its node as the holder, and its spec never changes": (
        "oldObject == null ? object.spec.?holderIdentity.orValue('') == variables.node : object.spec == oldObject.spec"
    ),
}


def agent_policy() -> list[Json]:
    leases = {
        "apiGroups": ["coordination.k8s.io"],
        "apiVersions": ["*"],
        "resources": ["leases"],
        "operations": ["CREATE", "UPDATE"],
    }
    is_agent = f"request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':{names.AGENT}'"
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {
            "resourceRules": [leases],
            # So that the policy is never evaluated for the kubelets' heartbeats.
            "namespaceSelector": {
                "matchExpressions": [{"key": keys.NAMESPACE_NAME, "operator": "NotIn", "values": [keys.KUBELET_LEASES]}]
            },
        },
        "matchConditions": [{"name": "is-an-agent", "expression": is_agent}],
        "variables": [{"name": name, "expression": expression} for name, expression in _VARIABLES.items()],
        "validations": [{"expression": rule, "message": text, "reason": "Forbidden"} for text, rule in _RULES.items()],
    }
    return _bound(names.AGENT, policy, "Deny")


def signatures() -> list[Json]:
    """Whoever is named as having asked for a fence did ask. An error in this policy must never hold a fence up."""
    name = f"{names.APP}-signatures"
    fences = {
        "apiGroups": [keys.GROUP],
        "apiVersions": ["*"],
        "resources": ["nodefences"],
        "operations": ["CREATE", "UPDATE"],
    }
    rules = {
        f"the annotation {key} can only be set to your own user name, as `kubectl auth whoami` prints it": (
            f"!('{key}' in variables.new) || variables.new['{key}'] == request.userInfo.username || "
            f"variables.new[?'{key}'] == variables.old[?'{key}']"
        )
        for key in (keys.REQUESTED_BY, keys.FORCED_BY, keys.CONFIRMED_BY, keys.CANCELLED_BY, keys.REJOINED_BY)
    }
    policy = {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [fences]},
        "variables": [{"name": each, "expression": _VARIABLES[each]} for each in ("new", "old")],
        "validations": [{"expression": rule, "message": text, "reason": "Forbidden"} for text, rule in rules.items()],
    }
    return _bound(name, policy, "Deny")


def every_node_warning() -> list[Json]:
    """A CRD's own rules can only refuse, so the warning about an empty selector is a policy too."""
    name = f"{names.APP}-every-node"
    maintenances = {
        "apiGroups": [keys.GROUP],
        "apiVersions": ["*"],
        "resources": ["nodemaintenances"],
        "operations": ["CREATE", "UPDATE"],
    }
    narrowed = (
        "!has(object.spec.nodeSelector) || object.spec.stage == 'Complete' || "
        "size(object.spec.nodeSelector.matchLabels) + size(object.spec.nodeSelector.matchExpressions) > 0"
    )
    policy = {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [maintenances]},
        "validations": [{"expression": narrowed, "message": "it selects every node, so its pods have nowhere to go"}],
    }
    return _bound(name, policy, "Warn")


def _bound(name: str, policy: Json, action: str) -> list[Json]:
    binding = {"policyName": name, "validationActions": [action]}
    return [
        manifest(_API, "ValidatingAdmissionPolicy", name, spec=policy),
        manifest(_API, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]
