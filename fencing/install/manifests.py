"""Everything that an installation holds, in the order in which to apply it."""

from collections.abc import Iterable

import msgspec
import yaml

from fencing.api import keys
from fencing.api.crds import crds
from fencing.install import admission, names, rbac, workloads
from fencing.install.names import manifest
from fencing.install.settings import Json, Settings

DEFAULTS = Settings()


def parts(namespace: str = names.APP, settings: Settings = DEFAULTS) -> dict[str, list[Json]]:
    """The objects, by the name of their file."""
    return {
        "crds": crds(),
        "namespaces": namespaces(namespace),
        # Before the roles, so that the agent never has its rights without the policy that limits them.
        "admission": [*admission.agent_policy(), *admission.every_node_warning()],
        "rbac": [*rbac.controller(namespace, settings), *rbac.agent(namespace), *rbac.for_others()],
        "controller": workloads.controller(namespace, settings),
        "agent": workloads.agent(namespace, settings) if settings.agent.enabled else [],
        "policy": [dry_run_policy()] if settings.dry_run_policy else [],
    }


def objects(namespace: str = names.APP, settings: Settings = DEFAULTS) -> list[Json]:
    return [each for part in parts(namespace, settings).values() for each in part]


def access(namespace: str = names.APP) -> list[Json]:
    """The namespaces, admission policy, accounts and roles: all that a controller or agent run by hand needs."""
    found = parts(namespace)
    return [*found["namespaces"], *found["admission"], *found["rbac"]]


def namespaces(namespace: str) -> list[Json]:
    ours = manifest("v1", "Namespace", namespace)
    # Only the agent needs this level. The controller meets `restricted`.
    ours["metadata"]["labels"] |= {f"{keys.POD_SECURITY}{mode}": "privileged" for mode in ("enforce", "audit", "warn")}
    # Other tools share this one, so it does not carry our label.
    return [ours, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": keys.MAINTENANCE_LEASES}}]


def dry_run_policy() -> Json:
    """Any policy of the admin's outranks it. So nobody needs to edit it, and an upgrade never undoes their choice."""
    return manifest(f"{keys.GROUP}/v1", "FencingPolicy", names.DRY_RUN_POLICY, spec={"dryRun": True, "priority": -1000})


def to_yaml(documents: Iterable[Json]) -> str:
    # The trip through JSON leaves no object shared, which YAML would write as an alias.
    plain = msgspec.json.decode(msgspec.json.encode(list(documents)))
    return yaml.safe_dump_all(plain, sort_keys=False, width=120, explicit_start=True)
