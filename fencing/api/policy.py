"""FencingPolicy: when and how nodes are fenced."""

import re
from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal

from msgspec import field

from fencing.api.objects import Meta, Model, Node
from fencing.api.schema import Conditions, Json, Resource, column, doc, duration, our_kind, rule
from fencing.api.selectors import Selector
from fencing.api.storage_records import StorageFence

Action = Literal["Reboot", "PowerOff"]
Release = Literal["OutOfService", "DeleteNode", "None"]
Rejoin = Literal["Automatic", "Manual"]
FENCES_KEPT = 10
_LABEL_KEY = re.compile(r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


class ConditionTrigger(Model, frozen=True):
    RULES: ClassVar[tuple[Json, ...]] = (
        rule("!(self.type == 'Ready' && self.status == 'True')", "Ready=True would fence every healthy node"),
        rule("!self.type.startsWith('Fencing')", "our own conditions cannot be triggers"),
    )
    type: Annotated[str, doc("The Node condition's type.", minLength=1, maxLength=316)]
    status: Annotated[Literal["True", "False", "Unknown"], doc("Its bad value.")]
    wait: Annotated[str, duration("How long it must have been bad.")] = field(name="for")


class Triggers(Model, frozen=True):
    heartbeat_late: Annotated[
        str,
        duration(
            "After this long without a renewal of the kubelet's Lease the node is triaged and its device is read. "
            "It is fenced now only if the device reads Off, and had read On while the node was healthy."
        ),
    ] = "15s"
    machine_silent: Annotated[
        str, duration("The node is fenced when nothing on the machine has answered for this long. Needs the agent.")
    ] = "25s"
    conditions: Annotated[
        tuple[ConditionTrigger, ...],
        doc(
            "Node conditions that lead to a fence, in place of the defaults. The machine may be alive, so be patient.",
            maxItems=32,
        ),
    ] = (ConditionTrigger("Ready", "Unknown", "2m"), ConditionTrigger("Ready", "False", "5m"))
    planned_grace: Annotated[
        str, duration("The least wait for a node that is cordoned, shutting down or never yet Ready.")
    ] = "15m"


class RepeatLimit(Model, frozen=True):
    count: Annotated[int, doc("How many fences.", minimum=1, maximum=FENCES_KEPT)] = 3
    within: Annotated[str, duration("In how long.", "2160h")] = "1h"


class Limits(Model, frozen=True):
    max_unhealthy: Annotated[
        int | str,
        doc(
            "A count, or a percentage of the policy's nodes. More unhealthy nodes than this, and more than one, are a "
            "storm: they are only triaged. A machine that is found off is released all the same.",
            maxLength=10,
            rules=[
                rule(
                    "type(self) == int ? self >= 0 : self.matches('^((100|[0-9]{1,2})%|[0-9]{1,9})$')",
                    "must be a count, or a percentage from 0% to 100%",
                )
            ],
        ),
    ] = "49%"
    topology_key: Annotated[
        str, doc("A Node label. If set, its domains decide what a storm is, instead of maxUnhealthy.", maxLength=317)
    ] = ""
    max_unhealthy_domains: Annotated[
        int, doc("Failures within this many domains are no storm. Failures spread over more are one.", minimum=1)
    ] = 1
    max_concurrent: Annotated[
        int,
        doc("Fences at once. A place is free again at Released, or once every level has failed once.", minimum=1),
    ] = 10
    max_fences_per_node: Annotated[RepeatLimit, doc("The last of these fences leaves the machine off.")] = RepeatLimit()

    def tolerated(self, nodes: int) -> float:
        limit = str(self.max_unhealthy)
        return int(limit[:-1]) * nodes / 100 if limit.endswith("%") else int(limit)


class SelfFence(Model, frozen=True):
    enabled: Annotated[bool, doc("Whether agents arm their watchdogs.")] = True
    isolation_timeout: Annotated[str, duration("How long one proof lets an agent feed its watchdog.", "1h")] = "20s"
    watchdog_timeout: Annotated[str, duration("The watchdog's time-out.", "1h")] = "10s"
    witnesses: Annotated[
        int, doc("Witnesses for each agent. With 0, losing the API server resets the node.", minimum=0, maximum=15)
    ] = 5


class CrashDump(Model, frozen=True):
    notice_within: Annotated[
        str, duration("How long the Off of a silent machine waits for word from its crash kernel.", "1h")
    ] = "30s"
    dump_within: Annotated[
        str, duration("How long a machine that sent that word is left to write its dump.", "24h")
    ] = "15m"
    interrupt: Annotated[bool, doc("Whether one NMI is sent first, so that a hung kernel dumps too.")] = False


class PolicySpec(Model, frozen=True):
    node_selector: Annotated[Selector, doc("The nodes that it covers. Empty selects all.")] = Selector()
    priority: Annotated[int, doc("Of the policies that select a node the highest wins, then the first name.")] = 0
    dry_run: Annotated[
        bool,
        doc(
            "Decide and report, with no automatic taint, power command or armed watchdog. "
            "An admin's request still cuts power."
        ),
    ] = False
    triaged_taint_effect: Annotated[
        Literal["PreferNoSchedule", "NoSchedule", "None"], doc("The effect of a triaged node's taint.")
    ] = "PreferNoSchedule"
    triggers: Annotated[Triggers, doc("What leads to a fence.")] = Triggers()
    limits: Annotated[Limits, doc("What holds a fence back.")] = Limits()
    action: Annotated[Action, doc("Whether a machine that we switched off is switched on after the release.")] = (
        "Reboot"
    )
    release: Annotated[
        Release,
        doc(
            "OutOfService taints the node and force-deletes its pods. DeleteNode then deletes the Node too. "
            "With None, others act on the conditions."
        ),
    ] = "OutOfService"
    rejoin: Annotated[Rejoin, doc("With Manual, a rebooted node waits for `fencing rejoin`.")] = "Automatic"
    expire_leader_leases: Annotated[
        bool,
        doc("After the proof, free the Leases of kube-controller-manager and kube-scheduler if that host holds them."),
    ] = False
    retire_on_delete: Annotated[bool, doc("Whether deleting a Node retires it first.")] = False
    self_fence: Annotated[SelfFence, doc("The agent's watchdog.")] = SelfFence()
    storage_fence: Annotated[
        StorageFence | None, doc("Also cut the node off from its storage, and move the pods that this makes safe.")
    ] = None
    crash_dump: Annotated[CrashDump | None, doc("Lets a crashed kernel write its dump. Unset means off.")] = None

    @property
    def flaw(self) -> str:
        """What is wrong with a policy that the API server has accepted."""
        of_pods = self.storage_fence.pod_selector.keys if self.storage_fence else []
        for key in [*self.node_selector.keys, *of_pods, *filter(None, [self.limits.topology_key])]:
            if not _LABEL_KEY.fullmatch(key):
                carrier = "pod" if key in of_pods else "node"
                return f"{key[:80]!r} is not a label key, so no {carrier} can carry it. Correct it."
        pairs = [f"{trigger.type}={trigger.status}" for trigger in self.triggers.conditions]
        twice = next((pair for pair in pairs if pairs.count(pair) > 1), "")
        return twice and f"The trigger {twice} stands twice, and the shorter wait holds. Remove one."

    @property
    def lost_triggers(self) -> str:
        """A warning for a list of conditions that leaves out Ready=Unknown. Ready=False alone is left out by choice."""
        listed = {each.status for each in self.triggers.conditions if each.type == "Ready"}
        lost = [each for each in Triggers().conditions if each.status not in listed]
        if "Unknown" in listed:
            return ""
        entries = " and ".join(f'{{type: Ready, status: "{each.status}", for: {each.wait}}}' for each in lost)
        return (
            "Its triggers.conditions replace the default triggers on Ready, so a node whose kubelet has stopped is not "
            f"fenced while its machine runs. To keep them, add {entries}."
        )

    def bad_conditions(self, node: Node) -> list[ConditionTrigger]:
        """The triggers that the Node meets."""
        found = ((trigger, node.condition(trigger.type)) for trigger in self.triggers.conditions)
        return [
            trigger for trigger, condition in found if condition and condition.status.lower() == trigger.status.lower()
        ]


class PolicyStatus(Model, frozen=True, omit_defaults=False):
    observed_generation: Annotated[int, doc("The generation that this status describes.")] = 0
    nodes: Annotated[int, doc("How many nodes the policy covers.")] = 0
    unhealthy: Annotated[int, doc("How many of them are unhealthy.")] = 0
    holding_back: Annotated[bool, doc("Whether a storm keeps the policy from fencing.")] = False
    conditions: Conditions = ()


class FencingPolicy(Resource, frozen=True):
    """When and how nodes are fenced. With no policy nothing is automatic, and requests use the defaults."""

    KIND = our_kind("FencingPolicy", "fencingpolicies")
    COLUMNS = (
        column("Nodes", ".status.nodes", "integer"),
        column("Unhealthy", ".status.unhealthy", "integer"),
        column("Holding-Back", ".status.holdingBack", "boolean"),
        column("Dry-Run", ".spec.dryRun", "boolean"),
        column("Priority", ".spec.priority", "integer", wide=True),
    )
    spec: Annotated[PolicySpec, doc("The policy.")] = PolicySpec()
    status: Annotated[PolicyStatus, doc("What the policy sees.")] = PolicyStatus()


NO_POLICY = FencingPolicy(Meta())


def policy_for(node: Node, policies: Iterable[FencingPolicy]) -> FencingPolicy:
    """The node's policy, or NO_POLICY, whose name is empty."""
    matching = (policy for policy in policies if policy.spec.node_selector.matches(node.metadata.labels))
    return min(matching, key=lambda policy: (-policy.spec.priority, policy.name), default=NO_POLICY)
