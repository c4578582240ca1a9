"""From one number to one run: a cluster, a schedule of faults, and then the check that everything recovers.

Each seed draws from a few kinds of fault only, so that each kind is sometimes absent and sometimes piled up. Most
faults wait for the controller's next few writes and commands, since that is where the races are.
"""

from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from fencing.api import keys
from fencing.api.policy import CrashDump, Limits, PolicySpec, RepeatLimit
from fencing.controller.core.runtime.steps import MARKS, Job, Operate
from simulation import planned_faults, storage_faults
from simulation.faults import FAULTS, Fault
from simulation.model.clock import Violation
from simulation.model.controller import Controller
from simulation.model.machine import Machine
from simulation.model.network import OUTSIDE
from simulation.model.rolls import under_way
from simulation.model.setup import BRISK, PLUGS, SELF_FENCE
from simulation.story import Story

AGENT_SHARE = 0.1
CRASH_SHARE = 0.4  # of the seeds with agents
PLANNED_SHARE = 0.2
_LONGEST_WAIT = 40.0
_LONGEST_FAULT = 50.0
_WIRINGS = (*PLUGS, "bmc", "bmc", "anonymous bmc")
_PODS = (("db",), ("db",), ("abrupt",), ("db", "abrupt", "daemon"), ("db", "static"))
_ETCD, _ARBITER = (keys.ETCD_LABEL,), (keys.ARBITER_LABEL,)
_ROLES: tuple[dict[str, tuple[str, ...]], ...] = (
    {},
    {},
    {"n3": _ARBITER},
    {"n1": (*_ETCD, keys.API_SERVER_LABELS[0]), "n2": _ETCD, "n3": _ETCD},
)


class Result(NamedTuple):
    seed: int
    rule: str  # the check that failed, if any
    report: str
    reached: Counter[str]


def run(seed: int, *, whole_trace: bool = False) -> Result:
    random = Random(seed)
    setup = _setup(random)
    if seed % storage_faults.ONE_SEED_IN == 1:
        setup = storage_faults.with_storage(setup, random)
    story = Story(random.getrandbits(64), **setup)
    try:
        Schedule(story, rolls=seed % planned_faults.ONE_SEED_IN == 4).play()
        story.recover()
    except Violation as violation:
        lines = story.trace.lines()
        shown = lines if whole_trace or len(lines) <= 60 else [f"... {len(lines) - 60} earlier lines", *lines[-60:]]
        return Result(
            seed, violation.rule, "\n".join([f"seed {seed}: {violation}", _told(setup), *shown]), story.reached
        )
    return Result(seed, "", f"seed {seed}: passed\n{_told(setup)}\n{story.trace}" if whole_trace else "", story.reached)


def _told(setup: dict[str, Any]) -> str:
    return (
        " ".join(f"{name}={value}" for name, value in setup.items() if name != "policy")
        + f" policy={_brief(setup['policy'])}"
    )


def _brief(policy: PolicySpec | None) -> str:
    return str(policy and msgspec.to_builtins(replace(policy, triggers=PolicySpec().triggers)))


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
        triggers=BRISK,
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


class Schedule:
    def __init__(self, story: Story, *, rolls: bool = False) -> None:
        self._story, self._random = story, story.random
        self._focus = self._random.choice(list(story.machines))
        self._mends: list[tuple[str, Callable[[], object]]] = []
        self._steps_to_go = 0
        parts = {"agents": bool(story.agents), "planned": self._random.random() < PLANNED_SHARE}
        parts |= {"rolls": rolls, "watchdog drills": rolls and bool(story.agents)}
        parts["storage"] = story.storage is not None
        parts["crash"] = bool(story.setup.policy and story.setup.policy.crash_dump)
        self._parts = [part for part, present in parts.items() if present]
        self._tasks = ("fence", MARKS, *self._parts, *(["planned"] if rolls else []))
        policy = story.setup.policy
        # With no witnesses, losing the API server is meant to reset a node.
        self._harmless = self._random.random() < 0.05 and not (
            rolls or (story.agents and policy and not policy.self_fence.witnesses)
        )

    def play(self) -> None:
        story, random = self._story, self._random
        usable = [each for each in FAULTS if each.harmless or not self._harmless]
        special = [each for each in usable if each.needs in self._parts]
        usable = [each for each in usable if not each.needs] + special * 3
        kinds = random.sample(usable, random.randint(1, 5))
        plan = random.choices(kinds, k=random.randint(1, 7))
        if self._harmless:
            story.stopped.append(self._must_not_stop)
            self._strike(
                next(each for each in FAULTS if each.name == "api is down") if random.random() < 0.5 else plan.pop()
            )
        else:
            # A fault that is there from the start, such as a dead BMC, shapes the whole fence.
            while plan and random.random() < 0.4:
                self._strike(plan.pop(), lasting=random.random() < 0.5)
            causes = [each for each in usable if each.cause]
            causes += [each for each in causes if each.name == "kernel panics"] * 6
            cause = random.choice(causes)
            if "rolls" in self._parts:
                # What would have caused a fence strikes in the middle of the roll, if at all.
                plan.insert(random.randint(0, len(plan)), random.choice((cause, random.choice(special))))
                cause = next(each for each in FAULTS if each.strike is planned_faults.roll_begins)
            self._strike(cause, lasting=random.random() < 0.6)
        story.decided.append(self._count_step)
        for fault in plan:
            self._wait()
            self._strike(fault, lasting=random.random() < 0.2)
        self._wait()
        while self._mends:
            self._mend(self._mends[0])

    def _wait(self) -> None:
        """Until one of the controller's next steps, or a moment after it, or for a while."""
        story, random = self._story, self._random
        if self._harmless or random.random() < 0.15:
            story.run(story.between(0.0, 25.0))
            return
        self._steps_to_go = random.randint(1, random.choice((4, 14)))
        troubled = story.network.troubled or not all(each.well for each in story.machines.values())
        story.run(_LONGEST_WAIT if troubled or story.unfinished or under_way(story) else 5.0)
        self._steps_to_go = 0
        story.run(random.choice((0.0, 1.0, 3.0)) * random.random() * story.network.latency)

    def _count_step(self, controller: Controller, job: Job) -> None:
        if job.task[0] in self._tasks and not (isinstance(job.step, Operate) and job.step.operation == "read"):
            self._steps_to_go -= 1
            if self._steps_to_go == 0:
                self._focus, self._story.clock.halted = job.task[1], True

    def _strike(self, fault: Fault, lasting: bool = False) -> None:
        story = self._story
        name = self._focus if self._random.random() < 0.8 else self._random.choice(list(story.machines))
        story.trace.note("FAULT", f"{fault.name} ({name})")
        story.reached[f"fault: {fault.name}"] += 1
        if mend := fault.strike(story, name):
            self._mends.append((fault.name, mend))
            if not lasting:
                story.clock.after(self._random.random() ** 2 * _LONGEST_FAULT, self._mend, self._mends[-1])

    def _mend(self, entry: tuple[str, Callable[[], object]]) -> None:
        if entry in self._mends:
            self._mends.remove(entry)
            self._story.trace.note("FAULT", f"ends: {entry[0]}")
            entry[1]()

    def _must_not_stop(self, machine: Machine) -> None:
        raise Violation("6 blind means idle", f"{machine.name} is stopped, though no fault has touched any node")
