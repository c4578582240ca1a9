"""What one number decides before its run begins: the cluster, and which faults strike in which order.

Each seed draws from a few kinds of fault only, so that each kind is sometimes absent and sometimes piled up. Drawing a
plan costs next to nothing, so a search can skip the seeds that lack what it needs.
"""

from importlib import import_module
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from fencing.api import keys
from fencing.api.policy import CrashDump, Limits, PolicySpec, RepeatLimit
from simulation import roll_faults, storage_faults
from simulation.faults import FAULTS, Fault
from simulation.model.network import OUTSIDE
from simulation.model.setup import BRISK, PLUGS, SELF_FENCE

for _path in Path(__file__).parent.glob("*_faults.py"):
    import_module(f"simulation.{_path.stem}")
# Sorted, so that a seed does not depend on the order of imports.
KINDS = {each.name: each for each in sorted(FAULTS, key=lambda each: each.name)}

AGENT_SHARE = 0.15
CRASH_SHARE = 0.4  # of the seeds with agents
PLANNED_SHARE = 0.2
_WIRINGS = (*PLUGS, "bmc", "bmc", "anonymous bmc")
_PODS = (("db",), ("db",), ("abrupt",), ("db", "abrupt", "daemon"), ("db", "static"))
_ETCD, _ARBITER = (keys.ETCD_LABEL,), (keys.ARBITER_LABEL,)
_ROLES: tuple[dict[str, tuple[str, ...]], ...] = (
    {},
    {},
    {"n3": _ARBITER},
    {"n1": (*_ETCD, keys.API_SERVER_LABELS[0]), "n2": _ETCD, "n3": _ETCD},
)


class Plan(NamedTuple):
    setup: dict[str, Any]  # the fields of `Setup`
    chance: int  # decides all that is left open here, such as each delay
    parts: tuple[str, ...]  # those of the model that it has; see `Fault.needs`
    harmless: bool  # no fault touches a node
    before: list[Fault]  # there from the start, such as a dead BMC, so that they shape the whole fence
    cause: Fault
    after: list[Fault]

    @property
    def traits(self) -> set[str]:
        """Its parts and faults by name, and each field of its cluster and its policy as `name=value`."""
        policy = self.setup["policy"]
        fields = dict(self.setup)
        for section in (policy, policy.triggers, policy.limits, policy.self_fence) if policy else ():
            fields |= asdict(section)
        said = {f"{name}={value}" for name, value in fields.items() if isinstance(value, str | int)}
        return {*self.parts, *said, *(each.name for each in (*self.before, self.cause, *self.after))}


def draw(seed: int) -> Plan:
    random = Random(seed)
    setup = _setup(random)
    if seed % storage_faults.ONE_SEED_IN == 1:
        setup = storage_faults.with_storage(setup, random)
    policy, agents, rolls = setup["policy"], setup["agents"], seed % roll_faults.ONE_SEED_IN == 4
    present = {
        "agents": agents,
        "planned": random.random() < PLANNED_SHARE,
        "rolls": rolls,
        "watchdog drills": rolls and agents,
        "storage": policy and policy.storage_fence,
        "crash": policy and policy.crash_dump,
        "control plane": setup["control_plane"],
        "standby": len(setup["controllers"]) > 1,
    }
    parts = tuple(part for part, there in present.items() if there)
    # With no witnesses, losing the API server is meant to reset a node.
    harmless = random.random() < 0.05 and not (rolls or (agents and not policy.self_fence.witnesses))
    return Plan(setup, random.getrandbits(64), parts, harmless, *_faults(random, parts, harmless))


def _faults(random: Random, parts: tuple[str, ...], harmless: bool) -> tuple[list[Fault], Fault, list[Fault]]:
    usable = [each for each in KINDS.values() if each.harmless or not harmless]
    special = [each for each in usable if each.needs in parts]
    usable = [each for each in usable if not each.needs] + special * 3
    after = random.choices(random.sample(usable, random.randint(1, 5)), k=random.randint(1, 7))
    if harmless:
        return [], KINDS["api is down"] if random.random() < 0.5 else after.pop(), after
    before = []
    while after and random.random() < 0.4:
        before.append(after.pop())
    cause = random.choices(usable, [each.cause for each in usable])[0]
    if "rolls" in parts:
        # What would have caused a fence strikes in the middle of the roll, if at all.
        after.insert(random.randint(0, len(after)), random.choice((cause, random.choice(special))))
        cause = KINDS["roll begins"]
    return before, cause, after


def _setup(random: Random) -> dict[str, Any]:
    def rarely(share: float = 0.15) -> bool:
        return random.random() < share

    agents = rarely(AGENT_SHARE)
    nodes = random.choice((3, 3, 3, 3, 4, 4, 6) if agents else (2, 2, 2, 3, 3, 3, 5))
    control_plane = nodes if nodes > 2 and rarely(0.3) else 0
    limits = Limits(
        max_unhealthy=random.choice(("49%", "100%")),
        topology_key=keys.ZONE if rarely(0.1) else "",
        max_concurrent=random.choice((1, 10)),
        max_fences_per_node=RepeatLimit(random.choice((2, 3, 10))),
    )
    policy = PolicySpec(
        dry_run=rarely(0.03),
        triggers=replace(BRISK, machine_silent="20s") if agents and rarely(0.25) else BRISK,
        limits=limits,
        retire_on_delete=rarely(0.05),
        self_fence=replace(SELF_FENCE, witnesses=random.choice((0, 2, 2, 5))),
        action="PowerOff" if rarely(0.1) else "Reboot",
        release=random.choice(("DeleteNode", "None")) if rarely(0.2) else "OutOfService",
        rejoin="Manual" if rarely(0.05) else "Automatic",
        expire_leader_leases=nodes % 2 == 1,
    )
    crashes = rarely(CRASH_SHARE if agents else CRASH_SHARE / 20)
    if crashes:
        # An armed watchdog resets a hung machine before anything else can happen to it.
        self_fence = replace(policy.self_fence, enabled=rarely(0.4))
        policy = replace(policy, crash_dump=CrashDump("12s", "30s", interrupt=rarely(0.5)), self_fence=self_fence)
    speed = random.choice(("ordinary", "slow", "uneven")) if rarely(0.2) else "instant"
    return {
        "nodes": nodes,
        "control_plane": control_plane,
        "roles": random.choice(_ROLES) if control_plane else {},
        "zones": 2,
        "wiring": "none" if agents and rarely(0.2 if crashes else 0.7) else random.choice(_WIRINGS),
        "agents": agents,
        "speed": speed,
        "device_timeout": {"instant": random.choice((5, 5, 12)), "ordinary": 12, "slow": 20, "uneven": 45}[speed],
        "unwired": (random.choice(("n1-pdu-a", "n2-pdu-b")),) if rarely(0.1) else (),
        "policy": None if rarely(0.1) and not agents else policy,
        "controllers": random.choice(((OUTSIDE,), (OUTSIDE,), (OUTSIDE,), (OUTSIDE, OUTSIDE), ("n1", "n2"))),
        "pods": random.choice(_PODS),
        "latency": random.choice((0.005, 0.02, 0.1)),
        "monitor_grace": random.choice((16.0, 25.0)),
        "old_agents": random.choice((("n1",), ("n2",), ("n1", "n2", "n3"))) if agents and rarely(0.25) else (),
    }
