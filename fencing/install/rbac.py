"""Who may do what. The end-to-end tests run under these accounts, so a missing right fails a test."""

from collections.abc import Sequence

from fencing.api import csi_addons, keys
from fencing.install import names
from fencing.install.names import manifest
from fencing.install.settings import Json, Settings

_RBAC, _LEASES = "rbac.authorization.k8s.io", "coordination.k8s.io"
_READ = "get list watch"
_KINDS = "fencedevices fencingpolicies fencingpauses nodefences nodelifecycles nodemaintenances fencingremediations"


def _allow(group: str, resources: str, verbs: str, only: str = "") -> Json:
    rule = {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
    return rule | ({"resourceNames": only.split()} if only else {})


def _role(name: str, namespace: str, rules: Sequence[Json]) -> Json:
    """A Role, or with no namespace a ClusterRole."""
    return manifest(f"{_RBAC}/v1", "Role" if namespace else "ClusterRole", name, namespace, rules=list(rules))


def _grant(account: Json, namespace: str, *rules: Json, suffix: str = "") -> list[Json]:
    """A role named after the account, and its binding."""
    name, home = account["metadata"]["name"], account["metadata"]["namespace"]
    role = _role(name + suffix, namespace, rules)
    binding = manifest(
        f"{_RBAC}/v1",
        f"{role['kind']}Binding",
        name + suffix,
        namespace,
        roleRef={"apiGroup": _RBAC, "kind": role["kind"], "name": name + suffix},
        subjects=[{"kind": "ServiceAccount", "name": name, "namespace": home}],
    )
    return [role, binding]


def controller(namespace: str, settings: Settings) -> list[Json]:
    account = manifest("v1", "ServiceAccount", names.CONTROLLER, namespace)
    if annotations := settings.controller.service_account_annotations:
        account["metadata"]["annotations"] = annotations
    return [
        account,
        *_grant(
            account,
            "",
            _allow("", "nodes pods", f"{_READ} patch delete"),
            _allow("", "nodes/status pods/status", "patch"),
            _allow("", "pods/eviction", "create"),
            _allow("", "persistentvolumeclaims", "get"),
            _allow("policy", "poddisruptionbudgets", "list watch"),
            _allow("storage.k8s.io", "volumeattachments", "list watch"),
            _allow(_LEASES, "leases", _READ),
            _allow("", "namespaces", "get", only=keys.MEDIK8S_LEASES),
            _allow(keys.GROUP, _KINDS, _READ),
            _allow(keys.GROUP, " ".join(f"{kind}/status" for kind in _KINDS.split()), "update"),
            _allow(keys.GROUP, "nodefences nodelifecycles", "create update delete"),
            _allow(keys.GROUP, "fencingremediations", "delete"),
        ),
        *_grant(
            account,
            namespace,
            _allow(_LEASES, "leases", "create update delete"),
            # RBAC cannot limit a create by name.
            _allow("", "secrets", f"{_READ} create"),
            _allow("", "secrets", "update", only=keys.CONTROLLER_KEYS_SECRET),
            # A watchdog's deadline is no proof if the agent was being uninstalled.
            _allow("", "serviceaccounts", "get"),
            _allow(_RBAC, "rolebindings", "list"),
        ),
        *_grant(account, keys.MAINTENANCE_LEASES, _allow(_LEASES, "leases", "create update delete")),
        # For a policy with expireLeaderLeases.
        *_grant(
            account, "kube-system", _allow(_LEASES, "leases", "update", only="kube-controller-manager kube-scheduler")
        ),
        *_grant(
            account,
            "default",
            # Events about cluster-scoped objects live there.
            _allow("", "events", "create"),
            # It lists the API servers, so that the controller can leave one that has failed.
            _allow("discovery.k8s.io", "endpointslices", "get", only="kubernetes"),
        ),
    ]


def storage_fence(namespace: str) -> list[Json]:
    """Whoever may make a NetworkFence can cut any address off from the storage, so this is granted only on request."""
    return _grant(
        manifest("v1", "ServiceAccount", names.CONTROLLER, namespace),
        "",
        _allow(csi_addons.GROUP, "csiaddonsnodes networkfenceclasses", "list watch"),
        _allow(csi_addons.GROUP, "networkfences", f"{_READ} create patch delete"),
        _allow("", "persistentvolumes", "get"),
        suffix="-storage",
    )


def agent(namespace: str) -> list[Json]:
    """The admission policy narrows these writes to the agent's own report."""
    account = manifest("v1", "ServiceAccount", names.AGENT, namespace)
    return [account, *_grant(account, namespace, _allow(_LEASES, "leases", "get create patch"))]


def for_others() -> list[Json]:
    """Roles that we bind to nobody: for people, and for the health checkers that ask us to fence."""
    look = [
        _allow(keys.GROUP, f"{_KINDS} fencingremediationtemplates", _READ),
        _allow("", "nodes", _READ),
        _allow(_LEASES, "leases", _READ),
    ]
    ask = [
        _allow(keys.GROUP, "nodefences nodemaintenances fencingpauses", "create update patch delete"),
        _allow(keys.GROUP, "nodelifecycles", "update patch"),
    ]
    remediation = _role(
        names.REMEDIATION,
        "",
        [
            _allow(keys.GROUP, "fencingremediationtemplates", _READ),
            _allow(keys.GROUP, "fencingremediations", f"{_READ} create update patch delete"),
        ],
    )
    remediation["metadata"]["labels"] |= {keys.NHC_ROLES: "true", keys.CAPI_ROLES: "true"}
    return [
        _role(names.VIEWER, "", look),
        _role(names.OPERATOR, "", look + ask),
        _role(names.LEASE_HOLDER, keys.MAINTENANCE_LEASES, [_allow(_LEASES, "leases", "get list watch create update")]),
        remediation,
        # For the controller, in medik8s's namespace alone. That may not exist yet, so the admin binds it.
        _role(names.MEDIK8S, "", [_allow(_LEASES, "leases", "create update")]),
    ]
