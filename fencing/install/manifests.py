"""Everything that an installation holds, in the order in which to apply it."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import yaml

from fencing.api import keys
from fencing.api.crds import crds
from fencing.install import admission, names, platforms, rbac, workloads
from fencing.install.names import manifest
from fencing.install.settings import Json, Settings

DEFAULTS = Settings()


class Part(NamedTuple):
    """The objects of one file, and the settings that must all be true for them to be installed."""

    objects: list[Json]
    conditions: tuple[bool, ...] = ()


def all_parts(namespace: str, settings: Settings) -> dict[str, Part]:
    """By the name of their file, whether they are to be installed or not."""
    agent, openshift = settings.agent.enabled, settings.openshift
    return {
        "crds": Part(crds()),
        "namespaces": Part(namespaces(namespace)),
        "quota": Part(platforms.quota(namespace)),
        # Before the roles, so that the agent never has its rights without the policy that limits them.
        "admission": Part([*admission.agent_policy(), *admission.every_node_warning(), *admission.signatures()]),
        "rbac": Part([*rbac.controller(namespace, settings), *rbac.agent(namespace), *rbac.for_others()]),
        "storage-fence": Part(rbac.storage_fence(namespace), (settings.storage_fence.enabled,)),
        "openshift-controller": Part(
            platforms.openshift_constraint(namespace, names.CONTROLLER, "hostnetwork-v2"),
            (openshift, settings.controller.host_network),
        ),
        "openshift-agent": Part(
            platforms.openshift_constraint(namespace, names.AGENT, "privileged"), (openshift, agent)
        ),
        "network-policy": Part(platforms.network_policy(namespace), (settings.network_policy.enabled,)),
        "controller": Part(workloads.controller(namespace, settings)),
        "agent": Part(workloads.agent(namespace, settings), (agent,)),
        "policy": Part([dry_run_policy()], (settings.dry_run_policy,)),
    }


def parts(namespace: str = names.APP, settings: Settings = DEFAULTS) -> dict[str, list[Json]]:
    """The objects to install, by the name of their file."""
    return {name: part.objects for name, part in all_parts(namespace, settings).items() if all(part.conditions)}


def objects(namespace: str = names.APP, settings: Settings = DEFAULTS) -> list[Json]:
    return [*(each for part in parts(namespace, settings).values() for each in part), *settings.extra_objects]


def every_object(namespace: str) -> list[Json]:
    """Each object of ours that an installation may hold, whatever its settings."""
    return [each for part in all_parts(namespace, DEFAULTS).values() for each in part.objects]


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
    plain = msgspec.json.decode(msgspec.json.encode(list(documents), enc_hook=str.__str__))
    return yaml.safe_dump_all(plain, sort_keys=False, width=120, explicit_start=True)
